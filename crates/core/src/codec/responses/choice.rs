//! Tool choice.

use super::PROTOCOL;
use super::tool::{hosted_kind, hosted_tag};
use crate::json::{Invalid, Node, Text, Writer};
use crate::model::{
    Content, Function, HostedKind, Input, Native, Request, Tool, ToolChoice, ToolKind, Weight,
};
use crate::notes::Notes;

pub(super) fn decode(node: Node<'_>) -> Result<ToolChoice, Invalid> {
    let tag = if node.is_string() { node } else { node.fields()?.require("type")? };
    let known = match &*tag.str()? {
        "auto" => Some(ToolChoice::Auto),
        "none" => Some(ToolChoice::None),
        "required" => Some(ToolChoice::Required),
        "function" | "custom" => {
            let mut fields = node.fields()?;
            Some(ToolChoice::Named {
                name: fields.require("name")?.text()?,
                namespace: fields.text("namespace")?,
            })
        }
        "allowed_tools" => {
            let mut fields = node.fields()?;
            let required = fields.text("mode")?.is_some_and(|mode| mode == "required");
            let names = fields.require("tools")?.items()?.map(|tool| match decode(tool) {
                Ok(ToolChoice::Named { name, namespace: None }) => Some(name),
                _ => None,
            });
            names.collect::<Option<_>>().map(|names| ToolChoice::Allowed { names, required })
        }
        other => hosted_kind(other).map(ToolChoice::Hosted),
    };
    let native = Native::new(PROTOCOL, tag.text()?, node, Weight::Contract);
    Ok(known.unwrap_or(ToolChoice::Native(native)))
}

pub(super) fn encode(request: &Request, out: &mut Writer, notes: &mut Notes) {
    let Some(choice) = &request.settings.tool_choice else { return };
    let added = request.blocks().filter_map(|block| match &block.content {
        Content::Tools(tools) => Some(tools),
        _ => None,
    });
    let functions = request.tools().iter().chain(added.flatten()).filter_map(Tool::as_function);
    let freeform = functions.filter(|function| matches!(function.input, Input::Freeform(_)));
    let named = |name: &Text, freeform: &[&Function], out: &mut Writer| {
        out.tag("type", if freeform.iter().any(|one| one.name == *name) { "custom" } else { "function" });
        out.field("name", name);
    };
    match &choice.value {
        ToolChoice::Auto => out.tag("tool_choice", "auto"),
        ToolChoice::None => out.tag("tool_choice", "none"),
        ToolChoice::Required => out.tag("tool_choice", "required"),
        ToolChoice::Named { name, namespace } => out.member("tool_choice").object(|out| {
            named(name, &freeform.collect::<Vec<_>>(), out);
            out.optional("namespace", namespace.as_ref());
        }),
        ToolChoice::Allowed { names, required } => out.member("tool_choice").object(|out| {
            let freeform: Vec<_> = freeform.collect();
            out.tag("type", "allowed_tools");
            out.tag("mode", if *required { "required" } else { "auto" });
            out.member("tools").array(|out| {
                names.iter().for_each(|name| out.object(|out| named(name, &freeform, out)));
            });
        }),
        ToolChoice::Hosted(kind) if *kind != HostedKind::UrlFetch => {
            // The choice names the same version of the tool as its definition.
            let defined = request.tools().iter().find_map(|tool| match &tool.kind {
                ToolKind::Hosted(hosted) if hosted.kind == *kind => hosted.native.as_ref(),
                _ => None,
            });
            let tag = defined.filter(|native| native.protocol == PROTOCOL).map(|native| native.tag.clone());
            out.member("tool_choice")
                .object(|out| out.field("type", tag.unwrap_or(hosted_tag(*kind).into())));
        }
        ToolChoice::Native(native) if native.protocol == PROTOCOL => out.field("tool_choice", &native.json),
        ToolChoice::Hosted(_) | ToolChoice::Native(_) => {
            notes.blocked("tool_choice_unsupported", choice.at, "the target has no such tool choice");
        }
    }
}
