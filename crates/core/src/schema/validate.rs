//! Checks values against a client's schema.

use std::thread;

use jsonschema::{PatternOptions, Validator};
use serde_json::{Map, Value, json};

use crate::json::Json;

/// Patterns run in linear time. Those with lookaround, which that engine lacks, get this many steps back.
const MOST_BACKTRACKS: usize = 100_000;
/// A chain of references takes the validator quadratic time to compile.
const MOST_REFERENCES: usize = 2000;
/// Address space, of which an ordinary check touches a few pages.
const STACK_PER_SUBSCHEMA: usize = 8 << 10;
const MOST_STACK: usize = 1 << 30;
/// The most characters of a place or a reason, either of which can repeat a name that the model made up.
const MOST_QUOTED: usize = 160;

/// Why a value cannot be said to fit a schema.
#[derive(Debug, thiserror::Error)]
pub enum Misfit {
    #[error("is not JSON ({0})")]
    Syntax(serde_json::Error),
    #[error("does not fit its schema at {place}: {reason}")]
    Constraint { place: String, reason: String },
    #[error("cannot be checked, since its schema is not usable ({0}); correct the schema")]
    Uncheckable(String),
}

/// Checks each of `texts`. With none, the schema is not even compiled.
pub fn validate(schema: &Json, texts: impl IntoIterator<Item = String>) -> Result<(), Misfit> {
    let values = texts.into_iter().map(|text| serde_json::from_str(&text).map_err(Misfit::Syntax));
    let values: Vec<Value> = values.collect::<Result<_, _>>()?;
    let Some(levels) = values.iter().map(levels).max() else { return Ok(()) };
    let count = |needle: &str| memchr::memmem::find_iter(schema.bytes(), needle).count();
    if count("$ref") > MOST_REFERENCES {
        return Err(unusable(format!("it has more than {MOST_REFERENCES} references")));
    }
    // The validator recurses, and references can take it through every subschema at each level of a value.
    // A stack that overflows ends the process, so the check gets one that is large enough for that.
    let stack = (count("{") * levels + 256) * STACK_PER_SUBSCHEMA;
    if stack > MOST_STACK {
        return Err(unusable("it is too large for a value that is nested so deeply"));
    }
    thread::scope(|scope| {
        let check = thread::Builder::new().stack_size(stack).spawn_scoped(scope, || check(schema, &values));
        check.map_err(unusable)?.join().unwrap_or_else(|_| Err(unusable("the validator failed on it")))
    })
}

fn levels(value: &Value) -> usize {
    let inner =
        value.as_array().into_iter().flatten().chain(value.as_object().into_iter().flat_map(Map::values));
    1 + inner.map(levels).max().unwrap_or(0)
}

fn unusable(reason: impl ToString) -> Misfit {
    Misfit::Uncheckable(shortened(reason.to_string()))
}

fn check(schema: &Json, values: &[Value]) -> Result<(), Misfit> {
    let mut schema = serde_json::from_slice(schema.bytes()).map_err(unusable)?;
    edit_objects(&mut schema, honour_nullable);
    let validator = compile(&schema).map_err(unusable)?;
    values
        .iter()
        .find(|value| !validator.is_valid(value))
        .map_or(Ok(()), |value| Err(diagnose(schema, value)))
}

fn compile(schema: &Value) -> Result<Validator, String> {
    jsonschema::options()
        .offline()
        .should_validate_formats(true)
        .with_pattern_options(PatternOptions::fancy_regex().backtrack_limit(MOST_BACKTRACKS))
        .build(schema)
        .map_err(|error| format!("at #{}: {error}", error.instance_path()))
}

/// Finds where a value that is known not to fit goes wrong.
fn diagnose(mut schema: Value, value: &Value) -> Misfit {
    edit_objects(&mut schema, silence_unions);
    let error = compile(&schema).ok().and_then(|validator| validator.validate(value).err());
    let place = error.as_ref().map(|error| error.instance_path().as_str()).filter(|place| !place.is_empty());
    let explained = error.as_ref().filter(|error| !error.schema_path().as_str().ends_with("/else"));
    let reason = explained.map(|error| error.masked_with("the value").to_string());
    Misfit::Constraint {
        place: shortened(place.unwrap_or("the top").to_owned()),
        reason: shortened(reason.unwrap_or_else(|| "the value is not one of the alternatives".into())),
    }
}

/// The validator explains a failed union by the errors of every branch, which takes exponential time where
/// unions nest. Of a condition it asks only whether it holds.
fn silence_unions(schema: &mut Map<String, Value>) {
    for name in ["anyOf", "oneOf"] {
        if schema.get(name).is_some_and(Value::is_array) {
            let condition = json!({"if": {name: schema.shift_remove(name)}, "else": false});
            if let Value::Array(all) = schema.entry("allOf").or_insert(json!([])) {
                all.push(condition);
            }
        }
    }
}

/// OpenAPI's `nullable` is no part of JSON Schema, but clients write it and mean it.
fn honour_nullable(schema: &mut Map<String, Value>) {
    if schema.get("nullable") == Some(&Value::Bool(true))
        && let Some(types @ Value::String(_)) = schema.get_mut("type").filter(|types| *types != "null")
    {
        *types = json!([types.take(), "null"]);
    }
}

/// Edits every object in `value`, the innermost first.
fn edit_objects(value: &mut Value, edit: fn(&mut Map<String, Value>)) {
    match value {
        Value::Object(members) => {
            members.values_mut().for_each(|member| edit_objects(member, edit));
            edit(members);
        }
        Value::Array(items) => items.iter_mut().for_each(|item| edit_objects(item, edit)),
        _ => {}
    }
}

fn shortened(mut text: String) -> String {
    if let Some((end, _)) = text.char_indices().nth(MOST_QUOTED) {
        text.replace_range(end.., "…");
    }
    text
}
