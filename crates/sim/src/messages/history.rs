//! The rules on `system` and `messages`.

use std::borrow::Cow;
use std::collections::HashSet;

use serde_json::{Value, json};

use super::reply::Message;
use super::thinking::{Chain, is_thinking};
use super::{NO_PREFILL_MESSAGE, is_current_version, push};
use crate::context::Context;
use crate::json::{Json, among};
use crate::media::is_base64;
use crate::models::{NO_PREFILL, NO_SYSTEM_TURNS};
use crate::openai::is_identifier;
use crate::prompt::Prompt;
use crate::rejection::{Rejection, reject_if};
use crate::route::Action;

/// Consecutive messages of one role, which Claude takes as one.
struct Turn<'a> {
    role: &'a str,
    /// The position of its first message.
    index: usize,
    /// Each with its path.
    blocks: Vec<(String, Cow<'a, Value>)>,
}

impl Turn<'_> {
    fn of_type<'b>(&'b self, kind: &'b str) -> impl Iterator<Item = (&'b str, &'b Value)> {
        let blocks = self.blocks.iter().map(|(path, block)| (path.as_str(), &**block));
        blocks.filter(move |(_, block)| block["type"] == kind)
    }
}

fn blocks(content: &Value) -> Vec<Cow<'_, Value>> {
    match content.as_str() {
        Some("") => Vec::new(),
        Some(text) => vec![Cow::Owned(json!({"type": "text", "text": text}))],
        None => content.items().iter().map(Cow::Borrowed).collect(),
    }
}

fn turns(messages: &[Value]) -> Result<Vec<Turn<'_>>, Rejection> {
    reject_if!(messages.is_empty(), "messages: at least one message is required");
    let mut turns: Vec<Turn> = Vec::new();
    for (index, message) in messages.iter().enumerate() {
        let (role, blocks) = (message["role"].text(), blocks(&message["content"]));
        let may_be_empty =
            (role == "assistant" && index + 1 == messages.len()) || message["output_config"].given();
        reject_if!(
            blocks.is_empty() && !may_be_empty,
            "messages.{index}: all messages must have non-empty content except for the optional final assistant message"
        );
        let blocks = blocks
            .into_iter()
            .enumerate()
            .map(|(at, block)| (format!("messages.{index}.content.{at}"), block));
        match turns.last_mut().filter(|turn| turn.role == role) {
            Some(turn) => turn.blocks.extend(blocks),
            None => turns.push(Turn { role, index, blocks: blocks.collect() }),
        }
    }
    Ok(turns)
}

pub(super) fn read(cx: &Context, prompt: &mut Prompt) -> Result<Message, Rejection> {
    for block in blocks(&cx.body["system"]) {
        check_block(cx, "system", &block, "system")?;
        prompt.history.system(block["text"].text());
        push(prompt, "system", &block);
    }
    let turns = turns(cx.body["messages"].items())?;
    check_order(cx, &turns)?;
    check_pairs(&turns)?;
    let mut chain = Chain::default();
    for turn in &turns {
        for (path, block) in &turn.blocks {
            check_block(cx, turn.role, block, path)?;
            if is_thinking(block) {
                chain.check(cx, block, path)?;
                continue;
            }
            match (turn.role, block["type"].text()) {
                ("user", "text") => prompt.history.user(block["text"].text()),
                ("system", "text") => prompt.history.system(block["text"].text()),
                (_, "tool_use") => prompt.history.call(),
                (_, "tool_result") => prompt.history.result(&block["content"].prose()),
                _ => {}
            }
            push(prompt, turn.role, block);
        }
        if turn.role != "assistant" {
            chain.prefix = prompt.prefixes.digest();
        }
    }
    check_leading_thinking(cx, &turns)?;
    Ok(Message { chain, resumed_search: check_ending(cx, &turns)? })
}

fn check_order(cx: &Context, turns: &[Turn]) -> Result<(), Rejection> {
    for (position, Turn { index, .. }) in turns.iter().enumerate().filter(|(_, turn)| turn.role == "system") {
        reject_if!(
            position == 0 || cx.model.has(NO_SYSTEM_TURNS),
            "messages: Unexpected role \"system\". The Messages API accepts a top-level `system` parameter, not \
             \"system\" as an input message role."
        );
        let before = &turns[position - 1];
        let after_server_tool =
            before.blocks.last().is_some_and(|(_, block)| block["type"].text().ends_with("_tool_result"));
        reject_if!(
            (before.role != "user" && !after_server_tool)
                || turns.get(position + 1).is_some_and(|next| next.role != "assistant"),
            "messages.{index}: role 'system' must follow a 'user' message, and precede an 'assistant' message or end \
             the array"
        );
    }
    Ok(())
}

