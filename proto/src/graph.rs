//! Health and ownership graphs as messages.

use unmoor_model::{
    api::{Health, HealthState},
    object::graph::{Network, Node, Summary},
};

use crate::v1;

impl From<Health> for v1::Health {
    fn from(it: Health) -> Self {
        Self { status: it.status.to_string(), state: v1::HealthState::from(it.status).into(), message: it.message }
    }
}

impl From<v1::Health> for Health {
    fn from(it: v1::Health) -> Self {
        Self { status: HealthState::parse(&it.status), message: it.message }
    }
}

impl From<&Node<'_>> for v1::Node {
    fn from(Node { summary, parents, in_cycle }: &Node) -> Self {
        let parent = |it: &&Summary| v1::Parent { object: Some((&it.key).into()), uid: it.uid.0.clone() };
        let network = |Network { labels, selector, targets, addresses, urls }| v1::Network {
            labels,
            selector,
            targets: targets.iter().map(Into::into).collect(),
            addresses,
            urls: urls.into_iter().collect(),
        };
        Self {
            object: Some((&summary.key).into()),
            uid: summary.uid.0.clone(),
            parents: parents.iter().map(parent).collect(),
            health: Some(summary.health.clone().into()),
            images: summary.images.iter().cloned().collect(),
            facts: summary.facts.iter().map(|(name, value)| ((*name).to_owned(), value.clone())).collect(),
            network: summary.network.as_deref().cloned().map(network),
            in_cycle: *in_cycle,
            applied: false,
        }
    }
}
