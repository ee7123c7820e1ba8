//! Sends tools under names that the target takes, and gives the client its own names back.

use std::collections::HashMap;

use super::{Fit, Stage, edit};
use crate::json::Text;
use crate::model::{Block, Content, Request, Tool, ToolChoice, ToolKind};
use crate::notes::Notes;
use crate::stream::Event;

pub(super) fn run(request: &mut Request, fit: &mut Fit<'_>) {
    let rule = &fit.target.capabilities.tool_name;
    let mut originals = HashMap::new();
    let mut rename = |name: &mut Text| {
        if !rule.allows(name) {
            let alias = rule.name_alias(name);
            originals.insert(alias.clone(), std::mem::replace(name, alias));
        }
    };
    let is_refused = |tool: &Tool| tool.as_function().is_some_and(|function| !rule.allows(&function.name));
    if let Some(tools) = request.tools.as_mut().filter(|tools| tools.iter().any(is_refused)) {
        for tool in tools.edit().iter_mut().filter(|tool| is_refused(tool)) {
            let ToolKind::Function(function) = &mut tool.kind else { continue };
            rename(&mut function.name);
            fit.notes.changed(
                "tool_name_aliased",
                tool.at,
                format!("the target refuses the name; sent `{}`", function.name),
            );
        }
        match request.settings.edit().tool_choice.as_mut().map(|choice| &mut choice.value) {
            Some(ToolChoice::Named { name, .. }) => rename(name),
            Some(ToolChoice::Allowed { names, .. }) => names.iter_mut().for_each(&mut rename),
            _ => {}
        }
    }
    edit::blocks(
        request,
        |block| name_in(block).is_some_and(|name| !rule.allows(name)),
        |block| {
            match &mut block.content {
                Content::Call(call) => rename(&mut call.name),
                Content::Result(result) => result.name.iter_mut().for_each(&mut rename),
                Content::ToolReference(name) => rename(name),
                _ => {}
            }
            true
        },
    );
    if !originals.is_empty() {
        let detached = originals.into_iter().map(|(alias, name)| (alias, name.detached()));
        fit.undo.push(Box::new(Restore(detached.collect())));
    }
}

fn name_in(block: &Block) -> Option<&Text> {
    match &block.content {
        Content::Call(call) => Some(&call.name).filter(|_| call.kind != crate::model::CallKind::ToolSearch),
        Content::Result(result) => result.name.as_ref(),
        Content::ToolReference(name) => Some(name),
        _ => None,
    }
}

struct Restore(HashMap<Text, Text>);

impl Stage for Restore {
    fn event(&mut self, mut event: Event, out: &mut Vec<Event>, _: &mut Notes) {
        if let Event::Open(Content::Call(call)) | Event::Close(Content::Call(call)) = &mut event
            && let Some(original) = self.0.get(&call.name)
        {
            call.name = original.clone();
        }
        out.push(event);
    }
}
