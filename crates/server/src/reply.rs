//! HTTP responses.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use http::header::{CACHE_CONTROL, CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderValue, Response, StatusCode};
use http_body::{Frame, SizeHint};
use interlingua::json::Writer;
use interlingua::{AnswerStream, Failure, Protocol};

pub(crate) enum Payload {
    Whole(Option<Bytes>),
    Stream {
        stream: AnswerStream,
        /// The protocol's SDK raises on a broken connection, and not on an error event.
        aborts_on_failure: bool,
    },
    /// A run's events, which tell of any failure themselves.
    Events(BoxStream<'static, Bytes>),
    /// The error event has had its turn to be written, and the connection is broken next.
    Aborting(Option<Failure>),
}

pub(crate) fn json(status: u16, body: Bytes) -> Response<Payload> {
    let mut response = Response::new(Payload::Whole(Some(body)));
    *response.status_mut() = StatusCode::from_u16(status).unwrap_or(StatusCode::BAD_GATEWAY);
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}

pub(crate) fn stream(protocol: Protocol, stream: AnswerStream) -> Response<Payload> {
    let aborts_on_failure = protocol.codec().aborts_on_failure();
    unbuffered(stream.content_type(), Payload::Stream { stream, aborts_on_failure })
}

pub(crate) fn events(events: BoxStream<'static, Bytes>) -> Response<Payload> {
    unbuffered("text/event-stream", Payload::Events(events))
}

fn unbuffered(content_type: &'static str, payload: Payload) -> Response<Payload> {
    let mut response = Response::new(payload);
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-cache"));
    // Or nginx in front would hold the events back.
    headers.insert("x-accel-buffering", HeaderValue::from_static("no"));
    response
}

/// A failure in the caller's protocol, with the retry hints that the official SDKs act on.
pub(crate) fn failure(protocol: Protocol, failure: &Failure) -> Response<Payload> {
    let mut body = Writer::default();
    let status = protocol.codec().encode_failure(failure, &mut body);
    let mut response = json(status, body.into_bytes());
    let headers = response.headers_mut();
    let should_retry = if failure.is_retryable() { "true" } else { "false" };
    headers.insert("x-should-retry", HeaderValue::from_static(should_retry));
    if let Some(wait) = failure.retry_after {
        let millis = u64::try_from(wait.as_millis()).unwrap_or(u64::MAX);
        headers.insert(RETRY_AFTER, millis.div_ceil(1000).into());
        headers.insert("retry-after-ms", millis.into());
    }
    response
}

impl http_body::Body for Payload {
    type Data = Bytes;
    type Error = Failure;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Failure>>> {
        Poll::Ready(match &mut *self {
            Self::Whole(body) => body.take().map(|body| Ok(Frame::data(body))),
            Self::Events(events) => ready!(events.poll_next_unpin(cx)).map(|bytes| Ok(Frame::data(bytes))),
            Self::Aborting(failure) => failure.take().map(Err),
            Self::Stream { stream, aborts_on_failure } => match ready!(stream.poll_next_unpin(cx)) {
                Some(Ok(bytes)) => Some(Ok(Frame::data(bytes))),
                Some(Err(failure)) if *aborts_on_failure => {
                    *self = Self::Aborting(Some(failure));
                    cx.waker().wake_by_ref();
                    return Poll::Pending;
                }
                Some(Err(_)) | None => None,
            },
        })
    }

    fn is_end_stream(&self) -> bool {
        match self {
            Self::Whole(body) => body.is_none(),
            Self::Stream { stream, .. } => stream.is_finished(),
            Self::Events(_) | Self::Aborting(_) => false,
        }
    }

    fn size_hint(&self) -> SizeHint {
        match self {
            Self::Whole(body) => SizeHint::with_exact(body.as_ref().map_or(0, Bytes::len) as u64),
            Self::Stream { .. } | Self::Events(_) | Self::Aborting(_) => SizeHint::default(),
        }
    }
}
