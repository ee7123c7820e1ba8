//! Gemini generateContent.

mod ending;
mod error;
mod grounding;
mod media;
mod part;
mod partial_call;
mod reply_in;
mod reply_out;
mod request;
mod result;
mod schema;
mod settings;
mod tool;
mod usage;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::{Codec, ReplyContext, StreamDecoder, StreamEncoder, Wire};
use crate::Protocol;
use crate::failure::Failure;
use crate::json::{Invalid, Node, Writer};
use crate::model::{CacheMark, Reply, Request};
use crate::notes::Notes;
use crate::registry::Capabilities;

const PROTOCOL: Protocol = Protocol::GenerateContent;

const WIRE: Wire = Wire {
    // The `-latest` aliases and preview features exist only in this version.
    version: "v1beta",
    key_header: ("x-goog-api-key", ""),
    passed_headers: &[],
    default_headers: &[],
    object_arguments: true,
    sentinel: "",
};

/// What is escaped in a model's name, so that it stays within its path segment.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

pub(super) struct GenerateContent;

impl Codec for GenerateContent {
    fn wire(&self) -> &'static Wire {
        &WIRE
    }

    fn path(&self, model: &str, stream: bool) -> String {
        let method = if stream { "streamGenerateContent?alt=sse" } else { "generateContent" };
        format!("/models/{}:{method}", utf8_percent_encode(bare_model(model), ESCAPED))
    }

    fn decode_request(&self, body: Node<'_>) -> Result<Request, Invalid> {
        request::decode(body.any_case())
    }

    fn encode_request(&self, request: &Request, _target: &Capabilities, out: &mut Writer, notes: &mut Notes) {
        request::encode(request, out, notes);
    }

    fn decode_reply(&self, body: Node<'_>) -> Result<Reply, Failure> {
        reply_in::decode(body)
    }

    fn encode_reply(&self, reply: &Reply, context: &ReplyContext, out: &mut Writer, notes: &mut Notes) {
        reply_out::encode(reply, context, out, notes);
    }

    fn encode_failure(&self, failure: &Failure, out: &mut Writer) -> u16 {
        error::encode(failure, out)
    }

    fn stream_decoder(&self) -> Box<dyn StreamDecoder> {
        Box::new(reply_in::Decoder::default())
    }

    fn stream_encoder(&self, context: ReplyContext) -> Box<dyn StreamEncoder> {
        Box::new(reply_out::Encoder::new(context))
    }
}

fn bare_model(name: &str) -> &str {
    name.strip_prefix("models/").unwrap_or(name)
}

/// The elements of a list. Google takes a lone value as a list of one.
fn repeated(node: Node<'_>) -> impl Iterator<Item = Node<'_>> + Clone {
    let is_list = node.is_array();
    node.children().take_while(move |_| is_list).chain((!is_list).then_some(node))
}

/// An enum's value in upper case. Clients made for gRPC use numbers, which `numbered` names from 1.
fn enum_name(node: Node<'_>, numbered: &[&str]) -> Result<String, Invalid> {
    match node.u64() {
        Ok(0) => Ok("UNSPECIFIED".into()),
        Ok(number) => Ok(numbered.get(number as usize - 1).map_or(number.to_string(), |name| (*name).into())),
        Err(_) => Ok(node.str()?.to_ascii_uppercase()),
    }
}

fn note_cache_mark(mark: Option<&CacheMark>, notes: &mut Notes) {
    if let Some(mark) = mark {
        notes.dropped("cache_mark_dropped", mark.at, "the target caches by itself and takes no markers");
    }
}
