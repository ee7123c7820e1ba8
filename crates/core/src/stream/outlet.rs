//! Writes one client stream, which may be fed by several upstream attempts.

use bytes::Bytes;

use super::{Event, Frame, Frames, Inlet};
use crate::Protocol;
use crate::adapt::Undo;
use crate::codec::{ReplyContext, StreamEncoder};
use crate::failure::Failure;
use crate::json::{Node, Text};
use crate::model::{Content, Ending, Reply, Usage};
use crate::notes::Notes;

/// Passes an upstream's stream on as it comes, but for its two ends. The opening waits for content, so that a
/// failed attempt can be replaced unseen. The ending waits for [`Self::end`], so that it follows the commit.
pub struct Outlet {
    pub notes: Notes,
    protocol: Option<Protocol>,
    encoder: Box<dyn StreamEncoder>,
    frames: Frames,
    held_events: Vec<Event>,
    held_frames: Vec<Frame>,
    /// The frames from the one that gave the ending onwards.
    last_frames: Vec<Frame>,
    /// A held event opens a block, so releasing it rules out another attempt.
    holds_block: bool,
    /// The reply must be checked before any of it goes out.
    withholds: bool,
    needs_id: bool,
    opened: bool,
    has_content: bool,
    upstream_closed: bool,
    scratch: Vec<Event>,
}

impl Outlet {
    pub fn new(protocol: Protocol, context: ReplyContext, frames: Frames) -> Self {
        Self { protocol: Some(protocol), frames, ..Self::neutral(protocol.codec().stream_encoder(context)) }
    }

    /// An outlet for a client that has no protocol, whose `encoder` takes the events themselves.
    pub fn neutral(encoder: Box<dyn StreamEncoder>) -> Self {
        Self {
            notes: Notes::default(),
            protocol: None,
            encoder,
            frames: Frames::default(),
            held_events: Vec::new(),
            held_frames: Vec::new(),
            last_frames: Vec::new(),
            holds_block: false,
            withholds: false,
            needs_id: false,
            opened: false,
            has_content: false,
            upstream_closed: false,
            scratch: Vec::new(),
        }
    }

    /// Starts on an attempt, and forgets what an earlier one left held. A reply that is withheld goes out
    /// through [`Self::play`] once it has been checked.
    pub fn begin(&mut self, undo: &mut Undo, withhold: bool) {
        self.held_events.clear();
        self.held_frames.clear();
        self.last_frames.clear();
        (self.holds_block, self.withholds) = (false, withhold);
        // A second opening cannot be relayed.
        if self.opened || withhold {
            undo.rewrite();
        }
    }

    /// Has a reply written anew, under our id, if its upstream opens it without one.
    pub fn require_id(&mut self) {
        self.needs_id = true;
    }

    /// The id that the client knows the finished reply by. `None` if that is ours and has yet to go out.
    pub fn reply_id(&mut self, undo: &Undo) -> Option<Text> {
        self.release();
        self.encoder.reply_id().or(undo.raw.head.id.as_ref().filter(|_| undo.is_verbatim())).cloned()
    }

    /// The event that ended a relayed reply, while it is held.
    pub fn last_event(&self) -> Option<Node<'_>> {
        self.last_frames.first()?.event()
    }

    /// Whether content has gone out, after which no other attempt may be made.
    pub fn has_content(&self) -> bool {
        self.has_content
    }

    /// Passes on every frame that the inlet has.
    pub fn pump(&mut self, inlet: &mut Inlet, undo: &mut Undo) -> Result<(), Failure> {
        while let Some(frame) = inlet.next_frame()? {
            self.pass(inlet, undo);
            if !undo.is_verbatim() {
                continue;
            } else if inlet.has_ending() {
                self.last_frames.push(frame);
            } else if self.has_content {
                self.encoder.relay(&frame, &mut self.frames);
            } else if self.held_frames.len() < 64 {
                self.held_frames.push(frame);
            } else {
                // An upstream that only pings for so long is not waited for at the cost of memory.
                self.held_frames.push(frame);
                self.release();
            }
        }
        Ok(())
    }

    /// Passes on the rest of a stream whose bytes have ended, all but its terminal event.
    pub fn drain(&mut self, inlet: &mut Inlet, undo: &mut Undo) -> Result<(), Failure> {
        inlet.feed_end();
        self.pump(inlet, undo)?;
        inlet.finish()?;
        self.pass(inlet, undo);
        self.upstream_closed = inlet.is_done();
        undo.note_unread(inlet.unread(), &mut self.notes);
        Ok(())
    }

    fn pass(&mut self, inlet: &mut Inlet, undo: &mut Undo) {
        let mut events = std::mem::take(&mut self.scratch);
        inlet.swap_events(&mut events);
        if let Some(Event::Start(head, _)) = events.first().filter(|_| self.needs_id)
            && head.id.as_ref().is_none_or(Text::is_empty)
        {
            self.held_frames.clear();
            undo.rewrite();
        }
        undo.events(&mut events, &mut self.notes);
        events.drain(..).for_each(|event| self.offer(event, undo.is_verbatim()));
        self.scratch = events;
    }

    /// Passes on a reply that was withheld, all but its terminal event.
    pub fn play(&mut self, reply: &Reply) {
        if std::mem::take(&mut self.withholds) {
            reply.events().for_each(|event| self.offer(event, false));
        }
    }

    fn offer(&mut self, event: Event, verbatim: bool) {
        match event {
            _ if self.withholds => return,
            Event::End(..) => return,
            _ if self.has_content => {}
            Event::Start(..) => {}
            Event::Open(Content::Text { .. } | Content::Reasoning(_) | Content::Refusal(_)) => {
                self.holds_block = true
            }
            Event::Open(_) | Event::Delta(_) | Event::Close(_) => {
                self.release();
                self.has_content = true;
            }
        }
        match (verbatim, self.has_content) {
            (true, _) => {}
            (false, true) => self.encoder.event(&event, &mut self.frames, &mut self.notes),
            (false, false) => self.held_events.push(event),
        }
    }

    fn release(&mut self) {
        self.opened |= !self.held_events.is_empty() || !self.held_frames.is_empty();
        self.has_content |= self.holds_block;
        for event in std::mem::take(&mut self.held_events) {
            self.encoder.event(&event, &mut self.frames, &mut self.notes);
        }
        for frame in std::mem::take(&mut self.held_frames) {
            self.encoder.relay(&frame, &mut self.frames);
        }
    }

    /// Keeps a client waiting that has heard nothing for a while.
    pub fn keep_alive(&mut self) {
        self.release();
        self.encoder.keep_alive(&mut self.frames);
        self.opened |= self.protocol.is_some_and(Protocol::keep_alive_opens);
    }

    /// Ends the stream as a success.
    pub fn end(&mut self, ending: Ending, usage: Option<Usage>) {
        self.release();
        if self.last_frames.is_empty() {
            self.encoder.event(&Event::End(ending, usage), &mut self.frames, &mut self.notes);
        } else {
            self.last_frames.drain(..).for_each(|frame| self.encoder.relay(&frame, &mut self.frames));
            if let Some(protocol) = self.protocol.filter(|_| !self.upstream_closed) {
                self.frames.raw(protocol.codec().wire().sentinel);
            }
        }
        self.frames.close();
    }

    /// Ends the stream as a failure.
    pub fn fail(&mut self, failure: &Failure) {
        self.encoder.fail(failure, &mut self.frames);
        self.frames.close();
    }

    /// Takes the bytes that are ready to leave.
    pub fn take(&mut self) -> Option<Bytes> {
        (!self.frames.is_empty()).then(|| self.frames.take())
    }
}
