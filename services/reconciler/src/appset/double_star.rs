//! Applications that exist only because release 0.1 let `**` in a pattern for directories match any depth.
//!
//! An upgrade must delete nothing, so the set goes on generating each of them until a person approves its deletion.

use std::sync::Arc;

use unmoor_model::{
    Problem, Reason,
    api::{Application, ApplicationSet, Stored},
    appset::{Approvals, DoubleStar, Facts, Generated},
    base::text::some_of,
};

use super::SetController;

impl SetController {
    /// Those of the set's Applications that are not in `generated`, and that the earlier matching gives.
    pub(crate) async fn generated_by_double_star(
        &self,
        set: &Arc<ApplicationSet>,
        generated: &Generated,
        existing: &[Arc<Application>],
    ) -> Result<Generated, Problem> {
        if !set.spec.has_double_star() {
            return Ok(Generated::new());
        }
        let approvals = Approvals::of(set);
        let is_dropped = |live: &&Arc<Application>| {
            !generated.contains_key(live.name())
                && set.has_generated(live)
                && !live.is_terminating()
                && !approvals.covers(&live.uid())
        };
        let dropped: Vec<_> = existing.iter().filter(is_dropped).collect();
        if dropped.is_empty() {
            return Ok(Generated::new());
        }

        match self.generate(set, Facts { double_star: DoubleStar::AnyDepth, ..Facts::default() }, false).await {
            Ok((mut earlier, _)) => Ok(dropped.iter().filter_map(|live| earlier.remove_entry(live.name())).collect()),
            // Subdirectories often share a name. With such a result the earlier matching generated nothing.
            Err(problem) if problem.reason == Reason::GeneratorFailed => Ok(Generated::new()),
            Err(problem) => Err(problem),
        }
    }
}

/// What to tell a person about such Applications.
pub fn explanation<'a>(set: &ApplicationSet, names: impl IntoIterator<Item = &'a String>) -> String {
    format!(
        "`**` in directories matches one level only, so these Applications are no longer matched: {}. To keep them, add \
         a pattern such as apps/*/*. To delete them, run `unmoor appset approve {} -n {}`",
        some_of(names, ", "),
        set.name(),
        set.namespace()
    )
}
