//! Tool definitions.

use serde::{Deserialize, Serialize};

use super::{CacheMark, Extras, Located, Native};
use crate::json::{At, Invalid, Json, Node, Text};

#[derive(Clone, Debug, PartialEq)]
pub struct Tool {
    pub kind: ToolKind,
    pub cache: Option<CacheMark>,
    pub extras: Extras,
    pub at: At,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ToolKind {
    /// A tool that the client runs.
    Function(Function),
    /// A tool that the vendor runs, and that other vendors have too.
    Hosted(Hosted),
    Native(Native),
}

impl Tool {
    pub fn new(kind: ToolKind, at: At) -> Self {
        Self { kind, cache: None, extras: Extras::default(), at }
    }

    pub fn as_function(&self) -> Option<&Function> {
        if let ToolKind::Function(function) = &self.kind { Some(function) } else { None }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Function {
    pub name: Text,
    pub description: Option<Text>,
    pub input: Input,
    /// Whether arguments are guaranteed to fit the schema. `None` where the client did not say.
    pub strict: Option<bool>,
    pub namespace: Option<Namespace>,
    /// The definition stays out of the prompt until a tool search finds it.
    pub deferred: bool,
}

/// What a tool takes.
#[derive(Clone, Debug, PartialEq)]
pub enum Input {
    /// A JSON object. Without a schema the tool has no parameters.
    Json(Option<Schema>),
    Freeform(Option<Grammar>),
    /// The tool is the client's own search for deferred tools.
    ToolSearch(Option<Schema>),
}

impl Default for Input {
    fn default() -> Self {
        Self::Json(None)
    }
}

/// A JSON Schema. Decoders turn a protocol's own dialect into the standard one.
pub type Schema = Located<Json>;

impl Schema {
    pub fn decode(node: Node<'_>) -> Result<Self, Invalid> {
        Ok(Self::new(node.json(), node.at()))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Grammar {
    /// `lark` or `regex`.
    pub syntax: Text,
    pub definition: Text,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Namespace {
    pub name: Text,
    pub description: Option<Text>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Hosted {
    pub kind: HostedKind,
    /// The definition as the client wrote it, which its own protocol sends instead of the fields below.
    pub native: Option<Native>,
    pub allowed_domains: Option<Located<Vec<Text>>>,
    pub blocked_domains: Option<Located<Vec<Text>>>,
    pub max_uses: Option<Located<u64>>,
    pub location: Option<Located<Location>>,
}

impl Hosted {
    pub fn new(kind: HostedKind, native: Option<Native>) -> Self {
        Self { kind, native, allowed_domains: None, blocked_domains: None, max_uses: None, location: None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HostedKind {
    WebSearch,
    UrlFetch,
    CodeExecution,
    ToolSearch,
}

impl HostedKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::WebSearch => "web search",
            Self::UrlFetch => "URL fetch",
            Self::CodeExecution => "code execution",
            Self::ToolSearch => "tool search",
        }
    }
}

/// Roughly where the user is, for web search.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Location {
    pub city: Option<Text>,
    pub region: Option<Text>,
    pub country: Option<Text>,
    pub timezone: Option<Text>,
}

impl Location {
    /// Reads the four members, which every protocol that has them names alike.
    pub fn decode(node: Node<'_>) -> Result<Self, Invalid> {
        let mut fields = node.fields()?;
        Ok(Self {
            city: fields.text("city")?,
            region: fields.text("region")?,
            country: fields.text("country")?,
            timezone: fields.text("timezone")?,
        })
    }

    /// Writes the members that are set.
    pub fn write_members(&self, out: &mut crate::json::Writer) {
        out.optional("city", self.city.as_ref());
        out.optional("region", self.region.as_ref());
        out.optional("country", self.country.as_ref());
        out.optional("timezone", self.timezone.as_ref());
    }
}
