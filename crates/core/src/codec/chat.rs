//! OpenAI Chat Completions, and the many servers that imitate it.

mod cache;
mod call;
mod citation;
mod fragments;
mod message;
mod part;
mod reasoning;
mod reply;
mod request;
mod settings;
mod stream_in;
mod stream_out;
mod tool;
mod usage;

use super::{Codec, ReplyContext, StreamDecoder, StreamEncoder, Wire, openai_error};
use crate::Protocol;
use crate::failure::Failure;
use crate::json::{Invalid, Json, Node, Writer};
use crate::model::{Reply, Request};
use crate::notes::Notes;
use crate::registry::Capabilities;

const PROTOCOL: Protocol = Protocol::Chat;

const WIRE: Wire = Wire {
    version: "v1",
    key_header: ("authorization", "Bearer "),
    passed_headers: &["openai-beta"],
    default_headers: &[],
    object_arguments: false,
    sentinel: "data: [DONE]\n\n",
};

/// The scope of extras that record which of two spellings a client chose for something that the model holds.
const SPELLING: &str = "spelling";

/// What the encoding of a request goes by.
#[derive(Clone, Copy)]
struct Dialect<'a> {
    target: &'a Capabilities,
    /// The client speaks this protocol too, so fields that only some servers know were its own choice.
    as_written: bool,
    /// The client declared `functions`, the forerunner of `tools`.
    legacy_functions: bool,
}

pub(super) struct Chat;

impl Codec for Chat {
    fn wire(&self) -> &'static Wire {
        &WIRE
    }

    fn path(&self, _model: &str, _stream: bool) -> String {
        "/chat/completions".into()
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
        reply::encode(reply, context, out, notes);
    }

    fn encode_failure(&self, failure: &Failure, out: &mut Writer) -> u16 {
        openai_error::encode(PROTOCOL, failure, out)
    }

    fn stream_decoder(&self) -> Box<dyn StreamDecoder> {
        Box::<stream_in::Decoder>::default()
    }

    fn stream_encoder(&self, context: ReplyContext) -> Box<dyn StreamEncoder> {
        Box::new(stream_out::Encoder::new(context))
    }

    /// Replies repeat nothing, but a client that declared `functions` looks for its call in `function_call`.
    fn echo(&self, request: Node<'_>) -> Option<Json> {
        let functions = |out: &mut Writer| out.object(|out| out.member("functions").array(|_| {}));
        tool::has_legacy_functions(request).then(|| Json::build(functions))
    }
}
