//! Reads YAML documents as `kubectl` does, one at a time, and enforces the limits on size and depth.
//!
//! The values are built from the parser's events, because Kubernetes has its own rules for scalars, keys and merges.

use std::collections::HashMap;

use serde_json::{Map, Value};
use serde_saphyr::granit_parser::{ErrorKind, Event, Parser, ScalarStyle, StrInput};

use super::{MAX_DEPTH, MAX_FILE_BYTES, MAX_NODES, ManifestError, scalar};

const MERGE_KEY: &str = "<<";

#[derive(Clone, Copy, Default)]
struct Size {
    nodes: usize,
    bytes: usize,
}

struct Anchored {
    value: Value,
    size: Size,
    height: usize,
}

pub(super) struct Documents<'a> {
    parser: Parser<'a, StrInput<'a>>,
    line: usize,
    anchors: HashMap<usize, Anchored>,
    /// The size of the current document so far, including every copy made for an anchor or alias.
    size: Size,
}

impl<'a> Documents<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { parser: Parser::new_from_str(text), line: 1, anchors: HashMap::new(), size: Size::default() }
    }

    /// Returns the next document, with the line on which it begins.
    pub fn read(&mut self) -> Result<Option<(usize, Value)>, ManifestError> {
        (self.anchors, self.size) = Default::default();
        loop {
            match self.event()? {
                Event::StreamEnd { .. } => return Ok(None),
                event if event.is_node() => return Ok(Some((self.line, self.node(event, 0)?))),
                _ => {}
            }
        }
    }

    fn event(&mut self) -> Result<Event<'a>, ManifestError> {
        loop {
            let next = self.parser.next().ok_or_else(|| ManifestError::new(self.line, "the file ends too early"))?;
            let (event, span) = next.map_err(|error| match error.kind() {
                // The parser looks ahead, so it may reach its own depth limit before `node` reaches `MAX_DEPTH`.
                ErrorKind::RecursionLimitExceeded => ManifestError::too_deep(error.marker().line()),
                _ => ManifestError::new(error.marker().line(), error.info()),
            })?;
            self.line = span.start.line();
            if event.is_node()
                || matches!(event, Event::StreamEnd { .. } | Event::SequenceEnd { .. } | Event::MappingEnd { .. })
            {
                return Ok(event);
            }
        }
    }

    fn node(&mut self, event: Event<'a>, depth: usize) -> Result<Value, ManifestError> {
        let (before, anchor) = (self.size, event.anchor_id());
        self.grow(Size { nodes: 1, bytes: event.scalar().map_or(0, |(text, _)| text.len()) })?;
        let value = match event {
            Event::Scalar { value, style, tag, .. } => {
                let tag = tag.as_ref().map(|tag| tag.suffix_in_namespace("tag:yaml.org,2002:").unwrap_or_default());
                let resolved = scalar::resolve(&value, matches!(style, ScalarStyle::Plain { .. }), tag.as_deref());
                resolved.map_err(|why| ManifestError::new(self.line, why))?
            }
            Event::Alias { anchor_id, .. } => self.alias(anchor_id, depth)?,
            _ if depth >= MAX_DEPTH => return Err(ManifestError::too_deep(self.line)),
            Event::SequenceStart { .. } => self.sequence(depth + 1)?,
            _ => self.mapping(depth + 1)?,
        };
        if let Some(anchor) = anchor {
            let size = Size { nodes: self.size.nodes - before.nodes, bytes: self.size.bytes - before.bytes };
            self.grow(size)?;
            self.anchors.insert(anchor, Anchored { value: value.clone(), size, height: height(&value) });
        }
        Ok(value)
    }

    fn alias(&mut self, anchor: usize, depth: usize) -> Result<Value, ManifestError> {
        let found = self
            .anchors
            .get(&anchor)
            .ok_or_else(|| ManifestError::new(self.line, "an alias is inside its own anchor"))?;
        if depth + found.height > MAX_DEPTH {
            return Err(ManifestError::too_deep(self.line));
        }
        let value = found.value.clone();
        self.grow(found.size).map(|()| value)
    }

    fn grow(&mut self, more: Size) -> Result<(), ManifestError> {
        self.size = Size { nodes: self.size.nodes + more.nodes, bytes: self.size.bytes + more.bytes };
        let limit = match self.size {
            Size { nodes, .. } if nodes > MAX_NODES => format!("{MAX_NODES} keys and values"),
            Size { bytes, .. } if bytes > MAX_FILE_BYTES => format!("{} MiB", MAX_FILE_BYTES >> 20),
            _ => return Ok(()),
        };
        let expanded = if self.anchors.is_empty() { "" } else { ", with its aliases expanded," };
        Err(ManifestError::past_limit(self.line, format!("the document{expanded} exceeds the limit of {limit}")))
    }

    fn sequence(&mut self, depth: usize) -> Result<Value, ManifestError> {
        let mut items = Vec::new();
        loop {
            match self.event()? {
                event if event.is_node() => items.push(self.node(event, depth)?),
                _ => return Ok(items.into()),
            }
        }
    }

    /// Reads a map. If a key is repeated, the later value wins. A merge (`<<`) also overrides the keys before it.
    fn mapping(&mut self, depth: usize) -> Result<Value, ManifestError> {
        let mut fields = Map::new();
        loop {
            let event = self.event()?;
            if !event.is_node() {
                return Ok(fields.into());
            }
            let (line, is_merge) = (self.line, matches!(event.scalar(), Some((MERGE_KEY, ScalarStyle::Plain { .. }))));
            let key = match self.node(event, depth)? {
                Value::String(key) => key,
                key @ (Value::Bool(_) | Value::Number(_)) => key.to_string(),
                _ => {
                    return Err(ManifestError::new(
                        line,
                        "a key must be text; if this is a template, it has not been rendered",
                    ));
                }
            };
            let value = self.event().and_then(|event| self.node(event, depth))?;
            if is_merge {
                merge(&mut fields, value).map_err(|why| ManifestError::new(line, why))?;
            } else if fields.insert(key.clone(), value).is_some() && depth == 1 && key == "kind" {
                // Kubernetes would silently drop the first object, and Unmoor would then prune it.
                return Err(ManifestError::new(line, "duplicate key kind; is a --- missing between two objects?"));
            }
        }
    }
}

fn merge(fields: &mut Map<String, Value>, merged: Value) -> Result<(), &'static str> {
    let maps = if let Value::Array(maps) = merged { maps } else { vec![merged] };
    for map in maps.into_iter().rev() {
        let Value::Object(map) = map else { return Err("the merge key << takes a map, or a list of maps") };
        fields.extend(map);
    }
    Ok(())
}

fn height(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(height).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(height).max().unwrap_or(0),
        _ => 0,
    }
}
