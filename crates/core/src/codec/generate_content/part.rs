//! Parts, which requests and replies share.

use super::{PROTOCOL, media, result};
use crate::codec::note_unsent;
use crate::json::{Fields, Invalid, Json, Node, Text, Writer};
use crate::model::{Arguments, Block, Content, Extras, Native, Reasoning, State, ToolCall, Weight};
use crate::notes::Notes;

const SIGNATURE: &str = "thoughtSignature";

/// The records of tools that the vendor ran.
const VENDOR_RAN: [&str; 4] = ["executableCode", "codeExecutionResult", "toolCall", "toolResponse"];

/// What a part can hold besides text. The vendor takes one to a part, and a second must not pass for a hint.
const DATA: [&str; 4] = ["functionCall", "functionResponse", "inlineData", "fileData"];

/// One part.
pub(super) struct Part {
    /// The signature of any part but a thought, which holds its own, and a native part, which stays whole.
    pub signature: Option<Content>,
    /// `None` for a part that has nothing but a signature.
    pub block: Option<Block>,
}

pub(super) fn decode_blocks(node: Node<'_>, blocks: &mut Vec<Block>) -> Result<(), Invalid> {
    let Part { signature, block } = decode(node)?;
    blocks.extend(signature.map(|signature| Block::new(signature, node.at())));
    blocks.extend(block);
    Ok(())
}

pub(super) fn decode(node: Node<'_>) -> Result<Part, Invalid> {
    let mut fields = node.fields()?;
    let mut extras = Extras::default();
    let signature = fields.text(SIGNATURE)?.filter(|value| !value.is_empty());
    let mut state = signature.map(|value| State::new(PROTOCOL, value));
    let is_thought = fields.bool("thought")? == Some(true);
    let text = fields.text("text")?;
    // Clients that write every field put empty text beside a part's real content.
    let other =
        if text.as_ref().is_none_or(Text::is_empty) { decode_data(&mut fields, &mut extras)? } else { None };
    let content = match (other, text) {
        (Some(content), _) => Some(content),
        (None, None) if let Some(native) = native(node) => {
            return Ok(Part { signature: None, block: Some(Block::new(native, node.at())) });
        }
        (None, text) if is_thought => {
            Some(Content::Reasoning(Reasoning { text: text.unwrap_or_default(), state: state.take() }))
        }
        (None, text) => text.map(Content::text),
    };
    // The flag is kept where the block alone would not bring it back.
    let is_implied = matches!(&content, Some(Content::Reasoning(reasoning)) if !reasoning.text.is_empty());
    if let Some(flag) = node.get("thought").filter(|_| is_thought && !is_implied) {
        extras.add("", flag, Weight::Bookkeeping);
    }
    extras.keep("", fields, &DATA.map(|name| (name, Weight::Contract)));
    Ok(Part {
        signature: state
            .map(|state| Content::Reasoning(Reasoning { state: Some(state), ..Reasoning::default() })),
        block: content.map(|content| Block { extras, ..Block::new(content, node.at()) }),
    })
}

fn decode_data(fields: &mut Fields<'_>, extras: &mut Extras) -> Result<Option<Content>, Invalid> {
    if let Some(mut call) = fields.read("functionCall", Node::fields)? {
        let arguments = match call.take("args") {
            Some(text) if text.is_string() => Arguments::Text(text.text()?),
            object => Arguments::Object(object.map_or(Json::EMPTY_OBJECT, Node::json)),
        };
        let (id, name) = (call.text("id")?.unwrap_or_default(), call.require("name")?.text()?);
        let pieces = [("partialArgs", Weight::Bookkeeping), ("willContinue", Weight::Bookkeeping)];
        extras.keep("functionCall", call, &pieces);
        return Ok(Some(Content::Call(ToolCall::function(id, name, arguments))));
    }
    match fields.take("functionResponse") {
        Some(response) => Ok(Some(Content::Result(result::decode(response, extras)?))),
        None => Ok(media::decode(fields, extras)?.map(Content::Media)),
    }
}

