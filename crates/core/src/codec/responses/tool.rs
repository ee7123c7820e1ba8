//! Tool definitions.

use std::collections::HashMap;

use super::PROTOCOL;
use super::input_out::note_unmarked;
use crate::json::{Fields, Invalid, Node, Text, Writer};
use crate::model::{
    Extras, Function, Grammar, Hosted, HostedKind, Input, Located, Location, Namespace, Native, Schema, Tool,
    ToolKind, Weight,
};
use crate::notes::Notes;

/// The type of the search for deferred tools, and the name that it has when the client runs it.
pub(super) const SEARCH: &str = "tool_search";

/// Tools that the vendor runs, that no other vendor has and that reach nothing of the client's.
const VENDOR_RUNS: [&str; 3] = ["image_generation", "programmatic_tool_calling", "x_search"];

pub(super) fn hosted_kind(tag: &str) -> Option<HostedKind> {
    match tag {
        "code_interpreter" => Some(HostedKind::CodeExecution),
        SEARCH => Some(HostedKind::ToolSearch),
        _ => tag.starts_with("web_search").then_some(HostedKind::WebSearch),
    }
}

pub(super) fn hosted_tag(kind: HostedKind) -> &'static str {
    match kind {
        HostedKind::WebSearch | HostedKind::UrlFetch => "web_search",
        HostedKind::CodeExecution => "code_interpreter",
        HostedKind::ToolSearch => SEARCH,
    }
}

/// Reads a list of tools. A namespace gives one tool for each of its members.
pub(super) fn decode_all(list: Node<'_>) -> Result<Vec<Tool>, Invalid> {
    let mut tools = Vec::new();
    for node in list.items()? {
        let mut fields = node.fields()?;
        let tag = fields.require("type")?;
        match tag.escaped()? {
            b"namespace" => tools.extend(decode_namespace(tag, fields)?),
            _ => tools.push(decode(tag, fields)?),
        }
    }
    Ok(tools)
}

fn decode_namespace(tag: Node<'_>, mut fields: Fields<'_>) -> Result<Vec<Tool>, Invalid> {
    let namespace =
        Namespace { name: fields.require("name")?.text()?, description: fields.text("description")? };
    let mut members = decode_all(fields.require("tools")?)?;
    for member in &mut members {
        match &mut member.kind {
            ToolKind::Function(Function { namespace: own @ None, .. }) => *own = Some(namespace.clone()),
            _ => return Ok(vec![native(tag, fields.node(), Weight::Contract)?]),
        }
    }
    if let Some(first) = members.first_mut() {
        first.extras.keep("namespace", fields, &[]);
    }
    Ok(members)
}

fn decode(tag: Node<'_>, mut fields: Fields<'_>) -> Result<Tool, Invalid> {
    let node = fields.node();
    let client_runs_it = fields.take("execution").is_some_and(|who| who.bytes() == b"\"client\"");
    let (name, input) = match &*tag.str()? {
        "function" => {
            (fields.require("name")?.text()?, Input::Json(fields.read("parameters", Schema::decode)?))
        }
        "custom" => (
            fields.require("name")?.text()?,
            Input::Freeform(fields.read("format", decode_grammar)?.flatten()),
        ),
        SEARCH if client_runs_it => {
            (SEARCH.into(), Input::ToolSearch(fields.read("parameters", Schema::decode)?))
        }
        _ if names_held_things(node) => return native(tag, node, Weight::Held),
        other => {
            return match hosted_kind(other) {
                Some(kind) => decode_hosted(kind, tag, fields),
                None if VENDOR_RUNS.contains(&other) => native(tag, node, Weight::Hint),
                None => native(tag, node, Weight::Contract),
            };
        }
    };
    let function = Function {
        name,
        description: fields.text("description")?,
        input,
        strict: fields.bool("strict")?,
        namespace: None,
        deferred: fields.bool("defer_loading")?.unwrap_or(false),
    };
    Ok(Tool { extras: Extras::of(fields, &[]), ..Tool::new(ToolKind::Function(function), node.at()) })
}

fn native(tag: Node<'_>, node: Node<'_>, weight: Weight) -> Result<Tool, Invalid> {
    Ok(Tool::new(ToolKind::Native(Native::new(PROTOCOL, tag.text()?, node, weight)), node.at()))
}

