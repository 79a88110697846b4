//! `unmoor import argocd` reads Argo CD's resources from the hub or from files, and prints Unmoor's equivalents.

mod take_over;

use std::{io::Write, path::PathBuf};

use anyhow::Context;
use clap::{Args, ValueEnum};
use serde_json::{Value, json};
use unmoor_client::Server;
use unmoor_kube::{Api, Path, View};
use unmoor_model::{
    api::{DEFAULT_CONTROL_NAMESPACE, SECRET_TYPE_LABEL},
    base::{
        json::{items, text},
        url::without_credentials,
    },
    interop::{ARGOCD_API, import::Import},
    render::manifest::parse_all,
};

use crate::{
    flags::{ConfirmFlags, Kubeconfig, dns_name},
    output::printable,
};

#[derive(Clone, ValueEnum)]
enum Tool {
    Argocd,
}

#[derive(Args)]
#[command(after_help = "Without --take-over, this command only prints manifests, and changes nothing.\n\n\
    Examples:\n  unmoor import argocd > unmoor.yaml\n  \
    unmoor import argocd --file apps.yaml\n  unmoor import argocd --take-over guestbook --dry-run")]
pub struct ImportArgs {
    /// The tool to import from
    from: Tool,
    /// The namespace that Argo CD is installed in
    #[arg(long, short, value_name = "NAME", default_value = "argocd", value_parser = dns_name)]
    namespace: String,
    /// The namespace for the converted resources. --take-over ignores this, and uses the running Unmoor's control
    /// namespace
    #[arg(long, value_name = "NAME", default_value = DEFAULT_CONTROL_NAMESPACE, value_parser = dns_name)]
    control_namespace: String,
    /// Read Argo CD's resources from this file instead of the hub. Can be repeated
    #[arg(long, short, value_name = "FILE", conflicts_with = "take_over")]
    file: Vec<PathBuf>,
    /// Also print the Secrets of clusters and repositories, and passwords in URLs
    #[arg(long)]
    with_credentials: bool,
    /// Move these Argo CD Applications, separated by commas, and their children to Unmoor. No object is recreated. If
    /// the command is interrupted, you can run it again
    #[arg(long, value_name = "APPLICATIONS", value_delimiter = ',')]
    take_over: Vec<String>,
    #[command(flatten)]
    confirm: ConfirmFlags,
    #[command(flatten)]
    hub: Kubeconfig,
    #[command(flatten)]
    server: Server,
}

pub async fn run(args: ImportArgs) -> anyhow::Result<()> {
    if !args.take_over.is_empty() {
        return take_over::run(&args).await;
    }
    let mut theirs = if args.file.is_empty() {
        read_hub(&Api::new(args.hub.load().await?)?, &args.namespace).await?
    } else {
        Vec::new()
    };
    for file in &args.file {
        let name = file.display().to_string();
        for document in parse_all(&name, &std::fs::read(file).with_context(|| format!("cannot read {name}"))?)? {
            theirs.extend(if document["items"].is_array() {
                items(&document["items"]).cloned().collect()
            } else {
                vec![document]
            });
        }
    }
    // Generated Applications are skipped, because the converted ApplicationSets will generate them again.
    theirs.retain(|it| set_of(it).is_none());
    let mut import =
        Import { argocd_namespace: &args.namespace, control_namespace: &args.control_namespace, notes: Vec::new() };
    let all: Vec<_> = theirs.iter().flat_map(|it| import.convert(it)).collect();
    anyhow::ensure!(!all.is_empty(), "found no Argo CD resources to convert. Check --namespace or --file.");
    for mut ours in all {
        if !args.with_credentials && ours["kind"] == "Secret" {
            import.notes.push(format!(
                "Secret {}: not printed. To include it, pass --with-credentials.",
                text(&ours["metadata"]["name"])
            ));
            continue;
        }
        if !args.with_credentials && hide_passwords(&mut ours, "") {
            import.notes.push(format!(
                "{} {}: a password was removed from a URL. To keep it, pass --with-credentials.",
                text(&ours["kind"]),
                text(&ours["metadata"]["name"])
            ));
        }
        write!(std::io::stdout(), "---\n{}", serde_saphyr::to_string(&ours)?)?;
    }
    import.notes.iter().for_each(|note| eprintln!("{}", printable(note)));
    Ok(())
}

/// Removes the credentials from every field that holds a URL. Returns whether any were removed.
fn hide_passwords(value: &mut Value, field: &str) -> bool {
    match value {
        Value::String(url)
            if ["repoURL", "sourceRepos", "server"].contains(&field)
                && url.starts_with("http")
                && url.contains('@') =>
        {
            let hidden = without_credentials(url);
            std::mem::replace(url, hidden) != *url
        }
        // A patch is a template and not yet YAML, so its fields can only be found line by line.
        Value::String(patch) if field == "templatePatch" => {
            let has_password = |line: &str| line.contains("repoURL") && line.contains("http") && line.contains('@');
            let hide = |line: &str| if has_password(line) { without_credentials(line) } else { line.to_owned() };
            let hidden: String = patch.split_inclusive('\n').map(hide).collect();
            std::mem::replace(patch, hidden) != *patch
        }
        Value::Array(all) => all.iter_mut().fold(false, |any, it| hide_passwords(it, field) | any),
        Value::Object(all) => all.iter_mut().fold(false, |any, (field, it)| hide_passwords(it, field) | any),
        _ => false,
    }
}

/// Returns the name of the ApplicationSet that generated this Application, if there is one.
fn set_of(application: &Value) -> Option<&str> {
    items(&application["metadata"]["ownerReferences"])
        .find(|it| it["kind"] == "ApplicationSet")
        .map(|it| text(&it["name"]))
}

/// Lists Argo CD's resources in `namespace`. Credentials and projects come before the Applications that need them.
async fn read_hub(hub: &Api, namespace: &str) -> anyhow::Result<Vec<Value>> {
    let mut all = Vec::new();
    for (version, kind, labels) in [
        ("v1", "Secret", SECRET_TYPE_LABEL),
        ("v1", "ConfigMap", ""),
        (ARGOCD_API, "AppProject", ""),
        (ARGOCD_API, "Application", ""),
        (ARGOCD_API, "ApplicationSet", ""),
    ] {
        let listed = match hub
            .list(&Path::collection(version, &format!("{}s", kind.to_lowercase()), namespace), labels, View::Whole)
            .await
        {
            // Argo CD can be installed without the ApplicationSet CRD.
            Err(error) if kind == "ApplicationSet" && error.code() == Some(404) => Vec::new(),
            listed => listed.map_err(|error| error.on_hub(format_args!("list Argo CD's {kind}s in {namespace}")))?,
        };
        for mut object in listed {
            (object["apiVersion"], object["kind"]) = (json!(version), json!(kind));
            all.push(object);
        }
    }
    Ok(all)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_in_a_template_patch_is_hidden_and_the_rest_stays() {
        let patch = |user| json!({"templatePatch": format!("- repoURL: 'https://{user}git.example/a'\n- repoURL: ssh://git@host/b\n")});
        let mut spec = patch("me:secret@");
        assert!(hide_passwords(&mut spec, ""));
        assert_eq!(spec, patch(""));
    }
}
