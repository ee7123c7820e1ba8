//! A run's steps, and where they leave it. There is no I/O here: a new step and a stored one take the same path.

use std::sync::Arc;

use interlingua_core::model::Usage;
use interlingua_core::pricing::Decimal;
use serde::{Deserialize, Serialize};

use crate::conversation::Said;
use crate::tools::Output;
use crate::{Conversation, Ending, Event, Note, Reply, ToolCall};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Step {
    Turn(Arc<Turn>),
    Result {
        /// The call's index in the last turn.
        index: usize,
        id: String,
        name: String,
        output: Output,
    },
}

#[derive(Serialize, Deserialize)]
pub(super) struct Turn {
    /// Tells this turn from any other, and from one that was begun in its place and lost.
    pub tag: String,
    /// They end with `usage`.
    pub events: Vec<Event>,
    pub said: Said,
    pub reply: Reply,
}

pub(super) struct Progress {
    conversation: Conversation,
    pub steps: u32,
    pub rounds: u32,
    pub cost: Option<Decimal>,
    usage: Option<Usage>,
    notes: Vec<Note>,
    pub last: Option<Arc<Turn>>,
    /// A place for each call of the last turn, until all are answered.
    results: Vec<Option<Output>>,
}

impl Progress {
    pub fn new(conversation: Conversation) -> Self {
        let (cost, usage) = (Some(Decimal::ZERO), Some(Usage::default()));
        let (notes, results) = Default::default();
        Self { conversation, steps: 0, rounds: 0, cost, usage, notes, last: None, results }
    }

    pub fn apply(&mut self, step: &Step) {
        self.steps += 1;
        match step {
            Step::Turn(turn) => {
                let Reply { cost, usage, notes, calls, ending, .. } = &turn.reply;
                self.rounds += 1;
                self.cost = self.cost.zip(*cost).map(|(sum, cost)| sum.saturating_add(cost).normalize());
                self.usage = self.usage.zip(*usage).map(|(sum, usage)| sum + usage);
                let new: Vec<_> = notes.iter().filter(|note| !self.notes.contains(note)).cloned().collect();
                self.notes.extend(new);
                self.conversation.add_said(&turn.said);
                // Calls that were cut short are not run.
                self.results = vec![None; if *ending == Ending::ToolCalls { calls.len() } else { 0 }];
                self.last = Some(turn.clone());
            }
            Step::Result { index, output, .. } => {
                self.results.get_mut(*index).into_iter().for_each(|place| *place = Some(output.clone()));
                if self.results.iter().all(Option::is_some) {
                    self.answer_calls();
                }
            }
        }
    }

    /// Results enter the conversation together and in the order of the calls, however they ended.
    fn answer_calls(&mut self) {
        let calls = self.last.iter().flat_map(|turn| &turn.reply.calls);
        for (call, output) in calls.zip(self.results.drain(..)) {
            let Output { text, attachments, is_error } =
                output.unwrap_or_else(|| Output::error("The run stopped before this call had a result."));
            self.conversation.tool_output(&call.id, &text, attachments, is_error);
        }
    }

    /// The calls that have no result, each with its index.
    pub fn unanswered(&self) -> Vec<(usize, &ToolCall)> {
        let calls = self.last.iter().flat_map(|turn| &turn.reply.calls).enumerate();
        calls.zip(&self.results).filter(|(_, result)| result.is_none()).map(|(call, _)| call).collect()
    }

    /// The last turn's reply with the whole run's usage, cost and notes, once it calls no tool.
    pub fn answer(&self) -> Option<Reply> {
        let last = &self.last.as_ref()?.reply;
        (last.ending != Ending::ToolCalls || last.calls.is_empty()).then(|| Reply {
            usage: self.usage,
            cost: self.cost,
            notes: self.notes.clone(),
            ..last.clone()
        })
    }

    /// The conversation so far.
    pub fn conversation(&self) -> &Conversation {
        &self.conversation
    }

    /// The conversation with every call answered, so that it can go on.
    pub fn into_conversation(mut self) -> Conversation {
        self.answer_calls();
        self.conversation
    }
}
