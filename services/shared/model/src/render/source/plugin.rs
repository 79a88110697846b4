//! Config management plugins in Argo CD's format: which plugin renders a source, and what that plugin is given.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    NeedInput, RenderInputs, Tool,
    environment::substitute,
    helm::cluster_facts,
    render_plan::{Files, ROOT, check_size},
    tree::{Node, join},
};
use crate::{
    Problem, Reason,
    api::{PluginOptions, PluginParameter, Source},
    base::{json::text, kinds::Catalog, pattern::Pattern, text::did_you_mean},
};

/// With this annotation set to `true`, a plugin may use the network.
const NETWORK_ANNOTATION: &str = "unmoor.dev/network";

/// A plugin that the operator has declared.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Plugin {
    /// The name by which a source chooses the plugin. It ends in the version, if there is one.
    pub name: String,
    pub init: Vec<String>,
    pub generate: Vec<String>,
    pub discovery: Discovery,
    /// Whether the files of the checkout are executable.
    pub runs_files: bool,
    pub is_online: bool,
}

/// The rule that says which directories a plugin is for.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Discovery {
    /// The plugin is used only by a source that names it.
    #[default]
    None,
    /// The directory must have a file that matches this pattern.
    Files(String),
    /// This command must succeed in the directory, and print something.
    Command(Vec<String>),
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default, rename_all = "camelCase")]
struct Spec {
    version: Value,
    init: Command,
    generate: Command,
    discover: Discover,
    /// Argo CD's web page offers these parameters. They have no effect on a render.
    parameters: Value,
    preserve_file_mode: bool,
    provide_git_creds: bool,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default, rename_all = "camelCase")]
struct Discover {
    file_name: String,
    find: Command,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
struct Command {
    command: Vec<String>,
    args: Vec<String>,
    glob: String,
}

impl Command {
    fn words(self) -> Vec<String> {
        [self.command, self.args].concat()
    }
}

impl Plugin {
    /// Reads a `ConfigManagementPlugin`.
    pub fn parse(document: &Value) -> Result<Self, String> {
        let name = text(&document["metadata"]["name"]);
        if document["kind"] != "ConfigManagementPlugin" || name.is_empty() {
            return Err("this is not a ConfigManagementPlugin with a metadata.name".into());
        }
        let spec = Spec::deserialize(&document["spec"]).map_err(|error| format!("spec: {error}"))?;
        if spec.provide_git_creds {
            return Err("spec.provideGitCreds is not supported, because a plugin gets no credentials".into());
        }
        if spec.generate.command.is_empty() {
            return Err("spec.generate.command is missing".into());
        }
        let Discover { file_name, find } = spec.discover;
        let discovery = match [file_name.replace("**", "*"), find.glob.clone()].iter().find(|it| !it.is_empty()) {
            Some(pattern) => {
                Pattern::for_paths(pattern).map(|_| Discovery::Files(pattern.trim_start_matches("./").into()))?
            }
            None if find.command.is_empty() => Discovery::None,
            None => Discovery::Command(find.words()),
        };
        Ok(Self {
            name: match spec.version {
                Value::Null => name.to_owned(),
                version => format!("{name}-{}", version.to_string().trim_matches('"')),
            },
            init: spec.init.words(),
            generate: spec.generate.words(),
            discovery,
            runs_files: spec.preserve_file_mode,
            is_online: document["metadata"]["annotations"][NETWORK_ANNOTATION] == "true",
        })
    }
}

/// The settings for one run of a plugin.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PluginRun {
    pub plugin: Plugin,
    /// The source's directory in the checkout.
    pub directory: String,
    pub(super) build_variables: Vec<(String, String)>,
    pub(super) options: Option<PluginOptions>,
}

impl PluginRun {
    pub(super) fn cluster_variables(catalog: &Catalog) -> [(String, String); 2] {
        let (version, apis) = cluster_facts(catalog, "", &[]);
        [("KUBE_VERSION".into(), version.trim_start_matches('v').into()), ("KUBE_API_VERSIONS".into(), apis.join(","))]
    }

