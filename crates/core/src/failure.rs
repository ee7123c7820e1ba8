//! One classification of everything that can go wrong, whoever reports it.

mod hints;
mod rules;
mod upstream;

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Protocol;
use crate::json::{Invalid, Json};

const REDACTED: &str = "[redacted]";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ErrorClass {
    /// The key is wrong, or may not do this.
    Authentication,
    UnknownModel,
    InvalidRequest,
    /// The body is larger than the server takes.
    TooLarge,
    /// The prompt does not fit the model's window.
    ContextOverflow,
    RateLimit,
    QuotaExhausted,
    ServerError,
    /// No connection, or no answer in time.
    Network,
    /// A stream ended before its terminal event.
    InterruptedStream,
    /// A tool could not be run, or the vendor could not accept the model's call of it.
    ToolFailure,
}

impl ErrorClass {
    pub fn name(self) -> &'static str {
        match self {
            Self::Authentication => "authentication",
            Self::UnknownModel => "unknown_model",
            Self::InvalidRequest => "invalid_request",
            Self::TooLarge => "too_large",
            Self::ContextOverflow => "context_overflow",
            Self::RateLimit => "rate_limit",
            Self::QuotaExhausted => "quota_exhausted",
            Self::ServerError => "server_error",
            Self::Network => "network",
            Self::InterruptedStream => "interrupted_stream",
            Self::ToolFailure => "tool_failure",
        }
    }

    /// Whether the same request to the same target may succeed later.
    pub fn is_retryable(self) -> bool {
        matches!(self, Self::RateLimit | Self::ServerError | Self::Network | Self::InterruptedStream)
    }

    fn usual_status(self) -> u16 {
        match self {
            Self::InvalidRequest | Self::ContextOverflow => 400,
            Self::Authentication => 401,
            Self::UnknownModel => 404,
            Self::TooLarge => 413,
            Self::RateLimit | Self::QuotaExhausted => 429,
            Self::ToolFailure => 500,
            Self::ServerError | Self::Network | Self::InterruptedStream => 502,
        }
    }
}

/// Why a request got no answer. Each codec can say it in its own protocol.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub class: ErrorClass,
    /// The HTTP status that fits: 503 for an overload, 504 for a timeout, 404 for an unknown id.
    pub status: u16,
    pub message: String,
    /// The field of the client's request that is at fault.
    pub path: Option<String>,
    /// A machine-readable code: the vendor's, or the gateway's own.
    pub code: Option<String>,
    /// How long the vendor or the gateway says to wait.
    pub retry_after: Option<Duration>,
    /// The vendor says not to try again, whatever the class.
    pub is_final: bool,
    /// The error as the upstream wrote it.
    pub original: Option<Box<Original>>,
}

/// An upstream's error body, which a client of the same protocol can be given as it is.
#[derive(Clone, Debug, PartialEq)]
pub struct Original {
    pub protocol: Protocol,
    pub status: u16,
    pub body: Json,
}

impl Failure {
    pub fn new(class: ErrorClass, message: impl Into<String>) -> Self {
        let (status, message) = (class.usual_status(), message.into());
        Self {
            class,
            status,
            message,
            path: None,
            code: None,
            retry_after: None,
            is_final: false,
            original: None,
        }
    }

    pub fn with_status(self, status: u16) -> Self {
        Self { status, ..self }
    }

    pub fn with_code(self, code: impl Into<String>) -> Self {
        Self { code: Some(code.into()), ..self }
    }

    /// The client's request cannot be read or cannot be served as it is.
    pub fn invalid_request(invalid: Invalid) -> Self {
        let failure = Self::new(ErrorClass::InvalidRequest, invalid.to_string());
        Self { path: Some(invalid.path).filter(|path| !path.is_empty()), ..failure }
    }

    /// This failure with no trace of `secret`, which an upstream may have repeated.
    pub fn without(mut self, secret: &str) -> Self {
        self.message = self.message.replace(secret, REDACTED);
        self.code.take_if(|code| code.contains(secret));
        self.original = self.original.take().and_then(|mut original| {
            let plain = original.body.as_str().replace("\\/", "/");
            if plain.contains(secret) {
                original.body = Json::parse(plain.replace(secret, REDACTED)).ok()?;
            }
            Some(original)
        });
        self
    }

    /// Whether the gateway gave this verdict itself, under a code of its own, so that no upstream is at fault.
    pub fn is_own(&self) -> bool {
        self.code.is_some() && self.original.is_none()
    }

    /// The upstream's error, if it is in `protocol` and has its message where SDKs look. Lookalike servers
    /// have many other shapes.
    pub fn original(&self, protocol: Protocol) -> Option<&Original> {
        let original = self.original.as_deref().filter(|original| original.protocol == protocol)?;
        let document = original.body.document().ok()?;
        let message = document.root().find(&["error", "message"])?.str().ok()?;
        (message.trim() == self.message && document.root().get("choices").is_none()).then_some(original)
    }
}

/// Reply and stream decoders use `?` on what they cannot read.
impl From<Invalid> for Failure {
    fn from(invalid: Invalid) -> Self {
        Self::new(ErrorClass::ServerError, format!("the upstream's reply cannot be read: {invalid}"))
    }
}
