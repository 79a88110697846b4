//! Unmoor deploys what `kubectl apply` deploys, and a sync fails or waits for the right reasons.

mod cases;
mod fields;
mod oracle;
mod refusals;
mod waiting;
