//! What each vendor refuses in a schema. An error is the vendor's own explanation.

use serde_json::Value;

use super::{Node, has_type, is_recursive, nodes, requires, resolve};
use crate::json::{Json, among};
use crate::rejection::{Rejection, reject_if};
use crate::shape::{quoted, unknown_name};

const TYPES: &str = "object array string number integer boolean null";
const FORMATS: &str = "date-time time date duration email hostname ipv4 ipv6 uuid";

/// Returns this formatted explanation unless the condition holds.
macro_rules! ensure {
    ($holds:expr, $($message:expr),+) => {
        if !$holds {
            return Err(format!($($message),+));
        }
    };
}

fn keywords(schema: &Value) -> impl Iterator<Item = &str> {
    schema.as_object().into_iter().flatten().map(|(keyword, _)| keyword.as_str())
}

fn properties(schema: &Value) -> impl Iterator<Item = (&String, &Value)> {
    schema["properties"].as_object().into_iter().flatten()
}

fn string_format(schema: &Value) -> Option<&str> {
    schema["format"].as_str().filter(|_| has_type(schema, "string"))
}

/// What any validator of JSON Schema refuses, such as Gemini's upper-case types.
pub(crate) fn plain(root: &Value) -> Result<(), String> {
    for Node { schema, .. } in nodes(root) {
        ensure!(schema.is_object() || schema.is_boolean(), "{schema} is not of type 'object', 'boolean'");
        for name in schema["type"].strings() {
            ensure!(among(&name, TYPES), "'{name}' is not valid under any of the given schemas");
        }
        for value in ["required", "enum", "anyOf", "oneOf", "allOf"].map(|keyword| &schema[keyword]) {
            ensure!(value.is_null() || value.is_array(), "{value} is not of type 'array'");
        }
    }
    Ok(())
}

/// Function parameters and output formats on Chat and Responses.
pub(crate) fn openai(root: &Value, strict: bool) -> Result<(), String> {
    plain(root)?;
    let kind = root["type"].as_str().unwrap_or("None");
    ensure!(
        kind == "object" || (!strict && kind == "None" && root["$ref"].is_null()),
        "schema must be a JSON Schema of 'type: \"object\"', got 'type: \"{kind}\"'."
    );
    ensure!(
        !keywords(root).any(|keyword| among(keyword, "oneOf anyOf allOf enum not")),
        "schema must have type 'object' and not have 'oneOf'/'anyOf'/'allOf'/'enum'/'not' at the top level."
    );
    if !strict {
        return Ok(());
    }
    let nodes = nodes(root);
    for Node { path, schema } in &nodes {
        let context = || quoted(path.iter().map(String::as_str));
        openai_strict(root, schema).map_err(|problem| format!("In context=({}), {problem}", context()))?;
        let depth = path.iter().filter(|key| *key == "properties").count();
        ensure!(depth <= 10, "{depth} levels of nesting exceeds limit of 10.");
    }
    let fields: usize = nodes.iter().map(|node| properties(node.schema).count()).sum();
    let values: usize = nodes.iter().map(|node| node.schema["enum"].items().len()).sum();
    ensure!(fields <= 5000, "{fields} parameters exceeds limit of 5000.");
    ensure!(values <= 1000, "Expected at most 1000 enum values in total, but received {values}.");
    Ok(())
}

fn openai_strict(root: &Value, schema: &Value) -> Result<(), String> {
    let refused = "allOf oneOf not if then else dependentRequired dependentSchemas patternProperties propertyNames \
                   unevaluatedProperties minProperties maxProperties unevaluatedItems contains uniqueItems";
    for keyword in keywords(schema) {
        ensure!(!among(keyword, refused), "'{keyword}' is not permitted.");
        ensure!(
            schema["$ref"].is_null() || keyword.starts_with('$'),
            "$ref cannot have keywords {{'{keyword}'}}."
        );
    }
    if schema["$ref"].given() {
        ensure!(resolve(root, schema).is_some(), "reference to {} which was not found.", schema["$ref"]);
        return Ok(());
    }
    ensure!(schema["type"].given() || schema["anyOf"].given(), "schema must have a 'type' key.");
    ensure!(!has_type(schema, "array") || schema["items"].given(), "array schema missing items.");
    if let Some(format) = string_format(schema) {
        ensure!(among(format, FORMATS), "'{format}' is not a valid format.");
    }
    if has_type(schema, "object") {
        let closed = schema["additionalProperties"] == false;
        ensure!(closed, "'additionalProperties' is required to be supplied and to be false.");
        let rule =
            "'required' is required to be supplied and to be an array including every key in properties.";
        for (name, _) in properties(schema) {
            ensure!(requires(schema, name), "{rule} Missing '{name}'.");
        }
        for name in schema["required"].strings() {
            ensure!(schema["properties"][&name].given(), "{rule} Extra required key '{name}' supplied.");
        }
    }
    Ok(())
}

/// What Claude limits across all the strict schemas of a request.
#[derive(Default)]
pub(crate) struct ClaudeTally {
    pub optional: usize,
    pub unions: usize,
}

