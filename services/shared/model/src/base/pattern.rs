//! Wildcards as Argo CD reads them: `*`, `?`, `[a-z]` and `{a,b}`.

use globset::{GlobBuilder, GlobSet};

#[derive(Clone, Debug)]
pub enum Pattern {
    Any,
    Exactly(String),
    Glob(GlobSet),
    Expression(regex::Regex),
}

impl Pattern {
    /// A `*` matches slashes too.
    pub fn new(text: &str) -> Result<Self, String> {
        // To the library `**/` may also match nothing at all, which it does not in Argo CD.
        match with_single_stars(text).as_str() {
            "*" => Ok(Self::Any),
            text => Self::build(text, false),
        }
    }

    /// A `*` stops at a slash, and `**` does not.
    pub fn for_paths(text: &str) -> Result<Self, String> {
        Self::build(text, true)
    }

    /// Both `*` and `**` stop at a slash, as in Argo CD's generator of directories.
    pub fn for_one_level(text: &str) -> Result<Self, String> {
        Self::build(&with_single_stars(text), true)
    }

    pub fn is_needed_for(text: &str) -> bool {
        text.contains(['*', '?', '[', '{', '\\'])
    }

    fn build(text: &str, stops_at_slash: bool) -> Result<Self, String> {
        if !Self::is_needed_for(text) {
            return Ok(Self::Exactly(text.to_owned()));
        }
        let glob = GlobBuilder::new(text).literal_separator(stops_at_slash).empty_alternates(true).build();
        // A set of one, since a lone matcher panics on a pattern that is too large.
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
