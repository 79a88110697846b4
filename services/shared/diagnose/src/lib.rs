//! Follows a stuck deletion from object to object, until it finds the root cause. This crate only reads, and works on
//! clusters where Unmoor is not installed.

mod backends;
mod controller;
mod foreign;

use std::collections::HashSet;

use serde_json::Value;
use unmoor_kube::{Path, Target, View};
use unmoor_model::{
    ObjectKey, Problem,
    base::{
        json::{condition, items, text},
        kinds,
    },
    deletion::{
        plan::unanswering_webhook,
        why::{self, Cause, Explanation},
    },
    interop::is_own_finalizer,
    object::metadata::{Live, Observed},
};

const MAX_LINKS: usize = 100;

/// The result of examining one object: the next object that it waits for, or the root cause.
enum Lead {
    Follow(ObjectKey),
    Found(Cause),
}

/// Reads one cluster to find out why an object has not disappeared.
pub struct Diagnosis<'a> {
    pub target: &'a Target,
}

impl Diagnosis<'_> {
    /// Explains what the object's deletion waits for. `kind` is written as for `kubectl`, such as `pvc`.
    pub async fn explain(&self, kind: &str, namespace: &str, name: &str) -> Result<Explanation, Problem> {
        Ok(self.investigate(self.target.find(kind, namespace, name).await?.1, Vec::new(), false).await)
    }

    /// Continues the explanation in `chain` with the object `key`.
    ///
    /// Set `is_next` if Unmoor is about to delete that object. If it is a Namespace or CRD, its terminating contents
    /// are then examined even though it is not terminating itself.
    pub async fn investigate(&self, mut key: ObjectKey, mut chain: Vec<String>, mut is_next: bool) -> Explanation {
        let mut seen = HashSet::new();
        while chain.len() < MAX_LINKS {
            let object = match self.target.read(&key, View::Whole).await {
                Observed::Present(object) => object,
                Observed::Gone => return Cause::Nothing(format!("{key} no longer exists")).conclude(chain),
                Observed::Unknown(why) => {
                    chain.push(format!("{key} cannot be read"));
                    return self.unreadable(key, why).await.conclude(chain);
                }
            };
            let live = Live::of(&object).unwrap_or_default();
            if let (false, Some(name)) = (seen.insert(key.clone()), live.finalizers.first()) {
                return Cause::Cycle { object: key, name: name.clone(), index: 0 }.conclude(chain);
            }
            let is_awaited = !chain.is_empty();
            chain.push(match &live.deletion_timestamp {
                Some(since) => format!("{key} has been terminating since {since}"),
                None if is_awaited => format!("{key} has not been deleted yet"),
                None => format!("{key} is not being deleted"),
            });
            match self.examine(&key, &object, &live, std::mem::take(&mut is_next), &mut chain).await {
                Lead::Follow(next) => key = next,
                Lead::Found(cause) => return cause.conclude(chain),
            }
        }
        Cause::Nothing(format!("the chain is too long to show; run `unmoor why` for {key} to continue")).conclude(chain)
    }

    async fn examine(
        &self,
        key: &ObjectKey,
        object: &Value,
        live: &Live,
        is_next: bool,
        chain: &mut Vec<String>,
    ) -> Lead {
        if key.is_container()
            && (live.is_terminating() || is_next)
            && let Some(lead) = self.examine_contents(key, object, live.is_terminating(), chain).await
        {
            return lead;
        }
        // Removing a finalizer is an UPDATE, so a terminating object is blocked by webhooks for that operation.
        let operation = if live.is_terminating() && !live.finalizers.is_empty() { "UPDATE" } else { "DELETE" };
        let webhook = self.dead_webhook(key, live, operation).await;
        let Some(finalizer) = live.finalizers.first().filter(|_| live.is_terminating()) else {
            return Lead::Found(webhook.unwrap_or_else(|| match object["spec"]["nodeName"].as_str() {
                _ if !live.is_terminating() => Cause::Nothing("nothing was found that would block its deletion".into()),
                Some(node) if key.is(("", "Pod")) => Cause::Node { pod: key.clone(), node: node.to_owned() },
                _ => Cause::Nothing(
                    "nothing is blocking it; if it stays, check that kube-controller-manager is running".into(),
                ),
            }));
        };
        let manager =
            why::finalizer_manager(object, finalizer).map(|it| format!(", which {it} added")).unwrap_or_default();
        let others = match &live.finalizers[1..] {
            [] => String::new(),
            others => format!(" (and then by {})", others.join(", ")),
        };
        chain.push(format!("it is held by the finalizer {finalizer}{manager}{others}"));
        if let Some(webhook) = webhook {
            return Lead::Found(webhook);
        }
        if let Some(lead) = self.examine_known_finalizer(key, object, live, finalizer).await {
            return lead;
        }
        let controller = self.controller_of(key).await;
        Lead::Found(Cause::Finalizer { object: key.clone(), name: finalizer.clone(), index: 0, controller })
    }

    async fn examine_contents(
        &self,
        key: &ObjectKey,
        object: &Value,
        is_emptying: bool,
        chain: &mut Vec<String>,
    ) -> Option<Lead> {
        let contents = self.target.contents(key).await;
        let mut occupants: Vec<_> =
            contents.occupants.iter().filter(|(_, it)| is_emptying || it.is_terminating()).collect();
        occupants.sort_by_key(|(_, live)| (!live.is_terminating(), live.finalizers.is_empty()));
        // The namespace controller reports a webhook that blocks it, even one that is reached by URL.
        let first_error =
            text(&condition(object, "NamespaceDeletionContentFailure").unwrap_or(&Value::Null)["message"]);
        if let Some(name) = unanswering_webhook(first_error)
            && let Some(cause) = self.webhook_named(name, first_error).await
        {
            return Some(Lead::Found(cause));
        }
        if let Some((first, _)) = occupants.first() {
            chain.push(format!(
                "it still contains {}",
                unmoor_model::base::text::some_of(occupants.iter().map(|it| it.0), ", ")
            ));
            return Some(Lead::Follow((*first).clone()));
        }
        let why = contents.unlisted.first()?;
        chain.push("some kinds cannot be listed, so it may still contain objects".into());
        Some(Lead::Found(self.unreadable(key.clone(), why.clone()).await))
    }

    /// Examines a finalizer whose meaning is known, such as `kubernetes.io/pvc-protection`, by reading what it waits
    /// for. Returns `None` for any other finalizer, or if no cause is found.
    async fn examine_known_finalizer(
        &self,
        key: &ObjectKey,
        object: &Value,
        live: &Live,
        finalizer: &str,
    ) -> Option<Lead> {
        let user = match finalizer {
            "foregroundDeletion" => {
                let (objects, _) = self.target.list_across(&key.namespace, "", |_| true, &|_, live| Some(live)).await;
                let is_dependent = |it: &Live| it.owner_references.iter().any(|owner| owner.uid == live.uid);
                return objects.into_iter().find(|(_, it)| is_dependent(it)).map(|(key, _)| Lead::Follow(key));
            }
            "kubernetes.io/pvc-protection" => {
                let pods = self
                    .target
                    .api
                    .list(&Path::collection("v1", "pods", &key.namespace), "", View::Whole)
                    .await
                    .ok()?;
                let pod =
                    pods.iter().find(|pod| why::mounts_claim(pod, &key.name) && pod["spec"]["nodeName"].is_string())?;
                ObjectKey::new("", "Pod", &key.namespace, text(&pod["metadata"]["name"]))
            }
            "kubernetes.io/pv-protection" => {
                let claim = &object["spec"]["claimRef"];
                ObjectKey::new("", kinds::VOLUME_CLAIM.1, text(&claim["namespace"]), claim["name"].as_str()?)
            }
            ours if ours.starts_with("unmoor.dev/") && key.group == kinds::GROUP => {
                let says = items(&object["status"]["conditions"]).next().map_or("nothing", |it| text(&it["message"]));
                return Some(Lead::Found(Cause::Unmoor { says: says.to_owned() }));
            }
            theirs if is_own_finalizer(key, theirs) => {
                return self.examine_foreign(key, object, live, theirs).await.map(Lead::Found);
            }
            _ => return None,
        };
        let is_going = self.target.observe(&user).await.known().ok()??.is_terminating();
        Some(if is_going { Lead::Follow(user) } else { Lead::Found(Cause::InUse { by: user }) })
    }
}
