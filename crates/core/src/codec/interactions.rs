//! Gemini Interactions, in the schema that is made of steps.

mod annotation;
mod content;
mod error;
mod reply;
mod request;
mod settings;
mod step;
mod stream_in;
mod stream_out;
mod tool;
mod usage;

use super::{Codec, ReplyContext, StreamDecoder, StreamEncoder, Wire};
use crate::Protocol;
use crate::failure::Failure;
use crate::json::{Invalid, Node, Writer};
use crate::model::{Reply, Request};
use crate::notes::Notes;
use crate::registry::Capabilities;

const PROTOCOL: Protocol = Protocol::Interactions;

const WIRE: Wire = Wire {
    // Model aliases and `system_input` are missing from `v1`.
    version: "v1beta",
    key_header: ("x-goog-api-key", ""),
    passed_headers: &["api-revision"],
    default_headers: &[],
    object_arguments: true,
    sentinel: "event: done\ndata: [DONE]\n\n",
};

pub(super) struct Interactions;

impl Codec for Interactions {
    fn wire(&self) -> &'static Wire {
        &WIRE
    }

    fn path(&self, _model: &str, _stream: bool) -> String {
        "/interactions".into()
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
        Box::<stream_in::Decoder>::default()
    }

    fn stream_encoder(&self, context: ReplyContext) -> Box<dyn StreamEncoder> {
        Box::new(stream_out::Encoder::new(context))
    }

    fn aborts_on_failure(&self) -> bool {
        true
    }
}
