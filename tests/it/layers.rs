//! Imports point one way: down the list of modules, and never round in a circle between files.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

/// From the top down. A module may use only those after it.
const MODULES: [&str; 27] = [
    "cli",
    "output",
    "lab",
    "synth",
    "train",
    "separate",
    "find",
    "alarms",
    "words",
    "sounds",
    "pipeline",
    "masks",
    "filter",
    "guide",
    "fragments",
    "hmm",
    "gmm",
    "encoder",
    "engine",
    "eval",
    "model",
    "events",
    "features",
    "audio",
    "clock",
    "file",
    "matrix",
];

/// Each source file's module path, and its code without comments and tests.
fn sources() -> BTreeMap<Vec<String>, String> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let files = walkdir::WalkDir::new(&root).into_iter().map(|entry| entry.unwrap().into_path());
    let source = |path: std::path::PathBuf| {
        let text = std::fs::read_to_string(&path).unwrap();
        let lines = text.split("#[cfg(test)]\nmod tests").next().unwrap().lines();
        let module = path.strip_prefix(&root).unwrap().with_extension("");
        let module = module.iter().map(|part| part.to_str().unwrap().to_owned()).filter(|part| part != "mod");
        (module.collect(), lines.filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join(" "))
    };
    let is_code = |path: &std::path::PathBuf| {
        path.extension().is_some_and(|end| end == "rs")
            && !["lib.rs", "main.rs", "twins.rs"].iter().any(|name| path.ends_with(name))
    };
    files.filter(is_code).map(source).collect()
}

/// The names that directly follow a path's `prefix`, as in `prefix::name` and `prefix::{name, other}`.
fn names_after<'a>(code: &'a str, prefix: &str) -> BTreeSet<&'a str> {
    let word = |text: &'a str| text.trim_start().split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap();
    let names = |rest: &'a str| match rest.strip_prefix('{') {
        Some(list) => list.split('}').next().unwrap().split(',').map(word).collect(),
        None => vec![word(rest)],
    };
    code.split(prefix).skip(1).flat_map(names).filter(|name| !name.is_empty()).collect()
}

#[test]
fn no_module_imports_upwards() {
    let rank = |name: &str| MODULES.iter().position(|module| *module == name);
    let mut checked = 0;
    for (module, code) in sources().iter().filter(|(module, _)| module[0] != "error") {
        let own = rank(&module[0]).unwrap_or_else(|| panic!("{module:?} has no place in the list"));
        for used in names_after(code, "crate::").into_iter().filter(|used| !["error", "Result"].contains(used)) {
            assert!(rank(used).is_some_and(|used| used >= own), "{module:?} uses {used}");
            checked += 1;
        }
    }
    assert!(checked > 100);
}

/// A file uses a sibling by naming it, or by naming something that their parent exports from it.
#[test]
fn no_files_import_each_other() {
    let sources = sources();
    let siblings = |(module, code): (&Vec<String>, &String)| {
        let parent = &module[..module.len() - 1];
        let exports = sources.get(parent).into_iter().flat_map(|code| code.split("use ").skip(1));
        let exports: Vec<&str> = exports.map(|rest| rest.split(';').next().unwrap()).collect();
        let home = |name: &str| {
            let export = exports.iter().find(|export| names_after(export, "::").contains(name));
            [parent, &[export.map_or(name, |export| export.split("::").next().unwrap()).to_owned()]].concat()
        };
        let names = &names_after(code, "super::") | &names_after(code, &format!("crate::{}::", parent.join("::")));
        (module.clone(), names.into_iter().map(home).filter(|used| used != module).collect::<Vec<_>>())
    };
    let mut left: BTreeMap<_, _> = sources.iter().map(siblings).collect();
    assert!(left.values().flatten().filter(|used| sources.contains_key(*used)).count() > 100);
    while let Some(leaf) = left.iter().find(|(_, uses)| uses.iter().all(|used| !left.contains_key(used))) {
        left.remove(&leaf.0.clone());
    }
    assert!(left.is_empty(), "these are on a cycle, or lead to one: {:?}", left.keys());
}
