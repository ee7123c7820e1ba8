//! Tool definitions and tool choice.

use super::block::encode_cache;
use super::{PROTOCOL, builtin};
use crate::json::{Invalid, Node, Writer};
use crate::model::{
    CacheMark, Extras, Function, Hosted, HostedKind, Input, Located, Location, Native, Schema, Settings,
    Tool, ToolChoice, ToolKind, Weight,
};
use crate::notes::Notes;

/// Each hosted tool's name, which starts its versioned type, and the type to send.
const HOSTED: [(HostedKind, &str, &str); 4] = [
    // The first versions run on every model, and without a code container.
    (HostedKind::WebSearch, "web_search", "web_search_20250305"),
    (HostedKind::UrlFetch, "web_fetch", "web_fetch_20250910"),
    (HostedKind::CodeExecution, "code_execution", "code_execution_20260521"),
    (HostedKind::ToolSearch, "tool_search_tool_bm25", "tool_search_tool_bm25_20251119"),
];

fn hosted_kind(name: &str) -> Option<HostedKind> {
    let search = name.starts_with("tool_search_tool_").then_some(HostedKind::ToolSearch);
    search.or(HOSTED.iter().find(|(_, prefix, _)| name.starts_with(prefix)).map(|(kind, ..)| *kind))
}

fn hosted_names(wanted: HostedKind) -> (&'static str, &'static str) {
    HOSTED.iter().find(|(kind, ..)| *kind == wanted).map_or(("", ""), |(_, name, tag)| (name, tag))
}

pub(super) fn decode(node: Node<'_>) -> Result<Tool, Invalid> {
    let mut fields = node.fields()?;
    let (cache, mut extras) = (fields.read("cache_control", CacheMark::decode)?, Extras::default());
    let kind = match fields.text("type")?.filter(|tag| tag != "custom") {
        None => ToolKind::Function(Function {
            name: fields.require("name")?.text()?,
            description: fields.text("description")?,
            input: Input::Json(fields.read("input_schema", Schema::decode)?),
            strict: fields.bool("strict")?,
            namespace: None,
            deferred: fields.bool("defer_loading")?.unwrap_or(false),
        }),
        Some(tag)
            if let Some(function) = builtin::function(
                &tag,
                node.get("name").map(Node::text).transpose()?.unwrap_or_default(),
                node.at(),
            ) =>
        {
            fields.require("name")?;
            extras.add(Extras::SHORTHAND, fields.require("type")?, Weight::Bookkeeping);
            ToolKind::Function(Function {
                deferred: fields.bool("defer_loading")?.unwrap_or(false),
                ..function
            })
        }
        Some(tag) => {
            let kind = hosted_kind(&tag.to_str());
            let vendor_runs_it = tag.escaped().starts_with(b"advisor_");
            let native = Native::new(
                PROTOCOL,
                tag,
                node,
                if vendor_runs_it { Weight::Hint } else { Weight::Contract },
            );
            let Some(kind) = kind else {
                return Ok(Tool { cache, ..Tool::new(ToolKind::Native(native), node.at()) });
            };
            fields.skip(&["name", "allowed_callers"]);
            let domains = |list: Node<'_>| list.list(Node::text);
            ToolKind::Hosted(Hosted {
                allowed_domains: Located::take(&mut fields, "allowed_domains", domains)?,
                blocked_domains: Located::take(&mut fields, "blocked_domains", domains)?,
                max_uses: Located::take(&mut fields, "max_uses", Node::u64)?,
                location: Located::take(&mut fields, "user_location", Location::decode)?,
                ..Hosted::new(kind, Some(native))
            })
        }
    };
    extras.keep("", fields, &[("eager_input_streaming", Weight::Bookkeeping)]);
    Ok(Tool { kind, cache, extras, at: node.at() })
}

