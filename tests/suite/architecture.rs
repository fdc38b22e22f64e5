//! The rules of docs/architecture.md, checked on the text of src/.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

/// A module path, as `["kernel", "gemm"]`. The crate root is empty.
type ModulePath = Vec<String>;

/// The tokens of each module, without comments, strings and unit tests.
struct Sources(BTreeMap<ModulePath, Vec<String>>);

fn tokenize(text: &str) -> Vec<String> {
    let (mut rest, mut tokens) =
        (text.split("#[cfg(test)]\nmod tests {").next().unwrap(), Vec::new());
    while let Some(first) = rest.chars().next() {
        let is_word = |character: char| character.is_alphanumeric() || character == '_';
        let len = match first {
            '/' if rest.starts_with("//") => rest.find('\n').unwrap_or(rest.len()),
            '"' => 2 + rest[1..].replace("\\\\", "__").replace("\\\"", "__").find('"').unwrap(),
            '\'' if rest.starts_with("'\"'") => 3,
            ':' if rest.starts_with("::") => 2,
            _ if is_word(first) => rest.find(|character| !is_word(character)).unwrap_or(rest.len()),
            _ => first.len_utf8(),
        };
        if !(first.is_whitespace() || first == '"' || rest.starts_with("//")) {
            tokens.push(rest[..len].to_string());
        }
        rest = &rest[len..];
    }
    tokens
}

/// Expands the path or `use` tree at the start of `tokens`, and consumes it. Each result is a full path,
/// and the name that it binds.
fn expand_tree(tokens: &mut &[String], mut path: ModulePath) -> Vec<(ModulePath, String)> {
    while let [first, rest @ ..] = *tokens {
        *tokens = rest;
        if first == "{" {
            let mut paths = Vec::new();
            while tokens[0] != "}" {
                paths.extend(expand_tree(tokens, path.clone()));
                *tokens = &tokens[usize::from(tokens[0] == ",")..];
            }
            *tokens = &tokens[1..];
            return paths;
        }
        path.push(first.clone());
        match *tokens {
            [separator, rest @ ..] if separator == "::" => *tokens = rest,
            [keyword, alias, rest @ ..] if keyword == "as" => {
                *tokens = rest;
                return vec![(path, alias.clone())];
            }
            _ => break,
        }
    }
    let name = path.last().unwrap().clone();
    vec![(path, name)]
}

