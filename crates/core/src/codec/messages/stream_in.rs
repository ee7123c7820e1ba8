//! Reads an upstream's stream.

use super::reply::{decode_block, decode_ending, decode_head, update_usage};
use super::{PROTOCOL, block};
use crate::codec::StreamDecoder;
use crate::failure::Failure;
use crate::json::{Fields, Invalid, Json, Node, Text};
use crate::model::{Arguments, Content, Native, State};
use crate::stream::Assembler;

pub(super) struct Decoder;

impl StreamDecoder for Decoder {
    fn event(&mut self, event: Node<'_>, into: &mut Assembler) -> Result<(), Failure> {
        let mut fields = event.fields()?;
        let tag = fields.require("type")?;
        match tag.escaped()? {
            b"content_block_delta" => delta(fields.require("index")?.u64()?, fields.require("delta")?, into)?,
            b"content_block_start" => {
                open(fields.require("index")?.u64()?, fields.require("content_block")?, into)?
            }
            b"content_block_stop" => close(fields.require("index")?.u64()?, into)?,
            b"message_start" => start(fields.require("message")?.fields()?, into)?,
            b"message_delta" => {
                usage(&mut fields, into);
                let mut delta = fields.require("delta")?.fields()?;
                if let Some(ending) = decode_ending(&mut delta)? {
                    into.end(ending);
                }
                into.unread.fields(delta, &[]);
                into.unread.fields(fields, &[]);
            }
            b"message_stop" => into.done(),
            b"ping" => {}
            b"error" => return Err(Failure::in_reply(PROTOCOL, event)),
            _ => into.unread.add(tag.str()?.into_owned()),
        }
        Ok(())
    }
}

fn usage(fields: &mut Fields<'_>, into: &mut Assembler) {
    if let Some(usage) = fields.take("usage") {
        update_usage(usage, into.usage.get_or_insert_default(), &mut into.unread);
    }
}

/// A message that resumes a code container's tool call arrives whole in this event.
fn start(mut message: Fields<'_>, into: &mut Assembler) -> Result<(), Invalid> {
    usage(&mut message, into);
    into.start(decode_head(&mut message)?);
    for node in message.take("content").into_iter().flat_map(Node::children) {
        let content = decode_block(node, &mut into.unread)?;
        into.push(content);
    }
    if let Some(ending) = decode_ending(&mut message)? {
        into.end(ending);
    }
    into.unread.fields(message, &["type", "role"]);
    Ok(())
}

fn open(index: u64, node: Node<'_>, into: &mut Assembler) -> Result<(), Invalid> {
    let mut content = decode_block(node, &mut into.unread)?;
    if let Content::Call(call) = &mut content
        && node.get("input").is_none_or(Node::is_vacant)
    {
        // The opening `{}` is a placeholder, not the start of the arguments.
        call.arguments = Arguments::Text(Text::default());
    }
    into.open(index, content);
    Ok(())
}

fn delta(index: u64, node: Node<'_>, into: &mut Assembler) -> Result<(), Invalid> {
    let mut fields = node.fields()?;
    let tag = fields.require("type")?;
    match (tag.escaped()?, into.get(index)) {
        (b"text_delta", _) => into.append(index, fields.require("text")?.text()?)?,
        (b"thinking_delta", _) => into.append(index, fields.require("thinking")?.text()?)?,
        (b"input_json_delta", _) => into.append(index, fields.require("partial_json")?.text()?)?,
        (b"signature_delta", Some(Content::Reasoning(reasoning))) => {
            let more = fields.require("signature")?.text()?;
            let whole = Text::join(reasoning.state.iter().map(|state| &state.value).chain([&more]), "");
            reasoning.state = (!whole.is_empty()).then(|| State::new(PROTOCOL, whole));
        }
        (b"citations_delta", Some(Content::Text { citations, .. })) => {
            citations.push(block::decode_citation(fields.require("citation")?)?);
        }
        (b"compaction_delta", Some(Content::Native(native))) => {
            for member in fields.unread() {
                set_member(native, member.key(), member.json())?;
            }
            native.as_text = node.get("content").and_then(|summary| summary.text().ok());
        }
        _ => into.unread.add(tag.str()?.into_owned()),
    }
    Ok(())
}

/// A tool that the vendor runs has its input streamed too, and must be whole when it is sent back.
fn close(index: u64, into: &mut Assembler) -> Result<(), Invalid> {
    if let Some(Content::Native(_)) = into.get(index)
        && let Some(input) = into.text_so_far(index).filter(|input| !input.is_empty())
        && let (Some(input), Some(Content::Native(native))) =
            (Arguments::Text(input).to_object(), into.get(index))
    {
        set_member(native, "input".into(), input)?;
    }
    into.close(index);
    Ok(())
}

fn set_member(native: &mut Native, name: Text, value: Json) -> Result<(), Invalid> {
    native.json = native.json.document()?.root().with_members(&[(&name.to_str(), value)]);
    Ok(())
}
