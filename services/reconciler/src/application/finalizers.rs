//! Removes Unmoor's finalizer from an Application, for both controllers. The request uses the priority client, so it
//! never waits behind other work.

use std::sync::Arc;

use unmoor_kube::Store;
use unmoor_model::{
    Problem,
    api::{Application, Stored, TEARDOWN_FINALIZER, is_argocd_finalizer},
};
use unmoor_proto::v1::Event;
use unmoor_runtime::Runtime;

use crate::metrics::Timings;

pub struct Finalizers {
    pub runtime: Arc<Runtime>,
    pub applications: Arc<Store<Application>>,
    pub timings: Arc<Timings>,
}

impl Finalizers {
    /// Removes Unmoor's finalizer, and also Argo CD's finalizers if the Application is terminating. Does nothing if the
    /// Application was deleted after `application` was read, because an intent must then be written first.
    #[tracing::instrument(
        name = "release",
        skip_all,
        fields(application = %application.reference(), cluster = application.cluster_name())
    )]
    pub(crate) async fn remove_finalizer(
        &self,
        application: &Arc<Application>,
        why: &str,
    ) -> Result<Option<Arc<Application>>, Problem> {
        let should_remove = |it: &Application, name: &str| {
            let is_ours = name == TEARDOWN_FINALIZER || (it.is_terminating() && is_argocd_finalizer(name));
            is_ours && it.is_terminating() == application.is_terminating()
        };
        let after =
            self.applications.remove_finalizers(&self.runtime.hub.priority_client, application, should_remove).await?;
        if after.as_ref().is_none_or(|it| !it.has_finalizer(TEARDOWN_FINALIZER)) {
            tracing::info!("removed the finalizer: {why}");
            self.timings.released(application);
            let cluster = application.cluster_name();
            self.runtime.bus.publish(Event::of_application(
                "application.released",
                &application.reference(),
                cluster,
                why,
            ));
        }
        Ok(after)
    }
}
