//! `unmoor import argocd --take-over` pauses the chosen Argo CD Applications, annotates each one as given to Unmoor,
//! and creates Unmoor's Applications. The reconciler then completes the take-over, even if this command has ended.

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use serde_json::{Value, json};
use unmoor_kube::{Api, Patch, Path, Step, View};
use unmoor_model::{
    AppRef, GroupKind, InstallationId, ObjectKey,
    api::{Application, ApplicationSpec, Selector},
    base::{
        json::{condition, text},
        text::counted,
    },
    cluster::lookup::Registration,
    interop::{
        ARGOCD_APPLICATION,
        delegation::{MARK_ANNOTATION, PAUSE_ANNOTATION, mark},
        deployed,
        import::{Import, SOURCE_ANNOTATION, TAKE_OVER_ANNOTATION},
        is_secret_for, is_tracked_by,
    },
    object::metadata::Live,
};
use unmoor_proto::v1::ListClustersRequest;

use super::{ImportArgs, read_hub, set_of};
use crate::output::{say, table};

const PATIENCE: Duration = Duration::from_mins(5);

fn name(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

fn key(application: &Value) -> ObjectKey {
    GroupKind::from(ARGOCD_APPLICATION).named(text(&application["metadata"]["namespace"]), name(application))
}

fn collection(object: &Value) -> Path {
    let plural = format!("{}s", text(&object["kind"]).to_lowercase());
    Path::collection(text(&object["apiVersion"]), &plural, text(&object["metadata"]["namespace"]))
}

fn is_parent_of(parent: &Value, child: &Value) -> bool {
    let is_marked = Live::of(child).is_some_and(|live| is_tracked_by(&live, &key(child), &key(parent)));
    key(parent) != key(child) && is_marked && deployed(parent).contains(&key(child))
}

/// Returns the named Applications and their descendants, parents first.
///
/// After an interrupted take-over, a named parent may already be gone. Its children are then recognised by the
/// annotation that the first run put on them.
fn family<'a>(all: &[&'a Value], names: &[String]) -> anyhow::Result<Vec<&'a Value>> {
    let is_orphan_of = |child: &Value, parent: &str| {
        let parent = ObjectKey { name: parent.to_owned(), ..key(child) };
        Live::of(child).is_some_and(|live| {
            live.annotation(MARK_ANNOTATION).is_some() && is_tracked_by(&live, &key(child), &parent)
        })
    };
    let is_named = |it: &&Value| names.iter().any(|named| named == name(it) || is_orphan_of(it, named));
    let (mut chosen, mut next): (Vec<_>, _) = (all.iter().copied().filter(is_named).collect(), 0);
    while let Some(parent) = chosen.get(next).copied() {
        let children: Vec<_> = all.iter().filter(|it| is_parent_of(parent, it) && !chosen.contains(it)).collect();
        chosen.extend(children);
        next += 1;
    }
    for child in &chosen {
        if let Some(set) = set_of(child) {
            bail!(
                "Argo CD's ApplicationSet {set} would recreate its Application {}. First delete the ApplicationSet \
                 on the hub, with `kubectl delete --cascade=orphan`.",
                name(child)
            );
        }
        if let Some(parent) = all.iter().find(|it| is_parent_of(it, child) && !chosen.contains(it)) {
            bail!(
                "Argo CD's Application {} would recreate its child {}. To move both, take over the parent.",
                name(parent),
                name(child)
            );
        }
    }
    let depth = |it: &Value| {
        std::iter::successors(Some(it), |child| chosen.iter().copied().find(|it| is_parent_of(it, child)))
            .take(chosen.len())
            .count()
    };
    let mut sorted = chosen.clone();
    sorted.sort_by_cached_key(|it| depth(it));
    Ok(sorted)
}

/// Returns whether this Argo CD object must be converted too, because the chosen Applications need it.
fn is_needed(object: &Value, chosen: &[&Value], fleet: &[Registration]) -> bool {
    let is_for = |application: &&Value| {
        let destination = &application["spec"]["destination"];
        let server = Selector::server(text(&destination["server"]));
        let Selector::Server(url) = &server else { return false };
        is_secret_for(object, text(&destination["name"]), url)
            && (url.is_empty() || !fleet.iter().any(|it| server.matches(it)))
    };
    match text(&object["kind"]) {
        "AppProject" => chosen.iter().any(|it| it["spec"]["project"] == *name(object)),
        "Secret" if object["metadata"]["labels"]["argocd.argoproj.io/secret-type"] == "cluster" => {
            chosen.iter().any(is_for)
        }
        kind => ["Secret", "ConfigMap"].contains(&kind),
    }
}

