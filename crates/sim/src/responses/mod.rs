//! OpenAI Responses.

mod items;
mod reply;
mod shape;

use serde_json::{Value, json};

use crate::context::{Accepted, Context};
use crate::json::{Json, among};
use crate::openai;
use crate::prompt::{Choice, Prompt, Tool};
use crate::rejection::{Rejection, Voice, invalid, reject_if};

pub(crate) fn accept(cx: &Context) -> Accepted {
    let body = cx.body;
    reject_if!(
        body["response_format"].given(),
        "Unsupported parameter: 'response_format'. In the Responses API, this parameter has moved to \
         'text.format'. Try again with the new parameter."; code("unsupported_parameter")
    );
    shape::REQUEST.check(body, Voice::OpenAi)?;
    let (reasoning, format) = (&body["reasoning"], &body["text"]["format"]);
    let mut prompt = Prompt {
        one_call_only: body["parallel_tool_calls"] == false,
        limit: body["max_output_tokens"].as_u64(),
        thinks: openai::check_reasoning(cx, &reasoning["effort"], "reasoning.effort")?,
        shows_thinking: reasoning["summary"].given(),
        format: openai::read_format(cx, format["type"].text(), format, "text.format")?,
        ..Prompt::default()
    };
    read_tools(&body["tools"], "tools", None, &mut prompt)?;
    prompt.prefixes.push("tools", &body["tools"]);
    prompt.prefixes.push("system", &body["instructions"]);
    prompt.history.system(body["instructions"].text());

    let mut history = inherited(cx)?;
    let first_new = history.len();
    match &body["input"] {
        Value::String(text) => history.push(json!({"type": "message", "role": "user", "content": text})),
        input => {
            for item in input.items() {
                history.push(items::resolve(cx, item)?);
            }
        }
    }
    reject_if!(
        history.is_empty() && body["conversation"].is_null(),
        "One of \"input\" or \"previous_response_id\" or 'conversation' must be provided.";
        code("missing_required_parameter")
    );
    items::read(cx, &history, first_new, &mut prompt)?;
    read_choice(&body["tool_choice"], &mut prompt)?;
    openai::place_breakpoints(cx, &mut prompt.prefixes)?;
    Ok((prompt, Box::new(reply::Response { history })))
}

fn inherited(cx: &Context) -> Result<Vec<Value>, Rejection> {
    let Some(id) = cx.body["previous_response_id"].as_str() else { return Ok(Vec::new()) };
    reject_if!(
        cx.body["conversation"].given(),
        "Mutually exclusive parameters. Ensure you are only providing one of: 'previous_response_id' or \
         'conversation'."; code("mutually_exclusive_parameters")
    );
    let previous = cx.state.load(cx.account, id).filter(|stored| stored.object["object"] == "response");
    let previous = previous.ok_or_else(|| {
        invalid(format!("Previous response with id '{id}' not found."))
            .param("previous_response_id")
            .code("previous_response_not_found")
    })?;
    Ok([&previous.input, previous.object["output"].items()].concat())
}

fn read_tools(
    tools: &Value,
    path: &str,
    namespace: Option<&str>,
    prompt: &mut Prompt,
) -> Result<(), Rejection> {
    for (index, tool) in tools.items().iter().enumerate() {
        let (kind, name, path) = (tool["type"].text(), tool["name"].text(), format!("{path}[{index}]"));
        prompt.web_search |= kind.starts_with("web_search");
        if kind == "namespace" {
            openai::check_name(&tool["name"], &format!("{path}.name"))?;
            read_tools(&tool["tools"], &format!("{path}.tools"), Some(name), prompt)?;
        } else if among(kind, "function custom") {
            openai::check_function(tool, &path)?;
            let (namespace, freeform) = (namespace.map(String::from), kind == "custom");
            prompt.tools.push(Tool { namespace, freeform, ..Tool::function(name, &tool["parameters"]) });
        }
    }
    Ok(())
}

fn read_choice(choice: &Value, prompt: &mut Prompt) -> Result<(), Rejection> {
    let mode = choice["mode"].as_str().or(choice["type"].as_str()).unwrap_or(choice.text());
    prompt.choice = Choice::from_mode(mode);
    if mode.starts_with("web_search") {
        prompt.tools.clear();
    }
    reject_if!(
        among(mode, "function custom") && choice["name"].is_null(), "Missing required parameter: 'tool_choice.name'.";
        param("tool_choice.name").code("missing_required_parameter")
    );
    let named = choice["tools"]
        .items()
        .iter()
        .chain([choice])
        .filter(|tool| among(tool["type"].text(), "function custom"));
    let names: Vec<String> = named.map(|tool| tool["name"].text().into()).collect();
    prompt.allow_only(&names).map_err(|name| {
        invalid(format!("Tool choice '{name}' not found in 'tools' parameter.")).param("tool_choice")
    })
}
