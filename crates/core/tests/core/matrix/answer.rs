//! Reads an unstreamed reply from its wire JSON.

use std::collections::BTreeSet;

use interlingua_core::Protocol::{self, Chat, GenerateContent, Interactions, Messages, Responses};
use serde_json::Value;

use super::conversation::{Place, Reader, Said, Speaker};
use super::{is_vacant, word};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum End {
    #[default]
    Stop,
    Tools,
    Length,
    /// The model or a filter declined.
    Declined,
    /// Neither finished nor at a limit.
    Unfinished,
    Failed,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tokens {
    /// With what was cached.
    pub input: u64,
    pub cached: u64,
    /// With reasoning.
    pub output: u64,
    pub reasoning: u64,
}

#[derive(Debug, Default, PartialEq)]
pub struct Answer {
    pub text: String,
    /// Without white space, since protocols part thoughts in different ways.
    pub thoughts: String,
    pub calls: Vec<(String, Value)>,
    pub media: Vec<String>,
    /// Addresses. A citation that has none is the empty one.
    pub citations: BTreeSet<String>,
    /// The types of what only this protocol has.
    pub others: Vec<String>,
    pub end: End,
    pub tokens: Tokens,
}

/// The first answer of a reply, or the message of its error.
pub fn read(protocol: Protocol, body: &Value) -> Result<Answer, String> {
    if let Some(chunks) = body.as_array() {
        // Google's stream without `alt=sse`.
        let frames: Vec<_> = chunks.iter().map(|chunk| (String::new(), chunk.clone())).collect();
        return read(protocol, &super::fold::fold(protocol, &frames));
    }
    let errors = [&body["error"], &body["message"], &body["detail"], &body["choices"][0]["error"]];
    if let Some(error) = errors.into_iter().find(|error| !is_vacant(error)) {
        return Err(error.as_str().unwrap_or(word(&error["message"])).to_owned());
    }
    let mut answer = Answer { end: end(protocol, body), tokens: tokens(protocol, body), ..Answer::default() };
    for piece in pieces(protocol, body).pieces {
        match piece.said {
            _ if piece.speaker == Speaker::User => {}
            Said::Text(text) => answer.text += &text,
            Said::Refusal(text) => {
                answer.text += &text;
                answer.end = if answer.end == End::Stop { End::Declined } else { answer.end };
            }
            Said::Thought(text) => answer.thoughts.extend(text.split_whitespace()),
            Said::Call { name, arguments } => answer.calls.push((name, arguments)),
            Said::Media(data) => answer.media.push(data),
            Said::Citation(address) => _ = answer.citations.insert(address),
            Said::Other(tag) => answer.others.push(tag),
            Said::Data(_) | Said::Tool(_) => answer.others.push("a tool".into()),
        }
    }
    if answer.end == End::Stop && !answer.calls.is_empty() {
        answer.end = End::Tools;
    }
    Ok(answer)
}

fn pieces(protocol: Protocol, body: &Value) -> Reader {
    let (root, mut reader) = (Place::root(body), Reader::default());
    let candidate = Place::root(&body["candidates"][0]);
    let turns = match protocol {
        Chat => Place::root(&body["choices"][0]["message"]),
        Responses => root.get("output"),
        Messages => root.clone(),
        GenerateContent => candidate.get("content"),
        Interactions => root.get("steps"),
    };
    turns.each().iter().for_each(|turn| reader.turn(protocol, turn, Speaker::Model));
    reader.citations(&root.get("citations"));
    reader.citations(&candidate.get("groundingMetadata").get("groundingChunks"));
    reader.citations(&candidate.get("citationMetadata").get("citationSources"));
    reader.citations(&candidate.get("citationMetadata").get("citations"));
    reader
}

fn end(protocol: Protocol, body: &Value) -> End {
    let words = match protocol {
        Chat => [&body["choices"][0]["finish_reason"]; 2],
        Responses => [&body["incomplete_details"]["reason"], &body["status"]],
        Messages => [&body["stop_reason"]; 2],
        GenerateContent => [&body["promptFeedback"]["blockReason"], &body["candidates"][0]["finishReason"]],
        Interactions => [&body["errors"][0]["code"], &body["status"]],
    };
    match words.into_iter().find_map(Value::as_str).unwrap_or_default() {
        // Google's number for `STOP`.
        "" if *words[1] == 1 => End::Stop,
        "stop" | "eos" | "completed" | "end_turn" | "stop_sequence" | "STOP" => End::Stop,
        "tool_calls" | "function_call" | "tool_use" | "requires_action" => End::Tools,
        "length" | "max_output_tokens" | "max_tokens" | "MAX_TOKENS" => End::Length,
        "model_length" | "model_context_window_exceeded" => End::Length,
        "incomplete" if protocol == Interactions => End::Length,
        "content_filter" | "content_blocked" | "refusal" | "SAFETY" | "RECITATION" | "MODEL_ARMOR" => {
            End::Declined
        }
        "PROHIBITED_CONTENT" | "IMAGE_SAFETY" => End::Declined,
        "error" | "failed" | "MALFORMED_FUNCTION_CALL" | "UNEXPECTED_TOOL_CALL" | "NO_IMAGE" => End::Failed,
        _ => End::Unfinished,
    }
}

fn tokens(protocol: Protocol, body: &Value) -> Tokens {
    let usage = [&body["usage"], &body["usageMetadata"], &body["x_groq"]["usage"]]
        .into_iter()
        .find(|one| one.is_object());
    let count = |pointer: &str| usage.and_then(|usage| usage.pointer(pointer)?.as_u64()).unwrap_or(0);
    let (input, cached, output, reasoning) = match protocol {
        Chat => (
            count("/prompt_tokens"),
            count("/prompt_tokens_details/cached_tokens").max(count("/num_cached_tokens")),
            count("/completion_tokens"),
            count("/completion_tokens_details/reasoning_tokens"),
        ),
        Responses => (
            count("/input_tokens"),
            count("/input_tokens_details/cached_tokens"),
            count("/output_tokens"),
            count("/output_tokens_details/reasoning_tokens"),
        ),
        Messages => (
            count("/input_tokens")
                + count("/cache_read_input_tokens")
                + count("/cache_creation_input_tokens"),
            count("/cache_read_input_tokens"),
            count("/output_tokens"),
            count("/output_tokens_details/thinking_tokens"),
        ),
        GenerateContent => (
            count("/promptTokenCount") + count("/toolUsePromptTokenCount"),
            count("/cachedContentTokenCount"),
            count("/candidatesTokenCount") + count("/thoughtsTokenCount"),
            count("/thoughtsTokenCount"),
        ),
        Interactions => (
            count("/total_input_tokens") + count("/total_tool_use_tokens"),
            count("/total_cached_tokens"),
            count("/total_output_tokens") + count("/total_thought_tokens"),
            count("/total_thought_tokens"),
        ),
    };
    // Some servers count the prompt, or else reasoning, in the total alone.
    let hidden = (count("/total_tokens") + count("/totalTokenCount")).saturating_sub(input + output);
    let (input, hidden) = if input == 0 { (hidden, 0) } else { (input, hidden) };
    Tokens {
        input,
        cached: cached.min(input),
        output: output + hidden,
        reasoning: reasoning.max(hidden).min(output + hidden),
    }
}
