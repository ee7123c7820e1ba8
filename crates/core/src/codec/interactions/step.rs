//! Steps that are one block each, which requests and replies share.

use super::{PROTOCOL, content};
use crate::json::{Fields, Invalid, Json, Node, Text, Writer};
use crate::model::{Arguments, Content, Native, Reasoning, State, ToolCall, Weight};

/// Reads a step that holds no contents of its own. What is not a thought or a call is native.
pub(super) fn decode(tag: Node<'_>, fields: &mut Fields<'_>) -> Result<Content, Invalid> {
    Ok(match tag.escaped()? {
        b"thought" => {
            let state = fields.text("signature")?.and_then(state);
            Content::Reasoning(Reasoning { text: decode_summary(fields)?, state })
        }
        b"function_call" => {
            let arguments = match fields.take("arguments") {
                Some(text) if text.is_string() => Arguments::Text(text.text()?),
                object => Arguments::Object(object.map_or(Json::EMPTY_OBJECT, Node::json)),
            };
            let id = fields.text("id")?.unwrap_or_default();
            Content::Call(ToolCall::function(id, fields.require("name")?.text()?, arguments))
        }
        name => {
            let vendor_ran_it = name.ends_with(b"_call") || name.ends_with(b"_result");
            let weight = if vendor_ran_it { Weight::Hint } else { Weight::Contract };
            Content::Native(Native::new(PROTOCOL, tag.text()?, fields.node(), weight))
        }
    })
}

pub(super) fn state(signature: Text) -> Option<State> {
    (!signature.is_empty()).then(|| State::new(PROTOCOL, signature))
}

/// A thought's text. A summary that holds more, such as a draft image, stays unread.
fn decode_summary(fields: &mut Fields<'_>) -> Result<Text, Invalid> {
    let Some(summary) = fields.node().get("summary") else { return Ok(Text::default()) };
    let parts = summary.list(|part| part.get("text").map(Node::text).transpose())?;
    if summary.children().all(|part| content::tag_of(part) == b"text") {
        fields.take("summary");
    }
    Ok(Text::join(parts.iter().flatten(), ""))
}

pub(super) fn encode_thought(reasoning: &Reasoning, out: &mut Writer) {
    out.tag("type", "thought");
    out.optional("signature", reasoning.state.as_ref().map(|state| &state.value));
    if !reasoning.text.is_empty() {
        out.member("summary").array(|out| out.object(|out| content::encode_text(&reasoning.text, out)));
    }
}

pub(super) fn encode_call(call: &ToolCall, arguments: &Json, out: &mut Writer) {
    out.tag("type", "function_call");
    out.field("id", &call.id);
    out.field("name", &call.name);
    out.field("arguments", arguments);
}
