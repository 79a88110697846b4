use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{UnknownFields, any_map, is_default};

/// A directory in a Git repository or an OCI artifact, or a Helm chart in a chart repository or an OCI registry.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Source {
    /// The URL of the Git repository, Helm chart repository or OCI registry.
    #[serde(rename = "repoURL", default, skip_serializing_if = "is_default")]
    pub repo_url: String,
    /// The directory in the Git repository, relative to its root. Unmoor detects from the files whether it holds a Helm
    /// chart, a kustomization or plain manifests.
    #[serde(default, skip_serializing_if = "is_default")]
    pub path: String,
    /// The name of the chart in a Helm chart repository or OCI registry. Leave it empty for a Git repository.
    #[serde(default, skip_serializing_if = "is_default")]
    pub chart: String,
    /// For Git, the branch, tag, range of tags or commit to follow. The default is `HEAD`. For a chart, the version or
    /// range of versions. For an OCI artifact, the tag, range of tags or digest.
    #[serde(default, skip_serializing_if = "is_default")]
    pub target_revision: String,
    /// A name by which other sources can use value files from this source. With `ref: values`, they write
    /// `$values/path/to/file`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub r#ref: String,
    /// A descriptive name for the source.
    #[serde(default, skip_serializing_if = "is_default")]
    pub name: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub helm: Option<Box<HelmOptions>>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub kustomize: Option<Box<KustomizeOptions>>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub directory: Option<Box<DirectoryOptions>>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub plugin: Option<Box<PluginOptions>>,
    #[serde(flatten)]
    pub unknown_fields: UnknownFields,
}

/// Options for a directory of plain manifests. They choose which files are read.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DirectoryOptions {
    /// If true, Unmoor also reads the subdirectories.
    #[serde(default, skip_serializing_if = "is_default")]
    pub recurse: bool,
    /// A pattern for the files to read, relative to the directory, such as `{*.yaml,base/*}`. A `*` also matches
    /// slashes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub include: String,
    /// A pattern for the files to leave out, in the same form as `include`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub exclude: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub jsonnet: JsonnetOptions,
    #[serde(flatten)]
    pub unknown_fields: UnknownFields,
}

/// Options for the directory's `.jsonnet` files.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct JsonnetOptions {
    /// The variables that `std.extVar` returns.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ext_vars: Vec<JsonnetVariable>,
    /// The top-level arguments, for a file that is a function.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tlas: Vec<JsonnetVariable>,
    /// More directories to search for imports, relative to the repository's root. A later one wins.
    #[serde(default, skip_serializing_if = "is_default")]
    pub libs: Vec<String>,
    #[serde(flatten)]
    pub unknown_fields: UnknownFields,
}

/// A value for Jsonnet.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct JsonnetVariable {
    /// The name of the variable or argument.
    pub name: String,
    /// The value, as text.
    #[serde(default, skip_serializing_if = "is_default")]
    pub value: String,
    /// If true, the value is Jsonnet code, and not a string.
    #[serde(default, skip_serializing_if = "is_default")]
    pub code: bool,
    #[serde(flatten)]
    pub unknown_fields: UnknownFields,
}

/// Renders the source with one of the plugins that the operator has declared.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PluginOptions {
    /// The name of the plugin. Without it, the first plugin whose discovery rule matches the directory is used.
    #[serde(default, skip_serializing_if = "is_default")]
    pub name: String,
    /// Environment variables for the plugin. Each name gets the prefix `ARGOCD_ENV_`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub env: Vec<PluginVariable>,
    /// Parameters for the plugin. It gets them in `ARGOCD_APP_PARAMETERS`, and in variables that begin with `PARAM_`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub parameters: Vec<PluginParameter>,
    #[serde(flatten)]
    pub unknown_fields: UnknownFields,
}

/// An environment variable for a plugin.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PluginVariable {
    /// The name of the variable, without `ARGOCD_ENV_`.
    pub name: String,
    /// The value of the variable.
    #[serde(default, skip_serializing_if = "is_default")]
    pub value: String,
}

