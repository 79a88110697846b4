//! Documents to objects with a place on one cluster, in the order that they are applied.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

use serde_json::Value;

use super::{Document, MAX_OBJECTS, annotations::Purpose};
use crate::{
    ObjectKey, Problem, Reason,
    api::{Hook, Phase, Role, Wave},
    base::kinds::{self, Catalog, Served, Tier},
};

/// An object as Git wants it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Manifest {
    pub key: ObjectKey,
    pub version: String,
    pub wave: Wave,
    pub role: Role,
    /// The next wave waits until it is healthy.
    pub is_awaited: bool,
    /// If an immutable field changes, the object may be deleted and created anew.
    pub recreates: bool,
    pub checksum: String,
    pub json: Arc<str>,
    /// The file and line that it comes from. It is empty for a hook.
    pub location: String,
}

/// Objects of one stage are applied together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    Containers,
    Wave(Wave, Reverse<Tier>, Dependence),
}

/// Whether the API server checks an object against another one of its tier when it is created.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Dependence {
    Independent,
    /// A binding needs its Role, unless its creator may bind anything. A token is deleted without its ServiceAccount.
    Dependent,
}

impl Manifest {
    pub fn stage(&self) -> Stage {
        if self.key.is_container() {
            return Stage::Containers;
        }
        let is_binding = self.key.group == kinds::CLUSTER_ROLE.0 && self.key.kind.ends_with("Binding");
        let is_token =
            self.key.is(kinds::SECRET) && self.json.contains(r#""type":"kubernetes.io/service-account-token""#);
        let dependence = if is_binding || is_token { Dependence::Dependent } else { Dependence::Independent };
        Stage::Wave(self.wave, Reverse(self.key.tier()), dependence)
    }

    /// Whether it is a Job that Kubernetes removes some time after it has finished.
    pub fn expires(&self) -> bool {
        self.key.is(kinds::JOB) && self.body()["spec"]["ttlSecondsAfterFinished"].is_number()
    }

    pub fn body(&self) -> Value {
        let mut body: Value = serde_json::from_str(&self.json).unwrap_or_default();
        if !self.key.namespace.is_empty() {
            body["metadata"]["namespace"] = self.key.namespace.as_str().into();
        }
        super::body::prepare(&self.key, &mut body);
        body
    }
}

/// Everything of an Application. It exists only if all of it is sound.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Render {
    /// Sorted by stage.
    pub manifests: Vec<Manifest>,
    /// One for each phase that a hook names.
    pub hooks: Vec<Hook>,
    /// In Git, and so not to be pruned, but not to be applied either.
    pub skipped: Vec<ObjectKey>,
    /// The first wave that has an object whose kind the cluster does not serve yet. It and its like are left out.
    pub unserved: Option<(Wave, Problem)>,
    /// What a person should know about the source, though it can be deployed.
    pub warnings: Vec<String>,
}

/// What decides where a document goes.
pub struct Placing<'a> {
    pub catalog: &'a Catalog,
    pub default_namespace: &'a str,
    /// Any kind may be installed by an earlier wave.
    pub awaits_kinds: bool,
}

impl Render {
    /// Of two sources that define one object, the later one wins.
    pub fn new(sources: &[&[Document]], placing: &Placing) -> Result<Self, Problem> {
        let defined: Vec<_> = sources.iter().copied().flatten().flat_map(|document| &document.defines).collect();
        let (mut render, mut placed) = (Self::default(), BTreeMap::new());
        for documents in sources {
            placed.extend(render.place(documents, &defined, placing)?);
        }
        if placed.len() > MAX_OBJECTS {
            let message = format!("the source has more than {MAX_OBJECTS} objects; split the Application");
            return Err(Reason::TooLarge.because(message));
        }
        placed.into_iter().for_each(|((key, _), document)| render.add(key, document));
        render.manifests.sort_by_cached_key(Manifest::stage);
        Ok(render)
    }

    /// The objects that must not be pruned.
    pub fn keys(&self) -> HashSet<&ObjectKey> {
        self.manifests.iter().map(|manifest| &manifest.key).chain(&self.skipped).collect()
    }

    pub fn sync_hooks(&self) -> impl Iterator<Item = &Hook> {
        self.hooks.iter().filter(|hook| hook.phase < Phase::PreDelete)
    }

