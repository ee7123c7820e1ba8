//! The paths that the gateway serves. Any other is 404, since it would not be metered.

use http::request::Parts;
use http::{Method, Uri};
use interlingua::{ErrorClass, Failure, Protocol};
use percent_encoding::percent_decode_str;

use crate::runs;

pub(crate) enum Endpoint {
    Generate(Generate),
    /// Something to do with the stored reply that has this id.
    Stored(Stored, String),
    Models,
    Model(String),
    /// What the ledger holds of the request with this id.
    Request(String),
    Runs(runs::Action),
    /// Codex tries a WebSocket first, and falls back at once when it is told to.
    WebSocket,
    WrongMethod,
    Unknown,
}

#[derive(Default)]
pub(crate) struct Generate {
    pub action: Action,
    /// The model and whether to stream, where the path says so rather than the body.
    pub in_path: Option<(String, bool)>,
    pub json_array: bool,
}

/// What is done with a request for a reply.
#[derive(Clone, Copy, Default)]
pub(crate) enum Action {
    #[default]
    Create,
    Count,
    Compact,
}

pub(crate) enum Stored {
    Get,
    Delete,
    InputItems,
}

impl Generate {
    fn to(action: Action) -> Self {
        Self { action, ..Self::default() }
    }
}

impl Endpoint {
    /// The endpoint, and the protocol in which it answers.
    pub fn of(head: &Parts) -> (Protocol, Self) {
        let path = head.uri.path().trim_end_matches('/');
        if let Some(id) = path.strip_prefix("/interlingua/requests/") {
            let get = head.method == Method::GET;
            return (speaker(head), if get { Self::Request(id.into()) } else { Self::WrongMethod });
        }
        if let Some(endpoint) = runs::endpoint(path, &head.method) {
            return (Protocol::Chat, endpoint);
        }
        let versioned = path.strip_prefix("/v1/").or(path.strip_prefix("/v1beta/")).unwrap_or_default();
        if head.method == Method::GET {
            match versioned.split_once('/') {
                None if versioned == "models" => return (speaker(head), Self::Models),
                Some(("models", id))
                    if !["enerateContent", "countTokens"].iter().any(|action| id.ends_with(action)) =>
                {
                    return (speaker(head), Self::Model(decoded(id)));
                }
                _ => {}
            }
        }
        let (protocol, generate) = match versioned {
            "chat/completions" => (Protocol::Chat, Generate::default()),
            "responses" if head.headers.contains_key("upgrade") => {
                return (Protocol::Responses, Self::WebSocket);
            }
            "responses" => (Protocol::Responses, Generate::default()),
            "responses/input_tokens" => (Protocol::Responses, Generate::to(Action::Count)),
            "responses/compact" => (Protocol::Responses, Generate::to(Action::Compact)),
            "messages/count_tokens" => (Protocol::Messages, Generate::to(Action::Count)),
            "messages" => (Protocol::Messages, Generate::default()),
            "interactions" => (Protocol::Interactions, Generate::default()),
            _ => match versioned.strip_prefix("models/").and_then(model_and_action) {
                Some((model, action @ ("generateContent" | "streamGenerateContent"))) => {
                    let streams = action.starts_with("stream");
                    let json_array = streams && query(&head.uri, "alt") != Some("sse");
                    let in_path = Some((model, streams));
                    (Protocol::GenerateContent, Generate { action: Action::Create, in_path, json_array })
                }
                Some((model, "countTokens")) => (
                    Protocol::GenerateContent,
                    Generate { in_path: Some((model, false)), ..Generate::to(Action::Count) },
                ),
                _ => return Self::stored(versioned, &head.method).unwrap_or((speaker(head), Self::Unknown)),
            },
        };
        (protocol, if head.method == Method::POST { Self::Generate(generate) } else { Self::WrongMethod })
    }

    fn stored(path: &str, method: &Method) -> Option<(Protocol, Self)> {
        let (protocol, id, lists) = match path.split('/').collect::<Vec<_>>()[..] {
            ["responses", id] => (Protocol::Responses, id, false),
            ["responses", id, "input_items"] => (Protocol::Responses, id, true),
            ["interactions", id] => (Protocol::Interactions, id, false),
            _ => return None,
        };
        let action = match (method, lists) {
            (&Method::GET, false) => Stored::Get,
            (&Method::GET, true) => Stored::InputItems,
            (&Method::DELETE, false) => Stored::Delete,
            _ => return Some((protocol, Self::WrongMethod)),
        };
        Some((protocol, Self::Stored(action, decoded(id))))
    }
}

/// Splits `MODEL:ACTION`. A model may hold slashes and colons of its own.
fn model_and_action(segment: &str) -> Option<(String, &str)> {
    let (model, action) = segment.rsplit_once(':').or(segment.rsplit_once("%3A"))?;
    Some((decoded(model), action))
}

pub(crate) fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

pub(crate) fn query<'a>(uri: &'a Uri, name: &str) -> Option<&'a str> {
    uri.query()?.split('&').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
}

/// A query parameter's text, unless it is absent or empty.
pub(crate) fn decoded_query(uri: &Uri, name: &str) -> Option<String> {
    query(uri, name).filter(|value| !value.is_empty()).map(decoded)
}

/// A page's size. Zero leaves it to the gateway.
pub(crate) fn page_size(uri: &Uri, name: &str) -> Result<Option<usize>, Failure> {
    let size = query(uri, name).map(str::parse::<usize>).transpose();
    let invalid = |_| Failure::new(ErrorClass::InvalidRequest, format!("{name} must be a whole number"));
    Ok(size.map_err(invalid)?.filter(|size| *size > 0))
}

/// Whose SDK is calling, for a path that does not say.
fn speaker(head: &Parts) -> Protocol {
    let has = |name| head.headers.contains_key(name);
    if has("anthropic-version") || has("x-api-key") {
        Protocol::Messages
    } else if has("x-goog-api-key")
        || head.uri.path().starts_with("/v1beta")
        || query(&head.uri, "key").is_some()
    {
        Protocol::GenerateContent
    } else {
        Protocol::Chat
    }
}
