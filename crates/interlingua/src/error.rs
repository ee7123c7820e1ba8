//! What an application is told when something goes wrong.

use interlingua_core::failure::{ErrorClass, Failure};
use interlingua_core::notes::Note;
use interlingua_core::pricing::Decimal;
use serde::{Deserialize, Serialize};

use crate::Summary;
use crate::config::ConfigError;
use crate::store::StoreError;

/// Why there is no reply. The configured retries and fallbacks have been tried.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
#[non_exhaustive]
pub struct Error {
    /// The kind of failure, the same for every vendor.
    pub class: ErrorClass,
    /// Whether the same request may succeed later.
    pub retryable: bool,
    /// How long the vendor says to wait first.
    pub retry_after_ms: Option<u64>,
    /// What went wrong, for people.
    pub message: Box<str>,
    /// The vendor's code for it, or the library's own.
    pub code: Option<Box<str>>,
    /// What was tried, and what that cost.
    #[serde(flatten)]
    pub receipt: Box<Receipt>,
}

/// The account of a request that failed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Receipt {
    /// The request's id in the ledger. It is empty if no request was made.
    pub request_id: String,
    /// `provider/model` of the last attempt.
    pub target: Option<String>,
    /// US dollars for the failed attempts. `None` if there were none, or if a price is unknown.
    pub cost: Option<Decimal>,
    /// The differences between what was asked and what could be sent.
    pub notes: Vec<Note>,
}

impl Error {
    /// `failure`, as the end of the request that `summary` describes.
    pub(crate) fn after(failure: Failure, Summary { request_id, target, notes, cost, .. }: Summary) -> Self {
        Self { receipt: Box::new(Receipt { request_id, target, cost, notes }), ..failure.into() }
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        Self {
            class: failure.class,
            retryable: failure.class.is_retryable() && !failure.is_final,
            retry_after_ms: failure.retry_after.map(|wait| wait.as_millis().try_into().unwrap_or(u64::MAX)),
            message: failure.message.into(),
            code: failure.code.map(Into::into),
            receipt: Box::default(),
        }
    }
}

/// Why a client could not be made.
#[derive(Debug, thiserror::Error)]
pub enum SetupError {
    /// The configuration cannot be read, or is wrong.
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// The store cannot be opened.
    #[error(transparent)]
    Store(#[from] StoreError),
}
