//! Guard 7: describes what a pass of the pruner did to each object, or would do, and why.

use std::fmt;

use crate::{
    ObjectKey, Problem, Reason, Uid,
    api::{Entry, Hook},
    base::{
        data::{data_among, including},
        text::{counted, some_of},
    },
    deletion::plan::{Fate, Hold, Verdict},
};

/// The result for one object. The order matters: the most serious obstacle comes first, and every variant before
/// `Deleted` is unfinished.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outcome {
    Failed,
    /// The deletion waits until a user runs `unmoor app approve`.
    NeedsApproval,
    /// Another Application has not rendered the commit, and may want the object. An approval can also end this wait.
    AwaitsClaims,
    /// The object is terminating.
    MarkedForDeletion,
    Waiting,
    /// The object is a delete hook that has yet to run.
    Hook,
    /// The object will be deleted when the earlier steps are done.
    Queued,
    Deleted,
    Kept,
    HandedOver,
    /// The object no longer existed, or no longer belonged to this Application.
    Gone,
}

impl Outcome {
    /// Whether work on the object is unfinished.
    pub fn is_pending(self) -> bool {
        self < Self::Deleted
    }

    pub fn awaits_approval(self) -> bool {
        matches!(self, Self::NeedsApproval | Self::AwaitsClaims)
    }

    /// Returns the reason for a Kubernetes Event, or `None` if this outcome gets no Event.
    pub fn event_reason(self) -> Option<&'static str> {
        match self {
            Self::Failed => Some("DeleteFailed"),
            Self::MarkedForDeletion => Some("MarkedForDeletion"),
            Self::Deleted => Some("Deleted"),
            Self::Kept => Some("Kept"),
            Self::HandedOver => Some("HandedOver"),
            Self::Gone => Some("Gone"),
            Self::NeedsApproval | Self::AwaitsClaims | Self::Waiting | Self::Hook | Self::Queued => None,
        }
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Failed => "failed",
            Self::NeedsApproval => "needs approval",
            Self::AwaitsClaims => "awaits claims",
            Self::MarkedForDeletion => "marked for deletion",
            Self::Waiting => "waiting",
            Self::Hook => "runs",
            Self::Queued => "queued",
            Self::Deleted => "deleted",
            Self::Kept => "kept",
            Self::HandedOver => "handed over",
            Self::Gone => "gone",
        })
    }
}

/// One line of a report or a preview.
#[derive(Clone, Debug, PartialEq)]
pub struct Line {
    pub key: ObjectKey,
    pub uid: Option<Uid>,
    pub outcome: Outcome,
    pub reason: String,
}

impl Line {
    pub fn new(entry: &Entry, outcome: Outcome, reason: impl Into<String>) -> Self {
        Self { key: entry.key.clone(), uid: entry.uid.clone(), outcome, reason: reason.into() }
    }
}

impl From<&Hook> for Line {
    fn from(hook: &Hook) -> Self {
        Self {
            key: hook.key.clone(),
            uid: None,
            outcome: Outcome::Hook,
            reason: format!("it is a {} hook", hook.phase),
        }
    }
}

impl From<&Verdict<'_>> for Line {
    /// Builds the line for a verdict, assuming that its write succeeds.
    fn from(verdict: &Verdict) -> Self {
        let outcome = match verdict.fate {
            Fate::Delete => Outcome::Deleted,
            Fate::Keep | Fate::Retain => Outcome::Kept,
            Fate::HandOver(_) => Outcome::HandedOver,
            Fate::Gone if verdict.entry.deleting => Outcome::Deleted,
            Fate::Gone => Outcome::Gone,
            Fate::Wait(Hold::Approval) => Outcome::NeedsApproval,
            Fate::Wait(Hold::Claims) => Outcome::AwaitsClaims,
            Fate::Wait(Hold::Terminating) => Outcome::MarkedForDeletion,
            Fate::Wait(Hold::Turn | Hold::Neighbours) => Outcome::Queued,
            Fate::Wait(Hold::Unknown | Hold::Teardown | Hold::Contents) => Outcome::Waiting,
        };
        Self::new(verdict.entry, outcome, &verdict.reason)
    }
}

/// Summarises the most serious obstacle in a report, or returns `None` if the deletion is finished. `under_way` is the
/// reason to use if nothing has failed and nothing is over the budget.
pub fn obstacle(lines: &[Line], under_way: Reason) -> Option<Problem> {
    let worst = lines.iter().map(|line| line.outcome).min().filter(|outcome| outcome.is_pending())?;
    let blocking: Vec<_> = lines.iter().filter(|line| line.outcome == worst).collect();
    let why = if blocking.iter().all(|line| line.reason == blocking[0].reason) {
        format!("{}: {}", some_of(blocking.iter().map(|line| &line.key), ", "), blocking[0].reason)
    } else {
        some_of(blocking.iter().map(|line| format!("{}: {}", line.key, line.reason)), "; ")
    };
    let reason = match worst {
        Outcome::Failed => Reason::DeleteFailed,
        Outcome::NeedsApproval => Reason::ApprovalRequired,
        _ => under_way,
    };
    let left: Vec<_> = lines.iter().filter(|line| line.outcome.is_pending()).map(|line| &line.key).collect();
    // The reason of a prune that waits for approval names its data itself.
    let data = if worst == Outcome::NeedsApproval { Vec::new() } else { data_among(left.iter().copied()) };
    Some(reason.because(format!("{} left{}; {why}", counted(left.len(), "object"), including(&data))))
}
