//! Seeded properties of translation, on the recordings and on made-up conversations.

mod pitfalls;
mod prefix;

use bytes::Bytes;
use fastrand::Rng;
use interlingua_core::Protocol;
use interlingua_core::json::Document;
use interlingua_core::model::Request;
use interlingua_core::translate;
use serde_json::{Value, json};

use crate::codecs::{context, decode_stream, encode_reply, fold as fold_events};
use crate::matrix::fold::{fold, frames};
use crate::matrix::{Tally, answer, equal, exchanges, json, reply, send, stream, usual_model, word};

/// The streams of a protocol that succeeded, shortest first.
fn streams(protocol: Protocol) -> Vec<(String, String)> {
    let succeeded = exchanges(protocol).into_iter().filter(|one| one.succeeded());
    let mut all: Vec<_> = succeeded.filter_map(|one| Some((one.id, one.stream?))).collect();
    all.sort_by_key(|(_, body)| body.len());
    all
}

fn any<T: Copy>(all: &[T], rng: &mut Rng) -> T {
    all[rng.usize(..all.len())]
}

#[test]
fn p26_a_stream_split_at_any_byte_gives_the_same_events_and_the_same_output() {
    let mut rng = Rng::with_seed(26);
    for from in Protocol::ALL {
        for (rank, (id, body)) in streams(from).iter().filter(|(_, body)| body.len() < 20_000).enumerate() {
            let plain = body.replace("\r\n", "\n");
            let events = decode_stream(from, [plain.clone().into()]).unwrap();
            let to = any(&Protocol::ALL, &mut rng);
            let whole = [from, to].map(|to| stream(from, to, &plain));
            let variants = [plain.replace('\n', "\r\n"), plain.trim_end().to_owned(), plain];
            for (number, body) in variants.map(Bytes::from).into_iter().enumerate() {
                // Reads of one byte split it at every offset at once. The shortest is also cut in two at each.
                let longest = if (rank + number) % 3 == 0 { 1 } else { 200 };
                let mut rest = body.clone();
                let next =
                    || (!rest.is_empty()).then(|| rest.split_to(rng.usize(1..=longest).min(rest.len())));
                let halves =
                    (0..body.len()).filter(|_| rank == 0).map(|at| vec![body.slice(..at), body.slice(at..)]);
                for reads in halves.chain([std::iter::from_fn(next).collect()]) {
                    assert!(decode_stream(from, reads.clone()).unwrap() == events, "{id}");
                    for (to, whole) in [from, to].into_iter().zip(&whole) {
                        let split = translate::stream(from, to, reads.clone(), &context());
                        assert!(split.body == whole.body && split.notes == whole.notes, "{id} to {to}");
                    }
                }
            }
        }
    }
}

#[test]
fn p25_the_fold_of_a_stream_equals_the_unstreamed_reply_on_all_pairs() {
    let mut tally = Tally::default();
    for from in Protocol::ALL {
        for (id, body) in streams(from).iter().filter(|(_, body)| body.len() < 60_000) {
            let unstreamed =
                encode_reply(from, &fold_events(&decode_stream(from, [body.clone().into()]).unwrap()));
            for to in Protocol::ALL.into_iter().filter(|to| *to != from) {
                let streamed = answer::read(to, &fold(to, &frames(stream(from, to, body).body)));
                let whole =
                    answer::read(to, &json(reply(from, to, str::from_utf8(&unstreamed).unwrap()).body));
                // A call that the limit cut has already been streamed in part, and no object can hold it.
                let [streamed, whole] = [streamed, whole].map(|mut answer| {
                    let is_cut = |answer: &&mut answer::Answer| answer.end == answer::End::Length;
                    answer
                        .iter_mut()
                        .filter(is_cut)
                        .for_each(|cut| cut.calls.retain(|call| call.1.is_object()));
                    format!("{answer:?}")
                });
                tally.trip(id, to, crate::codecs::same("the fold", &streamed, &whole));
            }
        }
    }
    tally.finish("folds", &[]);
}

/// Whether an event says why the model stopped.
fn is_ending(event: &Value) -> bool {
    let reasons = [
        &event["choices"][0]["finish_reason"],
        &event["delta"]["stop_reason"],
        &event["message"]["stop_reason"],
        &event["candidates"][0]["finishReason"],
        &event["promptFeedback"]["blockReason"],
    ];
    let tags = ["response.completed", "response.incomplete", "interaction.completed"];
    event == "[DONE]"
        || reasons.iter().any(|reason| !crate::matrix::is_vacant(reason))
        || tags.iter().any(|tag| event["type"] == *tag || event["event_type"] == *tag)
}

