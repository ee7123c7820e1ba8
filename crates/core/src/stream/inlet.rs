//! Reads one upstream stream.

use bytes::Bytes;

use super::sse::Framer;
use super::{Assembler, Event, Frame};
use crate::Protocol;
use crate::codec::StreamDecoder;
use crate::failure::{ErrorClass, Failure};
use crate::held;
use crate::json::{Document, Text};
use crate::model::{Unread, Usage};

/// Turns an upstream's bytes into frames and [`Event`]s.
pub struct Inlet {
    protocol: Protocol,
    framer: Framer,
    decoder: Box<dyn StreamDecoder>,
    assembler: Assembler,
    at_end: bool,
    /// Set this to collect the ids that the stream issues. See [`held::issued`].
    pub issued: Option<Vec<Text>>,
}

impl Inlet {
    pub fn new(protocol: Protocol) -> Self {
        let decoder = protocol.codec().stream_decoder();
        Self {
            protocol,
            framer: Framer::default(),
            decoder,
            assembler: Assembler::default(),
            at_end: false,
            issued: None,
        }
    }

    /// Takes one read. Call [`Self::next_frame`] until it gives `None` before feeding the next.
    pub fn feed(&mut self, bytes: Bytes) {
        self.framer.feed(bytes);
    }

    /// Takes the end of the body, which completes a last event that has no blank line after it.
    pub fn feed_end(&mut self) {
        self.at_end = true;
        self.framer.feed(Bytes::from_static(b"\r\r"));
    }

    /// Decodes the next frame. What it meant is then in [`Self::events`].
    pub fn next_frame(&mut self) -> Result<Option<Frame>, Failure> {
        if self.is_done() {
            return Ok(None);
        }
        let Some((name, data)) = self.framer.next()? else { return Ok(None) };
        if data.trim_ascii() == b"[DONE]" {
            self.decoder.done(&mut self.assembler);
            self.assembler.done();
            return Ok(Some(Frame { name, data: None }));
        }
        let document = match Document::parse(data) {
            Ok(document) => document,
            // The stream was cut inside this event, which `finish` reports if it matters.
            Err(_) if self.at_end => return Ok(None),
            Err(invalid) => return Err(invalid.into()),
        };
        self.issued.iter_mut().for_each(|ids| held::issued(document.root(), ids));
        self.decoder.event(document.root(), &mut self.assembler)?;
        Ok(Some(Frame { name, data: Some(document) }))
    }

    /// The events that have not been taken yet.
    pub fn events(&mut self) -> std::vec::Drain<'_, Event> {
        self.assembler.events.drain(..)
    }

    /// Trades the events that have not been taken yet for an empty list.
    pub(super) fn swap_events(&mut self, empty: &mut Vec<Event>) {
        std::mem::swap(&mut self.assembler.events, empty);
    }

    /// Whether the upstream has said why the model stopped.
    pub fn has_ending(&self) -> bool {
        self.assembler.has_ending()
    }

    /// Whether the protocol's last event has come.
    pub fn is_done(&self) -> bool {
        self.assembler.is_done()
    }

    /// Usage as last reported, which a failed stream has too.
    pub fn usage(&self) -> Option<Usage> {
        self.assembler.usage
    }

    pub fn unread(&self) -> &Unread {
        &self.assembler.unread
    }

    /// Emits the last events. The end of the bytes is not the end of an answer: without an ending this fails.
    pub fn finish(&mut self) -> Result<(), Failure> {
        // What came after the ending counts, whether or not a sentinel followed it.
        if self.has_ending() && !self.is_done() {
            self.decoder.done(&mut self.assembler);
        }
        if self.assembler.finish() {
            return Ok(());
        }
        let stray = Document::parse(std::mem::take(&mut self.framer.stray).into()).ok();
        Err(match stray.as_ref().map(Document::root).filter(|body| body.get("error").is_some()) {
            Some(error) => Failure::in_reply(self.protocol, error),
            None => Failure::new(
                ErrorClass::InterruptedStream,
                "the upstream's stream ended before its answer did",
            ),
        })
    }
}
