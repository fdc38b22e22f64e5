//! Generates the server's `match` on the routine name from `routines.toml`.

use std::error::Error;
use std::fmt::Write;
use std::path::Path;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=routines.toml");
    let routines: toml::Table = std::fs::read_to_string("routines.toml")?.parse()?;
    let mut code = String::from("match request.routine.as_str() {\n");
    for (name, routine) in &routines {
        let get_field = |key| routine.get("rust")?.get(key)?.as_str();
        let call = get_field("call").ok_or(format!("{name} has no rust.call"))?;
        writeln!(code, "{name:?} => {{\n{}", get_field("setup").unwrap_or_default())?;
        if let Some(len) = get_field("workspace") {
            writeln!(code, "let work = &mut allocate::<T>({len}?)[..];")?;
        }
        writeln!(code, "measure_microseconds(|| {call})\n}}")?;
    }
    code.push_str("name => panic!(\"routines.toml has no routine {name}\"),\n}\n");
    Ok(std::fs::write(Path::new(&std::env::var("OUT_DIR")?).join("dispatch.rs"), code)?)
}
