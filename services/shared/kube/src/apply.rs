//! Makes an object match a manifest by server-side apply. Where server-side apply alone cannot remove an old field, a
//! three-way merge is written first.

use kube::core::Status;
use serde_json::Value;
use unmoor_model::sync::apply::{Cause, ThreeWayMerge, explain_unreadable, replacement_patch};

use crate::{Api, Error, Patch, Path};

/// How often a rejected apply (422) is merged again and retried. The server usually names all invalid fields at once,
/// so more rounds would not help.
const COLLISION_ROUNDS: usize = 3;

/// Whether an apply is real or a dry run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Store,
    /// Nothing is stored, and the reply is what the object would become.
    DryRun,
}

/// A request to apply one manifest.
pub struct Apply<'a> {
    pub path: &'a Path,
    /// The manifest, with its marks and preconditions.
    pub body: &'a Value,
    /// The object as it was read at the manifest's API version. `None` if it is to be created.
    pub live: Option<&'a Value>,
    /// The manifest that was applied before, or null if it is not needed or not known.
    pub previous: &'a Value,
    pub mode: Mode,
}

impl Apply<'_> {
    /// Applies the manifest, and returns the resulting object.
    pub async fn send(&self, api: &Api) -> Result<Value, Error> {
        let Some(live) = self.live else { return self.server_side(api, self.body, self.mode).await };
        let merge =
            |causes: &[Cause]| ThreeWayMerge { live, wanted: self.body, previous: self.previous, causes }.result();

        let mut causes = Vec::new();
        let mut merged = merge(&[]);
        let mut rounds = 0;
        loop {
            let reply = match &merged {
                None => self.server_side(api, self.body, self.mode).await,
                Some(merged) => self.replace_and_apply(api, live, merged).await,
            };
            let error = match reply {
                Err(error) if error.code() == Some(422) && rounds < COLLISION_ROUNDS => error,
                reply => return reply,
            };

            causes.extend(error.causes().filter_map(|(field, message)| Cause::new(field, message)));
            let next = merge(&causes);
            if next == merged {
                return Err(error);
            }
            merged = next;
            rounds += 1;
        }
    }

    async fn server_side(&self, api: &Api, body: &Value, mode: Mode) -> Result<Value, Error> {
        let patch = if mode == Mode::Store { Patch::Apply } else { Patch::DryRunApply };
        api.patch(self.path, patch, body).await.map_err(|error| match &error {
            // The server answers 500 to a manifest that it cannot parse. Nothing was written, so report a 400.
            Error::Status(status) if status.code == 500 => {
                explain_unreadable(&status.message, body).map_or(error, refusal)
            }
            _ => error,
        })
    }

    /// Writes the merged object, and then applies the manifest. A crash between the two writes is harmless: the first
    /// write has already removed the old fields, so a later apply finishes the job.
    async fn replace_and_apply(&self, api: &Api, live: &Value, merged: &Value) -> Result<Value, Error> {
        let patch = if self.mode == Mode::Store { Patch::Replace } else { Patch::DryRunReplace };
        let replaced = match api.patch(self.path, patch, &replacement_patch(live, merged)).await {
            // This error quotes the whole object, including a Secret's values, so it must not be shown. A dry-run apply
            // reports the same mistake and names only the field.
            Err(error) if error.causes().any(|(field, _)| field == "patch") => {
                self.server_side(api, self.body, Mode::DryRun).await?;
                return Err(refusal("the cluster cannot parse the manifest; check the types of its fields".into()));
            }
            reply => reply?,
        };
        if self.mode == Mode::DryRun {
            return Ok(replaced);
        }

        let mut body = self.body.clone();
        if let Some(version) = body.pointer_mut("/metadata/resourceVersion") {
            version.clone_from(&replaced["metadata"]["resourceVersion"]);
        }
        self.server_side(api, &body, Mode::Store).await
    }
}

fn refusal(message: String) -> Error {
    Error::Status(Status::failure(&message, "BadRequest").with_code(400).boxed())
}
