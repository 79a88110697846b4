//! The template functions that take only text.

use base64::{Engine, prelude::BASE64_STANDARD};
use gotmpl::Value;
use regex::Regex;
use sha2::{Digest, Sha256};

use super::{Outcome, WRONG_ARGUMENTS, text, within_limit};
use crate::base::text::normalized;

pub(super) const NAMES: &str = "b64dec b64enc base cat contains dir ext fail hasPrefix hasSuffix lower normalize nospace quote \
    regexFind regexFindAll regexMatch regexReplaceAll regexReplaceAllLiteral regexSplit repeat replace sha256sum slugify \
    split splitList splitn squote substr title toString trim trimAll trimPrefix trimSuffix upper";

/// Reads a count, in which a negative number means that there is no limit.
fn limit(count: &str) -> Result<usize, String> {
    Ok(count.parse::<i64>().map_err(|_| WRONG_ARGUMENTS)?.try_into().unwrap_or(usize::MAX))
}

/// Sprig returns the parts of a split as a map with the keys `_0`, `_1` and so on.
fn numbered<'a>(parts: impl Iterator<Item = &'a str>) -> Value {
    super::collections::map(parts.enumerate().map(|(index, part)| (format!("_{index}"), text(part))))
}

fn titled(value: &str) -> String {
    let words = value.split_inclusive(|character: char| !character.is_alphanumeric() && character != '_');
    words.flat_map(|word| word.chars().take(1).flat_map(char::to_uppercase).chain(word.chars().skip(1))).collect()
}

/// Argo CD's `slugify`: words of lowercase letters and digits, joined by dashes, of at most `length` bytes.
fn slug(name: &str, length: usize, keeps_whole_words: bool) -> String {
    let mut name = normalized(name);
    if !keeps_whole_words {
        name.truncate(length);
    }
    let slug = name.split(['-', '.']).filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-");
    if length == 0 || slug.len() <= length {
        return slug;
    }
    slug[..slug[..=length].rfind('-').unwrap_or(length)].to_owned()
}

pub(super) fn call(name: &str, arguments: &[String]) -> Outcome {
    let expression = |text| {
        Regex::new(text).map_err(|error| match error {
            regex::Error::CompiledTooBig(limit) => {
                format!("{text:?} compiles to more than the limit of {} MiB", limit >> 20)
            }
            _ => format!("{text:?} is not a valid regular expression"),
        })
    };
    Ok(match (name, arguments) {
        ("toString", [value]) => text(value),
        ("lower", [value]) => text(value.to_lowercase()),
        ("upper", [value]) => text(value.to_uppercase()),
        ("normalize", [value]) => text(normalized(value)),
        ("trim", [value]) => text(value.trim()),
        ("trimAll", [characters, value]) => text(value.trim_matches(|c| characters.contains(c))),
        ("trimPrefix", [prefix, value]) => text(value.strip_prefix(prefix).unwrap_or(value)),
        ("trimSuffix", [suffix, value]) => text(value.strip_suffix(suffix).unwrap_or(value)),
        ("contains", [part, value]) => Value::Bool(value.contains(part)),
        ("hasPrefix", [prefix, value]) => Value::Bool(value.starts_with(prefix)),
        ("hasSuffix", [suffix, value]) => Value::Bool(value.ends_with(suffix)),
        ("splitList", [separator, value]) => Value::List(value.split(separator).map(text).collect()),
        ("quote", [value]) => text(serde_json::Value::from(value.as_str()).to_string()),
        ("squote", [value]) => text(format!("'{value}'")),
        ("base", [path]) => text(path.trim_end_matches('/').rsplit('/').next().unwrap_or(path)),
        ("dir", [path]) => text(path.rsplit_once('/').map_or(".", |(directory, _)| directory)),
        ("b64enc", [value]) => text(BASE64_STANDARD.encode(value)),
        ("sha256sum", [value]) => text(hex::encode(Sha256::digest(value))),
        ("replace", [old, new, value]) => {
            within_limit(value.matches(old).count() * new.len()).map(|()| text(value.replace(old, new)))?
        }
        ("regexMatch", [pattern, value]) => Value::Bool(expression(pattern)?.is_match(value)),
        ("regexReplaceAll", [pattern, value, new]) => {
            let expression = expression(pattern)?;
            within_limit(expression.find_iter(value).count() * new.len() + new.matches('$').count() * value.len())?;
            text(expression.replace_all(value, new.as_str()))
        }
        ("regexReplaceAllLiteral", [pattern, value, new]) => {
            let expression = expression(pattern)?;
            within_limit(expression.find_iter(value).count() * new.len())?;
            text(expression.replace_all(value, regex::NoExpand(new)))
        }
        ("regexFind", [pattern, value]) => text(expression(pattern)?.find(value).map_or("", |found| found.as_str())),
        ("regexFindAll", [pattern, value, most]) => Value::List(
            expression(pattern)?.find_iter(value).take(limit(most)?).map(|found| text(found.as_str())).collect(),
        ),
        ("regexSplit", [pattern, value, most]) => {
            Value::List(expression(pattern)?.splitn(value, limit(most)?).map(text).collect())
        }
        ("split", [separator, value]) => numbered(value.split(separator)),
        ("splitn", [separator, most, value]) => numbered(value.splitn(limit(most)?, separator)),
        ("cat", all) => text(all.join(" ")),
        ("nospace", [value]) => text(value.split_whitespace().collect::<String>()),
        ("title", [value]) => text(titled(value)),
        ("ext", [path]) => {
            text(path.rfind(['.', '/']).map(|at| &path[at..]).filter(|end| end.starts_with('.')).unwrap_or_default())
        }
        ("repeat", [count, value]) => {
            let count: usize = count.parse().map_err(|_| WRONG_ARGUMENTS)?;
            within_limit(count.saturating_mul(value.len().max(1))).map(|()| text(value.repeat(count)))?
        }
        ("substr", [start, end, value]) => {
            let start = start.parse::<i64>().map_err(|_| WRONG_ARGUMENTS)?.try_into().unwrap_or(0);
            text(value.get(start..limit(end)?.min(value.len())).ok_or("the positions are outside the text")?)
        }
        ("b64dec", [value]) => {
            text(String::from_utf8_lossy(&BASE64_STANDARD.decode(value).map_err(|_| "the text is not base64")?))
        }
        ("slugify", [name]) => text(slug(name, 50, true)),
        ("slugify", [length, name]) => text(slug(name, limit(length)?, true)),
        ("slugify", [length, whole_words, name]) => text(slug(name, limit(length)?, whole_words == "true")),
        ("fail", [message]) => return Err(message.clone()),
        _ => return Err(WRONG_ARGUMENTS.into()),
    })
}
