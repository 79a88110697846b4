//! Argo CD's sync options: which ones exist, and which of them a prune or teardown must remember.

use std::sync::LazyLock;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{SyncPolicy, is_default};
use crate::base::text::did_you_mean;

/// The sync option that makes Unmoor wait for a kind that the cluster does not serve yet.
pub const AWAIT_KIND_OPTION: &str = "SkipDryRunOnMissingResource=true";
/// The sync option that makes a prune wait for approval.
pub const CONFIRM_PRUNE_OPTION: &str = "Prune=confirm";
/// The sync option that makes a teardown wait for approval.
pub const CONFIRM_DELETE_OPTION: &str = "Delete=confirm";

const BOOLEAN: &[&str] = &["true", "false"];
/// The name and the values of each sync option.
const OPTIONS: [(&str, &[&str]); 14] = [
    ("ApplyOutOfSyncOnly", BOOLEAN),
    ("ClientSideApplyMigration", BOOLEAN),
    ("CreateNamespace", BOOLEAN),
    ("Delete", &["true", "false", "confirm"]),
    ("FailOnSharedResource", BOOLEAN),
    ("Force", BOOLEAN),
    ("Prune", &["true", "false", "confirm"]),
    ("PruneLast", BOOLEAN),
    ("PrunePropagationPolicy", &["background", "foreground", "orphan"]),
    ("Replace", BOOLEAN),
    ("RespectIgnoreDifferences", BOOLEAN),
    ("ServerSideApply", BOOLEAN),
    ("SkipDryRunOnMissingResource", BOOLEAN),
    ("Validate", BOOLEAN),
];
/// Each option with each of its values, as users write them.
static SPELLINGS: LazyLock<Vec<String>> = LazyLock::new(|| {
    OPTIONS.iter().flat_map(|(name, values)| values.iter().map(move |value| format!("{name}={value}"))).collect()
});
const ONLY_ON_OBJECTS: [&str; 1] = ["Force=true"];
const ONLY_ON_APPLICATIONS: [&str; 5] = [
    "CreateNamespace=true",
    "FailOnSharedResource=true",
    "PrunePropagationPolicy=foreground",
    "PrunePropagationPolicy=orphan",
    "RespectIgnoreDifferences=true",
];

/// Where a sync option is written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OptionPlace {
    /// In `spec.syncPolicy.syncOptions`, where upper and lower case matter.
    Application,
    /// In an object's annotation, where upper and lower case do not matter.
    Object,
}

impl OptionPlace {
    /// Returns a warning if the option has no effect in this place. Argo CD ignores such an option too.
    pub fn warning(self, option: &str) -> Option<String> {
        let is_it =
            |known: &str| if self == Self::Object { known.eq_ignore_ascii_case(option) } else { known == option };
        let advice = match self {
            Self::Application if ONLY_ON_OBJECTS.into_iter().any(is_it) => {
                "; it works only as an annotation on an object".into()
            }
            Self::Object if ONLY_ON_APPLICATIONS.into_iter().any(is_it) => {
                "; it works only in spec.syncPolicy.syncOptions".into()
            }
            _ if SPELLINGS.iter().any(|known| is_it(known)) => return None,
            _ => did_you_mean(option, SPELLINGS.iter().map(String::as_str)),
        };
        Some(format!("the sync option {option:?} has no effect{advice}"))
    }
}

/// The Application's options for prunes and teardowns.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DeletionOptions {
    /// True if every prune waits for approval, because of the sync option `Prune=confirm`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub confirm_prune: bool,
    /// True if a teardown waits for approval, because of the sync option `Delete=confirm`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub confirm_delete: bool,
    /// True if a prune may delete every object, because of `automated.allowEmpty`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub allow_empty: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub prune_propagation: Propagation,
}

/// What Kubernetes does with the dependents of a pruned object. The default is `Background`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Propagation {
    #[default]
    Background,
    Foreground,
    Orphan,
}

impl SyncPolicy {
    fn has(&self, option: &str) -> bool {
        self.sync_options.iter().any(|it| it == option)
    }

    pub fn respects_ignored_fields(&self) -> bool {
        self.has("RespectIgnoreDifferences=true")
    }

    pub fn creates_namespace(&self) -> bool {
        self.has("CreateNamespace=true")
    }

    /// Whether a sync waits for a kind that the cluster does not serve yet, instead of failing.
    pub fn awaits_kinds(&self) -> bool {
        self.has(AWAIT_KIND_OPTION)
    }

    /// Whether a prune waits until all applied objects are healthy.
    pub fn prunes_last(&self) -> bool {
        self.has("PruneLast=true")
    }

    /// Whether nothing is applied while one of the objects belongs to another owner.
    pub fn fails_on_shared_objects(&self) -> bool {
        self.has("FailOnSharedResource=true")
    }

    /// Whether nothing is pruned, even if a user asks for it.
    pub fn forbids_pruning(&self) -> bool {
        self.has("Prune=false")
    }

    /// Whether deleting the Application keeps its objects.
    pub fn forbids_teardown(&self) -> bool {
        self.has("Delete=false")
    }

    pub fn deletion_options(&self) -> DeletionOptions {
        let prune_propagation = if self.has("PrunePropagationPolicy=orphan") {
            Propagation::Orphan
        } else if self.has("PrunePropagationPolicy=foreground") {
            Propagation::Foreground
        } else {
            Propagation::Background
        };
        DeletionOptions {
            confirm_prune: self.has(CONFIRM_PRUNE_OPTION),
            confirm_delete: self.has(CONFIRM_DELETE_OPTION),
            allow_empty: self.automation().is_some_and(|automated| automated.allow_empty),
            prune_propagation,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::OptionPlace::*;

    #[test]
    fn an_option_that_argo_cd_ignores_gets_a_warning_that_says_why() {
        for (place, option, expected) in [
            (Application, "Replace=true", None),
            (Application, "Prune=confirm", None),
            (Application, "CreateNamespace=false", None),
            (Application, "createNamespace=true", Some("did you mean CreateNamespace=true?")),
            (Application, "Force=true", Some("only as an annotation")),
            (Application, "Timeout=600", Some("\"Timeout=600\" has no effect")),
            (Object, "prune=FALSE", None),
            (Object, "Prune=flase", Some("did you mean Prune=false?")),
            (Object, "CreateNamespace=true", Some("only in spec.syncPolicy")),
        ] {
            let warning = place.warning(option);
            assert_eq!(warning.is_some(), expected.is_some(), "{option}");
            assert!(warning.unwrap_or_default().contains(expected.unwrap_or_default()), "{option}");
        }
    }
}
