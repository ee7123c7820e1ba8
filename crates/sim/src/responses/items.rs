//! The rules on input items: ids, pairing and encrypted content.

use std::collections::HashSet;

use serde_json::Value;

use crate::context::{Context, HEX, scramble};
use crate::json::{Json, among};
use crate::models::Vendor;
use crate::openai;
use crate::prompt::Prompt;
use crate::rejection::{Rejection, invalid, reject_if};

const STEM_LENGTH: usize = 40;

/// An output item's id. It shows whether its response had a reasoning item, so pairing needs no stored state.
pub(super) fn mint(prefix: &str, stem: &str, index: usize, reasoned: bool) -> String {
    let mark = if reasoned { scramble(stem, HEX, 6) } else { "000000".into() };
    format!("{prefix}_{stem}{index:04x}{mark}")
}

pub(super) fn stem(cx: &Context) -> String {
    cx.reply_id("", HEX, STEM_LENGTH)
}

/// The id of the reasoning item that came with this item.
fn reasoning_of(id: &str) -> Option<String> {
    let stem = id.split_once('_')?.1.get(..STEM_LENGTH)?;
    id.ends_with(&scramble(stem, HEX, 6)).then(|| mint("rs", stem, 0, true))
}

/// The item itself, or the stored one that it stands for.
pub(super) fn resolve(cx: &Context, item: &Value) -> Result<Value, Rejection> {
    let bare_reasoning =
        item["type"] == "reasoning" && item["encrypted_content"].is_null() && item["id"].given();
    if item["type"] != "item_reference" && !bare_reasoning {
        return Ok(item.clone());
    }
    let id = item["id"].text();
    reject_if!(
        cx.body["store"] == false,
        "Item with id '{id}' not found. Items are not persisted when `store` is set to false. Try again with \
         `store` set to true, or remove this item from your input."; status(404).param("input")
    );
    match cx.state.load(cx.account, id) {
        Some(stored) => Ok(stored.object.clone()),
        None if bare_reasoning && !cx.state.options.check_signatures => Ok(item.clone()),
        None => Err(invalid(format!("Item with id '{id}' not found.")).status(404).param("input")),
    }
}

/// Items before `first_new` are inherited, and were checked when they came.
pub(super) fn read(
    cx: &Context,
    items: &[Value],
    first_new: usize,
    prompt: &mut Prompt,
) -> Result<(), Rejection> {
    let mut ids = HashSet::new();
    let mut calls = HashSet::new();
    let mut unanswered: Vec<&str> = Vec::new();
    for (index, item) in items.iter().enumerate() {
        let path = format!("input[{}]", index.saturating_sub(first_new));
        let (kind, call_id) = (item["type"].as_str().unwrap_or("message"), item["call_id"].text());
        if let Some(id) = item["id"].as_str() {
            reject_if!(
                !ids.insert(id), "Duplicate item found with id {id}. Remove duplicate items from your input and try again.";
                param("input")
            );
            if index >= first_new {
                check_id(id, kind, &path, &ids)?;
            }
        }
        if index >= first_new {
            check_item(cx, item, items.get(index + 1), &path)?;
        }
        match kind {
            "message" if item["role"] == "user" => prompt.history.user(&item["content"].prose()),
            "message" if item["role"] != "assistant" => prompt.history.system(&item["content"].prose()),
            "function_call" | "custom_tool_call" => {
                calls.insert(call_id);
                unanswered.extend((item["async"] != true).then_some(call_id));
                prompt.history.call();
            }
            "function_call_output" | "custom_tool_call_output" => {
                reject_if!(
                    !calls.contains(call_id) && cx.body["conversation"].is_null(),
                    "No tool call found for function call output with call_id {call_id}."; param("input")
                );
                unanswered.retain(|open| *open != call_id);
                prompt.history.result(&item["output"].prose());
            }
            "additional_tools" | "tool_search_output" => {
                super::read_tools(&item["tools"], &format!("{path}.tools"), None, prompt)?;
            }
            _ => {}
        }
        match kind {
            "message" => {
                openai::push_content(cx, &mut prompt.prefixes, item["role"].text(), &item["content"])
            }
            _ if item["output"].given() => {
                openai::push_content(cx, &mut prompt.prefixes, call_id, &item["output"])
            }
            _ => prompt.prefixes.push(kind, item),
        }
    }
    reject_if!(!unanswered.is_empty(), "No tool output found for function call {}.", unanswered[0]; param("input"));
    Ok(())
}

fn check_id(id: &str, kind: &str, path: &str, seen: &HashSet<&str>) -> Result<(), Rejection> {
    let prefix = match kind {
        "message" => "msg",
        "reasoning" => "rs",
        "function_call" => "fc",
        "custom_tool_call" => "ctc",
        "web_search_call" => "ws",
        _ => "",
    };
    reject_if!(
        !id.starts_with(prefix), "Invalid '{path}.id': '{id}'. Expected an ID that begins with '{prefix}'.";
        param(format!("{path}.id")).code("invalid_value")
    );
    if let Some(reasoning) = reasoning_of(id) {
        reject_if!(
            !seen.contains(reasoning.as_str()),
            "Item '{id}' of type '{kind}' was provided without its required 'reasoning' item: '{reasoning}'.";
            param("input")
        );
    }
    Ok(())
}

fn check_item(cx: &Context, item: &Value, next: Option<&Value>, path: &str) -> Result<(), Rejection> {
    let id = item["id"].text();
    if let Some(encrypted) = item["encrypted_content"].as_str() {
        reject_if!(
            cx.verify(Vendor::OpenAi, encrypted, "").is_err(),
            "The encrypted content for item {id} could not be verified."; code("invalid_encrypted_content")
        );
    }
    if item["type"] == "reasoning" {
        // A stored reasoning item wants the very message that followed it.
        let stored = cx.body["store"] != false;
        let followed = next.is_some_and(|next| match next["role"].as_str() {
            Some(role) => role == "assistant" && (next["id"].given() || !stored),
            None => !next["type"].text().ends_with("_output"),
        });
        reject_if!(
            !followed && !id.is_empty(), "Item '{id}' of type 'reasoning' was provided without its required following item.";
            param("input")
        );
        return Ok(());
    }
    if among(item["type"].text(), "function_call custom_tool_call") {
        openai::check_name(&item["name"], &format!("{path}.name"))?;
    }
    let field = if among(item["type"].text(), "function_call_output custom_tool_call_output") {
        "output"
    } else {
        "content"
    };
    for (index, part) in item[field].items().iter().enumerate() {
        check_part(cx, item["role"] == "assistant", part, &format!("{path}.{field}[{index}]"))?;
    }
    Ok(())
}

fn check_part(cx: &Context, from_assistant: bool, part: &Value, path: &str) -> Result<(), Rejection> {
    let kind = part["type"].text();
    let allowed = if from_assistant {
        "'output_text' and 'refusal'"
    } else {
        "'input_text', 'input_image' and 'input_file'"
    };
    reject_if!(
        kind.starts_with("input_") == from_assistant || (kind == "input_audio" && cx.model.vendor == Vendor::OpenAi),
        "Invalid value: '{kind}'. Supported values are: {allowed}."; param(path).code("invalid_value")
    );
    match kind {
        "input_image" if part["file_id"].is_null() => openai::check_image(part["image_url"].text(), path),
        "input_file" => openai::check_file(part, path, |kind| {
            kind.starts_with("text/") || kind.starts_with("application/")
        }),
        _ => Ok(()),
    }
}
