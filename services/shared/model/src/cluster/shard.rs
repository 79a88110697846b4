//! Divides the clusters among replicas by rendezvous hashing: each cluster goes to the replica with the highest hash
//! for it.

use crate::base::ids::digest;

/// Returns the replica that is responsible for `key`. When a replica joins or leaves, only the keys that it gains or
/// loses change their owner.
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
