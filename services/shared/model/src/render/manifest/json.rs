//! Parses a file that holds one or more JSON values.

use serde_json::Value;

use super::{MAX_DEPTH, MAX_NODES, ManifestError, scalar};

/// Returns each top-level value, with the line on which it begins.
pub(super) fn documents(text: &str) -> Result<Vec<(usize, Value)>, ManifestError> {
    measure(text)?;
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<Value>();
    let (mut values, mut line, mut counted) = (Vec::new(), 1, 0);
    loop {
        let start = text.len() - text[stream.byte_offset()..].trim_start().len();
        line += text[counted..start].matches('\n').count();
        counted = start;
        let Some(value) = stream.next() else { return Ok(values) };
        let mut value = value.map_err(|error| ManifestError::new(error.line(), error))?;
        make_whole(&mut value);
        values.push((line, value));
    }
}

/// Checks the limits before parsing, because the parsed values can take a hundred times more memory than the text.
fn measure(text: &str) -> Result<(), ManifestError> {
    let (mut line, mut depth, mut nodes, mut is_quoted) = (1, 0_usize, 0, false);
    let mut bytes = text.bytes();
    while let Some(byte) = bytes.next() {
        match byte {
            b'\n' => line += 1,
            b'"' => is_quoted = !is_quoted,
            b'\\' => _ = bytes.next(),
            _ if is_quoted => {}
            b'{' | b'[' => (depth, nodes) = (depth + 1, nodes + 1),
            b'}' | b']' => depth = depth.saturating_sub(1),
            b',' | b':' => nodes += 1,
            _ => nodes += usize::from(depth == 0),
        }
        if depth > MAX_DEPTH {
            return Err(ManifestError::too_deep(line));
        }
        if nodes > MAX_NODES {
            return Err(ManifestError::past_limit(
                line,
                format!("the file exceeds the limit of {MAX_NODES} keys and values"),
            ));
        }
    }
    Ok(())
}

fn make_whole(value: &mut Value) {
    match value {
        Value::Number(number) if number.is_f64() => *value = scalar::fraction(number.as_f64().unwrap_or_default()),
        Value::Array(items) => items.iter_mut().for_each(make_whole),
        Value::Object(fields) => fields.values_mut().for_each(make_whole),
        _ => {}
    }
}
