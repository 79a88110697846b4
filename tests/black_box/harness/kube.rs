//! Someone else's client of a cluster, with every right. Objects are named as for kubectl: `cm/settings`.

use std::sync::Arc;

use anyhow::{Context, ensure};
use http::{Method, Request};
use serde_json::{Value, json};
use unmoor_kube::{Path, Target, View};
use unmoor_model::base::{json::text, kinds::Served};
use unmoor_sandbox::ControlPlane;

use super::{eventually, is_terminating};

#[derive(Clone)]
pub struct Kube {
    pub target: Arc<Target>,
    pub namespace: String,
}

impl Kube {
    pub async fn new(plane: &ControlPlane, namespace: &str) -> Self {
        Self { target: Arc::new(plane.connect().await.unwrap()), namespace: namespace.to_owned() }
    }

    pub fn within(&self, namespace: &str) -> Self {
        Self { target: self.target.clone(), namespace: namespace.to_owned() }
    }

    pub async fn served(&self, kind: &str) -> Served {
        if let Some(served) = self.target.catalog().await.unwrap().matching(kind).first() {
            return (*served).clone();
        }
        let find =
            async || Ok((*self.target.current_catalog().await?.matching(kind).first().context("not served")?).clone());
        eventually(&format!("the kind {kind}"), find).await
    }

    async fn path(&self, object: &str) -> Path {
        let (kind, name) = object.split_once('/').unwrap();
        Path::of_kind(&self.served(kind).await, &self.namespace).join(name)
    }

    pub async fn send(&self, method: Method, uri: String, content_type: &str, body: &Value) -> anyhow::Result<Value> {
        let request = Request::builder().method(method).uri(uri).header("content-type", content_type);
        Ok(self.target.api.client().request(request.body(body.to_string().into_bytes())?).await?)
    }

    pub async fn find(&self, object: &str) -> Option<Value> {
        self.target.api.get(&self.path(object).await, View::Whole).await.unwrap()
    }

    pub async fn get(&self, object: &str) -> Value {
        self.find(object).await.unwrap_or_else(|| panic!("{object} does not exist"))
    }

    /// The UID of an object that exists, and is not on its way out.
    pub async fn uid(&self, object: &str) -> String {
        let found = self.get(object).await;
        assert!(!is_terminating(&found), "{object} is terminating");
        text(&found["metadata"]["uid"]).to_owned()
    }

    pub async fn list(&self, kind: &str) -> Vec<Value> {
        self.target.api.list(&Path::of_kind(&self.served(kind).await, &self.namespace), "", View::Whole).await.unwrap()
    }

    /// The sorted names of a kind, without what Kubernetes puts in every namespace.
    pub async fn names(&self, kind: &str) -> Vec<String> {
        let names = self.list(kind).await.into_iter().map(|it| text(&it["metadata"]["name"]).to_owned());
        names.filter(|name| name != "kube-root-ca.crt").collect()
    }

    pub async fn apply(&self, object: &Value) -> Value {
        let group = unmoor_model::base::ids::split_api_version(text(&object["apiVersion"])).0;
        let path = self.path(&format!("{}.{group}/{}", text(&object["kind"]), text(&object["metadata"]["name"]))).await;
        let uri = format!("{path}?fieldManager=someone&force=true");
        self.send(Method::PATCH, uri, "application/apply-patch+yaml", object).await.unwrap()
    }

    pub async fn try_patch(&self, object: &str, patch: &Value) -> anyhow::Result<Value> {
        let content_type =
            if patch.is_array() { "application/json-patch+json" } else { "application/merge-patch+json" };
        let (object, part) = object.strip_suffix("/status").map_or((object, ""), |object| (object, "/status"));
        self.send(Method::PATCH, format!("{}{part}?fieldManager=someone", self.path(object).await), content_type, patch)
            .await
    }

    pub async fn patch(&self, object: &str, patch: Value) -> Value {
        self.try_patch(object, &patch).await.unwrap()
    }

