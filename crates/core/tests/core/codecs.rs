//! Each codec against itself, on the recordings: what it writes from the neutral model alone reads back the same.

use bytes::Bytes;
use interlingua_core::Protocol;
use interlingua_core::codec::ReplyContext;
use interlingua_core::failure::Failure;
use interlingua_core::json::{Document, Writer};
use interlingua_core::model::{Content, Reason, Reply, Request};
use interlingua_core::notes::Notes;
use interlingua_core::registry::Capabilities;
use interlingua_core::stream::{Event, Frames, Inlet};
use serde_json::Value;

use crate::recordings::{self, Recording, bytes};

pub fn encode_request(protocol: Protocol, request: &Request) -> Bytes {
    let mut out = Writer::default();
    let target =
        Capabilities { reasoning_field: Some("reasoning_content".into()), ..Capabilities::default() };
    protocol.codec().encode_request(request, &target, &mut out, &mut Notes::default());
    out.into_bytes()
}

pub fn context() -> ReplyContext {
    ReplyContext { id: "a1b2c3".into(), created: 1, model: "m".into(), stream_usage: true, echo: None }
}

pub fn decode_reply(protocol: Protocol, body: Bytes) -> Result<Reply, Failure> {
    Reply::decode(protocol, Document::parse(body)?.root())
}

pub fn encode_reply(protocol: Protocol, reply: &Reply) -> Bytes {
    let mut out = Writer::default();
    protocol.codec().encode_reply(reply, &context(), &mut out, &mut Notes::default());
    out.into_bytes()
}

pub fn decode_stream(
    protocol: Protocol,
    reads: impl IntoIterator<Item = Bytes>,
) -> Result<Vec<Event>, Failure> {
    let mut inlet = Inlet::new(protocol);
    for read in reads {
        inlet.feed(read);
        while inlet.next_frame()?.is_some() {}
    }
    inlet.feed_end();
    while inlet.next_frame()?.is_some() {}
    inlet.finish()?;
    Ok(inlet.events().collect())
}

pub fn encode_stream(protocol: Protocol, events: &[Event]) -> Bytes {
    let (mut encoder, mut out) = (protocol.codec().stream_encoder(context()), Frames::default());
    events.iter().for_each(|event| encoder.event(event, &mut out, &mut Notes::default()));
    out.take()
}

pub fn fold(events: &[Event]) -> Reply {
    let mut reply = Reply::default();
    events.iter().for_each(|event| reply.fold(event));
    reply
}

/// What a reply says, less the ways of saying it.
pub fn gist(reply: &Reply) -> String {
    let (mut text, mut thoughts, mut rest) = (String::new(), String::new(), Vec::new());
    for block in &reply.blocks {
        match &block.content {
            Content::Text { text: more, citations } => {
                text += &more.to_str();
                rest.extend(citations.iter().filter_map(|citation| Some(citation.url.as_ref()?.to_string())));
            }
            Content::Reasoning(reasoning) => {
                thoughts.extend(reasoning.text.to_str().split_whitespace());
                rest.extend(reasoning.state.iter().map(|state| state.value.to_string()));
            }
            Content::Call(call) => {
                let arguments = call.arguments.to_object().map(|object| object.compact());
                rest.push(format!("{}({arguments:?})", call.name));
            }
            other => rest.push(other.describe()),
        }
    }
    rest.sort();
    let usage = reply.usage.unwrap_or_default();
    let tokens = [usage.input, usage.cache_read, usage.total_cache_writes(), usage.output, usage.reasoning];
    format!("{text:?} {thoughts:?} {rest:?} {:?} {tokens:?}", reply.ending.reason)
}

/// Runs `check` on each accepted exchange, and reports all that fail at once.
fn each(protocol: Protocol, check: impl Fn(&Recording) -> Result<(), String>) {
    let all = recordings::load(protocol);
    let accepted = all.iter().filter(|recording| recording.generates() && recording.succeeded());
    let faults: Vec<_> =
        accepted.filter_map(|one| Some(format!("{}: {}", one.id, check(one).err()?))).collect();
    assert!(
        faults.is_empty(),
        "{} faults, such as:\n{}",
        faults.len(),
        faults[..faults.len().min(8)].join("\n")
    );
}

