//! Finds the admission webhook, conversion webhook or APIService that blocks a deletion because its backend is down.

use serde_json::Value;
use unmoor_kube::{Error, Path, View};
use unmoor_model::{
    GroupKind, ObjectKey,
    base::{
        json::{condition, items, text},
        kinds,
    },
    deletion::why::{Cause, guards},
    object::metadata::Live,
};

use crate::Diagnosis;

impl Diagnosis<'_> {
    /// Lists the full objects of a kind, with their keys. The list is empty if the cluster does not serve the kind.
    pub(crate) async fn all_of(&self, kind: GroupKind, namespace: &str) -> Result<Vec<(ObjectKey, Value)>, Error> {
        let Some(served) = self.target.served(&kind, None).await? else { return Ok(Vec::new()) };
        let objects = self.target.api.list(&Path::of_kind(&served, namespace), "", View::Whole).await?;
        let key =
            |object: &Value| kind.named(text(&object["metadata"]["namespace"]), text(&object["metadata"]["name"]));
        Ok(objects.into_iter().map(|object| (key(&object), object)).collect())
    }

    /// Lists each admission webhook with the key of its configuration. Configurations that cannot be listed are
    /// skipped, so their webhooks are never named as the cause.
    async fn webhooks(&self) -> Vec<(ObjectKey, Value)> {
        let mut webhooks = Vec::new();
        for kind in [kinds::MUTATING_WEBHOOKS, kinds::VALIDATING_WEBHOOKS] {
            for (key, configuration) in self.all_of(kind.into(), "").await.unwrap_or_default() {
                webhooks.extend(items(&configuration["webhooks"]).map(|webhook| (key.clone(), webhook.clone())));
            }
        }
        webhooks
    }

    /// Returns the webhook `name` as the cause, with the error `why`. Returns `None` if no such webhook is found.
    pub async fn webhook_named(&self, name: &str, why: &str) -> Option<Cause> {
        let (configuration, _) = self.webhooks().await.into_iter().find(|(_, webhook)| webhook["name"] == name)?;
        Some(Cause::Webhook { configuration, name: name.to_owned(), why: why.to_owned() })
    }

    /// Finds a webhook that must allow `operation` on this object, and whose Service cannot answer.
    pub(crate) async fn dead_webhook(&self, key: &ObjectKey, live: &Live, operation: &str) -> Option<Cause> {
        let served = self
            .target
            .served(&key.group_kind(), None)
            .await
            .ok()
            .flatten()
            .filter(|_| !key.is_webhook_configuration())?;
        let namespace = match key.namespace.as_str() {
            "" => key.is(kinds::NAMESPACE).then(|| live.clone()),
            name => self.target.observe(&GroupKind::from(kinds::NAMESPACE).named("", name)).await.known().ok()?,
        };
        for (configuration, webhook) in self.webhooks().await {
            if guards(&webhook, operation, &served, &live.labels, namespace.as_ref().map(|it| &it.labels))
                && let Some(why) = self.outage(&webhook["clientConfig"]["service"]).await
            {
                return Some(Cause::Webhook { configuration, name: text(&webhook["name"]).to_owned(), why });
            }
        }
        None
    }

    /// Returns why the Service in `reference` cannot answer. Returns `None` if it can, or if that is unknown.
    async fn outage(&self, reference: &Value) -> Option<String> {
        let service = ObjectKey::new("", "Service", reference["namespace"].as_str()?, reference["name"].as_str()?);
        match self.target.read(&service, View::Whole).await.known().ok()? {
            None => return Some(format!("{service} does not exist")),
            Some(found) if found["spec"]["type"] == "ExternalName" => return None,
            Some(_) => {}
        }
        let slices = self.all_of(GroupKind::new("discovery.k8s.io", "EndpointSlice"), &service.namespace).await.ok()?;
        let mut endpoints = (slices.iter().map(|(_, slice)| slice))
            .filter(|slice| slice["metadata"]["labels"]["kubernetes.io/service-name"] == service.name)
            .flat_map(|slice| items(&slice["endpoints"]));
        (!endpoints.any(|it| it["conditions"]["ready"] != false)).then(|| format!("{service} has no ready endpoint"))
    }

    /// Finds the cause of the error `why`, which came from reading `object` or from listing its contents.
    pub(crate) async fn unreadable(&self, object: ObjectKey, why: String) -> Cause {
        for (key, service) in self.all_of(kinds::API_SERVICE.into(), "").await.unwrap_or_default() {
            let outage = condition(&service, "Available").filter(|available| available["status"] != "True");
            if let Some(outage) = outage.filter(|_| why.contains(&key.name) || service["spec"]["group"] == object.group)
            {
                return Cause::ApiService { name: key.name, why: text(&outage["message"]).to_owned() };
            }
        }
        let converting = why.split_once("conversion webhook for ").and_then(|(_, rest)| {
            let (group, rest) = rest.split_once('/')?;
            Some(GroupKind::new(group, rest.split_once("Kind=")?.1.split(' ').next()?))
        });
        if let Some(kind) = converting
            && let Ok(Some(served)) = self.target.served(&kind, None).await
        {
            return Cause::Conversion { crd: format!("{}.{}", served.plural, kind.group), why };
        }
        Cause::Unreadable { object, why }
    }
}
