//! Reads health scripts from a directory and from a ConfigMap, and picks the one for a kind in Argo CD's order.

use std::{
    collections::{BTreeMap, HashMap},
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, anyhow, ensure};
use serde_json::Value;
use unmoor_model::{
    GroupKind,
    api::{Health, HealthState},
    base::{kinds, pattern::Pattern, text::decode},
    object::health::{ALL_CUSTOMIZATIONS_KEY, HealthCheck, SCRIPT_KEY_PREFIX, has_own_rule, has_state},
    render::manifest::parse_one,
};

use crate::Script;

const SCRIPT_FILE: &str = "health.lua";
const MAX_SCRIPT_BYTES: u64 = 1 << 20;

/// The scripts from one place, by `group/Kind`, or by `Kind` for the core group.
#[derive(Default)]
struct Library {
    exact: HashMap<String, Arc<Script>>,
    /// These are tried in the order of their patterns' text, so that the choice is the same in every process.
    wildcards: BTreeMap<String, (Pattern, Arc<Script>)>,
}

impl Library {
    fn add(&mut self, key: String, script: Script, compile: fn(&str) -> Result<Pattern, String>) -> anyhow::Result<()> {
        if Pattern::is_needed_for(&key) {
            let pattern = compile(&key).map_err(|why| anyhow!("{} has an invalid pattern: {why}", script.origin))?;
            self.wildcards.insert(key, (pattern, Arc::new(script)));
        } else {
            self.exact.insert(key, Arc::new(script));
        }
        Ok(())
    }

    fn find(&self, key: &str) -> Option<&Arc<Script>> {
        let mut matching = self.wildcards.values().filter(|(pattern, _)| pattern.matches(key));
        self.exact.get(key).or_else(|| matching.next_back().map(|(_, script)| script))
    }
}

/// All health scripts at one moment. The default has none.
#[derive(Clone, Default)]
pub struct Scripts {
    config_map: Arc<Library>,
    directory: Arc<Library>,
}

fn folders_in(directory: &Path) -> anyhow::Result<Vec<(String, PathBuf)>> {
    let entries = directory.read_dir().and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let entries = entries.with_context(|| format!("cannot list the health scripts in {}", directory.display()))?;
    let named = entries.iter().map(|entry| (entry.file_name().to_string_lossy().into_owned(), entry.path()));
    // A volume that Kubernetes mounts has a hidden copy of its files.
    Ok(named.filter(|(name, path)| !name.starts_with('.') && path.is_dir()).collect())
}

fn read_script(file: &Path) -> anyhow::Result<String> {
    ensure!(file.metadata()?.len() <= MAX_SCRIPT_BYTES, "it is larger than 1 MiB");
    Ok(decode(&std::fs::read(file)?).map_err(|line| anyhow!("line {line} is not UTF-8"))?.into_owned())
}

impl Scripts {
    /// Reads every `GROUP/KIND/health.lua` below `root`. A `_` in a folder's name is a wildcard.
    pub fn from_directory(root: &Path) -> anyhow::Result<Self> {
        let mut library = Library::default();
        for (group, path) in folders_in(root)? {
            let kinds = folders_in(&path)?.into_iter().map(|(kind, path)| (format!("{group}/{kind}"), path));
            // A kind of the core group has no folder for its group.
            for (key, folder) in kinds.chain([(group.clone(), path)]) {
                let file = folder.join(SCRIPT_FILE);
                if file.exists() {
                    let source = read_script(&file).with_context(|| format!("cannot read {}", file.display()))?;
                    let script = Script { origin: format!("{key}/{SCRIPT_FILE}"), source };
                    library.add(key.replace('_', "*"), script, Pattern::for_paths)?;
                }
            }
        }
        ensure!(
            !library.exact.is_empty() || !library.wildcards.is_empty(),
            "{} has no health scripts; they must be at GROUP/KIND/{SCRIPT_FILE}",
            root.display()
        );
        Ok(Self { directory: Arc::new(library), ..Self::default() })
    }

    /// Replaces the scripts from the ConfigMap. Also returns the mistakes, each of which has left out some scripts.
    pub fn with_config_map(&self, data: &BTreeMap<String, String>) -> (Self, Vec<anyhow::Error>) {
        let (mut library, mut mistakes) = (Library::default(), Vec::new());
        let combined = data.get(ALL_CUSTOMIZATIONS_KEY).map(|yaml| parse_one(ALL_CUSTOMIZATIONS_KEY, yaml.as_bytes()));
        let combined = combined.transpose().map_err(|problem| mistakes.push(problem.into())).ok().flatten();
        for (key, customization) in combined.iter().filter_map(Value::as_object).flatten() {
            if let Some(source) = customization[SCRIPT_FILE].as_str() {
                let script = Script { origin: format!("{ALL_CUSTOMIZATIONS_KEY}: {key}"), source: source.to_owned() };
                mistakes.extend(library.add(key.clone(), script, Pattern::new).err());
            } else if customization.is_string() {
                mistakes.push(anyhow!("in {ALL_CUSTOMIZATIONS_KEY}, {key} must be a map with the key {SCRIPT_FILE}"));
            }
        }
        for (origin, source) in data {
            if let Some(name) = origin.strip_prefix(SCRIPT_KEY_PREFIX) {
                let script = Script { origin: origin.clone(), source: source.clone() };
                mistakes.extend(library.add(name.replacen('_', "/", 1), script, Pattern::new).err());
            }
        }
        (Self { config_map: Arc::new(library), directory: self.directory.clone() }, mistakes)
    }

