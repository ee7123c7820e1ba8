//! Writes a request's `input`.

use std::collections::HashMap;

use super::input_in::{ID, PAIRED_ID};
use super::{PARAGRAPH, PROTOCOL, item, part, tool};
use crate::codec::note_unsent;
use crate::json::{Text, Writer};
use crate::model::{
    Block, CacheMark, CallKind, Content, Extras, Kept, Reasoning, Request, Role, Tool, ToolResult, Turn,
};
use crate::notes::Notes;
use crate::registry::Capabilities;

/// Writes `input`, with `lead` ahead of the request's turns.
pub(super) fn encode(
    request: &Request,
    lead: Option<&Turn>,
    target: &Capabilities,
    out: &mut Writer,
    notes: &mut Notes,
) {
    let is_own = request.protocol == Some(PROTOCOL);
    if let Some(document) = request.document.as_ref().filter(|_| is_own && lead.is_none()) {
        // The client's way of writing no items, or just one, stays as it was.
        match (document.root().get("input"), &request.turns[..]) {
            (None, []) => return,
            (Some(input), [only]) if !input.is_array() && only.source(PROTOCOL) == Some(&input.json()) => {
                return out.field("input", input.json());
            }
            _ => {}
        }
    }
    let mut items = Items { request, target, notes, is_own, reasoned: false, kinds: HashMap::new() };
    out.member("input").array(|out| {
        lead.into_iter().for_each(|turn| items.turn(turn, out));
        request.turns.iter().for_each(|turn| items.kept(turn, out));
    });
}

/// Writes turns as items.
struct Items<'a> {
    request: &'a Request,
    target: &'a Capabilities,
    notes: &'a mut Notes,
    /// Whether the client speaks this protocol, and so keeps item ids and phases itself.
    is_own: bool,
    /// Whether a reasoning item has been written in the model's current turn.
    reasoned: bool,
    /// The calls so far that are not of plain functions, by id.
    kinds: HashMap<&'a Text, CallKind>,
}

impl<'a> Items<'a> {
    fn kept(&mut self, turn: &'a Kept<Turn>, out: &mut Writer) {
        self.reasoned &= turn.role == Role::Assistant;
        match turn.source(PROTOCOL).filter(|source| source.bytes().starts_with(b"{") && self.can_repeat(turn))
        {
            Some(source) => {
                turn.blocks.iter().for_each(|block| self.remember(block));
                out.value(source);
            }
            None => self.turn(turn, out),
        }
    }

    /// Whether the vendor takes an item as the client wrote it, given what was sent before it.
    fn can_repeat(&self, turn: &Turn) -> bool {
        let is_paired =
            turn.extras.has(PAIRED_ID) || turn.blocks.iter().any(|block| block.extras.has(PAIRED_ID));
        let is_stateless = self.request.settings.store.as_ref().is_some_and(|store| !store.value);
        let is_hollow = || turn.blocks.iter().filter_map(Block::as_reasoning).any(|one| one.state.is_none());
        (self.reasoned || !is_paired)
            && !(is_stateless && self.target.reasoning_field.is_none() && is_hollow())
    }

    fn remember(&mut self, block: &'a Block) {
        match &block.content {
            Content::Reasoning(_) => self.reasoned = true,
            Content::Call(call) if call.kind != CallKind::Function => {
                _ = self.kinds.insert(&call.id, call.kind)
            }
            Content::Call(call) if !self.kinds.is_empty() => _ = self.kinds.remove(&call.id),
            _ => {}
        }
    }

