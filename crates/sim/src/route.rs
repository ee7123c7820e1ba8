//! The vendors' paths, and where each takes its key.

use http::request::Parts;
use serde::{Deserialize, Serialize};

/// A wire protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Protocol {
    /// OpenAI Chat Completions.
    Chat,
    /// OpenAI Responses.
    Responses,
    /// Anthropic Messages.
    Messages,
    /// Gemini generateContent.
    GenerateContent,
    /// Gemini Interactions.
    Interactions,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Action {
    Generate,
    Count,
    Compact,
    Get,
    Delete,
    ListInput,
    ListModels,
}

pub(crate) struct Route<'a> {
    pub protocol: Protocol,
    pub action: Action,
    /// The model or the stored id that the path names.
    pub subject: &'a str,
    /// The path itself asks for a stream.
    pub stream: bool,
}

pub(crate) fn query(head: &Parts, name: &str) -> Option<String> {
    let mut pairs = form_urlencoded::parse(head.uri.query()?.as_bytes());
    pairs.find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
}

pub(crate) fn header<'a>(head: &'a Parts, name: &str) -> Option<&'a str> {
    head.headers.get(name)?.to_str().ok()
}

impl<'a> Route<'a> {
    pub fn find(head: &'a Parts) -> Option<Self> {
        use {Action::*, Protocol::*};
        let segments: Vec<&str> = head.uri.path().split('/').skip(1).collect();
        let sent = |name: &str| head.headers.contains_key(name);
        let (protocol, action, subject) = match (head.method.as_str(), segments.as_slice()) {
            ("POST", ["v1", "chat", "completions"] | ["v1beta", "openai", "chat", "completions"]) => {
                (Chat, Generate, "")
            }
            ("POST", ["v1", "responses"]) => (Responses, Generate, ""),
            ("POST", ["v1", "responses", "input_tokens"]) => (Responses, Count, ""),
            ("POST", ["v1", "responses", "compact"]) => (Responses, Compact, ""),
            ("GET", ["v1", "responses", id]) => (Responses, Get, *id),
            ("GET", ["v1", "responses", id, "input_items"]) => (Responses, ListInput, *id),
            ("DELETE", ["v1", "responses", id]) => (Responses, Delete, *id),
            ("POST", ["v1", "messages"]) => (Messages, Generate, ""),
            ("POST", ["v1", "messages", "count_tokens"]) => (Messages, Count, ""),
            ("POST", ["v1" | "v1beta", "models", call]) => match call.rsplit_once(':')? {
                (model, "generateContent" | "streamGenerateContent") => (GenerateContent, Generate, model),
                (model, "countTokens") => (GenerateContent, Count, model),
                _ => return None,
            },
            ("POST", ["v1" | "v1beta", "interactions"]) => (Interactions, Generate, ""),
            ("GET", ["v1" | "v1beta", "interactions", id]) => (Interactions, Get, *id),
            ("DELETE", ["v1" | "v1beta", "interactions", id]) => (Interactions, Delete, *id),
            // All three vendors list their models here, so only the headers tell which one is meant.
            ("GET", ["v1", "models"]) if sent("anthropic-version") => (Messages, ListModels, ""),
            ("GET", ["v1", "models"]) if sent("authorization") => (Chat, ListModels, ""),
            ("GET", ["v1" | "v1beta", "models"]) => (GenerateContent, ListModels, ""),
            _ => return None,
        };
        Some(Self { protocol, action, subject, stream: head.uri.path().ends_with(":streamGenerateContent") })
    }

    /// The API key, if it is where this vendor looks for it.
    pub fn account(&self, head: &Parts) -> Option<String> {
        let bearer = || header(head, "authorization")?.strip_prefix("Bearer ");
        match self.protocol {
            Protocol::Chat | Protocol::Responses => bearer().map(String::from),
            Protocol::Messages => header(head, "x-api-key").or_else(bearer).map(String::from),
            Protocol::GenerateContent | Protocol::Interactions => {
                header(head, "x-goog-api-key").map(String::from).or_else(|| query(head, "key"))
            }
        }
    }
}
