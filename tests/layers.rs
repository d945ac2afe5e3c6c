//! The folders of `src` are layers, in the order in which the architecture's page lists them.

use std::collections::BTreeSet;
use std::fs::read_to_string;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// From the top down.
fn layers() -> Vec<String> {
    let page = read_to_string(Path::new(ROOT).join("docs/architecture.md")).unwrap();
    page.lines().filter_map(|line| Some(line.strip_prefix("| `src/")?.split_once('`')?.0.into())).collect()
}

fn files_of(layer: &str) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = WalkDir::new(Path::new(ROOT).join("src").join(layer)).into_iter();
    entries.map(|entry| entry.unwrap().into_path()).filter(|path| path.is_file())
}

/// What follows each `crate::` outside comments, up to the end of that name. It is empty before a brace.
fn imports(file: &Path) -> BTreeSet<String> {
    let text = read_to_string(file).unwrap();
    let code = text.lines().filter(|line| !line.trim_start().starts_with("//"));
    let paths = code.flat_map(|line| line.split("crate::").skip(1));
    paths.map(|path| path.chars().take_while(|&c| c.is_alphanumeric() || c == '_').collect()).collect()
}

#[test]
fn every_folder_is_a_layer() {
    let names = Path::new(ROOT).join("src").read_dir().unwrap().map(|entry| entry.unwrap().file_name());
    let found: BTreeSet<_> = names.map(|name| name.into_string().unwrap()).collect();
    let listed: BTreeSet<_> = layers().into_iter().chain(["lib.rs".into(), "main.rs".into()]).collect();
    assert_eq!(found, listed);
}

#[test]
fn imports_point_down() {
    let layers = layers();
    let mut upward = Vec::new();
    // The top layer may use all others, also by their public names.
    for (place, layer) in layers.iter().enumerate().skip(1) {
        for file in files_of(layer) {
            for name in imports(&file).iter().filter(|name| !layers[place..].contains(name)) {
                upward.push(format!("{} uses `crate::{name}`", file.display()));
            }
        }
    }
    assert!(upward.is_empty(), "name a lower layer in each path:\n{}", upward.join("\n"));
}
