//! Sending a reply at the scripted pace, and noticing a client that leaves.

use std::collections::VecDeque;
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Response, StatusCode};
use hyper::body::{Body, Frame, SizeHint};
use serde_json::Value;
use tokio::time::{Sleep, sleep};

use crate::record::{Entry, Outcome, Record};
use crate::script::{Chunk, Raw};
use crate::state::State;

pub(crate) const JSON: &str = "application/json";
pub(crate) const EVENT_STREAM: &str = "text/event-stream";

pub(crate) enum Step {
    Send(Bytes),
    /// In milliseconds. Even zero lets what came before reach the socket.
    Wait(u64),
    Reset,
}

/// A reply, ready to be sent.
pub(crate) struct Delivery {
    pub status: u16,
    pub delay_ms: u64,
    pub steps: VecDeque<Step>,
    /// The outcome if the client stays to the end.
    pub outcome: Outcome,
    headers: HeaderMap,
    length: Option<u64>,
}

impl Delivery {
    pub fn chunked(content_type: &str) -> Self {
        let (steps, headers) = Default::default();
        let mut delivery =
            Self { status: 200, delay_ms: 0, steps, outcome: Outcome::Completed, headers, length: None };
        delivery.header("content-type", content_type);
        delivery
    }

    pub fn json(status: u16, body: &Value) -> Self {
        let body = body.to_string();
        let mut delivery = Self { status, length: Some(body.len() as u64), ..Self::chunked(JSON) };
        delivery.write(body);
        delivery
    }

    pub fn raw(raw: Raw, stream: bool) -> Self {
        let content_type = if stream && raw.status < 400 { EVENT_STREAM } else { JSON };
        let mut delivery = Self { status: raw.status, ..Self::chunked(content_type) };
        raw.headers.iter().for_each(|(name, value)| delivery.header(name, value));
        for chunk in raw.chunks {
            if matches!(delivery.steps.back(), Some(Step::Send(_))) {
                delivery.steps.push_back(Step::Wait(0));
            }
            match chunk {
                Chunk::Text(text) => delivery.write(text),
                Chunk::Bytes(bytes) => delivery.write(bytes),
                Chunk::Delay { delay_ms } => delivery.steps.push_back(Step::Wait(delay_ms)),
            }
        }
        if raw.status >= 400 {
            delivery.outcome = Outcome::Faulted;
        }
        if raw.reset {
            delivery.reset();
        }
        delivery
    }

    /// Sets a header, unless HTTP cannot carry it.
    pub fn header(&mut self, name: &str, value: &str) {
        if let (Ok(name), Ok(value)) = (HeaderName::try_from(name), HeaderValue::try_from(value)) {
            self.headers.insert(name, value);
        }
    }

    pub fn write(&mut self, bytes: impl Into<Bytes>) {
        self.steps.push_back(Step::Send(bytes.into()));
    }

    pub fn reset(&mut self) {
        self.steps.extend([Step::Wait(5), Step::Reset]);
        self.outcome = Outcome::Faulted;
    }

    pub async fn send(self, ticket: Option<Ticket>) -> Response<Wire> {
        if self.delay_ms > 0 {
            sleep(Duration::from_millis(self.delay_ms)).await;
        }
        let Self { steps, length, outcome, .. } = self;
        let mut wire = Wire { steps, length, outcome, ticket, waiting: None };
        wire.close_if_done();
        let mut response = Response::new(wire);
        *response.status_mut() =
            StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        *response.headers_mut() = self.headers;
        response
    }
}

/// Closes a request's record when dropped. Hyper drops it early if the client leaves.
pub(crate) struct Ticket {
    state: Arc<State>,
    entry: Entry,
    outcome: Outcome,
}

impl Ticket {
    pub fn open(state: Arc<State>, record: Record) -> Self {
        let entry = state.log().open(record);
        Self { state, entry, outcome: Outcome::HungUp }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.state.log().close(&self.entry, self.outcome);
    }
}

/// The body of a [`Delivery`].
pub(crate) struct Wire {
    steps: VecDeque<Step>,
    length: Option<u64>,
    outcome: Outcome,
    ticket: Option<Ticket>,
    waiting: Option<Pin<Box<Sleep>>>,
}

impl Wire {
    /// The record closes ahead of the last write, so a client that has its reply finds it closed.
    fn close_if_done(&mut self) {
        if self.steps.is_empty()
            && let Some(mut ticket) = self.ticket.take()
        {
            ticket.outcome = self.outcome;
        }
    }
}

impl Body for Wire {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        loop {
            if let Some(waiting) = &mut self.waiting {
                ready!(waiting.as_mut().poll(cx));
                self.waiting = None;
            }
            let frame = match self.steps.pop_front() {
                Some(Step::Wait(0)) => {
                    cx.waker().wake_by_ref();
                    return Poll::Pending;
                }
                Some(Step::Wait(ms)) => {
                    self.waiting = Some(Box::pin(sleep(Duration::from_millis(ms))));
                    continue;
                }
                Some(Step::Send(bytes)) => Some(Ok(Frame::data(bytes))),
                Some(Step::Reset) => Some(Err(io::ErrorKind::ConnectionReset.into())),
                None => None,
            };
            self.close_if_done();
            return Poll::Ready(frame);
        }
    }

    fn size_hint(&self) -> SizeHint {
        self.length.map(SizeHint::with_exact).unwrap_or_default()
    }
}
