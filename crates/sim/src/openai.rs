//! Rules that Chat Completions and Responses share.

use serde_json::{Value, json};

use crate::cache::{Lifetime, Prefixes};
use crate::context::Context;
use crate::json::{Json, among};
use crate::media::{COMMON_IMAGES, data_url_type};
use crate::models::{BREAKPOINTS, NEVER_THINKS, NO_JSON_SCHEMA, NO_SAMPLING, THINKS, Vendor};
use crate::rejection::{Rejection, invalid, reject_if};
use crate::schema;
use crate::shape::Shape::{self, Closed, Flag, Text, Word};
use crate::shape::quoted;

pub(crate) const BREAKPOINT: Shape = Closed(&[("mode!", Word("explicit")), ("ttl", Word("30m 12h"))]);
pub(crate) const CACHE_OPTIONS: Shape = Closed(&[
    ("mode", Word("implicit explicit")),
    ("ttl", Word("30m 12h")),
    ("comparison_response_id", Text),
    ("prewarm", Flag),
]);

/// The characters that OpenAI and Anthropic allow in names and ids.
pub(crate) fn is_identifier(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
}

pub(crate) fn check_name(name: &Value, path: &str) -> Result<(), Rejection> {
    reject_if!(
        !is_identifier(name.text()),
        "Invalid '{path}': string does not match pattern. Expected a string that matches the pattern \
         '^[a-zA-Z0-9_-]+$'."; param(path).code("invalid_value")
    );
    Ok(())
}

pub(crate) fn unsupported(name: &str) -> Rejection {
    invalid(format!("Unsupported parameter: '{name}' is not supported with this model."))
        .param(name)
        .code("unsupported_parameter")
}

/// Checks the effort, found at `path`, and the sampling that it allows. Returns whether the model reasons.
pub(crate) fn check_reasoning(cx: &Context, effort: &Value, path: &str) -> Result<bool, Rejection> {
    let Context { body, model, name, .. } = cx;
    if let Some(effort) = effort.as_str() {
        if model.has(NEVER_THINKS) {
            return Err(unsupported(path));
        }
        reject_if!(
            !model.takes_effort(effort),
            "Unsupported value: '{effort}' is not supported with the '{name}' model. Supported values are: {}.",
            quoted(model.efforts.split(' ')); param(path).code("unsupported_value")
        );
    }
    let thinks = effort.as_str().map_or(model.has(THINKS), |effort| effort != "none");
    let sampling =
        ["temperature", "top_p", "frequency_penalty", "presence_penalty", "logprobs", "top_logprobs"];
    let changed = sampling.into_iter().find(|name| match *name {
        "temperature" => body[name].as_f64().is_some_and(|value| value != 1.0),
        "top_p" => body[name].given(),
        _ => body[name] == true || body[name].as_f64().is_some_and(|value| value != 0.0),
    });
    match changed {
        Some(name) if thinks && model.has(NO_SAMPLING) => Err(unsupported(name)),
        _ => Ok(thinks),
    }
}

/// `function` holds `name`, `parameters` and `strict`.
pub(crate) fn check_function(function: &Value, path: &str) -> Result<(), Rejection> {
    check_name(&function["name"], &format!("{path}.name"))?;
    if function["parameters"].is_null() {
        return Ok(());
    }
    schema::openai(&function["parameters"], function["strict"] == true).map_err(|problem| {
        invalid(format!("Invalid schema for function '{}': {problem}", function["name"].text()))
            .param(format!("{path}.parameters"))
            .code("invalid_function_parameters")
    })
}

