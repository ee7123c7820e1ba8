//! Compacts a conversation on a target that cannot, by asking the model for a summary.

use super::{Fit, Stage, edit};
use crate::codec::compaction;
use crate::json::{At, Text};
use crate::model::{Block, Content, Ending, Located, Reason, Request, ToolChoice};
use crate::notes::Notes;
use crate::stream::Event;

const PROMPT: &str = "The conversation so far is about to be replaced by a summary, from which another model will \
    carry on. Write that summary now, and nothing else. Give the user's goals and constraints, what has been done \
    and decided, the exact names, paths and values that are still needed, and what remains to do. Call no tool.";

pub(super) fn run(request: &mut Request, fit: &mut Fit<'_>) {
    let is_trigger =
        |block: &Block| matches!(&block.content, Content::Native(one) if compaction::is_trigger(one));
    let last = request.turns.last().and_then(|turn| turn.blocks.last()).filter(|block| is_trigger(block));
    let Some(at) = last.map(|block| block.at) else { return };
    if fit.target.capabilities.compaction && !fit.translates {
        return;
    }
    fit.notes.changed("compaction_emulated", at, "the target cannot compact, and was asked for a summary");
    edit::blocks(request, is_trigger, |block| {
        block.content = Content::text(PROMPT);
        true
    });
    // The tools stay, since caches and signatures depend on them.
    let has_tools =
        !request.tools().is_empty() || request.blocks().any(|one| matches!(one.content, Content::Tools(_)));
    let settings = request.settings.edit();
    settings.tool_choice = has_tools.then(|| Located::new(ToolChoice::None, At::default()));
    settings.format = None;
    fit.undo.push(Box::new(Summary::default()));
}

/// Turns the whole answer into one compaction.
#[derive(Default)]
struct Summary(Vec<Text>);

impl Stage for Summary {
    fn event(&mut self, event: Event, out: &mut Vec<Event>, _: &mut Notes) {
        match event {
            Event::Start(..) => out.push(event),
            Event::Close(Content::Text { text, .. }) => self.0.push(text),
            Event::Open(_) | Event::Delta(_) | Event::Close(_) => {}
            Event::End(Ending { reason: Reason::Paused | Reason::Continuation(_), .. }, _) => out.push(event),
            Event::End(ending, usage) => {
                let summary = Text::join(&self.0, "");
                // A client throws its history away for this, so a summary that was cut short must not pass.
                let reason = if matches!(ending.reason, Reason::Stop | Reason::ToolUse) && !summary.is_blank()
                {
                    out.extend(Event::of_block(Content::Native(compaction::item(&summary))));
                    Reason::Stop
                } else {
                    Reason::Failed("the model gave no whole summary to compact the conversation with".into())
                };
                out.push(Event::End(Ending { reason, ..ending }, usage));
            }
        }
    }
}
