use std::sync::Arc;

use serde_json::{Value, json};

use super::*;
use crate::{
    api::{NotifierType, Secret},
    fixtures::*,
};

/// A Notifier that was created at time 10, with its marks.
struct Channel(Notifier, Marks);

impl Channel {
    fn new(mut spec: Value) -> Self {
        (spec["type"], spec["secretRef"]) = (json!("webhook"), json!({"name": "hook"}));
        let notifier = json!({"metadata": {"name": "n", "uid": "n", "creationTimestamp": at(10)}, "spec": spec});
        Self(serde_json::from_value(notifier).unwrap(), Marks::new())
    }

    fn due(&self, applications: &[Application]) -> Vec<Delivery> {
        let hub = Scope { applications: applications.iter().cloned().map(Arc::new).collect(), ..Scope::default() };
        deliveries(&self.0, &hub.selected_by(&self.0.spec.validate().unwrap()), &self.1, at(20))
    }

    /// Delivers everything, and passes each mark through its stored form.
    fn deliver(&mut self, applications: &[Application]) -> Vec<Message> {
        let mut sent = Vec::new();
        while let Some(Delivery { key, message, after, .. }) = self.due(applications).pop() {
            sent.extend(message);
            self.1.remove(&key);
            self.1.extend(after.map(|mark| Mark::parse(&mark.entry(&key)).unwrap()));
        }
        sent
    }

    fn events(&mut self, applications: &[Application]) -> String {
        Vec::from_iter(self.deliver(applications).iter().map(|message| message.event.to_string())).join(" ")
    }
}

fn shop(status: Value) -> Application {
    let mut shop = synced_at("shop", "abc1", status);
    shop.metadata.uid = Some("first".into());
    shop
}

fn redeployed() -> Application {
    shop(json!({"running": {"sync": 2, "lastHealthySync": 2, "since": at(15)}}))
}

fn failing(phase: &str, reason: Reason) -> Application {
    reporting(shop(json!({"operation": {"phase": phase, "revision": "abc2"}})), reason)
}

#[test]
fn the_life_of_an_application_is_told_once_and_its_past_is_not() {
    let mut channel = Channel::new(json!({}));
    for (applications, expected) in [
        (vec![shop(json!({}))], ""),
        (vec![failing("Retrying", Reason::ApplyFailed)], "Stalled"),
        (vec![failing("Running", Reason::Syncing)], ""),
        (vec![failing("Failed", Reason::SyncFailed)], ""),
        (vec![reporting(redeployed(), Reason::Pruning)], ""),
        (vec![redeployed()], "Recovered Deployed"),
        (vec![redeployed()], ""),
        (vec![], "Deleted"),
    ] {
        assert_eq!(channel.events(&applications), expected);
    }
    assert_eq!(channel.1, Marks::new());
}

#[test]
fn a_message_keeps_its_id_until_it_is_delivered_and_a_problem_that_returns_gets_a_new_one() {
    let (mut channel, broken) = (Channel::new(json!({})), [failing("Failed", Reason::SyncFailed)]);
    let unsent = channel.due(&broken).remove(0).message.unwrap().id;
    assert_eq!(channel.deliver(&broken)[0].id, unsent);
    channel.deliver(&[shop(json!({}))]);
    assert_ne!(channel.deliver(&broken)[0].id, unsent);
}

#[test]
fn another_commit_to_a_shared_repository_does_not_repeat_a_problem() {
    let degraded = |commit| reporting(shop(json!({"sync": {"revision": commit}})), Reason::Degraded);
    let mut channel = Channel::new(json!({}));
    assert_eq!([channel.events(&[degraded("abc1")]), channel.events(&[degraded("abc3")])], ["Degraded", ""]);
}

#[test]
fn an_application_that_is_replaced_was_deleted_and_one_that_leaves_the_selector_was_not() {
    let labelled = |uid: &str, team: &str| {
        let mut application = redeployed();
        application.metadata.uid = Some(uid.into());
        application.metadata.labels = Some([("team".into(), team.into())].into());
        [application]
    };
    let mut channel = Channel::new(json!({"selector": {"matchLabels": {"team": "a"}}, "events": ["Deleted"]}));
    let told =
        [("first", "a"), ("second", "a"), ("second", "b")].map(|(uid, team)| channel.events(&labelled(uid, team)));
    assert_eq!(told, ["", "Deleted", ""]);
}

fn requests(kind: NotifierType, url: &str, repo_url: &str, text: &str) -> Vec<Request> {
    let data = [("url", url), ("token", "t\n"), ("signingKey", "key")];
    let data = data.map(|(key, value)| (key.to_owned(), k8s_openapi::ByteString(value.into())));
    let mut application = failing("Failed", Reason::SyncFailed);
    application.spec.source.repo_url = repo_url.to_owned();
    let message = Message { text: text.to_owned(), ..Channel::new(json!({})).deliver(&[application]).remove(0) };
    Receiver::new(kind, &Secret { data: Some(data.into()), ..Secret::default() }).unwrap().requests(&message)
}

#[test]
fn a_message_cannot_mention_anyone_or_hide_a_link() {
    let body =
        |kind| requests(kind, "https://example.com/hook", "git://host/a", "<!channel> [a](https://b) &").remove(0).body;
    assert!(body(NotifierType::Slack).contains("&lt;!channel&gt; [a](https://b) &amp;"));
    assert!(body(NotifierType::Slack).contains(r#""mrkdwn":false"#));
    assert!(body(NotifierType::Teams).contains("TextRun") && !body(NotifierType::Teams).contains(r#""TextBlock""#));
}

#[test]
fn a_commit_status_goes_only_to_the_host_of_the_repository() {
    use NotifierType::{GitHub, GitLab};
    for (kind, api, repository, expected) in [
        (GitHub, "https://api.github.com", "git@github.com:a/b.git", "https://api.github.com/repos/a/b/statuses/abc2"),
        (
            GitHub,
            "https://git.example/api/v3/",
            "https://git.example/a/b",
            "https://git.example/api/v3/repos/a/b/statuses/abc2",
        ),
        (
            GitLab,
            "https://gitlab.com",
            "https://gitlab.com/a/b/c.git",
            "https://gitlab.com/api/v4/projects/a%2Fb%2Fc/statuses/abc2",
        ),
        (GitHub, "https://api.github.com", "https://gitlab.com/a/b", ""),
        (GitHub, "https://api.github.com", "https://github.com/a/../../user", ""),
    ] {
        let sent = requests(kind, api, repository, &"🔥é".repeat(200)).pop();
        assert_eq!(sent.as_ref().map_or("", |request| &request.url), expected);
        for request in sent.into_iter() {
            let body: Value = serde_json::from_str(&request.body).unwrap();
            assert!(body["description"].as_str().unwrap().chars().count() <= 140);
            assert!(request.headers.contains(&("authorization", "Bearer t".to_owned())));
        }
    }
}
