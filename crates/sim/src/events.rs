//! A stream as a list of framed events, each marked with its part in the reply.

use serde_json::Value;

use crate::fault::After;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stage {
    Opening,
    /// Opens or closes a block.
    Frame,
    Content,
    Ending,
}

#[derive(Default)]
pub(crate) struct Events(pub Vec<(Stage, String)>);

/// One server-sent event. An empty name is left out.
pub(crate) fn sse(name: &str, data: &impl std::fmt::Display) -> String {
    if name.is_empty() { format!("data: {data}\n\n") } else { format!("event: {name}\ndata: {data}\n\n") }
}

impl Events {
    pub fn push(&mut self, stage: Stage, framed: String) {
        self.0.push((stage, framed));
    }

    /// Adds an event that is named by its `type`, by Interactions' `event_type`, or not at all.
    pub fn add(&mut self, stage: Stage, event: Value) {
        let name = event["type"].as_str().or(event["event_type"].as_str()).unwrap_or_default();
        self.push(stage, sse(name, &event));
    }

    /// How many events come before this point.
    pub fn count_until(&self, point: After) -> usize {
        let first = |stage: Stage| self.0.iter().position(|event| event.0 == stage);
        let ending = first(Stage::Ending).unwrap_or(self.0.len());
        match point {
            After::Opening => self.0.iter().take_while(|event| event.0 == Stage::Opening).count(),
            After::FirstContent => first(Stage::Content).map_or(ending, |position| position + 1),
            After::AllContent => ending,
            After::Events(count) => count.min(self.0.len()),
        }
    }
}

/// Text in pieces of a few tokens, as a model streams it.
pub(crate) fn pieces(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let (piece, rest) = text.split_at(text.ceil_char_boundary(12));
        text = rest;
        (!piece.is_empty()).then_some(piece)
    })
}
