//! Every recording goes to every protocol, and is judged by readers that share no code with the codecs.

pub mod answer;
mod codes;
pub mod conversation;
pub mod fold;
mod replies;
mod requests;
mod silence;
mod simulator;

use std::collections::BTreeMap;
use std::sync::LazyLock;

use interlingua_core::Protocol;
use interlingua_core::adapt::Target;
use interlingua_core::json::Document;
use interlingua_core::model::Request;
use interlingua_core::notes::{Note, NoteKind};
use interlingua_core::registry::Registry;
use interlingua_core::translate::{self, Translated};
use serde_json::Value;

use crate::codecs::context;
use crate::recordings::{self, Recording};

pub static REGISTRY: LazyLock<Registry> = LazyLock::new(Registry::builtin);

/// The recordings that ask for a reply.
pub fn exchanges(protocol: Protocol) -> Vec<Recording> {
    let mut all = recordings::load(protocol);
    all.retain(Recording::generates);
    all
}

/// A current model of the protocol's vendor, and one that takes tools there.
pub fn usual_model(protocol: Protocol) -> &'static str {
    match protocol {
        Protocol::Chat => "gpt-5.4",
        Protocol::Responses => "gpt-6.1-sol",
        Protocol::Messages => "claude-opus-5-6",
        Protocol::GenerateContent | Protocol::Interactions => "gemini-3.8-flash",
    }
}

pub fn send(request: &Request, to: Protocol, model: &str) -> Translated {
    let capabilities = REGISTRY.capabilities(model, to, None);
    translate::request(request, Target { protocol: to, model, capabilities: &capabilities, issuer: None })
}

pub fn reply(from: Protocol, to: Protocol, body: &str) -> Translated {
    translate::reply(from, to, &Document::parse(body.to_owned().into()).unwrap(), &context())
}

pub fn stream(from: Protocol, to: Protocol, body: &str) -> Translated {
    translate::stream(from, to, [body.to_owned().into()], &context())
}

pub fn json(body: impl AsRef<[u8]>) -> Value {
    serde_json::from_slice(body.as_ref()).unwrap()
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn word(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn is_vacant(value: &Value) -> bool {
    value.is_null()
        || value == ""
        || value.as_array().is_some_and(Vec::is_empty)
        || value.as_object().is_some_and(|members| members.is_empty())
}

pub fn is_blocked(notes: &[Note]) -> bool {
    notes.iter().any(|note| note.kind == NoteKind::Blocked)
}

/// The value at a path such as `a.b[0].c`. A member's name may hold dots and brackets itself.
pub fn at<'a>(value: &'a Value, path: &str) -> Option<&'a Value> {
    match value {
        _ if path.is_empty() => Some(value),
        Value::Array(items) => {
            let (index, rest) = path.strip_prefix('[')?.split_once(']')?;
            at(items.get(index.parse::<usize>().ok()?)?, rest)
        }
        Value::Object(members) => {
            let path = path.strip_prefix('.').unwrap_or(path);
            let mut named = members.iter().filter(|(name, _)| is_within(path, name));
            named.find_map(|(name, member)| at(member, &path[name.len()..]))
        }
        _ => None,
    }
}

/// Whether `path` is `outer` or lies inside it.
pub fn is_within(path: &str, outer: &str) -> bool {
    path.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
}

/// Says where two values first differ.
pub fn equal(left: &Value, right: &Value) -> Result<(), String> {
    let inside = |step: String, left, right| equal(left, right).map_err(|rest| step + &rest);
    match (left, right) {
        _ if left == right => return Ok(()),
        (Value::Object(ours), Value::Object(theirs)) => {
            let mut names = ours.keys().chain(theirs.keys());
            names.try_for_each(|name| inside(format!(".{name}"), &left[name], &right[name]))?;
        }
        (Value::Array(ours), Value::Array(theirs)) => {
            let mut indexes = 0..ours.len().max(theirs.len());
            indexes.try_for_each(|index| inside(format!("[{index}]"), &left[index], &right[index]))?;
        }
        _ => {}
    }
    Err(format!(": {:.150} became {:.150}", left.to_string(), right.to_string()))
}

/// Counts trips, and reports all that failed at once.
#[derive(Default)]
pub struct Tally {
    trips: usize,
    faults: Vec<(String, String)>,
    counts: BTreeMap<String, usize>,
}

impl Tally {
    pub fn trip(&mut self, id: &str, to: Protocol, outcome: Result<(), String>) {
        self.trips += 1;
        self.faults.extend(outcome.err().map(|fault| (id.to_owned(), format!("to {to}: {fault:.400}"))));
    }

    pub fn count(&mut self, what: impl Into<String>) {
        *self.counts.entry(what.into()).or_default() += 1;
    }

    /// Fails unless the faults are exactly those of the `exceptions`, which are ids with reasons, and are rare.
    pub fn finish(self, what: &str, exceptions: &[(&str, &str)]) {
        let is_excepted = |id: &str| exceptions.iter().any(|(excepted, _)| *excepted == id);
        let faults = self.faults.iter().filter(|(id, _)| !is_excepted(id));
        let faults: Vec<_> = faults.map(|(id, fault)| format!("{id} {fault}")).collect();
        eprintln!("{what}: {} trips, {} excepted", self.trips, self.faults.len() - faults.len());
        self.counts.iter().for_each(|(counted, count)| eprintln!("{count:6} {counted}"));
        assert!(faults.is_empty(), "{} faults:\n{}", faults.len(), faults.join("\n"));
        assert!(self.faults.len() * 100 <= self.trips);
        for (id, _) in exceptions.iter().filter(|_| self.trips > 0) {
            assert!(self.faults.iter().any(|(faulty, _)| faulty == id), "{id} needs no exception");
        }
    }
}
