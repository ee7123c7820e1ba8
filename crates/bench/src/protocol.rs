//! Just enough of the five protocols to ask, to answer, and to read an answer's text.

mod chat;
mod generate_content;
mod interactions;
mod messages;
mod responses;

use std::fmt;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::payload::{self, Conversation};

pub type Protocol = &'static dyn Wire;

pub const CHAT: Protocol = &chat::Chat;
pub const RESPONSES: Protocol = &responses::Responses;

pub const ALL: [Protocol; 5] =
    [CHAT, RESPONSES, &messages::Messages, &generate_content::GenerateContent, &interactions::Interactions];

pub trait Wire: Sync {
    /// As the gateway's configuration spells it.
    fn name(&self) -> &'static str;
    /// A model in the gateway's registry, so that replies are priced.
    fn model(&self) -> &'static str;
    fn path(&self, model: &str, stream: bool) -> String;
    fn request(&self, conversation: &Conversation, model: &str, stream: bool) -> Value;

    fn reply(&self, reply: &Reply) -> Value;
    fn opening(&self, reply: &Reply) -> Vec<String>;
    fn delta(&self, reply: &Reply, index: usize) -> String;
    fn closing(&self, reply: &Reply) -> Vec<String>;

    /// A reply that reasons, with a signature where the protocol has them, and calls a tool.
    fn call(&self, reply: &Reply) -> Value;
    /// A stream that calls a tool, with a piece of the arguments for each delta.
    fn call_events(&self, reply: &Reply) -> Vec<String>;

    /// Adds what an unstreamed reply says.
    fn read_reply(&self, reply: &Value, reading: &mut Reading);
    /// Adds what one event says.
    fn read_event(&self, event: &Value, reading: &mut Reading);
}

/// What the mock answers.
pub struct Reply {
    pub serial: u64,
    pub deltas: Vec<String>,
    pub input_tokens: usize,
}

impl Reply {
    fn text(&self) -> String {
        self.deltas.concat()
    }

    fn input(&self) -> Value {
        json!({"path": self.text()})
    }

    fn arguments(&self) -> String {
        self.input().to_string()
    }

    fn fragments(&self) -> impl Iterator<Item = String> {
        let quoted = self.deltas.iter().map(|delta| json!(delta).to_string());
        let pieces = quoted.map(|quoted| quoted[1..quoted.len() - 1].to_owned());
        [r#"{"path":""#.to_owned()].into_iter().chain(pieces).chain([r#""}"#.to_owned()])
    }

    fn signature(&self) -> String {
        payload::signature(self.serial)
    }

    fn output_tokens(&self) -> usize {
        self.deltas.len()
    }

    fn total_tokens(&self) -> usize {
        self.input_tokens + self.output_tokens()
    }

    fn id(&self, prefix: &str) -> String {
        format!("{prefix}{:024x}", self.serial)
    }
}

/// What a client has understood of a reply.
#[derive(Default)]
pub struct Reading {
    pub text: String,
    /// The id of an unstreamed reply.
    pub id: String,
    /// The id of its last call.
    pub call: Option<String>,
    pub arguments: String,
    /// Whether the reply said that it ended normally.
    pub ended: bool,
}

impl Reading {
    /// Reads a body, or the complete events at the start of one.
    pub fn of(protocol: Protocol, body: &[u8], stream: bool) -> Result<Self> {
        let mut reading = Self::default();
        if !stream {
            let reply: Value = serde_json::from_slice(body)?;
            reading.id = reply["id"].as_str().unwrap_or_default().to_owned();
            protocol.read_reply(&reply, &mut reading);
            return Ok(reading);
        }
        let lines = body.split_inclusive(|&byte| byte == b'\n').filter(|line| line.ends_with(b"\n"));
        for data in lines.filter_map(|line| line.strip_prefix(b"data:")).map(<[u8]>::trim_ascii) {
            if data != b"[DONE]" {
                let event: Value = serde_json::from_slice(data)?;
                ensure!(event["error"].is_null(), "the stream carried {event}");
                protocol.read_event(&event, &mut reading);
            }
        }
        Ok(reading)
    }

    fn add(&mut self, text: &Value) {
        self.text.push_str(text.as_str().unwrap_or_default());
    }

    fn begin_call(&mut self, id: &Value) {
        self.call = id.as_str().map(str::to_owned).or(self.call.take());
    }

    /// Takes a piece of JSON text, or a whole object.
    fn add_arguments(&mut self, arguments: &Value) {
        match arguments {
            Value::Null => {}
            Value::String(piece) => self.arguments.push_str(piece),
            whole => self.arguments.push_str(&whole.to_string()),
        }
    }

    /// The normal ending for what has been read.
    fn ending(&self, after_text: &'static str, after_call: &'static str) -> &'static str {
        if self.call.is_some() { after_call } else { after_text }
    }

    /// Adds the `text` of each element.
    fn add_parts(&mut self, parts: &Value) {
        elements(parts).for_each(|part| self.add(&part["text"]));
    }
}

fn elements(array: &Value) -> impl Iterator<Item = &Value> {
    array.as_array().into_iter().flatten()
}

const DONE: &str = "data: [DONE]\n\n";

fn event(data: &Value) -> String {
    format!("data: {data}\n\n")
}

/// An event named after its `tag` field.
fn named_event(tag: &str, data: &Value) -> String {
    format!("event: {}\ndata: {data}\n\n", data[tag].as_str().unwrap_or_default())
}

#[derive(Clone, Copy)]
pub struct Pair {
    pub client: Protocol,
    pub upstream: Protocol,
}

impl Pair {
    pub fn parse_many(text: &str) -> Result<Vec<Self>> {
        let both = (text == "all").then_some(("all", "all"));
        let (clients, upstreams) = text.split_once(':').or(both).context("write CLIENT:UPSTREAM, or all")?;
        let named = |name: &str| {
            let found: Vec<_> =
                ALL.into_iter().filter(|protocol| ["all", protocol.name()].contains(&name)).collect();
            ensure!(!found.is_empty(), "`{name}` is not one of {}", ALL.map(Wire::name).join(", "));
            Ok(found)
        };
        let (clients, upstreams) = (named(clients)?, named(upstreams)?);
        Ok(clients
            .iter()
            .flat_map(|&client| upstreams.iter().map(move |&upstream| Self { client, upstream }))
            .collect())
    }

    /// The pair for which the targets are stated.
    pub fn is_reference(self) -> bool {
        (self.client.name(), self.upstream.name()) == ("chat", "messages")
    }
}

impl fmt::Display for Pair {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.client.name(), self.upstream.name())
    }
}