pub fn same(what: &str, left: &str, right: &str) -> Result<(), String> {
    let common = left.chars().zip(right.chars()).take_while(|(a, b)| a == b).count();
    let around = |text: &str| text.chars().skip(common.saturating_sub(100)).take(220).collect::<String>();
    if left == right { Ok(()) } else { Err(format!("{what}\n    {}\n    {}", around(left), around(right))) }
}

/// A request with every value written out in full, where key order does not count.
fn sorted(body: &[u8]) -> String {
    let mut value: Value = serde_json::from_slice(body).unwrap();
    value.as_object_mut().unwrap().retain(|_, member| !member.is_null());
    value.sort_all_objects();
    value.to_string()
}

fn requests_survive(protocol: Protocol) {
    each(protocol, |recording| {
        let Some(body) = recording.request.as_deref().map(bytes) else { return Ok(()) };
        let mut request = Request::decode(protocol, body.clone()).map_err(|invalid| invalid.to_string())?;
        same("as it came", &sorted(&body), &sorted(&encode_request(protocol, &request)))?;

        request.all_turns_mut().for_each(|turn| _ = turn.edit());
        request.tools.iter_mut().for_each(|tools| _ = tools.edit());
        request.settings.edit();
        let rewritten = encode_request(protocol, &request);
        let again =
            Request::decode(protocol, rewritten).map_err(|invalid| format!("rewritten: {invalid}"))?;
        same("rewritten", &meaning(&request), &meaning(&again))
    });
}

/// A request's content, less places, extras and ways of saying nothing.
fn meaning(request: &Request) -> String {
    let mut lines = Vec::new();
    for turn in request.all_turns() {
        for block in turn.blocks.iter().flat_map(|block| block.with_nested()) {
            let said = match &block.content {
                Content::Text { text, .. } if text.is_empty() => continue,
                // Nothing but an item id, which means something only to a vendor that stored the item.
                Content::Reasoning(reasoning) if *reasoning == Default::default() => continue,
                Content::Result(result) => format!("result {} {}", result.call_id, result.is_error),
                content => format!("{content:?}"),
            };
            lines.push(format!("{:?} {said} {:?}", turn.role, block.cache.map(|mark| mark.lifetime)));
        }
    }
    for tool in request.tools() {
        lines.push(format!("{:?}", tool.kind).replace("strict: Some(false)", "strict: None"));
    }
    let mut settings = (*request.settings).clone();
    settings.parallel_calls.take_if(|parallel| parallel.value);
    settings.extras.0.retain(|extra| extra.weight != interlingua_core::model::Weight::Bookkeeping);
    settings.extras.0.sort_by_key(|extra| (extra.scope, extra.key.to_string()));
    lines.push(format!("{settings:?}"));
    let text = lines.join("\n");
    let mut pieces = text.split("At(");
    let first = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(first, |text, piece| text + piece.trim_start_matches(|digit: char| digit.is_ascii_digit()))
}

fn replies_survive(protocol: Protocol) {
    each(protocol, |recording| {
        let reply = match (&recording.response, &recording.stream) {
            (Some(body), _) => decode_reply(protocol, bytes(body)),
            (_, Some(stream)) => decode_stream(protocol, [stream.clone().into()]).map(|events| fold(&events)),
            _ => return Ok(()),
        };
        let reply = reply.map_err(|failure| failure.message)?;
        // Only the upstream's own words can say these.
        if matches!(reply.ending.reason, Reason::Failed(_) | Reason::Unknown) {
            return Ok(());
        }
        let unstreamed =
            decode_reply(protocol, encode_reply(protocol, &reply)).map_err(|error| error.message)?;
        same("unstreamed", &gist(&reply), &gist(&unstreamed))?;
        let stream = encode_stream(protocol, &reply.events().collect::<Vec<_>>());
        let streamed = decode_stream(protocol, [stream]).map_err(|error| error.message)?;
        same("streamed", &gist(&reply), &gist(&fold(&streamed)))
    });
}

macro_rules! for_each_protocol {
    ($($module:ident: $protocol:ident),*) => {$(
        mod $module {
            #[test]
            fn recorded_requests_survive() {
                super::requests_survive(super::Protocol::$protocol);
            }

            #[test]
            fn recorded_replies_survive() {
                super::replies_survive(super::Protocol::$protocol);
            }
        }
    )*};
}

for_each_protocol!(
    chat: Chat, responses: Responses, messages: Messages, generate_content: GenerateContent, interactions: Interactions
);
