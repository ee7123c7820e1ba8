//! Tool definitions and tool choice.

use super::call::BODY;
use super::{Dialect, PROTOCOL, cache};
use crate::json::{Fields, Invalid, Node, Text, Writer};
use crate::model::{
    Extras, Function, Grammar, Hosted, HostedKind, Input, Kept, Located, Location, Native, Schema, Tool,
    ToolChoice, ToolKind, Weight,
};
use crate::notes::Notes;

/// The member of a request that turns web search on.
pub(super) const SEARCH: &str = "web_search_options";

pub(super) fn has_legacy_functions(request: Node<'_>) -> bool {
    request.get("functions").is_some() && request.get("tools").is_none()
}

/// Takes a request's tools. The source is the list alone, since web search stands apart from it.
pub(super) fn decode_all(fields: &mut Fields<'_>) -> Result<Option<Kept<Vec<Tool>>>, Invalid> {
    let legacy = has_legacy_functions(fields.node());
    let list = fields.take(if legacy { "functions" } else { "tools" });
    let read = |node| if legacy { decode_function(node, false) } else { decode(node) };
    let mut tools = list.map(|list| list.list(read)).transpose()?.unwrap_or_default();
    tools.extend(fields.read(SEARCH, decode_search)?);
    Ok(match list {
        Some(list) => Some(Kept::new(tools, PROTOCOL, list.json())),
        None => (!tools.is_empty()).then(|| tools.into()),
    })
}

fn decode(node: Node<'_>) -> Result<Tool, Invalid> {
    let mut fields = node.fields()?;
    let tag = fields.text("type")?.unwrap_or_else(|| "function".into());
    let mut tool = match tag.escaped() {
        b"function" => decode_function(fields.require("function")?, false)?,
        b"custom" => decode_function(fields.require("custom")?, true)?,
        name => {
            let searches = name.ends_with(b"web_search") || name == b"browser_search";
            let server_runs_it =
                name.starts_with(b"openrouter:") || matches!(name, b"visit_website" | b"code_interpreter");
            let native = Native::new(
                PROTOCOL,
                tag,
                node,
                if server_runs_it { Weight::Hint } else { Weight::Contract },
            );
            if !searches {
                return Ok(Tool::new(ToolKind::Native(native), node.at()));
            }
            Tool::new(ToolKind::Hosted(Hosted::new(HostedKind::WebSearch, Some(native))), node.at())
        }
    };
    tool.cache = cache::decode(&mut fields, &mut tool.extras)?;
    tool.extras.keep("", fields, &[("eager_input_streaming", Weight::Bookkeeping)]);
    Ok(Tool { at: node.at(), ..tool })
}

fn decode_function(node: Node<'_>, freeform: bool) -> Result<Tool, Invalid> {
    let mut fields = node.fields()?;
    let function = Function {
        name: fields.require("name")?.text()?,
        description: fields.text("description")?,
        input: if freeform {
            Input::Freeform(fields.read("format", decode_grammar)?.flatten())
        } else {
            Input::Json(fields.read("parameters", Schema::decode)?)
        },
        strict: fields.bool("strict")?,
        ..Function::default()
    };
    let mut tool = Tool::new(ToolKind::Function(function), node.at());
    tool.extras.keep(BODY, fields, &[]);
    Ok(tool)
}

fn decode_grammar(format: Node<'_>) -> Result<Option<Grammar>, Invalid> {
    format.fields()?.read("grammar", |grammar| {
        let mut fields = grammar.fields()?;
        Ok(Grammar {
            syntax: fields.require("syntax")?.text()?,
            definition: fields.require("definition")?.text()?,
        })
    })
}

fn decode_search(node: Node<'_>) -> Result<Tool, Invalid> {
    let mut fields = node.fields()?;
    let place = |place: Node<'_>| Location::decode(place.get("approximate").unwrap_or(place));
    let hosted = Hosted {
        location: Located::take(&mut fields, "user_location", place)?,
        ..Hosted::new(
            HostedKind::WebSearch,
            Some(Native::new(PROTOCOL, SEARCH.into(), node, Weight::Contract)),
        )
    };
    Ok(Tool { extras: Extras::of(fields, &[]), ..Tool::new(ToolKind::Hosted(hosted), node.at()) })
}

