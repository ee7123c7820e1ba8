//! Anthropic Messages.

mod block;
mod builtin;
mod error;
mod reply;
mod request;
mod stream_in;
mod stream_out;
mod tool;

use super::{Codec, ReplyContext, StreamDecoder, StreamEncoder, Wire};
use crate::Protocol;
use crate::failure::Failure;
use crate::json::{Invalid, Node, Writer};
use crate::model::{Reply, Request};
use crate::notes::Notes;
use crate::registry::Capabilities;

const PROTOCOL: Protocol = Protocol::Messages;

const WIRE: Wire = Wire {
    version: "v1",
    key_header: ("x-api-key", ""),
    passed_headers: &["anthropic-version", "anthropic-beta"],
    // The newer version refuses sampling settings even on models that have them.
    default_headers: &[("anthropic-version", "2023-06-01")],
    object_arguments: true,
    sentinel: "event: message_stop\ndata: {\"type\":\"message_stop\"}\n\n",
};

pub(super) struct Messages;

impl Codec for Messages {
    fn wire(&self) -> &'static Wire {
        &WIRE
    }

    fn path(&self, _model: &str, _stream: bool) -> String {
        "/messages".into()
    }

    fn decode_request(&self, body: Node<'_>) -> Result<Request, Invalid> {
        request::decode(body)
    }

    fn encode_request(&self, request: &Request, _target: &Capabilities, out: &mut Writer, notes: &mut Notes) {
        request::encode(request, out, notes);
    }

    fn decode_reply(&self, body: Node<'_>) -> Result<Reply, Failure> {
        reply::decode(body)
    }

    fn encode_reply(&self, reply: &Reply, context: &ReplyContext, out: &mut Writer, notes: &mut Notes) {
        reply::encode(reply, context, out, notes);
    }

    fn encode_failure(&self, failure: &Failure, out: &mut Writer) -> u16 {
        error::encode(failure, out)
    }

    fn stream_decoder(&self) -> Box<dyn StreamDecoder> {
        Box::new(stream_in::Decoder)
    }

    fn stream_encoder(&self, context: ReplyContext) -> Box<dyn StreamEncoder> {
        Box::new(stream_out::Encoder::new(context))
    }
}
