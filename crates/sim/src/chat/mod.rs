//! Chat Completions, as OpenAI serves it and as Claude's and Gemini's compatible endpoints do.

mod history;
mod reply;
mod shape;

use serde_json::{Value, json};

use crate::context::{Accepted, Context};
use crate::json::{Json, with};
use crate::models::{
    NO_CHAT_TOOL_REASONING, NO_FORCED_TOOLS, NO_PENALTIES, NO_SAMPLING, NO_STOP, THINKS, Vendor,
};
use crate::prompt::{Choice, Prompt, Tool};
use crate::rejection::{Rejection, Voice, invalid, reject_if};
use crate::route::Protocol;
use crate::shape::Shape;
use crate::{google, openai};

pub(crate) fn accept(cx: &Context, host: Vendor) -> Accepted {
    let body = cx.body;
    let request =
        if host == Vendor::Anthropic { Shape::Open(shape::REQUEST) } else { Shape::Closed(shape::REQUEST) };
    request.check(body, Voice::of(Protocol::Chat, host))?;
    let mut prompt = Prompt {
        one_call_only: body["parallel_tool_calls"] == false,
        stops: body["stop"].strings(),
        limit: body["max_completion_tokens"].as_u64().or(body["max_tokens"].as_u64()),
        ..Prompt::default()
    };
    read_tools(cx, host, &mut prompt)?;
    history::read(cx, host, &mut prompt)?;
    if host == Vendor::Anthropic {
        prompt.prefixes.breakpoints.clear();
    } else {
        let format = &body["response_format"];
        prompt.format =
            openai::read_format(cx, format["type"].text(), &format["json_schema"], "response_format")?;
        openai::place_breakpoints(cx, &mut prompt.prefixes)?;
    }
    match host {
        Vendor::OpenAi | Vendor::Other => openai_settings(cx, &mut prompt)?,
        Vendor::Anthropic => claude_settings(cx, &prompt)?,
        Vendor::Google => gemini_settings(cx, &mut prompt)?,
    }
    let (limit, most) = (prompt.limit.unwrap_or(0), cx.model.output_tokens);
    reject_if!(
        limit > most,
        "max_tokens is too large: {limit}. This model supports at most {most} completion tokens, whereas you \
         provided {limit}."; param("max_tokens").code("invalid_value")
    );
    Ok((prompt, Box::new(reply::Completion { host })))
}

fn read_tools(cx: &Context, host: Vendor, prompt: &mut Prompt) -> Result<(), Rejection> {
    let tools = &cx.body["tools"];
    prompt.prefixes.push("tools", tools);
    for (index, tool) in tools.items().iter().enumerate() {
        let kind = tool["type"].text();
        let (definition, path) = (&tool[kind], format!("tools[{index}].{kind}"));
        let name = definition["name"].text();
        reject_if!(
            kind == "custom" && host != Vendor::OpenAi,
            "Invalid value at 'tools[{index}].type': custom"
        );
        match host {
            Vendor::Google => google::check_function(prompt, name, &path)?,
            Vendor::Anthropic => openai::check_function(&with(definition, json!({"strict": false})), &path)?,
            Vendor::OpenAi | Vendor::Other => openai::check_function(definition, &path)?,
        }
        prompt
            .tools
            .push(Tool { freeform: kind == "custom", ..Tool::function(name, &definition["parameters"]) });
    }
    let choice = &cx.body["tool_choice"];
    let name_of = |tool: &Value| tool[tool["type"].text()]["name"].as_str().map(String::from);
    let allowed = &choice["allowed_tools"];
    let names: Vec<String> = allowed["tools"].items().iter().chain([choice]).filter_map(name_of).collect();
    prompt.choice =
        Choice::from_mode(allowed["mode"].as_str().or(choice["type"].as_str()).unwrap_or(choice.text()));
    prompt.allow_only(&names).map_err(|name| {
        invalid(format!(
            "Invalid value for 'tool_choice': no function named '{name}' was specified in 'tools'."
        ))
        .param("tool_choice")
    })
}

fn openai_settings(cx: &Context, prompt: &mut Prompt) -> Result<(), Rejection> {
    let Context { body, model, name, .. } = cx;
    prompt.thinks = openai::check_reasoning(cx, &body["reasoning_effort"], "reasoning_effort")?;
    prompt.shows_thinking = model.has(THINKS);
    if model.vendor != Vendor::OpenAi {
        return Ok(());
    }
    reject_if!(body["extra_body"].given(), "Unrecognized request argument supplied: extra_body");
    reject_if!(
        body["reasoning_effort"] == "max",
        "Unsupported value: 'reasoning_effort' does not support 'max' with this model.";
        param("reasoning_effort").code("unsupported_value")
    );
    reject_if!(
        body["max_tokens"].given() && model.has(NO_SAMPLING),
        "Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead.";
        param("max_tokens").code("unsupported_parameter")
    );
    if !prompt.stops.is_empty() && model.has(NO_STOP) {
        return Err(openai::unsupported("stop"));
    }
    for (field, most) in [("stop", 4), ("tools", 128)] {
        reject_if!(
            body[field].items().len() > most,
            "Invalid '{field}': array too long. Expected an array with maximum length {most}.";
            param(field).code("array_above_max_length")
        );
    }
    let has_tools = !body["tools"].items().is_empty();
    for (field, needs, met) in [
        ("tool_choice", "'tools' are specified", has_tools),
        ("parallel_tool_calls", "'tools' are specified", has_tools),
        ("stream_options", "'stream' is enabled", cx.stream),
    ] {
        reject_if!(
            body[field].given() && !met, "Invalid value for '{field}': '{field}' is only allowed when {needs}.";
            param(field)
        );
    }
    reject_if!(
        prompt.thinks && prompt.tools.iter().any(|tool| !tool.freeform) && model.has(NO_CHAT_TOOL_REASONING),
        "Function tools with reasoning_effort are not supported for {name} in /v1/chat/completions. To use function \
         tools, use /v1/responses or set reasoning_effort to 'none'."; param("reasoning_effort")
    );
    reject_if!(
        body["web_search_options"].given(), "Web search options not supported with this model.";
        param("web_search_options")
    );
    Ok(())
}

fn claude_settings(cx: &Context, prompt: &Prompt) -> Result<(), Rejection> {
    reject_if!(cx.body["n"].as_u64().is_some_and(|n| n != 1), "n: Input should be 1");
    for name in ["temperature", "top_p"] {
        reject_if!(
            cx.body[name].given() && cx.model.has(NO_SAMPLING),
            "`{name}` is deprecated for this model."
        );
    }
    reject_if!(
        prompt.choice == Choice::Forced && cx.model.has(NO_FORCED_TOOLS),
        "tool_choice: type \"tool\" and \"any\" are not supported for this model."
    );
    Ok(())
}

fn gemini_settings(cx: &Context, prompt: &mut Prompt) -> Result<(), Rejection> {
    let effort = cx.body["reasoning_effort"].text();
    // Models without levels get a budget for the effort instead.
    if !cx.model.efforts.is_empty() {
        google::check_level(cx, effort)?;
    }
    prompt.thinks = if effort.is_empty() { cx.model.has(THINKS) } else { effort != "none" };
    reject_if!(
        cx.body["n"].as_u64() > Some(1) && cx.model.has(NO_PENALTIES),
        "Multiple candidates is not enabled for this model"
    );
    google::check_settings(cx, prompt)
}
