//! Scripts: what to reply, or how to fail, when a request matches.

use std::collections::{BTreeMap, VecDeque};

use serde::Deserialize;
use serde_json::Value;

use crate::defect::Defect;
use crate::fault::{ErrorClass, Fault};
use crate::record::{Record, Usage};
use crate::route::Protocol;

/// What to do with the next requests that match. An unset filter matches everything.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Script {
    /// Matches this API key.
    pub account: Option<String>,
    /// Matches this model name.
    pub model: Option<String>,
    /// Matches this protocol.
    pub protocol: Option<Protocol>,
    /// Matches a request whose body text contains this.
    pub contains: Option<String>,
    /// Matches requests to count tokens instead of requests to generate.
    pub counting: bool,
    /// How many requests it serves: one if unset, all if zero.
    pub times: Option<u64>,
    /// The reply, in no protocol's terms. The default reply if unset.
    pub reply: Option<Reply>,
    /// Exact bytes to send instead. The request is not checked.
    pub raw: Option<Raw>,
    /// How the reply goes wrong.
    pub fault: Option<Fault>,
    /// How the reply is flawed, though it succeeds.
    pub defect: Option<Defect>,
    /// The wait before the reply's headers.
    pub delay_ms: u64,
    /// The wait between a stream's events.
    pub event_delay_ms: u64,
}

/// A reply that each protocol renders in its own way. With no text, calls or refusal, it gets the default ones.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Reply {
    /// Reasoning text, shown and signed even if the request did not ask for it.
    pub reasoning: Option<String>,
    /// Sends Claude's reasoning as a `redacted_thinking` block.
    pub redacted: bool,
    /// The query of a hosted web search that precedes the text.
    pub search: Option<String>,
    /// The answer.
    pub text: Option<String>,
    /// Sources, each cited for the whole text.
    pub citations: Vec<Citation>,
    /// Tool calls, made in parallel after the text.
    pub calls: Vec<Call>,
    /// A refusal, in place of text and calls.
    pub refusal: Option<String>,
    /// How the reply ends.
    pub ending: Ending,
    /// The usage to report and bill, in place of the simulator's own count.
    pub usage: Option<Usage>,
}

/// A tool call.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Call {
    /// The tool's name.
    pub name: String,
    /// An object, or a string that holds the exact text. Null makes arguments that fit the tool's schema.
    #[serde(default)]
    pub arguments: Value,
    /// The call's id; one in the vendor's style if unset. Empty sends none on generateContent.
    pub id: Option<String>,
}

impl Call {
    /// A call with an id in the vendor's style.
    pub fn new(name: impl Into<String>, arguments: Value) -> Self {
        Self { name: name.into(), arguments, id: None }
    }
}

/// A web page that the answer cites.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Citation {
    /// The page's address.
    pub url: String,
    /// The page's title.
    #[serde(default)]
    pub title: String,
}

/// How a reply ends.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    /// Normally, with or without calls.
    #[default]
    Stop,
    /// At the output limit.
    Length,
    /// With more to come: Claude's `pause_turn`, Gemini's continuation.
    #[serde(alias = "pause_turn", alias = "continuation")]
    Unfinished,
    /// Stopped by the vendor's content filter.
    Filtered,
    /// A failure inside a 200 reply, such as Gemini's `MALFORMED_FUNCTION_CALL`.
    Failed,
}

/// A reply given byte for byte.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Raw {
    /// The status; 200 by default.
    pub status: u16,
    /// The headers. `content-type` defaults to what the request asked for.
    pub headers: BTreeMap<String, String>,
    /// The body, one write per chunk.
    pub chunks: Vec<Chunk>,
    /// Breaks the connection after the last chunk.
    pub reset: bool,
}

impl Default for Raw {
    fn default() -> Self {
        Self { status: 200, headers: BTreeMap::new(), chunks: Vec::new(), reset: false }
    }
}

impl Raw {
    /// A reply with this status and body.
    pub fn new(status: u16, body: impl Into<String>) -> Self {
        Self { status, chunks: vec![Chunk::Text(body.into())], ..Self::default() }
    }
}

