//! Offers the vendor-run tools that the target has, and leaves out the others.

use super::Fit;
use crate::model::{HostedKind, Request, Tool, ToolChoice, ToolKind, Weight};

pub(super) fn run(request: &mut Request, fit: &mut Fit<'_>) {
    let (rules, translates) = (&fit.target.capabilities.tools, fit.translates);
    let has_functions = request.tools().iter().any(|tool| tool.as_function().is_some());
    let has = |kind: HostedKind| {
        rules.hosted.as_ref().is_none_or(|all| all.contains(&kind))
            && !(translates && has_functions && rules.hosted_alone.contains(&kind))
    };
    let is_missing = |tool: &Tool| match &tool.kind {
        ToolKind::Hosted(hosted) => !has(hosted.kind) && (translates || !rules.own_hosted),
        ToolKind::Native(native) => translates && native.weight == Weight::Hint,
        ToolKind::Function(_) => false,
    };
    let Some(tools) = request.tools.as_mut().filter(|tools| tools.iter().any(is_missing)) else { return };
    let mut offered: Vec<_> = tools.iter().filter_map(kind_of).collect();
    let within = |kind: HostedKind| {
        let outer = rules.hosted_within.iter().find(|(inner, outer)| *inner == kind && has(*outer));
        outer.map(|(_, outer)| *outer)
    };
    tools.edit().retain_mut(|tool| {
        if !is_missing(tool) {
            return true;
        }
        let name = kind_of(tool).map_or("such tool", HostedKind::name);
        let (Some(outer), ToolKind::Hosted(hosted)) = (kind_of(tool).and_then(within), &mut tool.kind) else {
            let beside = if has_functions { " beside the client's tools" } else { "" };
            fit.notes.dropped("hosted_tool_dropped", tool.at, format!("the target has no {name}{beside}"));
            return false;
        };
        fit.notes.changed(
            "hosted_tool_changed",
            tool.at,
            format!("{name} is part of the target's {}", outer.name()),
        );
        if offered.contains(&outer) {
            let domains = hosted.allowed_domains.iter().chain(&hosted.blocked_domains).map(|list| list.at);
            for at in domains.chain(hosted.max_uses.iter().map(|uses| uses.at)) {
                fit.notes.dropped(
                    "tool_option_dropped",
                    at,
                    format!("the options of {} apply", outer.name()),
                );
            }
            return false;
        }
        (hosted.kind, hosted.native) = (outer, None);
        offered.push(outer);
        true
    });
    let is_empty = tools.is_empty();
    let settings = request.settings.edit();
    if let Some(choice) = &mut settings.tool_choice {
        let is_lost = match &mut choice.value {
            ToolChoice::Hosted(kind) if !has(*kind) => within(*kind).map(|outer| *kind = outer).is_none(),
            choice => is_empty && choice.forces(),
        };
        if is_lost {
            let message = "the target lacks the tool that must be used; change the model";
            fit.notes.blocked("hosted_tool_unsupported", choice.at, message);
            settings.tool_choice = None;
        }
    }
    if is_empty {
        request.tools = None;
        (settings.tool_choice, settings.parallel_calls) = (None, None);
    }
}

fn kind_of(tool: &Tool) -> Option<HostedKind> {
    if let ToolKind::Hosted(hosted) = &tool.kind { Some(hosted.kind) } else { None }
}
