//! Gemini Interactions.

mod reply;
mod shape;

use serde_json::{Value, json};

use crate::context::{Accepted, Context};
use crate::json::{Json, among};
use crate::models::{NO_SYSTEM_TURNS, THINKS};
use crate::prompt::{Choice, Prompt, Tool};
use crate::rejection::{Rejection, Voice, invalid, reject_if};
use crate::{google, schema};

pub(crate) fn accept(cx: &Context) -> Accepted {
    let body = cx.body;
    shape::REQUEST.check(body, Voice::Interactions)?;
    reject_if!(body["model"].is_null() && body["agent"].is_null(), "Missing required parameter: 'model'.");
    reject_if!(
        body["background"] == true && body["model"].given(),
        "Model '{}' does not support background interactions.",
        cx.name
    );
    let config = &body["generation_config"];
    let level = config["thinking_level"].text();
    // Models without levels get a budget for the level instead.
    if !cx.model.efforts.is_empty() {
        google::check_level(cx, level)?;
    }
    let mut formats = body["response_format"].items().iter().chain([&body["response_format"]]);
    let format = formats.find(|format| format["mime_type"] == "application/json");
    let mut prompt = Prompt {
        format: format.map(|format| format.get("schema").cloned().unwrap_or(json!({}))),
        stops: config["stop_sequences"].strings(),
        limit: config["max_output_tokens"].as_u64(),
        thinks: !level.is_empty() || cx.model.has(THINKS),
        shows_thinking: config["thinking_summaries"] == "auto",
        ..Prompt::default()
    };
    prompt.format.iter().try_for_each(schema::gemini_json)?;
    read_tools(body, &mut prompt)?;
    prompt.history.system(body["system_instruction"].text());
    prompt.prefixes.push("system", &body["system_instruction"]);

    let (mut history, input) = (inherited(cx)?, steps(&body["input"])?);
    let resumes = body["continuation_token"].given() && !history.is_empty();
    reject_if!(input.is_empty() && !resumes, "Missing input.");
    google::check_continuation(cx, &body["continuation_token"])?;
    google::check_ending(cx, input.last().is_some_and(|step| step["type"] == "model_output"))?;
    history.extend(input);
    read_steps(cx, &history, &mut prompt)?;
    if body["cache_control"] != "off" {
        prompt.prefixes.mark_all();
    }
    google::check_settings(cx, &prompt)?;
    Ok((prompt, Box::new(reply::Interaction { history })))
}

fn inherited(cx: &Context) -> Result<Vec<Value>, Rejection> {
    let Some(id) = cx.body["previous_interaction_id"].as_str() else { return Ok(Vec::new()) };
    reject_if!(cx.body["store"] == false, "'store' must be true when 'previous_interaction_id' is set.");
    let previous = cx.state.load(cx.account, id).filter(|stored| stored.object["object"] == "interaction");
    let previous = previous.ok_or_else(|| invalid("Requested entity was not found.").status(404))?;
    Ok([&previous.input, previous.object["steps"].items()].concat())
}

/// Any form of `input` as steps.
fn steps(input: &Value) -> Result<Vec<Value>, Rejection> {
    let input = match input {
        Value::Null => return Ok(Vec::new()),
        Value::String(text) => json!([{"type": "text", "text": text}]),
        Value::Array(_) => input.clone(),
        _ => json!([input]),
    };
    let holder = json!({"input": input});
    if among(input[0]["type"].text(), "text image audio video document") {
        shape::CONTENT_INPUT.check(&holder, Voice::Interactions)?;
        return Ok(vec![json!({"type": "user_input", "content": input})]);
    }
    shape::STEP_INPUT.check(&holder, Voice::Interactions)?;
    Ok(input.items().to_vec())
}

fn read_tools(body: &Value, prompt: &mut Prompt) -> Result<(), Rejection> {
    prompt.prefixes.push("tools", &body["tools"]);
    for (index, tool) in body["tools"].items().iter().enumerate() {
        prompt.web_search |= tool["type"] == "google_search";
        if tool["type"] == "function" {
            google::check_function(prompt, tool["name"].text(), &format!("tools[{index}]"))?;
            prompt.tools.push(Tool::function(tool["name"].text(), &tool["parameters"]));
        }
    }
    let choice = &body["generation_config"]["tool_choice"];
    let allowed = &choice["allowed_tools"];
    prompt.choice = Choice::from_mode(allowed["mode"].as_str().unwrap_or(choice.text()));
    prompt
        .allow_only(&allowed["tools"].strings())
        .map_err(|name| invalid(format!("Allowed tool '{name}' is not declared.")))
}

fn read_steps(cx: &Context, steps: &[Value], prompt: &mut Prompt) -> Result<(), Rejection> {
    let unanswered = "Please ensure that each function call is followed by its function result.";
    let mut open: Vec<&Value> = Vec::new();
    let (mut signed, mut answering, mut unsigned) = (false, false, None);
    for (index, step) in steps.iter().enumerate() {
        let kind = step["type"].text();
        signed |= google::check_signature(cx, &step["signature"])? && kind == "thought";
        for content in step["content"].items().iter().chain(step["result"].items()) {
            google::check_media(&content["mime_type"], &content["data"])?;
        }
        let interrupts = kind != "function_result" && (answering || kind.ends_with("_input"));
        reject_if!(interrupts && !open.is_empty(), "{unanswered}");
        answering = kind == "function_result";
        match kind {
            "user_input" => {
                reject_if!(step["content"].items().is_empty(), "'input[{index}].content' must not be empty.");
                (signed, unsigned) = (false, None);
                prompt.history.user(&step["content"].prose());
            }
            "system_input" => {
                let next = steps[index..].iter().find(|next| next["type"] != "system_input");
                let available = !cx.model.has(NO_SYSTEM_TURNS) && cx.head.uri.path().starts_with("/v1beta/");
                reject_if!(
                    !available,
                    "'system_input' steps are not supported for this model and API version."
                );
                reject_if!(
                    next.is_none_or(|next| next["type"] != "user_input"),
                    "A 'system_input' step must be followed by a 'user_input' step."
                );
                prompt.history.system(&step["content"].prose());
            }
            "function_call" => {
                reject_if!(
                    steps[..index].iter().all(|earlier| earlier["type"] != "user_input"),
                    "Please ensure that function call turn comes immediately after a user turn or after a function \
                     response turn."
                );
                unsigned = unsigned.or((!signed).then(|| (step["name"].text(), index)));
                open.push(&step["id"]);
                prompt.history.call();
            }
            "function_result" => {
                signed = false;
                read_result(step, &mut open, prompt)?;
            }
            _ => {}
        }
        prompt.prefixes.push(kind, step);
    }
    reject_if!(!open.is_empty(), "{unanswered}");
    google::check_signed(cx, unsigned)
}

fn read_result(step: &Value, open: &mut Vec<&Value>, prompt: &mut Prompt) -> Result<(), Rejection> {
    let (id, result) = (&step["call_id"], &step["result"]);
    let answered = open.iter().position(|open| *open == id).map(|position| open.remove(position));
    reject_if!(answered.is_none(), "No function call was found for the function result with call_id {id}.");
    for content in result.items() {
        shape::CONTENT.check(content, Voice::Interactions)?;
        reject_if!(content["text"] == "", "Missing text in content of type text.");
    }
    prompt.history.result(&if result.is_object() { result.to_string() } else { result.prose() });
    Ok(())
}
