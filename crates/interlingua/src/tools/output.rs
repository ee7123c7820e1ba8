//! How a tool's call ends.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Attachment;

/// What the model is told of its call.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Output {
    /// The result, or what went wrong.
    pub text: String,
    /// Images and other files.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attachments: Vec<Attachment>,
    /// Whether the call failed.
    pub is_error: bool,
}

impl Output {
    /// A failure, which the model can correct or do without.
    pub fn error(message: impl Into<String>) -> Self {
        Self { is_error: true, ..message.into().into() }
    }
}

impl From<String> for Output {
    fn from(text: String) -> Self {
        Self { text, ..Self::default() }
    }
}

impl From<&str> for Output {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl From<Value> for Output {
    fn from(value: Value) -> Self {
        value.to_string().into()
    }
}

/// Why a tool has no result. `?` turns any other error into [`Self::Failed`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ToolError {
    /// It failed. The model is told, and a repeat under the same key gets the same failure.
    Failed(String),
    /// It failed before it changed anything. The model is told, and the key is free again.
    NotRun(String),
    /// It may have taken effect, as when a payment times out. The run stops until the call is
    /// [settled](crate::Client::settle).
    Unknown(String),
}

impl<E: std::error::Error> From<E> for ToolError {
    fn from(error: E) -> Self {
        Self::Failed(error.to_string())
    }
}
