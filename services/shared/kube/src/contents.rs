//! Lists objects of many kinds at once: the contents of a Namespace or CRD, or all objects with a label.

use std::collections::BTreeMap;

use futures::{StreamExt, stream};
use unmoor_model::{
    GroupKind, ObjectKey,
    base::{
        json::text,
        kinds::{self, Served},
    },
    deletion::plan::Contents,
    object::metadata::{Live, Observed},
};

use crate::{Error, Path, Target, View};

impl Target {
    /// Lists the objects that match `labels`, of every kind that `wanted` accepts. Returns what `keep` returns for each
    /// object, and a message for each kind or API group that could not be listed.
    pub async fn list_across<T>(
        &self,
        namespace: &str,
        labels: &str,
        wanted: impl Fn(&GroupKind) -> bool,
        keep: &(impl Fn(&ObjectKey, Live) -> Option<T> + Sync),
    ) -> (BTreeMap<ObjectKey, T>, Vec<String>) {
        self.list_in(&[namespace], labels, wanted, keep, |_| true).await
    }

    /// Like [`list_across`](Self::list_across), for every kind and every namespace that the credentials can access.
    ///
    /// Credentials that are limited to namespaces can never list all kinds, so for them a 403 is not reported.
    pub async fn list_within_reach<T>(
        &self,
        labels: &str,
        keep: &(impl Fn(&ObjectKey, Live) -> Option<T> + Sync),
    ) -> (BTreeMap<ObjectKey, T>, Vec<String>) {
        if self.namespaces.is_empty() {
            return self.list_across("", labels, |_| true, keep).await;
        }
        let namespaces: Vec<_> = self.namespaces.iter().map(String::as_str).chain([""]).collect();
        self.list_in(&namespaces, labels, |_| true, keep, |error| error.code() != Some(403)).await
    }

    /// An empty name in `namespaces` means the whole cluster. `is_gap` chooses the errors that are reported.
    async fn list_in<T>(
        &self,
        namespaces: &[&str],
        labels: &str,
        wanted: impl Fn(&GroupKind) -> bool,
        keep: &(impl Fn(&ObjectKey, Live) -> Option<T> + Sync),
        is_gap: fn(&Error) -> bool,
    ) -> (BTreeMap<ObjectKey, T>, Vec<String>) {
        let catalog = match self.current_catalog().await {
            Ok(catalog) => catalog,
            Err(error) => return (BTreeMap::new(), vec![format!("API discovery failed: {error}")]),
        };
        let mut kinds = Vec::new();
        for served in catalog.stored().filter(|served| !served.is_event() && wanted(&served.kind)) {
            let in_scope = namespaces.iter().filter(|namespace| served.namespaced || namespace.is_empty());
            kinds.extend(in_scope.map(|namespace| (served.clone(), Path::of_kind(served, namespace))));
        }
        let list = |(served, path): (Served, Path)| async move {
            let keyed = |object| {
                let live = Live::of(&object)?;
                let key = served.kind.named(&live.namespace, &live.name);
                keep(&key, live).map(|kept| (key, kept))
            };
            (self.api.list_filtered(&path, labels, View::Metadata, keyed).await, served.kind)
        };
        let mut lists = stream::iter(kinds).map(list).buffer_unordered(8);
        let stale = catalog.stale.iter().filter(|(group, _)| wanted(&GroupKind::new(group, "")));
        let mut unlisted: Vec<_> =
            stale.map(|(group, version)| format!("the APIService {version}.{group} does not answer")).collect();
        let mut found = BTreeMap::new();
        while let Some((list, kind)) = lists.next().await {
            match list {
                Ok(objects) => found.extend(objects),
                Err(error) if is_gap(&error) => unlisted.push(format!("{kind} cannot be listed: {error}")),
                Err(_) => {}
            }
        }
        unlisted.sort();
        (found, unlisted)
    }

    /// Lists the objects that Kubernetes would delete together with this Namespace or CRD.
    pub async fn contents(&self, container: &ObjectKey) -> Contents {
        let mut contents = Contents::default();
        if container.is(kinds::NAMESPACE) {
            (contents.occupants, contents.unlisted) =
                self.list_across(&container.name, "", |_| true, &|_, live| Some(live)).await;
        } else if let Err(why) = self.list_instances(container, &mut contents).await {
            contents.unlisted.push(why);
        }
        self.find_outside_owners(&mut contents).await;
        contents
    }

    async fn list_instances(&self, crd: &ObjectKey, contents: &mut Contents) -> Result<(), String> {
        let Some(crd) = self.read(crd, View::Whole).await.known()? else { return Ok(()) };
        let kind = GroupKind::new(text(&crd["spec"]["group"]), text(&crd["spec"]["names"]["kind"]));
        // A CRD whose names were never accepted has no instances. Objects of that kind may belong to another CRD.
        if text(&crd["status"]["acceptedNames"]["kind"]).is_empty() {
            return Ok(());
        }
        (contents.occupants, contents.unlisted) =
            self.list_across("", "", |listed| *listed == kind, &|_, live| Some(live)).await;
        let is_served = self.catalog().await.map_err(|error| error.to_string())?.preferred(&kind).is_some();
        contents.defines = Some(kind.clone());
        if is_served { Ok(()) } else { Err(format!("{kind} cannot be listed: no version of it is served")) }
    }

    /// Checks whether the owners that are outside the Namespace or CRD still exist.
    async fn find_outside_owners(&self, contents: &mut Contents) {
        let inside: std::collections::HashSet<_> = contents.occupants.values().map(|live| &live.uid).collect();
        let outside: BTreeMap<_, _> = (contents.occupants.values())
            .flat_map(|live| live.owner_references.iter().map(|owner| (owner.uid.clone(), owner.key(&live.namespace))))
            .filter(|(uid, _)| !inside.contains(uid))
            .collect();
        let observations = self.observe_all(outside.values().cloned().collect()).await;
        for (uid, key) in outside {
            let observed = match observations.get(&key) {
                Some(Observed::Present(owner)) if owner.uid == uid => Observed::Present(()),
                Some(Observed::Unknown(why)) => Observed::Unknown(why.clone()),
                _ => Observed::Gone,
            };
            contents.outside_owners.insert(uid, observed);
        }
    }
}
