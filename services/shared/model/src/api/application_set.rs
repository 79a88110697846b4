use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, ObjectMeta};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{
    Commit, DEFAULT_PROJECT, IgnoredFields, Milestones, Stored, UnknownFields, any_map, is_default,
    refuse_unknown_fields,
};
use crate::{AppRef, Problem, Reason, api::HELM_HOOK_ANNOTATION, base::kinds};

/// A template for Applications, and the generators that supply its values.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(derive = "PartialEq")]
#[kube(group = "unmoor.dev", version = "v1alpha1", kind = "ApplicationSet", namespaced, shortname = "uappset")]
#[kube(status = "ApplicationSetStatus", category = "unmoor")]
#[kube(doc = "An ApplicationSet creates Applications from a template.")]
#[kube(printcolumn = r#"{"name":"Applications","type":"integer","jsonPath":".status.applications"}"#)]
#[kube(
    printcolumn = r#"{"name":"Reason","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].reason"}"#
)]
#[kube(printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#)]
#[serde(rename_all = "camelCase")]
pub struct ApplicationSetSpec {
    /// The generators that supply values for the template. Each result of a generator becomes one Application. Each
    /// entry has one of the keys `list`, `clusters`, `git`, `plugin`, `pullRequest`, `matrix` and `merge`.
    pub generators: Vec<Generator>,
    /// The `metadata` and `spec` of the Applications to create. Any key or string in it can refer to the generators'
    /// values.
    #[schemars(schema_with = "any_map")]
    #[serde(default)]
    pub template: Map<String, Value>,
    /// YAML that is filled in as one text, and then merged into each Application. It can set fields that are not
    /// strings, and can have conditions. It cannot change the Project.
    #[serde(default, skip_serializing_if = "is_default")]
    pub template_patch: String,
    /// If true, the template uses Go template syntax, such as `{{.name}}`. If false, it uses plain placeholders, such
    /// as `{{name}}`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub go_template: bool,
    /// Options for Go templates, such as `missingkey=error`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub go_template_options: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub sync_policy: SetPolicy,
    #[serde(default, skip_serializing_if = "is_default")]
    pub strategy: super::Strategy,
    /// Fields that users may edit in the generated Applications. Unmoor sets them only when it creates an Application.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ignore_application_differences: Vec<ApplicationIgnoreRule>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub preserved_fields: PreservedFields,
    /// Has no effect, because selectors apply at every depth. It is accepted for compatibility with Argo CD.
    #[serde(default, skip_serializing_if = "is_default")]
    pub apply_nested_selectors: bool,
    #[serde(flatten)]
    pub unknown_fields: UnknownFields,
    /// The parse error, if the stored ApplicationSet could not be parsed. See [`Stored::unreadable`].
    #[serde(skip)]
    pub unreadable: Option<String>,
}

/// One generator. The schema does not list the fields of the generators, because
/// generators can contain other generators, and a CRD's schema cannot be recursive.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Generator {
    /// Keeps only the results whose values match this selector. It has the form of a label selector.
    #[schemars(schema_with = "any_map")]
    #[serde(default, skip_serializing_if = "is_default")]
    pub selector: Option<Map<String, Value>>,
    /// The generator's settings, under the name of its kind.
    #[serde(flatten)]
    pub kind: BTreeMap<String, Value>,
}

/// A rule that names the fields in which generated Applications may differ from the template.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ApplicationIgnoreRule {
    /// Limits the rule to the Application with this name. The default is every Application.
    #[serde(default, skip_serializing_if = "is_default")]
    pub name: String,
    #[serde(flatten)]
    pub fields: IgnoredFields,
    #[serde(flatten)]
    pub unknown_fields: UnknownFields,
}

/// The labels and annotations whose values on a generated Application win over the template's.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PreservedFields {
    /// The keys of the labels.
    #[serde(default, skip_serializing_if = "is_default")]
    pub labels: Vec<String>,
    /// The keys of the annotations.
    #[serde(default, skip_serializing_if = "is_default")]
    pub annotations: Vec<String>,
    #[serde(flatten)]
    pub unknown_fields: UnknownFields,
}

/// What the ApplicationSet may do to its Applications, and what happens to their objects when they are deleted.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SetPolicy {
    /// If true, the generated Applications get the deletion policy `Orphan`, so deleting one keeps its objects.
    #[serde(default, skip_serializing_if = "is_default")]
    pub preserve_resources_on_deletion: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub applications_sync: ApplicationsSync,
    #[serde(flatten)]
    pub unknown_fields: UnknownFields,
}

/// Whether the ApplicationSet may update and delete its Applications. It may always create them. The default, `sync`,
/// allows everything.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ApplicationsSync {
    CreateOnly,
    CreateUpdate,
    CreateDelete,
    #[default]
    Sync,
}

/// The state of the ApplicationSet, as Unmoor last observed it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ApplicationSetStatus {
    /// The `metadata.generation` of the spec that this status describes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub observed_generation: Option<i64>,
    /// The last value of the annotation `unmoor.dev/refresh` that Unmoor acted on.
    #[serde(default, skip_serializing_if = "is_default")]
    pub observed_refresh: Option<String>,
    /// How many of the ApplicationSet's Applications exist.
    #[serde(default)]
    pub applications: u32,
    /// How many Applications there were the last time that none was waiting to be deleted. Unmoor compares a deletion
    /// with this number to decide whether it needs approval.
    #[serde(default, skip_serializing_if = "is_default")]
    pub baseline: u32,
    /// What the generators and the template last produced. Absent while they fail.
    #[serde(default, skip_serializing_if = "is_default")]
    pub result: Option<SetResult>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub rollout: Option<super::RolloutStatus>,
    #[serde(flatten)]
    pub milestones: Milestones,
    /// The conditions `Ready`, `Reconciling`, `Stalled` and `Warning`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub conditions: Vec<Condition>,
}

