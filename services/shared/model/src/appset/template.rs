//! Puts values into a template's keys and texts, one at a time. Nothing is parsed afterwards, so a value stays a value.

use std::{cell::RefCell, collections::HashMap, fmt, sync::LazyLock};

use gotmpl::{MissingKey, Template, TemplateError};
use regex::Regex;
use serde_json::Value;

use super::{functions, parameters::Parameters};
use crate::api::ApplicationSetSpec;

const MAX_TEXT_BYTES: usize = 256 << 10;
const MAX_TEMPLATE_BYTES: usize = 1 << 20;
const MAX_LOOP_TURNS: u64 = 1_000;

/// Templates that call one another can take for ever.
static CALL: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"\{\{-?\s*(define|template|block)\b").ok());

pub struct Templates {
    /// `None` for plain templates.
    go: Option<MissingKey>,
    parsed: RefCell<HashMap<String, Template>>,
}

struct Bounded(String);

impl fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0 += text;
        if self.0.len() > MAX_TEXT_BYTES { Err(fmt::Error) } else { Ok(()) }
    }
}

impl Templates {
    pub fn new(spec: &ApplicationSetSpec) -> Result<Self, String> {
        let mut missing_key = MissingKey::Invalid;
        for option in &spec.go_template_options {
            missing_key = match option.as_str() {
                "missingkey=error" => MissingKey::Error,
                "missingkey=zero" => MissingKey::ZeroValue,
                "missingkey=default" | "missingkey=invalid" => MissingKey::Invalid,
                _ => return Err(format!("spec.goTemplateOptions: {option:?} is not supported")),
            };
        }
        Ok(Self { go: spec.go_template.then_some(missing_key), parsed: RefCell::default() })
    }

    pub fn is_go(&self) -> bool {
        self.go.is_some()
    }

    pub fn fill(&self, template: &Value, parameters: &Parameters) -> Result<Value, String> {
        let (data, mut bytes) = (gotmpl::to_value(&parameters.values).map_err(|error| error.to_string())?, 0);
        walk(template, &mut |text| {
            let mut filled = Bounded(String::new());
            let done = match self.go {
                _ if !text.contains("{{") => return Ok(text.to_owned()),
                Some(missing_key) => self.execute(text, missing_key, &data, &mut filled),
                None => substitute(text, parameters, &mut filled).map_err(|error| error.to_string()),
            };
            bytes += filled.0.len();
            if filled.0.len() > MAX_TEXT_BYTES {
                return Err(format!("a text passes the limit of {} KiB", MAX_TEXT_BYTES >> 10));
            }
            if bytes > MAX_TEMPLATE_BYTES {
                return Err(format!("one Application's texts pass the limit of {} MiB", MAX_TEMPLATE_BYTES >> 20));
            }
            done.map(|()| filled.0)
        })
    }

    fn execute(
        &self,
        text: &str,
        missing_key: MissingKey,
        data: &gotmpl::Value,
        into: &mut Bounded,
    ) -> Result<(), String> {
        let mut parsed = self.parsed.borrow_mut();
        if !parsed.contains_key(text) {
            if let Some(call) = CALL.as_ref().and_then(|it| it.captures(text)) {
                return Err(format!("the action {} is not supported", &call[1]));
            }
            let template =
                Template::new("field").funcs(functions::all()).missing_key(missing_key).max_range_iters(MAX_LOOP_TURNS);
            parsed.insert(text.to_owned(), template.parse(text).map_err(|error| error.to_string())?);
        }
        parsed[text].execute_fmt(into, data).map_err(|error| match error {
            TemplateError::RangeIterLimit => format!("the loops of one text pass the limit of {MAX_LOOP_TURNS} turns"),
            error => error.to_string(),
        })
    }
}

fn walk(template: &Value, fill: &mut dyn FnMut(&str) -> Result<String, String>) -> Result<Value, String> {
    match template {
        Value::String(text) => fill(text).map(Value::String),
        Value::Array(items) => items.iter().map(|item| walk(item, fill)).collect(),
        Value::Object(fields) => fields.iter().map(|(key, value)| Ok((fill(key)?, walk(value, fill)?))).collect(),
        scalar => Ok(scalar.clone()),
    }
}

/// As in Argo CD, a name without a value stays as it is: it may be meant for a chart.
fn substitute(mut text: &str, parameters: &Parameters, into: &mut impl fmt::Write) -> fmt::Result {
    while let Some((before, (name, after))) =
        text.split_once("{{").and_then(|(before, rest)| Some((before, rest.split_once("}}")?)))
    {
        match parameters.values.get(name.trim()).and_then(Value::as_str) {
            Some(value) => write!(into, "{before}{value}")?,
            None => write!(into, "{before}{{{{{name}}}}}")?,
        }
        text = after;
    }
    into.write_str(text)
}
