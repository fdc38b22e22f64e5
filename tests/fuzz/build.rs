//! Generates a `Routine` for each function of tenslet.h, so that the tests cover a new one automatically.

use std::path::Path;
use std::{env, fs};

const HEADER_PATH: &str = "../../include/tenslet.h";

/// The C types and names of the parameters of `function`.
fn parse_parameters<'a>(header: &'a str, function: &str) -> Vec<(&'a str, &'a str)> {
    let (_, rest) = header.split_once(&format!(" {function}(")).expect(function);
    let declarations = rest.split_once(')').unwrap().0.split(',').map(str::trim);
    declarations.map(|text| text.split_at(text.rfind([' ', '*']).unwrap() + 1)).collect()
}

/// The `Case` method that makes an argument of this C type, which is from a `_c32` prototype if there is one.
fn get_method_name(c_type: &str) -> String {
    let words = c_type.split([' ', '*']).filter(|word| !["", "const", "struct"].contains(word));
    let suffix = match (c_type.starts_with("const"), c_type.ends_with('*')) {
        (_, false) => "",
        (true, true) => "_input",
        (false, true) => "_output",
    };
    let name = words.collect::<String>().replace("tlet_", "").replace("_c32", "");
    format!("make_{}{suffix}", name.replace("_f32", "_real").trim_end_matches("_t"))
}

fn generate_routine(header: &str, name: &str, comment: &str) -> String {
    let tags: Vec<_> = comment.split(" * @").collect();
    let find_description = |parameter: &str| {
        let description = tags.iter().find_map(|tag| tag.split_once(&format!("] {parameter} ")));
        description.expect(parameter).1
    };
    let mut statements = String::new();
    let is_real_only = !header.contains(&format!(" tlet_{name}_c32("));
    let suffix = if is_real_only { "f32" } else { "c32" };
    let parameters = parse_parameters(header, &format!("tlet_{name}_{suffix}"));
    for &(c_type, parameter) in &parameters {
        let description = find_description(parameter);
        statements += &if parameter == "work" {
            let query = description.split(' ').next().unwrap();
            let arguments = parse_parameters(header, query).into_iter().map(|(c_type, name)| {
                let cast = if c_type == "uint32_t " { " as u32" } else { "" };
                let getter = if c_type.ends_with('*') { "list" } else { "size" };
                format!("case.get_query_{getter}({name:?}){cast}")
            });
            let arguments = arguments.collect::<Vec<_>>().join(", ");
            format!(
                "let len = call_query!({query}({arguments})); let work = case.make_work(len);\n"
            )
        } else {
            let method = get_method_name(c_type);
            format!(
                "let {parameter} = case.{method}(Parameter {{ name: {parameter:?}, description: {description:?} }});\n"
            )
        };
    }
    let status_tags = tags.iter().filter(|tag| tag.starts_with("ret"));
    let words = status_tags.flat_map(|tag| tag.split([' ', ',', '\n']));
    let statuses: Vec<_> = words
        .filter(|word| word.starts_with("TLET_"))
        .map(|word| find_constant(header, word))
        .collect();
    let names: Vec<_> = parameters.iter().map(|parameter| parameter.1).collect();
    let types = if is_real_only { "real " } else { "" };
    format!(
        "Routine {{ name: {name:?}, is_real_only: {is_real_only}, statuses: &{statuses:?}, \
         call: |case| {{\n{statements}call_routine!({types}{name}({})) }} }},\n",
        names.join(", ")
    )
}

fn find_constant(header: &str, name: &str) -> i32 {
    let (_, rest) = header.split_once(&format!("#define {name} ")).expect(name);
    rest.lines().next().unwrap().parse().expect(name)
}

fn main() {
    println!("cargo::rerun-if-changed={HEADER_PATH}");
    let header = fs::read_to_string(HEADER_PATH).unwrap();
    let output_directory = env::var_os("OUT_DIR").unwrap();

    let routines = header.split("/**").filter_map(|item| {
        let (comment, declaration) = item.split_once("*/\nint32_t tlet_")?;
        let name = declaration.split_once('(')?.0.strip_suffix("_f32")?;
        comment.contains("] report ").then(|| generate_routine(&header, name, comment))
    });
    let routines = format!("vec![{}]", routines.collect::<String>());
    fs::write(Path::new(&output_directory).join("routines.rs"), routines).unwrap();

    let errors =
        header.lines().filter_map(|line| line.strip_prefix("#define TLET_ERR_")?.split_once(' '));
    let errors = errors.map(|(name, value)| format!("pub const {name}: i32 = {value};\n"));
    fs::write(Path::new(&output_directory).join("errors.rs"), errors.collect::<String>()).unwrap();
}
