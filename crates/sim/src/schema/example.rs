//! A small value that fits a schema. Patterns and negations are not honoured.

use serde_json::{Map, Value, json};

use super::{requires, resolve};
use crate::json::Json;

const MAX_DEPTH: usize = 32;
/// Bounds the work on schemas whose smallest value is huge.
const MAX_VALUES: usize = 10_000;
const MAX_CHARACTERS: u64 = 1000;

pub(crate) fn example(schema: &Value) -> Value {
    Maker { root: schema, room: MAX_VALUES }.make(schema, 0)
}

struct Maker<'a> {
    root: &'a Value,
    room: usize,
}

/// A count, which Google's schemas may write as a string.
fn count(value: &Value) -> Option<u64> {
    value.as_u64().or_else(|| value.text().parse().ok())
}

impl Maker<'_> {
    fn make(&mut self, schema: &Value, depth: usize) -> Value {
        if depth > MAX_DEPTH || self.room == 0 {
            return Value::Null;
        }
        self.room -= 1;
        // Deep down, the emptiest choice ends a recursive schema.
        let winding_down = depth > 6;
        if let Some(target) = resolve(self.root, schema) {
            return self.make(target, depth + 1);
        }
        if let Some(constant) = schema.get("const").or(schema["enum"].get(0)) {
            return constant.clone();
        }
        let kinds: Vec<String> =
            schema["type"].strings().iter().map(|kind| kind.to_ascii_lowercase()).collect();
        let kind = kinds.iter().find(|kind| *kind != "null").or(kinds.first()).map(String::as_str);
        let choices = schema.get("anyOf").unwrap_or(&schema["oneOf"]).items();
        let choice =
            choices.iter().find(|choice| (choice["type"] == "null") == winding_down).or(choices.first());
        let mut value = match kind {
            Some("object") => self.object(schema, depth),
            None if schema["properties"].given() => self.object(schema, depth),
            Some("array") => self.array(schema, depth, winding_down),
            Some("integer") => number(schema, true),
            Some("number") => number(schema, false),
            Some("boolean") => json!(true),
            Some("null") => Value::Null,
            _ => string(schema),
        };
        for part in schema["allOf"].items().iter().chain(choice) {
            match (&mut value, self.make(part, depth + 1)) {
                (Value::Object(members), Value::Object(more)) => {
                    more.into_iter().for_each(|(name, member)| {
                        members.entry(name).or_insert(member);
                    })
                }
                (Value::Object(_), _) => {}
                (_, other) => value = other,
            }
        }
        value
    }

    /// The required properties, or at the top all of them if none is required.
    fn object(&mut self, schema: &Value, depth: usize) -> Value {
        let all = depth == 0 && schema["required"].items().is_empty();
        let mut members = Map::new();
        for (name, property) in schema["properties"].as_object().into_iter().flatten() {
            if all || requires(schema, name) {
                members.insert(name.clone(), self.make(property, depth + 1));
            }
        }
        for name in schema["required"].strings() {
            members.entry(name).or_insert_with(|| self.make(&schema["additionalProperties"], depth + 1));
        }
        Value::Object(members)
    }

    fn array(&mut self, schema: &Value, depth: usize, winding_down: bool) -> Value {
        let leading = schema["prefixItems"].items();
        let wanted =
            count(&schema["minItems"]).unwrap_or(0).max(leading.len() as u64).max((!winding_down).into());
        let length =
            wanted.min(count(&schema["maxItems"]).unwrap_or(u64::MAX)).min(self.room as u64) as usize;
        (0..length)
            .map(|index| self.make(leading.get(index).unwrap_or(&schema["items"]), depth + 1))
            .collect()
    }
}

fn number(schema: &Value, whole: bool) -> Value {
    let bound = |keyword: &str| schema[keyword].as_f64();
    let (above, below) = (bound("exclusiveMinimum"), bound("exclusiveMaximum"));
    let least = bound("minimum").into_iter().chain(above).fold(f64::MIN, f64::max);
    let most = bound("maximum").into_iter().chain(below).fold(f64::MAX, f64::min);
    let step = bound("multipleOf").unwrap_or(1.0);
    let (low, high) = ((least / step).ceil() * step, (most / step).floor() * step);
    let fits = |n: &f64| (least..=most).contains(n) && Some(*n) != above && Some(*n) != below;
    let near = [step, low, low + step, high, high - step].into_iter().filter(|n| n.abs() < 1e15).find(fits);
    let number = near.unwrap_or(least / 2.0 + most / 2.0);
    if whole || number.fract() == 0.0 { json!(number as i64) } else { json!(number) }
}

fn string(schema: &Value) -> Value {
    let formatted = match schema["format"].text() {
        "date-time" => "2027-01-01T00:00:00Z",
        "date" => "2027-01-01",
        "time" => "00:00:00Z",
        "duration" => "P1D",
        "email" => "simulated@example.com",
        "hostname" => "example.com",
        "uri" => "https://example.com/simulated",
        "ipv4" => "192.0.2.1",
        "ipv6" => "2001:db8::1",
        "uuid" => "00000000-0000-4000-8000-000000000000",
        _ => "simulated",
    };
    let length = count(&schema["minLength"]).unwrap_or(0).max(formatted.len() as u64);
    let length = length.min(count(&schema["maxLength"]).unwrap_or(u64::MAX)).min(MAX_CHARACTERS);
    formatted.chars().cycle().take(length as usize).collect::<String>().into()
}
