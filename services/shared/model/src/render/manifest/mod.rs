//! From the bytes of files to the objects that should exist on a cluster.

mod annotations;
mod body;
mod check;
mod json;
mod read;
mod render;
mod repeats;
mod scalar;
#[cfg(test)]
mod tests;
mod yaml;

pub use annotations::holds_data;
pub use read::{Document, Reader, is_manifest_file, parse_all, parse_one};
pub use render::{Manifest, Placing, Render, Stage};

/// The largest file that is read.
pub const MAX_FILE_BYTES: usize = 16 << 20;
/// The most that the manifests of one source may add up to.
pub const MAX_RENDER_BYTES: usize = 64 << 20;
/// The most objects that one Application may have.
pub const MAX_OBJECTS: usize = 5_000;
/// How deep maps and lists may be nested. Reading, comparing and dropping a value all recurse.
pub const MAX_DEPTH: usize = 100;
/// The most keys and values in one document, with its aliases expanded. It bounds the memory of a parse.
pub const MAX_NODES: usize = 500_000;

/// Why a file cannot be parsed.
#[derive(Debug)]
struct Flaw {
    line: usize,
    reason: crate::Reason,
    why: String,
}

impl Flaw {
    fn new(line: usize, why: impl std::fmt::Display) -> Self {
        Self { line, reason: crate::Reason::InvalidManifest, why: why.to_string() }
    }

    fn past_limit(line: usize, why: String) -> Self {
        Self { line, reason: crate::Reason::TooLarge, why }
    }

    fn too_deep(line: usize) -> Self {
        Self::past_limit(line, format!("it is nested deeper than the limit of {MAX_DEPTH} levels"))
    }

    fn in_file(self, file: &str) -> crate::Problem {
        self.reason.because(format!("{file}, line {}: {}", self.line, self.why))
    }
}