pub(super) fn encode(tool: &Tool, out: &mut Writer, notes: &mut Notes) {
    match &tool.kind {
        ToolKind::Native(native) | ToolKind::Hosted(Hosted { native: Some(native), .. })
            if native.protocol == PROTOCOL =>
        {
            out.value(&native.json);
        }
        ToolKind::Function(function) if tool.extras.has(Extras::SHORTHAND) => out.object(|out| {
            tool.extras.write(Extras::SHORTHAND, out);
            out.field("name", &function.name);
            out.optional("defer_loading", function.deferred.then_some(true));
            encode_cache(tool.cache.as_ref(), out);
            tool.extras.write("", out);
        }),
        ToolKind::Function(function @ Function { input: Input::Json(schema), .. }) => out.object(|out| {
            out.field("name", &function.name);
            out.optional("description", function.description.as_ref());
            match schema {
                Some(schema) => out.field("input_schema", schema),
                None => out.member("input_schema").object(|out| {
                    out.tag("type", "object");
                    out.member("properties").object(|_| {});
                    out.optional(
                        "additionalProperties",
                        function.strict.filter(|strict| *strict).map(|_| false),
                    );
                }),
            }
            out.optional("strict", function.strict.filter(|strict| *strict));
            out.optional("defer_loading", function.deferred.then_some(true));
            encode_cache(tool.cache.as_ref(), out);
            tool.extras.write("", out);
        }),
        ToolKind::Hosted(hosted) => out.object(|out| {
            let (name, tag) = hosted_names(hosted.kind);
            out.tag("type", tag);
            out.tag("name", name);
            out.optional("allowed_domains", hosted.allowed_domains.as_ref());
            out.optional("blocked_domains", hosted.blocked_domains.as_ref());
            out.optional("max_uses", hosted.max_uses.as_ref());
            if let Some(location) = &hosted.location {
                out.member("user_location").object(|out| {
                    out.tag("type", "approximate");
                    location.value.write_members(out);
                });
            }
            encode_cache(tool.cache.as_ref(), out);
        }),
        ToolKind::Function(_) | ToolKind::Native(_) => {
            notes.blocked("tool_unsupported", tool.at, "the target's protocol has no such tool");
        }
    }
}

pub(super) fn decode_choice(node: Node<'_>, tools: &[Tool], settings: &mut Settings) -> Result<(), Invalid> {
    let mut fields = node.fields()?;
    let tag = fields.require("type")?;
    let choice = match tag.escaped()? {
        b"auto" => ToolChoice::Auto,
        b"none" => ToolChoice::None,
        b"any" => ToolChoice::Required,
        b"tool" => {
            let name = fields.require("name")?.text()?;
            let is_function =
                tools.iter().filter_map(Tool::as_function).any(|function| function.name == name);
            let hosted = hosted_kind(&name.to_str()).filter(|_| !is_function);
            hosted.map_or(ToolChoice::Named { name, namespace: None }, ToolChoice::Hosted)
        }
        _ => ToolChoice::Native(Native::new(PROTOCOL, tag.text()?, node, Weight::Contract)),
    };
    settings.tool_choice = Some(Located::new(choice, node.at()));
    settings.parallel_calls =
        Located::take(&mut fields, "disable_parallel_tool_use", |off| Ok(!off.bool()?))?;
    settings.extras.keep("tool_choice", fields, &[]);
    Ok(())
}

pub(super) fn encode_choice(settings: &Settings, out: &mut Writer, notes: &mut Notes) {
    let one_at_a_time = settings.parallel_calls.as_ref().is_some_and(|parallel| !parallel.value);
    let choice = match &settings.tool_choice {
        Some(choice) => choice,
        None if one_at_a_time => &ToolChoice::Auto.into(),
        None => return,
    };
    let (tag, name) = match &choice.value {
        ToolChoice::Auto => ("auto", None),
        ToolChoice::None => ("none", None),
        ToolChoice::Required => ("any", None),
        ToolChoice::Named { name, .. } => ("tool", Some(name.clone())),
        ToolChoice::Hosted(kind) => ("tool", Some(hosted_names(*kind).0.into())),
        ToolChoice::Native(native) if native.protocol == PROTOCOL => {
            return out.field("tool_choice", &native.json);
        }
        ToolChoice::Allowed { .. } | ToolChoice::Native(_) => {
            return notes.blocked("tool_choice_unsupported", choice.at, "the target has no such tool choice");
        }
    };
    out.member("tool_choice").object(|out| {
        out.tag("type", tag);
        out.optional("name", name);
        out.optional("disable_parallel_tool_use", (one_at_a_time && tag != "none").then_some(true));
        settings.extras.write("tool_choice", out);
    });
}
