//! What a reply or a stream says reaches every client, or a note says what did not.

use interlingua_core::Protocol;
use interlingua_core::failure::Failure;
use interlingua_core::json::Writer;
use interlingua_core::translate::Translated;
use serde_json::{Value, json};

use super::answer::{self, Answer, End};
use super::fold::{fold, frames, grammar};
use super::{Tally, equal, exchanges, json, reply, stream};

#[test]
fn a_reply_reaches_every_protocol_whole_or_with_a_note() {
    let mut tally = Tally::default();
    for from in Protocol::ALL {
        for recording in exchanges(from).iter().filter(|one| one.status < 400) {
            let Some(body) = &recording.response else { continue };
            let original = json(body.get());
            let said = answer::read(from, &original);
            for to in Protocol::ALL {
                let translated = reply(from, to, body.get());
                let given = json(&translated.body);
                let outcome = match &said {
                    _ if from == to => equal(&original, &given),
                    said => arrives(said, &answer::read(to, &given), &translated),
                };
                tally.trip(&recording.id, to, outcome);
            }
        }
    }
    tally.finish("replies", &[]);
}

#[test]
fn p25_a_stream_reaches_every_protocol_in_its_grammar_whole_or_with_a_note() {
    let mut tally = Tally::default();
    for from in Protocol::ALL {
        for recording in exchanges(from).iter().filter(|one| one.status < 400) {
            let Some(body) = &recording.stream else { continue };
            let original = frames(body);
            let said = answer::read(from, &fold(from, &original));
            for to in Protocol::ALL {
                let translated = stream(from, to, body);
                let given = frames(&translated.body);
                let outcome = match &said {
                    Ok(_) if from == to => equal(&events(&original), &events(&given)),
                    said => arrives(said, &answer::read(to, &fold(to, &given)), &translated).and_then(|()| {
                        if translated.failure.is_some() { Ok(()) } else { grammar(to, &given) }
                    }),
                };
                tally.trip(&recording.id, to, outcome);
            }
        }
    }
    let differs = "the deltas differ from the finished item; the client gets the deltas";
    let ids = [
        "braintrust-js/flue-v0-8-latest-2/1",
        "maruel-genai/openairesponses-scoreboard-gpt-5-6-sol-thinking-genstream-maxtokens/1",
        "vercel-ai/openai-shell-container-1-stream/1",
    ];
    tally.finish("streams", &ids.map(|id| (id, differs)));
}

/// A stream's events. The sentinel is added where a server left it out.
fn events(frames: &[(String, Value)]) -> Value {
    frames.iter().filter(|(_, data)| data != "[DONE]").map(|frame| json!(frame)).collect()
}

#[test]
fn an_error_reaches_every_protocol_in_its_shape_with_its_message() {
    let mut tally = Tally::default();
    for from in Protocol::ALL {
        for recording in exchanges(from).iter().filter(|one| one.status >= 400) {
            let Some(body) = &recording.response else { continue };
            let original = json(body.get());
            let message = answer::read(from, &original).unwrap_err();
            let failure = Failure::from_upstream(from, recording.status, body.get().to_owned().into());
            for to in Protocol::ALL {
                let mut out = Writer::default();
                let status = to.codec().encode_failure(&failure, &mut out);
                let is_told = |body: &[u8]| match answer::read(to, &json(body)) {
                    Err(told) if told.contains(message.trim()) && status >= 400 => Ok(()),
                    told => Err(format!("{message:.150} became {status} {told:?}")),
                };
                let offline = reply(from, to, body.get());
                let same = if from == to { equal(&original, &json(&offline.body)) } else { Ok(()) };
                tally.trip(
                    &recording.id,
                    to,
                    is_told(&out.into_bytes()).and(is_told(&offline.body)).and(same),
                );
            }
        }
    }
    tally.finish("errors", &[]);
}

fn arrives(
    said: &Result<Answer, String>,
    given: &Result<Answer, String>,
    translated: &Translated,
) -> Result<(), String> {
    let (said, given) = match (said, given) {
        (Ok(said), Ok(given)) => (said, given),
        (Err(message), Err(told)) if told.contains(message) => return Ok(()),
        (Ok(Answer { end: End::Failed, .. }), Err(_)) => return Ok(()),
        _ => return Err(format!("{:.150} became {given:?}", format!("{said:?}"))),
    };
    let has = |code: &str, what: &str| {
        translated.notes.iter().any(|note| note.code == code && note.message.contains(what))
    };
    let check = |what: &str, holds: bool, pick: fn(&Answer) -> String| {
        if holds { Ok(()) } else { crate::codecs::same(what, &pick(said), &pick(given)) }
    };
    check("text", false, |answer| answer.text.clone())?;
    check("thoughts", false, |answer| answer.thoughts.clone())?;
    let lost_call = has("reply_content_dropped", "a tool call") && said.end == End::Length;
    let is_wrapped = |one: &Value, other: &Value| other["input"] == *one && has("arguments_wrapped", "");
    let mut calls = said.calls.iter().zip(&given.calls);
    let same_calls = said.calls.len() == given.calls.len()
        && calls.all(|(one, other)| one == other || one.0 == other.0 && is_wrapped(&one.1, &other.1));
    check("calls", same_calls || lost_call, |answer| format!("{:?}", answer.calls))?;
    let lost_media =
        ["image", "audio", "video", "document"].iter().any(|kind| has("reply_content_dropped", kind));
    check("media", lost_media, |answer| answer.media.join(" "))?;
    let lost = said.citations.difference(&given.citations);
    let cited = lost.into_iter().all(|address| {
        address.is_empty()
            && (has("citation_dropped", "") || has("reply_field_dropped", "") || !given.citations.is_empty())
    });
    check("citations", cited, |answer| format!("{:?}", answer.citations))?;
    check(
        "others",
        said.others.iter().all(|tag| has("reply_content_dropped", tag) || has("record_sealed", tag)),
        |answer| answer.others.join(" "),
    )?;
    let is_unfinished = said.end == End::Unfinished && given.end == End::Length && has("ending_changed", "");
    check("ending", is_unfinished, |answer| format!("{:?}", answer.end))?;
    check("tokens", false, |answer| format!("{:?}", answer.tokens))
}