pub async fn run(args: &ImportArgs) -> anyhow::Result<()> {
    let client = args.server.connect_as(args.hub.kubeconfig.as_deref(), args.hub.context.as_deref()).await?;
    let home = client.all_clusters(ListClustersRequest::default()).await?;
    let hub = Api::new(args.hub.load().await?)?;
    crate::hub::ensure_is(&hub, &home.hub_identity).await?;
    let theirs = read_hub(&hub, &args.namespace).await?;
    let fleet = Vec::from_iter(home.clusters.into_iter().map(Registration::from));
    let chosen = family(&Vec::from_iter(theirs.iter().filter(|it| it["kind"] == "Application")), &args.take_over)?;
    let ours_path = |name: &str| Path::of::<Application>(&home.control_namespace).join(name);
    let mut names: Vec<_> = args.take_over.iter().map(String::as_str).chain(chosen.iter().map(|it| name(it))).collect();
    names.sort_unstable();
    names.dedup();
    for named in &names {
        match hub.get(&ours_path(named), View::Metadata).await? {
            Some(ours) => ensure!(
                ours["metadata"]["annotations"][SOURCE_ANNOTATION] == format!("{}/{named}", args.namespace),
                "Unmoor already has an Application named {named}, which was not imported from this Argo CD Application"
            ),
            None => ensure!(
                chosen.iter().any(|it| name(it) == *named),
                "Argo CD has no Application {named} in the namespace {}",
                args.namespace
            ),
        }
    }

    for child in chosen.iter().flat_map(|it| deployed(it)).filter(|it| it.is(ARGOCD_APPLICATION)) {
        let has_moved =
            child.namespace == args.namespace && hub.get(&ours_path(&child.name), View::Metadata).await?.is_some();
        ensure!(
            has_moved || chosen.iter().any(|it| key(it) == child),
            "{child} must be taken over together with its parent, but it was not found in the namespace {} on the hub",
            args.namespace
        );
    }

    let mut import =
        Import { argocd_namespace: &args.namespace, control_namespace: &home.control_namespace, notes: Vec::new() };
    let mut planned: Vec<_> =
        theirs.iter().filter(|it| is_needed(it, &chosen, &fleet)).flat_map(|it| import.convert(it)).collect();
    // A Cluster that is already registered keeps its credentials, so Argo CD's are not copied for it.
    planned.retain(|it| {
        !fleet.iter().any(|cluster| it["kind"] == "Secret" && name(it) == format!("{}-kubeconfig", cluster.name))
    });
    // Children are created first, so that they already exist when their parent takes over its objects.
    for application in chosen.iter().rev() {
        let mut ours = import
            .convert(application)
            .pop()
            .with_context(|| format!("Argo CD's Application {} has no spec", name(application)))?;
        let spec: ApplicationSpec = serde_json::from_value(ours["spec"].clone())?;
        spec.validate().with_context(|| format!("Unmoor cannot deploy Application {}", name(application)))?;
        for annotation in [SOURCE_ANNOTATION, TAKE_OVER_ANNOTATION] {
            ours["metadata"]["annotations"][annotation] = json!(format!("{}/{}", args.namespace, name(application)));
        }
        planned.push(ours);
    }
    let mut missing = Vec::new();
    for object in &planned {
        missing
            .extend(hub.get(&collection(object).join(name(object)), View::Metadata).await?.is_none().then_some(object));
    }
    let action = |it: &Value| if missing.contains(&it) { "create" } else { "keep" }.to_owned();
    table(
        ["ACTION", "KIND", "NAME"],
        planned.iter().map(|it| [action(it), text(&it["kind"]).to_owned(), name(it).to_owned()]),
    )?;
    import.notes.iter().try_for_each(say)?;
    if !args.confirm.allows(&format!("Take over {} from Argo CD?", counted(names.len(), "Application")))? {
        return Ok(());
    }

    let installation = InstallationId(home.installation_id.clone());
    for application in &chosen {
        mark_for_take_over(
            &hub,
            application,
            &mark(&installation, &AppRef::new(&home.control_namespace, name(application)), &key(application)),
        )
        .await?;
    }
    for object in missing {
        hub.create(&collection(object), object)
            .await
            .with_context(|| format!("cannot create {} {}", text(&object["kind"]), name(object)))?;
    }
    for name in names {
        let is_done = async || {
            let ours = hub.get(&ours_path(name), View::Whole).await?.context("Unmoor's Application was deleted")?;
            let says = condition(&ours, "Ready").map_or("none yet", |it| text(&it["message"]));
            ensure!(
                ours["metadata"]["annotations"][TAKE_OVER_ANNOTATION].is_null(),
                "its last status message was: {says}"
            );
            Ok(())
        };
        crate::wait::until(&format!("the take-over of Application {name}, which Unmoor continues"), PATIENCE, is_done)
            .await?;
        say(format!("Unmoor now manages Application {name}."))?;
    }
    Ok(())
}

/// Pauses an Argo CD Application while it is not syncing, and annotates it with `mark`. The annotation proves to the
/// reconciler that a user who may edit that Application has agreed to the take-over.
async fn mark_for_take_over(hub: &Api, application: &Value, mark: &str) -> anyhow::Result<()> {
    let path = collection(application).join(name(application));
    let pause = |found: Option<(&Value, &Live)>| match found {
        Some((it, live))
            if it["operation"].is_null() && !live.is_terminating() && live.annotation(MARK_ANNOTATION).is_none() =>
        {
            Step::Write(
                Patch::Merge,
                json!({"metadata": {"annotations": {MARK_ANNOTATION: mark, PAUSE_ANNOTATION: "true"}}}),
            )
        }
        _ => Step::Nothing,
    };
    let is_given = async || {
        let now = hub.settle(&path, pause).await?;
        ensure!(
            now.is_none_or(|it| it["metadata"]["annotations"][MARK_ANNOTATION] == *mark),
            "it is syncing, is being deleted, or was given to another Unmoor Application"
        );
        Ok(())
    };
    crate::wait::until(&format!("Argo CD's Application {} to be paused", name(application)), PATIENCE, is_given).await
}
