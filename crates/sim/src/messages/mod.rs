//! Anthropic Messages.

mod history;
mod reply;
mod shape;
mod thinking;

use serde_json::Value;

use crate::cache::Lifetime;
use crate::context::{Accepted, Context};
use crate::json::Json;
use crate::models::{NO_FORCED_TOOLS, NO_JSON_SCHEMA, NO_SAMPLING, ONE_SAMPLER};
use crate::openai::is_identifier;
use crate::prompt::{Choice, Prompt, Tool};
use crate::rejection::{Rejection, Voice, invalid, reject_if};
use crate::route::{Action, header};
use crate::schema::{self, ClaudeTally};

pub(crate) const NO_PREFILL_MESSAGE: &str =
    "This model does not support assistant message prefill. The conversation must end with a user message.";

const CURRENT_VERSION: &str = "2026-10-21";

pub(crate) fn accept(cx: &Context) -> Accepted {
    let body = cx.body;
    shape::REQUEST.check(body, Voice::Anthropic)?;
    check_headers(cx)?;
    reject_if!(
        !body["thread"].is_null(), "thread: Threads are not supported for this organization.";
        error_code("thread_unsupported_request")
    );
    let mut prompt = Prompt {
        choice: Choice::from_mode(body["tool_choice"]["type"].text()),
        one_call_only: body["tool_choice"]["disable_parallel_tool_use"] == true,
        format: body["output_config"]["format"].get("schema").cloned(),
        stops: body["stop_sequences"].strings(),
        limit: body["max_tokens"].as_u64(),
        ..Prompt::default()
    };
    check_settings(cx, &prompt)?;
    thinking::read_settings(cx, &mut prompt)?;
    read_tools(cx, &mut prompt)?;
    check_schemas(cx, &prompt)?;
    let writer = history::read(cx, &mut prompt)?;
    mark(&mut prompt, body);
    check_breakpoints(&prompt)?;
    Ok((prompt, Box::new(writer)))
}

fn is_current_version(cx: &Context) -> bool {
    header(cx.head, "anthropic-version") == Some(CURRENT_VERSION)
}

fn check_headers(cx: &Context) -> Result<(), Rejection> {
    let version = header(cx.head, "anthropic-version")
        .ok_or_else(|| invalid("anthropic-version: header is required"))?;
    reject_if!(
        ![CURRENT_VERSION, "2023-06-01"].contains(&version),
        "anthropic-version: \"{version}\" is not a valid version"
    );
    let values = cx.head.headers.get_all("anthropic-beta").iter().filter_map(|value| value.to_str().ok());
    let betas: Vec<&str> = values.flat_map(|value| value.split(',')).map(str::trim).collect();
    for (field, flags) in [
        ("context_management", &["context-management-", "compact-"][..]),
        ("mcp_servers", &["mcp-client-"]),
        ("thinking/block_binding", &["thinking-binding-controls-2026-08-01"]),
    ] {
        let enabled = betas.iter().any(|beta| flags.iter().any(|flag| beta.starts_with(flag)));
        let sent = cx.body.pointer(&format!("/{field}")).is_some_and(Value::given);
        reject_if!(sent && !enabled, "{}: Extra inputs are not permitted", field.replace('/', "."));
    }
    Ok(())
}

fn check_settings(cx: &Context, prompt: &Prompt) -> Result<(), Rejection> {
    let Context { body, model, name, .. } = cx;
    if cx.action == Action::Count {
        for field in
            "max_tokens stream stop_sequences metadata temperature top_p top_k service_tier".split(' ')
        {
            reject_if!(body[field].given(), "{field}: Extra inputs are not permitted");
        }
    } else {
        let (limit, most) =
            (prompt.limit.ok_or_else(|| invalid("max_tokens: Field required"))?, model.output_tokens);
        reject_if!(
            limit > most,
            "max_tokens: {limit} > {most}, which is the maximum allowed number of output tokens for {name}"
        );
    }
    for field in ["temperature", "top_p", "top_k"].into_iter().filter(|field| body[field].given()) {
        reject_if!(is_current_version(cx), "{field}: Extra inputs are not permitted");
        reject_if!(model.has(NO_SAMPLING), "`{field}` is deprecated for this model.");
    }
    reject_if!(
        model.has(ONE_SAMPLER) && body["temperature"].given() && body["top_p"].given(),
        "`temperature` and `top_p` cannot both be specified for this model. Please use only one."
    );
    reject_if!(
        prompt.stops.iter().any(|stop| stop.trim().is_empty()),
        "stop_sequences: each stop sequence must contain non-whitespace"
    );
    reject_if!(
        prompt.choice == Choice::Forced && model.has(NO_FORCED_TOOLS),
        "tool_choice: type \"tool\" and \"any\" are not supported for this model."
    );
    reject_if!(
        prompt.format.is_some() && model.has(NO_JSON_SCHEMA),
        "'{name}' does not support output format."
    );
    Ok(())
}

