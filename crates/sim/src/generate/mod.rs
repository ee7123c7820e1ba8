//! Gemini generateContent.

mod contents;
mod reply;
mod shape;

use serde_json::{Value, json};

use crate::context::{Accepted, Context};
use crate::json::{Json, among};
use crate::models::{ALWAYS_THINKS, NEEDS_REASONING, NEVER_THINKS, NO_BUDGET, NO_PENALTIES, THINKS};
use crate::prompt::{Choice, Prompt, Tool};
use crate::rejection::{Rejection, Voice, invalid, reject_if};
use crate::route::{Action, query};
use crate::shape::unknown_name;
use crate::{google, schema};

/// Without `alt=sse`, a stream is one JSON array.
pub(crate) fn wants_sse(cx: &Context) -> bool {
    query(cx.head, "alt").as_deref() == Some("sse")
}

pub(crate) fn accept(cx: &Context) -> Accepted {
    reject_if!(
        cx.name.contains(['%', ' ']),
        "* GenerateContentRequest.model: unexpected model name format\n"
    );
    let whole = shape::normalise("", cx.body);
    let body = if cx.action == Action::Count { counted(&whole)? } else { &whole };
    shape::REQUEST.check(body, Voice::Google)?;
    let config = &body["generationConfig"];
    let mut prompt = Prompt {
        format: read_format(config)?,
        stops: config["stopSequences"].strings(),
        limit: config["maxOutputTokens"].as_u64(),
        ..Prompt::default()
    };
    read_thinking(cx, &config["thinkingConfig"], &mut prompt)?;
    read_tools(body, &mut prompt)?;
    contents::read(cx, body, &mut prompt)?;
    prompt.prefixes.mark_all();
    google::check_settings(cx, &prompt)?;
    google::check_continuation(cx, &body["continuationToken"])?;

    let candidates = config["candidateCount"].as_u64().unwrap_or(1);
    let penalised = ["presencePenalty", "frequencyPenalty"]
        .iter()
        .any(|name| config[name].as_f64().is_some_and(|n| n != 0.0));
    reject_if!(penalised && cx.model.has(NO_PENALTIES), "Penalty is not enabled for this model");
    reject_if!(
        candidates > 1 && cx.model.has(NO_PENALTIES),
        "Multiple candidates is not enabled for this model"
    );
    reject_if!(
        config["responseLogprobs"] == true && cx.stream,
        "LogProbs is not supported in streaming mode"
    );
    Ok((prompt, Box::new(reply::Candidates { count: candidates, sse: wants_sse(cx) })))
}

/// `countTokens` takes either bare contents or a whole request inside a wrapper.
fn counted(body: &Value) -> Result<&Value, Rejection> {
    let mut keys = body.as_object().into_iter().flatten().map(|(key, _)| key);
    match keys.find(|key| !among(key, "model contents generateContentRequest")) {
        Some(key) => Err(unknown_name(key, "")),
        None => Ok(body.get("generateContentRequest").unwrap_or(body)),
    }
}

fn read_format(config: &Value) -> Result<Option<Value>, Rejection> {
    let (openapi, full, media_type) =
        (&config["responseSchema"], &config["responseJsonSchema"], &config["responseMimeType"]);
    reject_if!(
        openapi.given() && full.given(),
        "response_schema and response_json_schema cannot both be set."
    );
    if openapi.given() {
        schema::gemini_openapi(openapi, "generation_config.response_schema")?;
    }
    schema::gemini_json(full)?;
    let schema = [openapi, full].into_iter().find(|schema| schema.given());
    reject_if!(
        schema.is_some() && (media_type.is_null() || media_type == "text/plain"),
        "Response_schema with a response mime type 'text/plain' is unsupported."
    );
    Ok((media_type == "application/json").then(|| schema.cloned().unwrap_or(json!({}))))
}

fn read_thinking(cx: &Context, config: &Value, prompt: &mut Prompt) -> Result<(), Rejection> {
    let (budget, level) = (config["thinkingBudget"].as_i64(), config["thinkingLevel"].text());
    let asked = !level.is_empty() || budget.is_some_and(|budget| budget != 0);
    reject_if!(asked && cx.model.has(NEVER_THINKS), "Thinking is not enabled for this model");
    reject_if!(
        budget.is_some() && !level.is_empty(),
        "You can only set only one of thinking budget and thinking level."
    );
    reject_if!(
        budget.is_some() && cx.model.has(NO_BUDGET),
        "Thinking budget is not supported for this model."
    );
    reject_if!(
        budget == Some(0) && cx.model.has(ALWAYS_THINKS),
        "Budget 0 is invalid. This model only works in thinking mode."
    );
    google::check_level(cx, level)?;
    prompt.thinks = asked || cx.model.has(NEEDS_REASONING) || (budget.is_none() && cx.model.has(THINKS));
    prompt.shows_thinking = config["includeThoughts"] == true;
    Ok(())
}

fn read_tools(body: &Value, prompt: &mut Prompt) -> Result<(), Rejection> {
    prompt.prefixes.push("tools", &body["tools"]);
    for (outer, tool) in body["tools"].items().iter().enumerate() {
        prompt.web_search |= tool["googleSearch"].given();
        for (inner, function) in tool["functionDeclarations"].items().iter().enumerate() {
            let path = format!("tools[{outer}].function_declarations[{inner}]");
            let (name, openapi, full) =
                (function["name"].text(), &function["parameters"], &function["parametersJsonSchema"]);
            google::check_function(prompt, name, &path)?;
            if openapi.given() {
                reject_if!(
                    full.given(),
                    "* GenerateContentRequest.{path}: only one of parameters and parameters_json_schema may be set\n"
                );
                schema::gemini_openapi(openapi, &format!("{path}.parameters"))?;
            }
            prompt.tools.push(Tool::function(name, if openapi.given() { openapi } else { full }));
        }
    }
    let calling = &body["toolConfig"]["functionCallingConfig"];
    let (mode, names) =
        (calling["mode"].text().to_ascii_lowercase(), calling["allowedFunctionNames"].strings());
    prompt.choice = Choice::from_mode(&mode);
    reject_if!(
        !names.is_empty() && !among(&mode, "any validated"),
        "Please set allowed_function_names only when function calling mode is ANY."
    );
    prompt
        .allow_only(&names)
        .map_err(|name| invalid(format!("Allowed function name '{name}' is not declared.")))
}
