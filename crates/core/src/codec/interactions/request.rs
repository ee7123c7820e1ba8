//! Requests and the steps of their input.

use std::collections::HashSet;

use super::content::{self, is_content, tag_of};
use super::{PROTOCOL, settings, step, tool};
use crate::codec::note_unsent;
use crate::json::{Fields, Invalid, Json, Node, Text, Writer};
use crate::model::{
    Block, CallKind, Content, Extras, Input, Kept, Reasoning, Request, Role, Tool, ToolResult, Turn, Weight,
};
use crate::notes::Notes;

/// The scope of the extra that marks a turn whose source is the whole `input` rather than one step of it.
const WHOLE_INPUT: &str = "input";

pub(super) fn decode(body: Node<'_>) -> Result<Request, Invalid> {
    let mut fields = body.fields()?;
    let model = fields.read("model", Node::str)?.unwrap_or_default().into_owned();
    let stream = fields.bool("stream")?;
    let instructions = fields.read("system_instruction", |system| {
        let text = Some(system.text()?).filter(|text| !text.is_empty());
        let blocks = text.map(|text| Block::text(text, system.at())).into_iter().collect();
        Ok(Kept::new(Turn::new(Role::System, blocks, system.at()), PROTOCOL, system.json()))
    })?;
    let mut tools = fields.read("tools", |list| Ok((list.list(tool::decode)?, list.json())))?;
    let defined = tools.as_mut().map_or(&mut [][..], |(tools, _)| tools);
    let input = match body.get("previous_interaction_id") {
        Some(_) => fields.take("input"),
        None => Some(fields.require("input")?),
    };
    let mut turns = input.map(decode_input).transpose()?.unwrap_or_default();
    mark_searches(turns.iter_mut().flat_map(|(turn, _)| &mut turn.blocks), defined);
    let apart = ["model", "stream", "system_instruction", "input", "tools"];
    let settings = Kept::members(settings::decode(fields, defined)?, PROTOCOL, body, &apart);
    let turns = turns.into_iter().map(|(turn, source)| Kept::new(turn, PROTOCOL, source)).collect();
    let tools = tools.map(|(tools, source)| Kept::new(tools, PROTOCOL, source));
    Ok(Request { model, stream, instructions, turns, tools, settings, ..Request::default() })
}

fn decode_input(input: Node<'_>) -> Result<Vec<(Turn, Json)>, Invalid> {
    if input.is_array() && (input.is_vacant() || !input.children().all(is_content)) {
        return input.list(|step| Ok((decode_step(step)?, step.json())));
    }
    let mut turn = if input.is_object() { decode_step(input)? } else { decode_bare(input)? };
    turn.extras.add(WHOLE_INPUT, input, Weight::Bookkeeping);
    Ok(vec![(turn, input.json())])
}

/// Contents outside any step are the user's.
fn decode_bare(node: Node<'_>) -> Result<Turn, Invalid> {
    Ok(Turn::new(Role::User, content::decode_all(node, step_of(Role::User))?, node.at()))
}

/// The type of the step that holds a role's contents.
fn step_of(role: Role) -> &'static str {
    match role {
        Role::System | Role::Developer => "system_input",
        Role::User => "user_input",
        Role::Assistant => "model_output",
    }
}

fn decode_step(node: Node<'_>) -> Result<Turn, Invalid> {
    if is_content(node) {
        return decode_bare(node);
    }
    let mut fields = node.fields()?;
    let tag = fields.require("type")?;
    let (role, content) = match tag.escaped()? {
        b"user_input" => return decode_message(Role::User, fields),
        b"model_output" => return decode_message(Role::Assistant, fields),
        b"system_input" => return decode_message(Role::System, fields),
        b"function_result" => (Role::User, Content::Result(decode_result(&mut fields)?)),
        _ => (Role::Assistant, step::decode(tag, &mut fields)?),
    };
    let extras = if let Content::Native(_) = content { Extras::default() } else { Extras::of(fields, &[]) };
    Ok(Turn::new(role, vec![Block { extras, ..Block::new(content, node.at()) }], node.at()))
}