/// Whether a tool names files, containers or vector stores that the vendor holds.
fn names_held_things(tool: Node<'_>) -> bool {
    let places: [&[&str]; 6] = [
        &["vector_store_ids"],
        &["container", "file_ids"],
        &["environment", "container_id"],
        &["environment", "file_ids"],
        &["environment", "skills"],
        &["input_image_mask", "file_id"],
    ];
    tool.get("container").is_some_and(Node::is_string)
        || places.iter().filter_map(|names| tool.find(names)).any(|ids| !ids.is_vacant())
}

fn decode_grammar(format: Node<'_>) -> Result<Option<Grammar>, Invalid> {
    let mut fields = format.fields()?;
    let Some(definition) = fields.text("definition")? else { return Ok(None) };
    Ok(Some(Grammar { syntax: fields.require("syntax")?.text()?, definition }))
}

fn decode_hosted(kind: HostedKind, tag: Node<'_>, mut fields: Fields<'_>) -> Result<Tool, Invalid> {
    let (node, mut extras) = (fields.node(), Extras::default());
    let mut hosted = Hosted::new(kind, Some(Native::new(PROTOCOL, tag.text()?, node, Weight::Contract)));
    hosted.location = Located::take(&mut fields, "user_location", Location::decode)?;
    if let Some(mut filters) = fields.read("filters", Node::fields)? {
        let domains = |list: Node<'_>| list.list(Node::text);
        hosted.allowed_domains = Located::take(&mut filters, "allowed_domains", domains)?;
        hosted.blocked_domains = Located::take(&mut filters, "blocked_domains", domains)?;
        extras.keep("filters", filters, &[]);
    }
    extras.keep("", fields, &[("container", Weight::Bookkeeping)]);
    Ok(Tool { extras, ..Tool::new(ToolKind::Hosted(hosted), node.at()) })
}

fn is_hosted(tool: &Tool, kind: HostedKind) -> bool {
    matches!(&tool.kind, ToolKind::Hosted(hosted) if hosted.kind == kind)
}

/// Writes a request's `tools`.
pub(super) fn encode_listed(tools: &[Tool], is_own: bool, out: &mut Writer, notes: &mut Notes) {
    let searches = |tool: &Tool| {
        is_hosted(tool, HostedKind::ToolSearch)
            || matches!(tool.as_function(), Some(Function { input: Input::ToolSearch(_), .. }))
    };
    let can_defer = is_own || tools.iter().any(searches);
    let has_web_search = tools.iter().any(|tool| is_hosted(tool, HostedKind::WebSearch));
    let mut listed = Vec::with_capacity(tools.len());
    for tool in tools {
        if !can_defer && tool.as_function().is_some_and(|function| function.deferred) {
            // The vendor refuses deferred tools that no search of its kind can find.
            notes.changed(
                "tool_deferred",
                tool.at,
                "the tool is defined where the conversation refers to it",
            );
        } else if !is_hosted(tool, HostedKind::UrlFetch) {
            listed.push(tool);
        } else if has_web_search {
            notes.changed("hosted_tool_changed", tool.at, "the target opens pages as part of web search");
        } else {
            notes.dropped(
                "hosted_tool_dropped",
                tool.at,
                "the target opens pages only as part of web search",
            );
        }
    }
    encode_all(listed, is_own, out, notes);
}

/// The function called `name`, no longer deferred.
pub(super) fn loaded(name: &Text, tools: &[Tool]) -> Option<Tool> {
    tools.iter().find_map(|tool| {
        let function = tool.as_function().filter(|function| function.name == *name)?;
        Some(Tool::new(ToolKind::Function(Function { deferred: false, ..function.clone() }), tool.at))
    })
}

fn namespace_of(tool: &Tool) -> Option<&Namespace> {
    tool.as_function()?.namespace.as_ref()
}