/// A part of a kind that the model does not name, unless it says nothing.
fn native(node: Node<'_>) -> Option<Content> {
    let ran = VENDOR_RAN.iter().find_map(|name| node.get(name));
    let is_data = |member: &Node<'_>| {
        member.bytes() != b"null" && !["thought", SIGNATURE].iter().any(|name| member.is_named(name))
    };
    let tag = ran.or_else(|| node.children().find(is_data))?.key();
    let weight = if ran.is_some() { Weight::Hint } else { Weight::Contract };
    Some(Content::Native(Native::new(PROTOCOL, tag, node, weight)))
}

pub(super) fn can_write(content: &Content) -> bool {
    match content {
        Content::Text { .. } | Content::Refusal(_) | Content::Reasoning(_) | Content::Result(_) => true,
        Content::Call(call) => call.arguments.to_object().is_some(),
        Content::Media(media) => media::can_write(media),
        Content::Native(native) => native.protocol == PROTOCOL,
        Content::Tools(_) | Content::ToolReference(_) => false,
    }
}

/// Writes blocks as parts, putting the state of reasoning without text on the part that follows it.
#[derive(Default)]
pub(super) struct Parts {
    signature: Option<Text>,
}

impl Parts {
    /// Writes a block that [`can_write`] accepts.
    pub fn write(&mut self, block: &Block, out: &mut Writer, notes: &mut Notes) {
        let extras = &block.extras;
        match &block.content {
            Content::Reasoning(Reasoning { text, state }) => {
                let signature = state.as_ref().map(|state| &state.value);
                let is_flagged = extras.get("", "thought").is_some();
                if text.is_empty() && !is_flagged {
                    return signature.into_iter().for_each(|signature| self.hold(signature, out));
                }
                self.flush(out);
                out.object(|out| {
                    out.field("text", text);
                    out.optional("thought", (!is_flagged).then_some(true));
                    out.optional(SIGNATURE, signature);
                    extras.write("", out);
                });
            }
            Content::Native(native) => {
                self.flush(out);
                out.value(&native.json);
            }
            Content::Text { text, .. } | Content::Refusal(text) => {
                self.part(extras, out, |out| out.field("text", text));
            }
            Content::Media(file) => self.part(extras, out, |out| media::encode(file, block, out, notes)),
            Content::Call(call) => self.part(extras, out, |out| encode_call(call, extras, out)),
            Content::Result(returned) => {
                self.part(extras, out, |out| result::encode(returned, extras, out, notes));
            }
            Content::Tools(_) | Content::ToolReference(_) => note_unsent(block, notes),
        }
    }

    fn part(&mut self, extras: &Extras, out: &mut Writer, data: impl FnOnce(&mut Writer)) {
        out.object(|out| {
            data(out);
            out.optional(SIGNATURE, self.signature.take());
            extras.write("", out);
        });
    }

    /// Writes a text part, which may be empty.
    pub fn text(&mut self, text: &Text, out: &mut Writer) {
        self.part(&Extras::default(), out, |out| out.field("text", text));
    }

    fn hold(&mut self, signature: &Text, out: &mut Writer) {
        self.flush(out);
        self.signature = Some(signature.clone());
    }

    /// Keeps a signature for the next part, unless one is waiting already.
    pub fn try_hold(&mut self, signature: &Text) -> bool {
        let is_free = self.signature.is_none();
        self.signature.get_or_insert_with(|| signature.clone());
        is_free
    }

    /// Writes a signature that no part has taken.
    pub fn flush(&mut self, out: &mut Writer) {
        if self.signature.is_some() {
            self.text(&Text::default(), out);
        }
    }
}

fn encode_call(call: &ToolCall, extras: &Extras, out: &mut Writer) {
    out.member("functionCall").object(|out| {
        out.optional("id", Some(&call.id).filter(|id| !id.is_empty()));
        out.field("name", &call.name);
        out.optional("args", call.arguments.to_object());
        extras.write("functionCall", out);
    });
}

/// Writes the part that ends a streamed thought with its signature.
pub(super) fn sign_thought(signature: &Text, out: &mut Writer) {
    out.object(|out| {
        out.tag("text", "");
        out.field("thought", true);
        out.field(SIGNATURE, signature);
    });
}
