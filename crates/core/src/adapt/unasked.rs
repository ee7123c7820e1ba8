//! Fits a reply to a client whose request is not at hand, so that no pass has made the reply fit.

use super::Stage;
use super::lowering::wrapped;
use crate::Protocol;
use crate::model::{CallKind, Content};
use crate::notes::{NoteKind, Notes};
use crate::stream::Event;

/// Turns calls that the client's protocol cannot hold into plain ones, and notes what it has no place for.
pub(crate) struct Unasked {
    client: Protocol,
    /// Whether reasoning state reaches the client.
    carries_state: bool,
    /// A freeform call's input can be wrapped only when it is whole.
    holding: bool,
}

impl Unasked {
    pub fn new(client: Protocol, carries_state: bool) -> Self {
        Self { client, carries_state, holding: false }
    }
}

impl Stage for Unasked {
    fn event(&mut self, event: Event, out: &mut Vec<Event>, notes: &mut Notes) {
        match &event {
            Event::Open(Content::Call(call)) => {
                self.holding = call.kind == CallKind::Freeform && self.client.codec().wire().object_arguments;
                if call.namespace.is_some() {
                    let message = "the client's protocol has no place for the namespace of a call";
                    notes.on_reply(NoteKind::Dropped, "reply_field_dropped", "", message);
                }
            }
            Event::Close(Content::Reasoning(reasoning))
                if reasoning.state.is_some() && !self.carries_state =>
            {
                let message =
                    "the client's protocol has no place for reasoning state; a gateway keeps it in its store";
                notes.on_reply(NoteKind::Dropped, "reasoning_dropped", "", message);
            }
            _ => {}
        }
        match event {
            Event::Close(Content::Call(mut call)) if std::mem::take(&mut self.holding) => {
                (call.kind, call.arguments) = (CallKind::Function, wrapped(&call.arguments));
                let message = "a call's free text was put in the argument `input`";
                notes.on_reply(NoteKind::Changed, "arguments_wrapped", "", message);
                out.extend(Event::of_block(Content::Call(call)));
            }
            _ if self.holding => {}
            event => out.push(event),
        }
    }
}
