//! Decides which messages a Notifier must send, by comparing the state of the hub with its marks of delivery.
//!
//! No event is involved, so a restart or an outage of NATS loses and repeats nothing. The caller sends a message, and
//! then stores its mark. If it dies in between, the message is sent again with the same ID.

mod marks;
mod request;
mod scope;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

pub use self::{
    marks::{Mark, MarkKey, Marks},
    request::{Receiver, Request},
    scope::Scope,
};
use crate::{
    Reason,
    api::{Application, BinItem, BinState, Commit, EventType, Notifier, Stored, SyncState, commits},
    attention::{Attention, Estate, Subject, is_well},
    base::{ids::digest, kinds},
};

/// One thing to tell.
#[derive(Clone, Debug, PartialEq)]
pub struct Message {
    /// The ID is the same each time that this message is sent.
    pub id: String,
    pub event: EventType,
    pub subject: Subject,
    pub reason: Option<Reason>,
    pub text: String,
    /// The command to run next. It is empty if there is nothing to do.
    pub command: String,
    pub project: String,
    pub cluster: String,
    pub revision: String,
    /// The commits that the message is about.
    pub commits: Vec<Commit>,
}

/// A change of one mark, and the message that must be delivered first.
#[derive(Debug, PartialEq)]
pub struct Delivery {
    pub key: MarkKey,
    pub message: Option<Message>,
    /// The mark that the decision is based on.
    pub before: Option<Mark>,
    /// `None` removes the mark.
    pub after: Option<Mark>,
}

/// Returns the next change of each mark, the most serious messages first. Call it again after storing them, because a
/// subject may have more to tell.
pub fn deliveries(notifier: &Notifier, scope: &Scope, marks: &Marks, now: Timestamp) -> Vec<Delivery> {
    let Scope { applications, sets, clusters, inventories, .. } = scope;
    let attention = Estate { applications, sets, clusters, inventories, now }.attention();
    let planner = Planner {
        notifier,
        scope,
        problems: attention.into_iter().map(|attention| (attention.subject.clone(), attention)).collect(),
        applications: applications.iter().map(|it| (Subject::Application(it.reference()), &**it)).collect(),
        volumes: scope.bin.iter().filter(|it| it.spec.volume.is_some()).map(|it| (it.name(), &**it)).collect(),
    };
    let subjects = planner.problems.keys().chain(planner.applications.keys()).cloned().map(MarkKey::Subject);
    let volumes = planner.volumes.keys().map(|name| MarkKey::Volume((*name).to_owned()));
    let keys: BTreeSet<_> = subjects.chain(volumes).chain(marks.keys().cloned()).collect();

    let decide = |key: MarkKey| {
        let before = marks.get(&key).cloned();
        let (message, after) = match &key {
            MarkKey::Subject(subject) => planner.about_subject(subject, before.as_ref()),
            MarkKey::Volume(name) => planner.about_volume(name, before.as_ref()),
        };
        let message = message.filter(|message| notifier.spec.reports(message.event));
        (after != before).then_some(Delivery { key, message, before, after })
    };
    let mut deliveries: Vec<_> = keys.into_iter().filter_map(decide).collect();
    deliveries.sort_by_key(|delivery| delivery.message.as_ref().map(|message| message.event));
    deliveries
}

struct Planner<'a> {
    notifier: &'a Notifier,
    scope: &'a Scope,
    problems: BTreeMap<Subject, Attention>,
    applications: BTreeMap<Subject, &'a Application>,
    /// The volumes in the bin, by the name of their BinItem.
    volumes: BTreeMap<&'a str, &'a BinItem>,
}

type Step = (Option<Message>, Option<Mark>);