/// Claude's strict tools and JSON output.
pub(crate) fn claude_strict(root: &Value, tally: &mut ClaudeTally) -> Result<(), String> {
    plain(root)?;
    ensure!(
        !is_recursive(root, false),
        "Invalid schema: Circular reference detected in schema definitions. Self-referencing or \
         mutually-referencing definitions are not supported."
    );
    for Node { schema, .. } in nodes(root) {
        claude_node(root, schema)?;
        for (name, property) in properties(schema) {
            tally.optional += usize::from(!requires(schema, name));
            tally.unions += usize::from(property["anyOf"].given() || property["type"].is_array());
        }
    }
    Ok(())
}

fn claude_node(root: &Value, schema: &Value) -> Result<(), String> {
    let kind = schema["type"].as_str().unwrap_or("object");
    ensure!(schema.is_object(), "For 'object' type, property 'properties' is not supported");
    let refused = "oneOf not if then else minimum maximum exclusiveMinimum exclusiveMaximum multipleOf minLength \
                   maxLength maxItems uniqueItems contains prefixItems minProperties maxProperties \
                   patternProperties propertyNames nullable";
    for keyword in keywords(schema) {
        let beside_union = schema["anyOf"].given() && among(keyword, "type properties");
        ensure!(!among(keyword, refused), "For '{kind}' type, property '{keyword}' is not supported");
        ensure!(!beside_union, "For 'anyOf', '{keyword}' is not supported");
    }
    let least = schema["minItems"].as_u64().unwrap_or(0);
    ensure!(least <= 1, "For 'array' type, 'minItems' values other than 0 or 1 are not supported");
    let reference = &schema["$ref"];
    ensure!(
        reference.is_null() || resolve(root, schema).is_some(),
        "Reference {reference} cannot be resolved"
    );
    for value in schema["enum"].items().iter().chain([&schema["const"]]) {
        ensure!(
            !value.is_object() && !value.is_array(),
            "Complex types are not supported in 'enum' or 'const'"
        );
    }
    let pattern = schema["pattern"].text();
    let looks_around = ["(?=", "(?!", "(?<=", "(?<!"].iter().any(|opening| pattern.contains(opening));
    ensure!(!looks_around, "Unsupported regex feature in pattern '{pattern}': lookaround");
    if let Some(format) = string_format(schema) {
        ensure!(
            among(format, FORMATS) || format == "uri",
            "For 'string' type, format '{format}' is not supported"
        );
    }
    ensure!(
        !has_type(schema, "object") || schema["additionalProperties"] == false,
        "For 'object' type, 'additionalProperties' must be explicitly set to false"
    );
    Ok(())
}

/// Gemini's `responseJsonSchema`, which ignores keywords that it does not know.
pub(crate) fn gemini_json(root: &Value) -> Result<(), Rejection> {
    for Node { schema, .. } in nodes(root).iter().filter(|node| node.schema["$ref"].given()) {
        let reference = schema["$ref"].text();
        let dangling = reference.starts_with("#/") && resolve(root, schema).is_none();
        reject_if!(dangling, "reference to undefined schema at {reference}");
        reject_if!(
            keywords(schema).any(|keyword| !keyword.starts_with('$') && !among(keyword, "title description")),
            "Schema.ref '{reference}' was set alongside unsupported fields."
        );
    }
    reject_if!(
        is_recursive(root, true),
        "ref loops are only supported if they include optional or nullable property values, or a \
         potentially-zero-length array items, but a ref loop of required fields was found."
    );
    Ok(())
}

/// Gemini's `parameters` and `responseSchema`: a subset of OpenAPI, with its keys already in camel case.
pub(crate) fn gemini_openapi(root: &Value, place: &str) -> Result<(), Rejection> {
    let known = "type format title description nullable enum items minItems maxItems properties required \
                 minProperties maxProperties minimum maximum minLength maxLength pattern example anyOf \
                 propertyOrdering default";
    for Node { path, schema } in nodes(root) {
        let place = [place.to_owned()].into_iter().chain(path).collect::<Vec<_>>().join(".");
        if let Some(keyword) = keywords(schema).find(|keyword| !among(keyword, known)) {
            return Err(unknown_name(keyword, &place));
        }
        reject_if!(!schema.is_object(), "Invalid value at '{place}', {schema}");
        for field in ["type", "items"] {
            reject_if!(
                schema[field].is_array(),
                "Invalid JSON payload received. Unknown name \"{field}\" at '{place}': Proto field is not \
                 repeating, cannot start list."
            );
        }
        let kind = schema["type"].as_str().unwrap_or("null");
        reject_if!(!among(&kind.to_ascii_lowercase(), TYPES), "Invalid value at '{place}.type', \"{kind}\"");
        for (index, value) in schema["enum"].items().iter().enumerate() {
            reject_if!(!value.is_string(), "Invalid value at '{place}.enum[{index}]' (TYPE_STRING), {value}");
            reject_if!(value == "", "* GenerateContentRequest.{place}.enum[{index}]: cannot be empty\n");
        }
        reject_if!(
            has_type(schema, "array") && schema["items"].is_null(),
            "* GenerateContentRequest.{place}.items: missing field.\n"
        );
        for (index, name) in schema["required"].items().iter().enumerate() {
            reject_if!(
                schema["properties"][name.text()].is_null(),
                "* GenerateContentRequest.{place}.required[{index}]: property is not defined\n"
            );
        }
    }
    Ok(())
}
