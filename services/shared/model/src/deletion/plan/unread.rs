//! A teardown may judge an object by what the watcher has seen of it, and send its DELETE without a read.
//!
//! The DELETE names the version that the watcher saw, so it fails if the object has changed since.

use serde_json::json;

use super::asks_to_be_kept;
use crate::{
    AppRef, InstallationId, ObjectKey, Uid,
    api::Origin,
    object::{
        marks::Owner,
        metadata::{Live, Observed},
    },
};

/// The epoch in an object's marks, if that is all that a plan needs to know of the object.
pub fn plain_at_epoch(key: &ObjectKey, live: &Live) -> Option<u32> {
    let owner = Owner::of(key, live).filter(|owner| owner.origin == Origin::Created)?;
    let is_plain = !live.is_terminating()
        && asks_to_be_kept(live).is_none()
        && live.owner_references.is_empty()
        && !key.is_container()
        && !key.is_webhook_configuration();
    is_plain.then_some(owner.epoch)
}

/// What the watcher tells of an object for which [`plain_at_epoch`] gave an epoch.
pub struct Plain {
    pub key: ObjectKey,
    pub uid: Uid,
    pub resource_version: String,
    pub epoch: u32,
}

impl Plain {
    /// What stands in for a read of the object.
    pub fn observed(&self, installation: &InstallationId, application: &AppRef) -> Observed<Live> {
        let (installation, application) = (installation.clone(), application.clone());
        let mut object = json!({"metadata": {"uid": self.uid, "resourceVersion": self.resource_version}});
        Owner { installation, application, origin: Origin::Created, epoch: self.epoch, object: self.key.clone() }
            .stamp(&mut object);
        Observed::Present(object).metadata()
    }
}
