//! Turns Google's OpenAPI dialect into JSON Schema, keeping key order and number text.

use std::collections::HashMap;

use super::enum_name;
use crate::json::{Fields, Json, Kind, Node, Writer};
use crate::model::Schema;

const TYPES: [&str; 7] = ["STRING", "NUMBER", "INTEGER", "BOOLEAN", "ARRAY", "OBJECT", "NULL"];

/// What a keyword's value is.
#[derive(Clone, Copy)]
enum Holds {
    Type,
    /// A schema or a list of them.
    Schemas,
    /// Schemas by name.
    Named,
    /// A number, which the dialect may write as a string.
    Number,
    Values,
    Reference,
    Format,
    Example,
    /// Something that other keywords are made to say.
    Absorbed,
}

const KEYWORDS: &[(&str, Holds)] = &[
    ("type", Holds::Type),
    ("properties", Holds::Named),
    ("items", Holds::Schemas),
    ("enum", Holds::Values),
    ("format", Holds::Format),
    ("nullable", Holds::Absorbed),
    ("propertyOrdering", Holds::Absorbed),
    ("example", Holds::Example),
    ("ref", Holds::Reference),
    ("defs", Holds::Named),
    ("$defs", Holds::Named),
    ("definitions", Holds::Named),
    ("patternProperties", Holds::Named),
    ("dependentSchemas", Holds::Named),
    ("additionalProperties", Holds::Schemas),
    ("prefixItems", Holds::Schemas),
    ("propertyNames", Holds::Schemas),
    ("contains", Holds::Schemas),
    ("anyOf", Holds::Schemas),
    ("oneOf", Holds::Schemas),
    ("allOf", Holds::Schemas),
    ("not", Holds::Schemas),
    ("if", Holds::Schemas),
    ("then", Holds::Schemas),
    ("else", Holds::Schemas),
    ("minimum", Holds::Number),
    ("maximum", Holds::Number),
    ("minItems", Holds::Number),
    ("maxItems", Holds::Number),
    ("minLength", Holds::Number),
    ("maxLength", Holds::Number),
    ("minProperties", Holds::Number),
    ("maxProperties", Holds::Number),
];

/// Takes a schema from its JSON Schema field, or else from its field in the dialect.
pub(super) fn take(fields: &mut Fields<'_>, standard: &str, dialect: &str) -> Option<Schema> {
    let (standard, dialect) = (fields.take(standard), fields.take(dialect));
    standard.map(decode).or_else(|| dialect.map(convert))
}

/// Reads JSON Schema, into which clients mix the dialect. Without any, it stays as it was written.
pub(super) fn decode(node: Node<'_>) -> Schema {
    if shows_dialect(node) { convert(node) } else { Schema::new(node.json(), node.at()) }
}

fn convert(node: Node<'_>) -> Schema {
    Schema::new(Json::build(|out| write(node, out)), node.at())
}

fn shows_dialect(node: Node<'_>) -> bool {
    let is_upper = |name: Node<'_>| name.bytes().get(1).is_some_and(u8::is_ascii_uppercase);
    node.children().any(|member| match member.kind() {
        Kind::String => is_upper(member) && (member.is_named("type") || node.is_named("type")),
        Kind::Bool => member.is_named("nullable"),
        Kind::Array | Kind::Object => member.is_named("propertyOrdering") || shows_dialect(member),
        Kind::Null | Kind::Number => false,
    })
}

fn write(schema: Node<'_>, out: &mut Writer) {
    if schema.is_array() {
        return out.array(|out| schema.children().for_each(|one| write(one, out)));
    }
    if !schema.is_object() {
        return out.value(schema.json());
    }
    let nullable = schema.get("nullable").is_some_and(|flag| flag.bytes() == b"true");
    let has = |names: &[&str]| names.iter().any(|name| schema.get(name).is_some());
    // A reference has no list of its own that null could join.
    if nullable && has(&["ref", "$ref", "allOf"]) && !has(&["defs", "$defs"]) {
        return out.object(|out| {
            out.member("anyOf").array(|out| {
                out.object(|out| schema.children().for_each(|member| keyword(schema, member, false, out)));
                out.object(|out| out.tag("type", "null"));
            });
        });
    }
    out.object(|out| schema.children().for_each(|member| keyword(schema, member, nullable, out)));
}