/// The web search that a tool is, unless it is a lookalike's own entry in the list.
fn as_search(tool: &Tool) -> Option<&Hosted> {
    let ToolKind::Hosted(hosted) = &tool.kind else { return None };
    let is_listed = hosted.native.as_ref().is_some_and(|own| own.protocol == PROTOCOL && own.tag != SEARCH);
    (hosted.kind == HostedKind::WebSearch && !is_listed).then_some(hosted)
}

/// Whether any of `tools` goes in the list.
pub(super) fn any_listed(tools: &[Tool]) -> bool {
    tools.iter().any(|tool| as_search(tool).is_none())
}

pub(super) fn encode_all(tools: &Kept<Vec<Tool>>, dialect: Dialect<'_>, out: &mut Writer, notes: &mut Notes) {
    if tools.source(PROTOCOL).is_some() || any_listed(tools) {
        out.member(if dialect.legacy_functions { "functions" } else { "tools" });
        tools.write(PROTOCOL, out, |tools, out| {
            let listed = tools.iter().filter(|tool| as_search(tool).is_none());
            out.array(|out| listed.for_each(|tool| encode(tool, dialect, out, notes)));
        });
    }
    if let Some((tool, search)) = tools.iter().find_map(|tool| Some((tool, as_search(tool)?))) {
        cache::note_dropped(tool.cache.as_ref(), notes);
        encode_search(search, out.member(SEARCH), notes);
    }
}

fn encode(tool: &Tool, dialect: Dialect<'_>, out: &mut Writer, notes: &mut Notes) {
    match &tool.kind {
        ToolKind::Native(native) | ToolKind::Hosted(Hosted { native: Some(native), .. })
            if native.protocol == PROTOCOL =>
        {
            out.value(&native.json);
        }
        ToolKind::Function(
            function @ Function { input: Input::Json(_) | Input::Freeform(_), namespace: None, .. },
        ) => {
            if function.deferred {
                notes.changed(
                    "tool_loaded",
                    tool.at,
                    "the target cannot defer a tool, so it is sent at once",
                );
            }
            if dialect.legacy_functions {
                return encode_function(function, &tool.extras, dialect, out);
            }
            out.object(|out| {
                let tag = tag_of(function);
                out.tag("type", tag);
                encode_function(function, &tool.extras, dialect, out.member(tag));
                cache::encode_outside_content(tool.cache.as_ref(), &tool.extras, out, notes);
                tool.extras.write("", out);
            });
        }
        ToolKind::Function(_) | ToolKind::Hosted(_) | ToolKind::Native(_) => {
            notes.blocked("tool_unsupported", tool.at, "the target's protocol has no such tool");
        }
    }
}

fn tag_of(function: &Function) -> &'static str {
    if matches!(function.input, Input::Freeform(_)) { "custom" } else { "function" }
}

fn encode_function(function: &Function, extras: &Extras, dialect: Dialect<'_>, out: &mut Writer) {
    out.object(|out| {
        out.field("name", &function.name);
        out.optional("description", function.description.as_ref());
        let strict = function.strict.filter(|strict| *strict && tag_of(function) == "function");
        match &function.input {
            Input::Json(Some(schema)) => out.field("parameters", schema),
            // Strict mode and some servers need a schema even where there is nothing to pass.
            Input::Json(None) if !dialect.as_written => out.member("parameters").object(|out| {
                out.tag("type", "object");
                out.member("properties").object(|_| {});
                out.optional("additionalProperties", strict.map(|_| false));
            }),
            Input::Freeform(Some(grammar)) => out.member("format").object(|out| {
                out.tag("type", "grammar");
                out.member("grammar").object(|out| {
                    out.field("syntax", &grammar.syntax);
                    out.field("definition", &grammar.definition);
                });
            }),
            Input::Json(None) | Input::Freeform(None) | Input::ToolSearch(_) => {}
        }
        out.optional("strict", strict);
        extras.write(BODY, out);
    });
}

