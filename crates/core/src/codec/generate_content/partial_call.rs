//! Calls whose arguments Vertex streams as values at JSON paths.

use crate::json::{Invalid, Json, MAX_DEPTH, Node, Text, ToJson, Writer};
use crate::model::{Arguments, Content, ToolCall};

/// A call that is still arriving.
pub(super) struct PartialCall {
    id: Text,
    name: Text,
    arguments: Value,
}

enum Value {
    Scalar(Option<Json>),
    /// The pieces of a string.
    String(Vec<Text>),
    Array(Vec<Value>),
    Object(Vec<(String, Value)>),
}

impl PartialCall {
    pub fn new(call: ToolCall) -> Self {
        Self { id: call.id, name: call.name, arguments: Value::Object(Vec::new()) }
    }

    /// Takes one element of `partialArgs`.
    pub fn add(&mut self, piece: Node<'_>) -> Result<(), Invalid> {
        let mut fields = piece.fields()?;
        let path = fields.require("jsonPath")?;
        let slot =
            self.arguments.slot(&path.str()?).ok_or_else(|| path.expected("a path such as $.a[0].b"))?;
        match (fields.text("stringValue")?, slot) {
            (Some(more), Value::String(pieces)) => pieces.push(more.detached()),
            (Some(first), slot) => *slot = Value::String(vec![first.detached()]),
            (None, slot) => {
                let scalar = fields.json("numberValue").or(fields.json("boolValue"));
                if scalar.is_some() || piece.children().any(|member| member.is_named("nullValue")) {
                    *slot = Value::Scalar(scalar);
                }
            }
        }
        Ok(())
    }

    /// The call. The arguments of one that was cut short are left unclosed, so that no one runs it.
    pub fn finish(self, is_whole: bool) -> Content {
        let json = Json::build(|out| out.value(&self.arguments));
        let arguments = match json.as_str().strip_suffix('}') {
            Some(unclosed) if !is_whole => Arguments::Text(unclosed.into()),
            _ => Arguments::Object(json),
        };
        Content::Call(ToolCall::function(self.id, self.name, arguments))
    }
}

impl Value {
    /// The value at `path`, which is made if it is new.
    fn slot(&mut self, path: &str) -> Option<&mut Self> {
        let (mut rest, mut slot) = (path.strip_prefix('$').filter(|rest| !rest.is_empty())?, self);
        for _ in 0..MAX_DEPTH {
            (slot, rest) = if let Some(dotted) = rest.strip_prefix('.') {
                let (name, rest) = dotted.split_at(dotted.find(['.', '[']).unwrap_or(dotted.len()));
                (slot.member(name)?, rest)
            } else if let Some(quote) = ["'", "\""].iter().find(|quote| rest.get(1..2) == Some(quote)) {
                let (name, rest) = rest.strip_prefix('[')?[1..].split_once(&format!("{quote}]"))?;
                (slot.member(name)?, rest)
            } else {
                let (index, rest) = rest.strip_prefix('[')?.split_once(']')?;
                (slot.element(index.parse().ok()?)?, rest)
            };
            if rest.is_empty() {
                return Some(slot);
            }
        }
        None
    }

    fn member(&mut self, name: &str) -> Option<&mut Self> {
        if let Self::Scalar(None) = self {
            *self = Self::Object(Vec::new());
        }
        let Self::Object(members) = self else { return None };
        let position = members.iter().rposition(|(known, _)| known == name).unwrap_or_else(|| {
            members.push((name.to_owned(), Self::Scalar(None)));
            members.len() - 1
        });
        Some(&mut members[position].1)
    }

    /// Elements arrive in order, so an index is at most one past the last.
    fn element(&mut self, index: usize) -> Option<&mut Self> {
        if let Self::Scalar(None) = self {
            *self = Self::Array(Vec::new());
        }
        let Self::Array(elements) = self else { return None };
        if index == elements.len() {
            elements.push(Self::Scalar(None));
        }
        elements.get_mut(index)
    }
}

impl ToJson for Value {
    fn write(&self, out: &mut Writer) {
        match self {
            Self::Scalar(scalar) => scalar.write(out),
            Self::String(pieces) => out.joined(pieces),
            Self::Array(elements) => elements.write(out),
            Self::Object(members) => {
                out.object(|out| members.iter().for_each(|(name, value)| out.key(name).value(value)));
            }
        }
    }
}
