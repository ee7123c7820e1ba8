//! The rules on Chat's `messages`.

use serde_json::Value;

use crate::context::Context;
use crate::json::Json;
use crate::models::{NEEDS_REASONING, NO_PREFILL, SHORT_IDS, Vendor};
use crate::prompt::Prompt;
use crate::rejection::{Rejection, invalid, reject_if};
use crate::{google, media, openai};

pub(super) fn read(cx: &Context, host: Vendor, prompt: &mut Prompt) -> Result<(), Rejection> {
    let messages = cx.body["messages"].items();
    reject_if!(
        messages.is_empty(), "Invalid 'messages': empty array. Expected an array with minimum length 1.";
        param("messages").code("empty_array")
    );
    let mut unanswered: Vec<&str> = Vec::new();
    let mut unsigned = None;
    let mut previous_role = "";
    for (index, message) in messages.iter().enumerate() {
        let (role, content) = (message["role"].text(), &message["content"]);
        if role != "tool" {
            check_answered(&unanswered)?;
        }
        for (position, part) in content.items().iter().enumerate() {
            check_part(host, part, &format!("messages[{index}].content[{position}]"))?;
        }
        match role {
            "user" => {
                unsigned = None;
                // Tool messages hold only text, so a result's media has to follow them as a user turn.
                if previous_role != "tool" || content.items().iter().all(|part| part["type"] == "text") {
                    prompt.history.user(&content.prose());
                }
            }
            "assistant" => {
                let calls = message["tool_calls"].items();
                let signed = check_assistant(cx, host, message, index)?;
                unanswered = calls.iter().map(|call| call["id"].text()).collect();
                if let Some(first) = calls.first() {
                    prompt.history.call();
                    unsigned = unsigned.or((!signed).then(|| (first["function"]["name"].text(), index)));
                }
            }
            "tool" => {
                let answered = unanswered.iter().position(|id| message["tool_call_id"] == *id);
                reject_if!(
                    answered.map(|position| unanswered.remove(position)).is_none(),
                    "Invalid parameter: messages with role 'tool' must be a response to a preceeding message with \
                     'tool_calls'."; param(format!("messages.[{index}].role"))
                );
                prompt.history.result(&content.prose());
            }
            _ => prompt.history.system(&content.prose()),
        }
        openai::push_content(cx, &mut prompt.prefixes, role, content);
        prompt.prefixes.push(role, &message["tool_calls"]);
        previous_role = role;
    }
    check_answered(&unanswered)?;
    let prefilled = previous_role == "assistant";
    if host == Vendor::Google {
        google::check_ending(cx, prefilled)?;
        return google::check_signed(cx, unsigned);
    }
    reject_if!(prefilled && cx.model.has(NO_PREFILL), "{}", crate::messages::NO_PREFILL_MESSAGE);
    reject_if!(
        unsigned.is_some() && cx.model.has(NEEDS_REASONING),
        "The `reasoning_content` in the thinking mode must be passed back to the API."
    );
    Ok(())
}

fn check_answered(unanswered: &[&str]) -> Result<(), Rejection> {
    reject_if!(
        !unanswered.is_empty(),
        "An assistant message with 'tool_calls' must be followed by tool messages responding to each \
         'tool_call_id'. The following tool_call_ids did not have response messages: {}", unanswered.join(", ");
        param("messages")
    );
    Ok(())
}

/// Returns whether the message brings its reasoning state back.
fn check_assistant(cx: &Context, host: Vendor, message: &Value, index: usize) -> Result<bool, Rejection> {
    let calls = message["tool_calls"].items();
    reject_if!(
        calls.is_empty() && message["tool_calls"].given(),
        "Invalid 'messages[{index}].tool_calls': empty array. Expected an array with minimum length 1.";
        param(format!("messages[{index}].tool_calls")).code("empty_array")
    );
    reject_if!(
        !["content", "tool_calls", "function_call", "refusal", "audio"].iter().any(|field| message[field].given()),
        "Invalid value for 'content': expected a string, got null."; param(format!("messages.[{index}].content"))
    );
    if host == Vendor::Google {
        let signed = |holder: &Value| {
            google::check_signature(cx, &holder["extra_content"]["google"]["thought_signature"])
        };
        signed(message)?;
        let signed = calls.iter().map(signed).collect::<Result<Vec<_>, _>>()?;
        return Ok(signed.first() == Some(&true));
    }
    for (position, call) in calls.iter().enumerate() {
        let (id, path) = (call["id"].text(), format!("messages[{index}].tool_calls[{position}]"));
        let kind = call["type"].text();
        openai::check_name(&call[kind]["name"], &format!("{path}.{kind}.name"))?;
        if host == Vendor::Anthropic {
            openai::check_name(&call["id"], &format!("{path}.id"))?;
            continue;
        }
        reject_if!(
            id.is_empty() || id.len() > 40,
            "Invalid '{path}.id': string too long. Expected a string with maximum length 40, but got a string with \
             length {} instead.", id.len(); param(format!("{path}.id")).code("string_above_max_length")
        );
        reject_if!(
            cx.model.has(SHORT_IDS)
                && (id.len() != 9 || !id.bytes().all(|byte| byte.is_ascii_alphanumeric())),
            "Tool call id was {id} but must be a-z, A-Z, 0-9, with a length of 9."
        );
    }
    Ok(message["reasoning_content"].is_string())
}

fn check_part(host: Vendor, part: &Value, path: &str) -> Result<(), Rejection> {
    let url = part["image_url"]["url"].text();
    match (part["type"].text(), host) {
        ("image_url", Vendor::Google) => {
            let taken =
                !url.starts_with("data:") || media::data_url_type(url).is_some_and(media::gemini_takes);
            reject_if!(!taken, "Unsupported MIME type at '{path}'");
            Ok(())
        }
        ("image_url", _) => openai::check_image(url, path),
        ("file", Vendor::OpenAi | Vendor::Other) => {
            openai::check_file(&part["file"], &format!("{path}.file"), |media_type| {
                media_type == "application/pdf"
            })
        }
        ("input_audio", Vendor::OpenAi) => {
            Err(invalid("Invalid Value: 'input_audio'. This model does not support audio content.")
                .param(format!("{path}.type"))
                .code("invalid_value"))
        }
        _ => Ok(()),
    }
}
