//! One codec for each protocol. A codec knows its protocol and the neutral model, and no other protocol.
//!
//! Encoders expect a request that [adaptation](crate::adapt) has fitted to the target. What the protocol
//! cannot carry at all, they leave out with a note.

mod chat;
mod generate_content;
mod interactions;
mod messages;
mod openai_error;
mod openai_tier;
mod responses;

use std::sync::Arc;

use bytes::Bytes;

pub(crate) use self::responses::compaction;
use crate::Protocol;
use crate::failure::Failure;
use crate::json::{Document, Invalid, Json, Node, Text, Writer};
use crate::model::{Block, Content, Head, Reply, Request};
use crate::notes::{NoteKind, Notes};
use crate::registry::Capabilities;
use crate::stream::{Assembler, Event, Frame, Frames};

pub trait Codec: Sync {
    fn wire(&self) -> &'static Wire;

    /// The path below the version segment that creates a reply.
    fn path(&self, model: &str, stream: bool) -> String;

    fn decode_request(&self, body: Node<'_>) -> Result<Request, Invalid>;

    fn encode_request(&self, request: &Request, target: &Capabilities, out: &mut Writer, notes: &mut Notes);

    fn decode_reply(&self, body: Node<'_>) -> Result<Reply, Failure>;

    fn encode_reply(&self, reply: &Reply, context: &ReplyContext, out: &mut Writer, notes: &mut Notes);

    /// Writes an error body and returns its HTTP status.
    fn encode_failure(&self, failure: &Failure, out: &mut Writer) -> u16;

    fn stream_decoder(&self) -> Box<dyn StreamDecoder>;

    fn stream_encoder(&self, context: ReplyContext) -> Box<dyn StreamEncoder>;

    /// Whether the connection must be aborted once [`StreamEncoder::fail`]'s bytes have been flushed, because
    /// the official SDK takes an error event for data and raises only when the body is cut short.
    fn aborts_on_failure(&self) -> bool {
        false
    }

    /// The members of a request that the protocol's replies repeat, as one object that shares no bytes with it.
    fn echo(&self, _request: Node<'_>) -> Option<Json> {
        None
    }
}

/// Facts about a protocol that hold for every model.
#[derive(Debug)]
pub struct Wire {
    /// The version segment for a base URL that has none.
    pub version: &'static str,
    /// The header that carries the key, and what stands before the key in it.
    pub key_header: (&'static str, &'static str),
    /// A client's headers that an upstream of the same protocol is given.
    pub passed_headers: &'static [&'static str],
    /// Headers that an upstream needs, where the client gave none of that name.
    pub default_headers: &'static [(&'static str, &'static str)],
    /// Arguments are JSON objects rather than strings, so broken ones cannot be said.
    pub object_arguments: bool,
    /// The frame that closes a stream after its ending, where there is one.
    pub sentinel: &'static str,
}

/// What a reply says that comes from the request or the gateway rather than the model.
#[derive(Clone, Debug, Default)]
pub struct ReplyContext {
    /// Random letters and digits, from which the ids of the reply and its items are made.
    pub id: String,
    /// Seconds since the Unix epoch.
    pub created: u64,
    /// The model, for an upstream that does not name it.
    pub model: String,
    /// Whether the client asked for usage in its stream.
    pub stream_usage: bool,
    /// See [`Codec::echo`].
    pub echo: Option<Json>,
}

impl ReplyContext {
    /// Writes the name of the model that answered.
    fn write_model(&self, head: &Head, out: &mut Writer) {
        match &head.model {
            Some(model) => out.value(model),
            None => out.value(&self.model),
        }
    }
}

/// Turns an upstream's events into blocks.
pub trait StreamDecoder: Send {
    /// Reads one event. An unknown type is recorded as unread; a known type with a broken body is an error.
    fn event(&mut self, event: Node<'_>, into: &mut Assembler) -> Result<(), Failure>;

    /// The upstream sent `[DONE]`, or closed the stream after its ending.
    fn done(&mut self, _into: &mut Assembler) {}
}

/// Writes a client's stream.
///
/// [`Event::Start`] comes once for each upstream attempt, which may be never, so an encoder opens its stream
/// the first time that it needs to. Frames may have been relayed before it is given events or a failure.
pub trait StreamEncoder: Send {
    fn event(&mut self, event: &Event, out: &mut Frames, notes: &mut Notes);

    /// Passes on a frame from an upstream of the same protocol.
    fn relay(&mut self, frame: &Frame, out: &mut Frames) {
        out.relay(frame);
    }

    /// The id under which the stream was opened, for a protocol whose replies can be continued by id.
    fn reply_id(&self) -> Option<&Text> {
        None
    }

    /// Writes something that keeps the client waiting and changes nothing.
    fn keep_alive(&mut self, out: &mut Frames);

    /// Ends the stream so that the client's SDK raises an error.
    fn fail(&mut self, failure: &Failure, out: &mut Frames);
}

impl Protocol {
    pub fn codec(self) -> &'static dyn Codec {
        match self {
            Self::Chat => &chat::Chat,
            Self::Responses => &responses::Responses,
            Self::Messages => &messages::Messages,
            Self::GenerateContent => &generate_content::GenerateContent,
            Self::Interactions => &interactions::Interactions,
        }
    }
}

impl Request {
    /// Reads a client's request.
    pub fn decode(protocol: Protocol, body: Bytes) -> Result<Self, Invalid> {
        let document = Document::parse(body)?;
        let request = protocol.codec().decode_request(document.root())?;
        Ok(Self { protocol: Some(protocol), document: Some(Arc::new(document)), ..request })
    }
}

impl Reply {
    /// Reads an upstream's unstreamed reply.
    pub fn decode(protocol: Protocol, body: Node<'_>) -> Result<Self, Failure> {
        // Lookalike servers write errors in shapes of their own.
        let is_error = || ["message", "detail"].iter().any(|name| body.get(name).is_some());
        let mut reply = protocol.codec().decode_reply(body).map_err(|failure| match failure.original {
            None if is_error() => Failure::in_reply(protocol, body),
            _ => failure,
        })?;
        reply.ending = reply.ending.settled(&reply.blocks);
        for other in &mut reply.others {
            other.ending = std::mem::take(&mut other.ending).settled(&other.blocks);
        }
        Ok(reply)
    }
}

/// Notes content of a reply that the client's protocol has no place for.
fn note_unsaid(content: &Content, notes: &mut Notes) {
    let message = format!("{} has no place in the client's protocol and was left out", content.describe());
    notes.on_reply(NoteKind::Dropped, "reply_content_dropped", "", message);
}

/// Notes content of a request that the target's protocol has no place for where it stands.
fn note_unsent(block: &Block, notes: &mut Notes) {
    let message = format!("the target's protocol cannot take {} here", block.content.describe());
    notes.blocked("content_unsupported", block.at, message);
}

/// Reads content that is one string, or an array whose elements `decode` reads.
fn text_or_blocks(
    node: Node<'_>,
    decode: impl Fn(Node<'_>) -> Result<Block, Invalid>,
    expected: &str,
) -> Result<Vec<Block>, Invalid> {
    if node.is_string() {
        Ok(vec![Block::text(node.text()?, node.at())])
    } else if node.is_array() {
        node.list(decode)
    } else {
        Err(node.expected(expected))
    }
}
