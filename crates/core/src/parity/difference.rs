//! What one JSON value has that another lacks, written for people.

use serde_json::Value;

/// The sample schema, which every dialect takes as it is.
pub(super) const SCHEMA: &str =
    r#"{"type":"object","properties":{"a":{"type":"string"}},"required":["a"],"additionalProperties":false}"#;

/// A `path: value` for each part of `new` that is not in `old`.
pub(super) fn between(old: &Value, new: &Value) -> Vec<String> {
    let mut parts = Vec::new();
    walk("", old, new, &mut parts);
    parts
}

fn walk(path: &str, old: &Value, new: &Value, parts: &mut Vec<String>) {
    match (old, new) {
        _ if old == new || is_vacant(new) && *new != 0 => {}
        (Value::Object(old), Value::Object(new)) => {
            for (key, value) in new {
                walk(&member(path, key), old.get(key).unwrap_or(&Value::Null), value, parts);
            }
        }
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() && are_alike(old, new) => {
            old.iter().zip(new).for_each(|(old, new)| walk(&format!("{path}[]"), old, new, parts));
        }
        (_, Value::Array(new)) if new.iter().all(Value::is_object) => {
            let added = new.iter().filter(|item| !old.as_array().is_some_and(|old| old.contains(item)));
            added.for_each(|item| walk(&format!("{path}[]"), &Value::Null, item, parts));
        }
        (_, Value::Object(new)) if new.len() == 1 => {
            new.iter().for_each(|(key, value)| walk(&member(path, key), &Value::Null, value, parts));
        }
        _ => parts.push(format!("{path}: {}", render(new))),
    }
}

/// Elements of different types are different things, not one thing that changed.
fn are_alike(old: &[Value], new: &[Value]) -> bool {
    old.iter().zip(new).all(|(old, new)| old.get("type") == new.get("type"))
}

pub(super) fn member(path: &str, key: &str) -> String {
    if path.is_empty() { key.into() } else { format!("{path}.{key}") }
}

pub(super) fn is_vacant(value: &Value) -> bool {
    value.is_null() || value == "" || value == 0 || value.as_array().is_some_and(Vec::is_empty)
}

fn render(value: &Value) -> String {
    let join = |parts: Vec<String>| parts.join(", ");
    match value {
        _ if *value.to_string() == *SCHEMA => "SCHEMA".into(),
        Value::Object(members) => {
            let said = members.iter().filter(|(_, value)| !is_vacant(value));
            format!("{{{}}}", join(said.map(|(key, value)| format!("{key}: {}", render(value))).collect()))
        }
        Value::Array(items) => format!("[{}]", join(items.iter().map(render).collect())),
        other => other.to_string(),
    }
}
