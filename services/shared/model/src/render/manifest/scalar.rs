//! Reads YAML scalars as Kubernetes does. Its parser follows YAML 1.1, with Go's syntax for numbers.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;

/// Converts a scalar to a JSON value. `tag` is a standard YAML tag without its `!!`, such as `int`.
pub(super) fn resolve(text: &str, is_plain: bool, tag: Option<&str>) -> Result<Value, &'static str> {
    match tag {
        Some("binary") => {
            let bytes = BASE64_STANDARD
                .decode(text.replace(['\r', '\n'], ""))
                .map_err(|_| "the value has the tag !!binary, but is not base64")?;
            Ok(String::from_utf8_lossy(&bytes).into())
        }
        Some("int" | "float") => plain(text)
            .ok()
            .filter(Value::is_number)
            .ok_or("the value has the tag !!int or !!float, but is not a number"),
        Some("bool") => {
            plain(text).ok().filter(Value::is_boolean).ok_or("the value has the tag !!bool, but is not true or false")
        }
        Some("null") => Ok(Value::Null),
        None if is_plain => plain(text),
        _ => Ok(text.into()),
    }
}

fn plain(text: &str) -> Result<Value, &'static str> {
    Ok(match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => true.into(),
        "n" | "N" | "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => false.into(),
        _ if matches!(text, ".nan" | ".NaN" | ".NAN") || matches!(unsigned(text), ".inf" | ".Inf" | ".INF") => {
            return Err("Kubernetes has no infinity and no NaN; put the value in quotes");
        }
        _ if text.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c)) => {
            number(&text.replace('_', "")).unwrap_or_else(|| text.into())
        }
        _ => text.into(),
    })
}

fn unsigned(text: &str) -> &str {
    text.strip_prefix(['+', '-']).unwrap_or(text)
}

fn number(text: &str) -> Option<Value> {
    let (radix, digits) = match unsigned(text).split_at_checked(2) {
        Some(("0x" | "0X", digits)) => (16, digits),
        Some(("0b" | "0B", digits)) => (2, digits),
        Some(("0o" | "0O", digits)) => (8, digits),
        _ if unsigned(text).starts_with('0') => (8, unsigned(text)),
        _ => (10, unsigned(text)),
    };
    let whole = u64::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'));
    let whole = match whole {
        Some(size) if text.starts_with('-') => 0_i64.checked_sub_unsigned(size).map(Value::from),
        size => size.map(Value::from),
    };
    whole.or_else(|| text.parse().ok().filter(|it: &f64| it.is_finite()).map(fraction))
}

/// Converts a float, and makes an integer of it if it is whole. Go writes 1.0 as 1, so Kubernetes accepts `1.0` in an
/// integer field.
pub(super) fn fraction(number: f64) -> Value {
    if number.fract() == 0.0 && number.abs() < 9e18 { (number as i64).into() } else { number.into() }
}
