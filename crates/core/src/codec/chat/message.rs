//! The messages of a request.

use super::{Dialect, PROTOCOL, cache, call, part, reasoning};
use crate::codec::note_unsent;
use crate::json::{Fields, Invalid, Json, Node, Text, Writer};
use crate::model::{Block, Content, Extras, Kept, Native, Role, ToolResult, Turn, Weight};
use crate::notes::Notes;

/// What SDKs leave on a message that they send back.
const ECHOED: &[(&str, Weight)] = &[("annotations", Weight::Bookkeeping), ("parsed", Weight::Bookkeeping)];

pub(super) fn decode(node: Node<'_>) -> Result<Kept<Turn>, Invalid> {
    let mut fields = node.fields()?;
    let tag = fields.require("role")?;
    let (role, is_result) = match tag.escaped()? {
        b"system" => (Role::System, false),
        b"developer" => (Role::Developer, false),
        b"user" => (Role::User, false),
        b"assistant" => (Role::Assistant, false),
        b"tool" | b"function" => (Role::User, true),
        _ => return Err(tag.expected("\"system\", \"developer\", \"user\", \"assistant\" or \"tool\"")),
    };
    let mut turn = Turn::new(role, Vec::new(), node.at());
    if is_result {
        turn.blocks.push(decode_result(fields)?);
        return Ok(Kept::new(turn, PROTOCOL, node.json()));
    }
    if role == Role::Assistant {
        turn.blocks = decode_assistant(&mut fields)?;
        turn.blocks.extend(fields.take("audio").map(earlier_audio));
        if let Some(prefix) = fields.take("prefix") {
            let weight = if prefix.bool()? { Weight::Contract } else { Weight::Bookkeeping };
            turn.extras.add("", prefix, weight);
        }
    } else {
        turn.blocks = part::decode_all(fields.require("content")?)?;
    }
    if let Some(last) = turn.blocks.last_mut() {
        last.cache = cache::decode(&mut fields, &mut last.extras)?.or(last.cache);
    }
    turn.extras.keep("", fields, ECHOED);
    Ok(Kept::new(turn, PROTOCOL, node.json()))
}

/// Takes what an assistant's message has in a request and in a reply alike.
pub(super) fn decode_assistant(fields: &mut Fields<'_>) -> Result<Vec<Block>, Invalid> {
    let mut blocks = reasoning::decode(fields)?;
    if let Some(content) = fields.take("content").filter(|content| !content.is_vacant()) {
        blocks.extend(part::decode_all(content)?);
    }
    if let Some(refusal) = fields.take("refusal").filter(|refusal| !refusal.is_vacant()) {
        blocks.push(Block::new(Content::Refusal(refusal.text()?), refusal.at()));
    }
    for image in fields.read("images", Node::items)?.into_iter().flatten() {
        blocks.push(Block::new(part::decode(image)?.content, image.at()));
    }
    call::decode_all(fields, &mut blocks)?;
    Ok(blocks)
}

/// A spoken answer, which its vendor holds. Others can be given the transcript, if the client kept it.
fn earlier_audio(node: Node<'_>) -> Block {
    let as_text = node.get("transcript").and_then(|text| text.text().ok());
    let native = Native { as_text, ..Native::new(PROTOCOL, "audio".into(), node, Weight::Held) };
    Block::new(Content::Native(native), node.at())
}

fn decode_result(mut fields: Fields<'_>) -> Result<Block, Invalid> {
    let node = fields.node();
    let name = node.get("name").map(Node::text).transpose()?;
    let call_id =
        if name.is_some() { fields.take("tool_call_id") } else { Some(fields.require("tool_call_id")?) };
    let call_id = call_id.map(Node::text).transpose()?.unwrap_or_default();
    if call_id.is_empty() {
        fields.take("name");
    }
    let mut content = fields.read("content", part::decode_all)?.unwrap_or_default();
    let mut extras = Extras::default();
    let mut mark = cache::decode(&mut fields, &mut extras)?;
    // A mark at the end of the content is a mark on the result.
    if let Some(last) = content.last_mut() {
        mark = last.cache.take().or(mark);
        last.extras.0.append(&mut extras.0);
    }
    extras.keep("", fields, &[("name", Weight::Bookkeeping)]);
    let result = ToolResult { call_id, name, content, ..ToolResult::default() };
    Ok(Block { content: Content::Result(result), cache: mark, extras, at: node.at() })
}

/// Writes a turn as messages: one for each tool result, then one for the rest.
pub(super) fn encode(turn: &Turn, dialect: Dialect<'_>, out: &mut Writer, notes: &mut Notes) {
    let role = match turn.role {
        Role::System => "system",
        Role::Developer => "developer",
        Role::User => "user",
        Role::Assistant => "assistant",
    };
    let mut results = 0;
    for (block, result) in turn.blocks.iter().filter_map(|block| Some((block, block.as_result()?))) {
        out.object(|out| encode_result(block, result, dialect, out, notes));
        results += 1;
    }
    if results > 0 && results == turn.blocks.len() {
        return;
    }
    out.object(|out| {
        out.tag("role", role);
        if turn.role == Role::Assistant {
            encode_assistant(&turn.blocks, dialect, out, notes);
        } else {
            let takes_media = turn.role == Role::User || dialect.as_written;
            let is_refused = |block: &&Block| !takes_media && matches!(block.content, Content::Media(_));
            turn.blocks.iter().filter(is_refused).for_each(|block| note_unsent(block, notes));
            let rest = turn.blocks.iter().filter(|block| block.as_result().is_none() && !is_refused(block));
            part::encode_all(rest, dialect, out.member("content"), notes);
        }
        turn.extras.write("", out);
    });
}