fn decode_message(role: Role, mut fields: Fields<'_>) -> Result<Turn, Invalid> {
    let blocks = fields.read("content", |node| content::decode_all(node, step_of(role)))?;
    let mut turn = Turn::new(role, blocks.unwrap_or_default(), fields.at());
    if let Some(added) = fields.take("added_tools").filter(|added| !added.is_vacant()) {
        turn.blocks.push(Block::new(Content::Tools(added.list(tool::decode)?), added.at()));
    }
    Ok(Turn { extras: Extras::of(fields, &[("removed_tools", Weight::Contract)]), ..turn })
}

fn decode_result(fields: &mut Fields<'_>) -> Result<ToolResult, Invalid> {
    let is_part = |node| is_content(node) || tag_of(node) == b"function";
    let content = match fields.take("result").filter(|result| !result.is_vacant()) {
        None => Vec::new(),
        Some(text) if text.is_string() => vec![Block::text(text.text()?, text.at())],
        Some(list) if list.is_array() && list.children().any(is_part) => list.list(content::decode_block)?,
        Some(value) => vec![Block::text(value.json().as_str(), value.at())],
    };
    Ok(ToolResult {
        call_id: fields.require("call_id")?.text()?,
        name: fields.text("name")?,
        kind: CallKind::Function,
        content,
        is_error: fields.bool("is_error")?.unwrap_or(false),
    })
}

/// The client's own tool search is called like any function, so only its name tells.
fn mark_searches<'a>(blocks: impl Iterator<Item = &'a mut Block>, tools: &[Tool]) {
    let mut functions = tools.iter().filter_map(Tool::as_function);
    let Some(search) = functions.find(|function| matches!(function.input, Input::ToolSearch(_))) else {
        return;
    };
    let mut ids = HashSet::new();
    for block in blocks {
        match &mut block.content {
            Content::Call(call) if call.name == search.name => {
                call.kind = CallKind::ToolSearch;
                ids.insert(call.id.to_string());
            }
            Content::Result(result)
                if result.name.as_ref() == Some(&search.name) || ids.contains(&*result.call_id.to_str()) =>
            {
                result.kind = CallKind::ToolSearch;
            }
            _ => {}
        }
    }
}

pub(super) fn encode(request: &Request, out: &mut Writer, notes: &mut Notes) {
    out.object(|out| {
        if request.settings.extras.get("", "agent").is_none() {
            out.field("model", &request.model);
        }
        out.optional("stream", request.stream);
        request.settings.write(PROTOCOL, out, |_, out| settings::encode(request, out, notes));
        if let Some(tools) = &request.tools {
            tools.write(PROTOCOL, out.member("tools"), |tools, out| {
                out.array(|out| tools.iter().for_each(|one| tool::encode(one, out, notes)));
            });
        }
        if let Some(system) = &request.instructions {
            system.write(PROTOCOL, out.member("system_instruction"), |turn, out| {
                encode_instructions(turn, out, notes);
            });
        }
        encode_input(request, out, notes);
    });
}

fn encode_instructions(turn: &Turn, out: &mut Writer, notes: &mut Notes) {
    note_cache_marks(turn, notes);
    turn.blocks.iter().filter(|block| block.as_text().is_none()).for_each(|block| note_unsent(block, notes));
    let gap = Text::from("\n\n");
    out.joined(turn.blocks.iter().filter_map(Block::as_text).flat_map(|text| [&gap, text]).skip(1));
}

fn note_cache_marks(turn: &Turn, notes: &mut Notes) {
    for block in turn.blocks.iter().flat_map(Block::with_nested) {
        settings::note_cache(block.cache, notes);
    }
}

fn encode_input(request: &Request, out: &mut Writer, notes: &mut Notes) {
    if let [only] = &request.turns[..]
        && let Some(source) = only.source(PROTOCOL).filter(|_| only.extras.has(WHOLE_INPUT))
    {
        return out.field("input", source);
    }
    if request.turns.is_empty() && request.settings.previous.is_some() {
        return;
    }
    out.member("input").array(|out| {
        for turn in &request.turns {
            match turn.source(PROTOCOL).filter(|_| !turn.extras.has(WHOLE_INPUT)) {
                Some(source) => out.value(source),
                None => encode_turn(turn, request.tools(), out, notes),
            }
        }
    });
}