    /// Hooks that share a `generateName` are told apart by their checksums.
    fn place<'a>(
        &mut self,
        documents: &'a [Document],
        defined: &[&Served],
        placing: &Placing,
    ) -> Result<BTreeMap<(ObjectKey, &'a str), &'a Document>, Problem> {
        let mut placed = BTreeMap::new();
        for document in documents {
            let (directions, is_skipped) = (&document.directions, document.directions.purpose == Purpose::Skipped);
            let key = match key_of(document, defined, placing) {
                Err(_) if is_skipped => continue,
                Err(problem)
                    if problem.reason == Reason::UnknownKind && (placing.awaits_kinds || directions.awaits_kind) =>
                {
                    let found = (wave_of(document), problem);
                    self.unserved = self.unserved.take().into_iter().chain([found]).min_by_key(|(wave, _)| *wave);
                    continue;
                }
                key => key?,
            };
            if is_skipped {
                self.skipped.push(key);
                continue;
            }
            let variant = if document.generates_name { document.checksum.as_str() } else { "" };
            if let Some(earlier) = placed.insert((key.clone(), variant), document).filter(|it| it.json != document.json)
            {
                return Err(document.invalid(format!("{key} is defined differently in {earlier}")));
            }
        }
        Ok(placed)
    }

    fn add(&mut self, key: ObjectKey, document: &Document) {
        let (directions, version) = (&document.directions, &document.version);
        self.warnings.extend(document.warnings.iter().map(|warning| format!("{document}: in {key}, {warning}")));
        let role = match &directions.purpose {
            Purpose::Hook(phases, clean_up) => {
                return self.hooks.extend(phases.iter().map(|phase| Hook {
                    key: key.clone(),
                    generates_name: document.generates_name,
                    version: version.clone(),
                    phase: *phase,
                    wave: directions.wave,
                    clean_up: clean_up.clone(),
                    manifest: document.json.to_string(),
                }));
            }
            Purpose::Lasting(phases) if phases.contains(&Phase::PostDelete) => Role::ServesPostDelete,
            _ => Role::Object,
        };
        self.manifests.push(Manifest {
            key,
            version: version.clone(),
            wave: wave_of(document),
            role,
            // A hook's volume claim may be bound only once the Pod of a later wave uses it.
            is_awaited: directions.purpose == Purpose::Object,
            recreates: directions.recreates,
            checksum: document.checksum.clone(),
            json: document.json.clone(),
            location: document.to_string(),
        });
    }
}

fn wave_of(document: &Document) -> Wave {
    let phase = match &document.directions.purpose {
        // The hooks that it came with will need it.
        Purpose::Lasting(phases) => phases.first().filter(|it| **it == Phase::PreSync),
        Purpose::Hook(phases, _) => phases.first().filter(|it| **it <= Phase::PostSync),
        _ => None,
    };
    Wave { phase: phase.copied().unwrap_or_default(), number: document.directions.wave }
}

fn key_of(document: &Document, defined: &[&Served], placing: &Placing) -> Result<ObjectKey, Problem> {
    let key = &document.key;
    let namespace = match key.namespace.as_str() {
        _ if !is_namespaced(document, defined, placing.catalog)? => "",
        "" if placing.default_namespace.is_empty() => {
            return Err(
                document.invalid(format!("{key} has no namespace; set it there, or in spec.destination.namespace"))
            );
        }
        "" => placing.default_namespace,
        own => own,
    };
    if !namespace.is_empty() && !crate::base::text::is_dns_name(namespace) {
        return Err(document.invalid(format!("{namespace:?} is not a name that a namespace can have")));
    }
    Ok(ObjectKey { namespace: namespace.to_owned(), ..key.clone() })
}

/// The cluster speaks before a CRD in Git: a scope cannot change, and a Project's rules depend on it.
fn is_namespaced(document: &Document, defined: &[&Served], catalog: &Catalog) -> Result<bool, Problem> {
    let (kind, version) = (document.key.group_kind(), &document.version);
    let in_git = defined.iter().copied().find(|it| it.kind == kind && it.version == *version);
    if let Some(served) = catalog.at(&kind, version).or(in_git) {
        return Ok(catalog.preferred(&kind).unwrap_or(served).namespaced);
    }
    let hint = match (catalog.preferred(&kind), catalog.stale.get(&kind.group)) {
        (_, Some(stale)) => format!("its APIService {stale}.{} does not answer", kind.group),
        (Some(served), None) => format!("it serves version {}", served.version),
        (None, None) => "check the spelling, or install its CRD".to_owned(),
    };
    Err(Reason::UnknownKind.because(format!("{document}: the cluster does not serve \"{kind}\" in {version}; {hint}")))
}
