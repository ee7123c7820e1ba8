//! One HTTP call to an upstream.

use std::future::poll_fn;
use std::pin::pin;
use std::task::{Poll, ready};
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use futures_util::FutureExt;
use http::header::{CONTENT_TYPE, USER_AGENT};
use http::{HeaderMap, HeaderValue, Response};
use interlingua_core::adapt::Undo;
use interlingua_core::failure::{ErrorClass, Failure};
use interlingua_core::held;
use interlingua_core::json::Document;
use interlingua_core::model::{Reply, Request};
use interlingua_core::notes::NoteKind;
use interlingua_core::stream::Inlet;
use tokio::time::{Instant, sleep_until, timeout_at};

use super::Exchange;
use super::meter::Reach;
use crate::routing::{Prepared, Target};
use crate::transport::{self, Incoming, TransportError};

/// The largest unstreamed reply, and the largest error body.
const MAX_REPLY: usize = 256 << 20;
const MAX_ERROR: usize = 1 << 20;
/// How much of a stream is read before the client gets its turn, so that a slow one slows the upstream.
const READ_AHEAD: usize = 256 << 10;

/// An attempt under way, which is billed also when the client leaves and the exchange is dropped.
struct Metered<'a> {
    exchange: &'a mut Exchange,
    prepared: &'a mut Prepared,
    undo: &'a mut Undo,
    outcome: Option<Result<(), Failure>>,
}

impl Drop for Metered<'_> {
    fn drop(&mut self) {
        let outcome = self.outcome.as_ref().map(|outcome| outcome.as_ref().copied());
        self.exchange.meter.end(self.prepared, self.undo, outcome);
    }
}

impl Exchange {
    /// Sends the prepared body and takes the reply through `undo`. Gives an unstreamed reply's own bytes.
    pub(super) async fn attempt(
        &mut self,
        prepared: &mut Prepared,
        undo: &mut Undo,
    ) -> Result<Bytes, Failure> {
        self.meter.begin(prepared, undo).await?;
        let mut call = Metered { exchange: self, prepared, undo, outcome: None };
        let outcome = call.exchange.call_upstream(call.prepared, call.undo).await;
        call.outcome = Some(outcome.as_ref().map(drop).map_err(Failure::clone));
        drop(call);
        outcome.map_err(|failure| match prepared.target.provider.secret() {
            Some(secret) => failure.without(secret),
            None => failure,
        })
    }

    async fn call_upstream(&mut self, prepared: &mut Prepared, undo: &mut Undo) -> Result<Bytes, Failure> {
        let (protocol, streams) = (prepared.target.protocol, prepared.request.streams());
        let path = protocol.codec().path(&prepared.target.model, streams);
        let request = http_request(
            &prepared.target,
            &path,
            prepared.headers.clone(),
            std::mem::take(&mut prepared.body),
        )?;
        let limit = self.config.timeouts.first_byte;
        self.meter.flight.reach = Reach::Sent;
        let sending = Box::pin(self.client.transport.send(request)).map(Ok);
        let response = self.within(limit, "no reply", sending).await?;
        self.meter.flight.reach = Reach::of(&response);
        let response = response?;
        if !response.status().is_success() {
            return Err(self.refusal(&prepared.target, response).await);
        }
        if streams {
            self.read_stream(response.into_body(), prepared, undo).await?;
            return Ok(Bytes::new());
        }
        let body = response.into_body().collect(MAX_REPLY);
        let body = self.within(self.config.timeouts.idle, "no whole reply", body).await?;
        let document = Document::parse(body.clone())?;
        undo.reply(&Reply::decode(protocol, document.root())?, self.progress.lock().reply_notes());
        if let Some(pass) = &self.meter.pass {
            let mut ids = Vec::new();
            held::issued(document.root(), &mut ids);
            pass.keep_issued(ids).await;
        }
        Ok(body)
    }

    async fn within<T>(
        &self,
        limit: Duration,
        lack: &str,
        work: impl Future<Output = Result<T, TransportError>>,
    ) -> Result<T, Failure> {
        match timeout_at(self.deadline.min(Instant::now() + limit), work).await {
            Ok(outcome) => Ok(outcome?),
            Err(_) => Err(self.timed_out(limit, lack)),
        }
    }

    fn timed_out(&self, limit: Duration, lack: &str) -> Failure {
        let message = if Instant::now() >= self.deadline {
            format!(
                "the request took longer than its total of {:?}; see [timeouts]",
                self.config.timeouts.total
            )
        } else {
            format!("the upstream sent {lack} for {limit:?}; see [timeouts]")
        };
        Failure::new(ErrorClass::Network, message).with_status(504)
    }

