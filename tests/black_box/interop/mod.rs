//! Working beside Argo CD and Flux.

mod delegation;
mod take_over;
mod unsticking;
