use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, ObjectMeta};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Commit, DEFAULT_PROJECT, Milestones, Stored, UnknownFields, any_map, is_default, refuse_unknown_fields};
use crate::{AppRef, Problem, Reason, api::HELM_HOOK_ANNOTATION, base::kinds};

/// A template, and generators that each give the values for some Applications.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "unmoor.dev", version = "v1alpha1", kind = "ApplicationSet", namespaced, shortname = "uappset")]
#[kube(status = "ApplicationSetStatus", category = "unmoor", doc = "Applications that are made from a template.")]
#[kube(printcolumn = r#"{"name":"Applications","type":"integer","jsonPath":".status.applications"}"#)]
#[kube(
    printcolumn = r#"{"name":"Reason","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].reason"}"#
)]
#[kube(printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#)]
#[serde(rename_all = "camelCase")]
pub struct ApplicationSetSpec {
    pub generators: Vec<Generator>,
    /// An Application's metadata and spec. Any key or text in it may name values.
    #[schemars(schema_with = "any_map")]
    #[serde(default)]
    pub template: Map<String, Value>,
    /// The template is Go's, as in {{.name}}, and not the plain {{name}}.
    #[serde(default, skip_serializing_if = "is_default")]
    pub go_template: bool,
    /// Such as missingkey=error.
    #[serde(default, skip_serializing_if = "is_default")]
    pub go_template_options: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub sync_policy: SetPolicy,
    #[serde(flatten)]
    pub unknown_fields: UnknownFields,
    #[serde(skip)]
    pub unreadable: Option<String>,
}

/// One of list, clusters, git, matrix and merge. They nest, which a CRD's schema cannot say.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Generator {
    /// Keeps only the results whose values match, as a label selector would.
    #[schemars(schema_with = "any_map")]
    #[serde(default, skip_serializing_if = "is_default")]
    pub selector: Option<Map<String, Value>>,
    #[serde(flatten)]
    pub kind: BTreeMap<String, Value>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SetPolicy {
    /// Its Applications get the deletion policy Orphan.
    #[serde(default, skip_serializing_if = "is_default")]
    pub preserve_resources_on_deletion: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub applications_sync: ApplicationsSync,
    #[serde(flatten)]
    pub unknown_fields: UnknownFields,
}

/// What it may do to its Applications, beside creating them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ApplicationsSync {
    CreateOnly,
    CreateUpdate,
    CreateDelete,
    #[default]
    Sync,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ApplicationSetStatus {
    #[serde(default, skip_serializing_if = "is_default")]
    pub observed_generation: Option<i64>,
    /// The last value of the annotation unmoor.dev/refresh that was acted on.
    #[serde(default, skip_serializing_if = "is_default")]
    pub observed_refresh: Option<String>,
    /// How many of its Applications exist.
    #[serde(default)]
    pub applications: u32,
    /// How many there were when none was last left to delete. The budget is a share of it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub baseline: u32,
    /// Absent while the generators or the template fail.
    #[serde(default, skip_serializing_if = "is_default")]
    pub result: Option<SetResult>,
    #[serde(flatten)]
    pub milestones: Milestones,
    /// Ready, Reconciling, Stalled and Warning.
    #[serde(default, skip_serializing_if = "is_default")]
    pub conditions: Vec<Condition>,
}

/// What the generators want, and at which commits.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SetResult {
    #[serde(default, skip_serializing_if = "is_default")]
    pub commits: Vec<Commit>,
    /// The name of each Application, with the generation at which it is as the template says. That is 0 if it could not
    /// be written, or belongs to someone else.
    #[serde(default, skip_serializing_if = "is_default")]
    pub wanted: BTreeMap<String, i64>,
    /// The set's Applications that are no longer generated.
    #[serde(default, skip_serializing_if = "is_default")]
    pub dropped: BTreeSet<String>,
}

impl Stored for ApplicationSet {
    fn stand_in(metadata: ObjectMeta, error: String) -> Option<Self> {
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

    /// The status, if it speaks of the spec as it is now.
    pub fn current_status(&self) -> Option<&ApplicationSetStatus> {
        self.status.as_ref().filter(|status| status.observed_generation == self.metadata.generation)
    }

    /// Whether deleting the set deletes its Applications. Helm deletes a hook only to create it again.
    pub fn cascades(&self) -> bool {
        self.spec.deletes() && self.annotation(HELM_HOOK_ANNOTATION).is_none()
    }
}

impl ApplicationSetSpec {
    pub fn validate(&self) -> Result<(), Problem> {
        if let Some(error) = &self.unreadable {
            return Err(Reason::InvalidSpec.because(format!("the ApplicationSet cannot be read: {error}")));
        }
        refuse_unknown_fields(
            kinds::APPLICATION_SET,
            [("spec", &self.unknown_fields), ("spec.syncPolicy", &self.sync_policy.unknown_fields)],
        )
    }

    pub fn updates(&self) -> bool {
        matches!(self.sync_policy.applications_sync, ApplicationsSync::Sync | ApplicationsSync::CreateUpdate)
    }

    /// False too if a field is not understood, since it may have been meant to keep something.
    pub fn deletes(&self) -> bool {
        let is_understood = self.validate().is_ok();
        is_understood
            && matches!(self.sync_policy.applications_sync, ApplicationsSync::Sync | ApplicationsSync::CreateDelete)
    }

    /// The value of each field of this name in the generators, however deep they nest.
    pub fn find_in_generators(&self, name: &str) -> Vec<&Value> {
        find_fields(self.generators.iter().flat_map(|generator| &generator.kind), name)
    }

    /// The repositories that its generators and its template name.
    pub fn repositories(&self) -> impl Iterator<Item = &str> {
        let urls = self.find_in_generators("repoURL").into_iter().chain(find_fields(&self.template, "repoURL"));
        urls.filter_map(Value::as_str)
    }

    /// The Project of all of its Applications, unless that depends on the generators.
    pub fn project(&self) -> Option<String> {
        let project = self.template.get("spec").and_then(|spec| spec["project"].as_str()).unwrap_or(DEFAULT_PROJECT);
        let mut overrides = self
            .generators
            .iter()
            .flat_map(|it| it.kind.values())
            .filter_map(|it| it["template"]["spec"]["project"].as_str());
        (!project.contains("{{") && overrides.all(|it| it.is_empty() || it == project)).then(|| project.to_owned())
    }
}

fn find_fields<'a>(fields: impl IntoIterator<Item = (&'a String, &'a Value)>, name: &str) -> Vec<&'a Value> {
    let (mut open, mut found) = (Vec::from_iter(fields.into_iter().map(|(key, value)| (Some(key), value))), Vec::new());
    while let Some((key, value)) = open.pop() {
        found.extend(key.is_some_and(|key| key == name).then_some(value));
        open.extend(value.as_object().into_iter().flatten().map(|(key, value)| (Some(key), value)));
        open.extend(value.as_array().into_iter().flatten().map(|item| (None, item)));
    }
    found
}
