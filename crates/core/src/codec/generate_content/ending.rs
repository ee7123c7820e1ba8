//! Finish reasons.

use super::enum_name;
use crate::json::{Fields, Invalid, Node, Text, Writer};
use crate::model::{Ending, Reason};

const NUMBERED: [&str; 5] = ["STOP", "MAX_TOKENS", "SAFETY", "RECITATION", "OTHER"];

const FILTERS: [&str; 12] = [
    "SAFETY",
    "RECITATION",
    "LANGUAGE",
    "BLOCKLIST",
    "PROHIBITED_CONTENT",
    "SPII",
    "IMAGE_SAFETY",
    "IMAGE_PROHIBITED_CONTENT",
    "IMAGE_RECITATION",
    "MODEL_ARMOR",
    "ESCALATION",
    "PUP_LIMITED_DISABLED",
];

const MALFORMED_CALL: &str = "MALFORMED_FUNCTION_CALL";

const FAULTS: [&str; 7] = [
    MALFORMED_CALL,
    "UNEXPECTED_TOOL_CALL",
    "TOO_MANY_TOOL_CALLS",
    "MISSING_THOUGHT_SIGNATURE",
    "MALFORMED_RESPONSE",
    "NO_IMAGE",
    "IMAGE_OTHER",
];

/// Takes a candidate's ending, if it has come to one.
pub(super) fn take(candidate: &mut Fields<'_>) -> Result<Option<Ending>, Invalid> {
    let name = candidate.read("finishReason", |reason| enum_name(reason, &NUMBERED))?;
    let Some(name) = name.filter(|name| !name.is_empty() && !name.ends_with("UNSPECIFIED")) else {
        return Ok(None);
    };
    // The message can quote the conversation, which must stay out of logs.
    candidate.skip(&["finishMessage"]);
    let reason = match name.as_str() {
        "STOP" => Reason::Stop,
        "MAX_TOKENS" => Reason::Length,
        "CONTINUATION" => candidate.text("continuationToken")?.map_or(Reason::Length, Reason::Continuation),
        name if FILTERS.contains(&name) => Reason::Filtered,
        name if FAULTS.contains(&name) => Reason::Failed(format!("the model's answer ended with {name}")),
        _ => Reason::Unknown,
    };
    Ok(Some(Ending::new(reason, Some(name.into()))))
}

/// The ending of a prompt that was blocked.
pub(super) fn of_feedback(feedback: Node<'_>) -> Result<Option<Ending>, Invalid> {
    let name =
        feedback.get("blockReason").map(|reason| enum_name(reason, &["SAFETY", "OTHER"])).transpose()?;
    let name = name.filter(|name| !name.is_empty() && !name.ends_with("UNSPECIFIED"));
    Ok(name.map(|name| Ending::new(Reason::Filtered, Some(name.into()))))
}

/// Writes a candidate's ending. `lost_call` says that a call was left out for its broken arguments.
pub(super) fn encode(ending: &Ending, lost_call: bool, out: &mut Writer) {
    let own = |names: &[&'static str]| {
        names.iter().copied().find(|name| ending.native.as_ref().is_some_and(|native: &Text| native == name))
    };
    let (name, message) = match &ending.reason {
        Reason::Stop | Reason::StopSequence(_) | Reason::ToolUse if lost_call => (MALFORMED_CALL, None),
        Reason::Stop | Reason::StopSequence(_) | Reason::ToolUse => ("STOP", None),
        Reason::Length | Reason::ContextFull => ("MAX_TOKENS", None),
        Reason::Refusal | Reason::Filtered => (own(&FILTERS).unwrap_or("SAFETY"), None),
        Reason::Continuation(token) => {
            out.field("continuationToken", token);
            ("CONTINUATION", None)
        }
        Reason::Paused => {
            ("OTHER", Some("the model paused; send its turn back to have it carried on".into()))
        }
        Reason::Failed(message) => (own(&FAULTS).unwrap_or("OTHER"), Some(message.as_str().into())),
        Reason::Unknown => ("OTHER", ending.native.clone()),
    };
    out.tag("finishReason", name);
    out.optional("finishMessage", message);
}
