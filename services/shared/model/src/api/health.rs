//! The health of an object or an Application. The states are the same as in Argo CD.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::text::clipped;

/// The health state. The values are ordered from best to worst, as in Argo CD.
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

/// The health of an object or an Application.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Health {
    #[serde(default)]
    pub status: HealthState,
    /// Why the state is not Healthy.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
}

impl HealthState {
    /// Parses the name of a state. Any other text gives `Unknown`.
    pub fn parse(text: &str) -> Self {
        text.parse().unwrap_or_default()
    }

    /// Pairs this state with a message, which is cut to 300 bytes.
    pub fn because(self, message: impl AsRef<str>) -> Health {
        Health { status: self, message: clipped(message.as_ref(), 300) }
    }
}
