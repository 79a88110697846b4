//! Holds the resources of one cache, indexed by name and by the things that they refer to.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use unmoor_model::api::{IndexKey, Stored};

/// A namespace and a name.
pub(crate) type Key = (String, String);

pub(crate) fn key_of<K: Stored>(object: &K) -> Key {
    (object.namespace().to_owned(), object.name().to_owned())
}

pub(crate) struct Indexed<K> {
    by_name: BTreeMap<Arc<Key>, Arc<K>>,
    by_reference: HashMap<IndexKey, BTreeSet<Arc<Key>>>,
}

impl<K> Default for Indexed<K> {
    fn default() -> Self {
        Self { by_name: BTreeMap::new(), by_reference: HashMap::new() }
    }
}

impl<K: Stored> Indexed<K> {
    pub fn by_name(&self) -> &BTreeMap<Arc<Key>, Arc<K>> {
        &self.by_name
    }

    /// The resources that refer to `reference`, in the order of their names.
    pub fn referring_to(&self, reference: &IndexKey) -> Vec<Arc<K>> {
        let keys = self.by_reference.get(reference).into_iter().flatten();
        keys.filter_map(|key| self.by_name.get(&**key)).cloned().collect()
    }

    pub fn count_referring_to(&self, reference: &IndexKey) -> usize {
        self.by_reference.get(reference).map_or(0, BTreeSet::len)
    }

    /// Everything that any resource refers to.
    pub fn references(&self) -> impl Iterator<Item = &IndexKey> {
        self.by_reference.keys()
    }

    /// Returns the version that `object` replaces.
    pub fn insert(&mut self, object: Arc<K>) -> Option<Arc<K>> {
        let key = Arc::new(key_of(&*object));
        let replaced = self.remove(&key);
        for reference in object.index_keys() {
            self.by_reference.entry(reference).or_default().insert(key.clone());
        }
        self.by_name.insert(key, object);
        replaced
    }

    pub fn remove(&mut self, key: &Key) -> Option<Arc<K>> {
        let removed = self.by_name.remove(key)?;
        for reference in removed.index_keys() {
            let Some(keys) = self.by_reference.get_mut(&reference) else { continue };
            keys.remove(key);
            if keys.is_empty() {
                self.by_reference.remove(&reference);
            }
        }
        Some(removed)
    }

    /// Replaces all resources, and returns the earlier ones.
    pub fn replace_all(&mut self, objects: Vec<Arc<K>>) -> BTreeMap<Arc<Key>, Arc<K>> {
        let before = std::mem::take(self);
        for object in objects {
            self.insert(object);
        }
        before.by_name
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};
    use unmoor_model::{
        AppRef,
        api::{Application, LINEAGE_ANNOTATION, Selector},
    };

    use super::*;

    fn application(name: &str, spec: Value) -> Arc<Application> {
        let lineage = json!({"set": "all", "application": "generated"}).to_string();
        let metadata = json!({"namespace": "ops", "name": name, "annotations": {LINEAGE_ANNOTATION: lineage}});
        Arc::new(serde_json::from_value(json!({"metadata": metadata, "spec": spec})).unwrap())
    }

    fn names(cache: &Indexed<Application>, reference: IndexKey) -> Vec<String> {
        cache.referring_to(&reference).iter().map(|application| application.name().to_owned()).collect()
    }

    fn on(cluster: &str) -> IndexKey {
        IndexKey::Cluster(Selector::Name(cluster.into()))
    }

    #[test]
    fn an_application_is_found_by_its_cluster_repositories_dependencies_and_set() {
        let mut cache = Indexed::default();
        let sources = json!([{"repoURL": "a"}, {"repoURL": "b"}, {"repoURL": "a"}]);
        cache.insert(application("generated", json!({"destination": {"name": "edge"}, "sources": sources})));
        cache.insert(application("copy", json!({"destination": {"name": "edge"}, "dependsOn": [{"name": "db"}]})));

        assert_eq!(names(&cache, on("edge")), ["copy", "generated"]);
        assert_eq!(names(&cache, IndexKey::Repository("a".into())), ["generated"]);
        assert_eq!(names(&cache, IndexKey::Dependency(AppRef::new("ops", "db"))), ["copy"]);
        assert_eq!(names(&cache, IndexKey::ParentSet(AppRef::new("ops", "all"))), ["generated"]);
    }

    #[test]
    fn a_changed_application_is_no_longer_found_under_its_old_cluster() {
        let mut cache = Indexed::default();
        cache.insert(application("shop", json!({"destination": {"name": "edge"}})));
        cache.insert(application("shop", json!({"destination": {"name": "far"}})));

        assert_eq!((names(&cache, on("edge")).len(), names(&cache, on("far")).len()), (0, 1));
    }

    #[test]
    fn nothing_is_left_of_a_resource_that_is_removed_or_missing_from_a_list() {
        let mut cache = Indexed::default();
        cache.insert(application("unlisted", json!({"destination": {"name": "edge"}})));
        let before = cache.replace_all(vec![application("shop", json!({"destination": {"name": "far"}}))]);
        cache.remove(&("ops".into(), "shop".into()));

        assert_eq!((before.len(), cache.references().count()), (1, 0));
    }
}
