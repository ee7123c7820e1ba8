//! An HTTP/1.1 connection, driven by whoever waits on it.
//!
//! As a task of its own it would hand over one chunk per wake-up, and each would leave in its own write.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use http::header::{HOST, PROXY_AUTHORIZATION};
use http::{Request, Uri};
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use tokio::task::coop::unconstrained;

use super::chunks::Chunks;
use super::dial::Io;
use super::error::BoxError;
use super::origin::Origin;
use super::{Failure, Incoming, Outcome, TransportError};

/// Bounds a reply's head, and the read buffer that a pooled connection keeps after a burst.
const MAX_BUFFER: usize = 64 << 10;

pub(super) struct Connection {
    sender: http1::SendRequest<Chunks>,
    /// `None` once the connection has ended.
    driver: Option<http1::Connection<TokioIo<Io>, Chunks>>,
}

pub(super) async fn handshake(io: Io) -> Result<Box<Connection>, BoxError> {
    let (sender, driver) = http1::Builder::new().max_buf_size(MAX_BUFFER).handshake(TokioIo::new(io)).await?;
    Ok(Box::new(Connection { sender, driver: Some(driver) }))
}

impl Connection {
    pub async fn send(mut self: Box<Self>, mut request: Request<Chunks>, origin: &Arc<Origin>) -> Outcome {
        request.headers_mut().insert(HOST, origin.host_header.clone());
        let absolute = request.uri().clone();
        match origin.forwarder() {
            None => {
                *request.uri_mut() = absolute.path_and_query().cloned().map(Uri::from).unwrap_or_default()
            }
            Some(proxy) => {
                if let Some(credentials) = proxy.basic_auth() {
                    request.headers_mut().insert(PROXY_AUTHORIZATION, credentials.clone());
                }
            }
        }

        // Unconstrained, since tokio would signal a spent budget to the waker that does nothing.
        let mut reply = pin!(unconstrained(self.sender.try_send_request(request)));
        match poll_fn(|cx| self.poll_for(cx, |cx| reply.as_mut().poll(cx))).await {
            Ok(response) => Outcome::Replied(response.map(|body| Incoming::http1(body, self, origin))),
            Err(mut error) => match error.take_message() {
                Some(mut request) => {
                    *request.uri_mut() = absolute;
                    Outcome::Unread(
                        request,
                        TransportError::unsent(origin, Failure::Reset, error.into_error()),
                    )
                }
                None => Outcome::Failed(TransportError::sent(origin, Failure::Reset, error.into_error())),
            },
        }
    }

    /// Drives the connection until `output`, which only this connection feeds, is ready.
    ///
    /// The task's waker is handed over only when there is nothing left to do but wait for the socket.
    /// Otherwise hyper's inner channels would wake the running task once for each chunk.
    pub fn poll_for<T>(
        &mut self,
        cx: &mut Context<'_>,
        mut output: impl FnMut(&mut Context<'_>) -> Poll<T>,
    ) -> Poll<T> {
        for waker in [Waker::noop(), cx.waker()] {
            self.drive(waker);
            if let ready @ Poll::Ready(_) = output(&mut Context::from_waker(Waker::noop())) {
                return ready;
            }
        }
        Poll::Pending
    }

    /// Whether the connection is open and between requests.
    pub fn is_reusable(&mut self) -> bool {
        self.drive(Waker::noop());
        self.driver.is_some() && self.sender.is_ready()
    }

    fn drive(&mut self, waker: &Waker) {
        // Its errors reach the reply or the body, at the latest when it is dropped.
        self.driver.take_if(|driver| Pin::new(driver).poll(&mut Context::from_waker(waker)).is_ready());
    }
}