#[test]
fn p27_every_cut_of_a_stream_before_its_ending_is_a_failure_that_the_client_sees() {
    let mut rng = Rng::with_seed(27);
    for from in Protocol::ALL {
        for (rank, (id, body)) in streams(from).iter().filter(|(_, body)| body.len() < 8_000).enumerate() {
            let mut lines = body.split_inclusive('\n');
            let before = |line: &&str| !frames(line).iter().any(|(_, event)| is_ending(event));
            let mut cuts = vec![0];
            lines.clone().take_while(before).for_each(|line| cuts.push(cuts.last().unwrap() + line.len()));
            let ending = cuts.last().unwrap() + lines.nth(cuts.len() - 1).unwrap().trim_end().len();
            cuts.extend([ending - 1, rng.usize(..ending)]);
            for cut in if rank == 0 { (0..ending).collect() } else { cuts } {
                let to = any(&Protocol::ALL, &mut rng);
                let translated =
                    translate::stream(from, to, [body.as_bytes()[..cut].to_vec().into()], &context());
                let seen = answer::read(to, &fold(to, &frames(&translated.body)));
                assert!(translated.failure.is_some() && seen.is_err(), "{id} cut at {cut} to {to}");
            }
        }
    }
}

/// Changes, repeats or removes one value somewhere inside.
fn mutate(value: &mut Value, rng: &mut Rng) {
    let odd = json!([null, true, -1, 0.5, u64::MAX, "", " ", "語\u{0}", "data:,", [], [null], [[]], {}, {"type": "text"}]);
    let descends = rng.u8(..8) > 0;
    match value {
        Value::Array(items) if !items.is_empty() => {
            let at = rng.usize(..items.len());
            match rng.u8(..3) {
                _ if descends => mutate(&mut items[at], rng),
                0 => drop(items.remove(at)),
                1 => items.push(items[at].clone()),
                _ => items.reverse(),
            }
        }
        Value::Object(members) if !members.is_empty() && rng.u8(..20) > 0 => {
            let name = members.keys().nth(rng.usize(..members.len())).unwrap().clone();
            if descends { mutate(&mut members[&name], rng) } else { drop(members.shift_remove(&name)) }
        }
        Value::Number(_) if descends => {
            *value = any(&[0, 1, 7, u32::MAX.into(), i64::MAX as u64], rng).into()
        }
        Value::String(_) if rng.bool() => {
            *value = word(value).chars().take(rng.usize(..12)).collect::<String>().into()
        }
        _ => *value = odd[rng.usize(..14)].clone(),
    }
}

#[test]
fn a_mutated_recording_gives_an_error_or_valid_json_and_never_a_panic() {
    let rounds = std::env::var("INTERLINGUA_MUTATIONS").map_or(2, |rounds| rounds.parse().unwrap());
    let mut rng = Rng::with_seed(1);
    let mutated = |text: &str, rng: &mut Rng| {
        let mut value = json(text);
        (0..rng.usize(1..4)).for_each(|_| mutate(&mut value, rng));
        Bytes::from(value.to_string())
    };
    for from in Protocol::ALL {
        for recording in exchanges(from).iter().flat_map(|one| std::iter::repeat_n(one, rounds)) {
            let to = any(&Protocol::ALL, &mut rng);
            if let Some(body) = recording.request.as_ref().filter(|body| body.get().len() < 20_000)
                && let Ok(request) = Request::decode(from, mutated(body.get(), &mut rng))
            {
                json(send(&request, to, usual_model(to)).body);
            }
            if let Some(body) = recording.response.as_ref().filter(|body| body.get().len() < 20_000) {
                let body = Document::parse(mutated(body.get(), &mut rng)).unwrap();
                json(translate::reply(from, to, &body, &context()).body);
            }
            if let Some(body) = recording.stream.as_ref().filter(|body| body.len() < 20_000) {
                let mut events: Value = frames(body).into_iter().map(|(_, event)| event).collect();
                (0..3).for_each(|_| mutate(&mut events, &mut rng));
                let body: String =
                    crate::matrix::list(&events).iter().map(|event| format!("data: {event}\n\n")).collect();
                let translated = stream(from, to, &body);
                let is_json = |(_, event): &(String, Value)| event.is_object() || event == "[DONE]";
                assert!(from == to || frames(&translated.body).iter().all(is_json), "{}", recording.id);
            }
        }
    }
}

#[test]
fn p27_a_chat_stream_is_the_same_without_its_sentinel() {
    for (id, body) in streams(Protocol::Chat).iter().filter(|(_, body)| body.len() < 20_000) {
        let Some((before, _)) =
            body.rsplit_once("data: [DONE]").filter(|_| body.contains("\"finish_reason\":\""))
        else {
            continue;
        };
        for to in [Protocol::Chat, Protocol::Messages] {
            let [with, without] =
                [&**body, before].map(|body| json!(frames(stream(Protocol::Chat, to, body).body)));
            assert_eq!(equal(&with, &without), Ok(()), "{id} to {to}");
        }
    }
}
