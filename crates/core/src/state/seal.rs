//! Puts a reply's hidden pieces in the client's carrier, in stream order.

use super::carrier::Carrier;
use super::envelope;
use super::hidden::{Hidden, MAX_PIECES, Origin, Piece, is_cited, is_record};
use crate::Protocol;
use crate::adapt::Stage;
use crate::json::Text;
use crate::model::{Content, Reasoning, State};
use crate::notes::{NoteKind, Notes};
use crate::stream::Event;

/// The last stage of a reply that the client cannot have as it is. Summaries stream on as they come; state
/// and the vendor's records leave in envelopes, or not at all where a store must keep them.
pub struct Seal {
    client: Protocol,
    carrier: Carrier,
    /// The origin of the next envelope.
    origin: Origin,
    unsigns: bool,
    waiting: Vec<Piece>,
    has_records: bool,
    open: Open,
}

#[derive(Clone, Copy, PartialEq)]
enum Open {
    Shown,
    /// Reasoning is shown from its first text, since much of it has none.
    Reasoning {
        has_text: bool,
    },
    Record,
}

impl Seal {
    pub fn new(client: Protocol, origin: Origin) -> Self {
        let carrier = Carrier::of(client);
        Self {
            client,
            carrier,
            origin,
            unsigns: false,
            waiting: Vec::new(),
            has_records: false,
            open: Open::Shown,
        }
    }

    /// Leaves the signatures out, for a reply to a conversation that the client will not send again.
    pub fn unsigned(self) -> Self {
        Self { unsigns: true, ..self }
    }

    /// Whether the client gets envelopes. If not, what is hidden from it is lost without a store.
    pub fn carries(&self) -> bool {
        self.carrier != Carrier::None
    }

    fn hide(&mut self, content: Content) {
        if self.carries() {
            self.waiting.push(Piece { content, place: (0, 0) });
        }
    }

    /// An envelope with the pieces that are waiting, if there are any.
    fn envelope(&mut self, notes: &mut Notes) -> Option<State> {
        if self.waiting.is_empty() {
            return None;
        }
        let hidden = Hidden { origin: self.origin.clone(), pieces: std::mem::take(&mut self.waiting) };
        hidden.pieces.iter().for_each(|piece| self.origin.pass(&piece.content));
        let value = envelope::wrap(&hidden.to_bytes()).filter(|_| hidden.pieces.len() <= MAX_PIECES);
        if value.is_none() {
            let message = "reasoning state or the record of a vendor's tool is too large for an envelope";
            notes.on_reply(NoteKind::Dropped, "reply_content_dropped", "", message);
        }
        value.map(|value| State::new(self.client, value))
    }

    fn flush(&mut self, out: &mut Vec<Event>, notes: &mut Notes) {
        if let state @ Some(_) = self.envelope(notes) {
            out.push(Event::Open(Content::Reasoning(Reasoning::default())));
            out.push(Event::Close(Content::Reasoning(Reasoning { text: Text::default(), state })));
        }
    }

    fn close_reasoning(&mut self, mut reasoning: Reasoning, out: &mut Vec<Event>, notes: &mut Notes) {
        if self.unsigns {
            unsign(&mut reasoning, notes);
        }
        let text = reasoning.text.clone();
        if !text.is_empty() || reasoning.state.is_some() {
            self.hide(Content::Reasoning(reasoning));
        }
        if self.open == (Open::Reasoning { has_text: true }) {
            let state = if self.carrier == Carrier::Block { self.envelope(notes) } else { None };
            out.push(Event::Close(Content::Reasoning(Reasoning { text, state })));
        }
    }
}

pub(super) fn unsign(reasoning: &mut Reasoning, notes: &mut Notes) {
    if reasoning.state.take().is_some() {
        let message = "its signature is bound to turns that the client has not seen, and was left out";
        notes.on_reply(NoteKind::Dropped, "reasoning_dropped", "", message);
    }
}

impl Stage for Seal {
    fn event(&mut self, event: Event, out: &mut Vec<Event>, notes: &mut Notes) {
        let upstream = self.origin.protocol;
        match (event, self.open) {
            (Event::Open(Content::Reasoning(_)), _) => self.open = Open::Reasoning { has_text: false },
            (Event::Open(content), _) if upstream != self.client && is_record(&content, upstream) => {
                self.open = Open::Record;
            }
            (event @ Event::Open(_), _) => {
                // Citations wait for the last envelope, or a cited answer would be cut up by them.
                if self.waiting.iter().any(|piece| !is_cited(&piece.content, upstream)) {
                    self.flush(out, notes);
                }
                self.open = Open::Shown;
                out.push(event);
            }
            (delta @ Event::Delta(_), Open::Reasoning { has_text: false }) => {
                self.open = Open::Reasoning { has_text: true };
                out.extend([Event::Open(Content::Reasoning(Reasoning::default())), delta]);
            }
            (Event::Close(Content::Reasoning(reasoning)), _) => self.close_reasoning(reasoning, out, notes),
            (Event::Close(record), Open::Record) => {
                let message =
                    format!("{} is not shown, and is kept with the reasoning state", record.describe());
                notes.on_reply(NoteKind::Changed, "record_sealed", "", message);
                self.has_records = true;
                self.hide(record);
            }
            (Event::Close(content), _) => {
                if self.has_records && is_cited(&content, upstream) {
                    self.hide(content.clone());
                }
                out.push(Event::Close(content));
            }
            (end @ Event::End(..), _) => {
                self.flush(out, notes);
                out.push(end);
            }
            (event @ (Event::Start(..) | Event::Delta(_)), _) => out.push(event),
        }
    }
}
