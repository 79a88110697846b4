use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{UnknownFields, any_map, is_default};

/// A directory in a Git repository, or a Helm chart in a chart repository or an OCI registry.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Source {
    #[serde(rename = "repoURL", default, skip_serializing_if = "is_default")]
    pub repo_url: String,
    /// The directory, from the root of the repository. Its files say whether it is a chart, a kustomization or neither.
    #[serde(default, skip_serializing_if = "is_default")]
    pub path: String,
    /// The name of a chart, if the repository is not Git.
    #[serde(default, skip_serializing_if = "is_default")]
    pub chart: String,
    /// A branch, tag or commit, by default HEAD. For a chart, a version or a range of versions.
    #[serde(default, skip_serializing_if = "is_default")]
    pub target_revision: String,
    /// Lets other sources take value files from this one, as $ref/path.
    #[serde(default, skip_serializing_if = "is_default")]
    pub r#ref: String,
    /// A name for people.
    #[serde(default, skip_serializing_if = "is_default")]
    pub name: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub helm: Option<HelmOptions>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub kustomize: Option<KustomizeOptions>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub directory: Option<DirectoryOptions>,
    #[serde(flatten)]
    pub unknown_fields: UnknownFields,
}

/// Which files of a directory are read as manifests.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DirectoryOptions {
    /// Read its subdirectories too.
    #[serde(default, skip_serializing_if = "is_default")]
    pub recurse: bool,
    /// A pattern for the paths to read, from the directory, such as {*.yaml,base/*}. A * also matches slashes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub include: String,
    /// A pattern for the paths to leave out.
    #[serde(default, skip_serializing_if = "is_default")]
    pub exclude: String,
    #[serde(flatten)]
    pub unknown_fields: UnknownFields,
}

/// How a chart is rendered.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HelmOptions {
    /// The default is the Application's name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub release_name: String,
    /// From the chart's directory, from the repository's root if they begin with a slash, or from another source's as
    /// $ref/path. Later ones win.
    #[serde(default, skip_serializing_if = "is_default")]
    pub value_files: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub ignore_missing_value_files: bool,
    /// Values as YAML text. They win over valueFiles.
    #[serde(default, skip_serializing_if = "is_default")]
    pub values: String,
    /// Values as a map, in place of the text.
    #[schemars(schema_with = "any_map")]
    #[serde(default, skip_serializing_if = "is_default")]
    pub values_object: Option<Map<String, Value>>,
    /// Single values, as for helm --set. They win over all others.
    #[serde(default, skip_serializing_if = "is_default")]
    pub parameters: Vec<HelmParameter>,
    /// Single values that are the contents of files, as for helm --set-file.
    #[serde(default, skip_serializing_if = "is_default")]
    pub file_parameters: Vec<HelmFileParameter>,
    /// Leaves out the chart's crds directory.
    #[serde(default, skip_serializing_if = "is_default")]
    pub skip_crds: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub skip_schema_validation: bool,
    /// A chart's tests are not deployed either way.
    #[serde(default, skip_serializing_if = "is_default")]
    pub skip_tests: bool,
    /// Sends the repository's credentials to whichever host its index names for the chart.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pass_credentials: bool,
    /// The release's namespace. The default is the destination's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub namespace: String,
    /// The default is the cluster's version.
    #[serde(default, skip_serializing_if = "is_default")]
    pub kube_version: String,
    /// The default is what the cluster serves.
    #[serde(default, skip_serializing_if = "is_default")]
    pub api_versions: Vec<String>,
    /// v3 or v4. Either is rendered by the helm that is installed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub version: String,
    #[serde(flatten)]
    pub unknown_fields: UnknownFields,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HelmParameter {
    pub name: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub value: String,
    /// Keeps a value such as 1 or true as text.
    #[serde(default, skip_serializing_if = "is_default")]
    pub force_string: bool,
    #[serde(flatten)]
    pub unknown_fields: UnknownFields,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HelmFileParameter {
    pub name: String,
    pub path: String,
}

/// Edits to a kustomization, which are made before it is built.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct KustomizeOptions {
    #[serde(default, skip_serializing_if = "is_default")]
    pub name_prefix: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub name_suffix: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub namespace: String,
    /// As for kustomize edit set image, such as web=example.com/web:1.2.
    #[serde(default, skip_serializing_if = "is_default")]
    pub images: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub replicas: Vec<Replicas>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub common_labels: BTreeMap<String, String>,
    /// Lets commonLabels replace the kustomization's own.
    #[serde(default, skip_serializing_if = "is_default")]
    pub force_common_labels: bool,
    /// Keeps commonLabels out of selectors and Pod templates.
    #[serde(default, skip_serializing_if = "is_default")]
    pub label_without_selector: bool,
    /// With labelWithoutSelector, puts them in Pod templates after all.
    #[serde(default, skip_serializing_if = "is_default")]
    pub label_include_templates: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub common_annotations: BTreeMap<String, String>,
    /// Lets commonAnnotations replace the kustomization's own.
    #[serde(default, skip_serializing_if = "is_default")]
    pub force_common_annotations: bool,
    /// Fills in variables such as $ARGOCD_APP_NAME in commonAnnotations.
    #[serde(default, skip_serializing_if = "is_default")]
    pub common_annotations_envsubst: bool,
    /// Added to the kustomization's own.
    #[serde(default, skip_serializing_if = "is_default")]
    pub patches: Vec<Patch>,
    /// Directories, from the kustomization's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub components: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub ignore_missing_components: bool,
    #[serde(flatten)]
    pub unknown_fields: UnknownFields,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Replicas {
    pub name: String,
    pub count: IntOrString,
}

/// An item of a kustomization's patches. Kustomize checks its fields.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Patch {
    /// A strategic merge patch or a JSON patch, as text.
    #[serde(default, skip_serializing_if = "is_default")]
    pub patch: String,
    /// The rest, such as path, target and options.
    #[serde(flatten)]
    pub more: BTreeMap<String, Value>,
}
