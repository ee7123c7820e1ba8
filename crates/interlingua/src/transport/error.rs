//! Why an upstream call failed.

use std::error::Error;
use std::{fmt, iter};

use super::origin::Origin;

pub(super) type BoxError = Box<dyn Error + Send + Sync>;

/// The step of an upstream call that failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Failure {
    /// The request cannot be sent as it is.
    Invalid,
    /// The host or its proxy could not be reached.
    Connect,
    /// The TLS handshake failed.
    Tls,
    /// Connecting took too long.
    Timeout,
    /// The connection or stream broke before the reply was complete.
    Reset,
    /// The reply is larger than the caller's limit.
    TooLarge,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Invalid => "cannot send to",
            Self::Connect => "cannot connect to",
            Self::Tls => "TLS failed with",
            Self::Timeout => "timed out connecting to",
            Self::Reset => "lost the connection to",
            Self::TooLarge => "too large a reply from",
        })
    }
}

/// A failed upstream call. It holds no path, query or header, so it is safe to log and to show.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{failure} {host}: {cause}")]
pub struct TransportError {
    host: String,
    failure: Failure,
    cause: String,
    maybe_received: bool,
}

impl TransportError {
    /// The upstream's host, with its port if the URI has one.
    pub fn host(&self) -> &str {
        &self.host
    }

    /// What failed.
    pub fn failure(&self) -> Failure {
        self.failure
    }

    /// Whether the server may have acted on the request. If not, sending it again costs nothing.
    pub fn maybe_received(&self) -> bool {
        self.maybe_received
    }

    pub(super) fn new(host: &str, failure: Failure, cause: impl Into<BoxError>) -> Self {
        let cause: BoxError = cause.into();
        let chain = iter::successors(Some(&*cause as &dyn Error), |&error| error.source());
        let cause = chain.map(ToString::to_string).collect::<Vec<_>>().join(": ");
        Self { host: host.to_owned(), failure, cause, maybe_received: false }
    }

    pub(super) fn unsent(origin: &Origin, failure: Failure, cause: impl Into<BoxError>) -> Self {
        Self::new(origin.name(), failure, cause)
    }

    pub(super) fn sent(origin: &Origin, failure: Failure, cause: impl Into<BoxError>) -> Self {
        Self { maybe_received: true, ..Self::unsent(origin, failure, cause) }
    }
}