fn encode_search(search: &Hosted, out: &mut Writer, notes: &mut Notes) {
    if let Some(native) = search.native.as_ref().filter(|native| native.protocol == PROTOCOL) {
        return out.value(&native.json);
    }
    let domains = [&search.allowed_domains, &search.blocked_domains].into_iter().flatten();
    for at in domains.map(|list| list.at).chain(search.max_uses.iter().map(|uses| uses.at)) {
        notes.dropped("tool_option_dropped", at, "the target's web search has no such setting");
    }
    out.object(|out| {
        if let Some(location) = &search.location {
            out.member("user_location").object(|out| {
                out.tag("type", "approximate");
                out.member("approximate").object(|out| location.value.write_members(out));
            });
        }
    });
}

pub(super) fn decode_choice(node: Node<'_>) -> Result<ToolChoice, Invalid> {
    let native = |tag| ToolChoice::Native(Native::new(PROTOCOL, tag, node, Weight::Contract));
    if node.is_string() {
        return Ok(match node.escaped()? {
            b"auto" => ToolChoice::Auto,
            b"none" => ToolChoice::None,
            b"required" | b"any" => ToolChoice::Required,
            _ => native(node.text()?),
        });
    }
    let tag = node.fields()?.text("type")?.unwrap_or_else(|| "function".into());
    Ok(match tag.escaped() {
        b"function" | b"custom" => ToolChoice::Named { name: chosen_name(node)?, namespace: None },
        b"allowed_tools" => {
            let mut allowed = node.get("allowed_tools").unwrap_or(node).fields()?;
            let names = allowed.require("tools")?.list(chosen_name)?;
            ToolChoice::Allowed {
                names,
                required: allowed.text("mode")?.is_some_and(|mode| mode == "required"),
            }
        }
        _ => native(tag),
    })
}

fn chosen_name(node: Node<'_>) -> Result<Text, Invalid> {
    node.get("function").or(node.get("custom")).unwrap_or(node).fields()?.require("name")?.text()
}

pub(super) fn encode_choice(
    choice: &Located<ToolChoice>,
    tools: &[Tool],
    dialect: Dialect<'_>,
    out: &mut Writer,
    notes: &mut Notes,
) {
    let legacy = dialect.legacy_functions;
    let field = if legacy { "function_call" } else { "tool_choice" };
    // A choice is refused where there is no list to choose from.
    let is_moot = !dialect.as_written && !any_listed(tools);
    let searches = tools.iter().any(|tool| as_search(tool).is_some());
    let named = |name: &Text, out: &mut Writer| {
        let function = tools.iter().filter_map(Tool::as_function).find(|function| function.name == *name);
        let tag = function.map_or("function", tag_of);
        out.object(|out| {
            out.tag("type", tag);
            out.member(tag).object(|out| out.field("name", name));
        });
    };
    match &choice.value {
        ToolChoice::Auto if is_moot => {}
        ToolChoice::None if is_moot && !searches => {}
        // Where web search is on, it always runs.
        ToolChoice::Required if is_moot && searches => {}
        ToolChoice::Hosted(HostedKind::WebSearch) if searches => {}
        ToolChoice::Auto => out.tag(field, "auto"),
        ToolChoice::None if !is_moot => out.tag(field, "none"),
        ToolChoice::Required if !legacy => out.tag(field, "required"),
        ToolChoice::Named { name, .. } if legacy => out.member(field).object(|out| out.field("name", name)),
        ToolChoice::Named { name, .. } => named(name, out.member(field)),
        ToolChoice::Allowed { names, required } if !legacy => out.member(field).object(|out| {
            out.tag("type", "allowed_tools");
            out.member("allowed_tools").object(|out| {
                out.tag("mode", if *required { "required" } else { "auto" });
                out.member("tools").array(|out| names.iter().for_each(|name| named(name, out)));
            });
        }),
        ToolChoice::Native(native) if native.protocol == PROTOCOL => out.field(field, &native.json),
        _ => notes.blocked("tool_choice_unsupported", choice.at, "the target has no such tool choice"),
    }
}
