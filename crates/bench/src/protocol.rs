//! Just enough of the five protocols to ask, to answer, and to read an answer's text.

mod chat;
mod generate_content;
mod interactions;
mod messages;
mod responses;

use std::fmt;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::payload::Conversation;

pub type Protocol = &'static dyn Wire;

pub const ALL: [Protocol; 5] = [
    &chat::Chat,
    &responses::Responses,
    &messages::Messages,
    &generate_content::GenerateContent,
    &interactions::Interactions,
];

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
    /// Whether the reply said that it ended normally.
    pub ended: bool,
}

impl Reading {
    /// Reads a body, or the complete events at the start of one.
    pub fn of(protocol: Protocol, body: &[u8], stream: bool) -> Result<Self> {
        let mut reading = Self::default();
        if !stream {
            protocol.read_reply(&serde_json::from_slice(body)?, &mut reading);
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
