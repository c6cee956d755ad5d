//! Reads and compares JSON.

use serde_json::Value;
use std::process::Command;
use syclscope_tests::output_of;

/// Asserts that `actual` has at least what the JSON that follows has. Arrays must be as long.
#[macro_export]
macro_rules! assert_has {
    ($actual:expr, $($expected:tt)+) => {
        $crate::harness::check(&$actual, &serde_json::json!($($expected)+))
    };
}

#[track_caller]
pub fn check(actual: &Value, expected: &Value) {
    assert!(has(actual, expected), "expected {expected}\nin {actual}");
}

pub fn has(actual: &Value, expected: &Value) -> bool {
    match (actual, expected) {
        (Value::Object(_), Value::Object(fields)) => fields.iter().all(|(key, value)| has(&actual[key], value)),
        (Value::Array(items), Value::Array(expected)) => {
            items.len() == expected.len() && items.iter().zip(expected).all(|(item, value)| has(item, value))
        }
        _ => actual == expected,
    }
}

/// JSON values one after another, as an array.
pub fn json_lines(text: &str) -> Value {
    serde_json::Deserializer::from_str(text).into_iter::<Value>().map(Result::unwrap).collect()
}

/// The first JSON value that a command prints. It must succeed.
#[track_caller]
pub fn json_of(command: &mut Command) -> Value {
    json_lines(&output_of(command)).get_mut(0).map(Value::take).unwrap_or_default()
}
