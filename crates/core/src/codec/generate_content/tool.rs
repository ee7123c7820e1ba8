//! Tool definitions and tool choice.

use super::{PROTOCOL, enum_name, note_cache_mark, repeated, schema};
use crate::json::{Invalid, Json, Node, Text, Writer};
use crate::model::{
    Extras, Function, Hosted, HostedKind, Input, Located, Native, Request, Settings, Tool, ToolChoice,
    ToolKind, Weight,
};
use crate::notes::Notes;

/// The first name of each kind is the one to send.
const HOSTED: [(HostedKind, &str); 4] = [
    (HostedKind::WebSearch, "googleSearch"),
    (HostedKind::WebSearch, "googleSearchRetrieval"),
    (HostedKind::UrlFetch, "urlContext"),
    (HostedKind::CodeExecution, "codeExecution"),
];

/// Tools that read stores which the vendor holds.
const HELD: [&str; 2] = ["fileSearch", "retrieval"];

const MODES: [&str; 4] = ["AUTO", "ANY", "NONE", "VALIDATED"];
const CALLING: &str = "functionCallingConfig";
const CONFIG: &str = "toolConfig";
const SERVER_SIDE: &str = "includeServerSideToolInvocations";

/// Whether a request asks that all calls fit their schemas.
pub(super) fn is_validated(body: Node<'_>) -> bool {
    let mode = body.find(&[CONFIG, CALLING, "mode"]);
    mode.is_some_and(|mode| enum_name(mode, &MODES).is_ok_and(|mode| mode == "VALIDATED"))
}

/// One entry of `tools` may hold many functions and several tools of the vendor's.
pub(super) fn decode_all(node: Node<'_>, strict: bool) -> Result<Vec<Tool>, Invalid> {
    let mut tools = Vec::new();
    for entry in repeated(node) {
        for member in entry.fields()?.unread().filter(|member| member.bytes() != b"null") {
            if member.is_named("functionDeclarations") {
                for function in repeated(member) {
                    tools.push(decode_function(function, strict)?);
                }
            } else {
                tools.push(decode_builtin(member)?);
            }
        }
    }
    Ok(tools)
}

fn decode_function(node: Node<'_>, strict: bool) -> Result<Tool, Invalid> {
    let mut fields = node.fields()?;
    let function = Function {
        name: fields.require("name")?.text()?,
        description: fields.text("description")?,
        input: Input::Json(schema::take(&mut fields, "parametersJsonSchema", "parameters")),
        strict: strict.then_some(true),
        ..Function::default()
    };
    Ok(Tool { extras: Extras::of(fields, &[]), ..Tool::new(ToolKind::Function(function), node.at()) })
}

fn decode_builtin(member: Node<'_>) -> Result<Tool, Invalid> {
    let weight = if HELD.iter().any(|name| member.is_named(name)) {
        Weight::Held
    } else if member.is_named("googleMaps") {
        Weight::Hint
    } else {
        Weight::Contract
    };
    let json = Json::build(|out| out.object(|out| out.key(member.key()).value(member.json())));
    let native = Native { json, ..Native::new(PROTOCOL, member.key(), member, weight) };
    let Some((kind, _)) = HOSTED.iter().find(|(_, name)| member.is_named(name)) else {
        return Ok(Tool::new(ToolKind::Native(native), member.at()));
    };
    let mut fields = member.fields()?;
    let hosted = Hosted {
        blocked_domains: Located::take(&mut fields, "excludeDomains", texts)?,
        ..Hosted::new(*kind, Some(native))
    };
    Ok(Tool { extras: Extras::of(fields, &[]), ..Tool::new(ToolKind::Hosted(hosted), member.at()) })
}

pub(super) fn texts(node: Node<'_>) -> Result<Vec<Text>, Invalid> {
    repeated(node).map(Node::text).collect()
}

/// All functions go in one entry, where the first of them stands: some models refuse several such entries.
pub(super) fn encode_all(tools: &[Tool], out: &mut Writer, notes: &mut Notes) {
    let mut is_declared = false;
    out.array(|out| {
        for tool in tools {
            note_cache_mark(tool.cache.as_ref(), notes);
            match &tool.kind {
                ToolKind::Native(native) | ToolKind::Hosted(Hosted { native: Some(native), .. })
                    if native.protocol == PROTOCOL =>
                {
                    out.value(&native.json);
                }
                ToolKind::Function(Function { input: Input::Json(_), .. }) => {
                    if !std::mem::replace(&mut is_declared, true) {
                        out.object(|out| encode_functions(tools, out, notes));
                    }
                }
                ToolKind::Hosted(hosted)
                    if let Some((_, name)) = HOSTED.iter().find(|(kind, _)| *kind == hosted.kind) =>
                {
                    out.object(|out| out.member(name).object(|_| {}));
                    note_options(hosted, notes);
                }
                ToolKind::Function(_) | ToolKind::Hosted(_) | ToolKind::Native(_) => {
                    notes.blocked("tool_unsupported", tool.at, "the target's protocol has no such tool");
                }
            }
        }
    });
}

fn encode_functions(tools: &[Tool], out: &mut Writer, notes: &mut Notes) {
    out.member("functionDeclarations").array(|out| {
        for tool in tools {
            let Some(function @ Function { input: Input::Json(schema), .. }) = tool.as_function() else {
                continue;
            };
            out.object(|out| {
                out.field("name", &function.name);
                out.optional("description", function.description.as_ref());
                out.optional("parametersJsonSchema", schema.as_ref());
                tool.extras.write("", out);
            });
            if function.namespace.is_some() {
                notes.blocked("tool_unsupported", tool.at, "the target's protocol has no tool namespaces");
            } else if function.deferred {
                notes.dropped("deferral_dropped", tool.at, "the target sees every tool from the start");
            }
        }
    });
}