/// Writes an array of tools. Each namespace stands where its first member does.
pub(super) fn encode_all<'a>(
    tools: impl IntoIterator<Item = &'a Tool>,
    is_own: bool,
    out: &mut Writer,
    notes: &mut Notes,
) {
    let (mut leaders, mut members) = (Vec::new(), HashMap::<&Text, Vec<&Tool>>::new());
    for tool in tools {
        let group = namespace_of(tool).map(|namespace| members.entry(&namespace.name).or_default());
        if group.as_ref().is_none_or(|group| group.is_empty()) {
            leaders.push(tool);
        }
        group.into_iter().for_each(|group| group.push(tool));
    }
    out.array(|out| {
        for tool in leaders {
            let Some(namespace) = namespace_of(tool) else {
                encode(tool, is_own, out, notes);
                continue;
            };
            out.object(|out| {
                out.tag("type", "namespace");
                out.field("name", &namespace.name);
                out.field("description", namespace.description.clone().unwrap_or_default());
                out.member("tools").array(|out| {
                    let group = members.get(&namespace.name).into_iter().flatten();
                    group.for_each(|member| encode(member, is_own, out, notes));
                });
                tool.extras.write("namespace", out);
            });
        }
    });
}

fn encode(tool: &Tool, is_own: bool, out: &mut Writer, notes: &mut Notes) {
    note_unmarked(tool.cache, notes);
    match &tool.kind {
        ToolKind::Native(native) | ToolKind::Hosted(Hosted { native: Some(native), .. })
            if native.protocol == PROTOCOL =>
        {
            out.value(&native.json);
        }
        ToolKind::Function(function) => out.object(|out| {
            encode_function(function, is_own, out);
            tool.extras.write("", out);
        }),
        ToolKind::Hosted(hosted) => out.object(|out| encode_hosted(hosted, out, notes)),
        ToolKind::Native(_) => {
            notes.blocked("tool_unsupported", tool.at, "the target's protocol has no such tool")
        }
    }
}

fn encode_function(function: &Function, is_own: bool, out: &mut Writer) {
    let (tag, name) = match function.input {
        Input::Json(_) => ("function", Some(&function.name)),
        Input::Freeform(_) => ("custom", Some(&function.name)),
        Input::ToolSearch(_) => (SEARCH, None),
    };
    out.tag("type", tag);
    out.optional("name", name);
    out.optional("description", function.description.as_ref());
    match &function.input {
        Input::Json(schema) => {
            match schema {
                None if !is_own => out.member("parameters").object(|out| {
                    out.tag("type", "object");
                    out.member("properties").object(|_| {});
                    if function.strict == Some(true) {
                        out.member("required").array(|_| {});
                        out.field("additionalProperties", false);
                    }
                }),
                _ => out.field("parameters", schema),
            }
            // Left out, this means strict where possible, which only this protocol's clients expect.
            out.optional("strict", function.strict.or((!is_own).then_some(false)));
        }
        Input::Freeform(Some(grammar)) => out.member("format").object(|out| {
            out.tag("type", "grammar");
            out.field("syntax", &grammar.syntax);
            out.field("definition", &grammar.definition);
        }),
        Input::Freeform(None) => {}
        Input::ToolSearch(schema) => {
            out.tag("execution", "client");
            out.optional("parameters", schema.as_ref());
        }
    }
    out.optional("defer_loading", function.deferred.then_some(true));
}

fn encode_hosted(hosted: &Hosted, out: &mut Writer, notes: &mut Notes) {
    out.tag("type", hosted_tag(hosted.kind));
    if hosted.kind == HostedKind::CodeExecution {
        out.member("container").object(|out| out.tag("type", "auto"));
    }
    if let Some(domains) = &hosted.allowed_domains {
        out.member("filters").object(|out| out.field("allowed_domains", domains));
    }
    if let Some(location) = &hosted.location {
        out.member("user_location").object(|out| {
            out.tag("type", "approximate");
            location.value.write_members(out);
        });
    }
    if let Some(domains) = hosted.blocked_domains.as_ref().filter(|domains| !domains.value.is_empty()) {
        let message = "the target cannot exclude domains from a search; list the allowed ones";
        notes.blocked("tool_option_unsupported", domains.at, message);
    }
    if let Some(uses) = &hosted.max_uses {
        notes.dropped("tool_option_dropped", uses.at, "the target has no limit on the uses of one tool");
    }
}
