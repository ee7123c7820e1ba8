//! The pieces that turns are made of.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Extras, Media, Tool, Weight};
use crate::Protocol;
use crate::json::{At, Document, Invalid, Json, Node, Text};

/// One piece of a turn.
#[derive(Clone, Debug, PartialEq)]
pub struct Block {
    pub content: Content,
    /// The prompt up to and including this block should be cached.
    pub cache: Option<CacheMark>,
    pub extras: Extras,
    pub at: At,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Content {
    Text {
        text: Text,
        citations: Vec<Citation>,
    },
    Media(Media),
    Reasoning(Reasoning),
    Call(ToolCall),
    Result(ToolResult),
    Refusal(Text),
    /// Tools that become available from here on.
    Tools(Vec<Tool>),
    /// The name of a deferred tool that becomes available from here on.
    ToolReference(Text),
    Native(Native),
}

impl Block {
    pub fn new(content: Content, at: At) -> Self {
        Self { content, cache: None, extras: Extras::default(), at }
    }

    pub fn text(text: impl Into<Text>, at: At) -> Self {
        Self::new(Content::text(text), at)
    }

    pub fn as_text(&self) -> Option<&Text> {
        if let Content::Text { text, .. } = &self.content { Some(text) } else { None }
    }

    pub fn as_call(&self) -> Option<&ToolCall> {
        if let Content::Call(call) = &self.content { Some(call) } else { None }
    }

    pub fn as_result(&self) -> Option<&ToolResult> {
        if let Content::Result(result) = &self.content { Some(result) } else { None }
    }

    pub fn as_reasoning(&self) -> Option<&Reasoning> {
        if let Content::Reasoning(reasoning) = &self.content { Some(reasoning) } else { None }
    }

    /// This block and, if it is a tool result, the blocks inside it.
    pub fn with_nested(&self) -> impl Iterator<Item = &Block> {
        std::iter::once(self).chain(self.as_result().into_iter().flat_map(|result| &result.content))
    }
}

impl From<Content> for Block {
    fn from(content: Content) -> Self {
        Self::new(content, At::default())
    }
}

impl Content {
    pub fn text(text: impl Into<Text>) -> Self {
        Self::Text { text: text.into(), citations: Vec::new() }
    }

    /// What to call this in a note.
    pub fn describe(&self) -> String {
        match self {
            Self::Text { .. } => "text".into(),
            Self::Media(media) => media.kind.name().into(),
            Self::Reasoning(_) => "reasoning".into(),
            Self::Call(_) => "a tool call".into(),
            Self::Result(_) => "a tool result".into(),
            Self::Refusal(_) => "a refusal".into(),
            Self::Tools(_) | Self::ToolReference(_) => "a tool definition".into(),
            Self::Native(native) => format!("`{}`", native.tag),
        }
    }
}

/// A source that a text block rests on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Citation {
    pub url: Option<Text>,
    pub title: Option<Text>,
    /// The words of the source.
    pub quote: Option<Text>,
    /// The characters of the block that it backs. `None` is the whole block.
    pub span: Option<Range<usize>>,
    /// The citation as its own protocol wrote it.
    pub native: Option<(Protocol, Json)>,
}

/// The model's thinking: what people may read, and what only its vendor can.
///
/// Where a protocol puts a signature on another part, it is a block without text ahead of that part.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reasoning {
    pub text: Text,
    pub state: Option<State>,
}

/// Opaque reasoning state: a thinking signature, an encrypted item or a thought signature.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct State {
    /// The protocol whose opaque field `value` belongs in.
    pub protocol: Protocol,
    /// Who issued it, where that is known.
    pub issuer: Option<Issuer>,
    /// Empty where the reasoning is unsigned and this only names its issuer.
    pub value: Text,
    /// The id of the item that held it.
    pub id: Option<Text>,
    /// The value stands for the whole thought, which was withheld.
    pub redacted: bool,
    /// Where it matters: a digest of the newest state that the issuer had been sent, or 0 for none.
    #[serde(with = "digits")]
    pub follows: Option<u64>,
    /// The order to call a tool that was in force, where it was given in words and the state is bound to those.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub order: Option<Box<Text>>,
}

