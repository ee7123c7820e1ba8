//! OpenAI Responses.

mod choice;
pub(crate) mod compaction;
mod id;
mod input_in;
mod input_out;
mod item;
mod output;
mod part;
mod reply;
mod request;
mod stream_in;
mod stream_out;
mod tool;

use super::{Codec, ReplyContext, StreamDecoder, StreamEncoder, Wire, openai_error};
use crate::Protocol;
use crate::failure::Failure;
use crate::json::{Invalid, Json, Node, Writer};
use crate::model::{Reply, Request};
use crate::notes::Notes;
use crate::registry::Capabilities;

const PROTOCOL: Protocol = Protocol::Responses;

const WIRE: Wire = Wire {
    version: "v1",
    key_header: ("authorization", "Bearer "),
    passed_headers: &["openai-beta"],
    default_headers: &[],
    object_arguments: false,
    sentinel: "",
};

/// What stands between texts that the protocol holds apart and the model holds as one, or the reverse.
const PARAGRAPH: &str = "\n\n";

pub(super) struct Responses;

impl Codec for Responses {
    fn wire(&self) -> &'static Wire {
        &WIRE
    }

    fn path(&self, _model: &str, _stream: bool) -> String {
        "/responses".into()
    }

    fn decode_request(&self, body: Node<'_>) -> Result<Request, Invalid> {
        request::decode(body)
    }

    fn encode_request(&self, request: &Request, target: &Capabilities, out: &mut Writer, notes: &mut Notes) {
        request::encode(request, target, out, notes);
    }

    fn decode_reply(&self, body: Node<'_>) -> Result<Reply, Failure> {
        reply::decode(body)
    }

    fn encode_reply(&self, reply: &Reply, context: &ReplyContext, out: &mut Writer, notes: &mut Notes) {
        output::encode(reply, context, out, notes);
    }

    fn encode_failure(&self, failure: &Failure, out: &mut Writer) -> u16 {
        openai_error::encode(PROTOCOL, failure, out)
    }

    fn stream_decoder(&self) -> Box<dyn StreamDecoder> {
        Box::new(stream_in::Decoder::default())
    }

    fn stream_encoder(&self, context: ReplyContext) -> Box<dyn StreamEncoder> {
        Box::new(stream_out::Encoder::new(context))
    }

    fn echo(&self, request: Node<'_>) -> Option<Json> {
        Some(output::echo(request))
    }
}