fn check_pairs(turns: &[Turn]) -> Result<(), Rejection> {
    let mut ids = HashSet::new();
    let mut running = HashSet::new();
    let mut open: Vec<&str> = Vec::new();
    let mut caller = 0;
    for turn in turns.iter().map(Some).chain([None]) {
        let blocks = turn.map_or(&[][..], |turn| &turn.blocks);
        let leading = blocks.iter().take_while(|(_, block)| block["type"] == "tool_result");
        let mut missing = open.clone();
        leading.for_each(|(_, result)| {
            // A client cannot answer a call that the vendor runs.
            missing.retain(|id| result["tool_use_id"] != *id || id.starts_with("srvtoolu_"));
        });
        reject_if!(
            !missing.is_empty(),
            "messages.{caller}: `tool_use` ids were found without `tool_result` blocks immediately after: {}. Each \
             `tool_use` block must have a corresponding `tool_result` block in the next message.",
            missing.join(", ")
        );
        let Some(turn) = turn else { break };
        for (path, result) in turn.of_type("tool_result") {
            let id = result["tool_use_id"].text();
            let answered = open.iter().position(|open| *open == id).map(|position| open.remove(position));
            reject_if!(
                answered.is_none() && !running.remove(id),
                "{path}: unexpected `tool_use_id` found in `tool_result` blocks: {id}. Each `tool_result` block must \
                 have a corresponding `tool_use` block in the previous message."
            );
            running.extend((result["status"] == "running").then_some(id));
        }
        for (path, call) in turn.of_type("tool_use") {
            let id = call["id"].text();
            reject_if!(
                !is_identifier(id),
                "{path}.tool_use.id: String should match pattern '^[a-zA-Z0-9_-]+$'"
            );
            reject_if!(!ids.insert(id), "{path}: `tool_use` ids must be unique");
            open.push(id);
        }
        caller = turn.index;
    }
    Ok(())
}

fn check_block(cx: &Context, role: &str, block: &Value, path: &str) -> Result<(), Rejection> {
    let kind = block["type"].text();
    let misplaced = match kind {
        "thinking" | "redacted_thinking" | "tool_use" | "server_tool_use" => role != "assistant",
        "tool_result" | "image" => role != "user",
        "document" => role == "system" || (role == "assistant" && is_current_version(cx)),
        _ => false,
    };
    reject_if!(misplaced, "{path}: `{kind}` blocks are not permitted within {role} turns");
    if kind == "text" {
        reject_if!(block["text"] == "", "{path}: text content blocks must be non-empty");
        reject_if!(
            block["text"].text().trim().is_empty(),
            "{path}: text content blocks must contain non-whitespace text"
        );
        reject_if!(
            role == "user" && !block["citations"].items().is_empty() && is_current_version(cx),
            "{path}.text.citations: citations are not permitted on user text"
        );
    }
    reject_if!(
        among(kind, "image document")
            && block["source"]["type"] == "base64"
            && !is_base64(block["source"]["data"].text()),
        "{path}.{kind}.source.base64.data: The file format is invalid or unsupported"
    );
    if kind == "tool_result" {
        let both = block["status"].given() && block["is_error"].given();
        reject_if!(both, "{path}.tool_result: `status` and `is_error` cannot be sent together");
        reject_if!(
            block["is_error"] == true && blocks(&block["content"]).is_empty(),
            "{path}.tool_result: content cannot be empty if `is_error` is true"
        );
        for (index, inner) in block["content"].items().iter().enumerate() {
            check_block(cx, role, inner, &format!("{path}.tool_result.content.{index}"))?;
        }
    }
    Ok(())
}

/// With a thinking budget, a tool loop in progress must have begun with thinking.
fn check_leading_thinking(cx: &Context, turns: &[Turn]) -> Result<(), Rejection> {
    let asked =
        turns.iter().rposition(|turn| turn.role == "user" && turn.of_type("tool_result").next().is_none());
    let opening = turns[asked.unwrap_or(0)..].iter().find(|turn| turn.role == "assistant");
    if let Some((path, block)) = opening.and_then(|turn| turn.blocks.first()) {
        reject_if!(
            cx.body["thinking"]["type"] == "enabled" && !is_thinking(block),
            "{path}.type: Expected `thinking` or `redacted_thinking`, but found `{}`. When `thinking` is enabled, a \
             final `assistant` message must start with a thinking block (preceeding the lastmost set of `tool_use` \
             and `tool_result` blocks).",
            block["type"].text()
        );
    }
    Ok(())
}

/// Checks a final assistant turn. Returns the id of the search at which it paused, if it did.
fn check_ending(cx: &Context, turns: &[Turn]) -> Result<Option<Value>, Rejection> {
    let last = turns.last().filter(|turn| turn.role == "assistant" && cx.action != Action::Count);
    let Some((turn, (_, block))) = last.and_then(|turn| Some((turn, turn.blocks.last()?))) else {
        return Ok(None);
    };
    if turn.of_type("server_tool_use").next().is_some() || block["type"] == "compaction" {
        return Ok((block["name"] == "web_search").then(|| block["id"].clone()));
    }
    reject_if!(cx.model.has(NO_PREFILL), "{NO_PREFILL_MESSAGE}");
    reject_if!(
        block["text"].text().ends_with(char::is_whitespace),
        "messages: final assistant content cannot end with trailing whitespace"
    );
    Ok(None)
}
