//! Keeps the client's rules on which tools are called, where the target has no way to say them.

use super::{Fit, Stage, effort, orders};
use crate::json::Text;
use crate::model::{Content, Located, Request, Tool, ToolChoice};
use crate::notes::{NoteKind, Notes};
use crate::registry::{AllowedLists, When};
use crate::stream::Event;

pub(super) fn run(request: &mut Request, fit: &mut Fit<'_>) {
    narrow(request, fit);
    let capabilities = fit.target.capabilities;
    let function = request.tools().iter().find(|tool| tool.as_function().is_some()).map(|tool| tool.at);
    if let Some(at) = function
        && !effort::meets(capabilities.tools.functions, &request.settings, &capabilities.reasoning)
    {
        let message = match capabilities.tools.functions {
            When::Never => "the model takes no tools; change the model",
            _ => "this endpoint takes no tools while the model reasons; use another of the model's endpoints",
        };
        fit.notes.blocked("tools_unsupported", at, message);
    }
    let order = force(request, function.is_some(), fit);
    orders::give(request, order, fit);
    ban_parallel_calls(request, function.is_some(), fit);
}

/// Offers only the tools that the choice lists.
fn narrow(request: &mut Request, fit: &mut Fit<'_>) {
    let rules = &fit.target.capabilities.tools;
    let Some(choice) = &request.settings.tool_choice else { return };
    let (names, plain) = match (&choice.value, rules.allowed_lists) {
        (ToolChoice::Allowed { names, required: true }, AllowedLists::None) => {
            (&names[..], ToolChoice::Required)
        }
        (ToolChoice::Allowed { names, required: false }, AllowedLists::None | AllowedLists::Required) => {
            (&names[..], ToolChoice::Auto)
        }
        (ToolChoice::Named { name, .. }, _) if rules.refuses_named => {
            (std::slice::from_ref(name), ToolChoice::Required)
        }
        _ => return,
    };
    let is_named =
        |tool: &Tool, name: &Text| tool.as_function().is_some_and(|function| function.name == *name);
    let at = choice.at;
    if !names.iter().all(|name| request.tools().iter().any(|tool| is_named(tool, name))) {
        let message = "the choice lists a tool that is not offered under that name; list only offered tools";
        fit.notes.blocked("tool_choice_unsupported", at, message);
        request.settings.edit().tool_choice = None;
        return;
    }
    let plain = if names.is_empty() { ToolChoice::None } else { plain };
    if let Some(tools) = request.tools.as_mut().filter(|_| !names.is_empty()) {
        tools.edit().retain(|tool| names.iter().any(|name| is_named(tool, name)));
    }
    request.settings.edit().tool_choice = Some(Located::new(plain, at));
    fit.notes.changed("tools_narrowed", at, "only the tools that may be called were offered");
}

/// Gives the words that ask for a call that cannot be forced, and has the reply checked for it.
fn force(request: &mut Request, has_functions: bool, fit: &mut Fit<'_>) -> Option<Text> {
    let capabilities = fit.target.capabilities;
    let rules = &capabilities.tools;
    let choice = request.settings.tool_choice.as_ref().filter(|choice| choice.value.forces())?;
    let can_force_tool = match &choice.value {
        ToolChoice::Hosted(kind) => rules.hosted_forced.as_ref().is_none_or(|all| all.contains(kind)),
        _ => {
            has_functions || !fit.translates || rules.hosted_forced.as_ref().is_none_or(|all| !all.is_empty())
        }
    };
    if can_force_tool && effort::meets(rules.forced, &request.settings, &capabilities.reasoning) {
        return None;
    }
    let rule = &capabilities.tool_name;
    let sent =
        |name: &Text| format!("`{}`", if rule.allows(name) { name.clone() } else { rule.name_alias(name) });
    let wanted = match &choice.value {
        ToolChoice::Named { name, .. } => format!("the tool {} and no other", sent(name)),
        ToolChoice::Allowed { names, .. } => {
            format!("one of these tools: {}", names.iter().map(sent).collect::<Vec<_>>().join(", "))
        }
        ToolChoice::Hosted(kind) => format!("the {} tool", kind.name()),
        ToolChoice::Native(_) => return None,
        _ => "at least one tool".into(),
    };
    let at = choice.at;
    request.settings.edit().tool_choice = has_functions.then(|| Located::new(ToolChoice::Auto, at));
    if request.tools().is_empty() && !request.blocks().any(|one| matches!(one.content, Content::Tools(_))) {
        fit.notes.blocked(
            "tool_choice_unsupported",
            at,
            "a call is required, but no tool is offered; offer one",
        );
        return None;
    }
    fit.guarantees.require_tool_choice(fit.asked);
    let message = "the model cannot be forced, so it is told to call the tool and its reply is checked";
    fit.notes.changed("tool_choice_emulated", at, message);
    Some(format!("In each reply from now on you must call {wanted}.").into())
}

fn ban_parallel_calls(request: &mut Request, has_functions: bool, fit: &mut Fit<'_>) {
    let Some(parallel) = request.settings.parallel_calls.clone() else { return };
    if !fit.target.capabilities.tools.refuses_parallel_ban || parallel.value && !fit.translates {
        return;
    }
    request.settings.edit().parallel_calls = None;
    if !parallel.value && has_functions {
        fit.notes.changed(
            "parallel_ban_emulated",
            parallel.at,
            "only the first call of a reply is passed on",
        );
        fit.undo.push(Box::new(FirstCall::default()));
    }
}

#[derive(Default)]
struct FirstCall {
    has_called: bool,
    skipping: bool,
}

impl Stage for FirstCall {
    fn event(&mut self, event: Event, out: &mut Vec<Event>, notes: &mut Notes) {
        match &event {
            Event::Open(Content::Call(_)) => self.skipping = std::mem::replace(&mut self.has_called, true),
            Event::Open(_) => self.skipping = false,
            Event::Start(..) | Event::End(..) => *self = Self::default(),
            Event::Close(_) if self.skipping => {
                let message = "the client allows one call at a time, so the later calls were left out";
                notes.on_reply(NoteKind::Changed, "parallel_calls_withheld", "", message);
            }
            Event::Delta(_) | Event::Close(_) => {}
        }
        if !self.skipping {
            out.push(event);
        }
    }
}
