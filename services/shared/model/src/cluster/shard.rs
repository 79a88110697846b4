//! How replicas share the clusters: each goes to the replica that scores highest for it.

use crate::base::ids::digest;

/// A replica that joins or leaves changes the answer only for the keys that it wins or had won.
pub fn owner<'a>(key: &str, replicas: impl IntoIterator<Item = &'a String>) -> Option<&'a String> {
    replicas.into_iter().max_by_key(|replica| digest(&[key, replica], 8))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_replica_takes_its_share_and_nothing_else_moves() {
        let replicas = ["a", "b", "c", "d"].map(str::to_owned);
        let owners =
            |count| (0..1000).map(|key| owner(&key.to_string(), &replicas[..count]).unwrap()).collect::<Vec<_>>();
        let moved: Vec<_> = owners(3).into_iter().zip(owners(4)).filter(|(before, after)| before != after).collect();
        assert!(moved.iter().all(|(_, after)| *after == "d") && (200..300).contains(&moved.len()), "{}", moved.len());
    }
}
