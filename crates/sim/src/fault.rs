//! The ways in which a scripted reply goes wrong.

use serde::Deserialize;

/// A kind of vendor error. Each vendor has its own status, body and wording for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ErrorClass {
    /// The key is wrong.
    Authentication,
    /// The key may not do this.
    Permission,
    /// There is no such model.
    UnknownModel,
    /// The request is malformed.
    InvalidRequest,
    /// The body has too many bytes.
    TooLarge,
    /// The prompt exceeds the context window.
    ContextOverflow,
    /// Too many requests for now.
    RateLimit,
    /// The account's money or daily quota is spent.
    Quota,
    /// The vendor failed.
    Server,
    /// The vendor is too busy.
    Overloaded,
}

/// A point in a stream.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum After {
    /// After the opening events, before any content.
    Opening,
    /// After the first piece of content.
    #[default]
    FirstContent,
    /// After all content, before the events that end the reply.
    AllContent,
    /// After this many events.
    #[serde(untagged)]
    Events(usize),
}

/// How a reply goes wrong.
#[derive(Clone, Debug, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case", deny_unknown_fields)]
pub enum Fault {
    /// An HTTP error.
    Error {
        /// Which error.
        class: ErrorClass,
        /// The retry hint, given in the vendor's way. A rate limit has one second by default.
        retry_after_ms: Option<u64>,
    },
    /// The protocol's error event inside a 200 stream. An unstreamed request gets the HTTP error.
    ErrorEvent {
        /// Which error.
        class: ErrorClass,
        /// Where it comes.
        #[serde(default)]
        after: After,
    },
    /// The body ends early but cleanly. An unstreamed reply ends halfway.
    Cut {
        /// Where it ends.
        #[serde(default)]
        after: After,
    },
    /// The connection breaks. An unstreamed reply breaks halfway.
    Reset {
        /// Where it breaks.
        #[serde(default)]
        after: After,
    },
    /// Silence, then the rest. An unstreamed reply is silent before its headers.
    Stall {
        /// Where it falls silent.
        #[serde(default)]
        after: After,
        /// For how long; a day if unset.
        ms: Option<u64>,
    },
    /// One of several faults, or none. The same seed gives the same sequence.
    Random {
        /// Chooses the sequence.
        seed: u64,
        /// The share of requests that get a fault, from 0 to 1.
        rate: f64,
        /// The faults to choose from; a mix of passing failures if empty.
        #[serde(default)]
        faults: Vec<Fault>,
    },
}

const MIX: &[Fault] = &[
    Fault::Error { class: ErrorClass::RateLimit, retry_after_ms: Some(0) },
    Fault::Error { class: ErrorClass::Server, retry_after_ms: None },
    Fault::Error { class: ErrorClass::Overloaded, retry_after_ms: None },
    Fault::ErrorEvent { class: ErrorClass::Overloaded, after: After::Opening },
    Fault::ErrorEvent { class: ErrorClass::Server, after: After::FirstContent },
    Fault::Cut { after: After::Opening },
    Fault::Cut { after: After::FirstContent },
    Fault::Reset { after: After::FirstContent },
    Fault::Stall { after: After::FirstContent, ms: Some(200) },
];

impl Fault {
    /// The fault for a script's `turn`th request, which is never `Random`.
    pub(crate) fn draw(self, turn: u64) -> Option<Self> {
        let Self::Random { seed, rate, faults } = self else { return Some(self) };
        let dice = blake3::hash(format!("{seed} {turn}").as_bytes());
        let [a, b, c, d, e, f, ..] = *dice.as_bytes();
        if f64::from(u32::from_le_bytes([a, b, c, d])) / 2f64.powi(32) >= rate {
            return None;
        }
        let faults = if faults.is_empty() { MIX } else { &faults };
        faults[usize::from(u16::from_le_bytes([e, f])) % faults.len()].clone().draw(turn)
    }
}
