//! The health of an object or an Application, in Argo CD's words.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::text::clipped;

/// From best to worst, as Argo CD ranks them.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::Display,
    strum::EnumString,
    strum::VariantArray,
)]
pub enum HealthState {
    Healthy,
    Suspended,
    Progressing,
    Missing,
    Degraded,
    #[default]
    Unknown,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Health {
    #[serde(default)]
    pub status: HealthState,
    /// What keeps it from being Healthy.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
}

impl HealthState {
    pub fn parse(text: &str) -> Self {
        text.parse().unwrap_or_default()
    }

    pub fn because(self, message: impl AsRef<str>) -> Health {
        Health { status: self, message: clipped(message.as_ref(), 300) }
    }
}
