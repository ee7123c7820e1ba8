//! A streamed answer, which drives its exchange as it is read. There is no task and no channel in between, so
//! all that one upstream read brought leaves in one piece, and dropping the stream cancels the call.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use futures_util::Stream;
use interlingua_core::failure::Failure;
use tokio::time::{Instant, Sleep, sleep};

use super::Progress;
use crate::Summary;

type Run = Pin<Box<dyn Future<Output = Result<Bytes, Failure>> + Send>>;

/// The bytes of a stream in the caller's protocol.
///
/// A failure is first told in the protocol's own events, and then given as the last item.
pub struct AnswerStream {
    run: Option<Run>,
    progress: Progress,
    /// The first bytes, which were waited for before the stream was handed out.
    first: Option<Bytes>,
    failure: Option<Failure>,
    json_array: bool,
    keep_alive: Duration,
    last_write: Instant,
    timer: Pin<Box<Sleep>>,
}

impl AnswerStream {
    /// Waits for the first bytes, so that a failure before them can still have a true HTTP status.
    pub(super) async fn open(
        run: impl Future<Output = Result<Bytes, Failure>> + Send + 'static,
        progress: Progress,
        json_array: bool,
        keep_alive: Duration,
    ) -> Result<Self, Failure> {
        let (timer, last_write) = (Box::pin(sleep(keep_alive)), Instant::now());
        let mut stream = Self {
            run: Some(Box::pin(run)),
            progress,
            first: None,
            failure: None,
            json_array,
            keep_alive,
            last_write,
            timer,
        };
        stream.first = poll_fn(|cx| stream.poll_bytes(cx)).await;
        match stream.failure.take_if(|_| stream.first.is_none()) {
            Some(failure) => Err(failure),
            None => Ok(stream),
        }
    }

    /// What the client has done so far. It is complete once the stream has ended.
    pub fn summary(&self) -> Summary {
        self.progress.summary()
    }

    /// The media type of the bytes.
    pub fn content_type(&self) -> &'static str {
        if self.json_array { "application/json" } else { "text/event-stream" }
    }

    /// Whether nothing is left to read.
    pub fn is_finished(&self) -> bool {
        self.run.is_none() && self.first.is_none() && self.failure.is_none()
    }

    fn poll_bytes(&mut self, cx: &mut Context<'_>) -> Poll<Option<Bytes>> {
        if let Some(run) = &mut self.run
            && let Poll::Ready(outcome) = run.as_mut().poll(cx)
        {
            (self.run, self.failure) = (None, outcome.err());
        }
        let mut state = self.progress.lock();
        let Some(outlet) = &mut state.outlet else { return Poll::Ready(None) };
        loop {
            if let Some(bytes) = outlet.take() {
                self.last_write = Instant::now();
                return Poll::Ready(Some(bytes));
            } else if self.run.is_none() {
                return Poll::Ready(None);
            }
            ready!(self.timer.as_mut().poll(cx));
            let (now, due) = (Instant::now(), self.last_write + self.keep_alive);
            if due <= now {
                outlet.keep_alive();
            }
            self.timer.as_mut().reset(if due <= now { now + self.keep_alive } else { due });
        }
    }
}

impl Stream for AnswerStream {
    type Item = Result<Bytes, Failure>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        if let Some(first) = self.first.take() {
            return Poll::Ready(Some(Ok(first)));
        }
        if let Some(bytes) = ready!(self.poll_bytes(cx)) {
            return Poll::Ready(Some(Ok(bytes)));
        }
        let Some(failure) = &self.failure else { return Poll::Ready(None) };
        let told = self.progress.lock().fail(failure);
        Poll::Ready(told.map(Ok).or_else(|| self.failure.take().map(Err)))
    }
}