/// The Applications that the generators produced, and the commits that they read.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SetResult {
    /// The commits that the generators read.
    #[serde(default, skip_serializing_if = "is_default")]
    pub commits: Vec<Commit>,
    /// Maps the name of each generated Application to the `metadata.generation` at which it matches the template. The
    /// value is 0 if Unmoor could not write the Application, or if the Application belongs to someone else.
    #[serde(default, skip_serializing_if = "is_default")]
    pub wanted: BTreeMap<String, i64>,
    /// The names of the ApplicationSet's Applications that are no longer generated.
    #[serde(default, skip_serializing_if = "is_default")]
    pub dropped: BTreeSet<String>,
}

impl Stored for ApplicationSet {
    fn unreadable(metadata: ObjectMeta, error: String) -> Option<Self> {
        Some(Self {
            metadata,
            spec: ApplicationSetSpec { unreadable: Some(error), ..Default::default() },
            status: None,
        })
    }
}

impl ApplicationSet {
    pub fn reference(&self) -> AppRef {
        AppRef::new(self.namespace(), self.name())
    }

    /// The status, if it describes the current generation of the spec.
    pub fn current_status(&self) -> Option<&ApplicationSetStatus> {
        self.status.as_ref().filter(|status| status.observed_generation == self.metadata.generation)
    }

    pub fn ready_condition(&self) -> Option<&Condition> {
        super::conditions::ready(&self.status.as_ref()?.conditions)
    }

    /// Writes a command of the CLI for this ApplicationSet, such as `unmoor appset status all -n ops`.
    pub fn command(&self, verb: &str) -> String {
        format!("unmoor appset {verb} {} -n {}", self.name(), self.namespace())
    }

    /// Whether deleting the ApplicationSet deletes its Applications. This is false for an ApplicationSet that is a Helm
    /// hook, because Helm deletes a hook only to create it again.
    pub fn cascades(&self) -> bool {
        self.spec.deletes() && self.annotation(HELM_HOOK_ANNOTATION).is_none()
    }
}

impl ApplicationSetSpec {
    /// Fails if the spec is unreadable or has an unknown field.
    pub fn validate(&self) -> Result<(), Problem> {
        if let Some(error) = &self.unreadable {
            return Err(Reason::InvalidSpec.because(format!("the ApplicationSet cannot be read: {error}")));
        }
        const RULES: &str = "spec.ignoreApplicationDifferences";
        let parts = [
            ("spec", &self.unknown_fields),
            ("spec.syncPolicy", &self.sync_policy.unknown_fields),
            ("spec.preservedFields", &self.preserved_fields.unknown_fields),
        ];
        let rules = self.ignore_application_differences.iter();
        refuse_unknown_fields(
            kinds::APPLICATION_SET,
            rules.clone().map(|rule| (RULES, &rule.unknown_fields)).chain(parts),
        )?;
        self.steps()?;
        rules.into_iter().try_for_each(|rule| rule.fields.validate(RULES))
    }

    /// Whether the ApplicationSet may update its Applications.
    pub fn updates(&self) -> bool {
        matches!(self.sync_policy.applications_sync, ApplicationsSync::Sync | ApplicationsSync::CreateUpdate)
    }

    /// Whether the ApplicationSet may delete its Applications. This is false if the spec is invalid, because an unknown
    /// field may have been meant to keep them.
    pub fn deletes(&self) -> bool {
        let is_understood = self.validate().is_ok();
        is_understood
            && matches!(self.sync_policy.applications_sync, ApplicationsSync::Sync | ApplicationsSync::CreateDelete)
    }

    /// The value of every field with this name in the generators, at any depth.
    pub fn find_in_generators(&self, name: &str) -> Vec<&Value> {
        find_fields(self.generators.iter().flat_map(|generator| &generator.kind), name)
    }

    /// Describes the settings that are accepted and have no effect, here as in Argo CD.
    pub fn warnings(&self) -> Vec<String> {
        self.ignore_application_differences
            .iter()
            .flat_map(|rule| rule.fields.warnings())
            .chain(self.strategy_warnings())
            .collect()
    }

    /// The URLs of the repositories that the generators and the template name.
    pub fn repositories(&self) -> impl Iterator<Item = &str> {
        let urls = self.find_in_generators("repoURL").into_iter().chain(find_fields(&self.template, "repoURL"));
        urls.filter_map(Value::as_str)
    }

    /// The Project of all generated Applications, or `None` if the Project depends on the generators.
    pub fn project(&self) -> Option<String> {
        let project = self.template.get("spec").and_then(|spec| spec["project"].as_str()).unwrap_or(DEFAULT_PROJECT);
        let mut overrides = self
            .generators
            .iter()
            .flat_map(|generator| generator.kind.values())
            .filter_map(|settings| settings["template"]["spec"]["project"].as_str());
        (!project.contains("{{") && overrides.all(|other| other.is_empty() || other == project))
            .then(|| project.to_owned())
    }
}

fn find_fields<'a>(fields: impl IntoIterator<Item = (&'a String, &'a Value)>, name: &str) -> Vec<&'a Value> {
    let mut open = Vec::from_iter(fields.into_iter().map(|(key, value)| (Some(key), value)));
    let mut found = Vec::new();
    while let Some((key, value)) = open.pop() {
        found.extend(key.is_some_and(|key| key == name).then_some(value));
        open.extend(value.as_object().into_iter().flatten().map(|(key, value)| (Some(key), value)));
        open.extend(value.as_array().into_iter().flatten().map(|item| (None, item)));
    }
    found
}
