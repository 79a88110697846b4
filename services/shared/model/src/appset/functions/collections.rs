//! The template functions that make lists and maps.
//!
//! Sprig's `set`, `unset` and `merge` are left out, because they change a map in place, and values here cannot change.
//! A template that relied on that would silently give another result.

use std::{collections::BTreeSet, sync::Arc};

use gotmpl::Value::{self, Bool, Int, List, Map};

use super::{Outcome, WRONG_ARGUMENTS, json, shown, text, within_limit};

pub(super) const NAMES: &str = "append compact concat dict has initial keys omit pick pluck prepend rest reverse sortAlpha toStrings uniq until values without";

/// A loop could otherwise nest maps until writing them out overflows the stack.
const MAX_DEPTH: usize = 64;

pub(super) fn map(fields: impl IntoIterator<Item = (String, Value)>) -> Value {
    Map(Arc::new(fields.into_iter().map(|(key, value)| (key.into(), value)).collect()))
}

fn list<'a>(items: impl IntoIterator<Item = &'a Value>) -> Value {
    List(items.into_iter().cloned().collect())
}

fn is_deeper_than(limit: usize, value: &Value) -> bool {
    let is_too_deep = |part: &Value| limit == 0 || is_deeper_than(limit - 1, part);
    match value {
        List(items) => items.iter().any(is_too_deep),
        Map(fields) => fields.values().any(is_too_deep),
        _ => false,
    }
}

/// Two values are equal if this text is.
fn identity(value: &Value) -> String {
    json(value).to_string()
}

pub(super) fn call(name: &str, arguments: &[Value]) -> Outcome {
    Ok(match (name, arguments) {
        ("append", [List(items), last]) => list(items.iter().chain([last])),
        ("prepend", [List(items), first]) => list([first].into_iter().chain(items.iter())),
        ("concat", lists) => {
            let lists =
                lists.iter().map(|value| if let List(items) = value { Ok(items.iter()) } else { Err(WRONG_ARGUMENTS) });
            list(lists.collect::<Result<Vec<_>, _>>()?.into_iter().flatten())
        }
        ("rest", [List(items)]) => list(items.iter().skip(1)),
        ("initial", [List(items)]) => list(items.iter().take(items.len().saturating_sub(1))),
        ("reverse", [List(items)]) => list(items.iter().rev()),
        ("compact", [List(items)]) => list(items.iter().filter(|item| item.is_truthy())),
        ("has", [_, Value::Nil]) => Bool(false),
        ("has", [wanted, List(items)]) => {
            Bool(BTreeSet::from_iter(items.iter().map(identity)).contains(&identity(wanted)))
        }
        ("without", [List(items), unwanted @ ..]) => {
            let unwanted = BTreeSet::from_iter(unwanted.iter().map(identity));
            list(items.iter().filter(|item| !unwanted.contains(&identity(item))))
        }
        ("uniq", [List(items)]) => {
            let mut seen = BTreeSet::new();
            list(items.iter().filter(|item| seen.insert(identity(item))))
        }
        ("toStrings", [List(items)]) => List(items.iter().map(shown).map(text).collect()),
        ("sortAlpha", [List(items)]) => {
            let mut texts: Vec<_> = items.iter().map(shown).collect();
            texts.sort();
            List(texts.into_iter().map(text).collect())
        }
        ("until", [Int(count @ 0..)]) => {
            within_limit((*count as usize).saturating_mul(8))?;
            List((0..*count).map(Int).collect())
        }

        ("dict", all) if all.iter().any(|value| is_deeper_than(MAX_DEPTH, value)) => {
            return Err(format!("a value exceeds the limit of {MAX_DEPTH} levels"));
        }
        ("dict", all) => map(all.chunks(2).map(|pair| (shown(&pair[0]), pair.get(1).cloned().unwrap_or(text(""))))),
        ("keys", [Map(fields)]) => List(fields.keys().map(text).collect()),
        ("values", [Map(fields)]) => list(fields.values()),
        ("pick" | "omit", [Map(fields), keys @ ..]) => {
            let keys = BTreeSet::from_iter(keys.iter().map(shown));
            let kept = fields.iter().filter(|(key, _)| keys.contains(&***key) == (name == "pick"));
            map(kept.map(|(key, value)| (key.to_string(), value.clone())))
        }
        ("pluck", [key, maps @ ..]) => {
            let key = shown(key);
            list(maps.iter().filter_map(|value| if let Map(fields) = value { fields.get(key.as_str()) } else { None }))
        }
        _ => return Err(WRONG_ARGUMENTS.into()),
    })
}