    /// Returns the plugin's environment variables. As in Argo CD, a variable without a value is left out.
    pub fn variables(&self, catalog: &Catalog) -> Vec<(String, String)> {
        let known = [&self.build_variables[..], &Self::cluster_variables(catalog)].concat();
        let mut all = known.clone();
        if let Some(PluginOptions { env, parameters, .. }) = &self.options {
            all.extend(env.iter().map(|it| (format!("ARGOCD_ENV_{}", it.name), substitute(&it.value, &known))));
            let listed = json!(Some(parameters).filter(|parameters| !parameters.is_empty()));
            all.push(("ARGOCD_APP_PARAMETERS".into(), listed.to_string()));
            all.extend(parameters.iter().flat_map(parameter_variables));
        }
        all.retain(|(_, value)| !value.is_empty());
        all
    }
}

fn parameter_variables(parameter: &PluginParameter) -> Vec<(String, String)> {
    let variable = |suffix: String, value: &String| {
        let name = format!("PARAM_{}{suffix}", parameter.name).to_uppercase();
        (name.replace(|c: char| !c.is_ascii_alphanumeric(), "_"), value.clone())
    };
    let string = parameter.string.iter().map(|value| variable(String::new(), value));
    let map = parameter.map.iter().flatten().map(|(key, value)| variable(format!("_{key}"), value));
    let array = parameter.array.iter().flatten().enumerate().map(|(index, value)| variable(format!("_{index}"), value));
    string.chain(map).chain(array).collect()
}

/// Plans the render with the plugin that the source names, or with the first whose rule matches. Returns `None` if the
/// source asks for no plugin and no rule matches.
pub(super) fn render_plan(
    render_inputs: &RenderInputs,
    directory: &str,
    source: &Source,
) -> Result<Option<(Tool, Files)>, NeedInput> {
    let (_, revision, tree) = render_inputs.sources[render_inputs.index];
    let name = source.plugin.as_ref().map_or("", |options| &options.name);
    let plugins = &render_inputs.settings.plugins;
    for plugin in plugins.iter().filter(|plugin| name.is_empty() || plugin.name == name) {
        let run = || PluginRun {
            plugin: plugin.clone(),
            directory: join(ROOT, directory),
            build_variables: render_inputs.environment.variables(source, revision),
            options: source.plugin.as_deref().cloned(),
        };
        let matches = match &plugin.discovery {
            Discovery::None => !name.is_empty(),
            Discovery::Files(pattern) => Pattern::for_paths(pattern).is_ok_and(|pattern| {
                tree.below(directory).any(|(path, _)| pattern.matches(path[directory.len()..].trim_start_matches('/')))
            }),
            Discovery::Command(_) => match render_inputs.known.discovered.get(&plugin.name) {
                Some(matches) => *matches,
                None => return Err(NeedInput::Discovery(run().into(), whole_repository(render_inputs, directory)?)),
            },
        };
        if matches {
            return Ok(Some((Tool::Plugin(run()), whole_repository(render_inputs, directory)?)));
        }
    }
    if source.plugin.is_some() { Err(no_plugin(name, plugins).into()) } else { Ok(None) }
}

/// A plugin may read any file of the repository. Only the submodules inside the source's directory are fetched.
fn whole_repository(render_inputs: &RenderInputs, directory: &str) -> Result<Files, NeedInput> {
    if let Some((path, _)) = render_inputs.tree().below(directory).find(|(_, node)| matches!(node, Node::Submodule(_)))
    {
        return Err(render_inputs.need_submodule(path.clone()));
    }
    let mut files = BTreeMap::new();
    render_inputs.check_out("", false, &mut files)?;
    check_size(directory, &files)?;
    Ok(files)
}

fn no_plugin(name: &str, plugins: &[Plugin]) -> Problem {
    let declared = || plugins.iter().map(|plugin| plugin.name.as_str());
    Reason::RenderFailed.because(match name {
        "" => "source.plugin has no name, and no plugin's discovery rule matches the source's directory".to_owned(),
        _ if declared().any(|it| it == name) => {
            format!("the discovery rule of the plugin {name} does not match the source's directory")
        }
        _ => format!("the reconciler's --plugins directory has no plugin {name:?}{}", did_you_mean(name, declared())),
    })
}
