//! Each layer of the model imports only the layers that `lib.rs` lists before it.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use std::path::Path;

/// The first word of each path in a file that begins with `crate::`, as in `use crate::{api::Source, base::text}`.
fn layers_named_in(source: &str) -> Vec<String> {
    let mut named = Vec::new();
    for rest in source.split("crate::").skip(1) {
        let (mut depth, mut top_level) = (0, String::new());
        for character in rest.chars() {
            match character {
                '{' => depth += 1,
                '}' | ':' | ';' if depth == 0 => break,
                '}' => depth -= 1,
                _ if depth <= 1 => top_level.push(character),
                _ => {}
            }
        }
        named.extend(top_level.split(',').filter_map(|path| path.trim().split(':').next()).map(str::to_owned));
    }
    named
}

#[test]
fn a_path_is_found_wherever_it_stands() {
    let source = "use crate::{Uid, api::{Source, sync}, render::x};\nfn f() { crate::appset::g(); }";
    assert_eq!(layers_named_in(source), ["Uid", "api", "render", "appset"]);
}

#[test]
fn no_layer_imports_a_later_one() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let listing = std::fs::read_to_string(root.join("lib.rs")).unwrap();
    let layers: Vec<_> = listing.lines().filter_map(|line| line.strip_prefix("pub mod ")?.strip_suffix(';')).collect();
    assert!(layers.len() > 1);

    for (index, layer) in layers.iter().enumerate() {
        for file in walkdir::WalkDir::new(root.join(layer)).into_iter().map(Result::unwrap) {
            if !file.file_type().is_file() || file.file_name() == "tests.rs" {
                continue;
            }
            let named = layers_named_in(&std::fs::read_to_string(file.path()).unwrap());
            let later = named.iter().find(|name| layers[index + 1..].contains(&name.as_str()));
            assert_eq!(later, None, "{} imports a later layer", file.path().display());
        }
    }
}
