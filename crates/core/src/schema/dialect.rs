//! What a target does with schemas, as registry data. The defaults take and enforce everything.

use serde::{Deserialize, Serialize};

/// Where a target takes schemas, and in which dialect.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Schemas {
    /// The dialect of schemas that only guide the model.
    pub loose: Dialect,
    /// The dialect of schemas that the target enforces.
    pub strict: Dialect,
    /// The target can hold a tool's arguments to its schema.
    pub strict_tools: bool,
    /// The target takes strict schemas but is not known to enforce them, so its replies are checked.
    pub unverified: bool,
    pub output: Output,
    pub json_mode: JsonMode,
    /// JSON output can be asked for in a request that has tools.
    pub output_with_tools: bool,
    /// The root of a tool's schema must be a plain object.
    pub object_tools: bool,
    /// The root of an output schema must be a plain object.
    pub object_output: bool,
    /// The limits on all enforced schemas of a request together.
    pub most: Size,
}

impl Default for Schemas {
    fn default() -> Self {
        Self {
            loose: Dialect::default(),
            strict: Dialect::default(),
            strict_tools: true,
            unverified: false,
            output: Output::Either,
            json_mode: JsonMode::Plain,
            output_with_tools: true,
            object_tools: false,
            object_output: false,
            most: Size::default(),
        }
    }
}

impl Schemas {
    /// Whether the target is trusted to hold its answer to a schema.
    pub fn enforces_output(&self) -> bool {
        matches!(self.output, Output::Strict | Output::Either) && !self.unverified
    }
}

/// How a target takes a schema for its answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Output {
    /// It refuses or ignores one.
    None,
    /// Only as guidance.
    Loose,
    /// Always in the strict dialect.
    Strict,
    /// In the strict or the loose dialect, as the request says.
    Either,
}

/// How a target is asked for JSON without a schema.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum JsonMode {
    None,
    Plain,
    /// The conversation must mention JSON too.
    Mentioned,
}

/// The part of JSON Schema that a target takes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Dialect {
    /// The keywords that it honours. With none listed it takes any schema, and the other fields are unused.
    pub keywords: Vec<String>,
    /// It also takes keywords that constrain nothing, such as `examples` or a vendor's own.
    pub annotations: bool,
    /// Its protocol says that other keywords are ignored, so a client of that protocol is left alone.
    pub ignores_others: bool,
    /// The string formats that it honours.
    pub formats: Vec<String>,
    pub literals: Literals,
    /// `enum` and `const` need a `type` beside them.
    pub typed_literals: bool,
    /// Patterns cannot look around, refer back or match word boundaries.
    pub simple_patterns: bool,
    /// The largest `minItems`.
    pub most_min_items: Option<u64>,
    /// Every value has a type, and every object lists all its properties.
    pub closed: bool,
    /// Every property must be required.
    pub all_required: bool,
    /// Nothing may stand beside `$ref`, not even a description.
    pub bare_references: bool,
    pub recursion: Recursion,
    /// As in OpenAPI 3.0, a value has one type and may be `nullable`, and an array has `items`.
    pub openapi_types: bool,
    /// The limits on one schema.
    pub most: Size,
}

impl Dialect {
    pub(super) fn is_restricted(&self) -> bool {
        !self.keywords.is_empty()
    }

    pub(crate) fn takes(&self, keyword: &str) -> bool {
        !self.is_restricted() || self.keywords.iter().any(|known| known == keyword)
    }
}

/// The values that `enum` and `const` may hold.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Literals {
    #[default]
    Any,
    Scalars,
    StringsAndNumbers,
    /// Strings that are not empty.
    Words,
}

/// Where a schema may refer to itself.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Recursion {
    #[default]
    Anywhere,
    /// Only through a property that is not required.
    Optional,
    Nowhere,
}

/// How much schemas hold. As a limit, 0 is no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Size {
    pub tools: usize,
    pub properties: usize,
    /// Properties that are not required.
    pub optional: usize,
    /// Values with `anyOf` or several types.
    pub unions: usize,
    pub enum_values: usize,
    /// Levels of objects.
    pub depth: usize,
}

impl Size {
    pub(crate) fn is_within(&self, most: &Self) -> bool {
        let counts = |size: &Self| {
            [size.tools, size.properties, size.optional, size.unions, size.enum_values, size.depth]
        };
        counts(self).into_iter().zip(counts(most)).all(|(count, most)| most == 0 || count <= most)
    }

    pub(crate) fn plus(&self, other: &Self) -> Self {
        Self {
            tools: self.tools + other.tools,
            properties: self.properties + other.properties,
            optional: self.optional + other.optional,
            unions: self.unions + other.unions,
            enum_values: self.enum_values + other.enum_values,
            depth: self.depth.max(other.depth),
        }
    }
}