fn keyword(schema: Node<'_>, member: Node<'_>, nullable: bool, out: &mut Writer) {
    if member.kind() == Kind::Null && !member.is_named("default") && !member.is_named("const") {
        return;
    }
    let Some(&(name, holds)) = KEYWORDS.iter().find(|(name, _)| member.is_named(name)) else {
        return out.key(member.key()).value(member.json());
    };
    match holds {
        Holds::Type => {
            let mut names = types(member);
            if nullable && !names.is_empty() && !names.iter().any(|name| name == "null") {
                names.push("null".into());
            }
            match &names[..] {
                [] => {}
                [only] if !member.is_array() => out.field(name, only),
                several => out.field(name, several),
            }
        }
        Holds::Schemas if nullable && matches!(name, "anyOf" | "oneOf") => out.member(name).array(|out| {
            member.children().for_each(|one| write(one, out));
            out.object(|out| out.tag("type", "null"));
        }),
        Holds::Schemas => write(member, out.member(name)),
        Holds::Named if member.is_object() => {
            let order = schema.get("propertyOrdering").filter(|_| name == "properties");
            out.member(if name == "defs" { "$defs" } else { name }).object(|out| {
                ordered(member, order).into_iter().for_each(|one| write(one, out.key(one.key())));
            });
        }
        Holds::Number => out.field(name, unquoted(member)),
        Holds::Values if member.is_array() => out.member(name).array(|out| {
            // The dialect's values are strings whatever the type.
            let names = schema.get("type").map(types).unwrap_or_default();
            let is_numeric = matches!(&names[..], [only] if only == "integer" || only == "number");
            member.children().for_each(|one| out.value(if is_numeric { unquoted(one) } else { one.json() }));
            if nullable && !member.children().any(|one| one.kind() == Kind::Null) {
                out.value(None::<bool>);
            }
        }),
        Holds::Reference if let Ok(target) = member.str() => {
            out.field("$ref", target.replacen("#/defs/", "#/$defs/", 1));
        }
        Holds::Example if schema.get("examples").is_none() => out.field("examples", &[member.json()][..]),
        Holds::Format if member.bytes() == b"\"enum\"" => {}
        Holds::Absorbed => {}
        Holds::Named | Holds::Values | Holds::Reference | Holds::Example | Holds::Format => {
            out.field(name, member.json());
        }
    }
}

fn types(node: Node<'_>) -> Vec<String> {
    let names = super::repeated(node).filter_map(|one| enum_name(one, &TYPES).ok());
    names.filter(|name| !name.ends_with("UNSPECIFIED")).map(|name| name.to_ascii_lowercase()).collect()
}

/// The number that a string holds, or else the value as it is.
fn unquoted(node: Node<'_>) -> Json {
    let inside = node.escaped().ok().and_then(|inside| Json::parse(inside.to_vec()).ok());
    inside.filter(|inside| inside.to_f64().is_some()).unwrap_or_else(|| node.json())
}

/// The members that `order` names, in that order, and then the others.
fn ordered<'a>(object: Node<'a>, order: Option<Node<'_>>) -> Vec<Node<'a>> {
    let mut members: Vec<_> = object.children().collect();
    if let Some(order) = order {
        let places: HashMap<_, _> = order.children().filter_map(|name| name.text().ok()).zip(0..).collect();
        members.sort_by_cached_key(|member| places.get(&member.key()).copied().unwrap_or(usize::MAX));
    }
    members
}