fn note_options(hosted: &Hosted, notes: &mut Notes) {
    let filters = [&hosted.allowed_domains, &hosted.blocked_domains].into_iter().flatten();
    for domains in filters.filter(|domains| !domains.value.is_empty()) {
        notes.blocked("tool_option_unsupported", domains.at, "the target cannot limit this tool by domain");
    }
    for at in hosted.max_uses.iter().map(|uses| uses.at).chain(hosted.location.iter().map(|place| place.at)) {
        notes.dropped("tool_option_dropped", at, "the target's tool has no such option");
    }
}

pub(super) fn decode_config(node: Node<'_>, settings: &mut Settings) -> Result<(), Invalid> {
    let mut config = node.fields()?;
    if let Some(mut calling) = config.read(CALLING, Node::fields)? {
        let mode = calling.read("mode", |mode| enum_name(mode, &MODES))?;
        let mode = mode.filter(|mode| !mode.ends_with("UNSPECIFIED"));
        let names = calling.read("allowedFunctionNames", texts)?.unwrap_or_default();
        let choice = match (mode.as_deref(), &names[..]) {
            (None, []) => None,
            (Some("NONE"), _) => Some(ToolChoice::None),
            (Some("AUTO" | "VALIDATED"), []) => Some(ToolChoice::Auto),
            (Some("ANY"), []) => Some(ToolChoice::Required),
            (Some("ANY"), [name]) => Some(ToolChoice::Named { name: name.clone(), namespace: None }),
            (Some("ANY"), _) => Some(ToolChoice::Allowed { names, required: true }),
            (None | Some("AUTO" | "VALIDATED"), _) => Some(ToolChoice::Allowed { names, required: false }),
            (Some(mode), _) => {
                Some(ToolChoice::Native(Native::new(PROTOCOL, mode.into(), calling.node(), Weight::Contract)))
            }
        };
        settings.tool_choice = choice.map(|choice| Located::new(choice, calling.at()));
        settings.extras.keep(CALLING, calling, &[("streamFunctionCallArguments", Weight::Bookkeeping)]);
    }
    settings.extras.keep(CONFIG, config, &[(SERVER_SIDE, Weight::Bookkeeping)]);
    Ok(())
}

pub(super) fn encode_config(request: &Request, out: &mut Writer, notes: &mut Notes) {
    let (settings, tools) = (&*request.settings, request.tools());
    let has_functions = tools.iter().any(|tool| tool.as_function().is_some());
    let choice = settings.tool_choice.as_ref().map(|choice| &choice.value);
    let may_call = has_functions && choice != Some(&ToolChoice::None);
    if let Some(ban) = settings.parallel_calls.as_ref().filter(|parallel| !parallel.value && may_call) {
        notes.blocked(
            "parallel_calls_unsupported",
            ban.at,
            "the target cannot be kept to one call at a time",
        );
    }
    let calling = calling_config(request, has_functions, notes);
    // The vendor runs its own tools beside functions only if it may show their calls.
    let has_hosted = tools.iter().any(|tool| matches!(tool.kind, ToolKind::Hosted(_)));
    let shows_calls = has_functions && has_hosted && request.protocol != Some(PROTOCOL);
    if calling.is_some() || shows_calls || settings.extras.has(CONFIG) {
        out.member(CONFIG).object(|out| {
            out.optional(CALLING, calling);
            out.optional(SERVER_SIDE, shows_calls.then_some(true));
            settings.extras.write(CONFIG, out);
        });
    }
}

fn calling_config(request: &Request, has_functions: bool, notes: &mut Notes) -> Option<Json> {
    let (settings, tools) = (&*request.settings, request.tools());
    let strict = tools.iter().filter_map(Tool::as_function).any(|function| function.strict == Some(true));
    let choice = match &settings.tool_choice {
        Some(choice) => choice,
        None if strict || settings.extras.has(CALLING) => &ToolChoice::Auto.into(),
        None => return None,
    };
    // The vendor refuses this setting without functions, and it has no hold on the vendor's own tools.
    let applies = has_functions || request.protocol == Some(PROTOCOL);
    let (mode, names) = match &choice.value {
        ToolChoice::Native(native) if native.protocol == PROTOCOL => return Some(native.json.clone()),
        ToolChoice::Auto if !applies => return None,
        ToolChoice::None if !applies && tools.is_empty() => return None,
        ToolChoice::Auto => (if strict { "VALIDATED" } else { "AUTO" }, &[][..]),
        ToolChoice::None if applies => ("NONE", &[][..]),
        ToolChoice::Required if applies => ("ANY", &[][..]),
        ToolChoice::Named { name, .. } => ("ANY", std::slice::from_ref(name)),
        ToolChoice::Allowed { names, .. } if names.is_empty() => ("NONE", &[][..]),
        // Names are refused with `AUTO`.
        ToolChoice::Allowed { names, required } => (if *required { "ANY" } else { "VALIDATED" }, &names[..]),
        ToolChoice::None | ToolChoice::Required | ToolChoice::Hosted(_) | ToolChoice::Native(_) => {
            notes.blocked("tool_choice_unsupported", choice.at, "the target has no such tool choice");
            return None;
        }
    };
    Some(Json::build(|out| {
        out.object(|out| {
            out.tag("mode", mode);
            out.optional("allowedFunctionNames", Some(names).filter(|names| !names.is_empty()));
            settings.extras.write(CALLING, out);
        });
    }))
}
