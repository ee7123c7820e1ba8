//! Short ways to read JSON whose shape has already been checked.

use serde_json::Value;

pub(crate) trait Json {
    /// The string, or "" for anything else.
    fn text(&self) -> &str;
    /// The array's items, or none for anything else.
    fn items(&self) -> &[Value];
    /// Present and not null.
    fn given(&self) -> bool;
    /// The strings of an array, or a lone string.
    fn strings(&self) -> Vec<String>;
    /// A string, or the `text` of each part in a list.
    fn prose(&self) -> String;
}

impl Json for Value {
    fn text(&self) -> &str {
        self.as_str().unwrap_or_default()
    }

    fn items(&self) -> &[Value] {
        self.as_array().map_or(&[], Vec::as_slice)
    }

    fn given(&self) -> bool {
        !self.is_null()
    }

    fn strings(&self) -> Vec<String> {
        self.items().iter().chain([self]).filter_map(Value::as_str).map(String::from).collect()
    }

    fn prose(&self) -> String {
        let parts = self.items().iter().map(|part| &part["text"]);
        parts.chain([self]).filter_map(Value::as_str).collect::<Vec<_>>().join(" ")
    }
}

/// Whether `word` is in a list written with spaces.
pub(crate) fn among(word: &str, words: &str) -> bool {
    words.split_ascii_whitespace().any(|listed| listed == word)
}

/// A copy of the object `base` with the members of `changes` set.
pub(crate) fn with(base: &Value, changes: Value) -> Value {
    let mut members = base.as_object().cloned().unwrap_or_default();
    if let Value::Object(changes) = changes {
        members.extend(changes);
    }
    Value::Object(members)
}

/// The object less its null members, for vendors that leave out what is unset.
pub(crate) fn sparse(mut object: Value) -> Value {
    if let Some(members) = object.as_object_mut() {
        members.retain(|_, member| member.given());
    }
    object
}

/// Roughly the bytes of memory that a value holds.
pub(crate) fn footprint(value: &Value) -> usize {
    size_of::<Value>()
        + match value {
            Value::String(text) => text.len(),
            Value::Array(items) => items.iter().map(footprint).sum(),
            Value::Object(members) => {
                members.iter().map(|(key, value)| 96 + key.len() + footprint(value)).sum()
            }
            _ => 0,
        }
}
