//! Reads and classifies an upstream's error. Vendors' shapes differ too little to need a reader each.

use bytes::Bytes;

use super::{ErrorClass, Failure, Original};
use crate::Protocol;
use crate::json::{Document, Node};

impl Failure {
    /// An upstream's reply with an error status.
    pub fn from_upstream(protocol: Protocol, status: u16, body: Bytes) -> Self {
        match Document::parse(body.clone()) {
            Ok(document) => Self::read(protocol, Some(status), document.root()),
            Err(_) => {
                let excerpt = String::from_utf8_lossy(&body[..body.len().min(300)]);
                Self::classified(Some(status), None, format!("the upstream answered {status}: {excerpt}"))
            }
        }
    }

    /// An error inside a successful reply or a stream. `node` is the error object or holds it as `error`.
    pub fn in_reply(protocol: Protocol, node: Node<'_>) -> Self {
        Self::read(protocol, None, node)
    }

    fn read(protocol: Protocol, status: Option<u16>, body: Node<'_>) -> Self {
        let outer = if body.is_array() { body.children().next().unwrap_or(body) } else { body };
        let error = outer.get("error").unwrap_or(outer);
        let word = |name| Some(error.get(name)?.str().ok()?.into_owned());
        let message = word("message").or_else(|| Some(error.str().ok()?.into_owned()));
        let message = message.unwrap_or_else(|| error.json().as_str().to_owned());
        let status = status.or_else(|| error.count(&["code"])?.try_into().ok());
        let code = word("code").or_else(|| word("status")).or_else(|| word("type"));
        let failure = Self::classified(status, code, message);
        let original = Original { protocol, status: status.unwrap_or(failure.status), body: body.json() };
        Self { original: Some(original.into()), ..failure }
    }

    fn classified(status: Option<u16>, code: Option<String>, message: String) -> Self {
        let class = match status {
            Some(401 | 403) => ErrorClass::Authentication,
            Some(402) => ErrorClass::QuotaExhausted,
            Some(404) => ErrorClass::UnknownModel,
            Some(413) => ErrorClass::TooLarge,
            Some(429) => ErrorClass::RateLimit,
            Some(400..500) => ErrorClass::InvalidRequest,
            _ => ErrorClass::ServerError,
        };
        Self { code, ..Self::new(class, message) }
    }
}
