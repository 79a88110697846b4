//! Small helpers for messages, names, paths and text encodings.

use std::fmt::Display;

/// Joins the first few items and counts the rest, so that a message stays short however many items there are.
pub fn some_of<T: Display>(items: impl IntoIterator<Item = T>, separator: &str) -> String {
    const SHOWN: usize = 5;
    let mut items = items.into_iter();
    let shown = items.by_ref().take(SHOWN).map(|item| item.to_string()).collect::<Vec<_>>().join(separator);
    match items.count() {
        0 => shown,
        more => format!("{shown}{separator}and {more} more"),
    }
}

/// Writes a count with its noun, such as `1 object` or `2 objects`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Returns the name in `known` that `name` is probably a misspelling of.
pub fn closest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    const MAX_NAME_BYTES: usize = 64;
    let name = (name.len() <= MAX_NAME_BYTES).then(|| name.to_lowercase())?;
    let distance = |known: &str| strsim::damerau_levenshtein(&known.to_lowercase(), &name);
    known.into_iter().min_by_key(|known| distance(known)).filter(|known| distance(known) <= name.len() / 3)
}

/// Writes a clause that suggests the right spelling of `name`. It is empty if nothing in `known` is close.
pub fn did_you_mean<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    closest(name, known).map(|known| format!("; did you mean {known}?")).unwrap_or_default()
}

/// Cuts `text` to at most `limit` bytes. If anything was cut, an ellipsis is added.
pub fn clipped(text: &str, limit: usize) -> String {
    if text.len() <= limit { text.to_owned() } else { format!("{}…", &text[..text.floor_char_boundary(limit)]) }
}

/// Serialises JSON so that a YAML parser reads it correctly. YAML refuses or changes some characters that JSON does not
/// escape, so this escapes them.
pub fn json_for_yaml(value: &serde_json::Value) -> String {
    let is_special =
        |c: char| matches!(c, '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}');
    let json = value.to_string();
    if !json.contains(is_special) {
        return json;
    }
    json.chars().map(|c| if is_special(c) { format!("\\u{:04x}", c as u32) } else { c.to_string() }).collect()
}

/// Turns any text into a DNS name, as Argo CD's `normalize` does.
pub fn normalized(text: &str) -> String {
    let fit = |c: char| if c.is_ascii_alphanumeric() || c == '.' { c.to_ascii_lowercase() } else { '-' };
    text.chars().map(fit).take(253).collect::<String>().trim_matches(['-', '.']).to_owned()
}

/// Whether `name` is a DNS subdomain, as the names of most Kubernetes objects must be.
pub fn is_dns_name(name: &str) -> bool {
    let is_label = |label: &str| {
        !label.is_empty()
            && !label.starts_with('-')
            && !label.ends_with('-')
            && label.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
    };
    name.len() <= 253 && name.split('.').all(is_label)
}

/// Decodes UTF-8, or UTF-16 with a byte order mark. The error is the number of the first line that cannot be decoded.
pub fn decode(bytes: &[u8]) -> Result<std::borrow::Cow<'_, str>, usize> {
    match encoding_rs::UTF_8.decode(bytes) {
        (text, _, false) => Ok(text),
        (text, _, true) => {
            Err(text.lines().position(|line| line.contains(char::REPLACEMENT_CHARACTER)).unwrap_or(0) + 1)
        }
    }
}

/// Returns the path without `.`, `..` or extra slashes, or `None` if the path leads above its root.
pub fn cleaned_path(path: &str) -> Option<String> {
    let mut parts = Vec::new();
    for part in path.split('/') {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()?),
            name => parts.push(name),
        }
    }
    Some(parts.join("/"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_lists_and_texts_are_cut() {
        assert_eq!(some_of(1..=7, ", "), "1, 2, 3, 4, 5, and 2 more");
        assert_eq!(some_of(1..=2, ", "), "1, 2");
        assert_eq!(clipped("aéé", 2), "a…");
    }
}
