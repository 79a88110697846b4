//! Evaluates Jsonnet. A program can use any amount of time and memory, so the `unmoor` binary starts itself in the
//! sandbox to evaluate it.

use std::{io::Write, path::Path};

use anyhow::Context;
use rsjsonnet_front::Session;
use rsjsonnet_lang::{arena::Arena, program::Thunk};
use unmoor_model::{
    Problem,
    render::{manifest::SKIP_MARK, source::JsonnetRun},
};

use crate::{
    jail::Jail,
    objects::broken,
    tools::{Tools, refusal, words},
};

/// The hidden command of `unmoor` that calls [`evaluate_jsonnet`].
pub const JSONNET_COMMAND: &str = "evaluate-jsonnet";

/// These settings make the sandbox's memory limit count what the evaluation uses. Otherwise jemalloc would map new memory
/// over a reservation, which the kernel does not check against the limit. And each core of the node would add the stack
/// of a thread, which does count.
const VARIABLES: [(&str, &str); 2] =
    [("_RJEM_MALLOC_CONF", "retain:false,narenas:1,background_thread:false"), ("TOKIO_WORKER_THREADS", "1")];

impl Tools {
    pub async fn jsonnet(&self, run: &JsonnetRun, checkout: &Path) -> Result<Vec<u8>, Problem> {
        let mut jail = Jail::around(checkout, &self.disk).map_err(broken)?.required();
        jail.set(VARIABLES.map(|(name, value)| (name.to_owned(), value.to_owned())));
        let (request, _permit) = (serde_json::json!(run).to_string(), self.renderers.acquire().await);
        let output = jail.run(&self.programs.unmoor, &words([JSONNET_COMMAND]), &request, self.programs.timeout).await;
        output.map_err(|failure| refusal("jsonnet", failure, checkout))
    }
}

/// Reads a [`JsonnetRun`] from standard input, and prints the result of each program under a heading like Helm's.
pub fn evaluate_jsonnet() -> anyhow::Result<()> {
    let run: JsonnetRun = serde_json::from_reader(std::io::stdin().lock())?;
    for program in &run.programs {
        if String::from_utf8_lossy(&std::fs::read(program)?).contains(SKIP_MARK) {
            continue;
        }
        let name = program.split_once('/').map_or("", |(_, in_repository)| in_repository).escape_debug();
        let json = evaluate(&run, program).with_context(|| format!("cannot evaluate {name}"))?;
        writeln!(std::io::stdout(), "---\n# Source: {name}\n{json}")?;
    }
    Ok(())
}

/// Returns the program's result as JSON. On failure, the session has printed the error with its place.
fn evaluate(run: &JsonnetRun, program: &str) -> Option<String> {
    let arena = Arena::new();
    let mut session = Session::new(&arena);
    session.set_max_trace(4);
    run.search_path.iter().for_each(|directory| session.add_search_path(directory.into()));
    for (name, code) in &run.variables {
        let (name, value) = (session.program().intern_str(name), load(&mut session, name, code)?);
        session.program_mut().add_ext_var(name, &value);
    }
    let file = session.load_real_file(Path::new(program))?;
    let mut result = session.eval_value(&file)?;
    if result.is_function() {
        let mut arguments = Vec::new();
        for (name, code) in &run.arguments {
            arguments.push((session.program().intern_str(name), load(&mut session, name, code)?));
        }
        result = session.eval_call(&file, &[], &arguments)?;
    }
    let json = session.manifest_json(&result, false)?;
    Some(if result.is_array() { format!(r#"{{"apiVersion": "v1", "kind": "List", "items": {json}}}"#) } else { json })
}

fn load<'p>(session: &mut Session<'p>, name: &str, code: &str) -> Option<Thunk<'p>> {
    session.load_virt_file(&format!("<{name}>"), code.into())
}