/// A number as a string, since JavaScript would round it.
mod digits {
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<S: Serializer>(number: &Option<u64>, serializer: S) -> Result<S::Ok, S::Error> {
        number.map(|number| number.to_string()).serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<u64>, D::Error> {
        Option::<String>::deserialize(deserializer)?
            .map(|text| text.parse().map_err(D::Error::custom))
            .transpose()
    }
}

impl State {
    pub fn new(protocol: Protocol, value: Text) -> Self {
        Self { protocol, issuer: None, value, id: None, redacted: false, follows: None, order: None }
    }
}

/// A vendor's account, and the model where the vendor rejects another model's state.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Issuer(pub Arc<str>);

/// The model's request that the client run a tool.
#[derive(Clone, Debug, PartialEq)]
pub struct ToolCall {
    /// Empty where the protocol gave none.
    pub id: Text,
    pub name: Text,
    pub namespace: Option<Text>,
    pub kind: CallKind,
    pub arguments: Arguments,
}

impl ToolCall {
    pub fn function(id: Text, name: Text, arguments: Arguments) -> Self {
        Self { id, name, namespace: None, kind: CallKind::Function, arguments }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CallKind {
    #[default]
    Function,
    /// The arguments are free text rather than JSON.
    Freeform,
    /// A search for deferred tools that the client runs.
    ToolSearch,
}

/// A call's arguments in the form that they came in. They are converted only for a target of the other form.
#[derive(Clone, Debug, PartialEq)]
pub enum Arguments {
    Object(Json),
    /// A string that should hold a JSON object, or a freeform call's input.
    Text(Text),
}

impl Arguments {
    pub fn to_text(&self) -> Text {
        match self {
            Self::Text(text) => text.clone(),
            // Some vendors indent their replies, which would cost tokens on every later turn.
            Self::Object(json) if memchr::memchr(b'\n', json.bytes()).is_some() => {
                json.compact().as_str().into()
            }
            Self::Object(json) => json.as_str().into(),
        }
    }

    /// The arguments as an object, or `None` if they are broken. No arguments at all are `{}`.
    pub fn to_object(&self) -> Option<Json> {
        match self {
            Self::Object(json) => json.bytes().starts_with(b"{").then(|| json.clone()),
            Self::Text(text) if text.is_blank() => Some(Json::EMPTY_OBJECT),
            Self::Text(text) => {
                let document = Document::parse(text.to_str().into_owned().into()).ok()?;
                document.root().is_object().then(|| document.root().json())
            }
        }
    }
}

/// What a tool returned.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ToolResult {
    /// Empty where the protocol gave none.
    pub call_id: Text,
    /// The tool's name. Adaptation fills it in from the call.
    pub name: Option<Text>,
    pub kind: CallKind,
    pub content: Vec<Block>,
    pub is_error: bool,
}

/// A block or tool that only one protocol understands.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Native {
    pub protocol: Protocol,
    /// Its type, for notes.
    pub tag: Text,
    pub json: Json,
    /// [`Weight::Hint`] for the record of a tool that the vendor ran; [`Weight::Contract`] for what the model
    /// or the client must see.
    pub weight: Weight,
    pub issuer: Option<Issuer>,
    /// The same content as plain text, which other protocols can carry instead.
    pub as_text: Option<Text>,
}

impl Native {
    pub fn new(protocol: Protocol, tag: Text, node: Node<'_>, weight: Weight) -> Self {
        Self { protocol, tag, json: node.json(), weight, issuer: None, as_text: None }
    }
}

/// A request to cache the prompt up to a point.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct CacheMark {
    /// `None` leaves it to the vendor.
    pub lifetime: Option<Lifetime>,
    pub at: At,
}

impl CacheMark {
    /// Reads a mark, whose lifetime every protocol that has one calls `ttl`.
    pub fn decode(node: Node<'_>) -> Result<Self, Invalid> {
        Ok(Self { lifetime: node.fields()?.read("ttl", Lifetime::decode)?.flatten(), at: node.at() })
    }
}

/// How long a cached prefix lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Lifetime {
    #[serde(rename = "5m")]
    FiveMinutes,
    #[serde(rename = "30m")]
    HalfHour,
    #[serde(rename = "1h")]
    Hour,
    #[serde(rename = "12h")]
    TwelveHours,
}

impl Lifetime {
    pub const ALL: [Self; 4] = [Self::FiveMinutes, Self::HalfHour, Self::Hour, Self::TwelveHours];

    pub fn name(self) -> &'static str {
        match self {
            Self::FiveMinutes => "5m",
            Self::HalfHour => "30m",
            Self::Hour => "1h",
            Self::TwelveHours => "12h",
        }
    }

    pub fn minutes(self) -> u64 {
        match self {
            Self::FiveMinutes => 5,
            Self::HalfHour => 30,
            Self::Hour => 60,
            Self::TwelveHours => 720,
        }
    }

    /// Reads a lifetime. One that is not known yet is `None`.
    pub fn decode(node: Node<'_>) -> Result<Option<Self>, Invalid> {
        let name = node.str()?;
        Ok(Self::ALL.into_iter().find(|lifetime| lifetime.name() == name))
    }
}
