//! The rules on `contents`.

use serde_json::Value;

use crate::context::Context;
use crate::google;
use crate::json::{Json, among};
use crate::prompt::Prompt;
use crate::rejection::{Rejection, reject_if};
use crate::route::Action;

const DATA: &str = "text inlineData fileData functionCall functionResponse executableCode codeExecutionResult \
                    toolCall toolResponse";

fn each<'a>(parts: &'a Value, field: &'a str) -> impl Iterator<Item = &'a Value> {
    parts.items().iter().map(move |part| &part[field]).filter(|value| value.given())
}

pub(super) fn read(cx: &Context, body: &Value, prompt: &mut Prompt) -> Result<(), Rejection> {
    let system = &body["systemInstruction"]["parts"];
    prompt.history.system(&system.prose());
    prompt.prefixes.push("system", system);
    let contents = body["contents"].items();
    reject_if!(contents.is_empty(), "* GenerateContentRequest.contents: contents is not specified\n");
    let mut open: Vec<&Value> = Vec::new();
    let mut unsigned = None;
    for (index, content) in contents.iter().enumerate() {
        let (role, parts) =
            (content["role"].as_str().filter(|role| !role.is_empty()).unwrap_or("user"), &content["parts"]);
        reject_if!(!among(role, "user model function"), "Please use a valid role: user, model.");
        reject_if!(
            parts.items().is_empty(),
            "* GenerateContentRequest.contents[{index}].parts: contents.parts must not be empty.\n"
        );
        for (position, part) in parts.items().iter().enumerate() {
            let signed = check_part(cx, part, &format!("contents[{index}].parts[{position}]"))?;
            let call = &part["functionCall"];
            if call.given() {
                reject_if!(
                    index == 0 || role != "model",
                    "Please ensure that function call turn comes immediately after a user turn or after a function \
                     response turn."
                );
                // Only the first call of a parallel group is signed.
                unsigned = unsigned.or((open.is_empty() && !signed).then(|| (call["name"].text(), index)));
                open.push(call);
                prompt.history.call();
            }
            prompt.prefixes.push(role, part);
        }
        let responses: Vec<&Value> = each(parts, "functionResponse").collect();
        if role == "model" && responses.is_empty() {
            continue;
        }
        check_responses(&mut open, &responses)?;
        responses.iter().for_each(|response| prompt.history.result(&response["response"].to_string()));
        if responses.is_empty() {
            unsigned = None;
        }
        // Text beside results and media labels the media; it is no new question.
        if responses.is_empty() || each(parts, "inlineData").next().is_none() {
            prompt.history.user(&parts.prose());
        }
    }
    if cx.action == Action::Count {
        return Ok(());
    }
    check_responses(&mut open, &[])?;
    google::check_ending(cx, contents.last().is_some_and(|content| content["role"] == "model"))?;
    google::check_signed(cx, unsigned)
}

fn check_responses(open: &mut Vec<&Value>, responses: &[&Value]) -> Result<(), Rejection> {
    reject_if!(
        open.is_empty() && !responses.is_empty(),
        "Please ensure that function response turn comes immediately after a function call turn."
    );
    reject_if!(
        open.len() != responses.len(),
        "Please ensure that the number of function response parts is equal to the number of function call parts of \
         the function call turn."
    );
    for response in responses {
        let same_id =
            |call: &Value| call["id"].is_null() || response["id"].is_null() || call["id"] == response["id"];
        let answered = open.iter().position(|call| call["name"] == response["name"] && same_id(call));
        reject_if!(
            answered.map(|position| open.remove(position)).is_none(),
            "The function response {} does not match the name and id of a function call.",
            response["name"]
        );
    }
    Ok(())
}

/// Returns whether the part is signed.
fn check_part(cx: &Context, part: &Value, path: &str) -> Result<bool, Rejection> {
    let kinds = DATA.split_ascii_whitespace().filter(|field| part[field].given()).count();
    reject_if!(
        kinds > 1 || (kinds == 0 && part["thought"] != true),
        "* GenerateContentRequest.{path}.data: required oneof field 'data' must have one initialized field\n"
    );
    for holder in part["functionResponse"]["parts"].items().iter().chain([part]) {
        for medium in [&holder["inlineData"], &holder["fileData"]] {
            google::check_media(&medium["mimeType"], &medium["data"])?;
        }
    }
    google::check_signature(cx, &part["thoughtSignature"])
}
