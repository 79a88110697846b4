//! Runs health scripts in Argo CD's Lua dialect. A kind without a script is judged by the model's built-in rules.

mod live;
mod script;
mod scripts;

pub use live::LiveScripts;
pub use script::Script;
pub use scripts::Scripts;
