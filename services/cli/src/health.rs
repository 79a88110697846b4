//! `unmoor health` judges the objects in a file as the services would, without a cluster.

use std::{io::Read, path::PathBuf};

use anyhow::{Context, ensure};
use clap::Args;
use serde_json::Value;
use unmoor_health::Scripts;
use unmoor_model::{
    GroupKind,
    base::{
        ids::split_api_version,
        json::{items, text},
    },
    render::manifest::{parse_all, parse_one},
};

use crate::output::{printable, say};

const MAX_FILE_BYTES: u64 = 32 << 20;

#[derive(Args)]
pub struct HealthScriptsFlag {
    /// A directory of health scripts in Argo CD's layout, which is GROUP/KIND/health.lua
    #[arg(long, value_name = "DIRECTORY")]
    health_scripts: Option<PathBuf>,
}

impl HealthScriptsFlag {
    pub fn load(&self) -> anyhow::Result<Scripts> {
        self.health_scripts.as_deref().map_or_else(|| Ok(Scripts::default()), Scripts::from_directory)
    }
}

#[derive(Args)]
#[command(after_help = "For one object, this prints the status, and on the next line the message. It exits with 0 \
    whatever the status is.\n\nExamples:\n  unmoor health rollout.yaml --health-scripts resource_customizations\n  \
    kubectl get certificate web -o yaml | unmoor health -")]
pub struct HealthArgs {
    /// A YAML or JSON file with objects and their status, or - for standard input
    file: String,
    #[command(flatten)]
    scripts: HealthScriptsFlag,
    /// A file that holds a ConfigMap with health scripts, such as argocd-cm
    #[arg(long, value_name = "FILE")]
    config_map: Option<String>,
}

fn read(file: &str) -> anyhow::Result<Vec<u8>> {
    let unreadable = || format!("cannot read {file}");
    let source: Box<dyn Read> = match file {
        "-" => Box::new(std::io::stdin()),
        path => Box::new(std::fs::File::open(path).with_context(unreadable)?),
    };
    let mut bytes = Vec::new();
    source.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes).with_context(unreadable)?;
    ensure!(bytes.len() as u64 <= MAX_FILE_BYTES, "{file} is larger than {} MiB", MAX_FILE_BYTES >> 20);
    Ok(bytes)
}

/// The objects in a file, with each `List` replaced by its items.
fn objects_in(file: &str) -> anyhow::Result<Vec<Value>> {
    let mut objects = Vec::new();
    for document in parse_all(file, &read(file)?)?.into_iter().filter(|document| !document.is_null()) {
        if text(&document["kind"]).ends_with("List") && document["items"].is_array() {
            objects.extend(items(&document["items"]).cloned());
        } else {
            objects.push(document);
        }
    }
    ensure!(!objects.is_empty(), "{file} holds no objects");
    let is_object = |object: &Value| object["apiVersion"].is_string() && object["kind"].is_string();
    ensure!(objects.iter().all(is_object), "{file} holds a document without apiVersion or kind");
    Ok(objects)
}

impl HealthArgs {
    fn load_scripts(&self) -> anyhow::Result<Scripts> {
        let scripts = self.scripts.load()?;
        let Some(file) = &self.config_map else { return Ok(scripts) };
        let data = serde_json::from_value(parse_one(file, &read(file)?)?["data"].clone())
            .with_context(|| format!("{file} is not a ConfigMap with data"))?;
        let (scripts, mistakes) = scripts.with_config_map(&data);
        mistakes.into_iter().next().map_or(Ok(scripts), Err)
    }
}

fn note(text: String) {
    eprintln!("Note: {}", printable(&text));
}

pub fn run(args: &HealthArgs) -> anyhow::Result<()> {
    let (scripts, objects) = (args.load_scripts()?, objects_in(&args.file)?);
    let has_scripts = args.scripts.health_scripts.is_some() || args.config_map.is_some();
    let mut results = Vec::new();
    for object in &objects {
        let (group, _) = split_api_version(text(&object["apiVersion"]));
        let kind = GroupKind::new(group, text(&object["kind"]));
        let key = kind.named(text(&object["metadata"]["namespace"]), text(&object["metadata"]["name"]));
        // The command is for testing scripts, so it prints a script's own answer even where the services overrule it.
        let scripted = scripts.run(&kind, object);
        let in_services = Scripts::conclude(scripted.clone(), &kind, object);
        match scripts.for_kind(&kind) {
            Some(script) if scripted.is_none() => note(format!(
                "the script {} returned no status for {key}, so Unmoor's own rules decide.",
                script.origin
            )),
            None if has_scripts => {
                note(format!("no script is used for the kind {kind}, so Unmoor's own rules decide."))
            }
            _ => {}
        }
        let health = scripted.unwrap_or_else(|| in_services.clone());
        if health.status != in_services.status {
            note(format!("on a cluster, {key} would be {}, because {}.", in_services.status, in_services.message));
        }
        results.push((key, health));
    }
    match results.as_slice() {
        [(_, health)] => say(health.status.to_string()).and_then(|()| say(&health.message)),
        several => several
            .iter()
            .try_for_each(|(key, health)| say(format!("{key}: {} {}", health.status, health.message).trim_end())),
    }
}
