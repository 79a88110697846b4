//! Runs one health script on one object, in a new Lua state with limits on time and memory.

use std::{
    cell::Cell,
    rc::Rc,
    time::{Duration, Instant},
};

use mlua::{HookTriggers, Lua, LuaOptions, LuaSerdeExt, StdLib, VmState, chunk::ChunkMode, serde::SerializeOptions};
use serde_json::Value;
use unmoor_model::api::{Health, HealthState};

const MAX_MEMORY_BYTES: usize = 64 << 20;
/// Argo CD's limit.
const MAX_TIME: Duration = Duration::from_secs(1);
/// A script runs once for each object in a list. This stops an endless loop long before `MAX_TIME`, so that one bad
/// script does not occupy a service for minutes.
const MAX_INSTRUCTIONS: u32 = 5_000_000;
const INSTRUCTIONS_PER_CHECK: u32 = 100;

/// The source of a health script.
#[derive(Debug, PartialEq, Eq)]
pub struct Script {
    /// The file or the ConfigMap key that the script is from.
    pub origin: String,
    pub source: String,
}

impl Script {
    /// The health that the script gives this object. It is `None` if the script returns no status, and `Unknown` if the
    /// script fails.
    pub fn run(&self, object: &Value) -> Option<Health> {
        let is_exhausted = Rc::new(Cell::new(false));
        let failure = match self.evaluate(object, &is_exhausted) {
            Ok(health) => return health,
            Err(_) if is_exhausted.get() => "it ran for too long".to_owned(),
            Err(mlua::Error::MemoryError(_)) => format!("it needs more than {} MiB", MAX_MEMORY_BYTES >> 20),
            Err(error) => error.to_string().lines().next().unwrap_or_default().to_owned(),
        };
        Some(HealthState::Unknown.because(format!("the health script {} failed: {failure}", self.origin)))
    }

    fn evaluate(&self, object: &Value, is_exhausted: &Rc<Cell<bool>>) -> mlua::Result<Option<Health>> {
        let lua = sandbox(is_exhausted)?;
        let nulls_are_nil = SerializeOptions::new()
            .serialize_unit_to_null(false)
            .serialize_none_to_null(false)
            .set_array_metatable(false);
        lua.globals().set("obj", lua.to_value_with(object, nulls_are_nil)?)?;
        let result = match lua.load(&self.source).set_name("=line").set_mode(ChunkMode::Text).call(())? {
            mlua::Value::Nil => return Ok(None),
            mlua::Value::Table(result) => result,
            other => return Err(mlua::Error::runtime(format!("it returned a {}, not a table", other.type_name()))),
        };
        let Some(status) = result.raw_get::<Option<String>>("status")?.filter(|status| !status.is_empty()) else {
            return Ok(None);
        };
        let state: HealthState =
            status.parse().map_err(|_| mlua::Error::runtime(format!("{status:?} is not a health status")))?;
        let message = result.raw_get::<Option<mlua::LuaString>>("message")?;
        Ok(Some(state.because(message.map(|message| message.to_string_lossy()).unwrap_or_default())))
    }
}

/// Makes a Lua state without access to files, processes or the network. `is_exhausted` is set when time runs out.
fn sandbox(is_exhausted: &Rc<Cell<bool>>) -> mlua::Result<Lua> {
    let lua = Lua::new_with(StdLib::TABLE | StdLib::STRING | StdLib::MATH | StdLib::OS, LuaOptions::new())?;
    lua.set_memory_limit(MAX_MEMORY_BYTES)?;
    let flag = is_exhausted.clone();
    lua.load(include_str!("prelude.lua"))
        .set_name("=prelude")
        .call::<()>(lua.create_function(move |_, ()| Ok(flag.get()))?)?;

    let flag = is_exhausted.clone();
    let began = Instant::now();
    let instructions = Cell::new(0_u32);
    lua.set_hook(HookTriggers::new().every_nth_instruction(INSTRUCTIONS_PER_CHECK), move |_, _| {
        instructions.set(instructions.get().saturating_add(INSTRUCTIONS_PER_CHECK));
        flag.set(instructions.get() > MAX_INSTRUCTIONS || began.elapsed() > MAX_TIME);
        if flag.get() { Err(mlua::Error::runtime("stopped")) } else { Ok(VmState::Continue) }
    })?;
    Ok(lua)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn run(source: &str) -> Option<Health> {
        let object = json!({"spec": {"size": 3, "none": null}, "status": {"parts": [{"ok": true}, {"ok": false}]}});
        Script { origin: "test".into(), source: source.into() }.run(&object)
    }

    fn failure(source: &str) -> String {
        let health = run(source).unwrap();
        assert_eq!(health.status, HealthState::Unknown, "{source}");
        health.message
    }

    #[test]
    fn a_script_sees_the_object_as_in_argo_cd() {
        let source = r#"
            local broken = 0
            for _, part in ipairs(obj.status.parts) do
              if part.ok then goto continue end
              broken = broken + 1
              ::continue::
            end
            local words = {broken .. "/" .. table.getn(obj.status.parts), obj.spec.size, tostring(obj.spec.none)}
            return {status = "Degraded", message = require("string").upper(table.concat(words, " "))}"#;
        assert_eq!(run(source), Some(HealthState::Degraded.because("1/2 3 NIL")));
    }

    #[test]
    fn a_script_without_a_status_has_no_opinion() {
        assert_eq!([run(""), run("return {}")], [None, None]);
    }

    #[test]
    fn pairs_always_gives_the_same_order() {
        let source = r#"
            local seen = ""
            for key in pairs({"x", "y", e = 1, b = 1, d = false, a = 1, c = 1}) do seen = seen .. key end
            return {status = "Healthy", message = seen}"#;
        assert_eq!(run(source).unwrap().message, "12abcde");
    }

    #[test]
    fn a_mistake_in_a_script_is_named() {
        assert!(failure("return {status = 'Fine'}").contains("\"Fine\" is not a health status"));
        assert!(failure("return 'Healthy'").contains("returned a string"));
        assert!(failure("\nreturn obj.missing.field").contains("line:2:"));
        assert!(failure("if then").contains("line:1:"));
    }

    #[test]
    fn a_script_cannot_outlast_its_limits() {
        for endless in [
            "while true do end",
            "while true do pcall(function() while true do end end) end",
            "xpcall(error, function() while true do end end)",
        ] {
            assert!(failure(endless).ends_with("it ran for too long"), "{endless}");
        }
        assert!(failure("local text = 'x' while true do text = text .. text end").contains("64 MiB"));
        assert!(failure("setmetatable({}, {__gc = function() end})").contains("__gc"));
    }

    #[test]
    fn a_script_has_nothing_that_reaches_outside() {
        let source = r#"
            local names = {}
            for _, library in ipairs({_G, os}) do
              for name in pairs(library) do names[#names + 1] = name end
            end
            table.sort(names)
            return {status = "Healthy", message = table.concat(names, " ")}"#;
        assert_eq!(
            run(source).unwrap().message,
            "_G _VERSION assert date error getmetatable ipairs math next obj os pairs pcall print rawequal rawget rawlen \
             rawset require select setmetatable string table time tonumber tostring type unpack xpcall"
        );
    }
}
