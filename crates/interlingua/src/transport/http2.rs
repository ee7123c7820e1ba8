//! An HTTP/2 connection, shared by as many requests as the server allows.
//!
//! This uses h2 without hyper's wrapper, whose sender hides the server's stream limit.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use bytes::Bytes;
use h2::Reason;
use h2::client::{ResponseFuture, SendRequest};
use http::Request;
use http::header::HOST;

use super::chunks::Chunks;
use super::dial::Io;
use super::error::BoxError;
use super::origin::Origin;
use super::{Failure, Incoming, Outcome, TransportError};

/// What one slow reader can leave waiting in memory.
const STREAM_WINDOW: u32 = 512 << 10;
const MAX_STREAMS: u32 = 1024;
const MAX_HEAD: u32 = 64 << 10;

/// The pool's handle on a connection. The connection closes once this and its streams are gone.
pub(super) struct Connection(Arc<SendRequest<Bytes>>);

/// The right to one stream, counted by the handle's references.
pub(super) struct Stream(Arc<SendRequest<Bytes>>);

/// Returns once the server has said how many streams it takes.
pub(super) async fn handshake(io: Io) -> Result<Stream, BoxError> {
    let (sender, mut driver) = h2::client::Builder::new()
        .initial_max_send_streams(0)
        .initial_window_size(STREAM_WINDOW)
        // Room for every stream's window, so that stalled readers never starve the others.
        .initial_connection_window_size(STREAM_WINDOW * MAX_STREAMS)
        .max_header_list_size(MAX_HEAD)
        .enable_push(false)
        .handshake(io)
        .await?;
    poll_fn(|cx| match Pin::new(&mut driver).poll(cx)? {
        Poll::Ready(()) => Poll::Ready(Err(BoxError::from("the server closed the connection at once"))),
        Poll::Pending if sender.current_max_send_streams() > 0 => Poll::Ready(Ok(())),
        Poll::Pending => Poll::Pending,
    })
    .await?;
    tokio::spawn(driver);
    Ok(Stream(Arc::new(sender)))
}

impl Connection {
    pub fn streams(&self) -> usize {
        Arc::strong_count(&self.0) - 1
    }

    pub fn is_open(&self) -> bool {
        let ready = SendRequest::clone(&self.0).poll_ready(&mut Context::from_waker(Waker::noop()));
        matches!(ready, Poll::Ready(Ok(())))
    }

    pub fn reserve(&self) -> Option<Stream> {
        let limit = self.0.current_max_send_streams().min(MAX_STREAMS as usize);
        (self.streams() < limit && self.is_open()).then(|| Stream(self.0.clone()))
    }
}

impl Stream {
    pub fn connection(&self) -> Connection {
        Connection(self.0.clone())
    }

    /// Keeps the request until the reply's head, since a server that is shutting down may still refuse it.
    pub async fn send(self, request: Request<Chunks>, origin: &Arc<Origin>) -> Outcome {
        let unread =
            |request, error| Outcome::Unread(request, TransportError::unsent(origin, Failure::Reset, error));
        let reply = match self.start(&request) {
            Ok(reply) => reply,
            Err(error) => return unread(request, error),
        };
        match reply.await {
            Ok(response) => Outcome::Replied(response.map(|body| Incoming::http2(body, self, origin))),
            Err(error) if was_refused(&error) => unread(request, error),
            Err(error) => Outcome::Failed(TransportError::sent(origin, Failure::Reset, error)),
        }
    }

    fn start(&self, request: &Request<Chunks>) -> Result<ResponseFuture, h2::Error> {
        let mut head = Request::new(());
        *head.method_mut() = request.method().clone();
        *head.uri_mut() = request.uri().clone();
        *head.headers_mut() = request.headers().clone();
        head.headers_mut().remove(HOST);

        let pieces = request.body().pieces();
        let count = pieces.len();
        let (reply, mut body) = SendRequest::clone(&self.0).send_request(head, count == 0)?;
        // h2 queues the pieces uncopied. If the stream has already ended, the reply says why.
        _ = pieces
            .enumerate()
            .try_for_each(|(index, piece)| body.send_data(piece.clone(), index + 1 == count));
        Ok(reply)
    }
}

/// The two ways in which a server promises that it did nothing (RFC 9113, section 8.7).
fn was_refused(error: &h2::Error) -> bool {
    error.is_remote()
        && match error.reason() {
            Some(Reason::REFUSED_STREAM) => error.is_reset(),
            Some(Reason::NO_ERROR) => error.is_go_away(),
            _ => false,
        }
}