/// A piece of a raw reply.
#[derive(Clone, Debug, Deserialize)]
#[serde(untagged, deny_unknown_fields, expecting = "a string, an array of bytes or an object with delay_ms")]
pub enum Chunk {
    /// Text to write.
    Text(String),
    /// Bytes to write, which may end inside a character.
    Bytes(Vec<u8>),
    /// A wait.
    Delay {
        /// Its length.
        delay_ms: u64,
    },
}

impl Script {
    /// Reads the JSON form that the control API takes.
    pub fn from_json(script: Value) -> serde_json::Result<Self> {
        serde_json::from_value(script)
    }

    /// Sends this reply.
    pub fn reply(reply: Reply) -> Self {
        Self { reply: Some(reply), ..Self::default() }
    }

    /// Answers with this text.
    pub fn text(text: impl Into<String>) -> Self {
        Self::reply(Reply { text: Some(text.into()), ..Reply::default() })
    }

    /// Makes these calls.
    pub fn calls(calls: impl IntoIterator<Item = Call>) -> Self {
        Self::reply(Reply { calls: calls.into_iter().collect(), ..Reply::default() })
    }

    /// Sends exact bytes.
    pub fn raw(raw: Raw) -> Self {
        Self { raw: Some(raw), ..Self::default() }
    }

    /// Spoils the default reply.
    pub fn fault(fault: Fault) -> Self {
        Self { fault: Some(fault), ..Self::default() }
    }

    /// Gives the default reply a flaw.
    pub fn defect(defect: Defect) -> Self {
        Self { defect: Some(defect), ..Self::default() }
    }

    /// Answers with the vendor's HTTP error of this class.
    pub fn error(class: ErrorClass) -> Self {
        Self::fault(Fault::Error { class, retry_after_ms: None })
    }

    /// Only for this API key.
    pub fn account(self, account: impl Into<String>) -> Self {
        Self { account: Some(account.into()), ..self }
    }

    /// Only for this model.
    pub fn model(self, model: impl Into<String>) -> Self {
        Self { model: Some(model.into()), ..self }
    }

    /// Only for this protocol.
    pub fn protocol(self, protocol: Protocol) -> Self {
        Self { protocol: Some(protocol), ..self }
    }

    /// Only for requests whose body contains this.
    pub fn contains(self, text: impl Into<String>) -> Self {
        Self { contains: Some(text.into()), ..self }
    }

    /// For this many requests; zero means all.
    pub fn times(self, times: u64) -> Self {
        Self { times: Some(times), ..self }
    }

    fn matches(&self, request: &Record, body: &str) -> bool {
        self.counting != request.attempt
            && self.account.as_ref().is_none_or(|account| *account == request.account)
            && self.model.as_ref().is_none_or(|model| *model == request.model)
            && self.protocol.is_none_or(|protocol| Some(protocol) == request.protocol)
            && self.contains.as_ref().is_none_or(|text| body.contains(text))
    }

    fn belongs_to(&self, account: Option<&str>) -> bool {
        account.is_none() || self.account.as_deref() == account
    }
}

/// Scripts in the order that they came, each with the number of requests that it has served.
#[derive(Default)]
pub(crate) struct Queue(VecDeque<(Script, u64)>);

impl Queue {
    pub fn push(&mut self, script: Script) {
        self.0.push_back((script, 0));
    }

    /// Uses the oldest matching script once, if it is `wanted`. A random fault comes back drawn.
    pub fn take(&mut self, request: &Record, body: &str, wanted: fn(&Script) -> bool) -> Option<Script> {
        let position = self.0.iter().position(|(script, _)| script.matches(request, body))?;
        let (script, served) = self.0.get_mut(position).filter(|(script, _)| wanted(script))?;
        *served += 1;
        let mut taken = script.clone();
        taken.fault = taken.fault.and_then(|fault| fault.draw(*served));
        if *served == script.times.unwrap_or(1) {
            self.0.remove(position);
        }
        Some(taken)
    }

    pub fn pending(&self, account: Option<&str>) -> usize {
        self.0.iter().filter(|(script, _)| script.belongs_to(account)).count()
    }

    pub fn clear(&mut self, account: Option<&str>) {
        self.0.retain(|(script, _)| !script.belongs_to(account));
    }
}
