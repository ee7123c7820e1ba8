//! What a request says reaches every target, or a note at its path says why not.

use std::collections::HashMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD;
use interlingua_core::Protocol;
use interlingua_core::model::Request;
use interlingua_core::notes::{Note, NoteKind};
use serde_json::Value;

use super::conversation::{self, Piece, Said, Speaker};
use super::{Tally, at, equal, exchanges, is_blocked, is_within, json, send, usual_model};
use crate::recordings::bytes;

/// Notes about a setting that the client left out, which has no path.
const ADDED: [&str; 2] = ["limit_added", "cache_mark_added"];

#[test]
fn a_request_that_a_vendor_accepted_is_the_same_on_its_own_protocol() {
    let mut tally = Tally::default();
    for protocol in Protocol::ALL {
        for recording in exchanges(protocol).iter().filter(|one| one.succeeded()) {
            let Some(body) = &recording.request else { continue };
            let request = Request::decode(protocol, bytes(body)).unwrap();
            let sent = send(&request, protocol, &request.model);
            let noted = sent.notes.first().map_or(Ok(()), |note| Err(note.to_string()));
            tally.trip(&recording.id, protocol, noted.and(equal(&json(body.get()), &json(&sent.body))));
        }
    }
    tally.finish(
        "requests on their own protocol",
        &[
            ("llm-anthropic/tools/2", "blank text, which Claude often refuses, is left out"),
            (
                "pydantic-ai/tool-search-cross-provider-capabil-h-preview-anthropic-claude-sonnet-4-5/4",
                "a repeated call id is renamed",
            ),
            (
                "pydantic-ai/tool-search-cross-provider-capabil-h-preview-anthropic-claude-sonnet-4-5/5",
                "a repeated call id is renamed",
            ),
        ],
    );
}

#[test]
fn a_request_reaches_every_other_protocol_whole_or_with_a_note() {
    let mut tally = Tally::default();
    for from in Protocol::ALL {
        for (turn, recording) in exchanges(from).into_iter().enumerate() {
            let Some(body) = &recording.request else { continue };
            let request = match Request::decode(from, bytes(body)) {
                Ok(request) => request,
                Err(invalid) => {
                    assert!(
                        recording.status >= 400 && !invalid.path.is_empty(),
                        "{}: {invalid}",
                        recording.id
                    );
                    tally.count("refused as the vendor refused it");
                    continue;
                }
            };
            let asked = json(body.get());
            let pieces = conversation::request(from, &asked);
            let other = if turn % 2 == 0 { "undescribed" } else { &request.model };
            let others = Protocol::ALL.into_iter().filter(|to| *to != from);
            for (to, model) in others.flat_map(|to| [(to, usual_model(to)), (to, other)]) {
                let sent = send(&request, to, model);
                let mut outcome = sent.notes.iter().try_for_each(|note| has_real_path(note, &asked));
                if let Some(note) = sent.notes.iter().find(|note| note.kind == NoteKind::Blocked) {
                    tally.count(format!("blocked: {}", note.code));
                }
                if !is_blocked(&sent.notes) {
                    let arrived = conversation::request(to, &json(&sent.body));
                    outcome = outcome.and(arrives(&pieces, arrived, &sent.notes));
                }
                tally.trip(&recording.id, to, outcome);
            }
        }
    }
    tally.finish("requests on other protocols", &[]);
}

pub fn has_real_path(note: &Note, asked: &Value) -> Result<(), String> {
    let is_real =
        if note.path.is_empty() { ADDED.contains(&&*note.code) } else { at(asked, &note.path).is_some() };
    if is_real { Ok(()) } else { Err(format!("no such path: {note}")) }
}

