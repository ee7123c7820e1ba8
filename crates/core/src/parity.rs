//! How each protocol says the same thing.
//!
//! Nothing here names a field. A sample is encoded with a feature and without it, and the difference is the
//! protocol's form, so the table cannot drift from the codecs.

mod difference;
mod models;
mod replies;
mod requests;
mod streams;

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Serialize;

pub use self::models::{Class, Peer, nearest};
use crate::Protocol;
use crate::registry::Registry;

/// One thing that a request or reply can say.
#[derive(Clone, Debug, Serialize)]
pub struct Row {
    pub topic: &'static str,
    pub feature: &'static str,
    pub forms: BTreeMap<Protocol, Form>,
}

/// How one protocol says it. Words in capitals stand for the caller's own values.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Form {
    /// Fields with their values, or events in order. Empty where the protocol adds nothing for it.
    pub parts: Vec<String>,
    /// The codes of the notes that translation gives for it.
    pub notes: Vec<String>,
}

/// The whole table, with the rows of a topic together.
pub fn rows() -> &'static [Row] {
    static ROWS: LazyLock<Vec<Row>> = LazyLock::new(|| {
        let mut rows = [requests::rows(&Registry::builtin()), streams::rows(), replies::rows()].concat();
        rows.sort_by_key(|row| TOPICS.iter().position(|topic| *topic == row.topic));
        rows
    });
    &ROWS
}

/// How `protocol` says the feature of this name.
pub fn form(feature: &str, protocol: Protocol) -> Option<&'static Form> {
    rows().iter().find(|row| row.feature == feature)?.forms.get(&protocol)
}

const TOPICS: [&str; 13] = [
    "System",
    "Limits and sampling",
    "Tools",
    "Tool results",
    "Tool choice",
    "Structured output",
    "Reasoning",
    "Caching",
    "Replies",
    "Stream events",
    "Stop reasons",
    "Usage",
    "State",
];

impl Row {
    fn new(topic: &'static str, feature: &'static str, form: impl Fn(Protocol) -> Form) -> Self {
        Self { topic, feature, forms: Protocol::ALL.map(|protocol| (protocol, form(protocol))).into() }
    }
}

/// A sample as a protocol writes it.
struct Encoded {
    body: serde_json::Value,
    notes: Vec<String>,
}

impl Encoded {
    fn new(body: &[u8], notes: &[crate::notes::Note]) -> Self {
        let notes = notes.iter().map(|note| note.code.to_string()).collect();
        Self { body: serde_json::from_slice(body).unwrap_or_default(), notes }
    }

    fn beyond(mut self, base: &Self) -> Form {
        self.notes.retain(|code| !base.notes.contains(code));
        self.notes.dedup();
        Form { parts: difference::between(&base.body, &self.body), notes: self.notes }
    }
}