    fn turn(&mut self, turn: &'a Turn, out: &mut Writer) {
        // An assistant message cannot hold media, so the two go in separate messages.
        let role_of = |block: &Block| match block.content {
            Content::Media(_) if turn.role == Role::Assistant => Role::User,
            _ => turn.role,
        };
        let together =
            |a: &Block, b: &Block| part::is_part(a) && part::is_part(b) && role_of(a) == role_of(b);
        let last_call = turn.blocks.iter().rposition(|block| block.as_call().is_some());
        let last_said = turn.blocks.iter().rposition(|block| block.as_reasoning().is_none());
        let (mut position, mut extras) = (0, Some(&turn.extras));
        for blocks in turn.blocks.chunk_by(together) {
            let first = &blocks[0];
            if !part::is_part(first) {
                let next = turn.blocks.get(position + 1);
                self.item(first, self.is_own || Some(position) < last_said, next, out);
            } else if role_of(first) == turn.role {
                self.message(turn.role, blocks, extras.take(), Some(position) < last_call, out);
            } else {
                let message = "the model's own media is shown to the target in a user message";
                self.notes.changed("media_moved", first.at, message);
                self.message(Role::User, blocks, None, false, out);
            }
            position += blocks.len();
        }
        self.referenced_tools(turn, out);
    }

    fn message(
        &mut self,
        role: Role,
        blocks: &[Block],
        extras: Option<&Extras>,
        calls: bool,
        out: &mut Writer,
    ) {
        out.object(|out| {
            out.tag("type", "message");
            let name = match role {
                Role::System => "system",
                Role::Developer => "developer",
                Role::User => "user",
                Role::Assistant => "assistant",
            };
            out.tag("role", name);
            if role == Role::Assistant {
                // Without its phase, the model takes a remark before a call for a final answer.
                out.optional("phase", (calls && !self.is_own).then_some("commentary"));
                self.assistant_content(blocks, out.member("content"));
            } else {
                out.member("content").array(|out| {
                    blocks.iter().for_each(|block| part::encode_input(block, block.cache, out, self.notes));
                });
            }
            extras.into_iter().for_each(|extras| self.extras(extras, out));
        });
    }

    fn assistant_content(&mut self, blocks: &[Block], out: &mut Writer) {
        blocks.iter().for_each(|block| note_unmarked(block.cache, self.notes));
        // Parts that the model wrote are valid only with an id and a status, so plain text goes as a string.
        if !self.is_own && blocks.iter().all(|block| block.as_text().is_some()) {
            return out.joined(blocks.iter().filter_map(Block::as_text));
        }
        out.array(|out| {
            for block in blocks {
                match &block.content {
                    Content::Native(native) => out.value(&native.json),
                    content => out.object(|out| {
                        part::encode_output(content, out);
                        block.extras.write("", out);
                    }),
                }
            }
        });
    }

    fn extras(&self, extras: &Extras, out: &mut Writer) {
        extras.write(ID, out);
        if self.reasoned {
            extras.write(PAIRED_ID, out);
        }
        extras.write("", out);
    }

    /// Writes a block that is an item. `is_followed` is whether anything that reasoning led to comes after it.
    fn item(&mut self, block: &'a Block, is_followed: bool, next: Option<&Block>, out: &mut Writer) {
        if block.as_result().is_none() {
            note_unmarked(block.cache, self.notes);
        }
        match &block.content {
            Content::Reasoning(reasoning) => return self.reasoning(reasoning, block, is_followed, next, out),
            Content::Call(call) => out.object(|out| {
                item::encode_call(call, out);
                self.extras(&block.extras, out);
            }),
            Content::Result(result) => out.object(|out| {
                self.result(result, block, out);
                self.extras(&block.extras, out);
            }),
            Content::Tools(tools) => self.additional_tools(tools, out),
            Content::Native(native) if native.protocol == PROTOCOL => out.value(&native.json),
            Content::ToolReference(_) => {}
            _ => note_unsent(block, self.notes),
        }
        self.remember(block);
    }

