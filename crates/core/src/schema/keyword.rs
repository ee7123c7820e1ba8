//! What JSON Schema's keywords mean.

use std::borrow::Cow;

use super::{Dialect, Literals};
use crate::json::{Kind, Node};

/// The keywords that keep a root from being a plain object.
pub(super) const NOT_AT_ROOT: [&str; 6] = ["$ref", "anyOf", "oneOf", "allOf", "not", "enum"];

/// What a keyword's value is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Class {
    /// A schema, or a list of them.
    Schemas,
    /// Schemas by name.
    Named,
    /// A constraint that holds no schema.
    Assertion,
    /// Something for the model to read.
    Annotation,
    /// Something for validators to read.
    Bookkeeping,
    Definitions,
}

/// One keyword of a schema, with its value.
#[derive(Clone, Debug)]
pub(super) struct Keyword<'a> {
    pub name: Cow<'a, str>,
    pub class: Class,
    pub value: Node<'a>,
}

impl<'a> Keyword<'a> {
    pub fn new(value: Node<'a>) -> Self {
        let name = value.name();
        let class = match &*name {
            "items"
            | "prefixItems"
            | "additionalItems"
            | "unevaluatedItems"
            | "contains"
            | "additionalProperties"
            | "unevaluatedProperties"
            | "propertyNames"
            | "anyOf"
            | "oneOf"
            | "allOf"
            | "not"
            | "if"
            | "then"
            | "else" => Class::Schemas,
            "properties" | "patternProperties" | "dependentSchemas" => Class::Named,
            "type" | "nullable" | "enum" | "const" | "required" | "format" | "pattern" | "minLength"
            | "maxLength" | "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum"
            | "multipleOf" | "minItems" | "maxItems" | "uniqueItems" | "minContains" | "maxContains"
            | "minProperties" | "maxProperties" | "dependentRequired" | "dependencies" | "$ref"
            | "$dynamicRef" | "$recursiveRef" => Class::Assertion,
            "$defs" | "definitions" => Class::Definitions,
            "propertyOrdering" | "discriminator" => Class::Bookkeeping,
            other if other.starts_with('$') => Class::Bookkeeping,
            _ => Class::Annotation,
        };
        Self { name, class, value }
    }

    pub fn constrains(&self) -> bool {
        matches!(self.class, Class::Schemas | Class::Named | Class::Assertion)
    }

    pub fn is_union(&self) -> bool {
        matches!(&*self.name, "anyOf" | "oneOf")
    }

    /// The values that `enum` or `const` allows.
    pub fn literals(&self) -> impl Iterator<Item = Node<'a>> + use<'a> {
        let listed = (self.name == "enum").then(|| self.value.children());
        listed.into_iter().flatten().chain((self.name == "const").then_some(self.value))
    }

    /// The keyword's name in `dialect`, where a `const` may have to be an `enum` of one.
    pub fn written_name(&self, dialect: &Dialect) -> &str {
        if self.name == "const" && !dialect.takes("const") { "enum" } else { &self.name }
    }

    /// Whether `dialect` honours this keyword with this value.
    pub fn is_honoured(&self, dialect: &Dialect) -> bool {
        let text = || self.value.str().unwrap_or_default();
        match self.written_name(dialect) {
            _ if !dialect.is_restricted() => true,
            "nullable" => dialect.annotations || dialect.openapi_types,
            _ if dialect.annotations && !self.constrains() => true,
            name if !dialect.takes(name) => false,
            "enum" | "const" => self.literals().all(|literal| match dialect.literals {
                Literals::Any => true,
                Literals::Scalars => !literal.is_array() && !literal.is_object(),
                Literals::StringsAndNumbers => matches!(literal.kind(), Kind::String | Kind::Number),
                Literals::Words => literal.is_string() && !literal.is_vacant(),
            }),
            "format" => dialect.formats.iter().any(|format| *format == text()),
            "pattern" => !dialect.simple_patterns || is_simple_pattern(&text()),
            "minItems" => {
                dialect.most_min_items.is_none_or(|most| self.value.u64().is_ok_and(|count| count <= most))
            }
            // The forms of older drafts.
            "items" => !self.value.is_array(),
            "exclusiveMinimum" | "exclusiveMaximum" => self.value.kind() == Kind::Number,
            "required" => self.value.is_array(),
            _ => true,
        }
    }
}

fn is_simple_pattern(pattern: &str) -> bool {
    let mut rest = pattern.as_bytes();
    loop {
        rest = match rest {
            [b'\\', b'b' | b'B' | b'k' | b'1'..=b'9', ..]
            | [b'(', b'?', b'=' | b'!', ..]
            | [b'(', b'?', b'<', b'=' | b'!', ..] => return false,
            [b'\\', _, rest @ ..] | [_, rest @ ..] => rest,
            [] => return true,
        };
    }
}

/// A set of JSON types.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Types(u8);

impl Types {
    pub const NONE: Self = Self(0);
    pub const OBJECT: Self = Self(1);
    pub const ARRAY: Self = Self(2);
    pub const STRING: Self = Self(4);
    const INTEGER: Self = Self(8);
    const NUMBER: Self = Self(8 | 16);
    const BOOLEAN: Self = Self(32);
    pub const NULL: Self = Self(64);

    const NAMES: [(&str, Self); 7] = [
        ("object", Self::OBJECT),
        ("array", Self::ARRAY),
        ("string", Self::STRING),
        ("number", Self::NUMBER),
        ("integer", Self::INTEGER),
        ("boolean", Self::BOOLEAN),
        ("null", Self::NULL),
    ];

    /// The types that the value of a `type` keyword names.
    pub fn named(value: Node<'_>) -> Self {
        let names = value.children().chain([value]).filter_map(|name| name.str().ok());
        let types =
            names.filter_map(|name| Self::NAMES.iter().find(|(known, _)| known.eq_ignore_ascii_case(&name)));
        types.fold(Self::NONE, |all, (_, one)| all.or(*one))
    }

    pub fn of(value: Node<'_>) -> Self {
        match value.kind() {
            Kind::Null => Self::NULL,
            Kind::Bool => Self::BOOLEAN,
            Kind::Number => Self::NUMBER,
            Kind::String => Self::STRING,
            Kind::Array => Self::ARRAY,
            Kind::Object => Self::OBJECT,
        }
    }

    pub fn or(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub fn and(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }

    pub fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    pub fn has(self, other: Self) -> bool {
        self.and(other) == other
    }

    pub fn names(self) -> impl Iterator<Item = &'static str> {
        let is_named = move |one: Self| self.has(one) && !(one == Self::INTEGER && self.has(Self::NUMBER));
        Self::NAMES.into_iter().filter(move |(_, one)| is_named(*one)).map(|(name, _)| name)
    }
}