fn encode_result(
    block: &Block,
    result: &ToolResult,
    dialect: Dialect<'_>,
    out: &mut Writer,
    notes: &mut Notes,
) {
    if result.call_id.is_empty() && dialect.as_written {
        out.tag("role", "function");
        out.field("name", &result.name);
    } else {
        out.tag("role", "tool");
        out.field("tool_call_id", &result.call_id);
    }
    let (earlier, marked) = match result.content.split_last().filter(|_| block.cache.is_some()) {
        Some((last, earlier)) => (earlier, Some(Block { cache: block.cache, ..last.clone() })),
        None => (&result.content[..], None),
    };
    cache::note_dropped(block.cache.as_ref().filter(|_| marked.is_none()), notes);
    part::encode_all(earlier.iter().chain(&marked), dialect, out.member("content"), notes);
    if result.is_error {
        notes.dropped("result_error_dropped", block.at, "the target has no flag for a tool that failed");
    }
    block.extras.write("", out);
}

/// The JSON of a native block that is the member `name` of a message, or an element of it.
fn native_member<'a>(block: &'a Block, name: &str) -> Option<&'a Json> {
    match &block.content {
        Content::Native(native) if native.protocol == PROTOCOL && native.tag == name => Some(&native.json),
        _ => None,
    }
}

fn words(block: &Block) -> Option<&Text> {
    match &block.content {
        Content::Refusal(text) if block.cache.is_none() => Some(text),
        _ => part::plain(block),
    }
}

fn encode_assistant(blocks: &[Block], dialect: Dialect<'_>, out: &mut Writer, notes: &mut Notes) {
    let (mut parts, mut images, mut has_calls) = (Vec::new(), Vec::new(), false);
    for block in blocks {
        match &block.content {
            Content::Call(_) => has_calls = true,
            Content::Native(_) if native_member(block, "tool_calls").is_some() => has_calls = true,
            Content::Native(_) if native_member(block, "audio").is_some() => {}
            Content::Reasoning(_) => cache::note_dropped(block.cache.as_ref(), notes),
            Content::Result(_) => {}
            Content::Media(_) => match part::as_image(&block.content).filter(|_| dialect.as_written) {
                Some(image) => images.push(image),
                None => note_unsent(block, notes),
            },
            _ => parts.push(block),
        }
    }
    let audio = blocks.iter().find_map(|block| native_member(block, "audio"));
    out.member("content");
    if parts.is_empty() && (has_calls || audio.is_some()) {
        out.value(None::<bool>);
    } else if !dialect.as_written && parts.iter().copied().all(|block| words(block).is_some()) {
        // Many servers take only a string from the assistant, and OpenAI no refusal beside text.
        out.joined(parts.iter().copied().filter_map(words));
    } else {
        part::encode_all(parts.iter().copied(), dialect, out, notes);
    }
    out.optional("audio", audio);
    if !images.is_empty() {
        out.member("images").array(|out| {
            images.iter().enumerate().for_each(|(at, image)| part::encode_image(at, image, out))
        });
    }
    encode_reasoning(blocks, has_calls, dialect, out, notes);
    if has_calls {
        encode_calls(blocks, dialect, out, notes);
    }
}

fn encode_reasoning(
    blocks: &[Block],
    has_calls: bool,
    dialect: Dialect<'_>,
    out: &mut Writer,
    notes: &mut Notes,
) {
    match &dialect.target.reasoning_field {
        // A server that wants its reasoning back refuses calls without the field, but takes it empty.
        Some(field) if has_calls || reasoning::texts(blocks).next().is_some() => {
            reasoning::encode_text(blocks, out.key(field));
        }
        _ => {
            let is_lost = |block: &&Block| {
                block.as_reasoning().is_some_and(|thought| !thought.text.is_empty())
                    && reasoning::place(&block.content).is_none()
            };
            for block in blocks.iter().filter(is_lost) {
                notes.dropped("reasoning_dropped", block.at, "the target takes no reasoning text back");
            }
        }
    }
    reasoning::encode_state(blocks, out);
}

fn encode_calls(blocks: &[Block], dialect: Dialect<'_>, out: &mut Writer, notes: &mut Notes) {
    let mut calls = call::signed(blocks);
    if let (Some((block, only, None)), None) = (calls.next(), calls.next())
        && only.id.is_empty()
        && dialect.as_written
    {
        return call::encode_body(
            only,
            &only.arguments.to_text(),
            &block.extras,
            out.member("function_call"),
        );
    }
    out.member("tool_calls").array(|out| {
        for (block, one, signature) in call::signed(blocks) {
            out.object(|out| {
                call::encode(&one.id, one, &call::whole_arguments(one), &block.extras, out);
                reasoning::encode_signature(signature, out);
                cache::encode_outside_content(block.cache.as_ref(), &block.extras, out, notes);
                block.extras.write("", out);
            });
        }
        blocks.iter().filter_map(|block| native_member(block, "tool_calls")).for_each(|json| out.value(json));
    });
}
