//! Tool calls, in requests, replies and streams.

use super::reasoning::{self, Place};
use super::{PROTOCOL, cache};
use crate::codec::ReplyContext;
use crate::json::{Fields, Invalid, Node, Text, Writer};
use crate::model::{Arguments, Block, CallKind, Content, Extras, Native, ToolCall, Weight};

/// The scope of a call's `function` or `custom` object.
pub(super) const BODY: &str = "body";

/// The type of a kind of call, which also names its body, and the member that holds its arguments.
pub(super) fn names(kind: CallKind) -> (&'static str, &'static str) {
    if kind == CallKind::Freeform { ("custom", "input") } else { ("function", "arguments") }
}

/// The kind and the body of an element of `tool_calls`.
pub(super) fn body(entry: Node<'_>) -> Option<(CallKind, Node<'_>)> {
    [CallKind::Function, CallKind::Freeform]
        .into_iter()
        .find_map(|kind| Some((kind, entry.get(names(kind).0)?)))
}

/// Some servers write arguments as an object.
pub(super) fn arguments(node: Node<'_>) -> Arguments {
    node.text().map_or_else(|_| Arguments::Object(node.json()), Arguments::Text)
}

/// Takes a message's calls, each after its thought signature.
pub(super) fn decode_all(fields: &mut Fields<'_>, blocks: &mut Vec<Block>) -> Result<(), Invalid> {
    for entry in fields.read("tool_calls", Node::items)?.into_iter().flatten() {
        decode(entry, blocks)?;
    }
    if let Some(legacy) = fields.take("function_call").filter(|call| !call.is_vacant()) {
        blocks.push(decode_body(Text::default(), CallKind::Function, legacy)?);
    }
    Ok(())
}

fn decode(entry: Node<'_>, blocks: &mut Vec<Block>) -> Result<(), Invalid> {
    let mut fields = entry.fields()?;
    let tag = fields.text("type")?.unwrap_or_else(|| "function".into());
    let kind = match body(entry) {
        Some((kind, _)) => kind,
        None if tag == "function" => CallKind::Function,
        None => {
            let native = Native::new(PROTOCOL, "tool_calls".into(), entry, Weight::Contract);
            blocks.push(Block::new(Content::Native(native), entry.at()));
            return Ok(());
        }
    };
    blocks.extend(reasoning::take_call_signature(&mut fields)?);
    let id = fields.text("id")?.unwrap_or_default();
    let mut block = Block { at: entry.at(), ..decode_body(id, kind, fields.require(names(kind).0)?)? };
    block.cache = cache::decode(&mut fields, &mut block.extras)?;
    block.extras.keep("", fields, &[("index", Weight::Bookkeeping)]);
    blocks.push(block);
    Ok(())
}

fn decode_body(id: Text, kind: CallKind, node: Node<'_>) -> Result<Block, Invalid> {
    let mut fields = node.fields()?;
    let name = fields.require("name")?.text()?;
    let arguments = fields.take(names(kind).1).map_or(Arguments::Text(Text::default()), arguments);
    let mut extras = Extras::default();
    extras.keep(BODY, fields, &[("parsed_arguments", Weight::Bookkeeping)]);
    let call = ToolCall { kind, ..ToolCall::function(id, name, arguments) };
    Ok(Block { extras, ..Block::new(Content::Call(call), node.at()) })
}

/// A message's calls, each with the thought signature that stands ahead of it.
pub(super) fn signed(blocks: &[Block]) -> impl Iterator<Item = (&Block, &ToolCall, Option<&Text>)> {
    let mut signature = None;
    blocks.iter().filter_map(move |block| {
        if let Some(Place::NextCall(value)) = reasoning::place(&block.content) {
            signature = Some(value);
        }
        Some((block, block.as_call()?, signature.take()))
    })
}

/// A call's whole arguments. None at all are `{}`, which clients can parse.
pub(super) fn whole_arguments(call: &ToolCall) -> Text {
    let text = call.arguments.to_text();
    if text.is_empty() && call.kind != CallKind::Freeform { "{}".into() } else { text }
}

/// An id for the call at `position`, where the upstream gave none. Some clients keep only an id's start.
pub(super) fn id_or_minted(id: &Text, position: usize, context: &ReplyContext) -> Text {
    if id.is_empty() { format!("call_{position}{}", context.id).into() } else { id.clone() }
}

/// Writes the members of an element of `tool_calls`.
pub(super) fn encode(id: &Text, call: &ToolCall, arguments: &Text, extras: &Extras, out: &mut Writer) {
    let tag = names(call.kind).0;
    out.field("id", id);
    out.tag("type", tag);
    encode_body(call, arguments, extras, out.member(tag));
}

pub(super) fn encode_body(call: &ToolCall, arguments: &Text, extras: &Extras, out: &mut Writer) {
    out.object(|out| {
        out.field("name", &call.name);
        out.field(names(call.kind).1, arguments);
        extras.write(BODY, out);
    });
}
