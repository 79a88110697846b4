//! Wildcards as Argo CD reads them: `*`, `?`, `[a-z]` and `{a,b}`.

use globset::{GlobBuilder, GlobSet};

/// A compiled pattern that matches whole strings, or a regular expression.
#[derive(Clone, Debug)]
pub enum Pattern {
    Any,
    Exactly(String),
    Glob(GlobSet),
    Expression(regex::Regex),
}

impl Pattern {
    /// Compiles a pattern in which `*` also matches slashes.
    pub fn new(text: &str) -> Result<Self, String> {
        // In globset, `**/` can also match the empty string. In Argo CD it cannot, so `**` is reduced to `*`.
        match with_single_stars(text).as_str() {
            "*" => Ok(Self::Any),
            text => Self::build(text, false),
        }
    }

    /// Compiles a pattern in which `*` stops at a slash, and `**` does not.
    pub fn for_paths(text: &str) -> Result<Self, String> {
        Self::build(text, true)
    }

    /// Compiles a pattern in which both `*` and `**` stop at a slash, as in Argo CD's Git directory generator.
    pub fn for_one_level(text: &str) -> Result<Self, String> {
        Self::build(&with_single_stars(text), true)
    }

    /// Whether `text` contains a wildcard or an escape character.
    pub fn is_needed_for(text: &str) -> bool {
        text.contains(['*', '?', '[', '{', '\\'])
    }

    fn build(text: &str, stops_at_slash: bool) -> Result<Self, String> {
        if !Self::is_needed_for(text) {
            return Ok(Self::Exactly(text.to_owned()));
        }
        let glob = GlobBuilder::new(text).literal_separator(stops_at_slash).empty_alternates(true).build();
        // This builds a set of one glob, because globset's matcher for a single glob panics if the pattern is too
        // large.
        glob.and_then(|glob| GlobSet::builder().add(glob).build())
            .map(Self::Glob)
            .map_err(|error| format!("{text:?}: {}", error.kind()))
    }

    pub fn matches(&self, text: &str) -> bool {
        match self {
            Self::Any => true,
            Self::Exactly(exact) => exact == text,
            Self::Glob(glob) => glob.is_match(text),
            Self::Expression(expression) => expression.is_match(text),
        }
    }
}

fn with_single_stars(text: &str) -> String {
    let mut characters: Vec<_> = text.chars().collect();
    characters.dedup_by(|a, b| (*a, *b) == ('*', '*'));
    String::from_iter(characters)
}