    pub async fn token(&self, account: &str) -> String {
        let uri = format!("{}/token", self.path(&format!("serviceaccount/{account}")).await);
        text(&self.send(Method::POST, uri, "application/json", &json!({"spec": {}})).await.unwrap()["status"]["token"])
            .to_owned()
    }

    pub async fn unhold(&self, object: &str) {
        self.patch(object, json!({"metadata": {"finalizers": null}})).await;
    }

    pub async fn delete_with(&self, object: &str, options: Value) -> anyhow::Result<Value> {
        self.send(Method::DELETE, self.path(object).await.to_string(), "application/json", &options).await
    }

    pub async fn delete(&self, object: &str) {
        self.delete_with(object, json!({})).await.unwrap();
    }

    pub async fn until(&self, object: &str, what: &str, test: impl Fn(&Value) -> bool) -> Value {
        eventually(&format!("{object} to be {what}"), async || {
            let found = self.find(object).await.context("it does not exist")?;
            ensure!(
                test(&found),
                "its finalizers are {}, and its status {}",
                found["metadata"]["finalizers"],
                found["status"]
            );
            Ok(found)
        })
        .await
    }

    pub async fn until_gone(&self, object: &str) {
        let is_gone = async || {
            self.find(object).await.map_or(Ok(()), |it| Err(anyhow::anyhow!("its status is {}", it["status"])))
        };
        eventually(&format!("{object} to go"), is_gone).await;
    }

    pub async fn until_names(&self, kind: &str, expected: &[&str]) {
        eventually(&format!("{kind} to be {expected:?}"), async || {
            let names = self.names(kind).await;
            ensure!(names == expected, "there are {names:?}");
            Ok(())
        })
        .await;
    }

    /// Does a kubelet's part, once there are this many Pods.
    pub async fn start_pods(&self, count: usize) {
        let pods = eventually("the Pods", async || {
            Some(self.names("pods").await).filter(|it| it.len() == count).context("too few")
        })
        .await;
        let ready = json!({"phase": "Running", "podIP": "192.0.2.1", "podIPs": [{"ip": "192.0.2.1"}], "conditions": [{"type": "Ready", "status": "True"}]});
        for pod in pods {
            self.patch(&format!("pod/{pod}/status"), json!({"status": ready})).await;
        }
    }

    /// Does the Job controller's part for the next unfinished Job whose name begins with `prefix`. Returns that Job.
    pub async fn end_job(&self, prefix: &str, succeeds: bool) -> Value {
        let is_next =
            |it: &Value| text(&it["metadata"]["name"]).starts_with(prefix) && it["status"]["conditions"].is_null();
        let job = eventually(&format!("the Job {prefix}"), async || {
            self.list("jobs").await.into_iter().find(is_next).context("there is none")
        })
        .await;
        let (time, kinds) = (
            "2026-01-01T00:00:00Z",
            if succeeds { ["SuccessCriteriaMet", "Complete"] } else { ["FailureTarget", "Failed"] },
        );
        let conditions = kinds.map(|kind| json!({"type": kind, "status": "True", "message": "the test says so"}));
        let status = json!({"startTime": time, "completionTime": succeeds.then_some(time), "conditions": conditions, "ready": 0, "active": 0});
        self.patch(&format!("job/{}/status", text(&job["metadata"]["name"])), json!({"status": status})).await
    }

    /// Waits until a webhook that was just applied refuses a DELETE of `object`, without deleting it.
    pub async fn until_guarded(&self, object: &str) {
        let is_refused =
            async || self.delete_with(object, json!({"dryRun": ["All"]})).await.err().context("it is allowed");
        eventually("the webhook to take effect", is_refused).await;
    }

    pub async fn until_stale(&self, group: &str) {
        let is_stale = async || self.target.current_catalog().await?.stale.get(group).cloned().context("it is not");
        eventually("discovery to be stale", is_stale).await;
    }
}
