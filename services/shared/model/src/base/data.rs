//! Words for the objects in a deletion that may hold data. A message names these first, because a user who sees only
//! "60 objects" cannot tell a harmless prune from one that takes a database.

use super::{kinds, text::counted};
use crate::ObjectKey;

/// The nouns for objects that may hold data, the most valuable first.
const NOUNS: [((&str, &str), &str); 4] = [
    (kinds::VOLUME_CLAIM, "volume claim"),
    (kinds::VOLUME, "volume"),
    (("apps", "StatefulSet"), "StatefulSet"),
    (kinds::SECRET, "Secret"),
];

/// Counts the objects that may hold data, by kind, as in `["2 volume claims", "1 Secret"]`.
pub fn data_among<'a>(keys: impl IntoIterator<Item = &'a ObjectKey>) -> Vec<String> {
    let mut counts = [0; NOUNS.len() + 1];
    for key in keys.into_iter().filter(|key| key.may_hold_data() && key.group != kinds::GROUP) {
        counts[NOUNS.iter().position(|(kind, _)| key.is(*kind)).unwrap_or(NOUNS.len())] += 1;
    }
    let nouns = NOUNS.iter().map(|(_, noun)| *noun).chain(["custom resource"]);
    counts.into_iter().zip(nouns).filter(|(count, _)| *count > 0).map(|(count, noun)| counted(count, noun)).collect()
}

/// Writes a clause that follows a count, such as `, including 2 volume claims and 1 Secret`. It is empty without parts.
pub fn including(parts: &[String]) -> String {
    match parts {
        [] => String::new(),
        [only] => format!(", including {only}"),
        [first @ .., last] => format!(", including {} and {last}", first.join(", ")),
    }
}

/// Counts objects and names their data, as in `60 objects, including 2 volume claims`.
pub fn counted_objects<'a>(keys: impl IntoIterator<Item = &'a ObjectKey>) -> String {
    let keys = Vec::from_iter(keys);
    format!("{}{}", counted(keys.len(), "object"), including(&data_among(keys)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn objects(kinds: &[(&str, &str)]) -> String {
        let keys: Vec<_> = kinds.iter().map(|(group, kind)| ObjectKey::new(group, kind, "shop", "name")).collect();
        counted_objects(&keys)
    }

    #[test]
    fn objects_without_data_are_only_counted() {
        assert_eq!(objects(&[("", "ConfigMap"), kinds::APPLICATION]), "2 objects");
    }

    #[test]
    fn the_most_valuable_data_is_named_first() {
        let database = ("postgresql.cnpg.io", "Cluster");
        assert_eq!(
            objects(&[database, kinds::SECRET, kinds::VOLUME_CLAIM, ("", "Service"), kinds::VOLUME_CLAIM]),
            "5 objects, including 2 volume claims, 1 Secret and 1 custom resource"
        );
    }
}
