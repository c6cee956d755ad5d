//! Reads and compares JSON.

use serde_json::Value;
use std::process::Command;
use syclscope_tests::output_of;

/// As the expected value of a key, says that the key must not be there. `null` asks for a key whose value is `null`.
pub const ABSENT: &str = "<no such key>";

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
        (Value::Object(fields), Value::Object(expected)) => {
            expected.iter().all(|(key, value)| fields.get(key).map_or(value == ABSENT, |field| has(field, value)))
        }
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

#[test]
fn a_missing_key_does_not_pass_for_null() {
    use serde_json::json;
    let (with_null, without) = (json!([{"call": null}]), json!([{}]));
    assert!(has(&with_null, &with_null) && !has(&without, &with_null));
    let absent = json!([{"call": ABSENT}]);
    assert!(has(&without, &absent) && !has(&with_null, &absent));
}