/// A parameter for a plugin.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PluginParameter {
    /// The name of the parameter.
    #[serde(default, skip_serializing_if = "is_default")]
    pub name: String,
    /// The value, if it is a string.
    #[serde(default, skip_serializing_if = "is_default")]
    pub string: Option<String>,
    /// The value, if it is a map.
    #[serde(default, skip_serializing_if = "is_default")]
    pub map: Option<BTreeMap<String, String>>,
    /// The value, if it is a list.
    #[serde(default, skip_serializing_if = "is_default")]
    pub array: Option<Vec<String>>,
    #[serde(flatten)]
    pub unknown_fields: UnknownFields,
}

/// Options for rendering a Helm chart.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HelmOptions {
    /// The name of the Helm release. The default is the Application's name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub release_name: String,
    /// The paths of value files, relative to the chart's directory. A path that begins with `/` is relative to the
    /// repository's root. A path that begins with `$name/` is in the source whose `ref` is `name`. Later files override
    /// earlier ones.
    #[serde(default, skip_serializing_if = "is_default")]
    pub value_files: Vec<String>,
    /// If true, Unmoor skips a file in `valueFiles` that does not exist. If false, a missing file is an error.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ignore_missing_value_files: bool,
    /// Helm values from Secrets and ConfigMaps in the control namespace. Each must have the label
    /// `unmoor.dev/project`, with the Application's Project. They override `valueFiles`, and later ones win.
    #[serde(default, skip_serializing_if = "is_default")]
    pub values_from: Vec<ValuesFrom>,
    /// Helm values as YAML text. They override `valueFiles` and `valuesFrom`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub values: String,
    /// Helm values as a map, used instead of `values`.
    #[schemars(schema_with = "any_map")]
    #[serde(default, skip_serializing_if = "is_default")]
    pub values_object: Option<Map<String, Value>>,
    /// Single values, as with Helm's `--set`. They override value files and `values`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub parameters: Vec<HelmParameter>,
    /// Single values that are read from files, as with Helm's `--set-file`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub file_parameters: Vec<HelmFileParameter>,
    /// If true, Unmoor leaves out the CRDs in the chart's `crds` directory.
    #[serde(default, skip_serializing_if = "is_default")]
    pub skip_crds: bool,
    /// If true, Helm does not check the values against the chart's JSON schema.
    #[serde(default, skip_serializing_if = "is_default")]
    pub skip_schema_validation: bool,
    /// Has no effect, because Unmoor never deploys a chart's tests. It is accepted for compatibility with Argo CD.
    #[serde(default, skip_serializing_if = "is_default")]
    pub skip_tests: bool,
    /// If true, Unmoor sends the repository's credentials to the host that the repository's index names for the chart,
    /// even if that is another host.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pass_credentials: bool,
    /// The namespace of the Helm release. The default is the destination namespace.
    #[serde(default, skip_serializing_if = "is_default")]
    pub namespace: String,
    /// The Kubernetes version that the chart sees in `.Capabilities.KubeVersion`. The default is the destination
    /// cluster's version.
    #[serde(default, skip_serializing_if = "is_default")]
    pub kube_version: String,
    /// The APIs that the chart sees in `.Capabilities.APIVersions`. The default is the APIs that the destination
    /// cluster serves.
    #[serde(default, skip_serializing_if = "is_default")]
    pub api_versions: Vec<String>,
    /// The Helm version, `v3` or `v4`. In both cases, Unmoor renders the chart with the Helm program that is installed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub version: String,
    #[serde(flatten)]
    pub unknown_fields: UnknownFields,
}

/// One key of a Secret or ConfigMap that holds Helm values.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ValuesFrom {
    /// Either `Secret` or `ConfigMap`.
    pub kind: String,
    /// The name of the Secret or ConfigMap.
    pub name: String,
    /// The key that holds the values. The default is `values.yaml`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub values_key: String,
    /// If set, the key's content is one string, and becomes the Helm value at this path, such as `db.password`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub target_path: String,
    /// If true, a missing Secret, ConfigMap or key gives no values. If false, it is an error.
    #[serde(default, skip_serializing_if = "is_default")]
    pub optional: bool,
    #[serde(flatten)]
    pub unknown_fields: UnknownFields,
}

