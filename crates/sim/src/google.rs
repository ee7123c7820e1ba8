//! Rules that Gemini keeps on all three of its protocols.

use serde_json::Value;

use crate::context::Context;
use crate::json::Json;
use crate::media::gemini_takes;
use crate::models::{NEEDS_REASONING, NO_JSON_WITH_TOOLS, NO_PREFILL, Vendor};
use crate::prompt::{Choice, Prompt};
use crate::rejection::{Rejection, reject_if};
use crate::signature::{is_placeholder, protobuf_bytes};

pub(crate) fn check_function(prompt: &Prompt, name: &str, path: &str) -> Result<(), Rejection> {
    let legal = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.len() <= 128
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "_.:-".contains(c));
    reject_if!(
        !legal,
        "* GenerateContentRequest.{path}.name: Invalid function name. Must start with a letter or an underscore. \
         Must be alphameric (a-z, A-Z, 0-9), underscores (_), dots (.), colons (:), or dashes (-), with a maximum \
         length of 128.\n"
    );
    reject_if!(prompt.has_tool(name), "Duplicate function declaration found: {name}");
    Ok(())
}

/// Checks a signature, if there is one, and says whether there is.
pub(crate) fn check_signature(cx: &Context, signature: &Value) -> Result<bool, Rejection> {
    let signature = signature.text();
    reject_if!(
        !signature.is_empty()
            && !is_placeholder(signature)
            && cx.verify(Vendor::Google, signature, "").is_err(),
        "Corrupted thought signature."
    );
    Ok(!signature.is_empty())
}

/// `unsigned` is the name and position of a call in the current turn that should have had a signature.
pub(crate) fn check_signed(cx: &Context, unsigned: Option<(&str, usize)>) -> Result<(), Rejection> {
    let (name, position) = unsigned.unwrap_or_default();
    reject_if!(
        unsigned.is_some() && cx.model.has(NEEDS_REASONING),
        "Function call is missing a thought_signature in functionCall parts. This is required for tools to work \
         correctly, and missing thought_signature may lead to degraded model performance. Additional data, function \
         call `default_api:{name}` , position {}. Please refer to \
         https://ai.google.dev/gemini-api/docs/thought-signatures for more details.",
        position + 1
    );
    Ok(())
}

pub(crate) fn check_media(media_type: &Value, data: &Value) -> Result<(), Rejection> {
    let checked = data.given() || media_type.given();
    reject_if!(checked && !gemini_takes(media_type.text()), "Unsupported MIME type: {}", media_type.text());
    reject_if!(
        data.given() && protobuf_bytes(data.text()).is_none_or(|bytes| bytes.is_empty()),
        "Invalid value at 'inline_data.data' (TYPE_BYTES), Base64 decoding failed"
    );
    Ok(())
}

pub(crate) fn check_level(cx: &Context, level: &str) -> Result<(), Rejection> {
    reject_if!(
        !level.is_empty() && !cx.model.takes_effort(level),
        "Thinking level {} is not supported for this model. Please retry with other thinking level.",
        level.to_ascii_uppercase()
    );
    Ok(())
}

pub(crate) fn check_ending(cx: &Context, ends_with_model: bool) -> Result<(), Rejection> {
    reject_if!(
        ends_with_model && cx.model.has(NO_PREFILL),
        "Requests ending with a model turn are not supported."
    );
    Ok(())
}

pub(crate) fn check_continuation(cx: &Context, token: &Value) -> Result<(), Rejection> {
    reject_if!(
        token.given() && cx.verify(Vendor::Google, token.text(), "").is_err(),
        "Invalid continuation token."
    );
    Ok(())
}

/// The rules on a prompt's settings as a whole.
pub(crate) fn check_settings(cx: &Context, prompt: &Prompt) -> Result<(), Rejection> {
    let (limit, most) = (prompt.limit.unwrap_or(1), cx.model.output_tokens);
    reject_if!(
        limit > most,
        "Unable to submit request because it has a maxOutputTokens value of {limit} but the supported range is from \
         1 (inclusive) to {} (exclusive). Update the value and try again.",
        most + 1
    );
    reject_if!(
        prompt.stops.len() > 5,
        "* GenerateContentRequest.generation_config.stop_sequences: at most 5\n"
    );
    reject_if!(
        prompt.choice == Choice::Forced && prompt.tools.is_empty(),
        "Function calling config is set without function_declarations."
    );
    reject_if!(
        prompt.format.is_some() && !prompt.tools.is_empty() && cx.model.has(NO_JSON_WITH_TOOLS),
        "Function calling with a response mime type: 'application/json' is unsupported"
    );
    Ok(())
}
