//! Tool definitions and tool choice.

use super::PROTOCOL;
use super::settings::note_cache;
use crate::json::{Fields, Invalid, Node, Text, Writer};
use crate::model::{
    Extras, Function, Hosted, HostedKind, Input, Native, Request, Schema, Tool, ToolChoice, ToolKind, Weight,
};
use crate::notes::Notes;

fn hosted_tag(kind: HostedKind) -> &'static str {
    match kind {
        HostedKind::WebSearch => "google_search",
        HostedKind::UrlFetch => "url_context",
        HostedKind::CodeExecution => "code_execution",
        HostedKind::ToolSearch => "tool_search",
    }
}

pub(super) fn decode(node: Node<'_>) -> Result<Tool, Invalid> {
    let mut fields = node.fields()?;
    let tag = fields.require("type")?.text()?;
    let native = |weight| Native::new(PROTOCOL, tag.clone(), node, weight);
    let hosted = |kind| ToolKind::Hosted(Hosted::new(kind, Some(native(Weight::Contract))));
    let kind = match tag.escaped() {
        b"function" => decode_function(fields.require("name")?.text()?, Input::Json, &mut fields)?,
        b"tool_search" => match fields.text("execution")? {
            Some(place) if place == "client" => {
                let name = fields.text("name")?.unwrap_or_else(|| tag.clone());
                decode_function(name, Input::ToolSearch, &mut fields)?
            }
            _ => hosted(HostedKind::ToolSearch),
        },
        b"google_search" => hosted(HostedKind::WebSearch),
        b"url_context" => hosted(HostedKind::UrlFetch),
        b"code_execution" => hosted(HostedKind::CodeExecution),
        b"google_maps" => return Ok(Tool::new(ToolKind::Native(native(Weight::Hint)), node.at())),
        // It names stores that the vendor holds.
        b"file_search" => return Ok(Tool::new(ToolKind::Native(native(Weight::Held)), node.at())),
        _ => return Ok(Tool::new(ToolKind::Native(native(Weight::Contract)), node.at())),
    };
    Ok(Tool { extras: Extras::of(fields, &[]), ..Tool::new(kind, node.at()) })
}

fn decode_function(
    name: Text,
    input: fn(Option<Schema>) -> Input,
    fields: &mut Fields<'_>,
) -> Result<ToolKind, Invalid> {
    Ok(ToolKind::Function(Function {
        name,
        description: fields.text("description")?,
        input: input(fields.read("parameters", Schema::decode)?),
        deferred: fields.bool("defer_loading")?.unwrap_or(false),
        ..Function::default()
    }))
}

pub(super) fn encode(tool: &Tool, out: &mut Writer, notes: &mut Notes) {
    note_cache(tool.cache, notes);
    match &tool.kind {
        ToolKind::Native(native) | ToolKind::Hosted(Hosted { native: Some(native), .. })
            if native.protocol == PROTOCOL =>
        {
            out.value(&native.json);
        }
        ToolKind::Function(
            function @ Function {
                input: Input::Json(schema) | Input::ToolSearch(schema),
                namespace: None,
                ..
            },
        ) => out.object(|out| {
            if let Input::ToolSearch(_) = function.input {
                out.tag("type", "tool_search");
                out.tag("execution", "client");
            } else {
                out.tag("type", "function");
                out.optional("defer_loading", function.deferred.then_some(true));
            }
            out.field("name", &function.name);
            out.optional("description", function.description.as_ref());
            out.optional("parameters", schema.as_ref());
            tool.extras.write("", out);
        }),
        ToolKind::Hosted(hosted) => {
            out.object(|out| out.tag("type", hosted_tag(hosted.kind)));
            note_options(hosted, notes);
        }
        ToolKind::Function(_) | ToolKind::Native(_) => {
            notes.blocked("tool_unsupported", tool.at, "the target's protocol has no such tool");
        }
    }
}