impl Planner<'_> {
    fn about_subject(&self, subject: &Subject, before: Option<&Mark>) -> Step {
        let application = self.applications.get(subject).copied();
        let mut mark = before.cloned().unwrap_or_default();
        match application.map(Stored::uid) {
            // An Application of the same name has replaced the one that the mark is about.
            Some(uid) if !mark.uid.0.is_empty() && mark.uid != uid => {
                return (Some(self.deleted(subject, &mark)), None);
            }
            Some(uid) => mark.uid = uid,
            None => {}
        }

        if let Some(problem) = self.problems.get(subject) {
            let message = self.trouble(problem, application, &mark);
            let message = mark.note_trouble(&message.id).then_some(message);
            return (message, Some(mark));
        }
        if matches!(subject, Subject::Application(_)) && application.is_none() {
            return (Some(self.deleted(subject, &mark)).filter(|_| !self.scope.is_unselected(subject)), None);
        }
        if mark.is_troubled() {
            match application.map_or_else(|| self.scope.is_well(subject), |it| Some(is_well(it))) {
                None => return (None, Some(mark.after_recovery())),
                Some(true) => return (Some(self.recovered(subject, application, &mark)), Some(mark.after_recovery())),
                // A prune may still turn out to need approval, so the sync is not announced before the recovery.
                Some(false) => return (None, Some(mark)),
            }
        }
        let Some(application) = application else { return (None, Some(mark)) };
        let status = application.status.as_ref().filter(|_| !application.is_terminating());
        let running = status.and_then(|status| status.running.as_ref());
        let Some(running) = running.filter(|running| running.has_been_healthy() && running.sync != mark.deployed)
        else {
            return (None, Some(mark));
        };
        mark.deployed = running.sync;
        let message = Message {
            text: format!("revision {} is deployed and Healthy", running.revision),
            ..self
                .message(EventType::Deployed, subject, &mark, &running.sync.to_string())
                .about(application, &running.revision)
        };
        // A new Notifier does not announce what happened before it existed.
        let is_news = running.since >= self.notifier.metadata.creation_timestamp;
        (is_news.then_some(message), Some(mark))
    }

    fn about_volume(&self, name: &str, before: Option<&Mark>) -> Step {
        let Some(BinItem { spec: item, .. }) = self.volumes.get(name) else { return (None, None) };
        let (Some(volume), None, false) = (&item.volume, before, item.state == BinState::InUse) else {
            return (None, before.cloned());
        };
        let (subject, owner) = (Subject::Application(item.application.clone()), &item.application);
        let until = item.expires_at.as_ref().map(|time| format!(" until {}", time.0)).unwrap_or_default();
        let message = Message {
            text: format!(
                "{} was deleted ({}). Its volume of {} can be restored{until}",
                item.object, item.cause, volume.size
            ),
            command: format!("unmoor undo {} -n {}", owner.name, owner.namespace),
            project: item.project.clone(),
            cluster: item.cluster.name.clone(),
            ..self.message(EventType::DataDeleted, &subject, &Mark::default(), name)
        };
        let is_news = item.deleted_at >= self.notifier.metadata.creation_timestamp;
        (is_news.then_some(message), Some(Mark::default()))
    }

    /// Builds a message without text. `occasion` tells it apart from other messages of its event and subject.
    fn message(&self, event: EventType, subject: &Subject, mark: &Mark, occasion: &str) -> Message {
        let what = format!("{event} {subject} {}", mark.recoveries);
        Message {
            id: digest(&[&self.notifier.uid().0, &mark.uid.0, &what, occasion], 10),
            event,
            subject: subject.clone(),
            reason: None,
            text: String::new(),
            command: String::new(),
            project: String::new(),
            cluster: if let Subject::Cluster(name) = subject { name.clone() } else { String::new() },
            revision: String::new(),
            commits: Vec::new(),
        }
    }

    fn trouble(&self, problem: &Attention, application: Option<&Application>, mark: &Mark) -> Message {
        let status = application.and_then(|application| application.status.as_ref());
        let running = status.and_then(|status| status.running.as_ref()).map_or("", |running| &running.revision);
        // The revision in Git is not part of the ID, or each commit to a shared repository would repeat the message.
        let attempted = status.and_then(|status| status.operation.as_ref()).map_or(running, |it| &it.revision);
        let occasion = match (&problem.subject, problem.event) {
            (Subject::ApplicationSet(_), EventType::ApprovalRequired) => &problem.message,
            _ => attempted,
        };
        let mut message = self.message(problem.event, &problem.subject, mark, occasion);
        if let Some((application, status)) = application.zip(status) {
            let revision = match problem.reason {
                // The status names no commit that fails to render, so an earlier commit must not get the blame.
                _ if status.sync.status == SyncState::Unknown => "",
                Reason::RolledBack | Reason::ApprovalRequired | Reason::OwnedByAnother => &status.sync.revision,
                _ => attempted,
            };
            message = message.about(application, revision);
        }
        Message {
            reason: Some(problem.reason),
            text: problem.message.clone(),
            command: problem.command.clone(),
            ..message
        }
    }

    fn recovered(&self, subject: &Subject, application: Option<&Application>, mark: &Mark) -> Message {
        let text = "the problem is over".to_owned();
        let message = Message { text, ..self.message(EventType::Recovered, subject, mark, "") };
        let Some(application) = application else { return message };
        let running = application.status.as_ref().and_then(|status| status.running.as_ref());
        message.about(application, running.map_or("", |running| &running.revision))
    }

    fn deleted(&self, subject: &Subject, mark: &Mark) -> Message {
        let message = self.message(EventType::Deleted, subject, mark, "");
        let mut copies = self.scope.bin.iter().map(|item| &item.spec);
        let Some(copy) = copies.find(|item| item.object.is(kinds::APPLICATION) && item.uid == mark.uid) else {
            return Message { text: "the Application is gone".to_owned(), ..message };
        };
        Message {
            text: copy.cause.clone(),
            command: format!("unmoor undo {} -n {}", copy.application.name, copy.application.namespace),
            project: copy.project.clone(),
            cluster: copy.cluster.name.clone(),
            ..message
        }
    }
}

impl Message {
    fn about(self, application: &Application, revision: &str) -> Self {
        let mut commits = commits(application.spec.sources(), revision);
        commits.retain(|commit| !commit.commit.is_empty());
        let (project, cluster) = (application.spec.project.clone(), application.cluster_name().to_owned());
        Self { project, cluster, revision: revision.to_owned(), commits, ..self }
    }
}
