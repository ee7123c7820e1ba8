//! Every recorded request, fitted to the vendors' current models, passes the strict simulator or is blocked.

use std::io::{Read, Write};
use std::net::TcpStream;

use interlingua_core::Protocol;
use interlingua_core::adapt::{self, Target};
use interlingua_core::model::Request;
use interlingua_core::notes::NoteKind;
use interlingua_sim::{Options, Simulator};

use super::requests::has_real_path;
use super::{REGISTRY, Tally, exchanges, is_blocked, json};
use crate::recordings::bytes;

#[rustfmt::skip]
const CURRENT: &[&str] = &[
    "gpt-6.3-astra", "gpt-6.2-astra", "gpt-6-astra", "gpt-6.2-sol", "gpt-6.1-sol", "gpt-6.1-terra", "gpt-6-sol", "gpt-6-luna",
    "gpt-5.6-sol", "gpt-5.6-terra", "gpt-5.6-luna",
    "claude-fable-5-2", "claude-fable-5-1", "claude-opus-5-6", "claude-opus-5-5", "claude-sonnet-5-6", "claude-sonnet-5-5",
    "claude-haiku-5-5", "claude-opus-5", "claude-sonnet-5",
    "gemini-helium", "gemini-4-hydrogen", "gemini-4-neon", "gemini-4-carbon", "gemini-3.8-flash", "gemini-3.5-flash-lite",
    "gemini-3.1-pro-preview",
];

/// Most recordings have lost their headers.
const FLAGS: &str = "context-management-2025-06-27,mcp-client-2025-04-04";

/// The models take turns, unless `INTERLINGUA_ALL_MODELS` asks for each request to go to every one.
#[test]
fn every_accepted_request_is_accepted_by_current_models_or_blocked_at_a_real_path() {
    let options = Options { check_signatures: false, record: false, ..Options::default() };
    let simulator = Simulator::start_blocking_with(options).unwrap();
    let all = std::env::var_os("INTERLINGUA_ALL_MODELS").is_some();
    let mut tally = Tally::default();
    for from in Protocol::ALL {
        for (turn, recording) in exchanges(from).iter().filter(|one| one.succeeded()).enumerate() {
            let Some(body) = &recording.request else { continue };
            let request = Request::decode(from, bytes(body)).unwrap();
            for to in Protocol::ALL {
                let models = CURRENT.iter().filter(|id| REGISTRY.model(id).unwrap().vendor == to.vendor());
                let models: Vec<_> = models.collect();
                for model in if all { &models[..] } else { &models[turn % models.len()..][..1] } {
                    let capabilities = REGISTRY.capabilities(model, to, None);
                    let target = Target { protocol: to, model, capabilities: &capabilities, issuer: None };
                    let mut adapted = adapt::adapt(&request, target);
                    let headers = adapt::headers(&mut adapted, target, [("anthropic-beta", FLAGS)], &[]);
                    let sent = adapted.encode(target).into_bytes();
                    let notes = adapted.notes.list();
                    let outcome = if is_blocked(notes) {
                        tally.count("blocked");
                        let (asked, mut blocks) =
                            (json(body.get()), notes.iter().filter(|note| note.kind == NoteKind::Blocked));
                        blocks.try_for_each(|note| has_real_path(note, &asked))
                    } else {
                        post(&simulator, target, &headers, &sent)
                    };
                    match outcome {
                        Err(error)
                            if from == to
                                && let Some((_, why)) =
                                    OWN_FAULTS.iter().find(|(words, _)| error.contains(words)) =>
                        {
                            tally.count(*why)
                        }
                        outcome => tally.trip(
                            &recording.id,
                            to,
                            outcome.map_err(|error| format!("{error:.250} ({from}, {model})")),
                        ),
                    }
                }
            }
        }
    }
    tally.finish("requests to the simulator", &[]);
}

/// What a client writes for its own protocol is passed on, and may be refused with these words.
const OWN_FAULTS: &[(&str, &str)] = &[
    ("not found", HELD),
    ("tool_calls': empty array", LOOKALIKE),
    ("Invalid value: 'openrouter:", LOOKALIKE),
    ("Invalid value: 'file_url'", LOOKALIKE),
    ("image_url': expected object", LOOKALIKE),
    ("'response_format.json_schema.name'", LOOKALIKE),
    ("].id': ", LOOKALIKE),
    ("without its required following item", STRICTER),
    ("contents.parts must not be empty", STRICTER),
    ("was set alongside unsupported fields", STRICTER),
    ("required oneof field 'data'", STRICTER),
];
const HELD: &str = "it names something that the real vendor held";
const LOOKALIKE: &str = "a message, tool or format is in a lookalike server's form";
const STRICTER: &str = "the vendor accepted these very bytes";

fn post(
    simulator: &Simulator,
    target: Target<'_>,
    headers: &[(&str, String)],
    body: &[u8],
) -> Result<(), String> {
    let (codec, length) = (target.protocol.codec(), body.len());
    let (version, (key, scheme), path) =
        (codec.wire().version, codec.wire().key_header, codec.path(target.model, false));
    let headers: String = headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
    let head = format!(
        "POST /{version}{path} HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\n{key}: {scheme}key\r\n{headers}\
         content-type: application/json\r\ncontent-length: {length}\r\n\r\n"
    );
    let (mut connection, mut answer) = (TcpStream::connect(simulator.address()).unwrap(), String::new());
    connection.write_all(&[head.as_bytes(), body].concat()).unwrap();
    connection.read_to_string(&mut answer).unwrap();
    if answer.starts_with("HTTP/1.1 200") {
        return Ok(());
    }
    Err(super::answer::read(target.protocol, &json(answer.split_once("\r\n\r\n").unwrap().1)).unwrap_err())
}