/// A single Helm value.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HelmParameter {
    /// The name of the Helm value, such as `image.tag`.
    pub name: String,
    /// The value to set.
    #[serde(default, skip_serializing_if = "is_default")]
    pub value: String,
    /// If true, a value such as `1` or `true` stays a string, as with Helm's `--set-string`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub force_string: bool,
    #[serde(flatten)]
    pub unknown_fields: UnknownFields,
}

/// A single Helm value that is read from a file.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HelmFileParameter {
    /// The name of the Helm value.
    pub name: String,
    /// The path of the file that holds the value.
    pub path: String,
}

/// Options for Kustomize. Unmoor applies them to the kustomization before it builds it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct KustomizeOptions {
    /// A prefix to add to the name of each object.
    #[serde(default, skip_serializing_if = "is_default")]
    pub name_prefix: String,
    /// A suffix to add to the name of each object.
    #[serde(default, skip_serializing_if = "is_default")]
    pub name_suffix: String,
    /// The namespace to set in the kustomization.
    #[serde(default, skip_serializing_if = "is_default")]
    pub namespace: String,
    /// Image overrides in the form that `kustomize edit set image` takes, such as `web=example.com/web:1.2`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub images: Vec<String>,
    /// Overrides for the number of replicas of workloads.
    #[serde(default, skip_serializing_if = "is_default")]
    pub replicas: Vec<Replicas>,
    /// Labels to add to each object. By default, they are also added to selectors and Pod templates.
    #[serde(default, skip_serializing_if = "is_default")]
    pub common_labels: BTreeMap<String, String>,
    /// If true, `commonLabels` may replace labels that the kustomization already sets.
    #[serde(default, skip_serializing_if = "is_default")]
    pub force_common_labels: bool,
    /// If true, `commonLabels` are not added to selectors and Pod templates.
    #[serde(default, skip_serializing_if = "is_default")]
    pub label_without_selector: bool,
    /// If true, `commonLabels` are added to Pod templates even when `labelWithoutSelector` is true.
    #[serde(default, skip_serializing_if = "is_default")]
    pub label_include_templates: bool,
    /// Annotations to add to each object.
    #[serde(default, skip_serializing_if = "is_default")]
    pub common_annotations: BTreeMap<String, String>,
    /// If true, `commonAnnotations` may replace annotations that the kustomization already sets.
    #[serde(default, skip_serializing_if = "is_default")]
    pub force_common_annotations: bool,
    /// If true, Unmoor replaces variables such as `$ARGOCD_APP_NAME` in the values of `commonAnnotations`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub common_annotations_envsubst: bool,
    /// Patches to add to the kustomization's own patches.
    #[serde(default, skip_serializing_if = "is_default")]
    pub patches: Vec<Patch>,
    /// The directories of Kustomize components to add, relative to the kustomization's directory.
    #[serde(default, skip_serializing_if = "is_default")]
    pub components: Vec<String>,
    /// If true, Unmoor skips a directory in `components` that does not exist.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ignore_missing_components: bool,
    /// The Kubernetes version that the kustomization's charts see. The default is the destination cluster's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub kube_version: String,
    /// The APIs that the kustomization's charts see. The default is the APIs that the destination cluster serves.
    #[serde(default, skip_serializing_if = "is_default")]
    pub api_versions: Vec<String>,
    #[serde(flatten)]
    pub unknown_fields: UnknownFields,
}

/// The number of replicas for one workload.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Replicas {
    /// The name of the workload, such as a Deployment.
    pub name: String,
    /// The number of replicas.
    pub count: IntOrString,
}

/// An entry for a kustomization's `patches`. Kustomize checks its fields.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Patch {
    /// A strategic merge patch or a JSON patch, as text.
    #[serde(default, skip_serializing_if = "is_default")]
    pub patch: String,
    /// The patch's other fields, such as `path`, `target` and `options`.
    #[serde(flatten)]
    pub more: BTreeMap<String, Value>,
}
