//! Unstreamed replies, and the usage and endings that streams share with them.

use super::{PROTOCOL, block};
use crate::codec::{ReplyContext, note_unsaid};
use crate::failure::Failure;
use crate::json::{Fields, Invalid, Node, Writer};
use crate::model::{Block, Content, Ending, Head, Lifetime, Reason, Reply, Tier, Unread, Usage};
use crate::notes::{NoteKind, Notes};

pub(super) fn decode(body: Node<'_>) -> Result<Reply, Failure> {
    if body.get("error").is_some() {
        return Err(Failure::in_reply(PROTOCOL, body));
    }
    let mut fields = body.fields()?;
    let mut reply = Reply { head: decode_head(&mut fields)?, ..Reply::default() };
    reply.blocks =
        fields.require("content")?.list(|node| Ok(decode_block(node, &mut reply.unread)?.into()))?;
    reply.ending = decode_ending(&mut fields)?.unwrap_or(Reason::Unknown.into());
    if let Some(usage) = fields.take("usage") {
        update_usage(usage, reply.usage.get_or_insert_default(), &mut reply.unread);
    }
    reply.unread.fields(fields, &["type", "role"]);
    Ok(reply)
}

pub(super) fn decode_head(fields: &mut Fields<'_>) -> Result<Head, Invalid> {
    Ok(Head { id: fields.text("id")?, model: fields.text("model")? })
}

pub(super) fn decode_block(node: Node<'_>, unread: &mut Unread) -> Result<Content, Invalid> {
    let mut fields = node.fields()?;
    let content = block::decode_content(&mut fields)?;
    if !matches!(content, Content::Native(_)) {
        unread.fields(fields, &["caller"]);
    }
    Ok(content)
}

pub(super) fn decode_ending(fields: &mut Fields<'_>) -> Result<Option<Ending>, Invalid> {
    let sequence = fields.text("stop_sequence")?;
    let Some(native) = fields.text("stop_reason")? else { return Ok(None) };
    let reason = match native.escaped() {
        b"end_turn" => Reason::Stop,
        b"stop_sequence" => Reason::StopSequence(sequence),
        b"tool_use" => Reason::ToolUse,
        b"max_tokens" => Reason::Length,
        b"model_context_window_exceeded" => Reason::ContextFull,
        b"refusal" => Reason::Refusal,
        b"pause_turn" => Reason::Paused,
        b"schema_enforcement_failed" => Reason::Failed("the model's answer did not fit the schema".into()),
        _ => Reason::Unknown,
    };
    Ok(Some(Ending::new(reason, Some(native))))
}

/// Counters are cumulative, and a late event leaves some out, so each one overwrites and none is added.
pub(super) fn update_usage(node: Node<'_>, usage: &mut Usage, unread: &mut Unread) {
    usage.input = node.count(&["input_tokens"]).unwrap_or(usage.input);
    usage.cache_read = node.count(&["cache_read_input_tokens"]).unwrap_or(usage.cache_read);
    let written = node.count(&["cache_creation_input_tokens"]).unwrap_or(usage.total_cache_writes());
    let long = node.count(&["cache_creation", "ephemeral_1h_input_tokens"]);
    let long = long.unwrap_or(usage.cache_write(Lifetime::Hour)).min(written);
    usage.set_cache_write(Lifetime::Hour, long);
    usage.set_cache_write(Lifetime::FiveMinutes, written - long);
    let output = node.count(&["output_tokens"]).unwrap_or(usage.total_output());
    let thinking = node.count(&["output_tokens_details", "thinking_tokens"]).unwrap_or(usage.reasoning);
    usage.reasoning = thinking.min(output);
    usage.output = output - usage.reasoning;
    usage.web_searches =
        node.count(&["server_tool_use", "web_search_requests"]).unwrap_or(usage.web_searches);
    let tier = |name| Tier::parse(&node.get(name)?.str().ok()?);
    // Anthropic's priority tier is capacity bought by contract. It is fast mode that has a list price.
    let service = tier("service_tier").map(|tier| if tier == Tier::Priority { Tier::Other } else { tier });
    usage.tier = tier("speed").filter(|speed| *speed != Tier::Standard).or(service).or(usage.tier);
    if let Some(iterations) = node.get("iterations").filter(|list| !list.is_vacant()) {
        update_side_work(iterations, usage, unread);
        if iterations.children().nth(1).is_some() {
            unread.node(iterations);
        }
    }
}