fn read_tools(cx: &Context, prompt: &mut Prompt) -> Result<(), Rejection> {
    let tools = cx.body["tools"].items();
    let mut names = std::collections::HashSet::new();
    for (index, tool) in tools.iter().enumerate() {
        let (name, schema) = (tool["name"].text(), &tool["input_schema"]);
        reject_if!(!name.is_empty() && !names.insert(name), "tools: Tool names must be unique.");
        prompt.web_search |= tool["type"].text().starts_with("web_search");
        if schema.given() {
            let path = format!("tools.{index}.custom");
            reject_if!(
                !is_identifier(name),
                "{path}.name: String should match pattern '^[a-zA-Z0-9_-]{{1,64}}$'"
            );
            reject_if!(
                ["oneOf", "allOf", "anyOf"].iter().any(|keyword| schema[keyword].given()),
                "{path}.input_schema: input_schema does not support oneOf, allOf, or anyOf at the top level"
            );
            reject_if!(
                schema::plain(schema).is_err(),
                "{path}.input_schema: JSON schema is invalid. It must match JSON Schema draft 2020-12."
            );
            prompt.tools.push(Tool::function(name, schema));
        }
        // A deferred tool enters the prompt only where the conversation refers to it.
        if tool["defer_loading"] != true {
            push(prompt, "tools", tool);
        }
    }
    reject_if!(
        prompt.choice == Choice::Forced && tools.is_empty(),
        "tool_choice.any may only be specified while providing tools"
    );
    if let Some(name) = cx.body["tool_choice"]["name"].as_str() {
        reject_if!(!names.contains(name), "Tool '{name}' not found in provided tools");
        prompt.tools.retain(|tool| tool.name == name);
    }
    Ok(())
}

fn check_schemas(cx: &Context, prompt: &Prompt) -> Result<(), Rejection> {
    let mut tally = ClaudeTally::default();
    let tools = cx.body["tools"].items().iter().enumerate();
    let strict: Vec<_> =
        tools.filter(|(_, tool)| tool["strict"] == true && tool["input_schema"].given()).collect();
    reject_if!(
        strict.len() > 20,
        "Too many strict tools ({}). The maximum number of strict tools supported is 20. Try reducing the number of \
         tools marked as strict.",
        strict.len()
    );
    let schemas = strict.iter().map(|(index, tool)| (format!("tools.{index}.custom"), &tool["input_schema"]));
    for (path, schema) in
        schemas.chain(prompt.format.iter().map(|schema| ("output_config.format.schema".into(), schema)))
    {
        schema::claude_strict(schema, &mut tally).map_err(|problem| invalid(format!("{path}: {problem}")))?;
    }
    let ClaudeTally { optional, unions } = tally;
    reject_if!(
        optional > 24,
        "Schemas contains too many optional parameters ({optional}), which would make grammar compilation \
         inefficient. Reduce the number of optional parameters in your tool schemas (limit: 24)."
    );
    reject_if!(
        unions > 16,
        "Schemas contains too many parameters with union types ({unions} parameters with type arrays or anyOf). \
         Reduce the number of nullable or union-typed parameters (limit: 16 parameters with unions)."
    );
    Ok(())
}

/// Adds a tool or block to the prompt, with its cache markers.
fn push(prompt: &mut Prompt, role: &str, block: &Value) {
    prompt.prefixes.push(role, block);
    block["content"].items().iter().chain([block]).for_each(|marked| mark(prompt, marked));
}

fn mark(prompt: &mut Prompt, holder: &Value) {
    let marker = &holder["cache_control"];
    if marker.given() {
        prompt.prefixes.mark(if marker["ttl"] == "1h" { Lifetime::Long } else { Lifetime::Short });
    }
}

fn check_breakpoints(prompt: &Prompt) -> Result<(), Rejection> {
    let breakpoints = &prompt.prefixes.breakpoints;
    let found = breakpoints.len();
    reject_if!(found > 4, "A maximum of 4 blocks with cache_control may be provided. Found {found}.");
    reject_if!(
        breakpoints.windows(2).any(|pair| pair[0].1 == Lifetime::Short && pair[1].1 == Lifetime::Long),
        "cache_control.ttl: a ttl='1h' cache_control block must not come after a ttl='5m' cache_control block. Note \
         that blocks are processed in the following order: `tools`, `system`, `messages`."
    );
    Ok(())
}
