//! What was released keeps working, and what it stored still opens. `deploy/last-release` names the commit.

mod interfaces;
mod upgrade;