/// Writes a step for each run of contents, and one for each other block.
fn encode_turn(turn: &Turn, tools: &[Tool], out: &mut Writer, notes: &mut Notes) {
    note_cache_marks(turn, notes);
    let in_message = |block: &Block| {
        content::fits(&block.content) || turn.role.instructs() && matches!(block.content, Content::Tools(_))
    };
    if turn.blocks.is_empty() && turn.extras.has("") {
        encode_message(turn.role, &[], &turn.extras, out, notes);
    }
    for run in turn.blocks.chunk_by(|one, next| in_message(one) && in_message(next)) {
        match run {
            [block] if !in_message(block) => encode_step(block, tools, out, notes),
            run => encode_message(turn.role, run, &turn.extras, out, notes),
        }
    }
}

fn encode_message(role: Role, blocks: &[Block], extras: &Extras, out: &mut Writer, notes: &mut Notes) {
    out.object(|out| {
        out.tag("type", step_of(role));
        let mut contents = blocks.iter().filter(|block| content::fits(&block.content)).peekable();
        if contents.peek().is_some() {
            out.member("content")
                .array(|out| contents.for_each(|one| content::encode_block(one, out, notes)));
        }
        let mut added = blocks.iter().flat_map(added_tools).peekable();
        if added.peek().is_some() {
            out.member("added_tools").array(|out| added.for_each(|one| tool::encode(one, out, notes)));
        }
        extras.write("", out);
    });
}

fn added_tools(block: &Block) -> &[Tool] {
    if let Content::Tools(tools) = &block.content { tools } else { &[] }
}

fn encode_step(block: &Block, tools: &[Tool], out: &mut Writer, notes: &mut Notes) {
    let mut write = |members: &mut dyn FnMut(&mut Writer)| {
        out.object(|out| {
            members(out);
            block.extras.write("", out);
        });
    };
    match &block.content {
        Content::Reasoning(reasoning) => {
            // A summary that is more than text is among the extras.
            let text = if block.extras.get("", "summary").is_some() {
                Text::default()
            } else {
                reasoning.text.clone()
            };
            let reasoning = Reasoning { text, state: reasoning.state.clone() };
            write(&mut |out| step::encode_thought(&reasoning, out));
        }
        Content::Call(call) => match call.arguments.to_object() {
            Some(arguments) => write(&mut |out| step::encode_call(call, &arguments, out)),
            None => note_unsent(block, notes),
        },
        Content::Result(result) => write(&mut |out| encode_result(result, tools, out, notes)),
        Content::Tools(_) => {
            encode_message(Role::System, std::slice::from_ref(block), &Extras::default(), out, notes);
        }
        Content::Native(native) if native.protocol == PROTOCOL => out.value(&native.json),
        _ => note_unsent(block, notes),
    }
}

fn encode_result(result: &ToolResult, tools: &[Tool], out: &mut Writer, notes: &mut Notes) {
    out.tag("type", "function_result");
    out.field("call_id", &result.call_id);
    out.optional("name", result.name.as_ref());
    out.optional("is_error", result.is_error.then_some(true));
    // The vendor refuses empty text here.
    let parts = result.content.iter().filter(|part| !part.as_text().is_some_and(Text::is_empty));
    let out = out.member("result");
    match &result.content[..] {
        _ if parts.clone().next().is_none() => out.value(Json::EMPTY_OBJECT),
        [Block { content: Content::Text { text, .. }, .. }] => out.value(text),
        _ => out.array(|out| parts.for_each(|part| encode_result_part(part, tools, out, notes))),
    }
}

fn encode_result_part(part: &Block, tools: &[Tool], out: &mut Writer, notes: &mut Notes) {
    match &part.content {
        content if content::fits(content) => content::encode_block(part, out, notes),
        Content::Tools(found) => found.iter().for_each(|one| tool::encode(one, out, notes)),
        Content::ToolReference(name) => {
            match tools.iter().find(|one| one.as_function().is_some_and(|function| function.name == *name)) {
                Some(found) => tool::encode(found, out, notes),
                None => note_unsent(part, notes),
            }
        }
        Content::Native(native) if native.protocol == PROTOCOL => out.value(&native.json),
        _ => note_unsent(part, notes),
    }
}
