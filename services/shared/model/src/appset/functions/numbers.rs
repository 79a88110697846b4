//! The template functions for whole numbers.

use gotmpl::Value;

use super::{Outcome, WRONG_ARGUMENTS};

pub(super) const NAMES: &str = "add add1 atoi div int int64 max min mod mul sub";

/// As in Sprig, anything that is not a number counts as 0.
fn whole(value: &Value) -> i64 {
    match value {
        Value::Int(number) => *number,
        Value::Uint(number) => *number as i64,
        Value::Float(number) => *number as i64,
        Value::Bool(truth) => (*truth).into(),
        Value::String(text) => text.parse().unwrap_or(0),
        _ => 0,
    }
}

pub(super) fn call(name: &str, arguments: &[Value]) -> Outcome {
    let numbers: Vec<_> = arguments.iter().map(whole).collect();
    let result = match (name, numbers.as_slice()) {
        ("atoi" | "int" | "int64", [number]) => Some(*number),
        ("add1", [number]) => number.checked_add(1),
        ("add", all) => all.iter().try_fold(0_i64, |sum, number| sum.checked_add(*number)),
        ("mul", all @ [_, ..]) => all.iter().try_fold(1_i64, |product, number| product.checked_mul(*number)),
        ("sub", [left, right]) => left.checked_sub(*right),
        ("div", [left, right]) => left.checked_div(*right),
        ("mod", [left, right]) => left.checked_rem(*right),
        ("max", all @ [_, ..]) => all.iter().copied().max(),
        ("min", all @ [_, ..]) => all.iter().copied().min(),
        _ => return Err(WRONG_ARGUMENTS.into()),
    };
    result.map(Value::Int).ok_or_else(|| "the result is too large, or it divides by zero".into())
}