/// The output schema for a format of this `kind`. `details` holds `name`, `schema` and `strict`.
pub(crate) fn read_format(
    cx: &Context,
    kind: &str,
    details: &Value,
    path: &str,
) -> Result<Option<Value>, Rejection> {
    if kind == "json_object" {
        let said =
            [&cx.body["messages"], &cx.body["input"]].map(|input| input.to_string().to_ascii_lowercase());
        reject_if!(
            cx.model.vendor == Vendor::OpenAi && !said.iter().any(|input| input.contains("json")),
            "Input messages must contain the word 'json' in some form to use '{path}' of type 'json_object'."
        );
        return Ok(Some(json!({})));
    }
    if kind != "json_schema" {
        return Ok(None);
    }
    reject_if!(
        cx.model.has(NO_JSON_SCHEMA),
        "Invalid parameter: '{path}' of type 'json_schema' is not supported with this model."; param(path)
    );
    let schema = Some(details["schema"].clone()).filter(Value::given).unwrap_or(json!({}));
    if cx.model.vendor != Vendor::Google {
        check_name(&details["name"], &format!("{path}.name"))?;
        let checked =
            if details["strict"] == true { schema::openai(&schema, true) } else { schema::plain(&schema) };
        checked.map_err(|problem| {
            invalid(format!("Invalid schema for response_format '{}': {problem}", details["name"].text()))
                .param(path)
        })?;
    }
    Ok(Some(schema))
}

pub(crate) fn check_image(url: &str, path: &str) -> Result<(), Rejection> {
    let remote = url.starts_with("https://") || url.starts_with("http://");
    reject_if!(
        !remote && !data_url_type(url).is_some_and(|media_type| among(media_type, COMMON_IMAGES)),
        "You uploaded an unsupported image. Please make sure your image is valid base64 in one of the following \
         formats: ['png', 'jpeg', 'gif', 'webp']."; param(path).code("invalid_image_format")
    );
    Ok(())
}

/// `file` holds `file_data` and `filename`, unless it names an uploaded or remote file.
pub(crate) fn check_file(file: &Value, path: &str, takes: fn(&str) -> bool) -> Result<(), Rejection> {
    let Some(data) = file["file_data"].as_str() else { return Ok(()) };
    let media_type = data_url_type(data);
    reject_if!(
        !media_type.is_some_and(takes),
        "Invalid file data: '{path}.file_data'. Expected a base64-encoded data URL with a valid file MIME type, but \
         got unsupported MIME type '{}'.", media_type.unwrap_or_default();
        param(format!("{path}.file_data")).code("invalid_value")
    );
    reject_if!(
        file["filename"].is_null(), "Missing required parameter: '{path}.filename'.";
        param(format!("{path}.filename")).code("missing_required_parameter")
    );
    Ok(())
}

fn lifetime(cx: &Context, own: &Value) -> Lifetime {
    let ttl = own.as_str().unwrap_or(cx.body["prompt_cache_options"]["ttl"].text());
    if ttl == "12h" { Lifetime::Long } else { Lifetime::Short }
}

/// Adds a string or a list of parts to the prompt, with the parts' cache breakpoints.
pub(crate) fn push_content(cx: &Context, prefixes: &mut Prefixes, role: &str, content: &Value) {
    for part in content.as_array().map_or(std::slice::from_ref(content), Vec::as_slice) {
        prefixes.push(role, part);
        if part["prompt_cache_breakpoint"].given() {
            prefixes.mark(lifetime(cx, &part["prompt_cache_breakpoint"]["ttl"]));
        }
    }
}

/// Settles which prefixes are cached, once the whole prompt is in.
pub(crate) fn place_breakpoints(cx: &Context, prefixes: &mut Prefixes) -> Result<(), Rejection> {
    let options = &cx.body["prompt_cache_options"];
    if cx.model.has(BREAKPOINTS) {
        if options["mode"] != "explicit" {
            prefixes.mark(lifetime(cx, &Value::Null));
        }
        prefixes.breakpoints.drain(..prefixes.breakpoints.len().saturating_sub(4));
    } else if cx.model.vendor == Vendor::OpenAi && (options.given() || !prefixes.breakpoints.is_empty()) {
        return Err(unsupported(if options.given() {
            "prompt_cache_options"
        } else {
            "prompt_cache_breakpoint"
        }));
    } else {
        prefixes.mark_all();
    }
    Ok(())
}
