//! Reads an upstream's response object, which is an unstreamed reply or the end of a stream.

use super::{PROTOCOL, item, part};
use crate::failure::Failure;
use crate::json::{Invalid, Node};
use crate::model::{Block, Content, Ending, Head, Lifetime, Reason, Reply, Tier, Unread, Usage};

/// The members of a response that are read here, repeat the request or keep the vendor's books.
#[rustfmt::skip]
const KNOWN: &[&str] = &[
    "id", "model", "output", "status", "incomplete_details", "usage", "tool_usage", "service_tier",
    "object", "created_at", "completed_at", "billing", "output_text", "access_programs", "background",
    "conversation", "frequency_penalty", "image", "instructions", "max_output_tokens", "max_tool_calls",
    "metadata", "parallel_tool_calls", "presence_penalty", "previous_response_id", "prompt",
    "prompt_cache_key", "prompt_cache_options", "prompt_cache_retention", "reasoning", "safety_identifier",
    "store", "temperature", "text", "tool_choice", "tools", "top_logprobs", "top_p", "truncation", "user",
];

const ITEM_BOOKKEEPING: &[&str] = &["id", "status", "role", "phase", "created_by"];

pub(super) fn decode(body: Node<'_>) -> Result<Reply, Failure> {
    check(body)?;
    let mut reply = Reply { head: decode_head(body)?, ..Reply::default() };
    let mut searches = 0;
    for node in body.fields()?.require("output")?.items()? {
        searches += u64::from(is_web_search(node));
        let contents = decode_item(node, &mut reply.unread)?;
        reply.blocks.extend(contents.into_iter().flatten().map(Block::from));
    }
    reply.ending = decode_ending(body, "completed", &mut reply.unread)?;
    reply.usage = decode_usage(body, searches, &mut reply.unread);
    Ok(reply)
}

/// Fails if a response holds an error.
pub(super) fn check(response: Node<'_>) -> Result<(), Failure> {
    let error = response.get("error").filter(|error| !error.is_vacant());
    let is_bare = || response.get("output").or(response.get("status")).is_none();
    error.map_or(Ok(()), |error| Err(Failure::in_reply(PROTOCOL, if is_bare() { response } else { error })))
}

pub(super) fn decode_head(response: Node<'_>) -> Result<Head, Invalid> {
    let mut fields = response.fields()?;
    Ok(Head { id: fields.text("id")?, model: fields.text("model")? })
}

/// What an item holds: one content, or for a message one for each part that is understood.
pub(super) fn decode_item(node: Node<'_>, unread: &mut Unread) -> Result<Vec<Option<Content>>, Invalid> {
    let mut fields = node.fields()?;
    let tag = fields.require("type")?;
    let contents = if tag.escaped()? == b"message" {
        match fields.take("content") {
            Some(text) if text.is_string() => vec![Some(Content::text(text.text()?))],
            Some(parts) => parts.list(|part| decode_part(part, unread))?,
            None => Vec::new(),
        }
    } else {
        match item::decode(tag, &mut fields)? {
            native @ Content::Native(_) => return Ok(vec![Some(native)]),
            Content::Reasoning(mut reasoning) => {
                if let Some(state) = &mut reasoning.state {
                    state.id = fields.text("id")?;
                }
                vec![Some(Content::Reasoning(reasoning))]
            }
            content => vec![Some(content)],
        }
    };
    unread.fields(fields, ITEM_BOOKKEEPING);
    Ok(contents)
}

pub(super) fn decode_part(node: Node<'_>, unread: &mut Unread) -> Result<Option<Content>, Invalid> {
    let mut fields = node.fields()?;
    let content = part::decode_content(fields.require("type")?, &mut fields)?;
    match content {
        Some(_) => unread.fields(fields, &[]),
        None => unread.node(node),
    }
    Ok(content)
}

/// Whether an item is a search that is billed. Opening a page or looking within it is not.
pub(super) fn is_web_search(item: Node<'_>) -> bool {
    item.get("type").is_some_and(|tag| tag.bytes() == b"\"web_search_call\"")
        && item.find(&["action", "type"]).is_none_or(|action| action.bytes() == b"\"search\"")
}

/// Reads why a response ended, and records its unknown members. Without a status it has the `implied` one.
pub(super) fn decode_ending(
    response: Node<'_>,
    implied: &str,
    unread: &mut Unread,
) -> Result<Ending, Invalid> {
    unread.fields(response.fields()?, KNOWN);
    let word = response.find(&["incomplete_details", "reason"]).filter(|reason| !reason.is_vacant());
    let native =
        word.or(response.get("status")).map(Node::text).transpose()?.unwrap_or_else(|| implied.into());
    let reason = match native.escaped() {
        b"completed" => Reason::Stop,
        b"max_output_tokens" | b"max_tokens" => Reason::Length,
        b"content_filter" => Reason::Filtered,
        b"failed" => Reason::Failed("the upstream's response failed, and it gave no reason".into()),
        b"cancelled" => Reason::Failed("the upstream's response was cancelled".into()),
        _ => Reason::Unknown,
    };
    Ok(Ending::new(reason, Some(native)))
}

/// Reads a response's usage. `searches` is how many of its items are web searches.
pub(super) fn decode_usage(response: Node<'_>, searches: u64, unread: &mut Unread) -> Option<Usage> {
    let node = response.get("usage")?;
    let count = |names: &[&str]| node.count(names).unwrap_or(0);
    let (input, output) = (count(&["input_tokens"]), count(&["output_tokens"]));
    let cache_read = count(&["input_tokens_details", "cached_tokens"]).min(input);
    let written = count(&["input_tokens_details", "cache_write_tokens"]).min(input - cache_read);
    let long = count(&["input_tokens_details", "cache_write_tokens_details", "ttl_12h_tokens"]).min(written);
    let reasoning = count(&["output_tokens_details", "reasoning_tokens"]);
    // Some servers count reasoning beside the output, which shows in their total.
    let beside = count(&["total_tokens"]).saturating_sub(input.saturating_add(output)).min(reasoning);
    let output = output.saturating_add(beside);
    let reported = response.count(&["tool_usage", "web_search", "num_requests"]);
    let mut usage = Usage {
        input: input - cache_read - written,
        cache_read,
        output: output.saturating_sub(reasoning),
        reasoning: reasoning.min(output),
        web_searches: reported.filter(|count| *count > 0).unwrap_or(searches),
        tier: response.get("service_tier").and_then(|tier| Tier::parse(&tier.str().ok()?)),
        ..Usage::default()
    };
    usage.set_cache_write(Lifetime::HalfHour, written - long);
    usage.set_cache_write(Lifetime::TwelveHours, long);
    let images = response.find(&["tool_usage", "image_gen"]);
    images
        .filter(|images| images.count(&["total_tokens"]) > Some(0))
        .into_iter()
        .for_each(|one| unread.node(one));
    Some(usage)
}
