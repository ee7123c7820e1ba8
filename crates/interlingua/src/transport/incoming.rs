//! A reply's body as it arrives.

use std::fmt;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use bytes::Bytes;
use tokio::runtime::Handle;

use super::error::BoxError;
use super::origin::Origin;
use super::{Failure, TransportError, http1, http2};

/// Past either of these, a new connection is cheaper than waiting for a finished reply to end.
const DRAIN_TIME: Duration = Duration::from_secs(1);
const DRAIN_BYTES: usize = 64 << 10;

/// A reply's body. Dropping it before its end cancels the upstream call.
pub struct Incoming {
    source: Source,
    origin: Arc<Origin>,
}

enum Source {
    Http1(Box<http1::Body>),
    Http2 { body: h2::RecvStream, _stream: http2::Stream },
    Ended,
}

impl Incoming {
    pub(super) fn http1(body: http1::Body, origin: &Arc<Origin>) -> Self {
        Self { source: Source::Http1(body.into()), origin: origin.clone() }
    }

    pub(super) fn http2(body: h2::RecvStream, stream: http2::Stream, origin: &Arc<Origin>) -> Self {
        Self { source: Source::Http2 { body, _stream: stream }, origin: origin.clone() }
    }

    /// The next piece of the body, or `None` after its end or an error.
    ///
    /// It is `Pending` only when everything read from the socket has been returned.
    pub fn poll_chunk(&mut self, cx: &mut Context<'_>) -> Poll<Option<Result<Bytes, TransportError>>> {
        Poll::Ready(match ready!(self.source.poll_chunk(cx)) {
            Some(Ok(chunk)) => Some(Ok(chunk)),
            Some(Err(cause)) => {
                self.source = Source::Ended;
                Some(Err(TransportError::sent(&self.origin, Failure::Reset, cause)))
            }
            None => {
                if let Source::Http1(body) = std::mem::replace(&mut self.source, Source::Ended) {
                    self.origin.connections.release(body.connection);
                }
                None
            }
        })
    }

    /// Waits for the next piece of the body.
    pub async fn chunk(&mut self) -> Option<Result<Bytes, TransportError>> {
        poll_fn(|cx| self.poll_chunk(cx)).await
    }

    /// The whole body, unless it is longer than `limit` bytes.
    pub async fn collect(mut self, limit: usize) -> Result<Bytes, TransportError> {
        let (mut first, mut rest, mut length) = (Bytes::new(), Vec::new(), 0);
        while let Some(chunk) = self.chunk().await.transpose()? {
            length += chunk.len();
            if length > limit {
                let cause = format!("it is longer than {limit} bytes");
                return Err(TransportError::sent(&self.origin, Failure::TooLarge, cause));
            }
            if first.is_empty() { first = chunk } else { rest.push(chunk) }
        }
        if rest.is_empty() {
            return Ok(first);
        }
        let mut whole = Vec::with_capacity(length);
        for chunk in [first].into_iter().chain(rest) {
            whole.extend_from_slice(&chunk);
        }
        Ok(whole.into())
    }

    /// Ends a reply whose last event has been read, and keeps its connection for another request.
    ///
    /// If the end of the body has yet to arrive, a background task waits up to a second for it.
    pub fn finish(mut self) {
        let mut allowance = DRAIN_BYTES;
        let mut drain = move |cx: &mut Context<'_>| {
            while let Some(Ok(chunk)) = ready!(self.poll_chunk(cx)) {
                let Some(left) = allowance.checked_sub(chunk.len()) else { break };
                allowance = left;
            }
            Poll::Ready(())
        };
        if drain(&mut Context::from_waker(Waker::noop())).is_pending()
            && let Ok(runtime) = Handle::try_current()
        {
            runtime.spawn(tokio::time::timeout(DRAIN_TIME, poll_fn(drain)));
        }
    }
}

impl Source {
    fn poll_chunk(&mut self, cx: &mut Context<'_>) -> Poll<Option<Result<Bytes, BoxError>>> {
        loop {
            let chunk = match self {
                Self::Http1(body) => ready!(body.poll_chunk(cx))?,
                Self::Http2 { body, .. } => {
                    let chunk = ready!(body.poll_data(cx)?);
                    body.flow_control().release_capacity(chunk.as_ref().map_or(0, Bytes::len))?;
                    chunk
                }
                Self::Ended => None,
            };
            if !chunk.as_ref().is_some_and(Bytes::is_empty) {
                return Poll::Ready(chunk.map(Ok));
            }
        }
    }
}

impl fmt::Debug for Incoming {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Incoming").field("host", &self.origin.name()).finish_non_exhaustive()
    }
}