    /// The script for a kind. Unmoor's own kinds have none, because its waves and prunes rely on their built-in rules.
    /// Nor do the kinds of which only the metadata is watched.
    pub fn for_kind(&self, kind: &GroupKind) -> Option<&Arc<Script>> {
        if kind.group == kinds::GROUP || !has_state(kind) {
            return None;
        }
        let key = if kind.group.is_empty() { kind.kind.clone() } else { format!("{}/{}", kind.group, kind.kind) };
        // As in Argo CD's library, a rule for exactly this kind beats a wildcard in the directory.
        let from_directory =
            if has_own_rule(kind) { self.directory.exact.get(&key) } else { self.directory.find(&key) };
        self.config_map.find(&key).or(from_directory)
    }

    /// What the script for this kind says about the object. `None` if there is no script, or if it gives no status.
    pub fn run(&self, kind: &GroupKind, object: &Value) -> Option<Health> {
        self.for_kind(kind)?.run(object)
    }

    /// The health of an object, given what [`Self::run`] has said about it.
    pub fn conclude(scripted: Option<Health>, kind: &GroupKind, object: &Value) -> Health {
        let is_terminating = object["metadata"]["deletionTimestamp"].is_string();
        // Few scripts look at the deletion timestamp, and an object that is being deleted is never healthy.
        let scripted = scripted.filter(|health| !(is_terminating && health.status == HealthState::Healthy));
        scripted.unwrap_or_else(|| Health::of(kind, object))
    }
}

impl HealthCheck for Scripts {
    fn health(&self, kind: &GroupKind, object: &Value) -> Health {
        Self::conclude(self.run(kind, object), kind, object)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn saying(message: &str) -> String {
        format!("return {{status = 'Healthy', message = '{message}'}}")
    }

    fn directory(keys: &[&str]) -> anyhow::Result<Scripts> {
        let root = tempfile::tempdir()?;
        for key in keys {
            std::fs::create_dir_all(root.path().join(key))?;
            std::fs::write(root.path().join(key).join(SCRIPT_FILE), format!("\u{feff}{}\r\n", saying(key)))?;
        }
        Scripts::from_directory(root.path())
    }

    fn chosen(scripts: &Scripts, group: &str, kind: &str) -> String {
        scripts.health(&GroupKind::new(group, kind), &json!({})).message
    }

    #[test]
    fn in_a_directory_an_exact_name_beats_a_wildcard() {
        let scripts = directory(&["_.example.com/_", "db.example.com/Table", "Endpoints"]).unwrap();
        assert_eq!(chosen(&scripts, "db.example.com", "Table"), "db.example.com/Table");
        assert_eq!(chosen(&scripts, "a.b.example.com", "Table"), "_.example.com/_");
        assert_eq!(chosen(&scripts, "", "Endpoints"), "Endpoints");
        assert_eq!(chosen(&scripts, "example.org", "Table"), "");
    }

    #[test]
    fn a_rule_for_one_kind_beats_a_wildcard_in_the_directory_but_not_an_exact_name() {
        let scripts = directory(&["_/_", "cert-manager.io/Issuer"]).unwrap();
        assert_eq!(scripts.for_kind(&GroupKind::new("cert-manager.io", "Certificate")), None);
        assert_eq!(chosen(&scripts, "cert-manager.io", "Issuer"), "cert-manager.io/Issuer");
    }

    #[test]
    fn a_directory_without_scripts_is_refused() {
        assert!(directory(&[]).err().unwrap().to_string().contains("has no health scripts"));
    }

    #[test]
    fn the_config_map_beats_the_directory() {
        let combined = json!({"*.example.com/*": {"health.lua": saying("wildcard")}}).to_string();
        let data = [
            (format!("{SCRIPT_KEY_PREFIX}db.example.com_View"), saying("key")),
            (ALL_CUSTOMIZATIONS_KEY.into(), combined),
        ];
        let (scripts, mistakes) = directory(&["db.example.com/Table"]).unwrap().with_config_map(&data.into());
        assert!(mistakes.is_empty());
        assert_eq!(chosen(&scripts, "db.example.com", "View"), "key");
        assert_eq!(chosen(&scripts, "db.example.com", "Table"), "wildcard");
    }

    #[test]
    fn a_mistake_in_the_config_map_leaves_the_other_keys_working() {
        let data =
            [(format!("{SCRIPT_KEY_PREFIX}Endpoints"), saying("key")), (ALL_CUSTOMIZATIONS_KEY.into(), "a: [".into())];
        let (scripts, mistakes) = Scripts::default().with_config_map(&data.into());
        assert_eq!((mistakes.len(), chosen(&scripts, "", "Endpoints").as_str()), (1, "key"));
    }

    #[test]
    fn no_script_judges_unmoors_own_kinds_or_sees_a_secret() {
        let scripts = directory(&["_/_", "_"]).unwrap();
        assert!(scripts.for_kind(&GroupKind::new("", "Pod")).is_some());
        assert_eq!([kinds::APPLICATION, kinds::SECRET].map(|kind| scripts.for_kind(&kind.into())), [None, None]);
    }

    #[test]
    fn an_object_that_is_being_deleted_is_never_healthy() {
        let object = json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}});
        let health = directory(&["_/_"]).unwrap().health(&GroupKind::new("example.com", "Table"), &object);
        assert_eq!(health.status, HealthState::Progressing);
    }
}