fn note_options(hosted: &Hosted, notes: &mut Notes) {
    let filters = [&hosted.allowed_domains, &hosted.blocked_domains];
    for domains in filters.into_iter().flatten().filter(|domains| !domains.value.is_empty()) {
        notes.blocked("tool_option_unsupported", domains.at, "the target cannot limit this tool by domain");
    }
    let hints =
        [hosted.max_uses.as_ref().map(|uses| uses.at), hosted.location.as_ref().map(|place| place.at)];
    for at in hints.into_iter().flatten() {
        notes.dropped("tool_option_dropped", at, "the target's tool has no such option");
    }
}

/// Reads a choice. The mode `validated` is how this protocol makes `tools` strict.
pub(super) fn decode_choice(node: Node<'_>, tools: &mut [Tool]) -> Result<ToolChoice, Invalid> {
    let native = || ToolChoice::Native(Native::new(PROTOCOL, "tool_choice".into(), node, Weight::Contract));
    let (mode, names) = if node.is_string() {
        (Some(node.str()?), None)
    } else if let Some(mut allowed) = node.fields()?.read("allowed_tools", Node::fields)? {
        (allowed.read("mode", Node::str)?, allowed.read("tools", |list| list.list(Node::text))?)
    } else {
        return Ok(if node.is_vacant() { ToolChoice::Auto } else { native() });
    };
    let mode = mode.map_or_else(|| "auto".into(), |mode| mode.to_ascii_lowercase());
    if mode == "validated" {
        for tool in tools {
            if let ToolKind::Function(function) = &mut tool.kind {
                function.strict = Some(true);
            }
        }
    }
    let names = names.unwrap_or_default();
    Ok(match (mode.as_str(), &names[..]) {
        ("none", _) => ToolChoice::None,
        ("auto" | "validated", []) => ToolChoice::Auto,
        ("any", []) => ToolChoice::Required,
        ("any", [name]) => ToolChoice::Named { name: name.clone(), namespace: None },
        ("auto" | "validated" | "any", _) => ToolChoice::Allowed { names, required: mode == "any" },
        _ => native(),
    })
}

pub(super) fn encode_choice(request: &Request, out: &mut Writer, notes: &mut Notes) {
    let functions = || request.tools().iter().filter_map(Tool::as_function);
    let is_strict = functions().any(|function| function.strict == Some(true));
    let choice = request.settings.tool_choice.as_ref();
    let may_call =
        functions().next().is_some() && choice.is_none_or(|choice| choice.value != ToolChoice::None);
    if let Some(ban) = request.settings.parallel_calls.as_ref().filter(|allowed| may_call && !allowed.value) {
        notes.blocked(
            "parallel_calls_unsupported",
            ban.at,
            "the target cannot be held to one call at a time",
        );
    }
    let free = if is_strict { "validated" } else { "auto" };
    let Some(choice) = choice else { return out.optional("tool_choice", is_strict.then_some(free)) };
    let (mode, names) = match &choice.value {
        ToolChoice::Auto => (free, &[][..]),
        ToolChoice::None => ("none", &[][..]),
        ToolChoice::Allowed { names, .. } if names.is_empty() => ("none", &[][..]),
        ToolChoice::Required => ("any", &[][..]),
        ToolChoice::Named { name, .. } => ("any", std::slice::from_ref(name)),
        ToolChoice::Allowed { names, required } => (if *required { "any" } else { free }, &names[..]),
        ToolChoice::Native(native) if native.protocol == PROTOCOL => {
            return out.field("tool_choice", &native.json);
        }
        ToolChoice::Hosted(_) | ToolChoice::Native(_) => {
            return notes.blocked("tool_choice_unsupported", choice.at, "the target has no such tool choice");
        }
    };
    if names.is_empty() {
        return out.tag("tool_choice", mode);
    }
    out.member("tool_choice").object(|out| {
        out.member("allowed_tools").object(|out| {
            out.tag("mode", mode);
            out.field("tools", names);
        });
    });
}