/// The top-level counters cover only the turns of the model that answered.
fn update_side_work(iterations: Node<'_>, usage: &mut Usage, unread: &mut Unread) {
    fn text<'a>(step: Node<'a>, name: &str) -> Option<&'a [u8]> {
        step.get(name)?.escaped().ok()
    }
    let fallback = iterations.children().find(|step| text(*step, "type") == Some(b"fallback_message"));
    (usage.compaction, usage.other_model) = Default::default();
    for step in iterations.children() {
        let mut used = Usage::default();
        update_usage(step, &mut used, unread);
        let declined = fallback.is_some_and(|served| text(served, "model") != text(step, "model"));
        match text(step, "type") {
            Some(b"compaction") => usage.compaction = usage.compaction.and(used),
            Some(b"message" | b"fallback_message") if !declined => {}
            _ => usage.other_model = usage.other_model.saturating_add(used.total()),
        }
    }
}

pub(super) fn encode(reply: &Reply, context: &ReplyContext, out: &mut Writer, notes: &mut Notes) {
    out.object(|out| {
        encode_head(&reply.head, context, out);
        out.member("content").array(|out| {
            for block in &reply.blocks {
                if is_sayable(&block.content, notes) {
                    encode_block(block, out, notes);
                }
            }
        });
        encode_ending(&reply.ending, out);
        encode_usage(&reply.usage.unwrap_or_default(), out);
    });
}

pub(super) fn encode_head(head: &Head, context: &ReplyContext, out: &mut Writer) {
    out.field("id", format!("msg_{}", context.id));
    out.tag("type", "message");
    out.tag("role", "assistant");
    context.write_model(head, out.member("model"));
}

/// Whether a block can be written. Whatever of it cannot is noted.
pub(super) fn is_sayable(content: &Content, notes: &mut Notes) -> bool {
    let sayable = match content {
        Content::Text { text, citations } => {
            if !citations.iter().all(block::can_cite) {
                notes.on_reply(
                    NoteKind::Dropped,
                    "citation_dropped",
                    "",
                    "a citation without a URL was left out",
                );
            }
            if text.is_empty() && !citations.is_empty() {
                notes.on_reply(
                    NoteKind::Dropped,
                    "citation_dropped",
                    "",
                    "a citation that backs no text was left out",
                );
            }
            // A client sends the block back, and the vendor refuses empty text.
            return !text.is_empty();
        }
        Content::Reasoning(reasoning) => return !reasoning.text.is_empty() || reasoning.state.is_some(),
        Content::Refusal(_) => true,
        Content::Call(call) => call.arguments.to_object().is_some(),
        Content::Native(native) => native.protocol == PROTOCOL,
        Content::Media(_) | Content::Result(_) | Content::Tools(_) | Content::ToolReference(_) => false,
    };
    if !sayable {
        note_unsaid(content, notes);
    }
    sayable
}

pub(super) fn encode_block(block: &Block, out: &mut Writer, notes: &mut Notes) {
    match &block.content {
        Content::Native(native) => out.value(&native.json),
        _ => out.object(|out| block::encode_members(block, out, notes)),
    }
}

pub(super) fn encode_ending(ending: &Ending, out: &mut Writer) {
    let reason = match ending.reason {
        Reason::Stop => "end_turn",
        Reason::StopSequence(_) => "stop_sequence",
        Reason::ToolUse => "tool_use",
        Reason::ContextFull => "model_context_window_exceeded",
        Reason::Refusal | Reason::Filtered => "refusal",
        Reason::Paused => "pause_turn",
        Reason::Length | Reason::Continuation(_) | Reason::Failed(_) | Reason::Unknown => "max_tokens",
    };
    out.tag("stop_reason", reason);
    out.field("stop_sequence", if let Reason::StopSequence(which) = &ending.reason { which } else { &None });
}

pub(super) fn encode_usage(usage: &Usage, out: &mut Writer) {
    out.member("usage").object(|out| {
        let written = usage.total_cache_writes();
        out.field("input_tokens", usage.input);
        out.field("cache_creation_input_tokens", written);
        out.field("cache_read_input_tokens", usage.cache_read);
        if written > 0 {
            let long =
                usage.cache_write(Lifetime::Hour).saturating_add(usage.cache_write(Lifetime::TwelveHours));
            out.member("cache_creation").object(|out| {
                out.field("ephemeral_5m_input_tokens", written - long);
                out.field("ephemeral_1h_input_tokens", long);
            });
        }
        out.field("output_tokens", usage.total_output());
        if usage.reasoning > 0 {
            out.member("output_tokens_details").object(|out| out.field("thinking_tokens", usage.reasoning));
        }
        if usage.web_searches > 0 {
            out.member("server_tool_use").object(|out| {
                out.field("web_search_requests", usage.web_searches);
                out.field("web_fetch_requests", 0);
            });
        }
    });
}