fn arrives(asked: &[Piece], arrived: Vec<Piece>, notes: &[Note]) -> Result<(), String> {
    let mut target = Arrived::new(arrived);
    for piece in asked {
        let about = |note: &&Note| is_within(&piece.path, &note.path) || is_within(&note.path, &piece.path);
        let has = |codes: &[&str]| notes.iter().filter(about).any(|note| codes.contains(&&*note.code));
        let is_noted = match &piece.said {
            _ if target.take(piece) => true,
            Said::Text(text) if text.trim().is_empty() => true,
            Said::Text(text) if has(&["role_changed", "result_as_text", "document_as_text"]) => {
                target.mentions(text)
            }
            Said::Text(_) => has(&["metadata_dropped"]),
            Said::Data(data) => has(&["result_as_text"]) && target.mentions(&unwrapped(data)),
            Said::Thought(_) => has(&["reasoning_dropped"]),
            Said::Citation(_) => notes.iter().any(|note| note.code == "citation_dropped" && about(&note)),
            Said::Other(_) => has(&["unsupported_dropped", "block_as_text"]),
            Said::Media(data) if has(&["document_as_text"]) => {
                target.mentions(&String::from_utf8_lossy(&BASE64_STANDARD_NO_PAD.decode(data).unwrap()))
            }
            Said::Tool(_) => {
                has(&["tool_name_aliased", "tool_repeated"])
                    || notes.iter().any(|note| note.code == "tools_narrowed")
            }
            Said::Call { .. } => has(&["arguments_wrapped"]),
            Said::Media(_) | Said::Refusal(_) => false,
        };
        if !is_noted {
            return Err(format!(
                "{} was lost: {:.200}",
                piece.path,
                format!("{:?} {:?}", piece.speaker, piece.said)
            ));
        }
    }
    Ok(())
}

/// What the target was sent. Each piece can be found once, and a speaker's text only in its order.
struct Arrived {
    pieces: Vec<Piece>,
    /// Each speaker's text, and how much of it has been found.
    texts: HashMap<Speaker, (String, usize)>,
}

impl Arrived {
    fn new(pieces: Vec<Piece>) -> Self {
        let mut texts = HashMap::<_, (String, usize)>::new();
        for piece in &pieces {
            match &piece.said {
                Said::Text(text) | Said::Refusal(text) => texts.entry(piece.speaker).or_default().0 += text,
                Said::Data(data) => texts.entry(piece.speaker).or_default().0 += &unwrapped(data),
                _ => {}
            }
        }
        Self { pieces, texts }
    }

    fn mentions(&self, text: &str) -> bool {
        self.texts.values().any(|(all, _)| all.contains(text))
    }

    fn take(&mut self, piece: &Piece) -> bool {
        let (all, found) = self.texts.entry(piece.speaker).or_default();
        let mut read =
            |text: &str| all[*found..].find(text).map(|start| *found += start + text.len()).is_some();
        // A tool in a namespace is sent under both names.
        let is_named = |sent: &str, name: &str| sent == name || sent.ends_with(&format!("__{name}"));
        let is_it = |sent: &Piece| match (&piece.said, &sent.said) {
            (Said::Tool(name), Said::Tool(sent)) => is_named(sent, name),
            (Said::Call { name, arguments }, Said::Call { name: sent, arguments: input }) => {
                is_named(sent, name) && (input == arguments || input["input"] == *arguments)
            }
            (Said::Media(data), Said::Media(sent)) => data == sent,
            (Said::Text(text), Said::Media(sent)) => BASE64_STANDARD_NO_PAD.encode(text) == *sent,
            (Said::Thought(text), Said::Thought(sent)) => sent.contains(text),
            _ => false,
        };
        match &piece.said {
            Said::Text(text) | Said::Refusal(text) if read(text) => true,
            Said::Data(data) => read(&unwrapped(data)),
            Said::Tool(_) => self.pieces.iter().any(is_it),
            _ => self.pieces.iter().position(is_it).map(|place| self.pieces.remove(place)).is_some(),
        }
    }
}

/// A result's object as text, less a member that only wraps it.
fn unwrapped(data: &Value) -> String {
    let only = data.as_object().filter(|members| members.len() == 1);
    let inner = only.and_then(|only| ["output", "result", "error"].iter().find_map(|name| only.get(*name)));
    let said = inner.unwrap_or(data);
    let text = said.as_str().map_or_else(|| said.to_string(), String::from);
    if super::is_vacant(said) { String::new() } else { text }
}
