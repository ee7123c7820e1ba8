//! The rows for a stream's events.

use serde_json::Value;

use super::difference::{is_vacant, member};
use super::replies::context;
use super::requests::{call, reasoning, text};
use super::{Form, Row};
use crate::Protocol;
use crate::failure::{ErrorClass, Failure};
use crate::model::{Content, Head, Usage};
use crate::notes::Notes;
use crate::stream::{Event, Frames};

pub(super) fn rows() -> Vec<Row> {
    let start = || vec![Event::Start(Head::default(), Usage::default())];
    let block = |content: Content| Event::of_block(content).collect::<Vec<_>>();
    let begun = [start(), block(text())].concat();
    let end = Event::End(Default::default(), Some(Usage { input: 1, output: 1, ..Usage::default() }));
    let row = |feature, before: &[Event], events: Option<&[Event]>| {
        Row::new("Stream events", feature, |protocol| form(protocol, before, events))
    };
    vec![
        row("Opening", &[], Some(&start())),
        row("Streamed text", &start(), Some(&block(text()))),
        row("Streamed reasoning", &start(), Some(&block(reasoning(None)))),
        row("Streamed tool call", &start(), Some(&block(call()))),
        row("Ending", &begun, Some(&[end])),
        row("Failure", &begun, None),
    ]
}

/// What `events` write after `before`, or else what a failure does.
fn form(protocol: Protocol, before: &[Event], events: Option<&[Event]>) -> Form {
    let (mut out, mut notes) = (Frames::default(), Notes::default());
    let mut encoder = protocol.codec().stream_encoder(context());
    before.iter().for_each(|event| encoder.event(event, &mut out, &mut notes));
    let earlier = describe(&out.take());
    match events {
        Some(events) => events.iter().for_each(|event| encoder.event(event, &mut out, &mut notes)),
        None => encoder.fail(&Failure::new(ErrorClass::ServerError, "MESSAGE"), &mut out),
    }
    let mut parts: Vec<String> = Vec::new();
    for (part, is_event) in describe(&out.take()) {
        if !parts.contains(&part) && (is_event || earlier.iter().all(|(seen, _)| *seen != part)) {
            parts.push(part);
        }
    }
    Form { parts, notes: Vec::new() }
}

/// The name of each event, or the fields of one that has no name, each with whether it is a name.
fn describe(stream: &[u8]) -> Vec<(String, bool)> {
    let mut parts = Vec::new();
    for frame in String::from_utf8_lossy(stream).split("\n\n") {
        let line = |label| frame.lines().find_map(|line| line.strip_prefix(label));
        let Some(data) = line("data: ") else { continue };
        match (line("event: "), serde_json::from_str::<Value>(data)) {
            (_, Err(_)) => parts.push((data.into(), true)),
            (Some(name), Ok(event)) => match event["delta"]["type"].as_str() {
                Some(kind) => parts.push((format!("{name} ({kind})"), true)),
                None => parts.push((name.into(), true)),
            },
            (None, Ok(event)) => fields("", &event, &mut parts),
        }
    }
    parts
}

/// The innermost members that say something, but for the ids and indexes that every chunk repeats.
fn fields(path: &str, value: &Value, parts: &mut Vec<(String, bool)>) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| fields(&format!("{path}[]"), item, parts)),
        Value::Object(members) if path.is_empty() || path.contains('[') && path.matches('.').count() < 3 => {
            members.iter().for_each(|(key, value)| fields(&member(path, key), value, parts));
        }
        _ if is_vacant(value) || !value.is_object() && !path.contains('.') => {}
        _ => parts.push((path.into(), false)),
    }
}