    async fn refusal(&self, target: &Target, response: Response<Incoming>) -> Failure {
        let (head, body) = response.into_parts();
        if head.status.is_redirection() {
            let message = format!(
                "the upstream answered {}, and redirects are not followed; correct its base_url",
                head.status
            );
            return Failure::new(ErrorClass::ServerError, message);
        }
        let body = self.within(self.config.timeouts.connect, "no error body", body.collect(MAX_ERROR)).await;
        let failure = Failure::from_upstream(target.protocol, head.status.as_u16(), body.unwrap_or_default());
        failure.with_headers(|name| head.headers.get(name)?.to_str().ok(), SystemTime::now())
    }

    async fn read_stream(
        &mut self,
        mut body: Incoming,
        prepared: &mut Prepared,
        undo: &mut Undo,
    ) -> Result<(), Failure> {
        let mut inlet = Inlet::new(prepared.target.protocol);
        inlet.issued = self.meter.pass.is_some().then(Vec::new);
        let idle = self.config.timeouts.idle;
        let mut last_read = Instant::now();
        // The timer is moved only when it fires, since moving it for each read would cost more than the read.
        let mut timer = pin!(sleep_until(self.deadline.min(last_read + idle)));
        let read = poll_fn(|cx| {
            let mut state = self.progress.lock();
            let Some(outlet) = &mut state.outlet else { return Poll::Ready(Ok(())) };
            let mut taken = 0;
            while let Poll::Ready(chunk) = body.poll_chunk(cx) {
                let Some(chunk) = chunk else { return Poll::Ready(Ok(())) };
                let chunk = match chunk {
                    Ok(chunk) => chunk,
                    Err(_) if inlet.has_ending() => return Poll::Ready(Ok(())),
                    Err(error) => {
                        return Poll::Ready(Err(Failure::new(
                            ErrorClass::InterruptedStream,
                            error.to_string(),
                        )));
                    }
                };
                taken += chunk.len();
                inlet.feed(chunk);
                let pumped = outlet.pump(&mut inlet, undo);
                undo.raw.usage = inlet.usage();
                pumped?;
                if inlet.is_done() {
                    return Poll::Ready(Ok(()));
                } else if taken >= READ_AHEAD {
                    cx.waker().wake_by_ref();
                    break;
                }
            }
            if taken > 0 {
                last_read = Instant::now();
            }
            if outlet.has_content() && self.first_content.is_none() {
                self.first_content = Some(last_read);
                self.meter.content_began(&prepared.request, last_read);
                // The headers are slices of the buffer that they were read into.
                (self.call.request, self.call.headers) = Default::default();
                if self.speaks == Some(prepared.target.protocol) || !prepared.may_be_carried_on() {
                    prepared.request = Request::default();
                }
            }
            loop {
                ready!(timer.as_mut().poll(cx));
                let due = self.deadline.min(last_read + idle);
                if due > Instant::now() {
                    timer.as_mut().reset(due);
                } else if inlet.has_ending() {
                    return Poll::Ready(Ok(()));
                } else {
                    return Poll::Ready(Err(self.timed_out(idle, "nothing")));
                }
            }
        });
        read.await?;
        body.finish();
        if let Some((pass, ids)) = self.meter.pass.as_ref().zip(inlet.issued.take()) {
            pass.keep_issued(ids).await;
        }
        let mut state = self.progress.lock();
        state.outlet.as_mut().map_or(Ok(()), |outlet| outlet.drain(&mut inlet, undo))?;
        if prepared.target.protocol.has_end_event() && !inlet.is_done() {
            let message = "the stream said why the model stopped, but lacked the event that ends it";
            state.reply_notes().on_reply(NoteKind::Changed, "end_event_missing", "", message);
        }
        Ok(())
    }
}

/// A POST of JSON to `path` at the target's provider.
pub(crate) fn http_request(
    target: &Target,
    path: &str,
    mut headers: HeaderMap,
    body: Vec<Bytes>,
) -> Result<http::Request<Vec<Bytes>>, Failure> {
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    headers.insert(USER_AGENT, HeaderValue::from_static(concat!("interlingua/", env!("CARGO_PKG_VERSION"))));
    target.provider.authorize(target.protocol, &mut headers);
    let request = http::Request::post(target.provider.url(target.protocol, path)).body(body);
    let mut request = request
        .map_err(|_| Failure::new(ErrorClass::InvalidRequest, "the model's name does not fit in a URL"))?;
    *request.headers_mut() = headers;
    Ok(request)
}

impl From<TransportError> for Failure {
    fn from(error: TransportError) -> Self {
        let failure = Self::new(ErrorClass::Network, error.to_string());
        if error.failure() == transport::Failure::Timeout { failure.with_status(504) } else { failure }
    }
}
