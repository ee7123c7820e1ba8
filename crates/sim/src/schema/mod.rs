//! JSON Schema: each vendor's dialect, and values that fit a schema.

mod dialects;
mod example;

use std::collections::HashSet;

use serde_json::Value;

pub(crate) use dialects::{ClaudeTally, claude_strict, gemini_json, gemini_openapi, openai, plain};
pub(crate) use example::example;

use crate::json::Json;

/// A schema inside another.
struct Node<'a> {
    /// The keys that lead to it.
    path: Vec<String>,
    schema: &'a Value,
}

/// `root` and every schema inside it. References are not followed.
fn nodes(root: &Value) -> Vec<Node<'_>> {
    let mut nodes = vec![Node { path: Vec::new(), schema: root }];
    let mut next = 0;
    while let Some(Node { path, schema }) = nodes.get(next) {
        let found = children(schema).into_iter().map(|(keyword, name, schema)| {
            let path = path.iter().cloned().chain([keyword.to_owned()]).chain(name).collect();
            Node { path, schema }
        });
        let found: Vec<_> = found.collect();
        nodes.extend(found);
        next += 1;
    }
    nodes
}

/// The schemas directly inside one, each with its keyword and its name or index under that keyword.
fn children(schema: &Value) -> Vec<(&str, Option<String>, &Value)> {
    let mut children = Vec::new();
    for (keyword, value) in schema.as_object().into_iter().flatten() {
        let keyword = keyword.as_str();
        match (keyword, value) {
            ("properties" | "patternProperties" | "$defs" | "definitions", Value::Object(members)) => {
                children.extend(members.iter().map(|(name, child)| (keyword, Some(name.clone()), child)));
            }
            ("anyOf" | "oneOf" | "allOf" | "prefixItems" | "items", Value::Array(items)) => {
                children
                    .extend(items.iter().enumerate().map(|(i, child)| (keyword, Some(i.to_string()), child)));
            }
            ("items" | "additionalProperties" | "not", Value::Object(_)) => {
                children.push((keyword, None, value))
            }
            _ => {}
        }
    }
    children
}

/// What a schema's local `$ref` points to.
fn resolve<'a>(root: &'a Value, schema: &Value) -> Option<&'a Value> {
    root.pointer(schema["$ref"].as_str()?.strip_prefix('#')?)
}

fn has_type(schema: &Value, name: &str) -> bool {
    schema["type"].strings().iter().any(|declared| declared.eq_ignore_ascii_case(name))
}

fn requires(schema: &Value, property: &str) -> bool {
    schema["required"].items().iter().any(|name| name == property)
}

/// Whether a schema contains itself; with `required_only`, whether every value of it would have to.
fn is_recursive(root: &Value, required_only: bool) -> bool {
    let (mut entered, mut left) = (HashSet::new(), HashSet::new());
    // Each schema is pushed twice: to enter it, then to leave it.
    let mut stack = vec![(root, true)];
    while let Some((schema, entering)) = stack.pop() {
        let address = std::ptr::from_ref(schema);
        if !entering {
            left.insert(address);
        } else if !left.contains(&address) {
            if !entered.insert(address) {
                return true;
            }
            stack.push((schema, false));
            let followed = children(schema).into_iter().filter(|(keyword, name, _)| match *keyword {
                "$defs" | "definitions" => false,
                "properties" if required_only => name.as_ref().is_some_and(|name| requires(schema, name)),
                _ => !required_only,
            });
            stack.extend(
                followed.map(|(.., child)| child).chain(resolve(root, schema)).map(|child| (child, true)),
            );
        }
    }
    false
}