    /// Reasoning from another protocol's client goes without its id, as the items that it led to have none.
    /// The record of a vendor's tool does keep its id, and is refused unless the reasoning before it does too.
    fn reasoning(
        &mut self,
        reasoning: &Reasoning,
        block: &Block,
        is_followed: bool,
        next: Option<&Block>,
        out: &mut Writer,
    ) {
        let wants_text = self.target.reasoning_field.is_some() && !reasoning.text.is_empty();
        if !is_followed || reasoning.state.is_none() && !wants_text {
            let message =
                "the target takes reasoning back only with its encrypted content and what it led to";
            return self.notes.dropped("reasoning_dropped", block.at, message);
        }
        self.reasoned = true;
        out.object(|out| {
            if let Some(state) = &reasoning.state {
                item::encode_reasoning(reasoning, out);
                let leads_to_record = next.is_some_and(|next| matches!(next.content, Content::Native(_)));
                out.optional("id", state.id.as_ref().filter(|_| leads_to_record && !block.extras.has(ID)));
            } else {
                item::encode_reasoning(&Reasoning::default(), out);
                out.member("content")
                    .array(|out| item::encode_thought("reasoning_text", &reasoning.text, out));
            }
            self.extras(&block.extras, out);
        });
    }

    fn result(&mut self, result: &ToolResult, block: &Block, out: &mut Writer) {
        let kind = self.kinds.get(&result.call_id).copied().unwrap_or(result.kind);
        let tag = match kind {
            CallKind::Function => "function_call_output",
            CallKind::Freeform => "custom_tool_call_output",
            CallKind::ToolSearch => "tool_search_output",
        };
        out.tag("type", tag);
        out.field("call_id", &result.call_id);
        if result.is_error {
            self.notes.dropped(
                "result_error_dropped",
                block.at,
                "the target's tool results have no error flag",
            );
        }
        if kind == CallKind::ToolSearch {
            return self.found_tools(result, block, out);
        }
        let parts: Vec<_> =
            result.content.iter().filter(|one| !matches!(one.content, Content::ToolReference(_))).collect();
        match parts[..] {
            [] => {
                note_unmarked(block.cache, self.notes);
                out.tag("output", "");
            }
            [Block { content: Content::Text { text, .. }, cache: None, .. }] if block.cache.is_none() => {
                out.field("output", text);
            }
            _ => out.member("output").array(|out| {
                for (position, one) in parts.iter().enumerate() {
                    let cache = block.cache.filter(|_| position + 1 == parts.len()).or(one.cache);
                    part::encode_input(one, cache, out, self.notes);
                }
            }),
        }
    }

    fn found_tools(&mut self, result: &ToolResult, block: &Block, out: &mut Writer) {
        note_unmarked(block.cache, self.notes);
        let mut found = Vec::new();
        for inner in &result.content {
            match &inner.content {
                Content::Tools(tools) => found.extend(tools),
                _ => {
                    self.notes.dropped("content_dropped", inner.at, "a tool search's result holds only tools")
                }
            }
        }
        out.tag("execution", "client");
        tool::encode_all(found, self.is_own, out.member("tools"), self.notes);
    }

    /// The protocol has no reference to a deferred tool, so its definition is added where the reference was.
    fn referenced_tools(&mut self, turn: &Turn, out: &mut Writer) {
        let mut found = Vec::new();
        for block in turn.blocks.iter().flat_map(Block::with_nested) {
            let Content::ToolReference(name) = &block.content else { continue };
            match tool::loaded(name, self.request.tools()) {
                Some(tool) => found.push(tool),
                None => note_unsent(block, self.notes),
            }
        }
        if !found.is_empty() {
            self.additional_tools(&found, out);
        }
    }

    fn additional_tools(&mut self, tools: &[Tool], out: &mut Writer) {
        out.object(|out| {
            out.tag("type", "additional_tools");
            out.tag("role", "developer");
            tool::encode_all(tools, self.is_own, out.member("tools"), self.notes);
        });
    }
}

/// Writes a turn that holds nothing but text as one string.
pub(super) fn encode_text(turn: &Turn, out: &mut Writer) {
    let separator = Text::from(PARAGRAPH);
    out.joined(turn.blocks.iter().filter_map(Block::as_text).flat_map(|text| [&separator, text]).skip(1));
}

/// Notes a cache mark on something that cannot hold a breakpoint.
pub(super) fn note_unmarked(mark: Option<CacheMark>, notes: &mut Notes) {
    if let Some(mark) = mark {
        notes.dropped(
            "cache_mark_dropped",
            mark.at,
            "the target takes cache breakpoints only on input parts",
        );
    }
}