impl Sources {
    fn read() -> Self {
        let mut sources = Self(BTreeMap::new());
        sources.read_directory(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), &[]);
        sources
    }

    fn read_directory(&mut self, directory: &Path, parent: &[String]) {
        for path in directory.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
            let module = match path.file_stem().unwrap().to_str().unwrap() {
                "tests" => continue,
                "lib" | "mod" => parent.to_vec(),
                name => [parent, &[name.to_string()]].concat(),
            };
            if path.is_dir() {
                self.read_directory(&path, &module);
            } else {
                self.0.insert(module, tokenize(&std::fs::read_to_string(path).unwrap()));
            }
        }
    }

    /// The `use` declarations of a module.
    fn list_uses(&self, module: &[String]) -> Vec<(ModulePath, String)> {
        let tokens = &self.0[module];
        let starts = (1..tokens.len()).filter(|&index| tokens[index - 1] == "use");
        starts.flat_map(|index| expand_tree(&mut &tokens[index..], Vec::new())).collect()
    }

    /// The module that defines the item at `path`, as seen from `module`, through any re-exports.
    /// It is `None` for an item of another crate or of `module` itself.
    fn resolve(&self, module: &[String], path: &[String]) -> Option<ModulePath> {
        let mut current = module.to_vec();
        for (index, segment) in path.iter().enumerate() {
            match segment.as_str() {
                "crate" => current.clear(),
                "super" => _ = current.pop(),
                "self" => {}
                _ => {
                    let child = [&current[..], std::slice::from_ref(segment)].concat();
                    let import =
                        self.list_uses(&current).into_iter().find(|(_, name)| name == segment);
                    let is_last = index + 1 == path.len();
                    match import {
                        // A function may have the name of its module.
                        Some((target, _))
                            if target.len() > 1 && (is_last || !self.0.contains_key(&child)) =>
                        {
                            let target = [&target[..], &path[index + 1..]].concat();
                            return self
                                .resolve(&current, &target)
                                .or((index > 0).then_some(current));
                        }
                        _ if self.0.contains_key(&child) => current = child,
                        _ => return (index > 0).then_some(current),
                    }
                }
            }
        }
        Some(current)
    }

    /// For each module, the others whose items it names in a `use` or in a qualified path.
    fn build_import_graph(&self) -> BTreeMap<ModulePath, BTreeSet<ModulePath>> {
        let find_imports = |module: &ModulePath, tokens: &[String]| {
            let is_path_start =
                |&index: &usize| tokens[index + 1] == "::" && tokens[index - 1] != "::";
            let paths = (1..tokens.len() - 1)
                .filter(is_path_start)
                .flat_map(|index| expand_tree(&mut &tokens[index..], Vec::new()));
            let paths: BTreeSet<_> = paths.map(|(path, _)| path).collect();
            paths
                .iter()
                .filter_map(|path| self.resolve(module, path))
                .filter(|other| other != module)
                .collect()
        };
        self.0
            .iter()
            .map(|(module, tokens)| (module.clone(), find_imports(module, tokens)))
            .collect()
    }

    /// The modules outside `allowed` that have a token in `forbidden`.
    fn find_tokens(&self, forbidden: &[&str], allowed: &[&str]) -> Vec<String> {
        let modules = self.0.iter().map(|(module, tokens)| (module.join("::"), tokens));
        modules
            .filter(|(name, _)| {
                !allowed
                    .iter()
                    .any(|prefix| format!("{name}::").starts_with(&format!("{prefix}::")))
            })
            .filter(|(_, tokens)| tokens.iter().any(|token| forbidden.contains(&token.as_str())))
            .map(|(name, _)| name)
            .collect()
    }

    /// Each import that lies on a cycle.
    fn find_cyclic_imports(&self) -> Vec<String> {
        let (graph, mut imports) = (self.build_import_graph(), Vec::new());
        for (module, import) in graph
            .iter()
            .flat_map(|(module, imports)| imports.iter().map(move |import| (module, import)))
        {
            let (mut reached, mut stack) = (BTreeSet::new(), vec![import]);
            while let Some(next) = stack.pop() {
                stack.extend(graph[next].iter().filter(|&other| reached.insert(other)));
            }
            if reached.contains(module) {
                imports.push(format!("{} -> {}", module.join("::"), import.join("::")));
            }
        }
        imports
    }

    /// Each import from a top-level module that lib.rs declares after that of the importer.
    fn find_upward_imports(&self) -> Vec<String> {
        let declarations = self.0[&Vec::new()].windows(2).filter(|pair| pair[0] == "mod");
        let layers: Vec<_> = declarations.map(|pair| &pair[1]).collect();
        // The crate root counts as the last layer.
        let get_layer = |module: &ModulePath| {
            layers
                .iter()
                .position(|&layer| Some(layer) == module.first())
                .unwrap_or(layers.len() - 1)
        };
        let mut upward = Vec::new();
        for (module, imports) in self.build_import_graph() {
            let imports = imports.iter().filter(|import| get_layer(import) > get_layer(&module));
            upward.extend(
                imports.map(|import| format!("{} -> {}", module.join("::"), import.join("::"))),
            );
        }
        upward
    }
}

#[test]
fn imports_have_no_cycle() {
    assert_eq!(Sources::read().find_cyclic_imports(), [""; 0]);
}

#[test]
fn imports_follow_layer_order() {
    assert_eq!(Sources::read().find_upward_imports(), [""; 0]);
}

#[test]
fn unsafe_code_is_confined() {
    // `base::interrupt` stores a function pointer in an atomic.
    let allowed = ["arch", "kernel", "ffi", "tensor", "base::interrupt"];
    assert_eq!(Sources::read().find_tokens(&["unsafe"], &allowed), [""; 0]);
}

#[test]
fn only_tuning_table_selects_algorithms_by_target() {
    let target_names = [
        "simd",
        "device_tuning",
        "cortex_m_fpu",
        "tenslet_emulate_avx512",
        "target_arch",
        "target_os",
        "target_family",
        "target_feature",
        "target_pointer_width",
        "unix",
        "windows",
        "IS_MICROCONTROLLER",
        "detect_isa",
    ];
    assert_eq!(
        Sources::read().find_tokens(&target_names, &["base::tuning", "arch", "kernel"]),
        [""; 0]
    );
}

#[test]
fn checks_find_violations_through_reexports() {
    let files = [
        ("", "mod low; mod high; pub use high::{Item as Alias};"),
        (
            "low",
            "pub fn f() { /* */ unsafe { crate::Alias::new() } } // use crate::high::other::g;",
        ),
        ("high", "mod item; mod other; pub use item::Item;"),
        ("high::item", "; use crate::low::{self}; fn g() { low::f(); \"unsafe\"; }"),
        ("high::other", "; use super::Item;"),
    ];
    let parse = |(name, text): (&str, &str)| {
        (name.split_terminator("::").map(String::from).collect(), tokenize(text))
    };
    let sources = Sources(files.map(parse).into());
    assert_eq!(sources.find_cyclic_imports(), ["high::item -> low", "low -> high::item"]);
    assert_eq!(sources.find_upward_imports(), ["low -> high::item"]);
    assert_eq!(sources.find_tokens(&["unsafe"], &[]), ["low"]);
}
