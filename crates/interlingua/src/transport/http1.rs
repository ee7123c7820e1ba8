//! An HTTP/1.1 connection, driven by whoever waits on it.
//!
//! The protocol is ureq-proto's, which does no I/O. So a waiting stream holds no buffer, task or channel, and
//! all that one read brought is one chunk.

use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};

use bytes::{Buf, Bytes};
use http::header::{HOST, PROXY_AUTHORIZATION};
use http::{Request, Response};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use ureq_proto::BodyMode;
use ureq_proto::client::state::{RecvBody, RecvResponse};
use ureq_proto::client::{Call, RecvBodyResult, RecvResponseResult, SendRequestResult};

use super::chunks::Chunks;
use super::dial::Io;
use super::error::BoxError;
use super::origin::Origin;
use super::{Failure, Incoming, Outcome, TransportError};

/// The most that one read takes, and the bound on a reply's head and on its trailers.
const MAX_READ: usize = 64 << 10;

pub(super) struct Connection {
    io: Io,
    /// What has been read and could not be used yet.
    unused: Vec<u8>,
    /// Set when the connection cannot carry another request.
    spent: bool,
}

/// A reply's body on its connection.
pub(super) struct Body {
    /// `None` once the body has ended.
    call: Option<Call<RecvBody>>,
    pub connection: Connection,
}

impl Connection {
    pub fn new(io: Io) -> Self {
        Self { io, unused: Vec::new(), spent: false }
    }

    pub async fn send(mut self, request: Request<Chunks>, origin: &Arc<Origin>) -> Outcome {
        let (mut call, mut unsent) = match prepare(request, origin) {
            Ok(prepared) => prepared,
            Err(cause) => return Outcome::Failed(TransportError::unsent(origin, Failure::Invalid, cause)),
        };
        let (length, mut written) = (unsent.remaining(), None);
        // A server may refuse a large request before it has read it, so the reply is awaited throughout.
        let head = poll_fn(|cx| {
            if written.is_none()
                && let Poll::Ready(outcome) = self.poll_write(cx, &mut unsent)
            {
                written = Some(outcome);
            }
            self.poll_head(cx, &mut call)
        });
        let response = match head.await {
            Ok(response) => response,
            Err(cause) => {
                let error =
                    if unsent.remaining() == length { TransportError::unsent } else { TransportError::sent };
                return Outcome::Failed(error(origin, Failure::Reset, cause));
            }
        };
        self.spent = !matches!(written, Some(Ok(())));
        let call = match call.proceed() {
            Some(RecvResponseResult::RecvBody(call)) => Some(call),
            Some(RecvResponseResult::Cleanup(call)) if !call.must_close_connection() => None,
            _ => {
                self.spent = true;
                None
            }
        };
        Outcome::Replied(response.map(|()| Incoming::http1(Body { call, connection: self }, origin)))
    }

    fn poll_write(&mut self, cx: &mut Context<'_>, unsent: &mut Chunks) -> Poll<io::Result<()>> {
        while unsent.has_remaining() {
            let mut slices = [IoSlice::new(&[]); 32];
            let count = unsent.chunks_vectored(&mut slices);
            match ready!(Pin::new(&mut self.io).poll_write_vectored(cx, &slices[..count]))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                written => unsent.advance(written),
            }
        }
        Pin::new(&mut self.io).poll_flush(cx)
    }

    fn poll_head(
        &mut self,
        cx: &mut Context<'_>,
        call: &mut Call<RecvResponse>,
    ) -> Poll<Result<Response<()>, BoxError>> {
        let head = ready!(self.poll_parse(cx, |input| Ok(call.try_response(input, false)?)))?;
        Poll::Ready(head.ok_or_else(|| "the connection closed before a reply".into()))
    }

    /// Reads until `parse`, which says how many bytes it used, gives a value. `None` is the end of the input.
    fn poll_parse<T>(
        &mut self,
        cx: &mut Context<'_>,
        mut parse: impl FnMut(&[u8]) -> Result<(usize, Option<T>), BoxError>,
    ) -> Poll<Result<Option<T>, BoxError>> {
        let mut space = [MaybeUninit::uninit(); MAX_READ];
        loop {
            while !self.unused.is_empty() {
                let (used, value) = parse(&self.unused)?;
                self.unused = self.unused[used..].to_vec();
                if value.is_some() {
                    return Poll::Ready(Ok(value));
                } else if self.unused.len() >= MAX_READ {
                    return Poll::Ready(Err("the reply's head or trailers are too long".into()));
                } else if used == 0 {
                    break;
                }
            }
            let mut read = ReadBuf::uninit(&mut space);
            ready!(Pin::new(&mut self.io).poll_read(cx, &mut read))?;
            let input = read.filled();
            if input.is_empty() {
                return Poll::Ready(Ok(None));
            }
            let (used, value) = if self.unused.is_empty() { parse(input)? } else { (0, None) };
            self.unused.extend_from_slice(&input[used..]);
            if value.is_some() {
                return Poll::Ready(Ok(value));
            }
        }
    }

    /// Whether the connection is open and between requests.
    pub fn is_reusable(&mut self) -> bool {
        let mut cx = Context::from_waker(Waker::noop());
        !self.spent
            && self.unused.is_empty()
            && Pin::new(&mut self.io).poll_read(&mut cx, &mut ReadBuf::new(&mut [0; 2])).is_pending()
    }
}

impl Body {
    pub fn poll_chunk(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Bytes>, BoxError>> {
        let Some(call) = &mut self.call else { return Poll::Ready(Ok(None)) };
        let ends_at_close = call.body_mode() == BodyMode::CloseDelimited;
        let has_ended = |call: &Call<RecvBody>| !ends_at_close && call.can_proceed();
        let chunk = ready!(self.connection.poll_parse(cx, |input| {
            let mut chunk = vec![0; input.len()];
            let (used, length) = call.read(input, &mut chunk)?;
            chunk.truncate(length);
            Ok((used, (length > 0 || has_ended(call)).then(|| chunk.into())))
        }))?;
        if chunk.is_none() && !ends_at_close {
            return Poll::Ready(Err("the connection closed before the reply's end".into()));
        } else if chunk.is_none() || has_ended(call) {
            let end = self.call.take().and_then(Call::<RecvBody>::proceed);
            self.connection.spent |=
                !matches!(end, Some(RecvBodyResult::Cleanup(call)) if !call.must_close_connection());
        }
        Poll::Ready(Ok(chunk))
    }
}

/// The bytes of a request, and the protocol's state once they have been written.
fn prepare(request: Request<Chunks>, origin: &Origin) -> Result<(Call<RecvResponse>, Chunks), BoxError> {
    let (mut parts, mut bytes) = request.into_parts();
    parts.headers.insert(HOST, origin.host_header.clone());
    if let Some(credentials) = origin.forwarder().and_then(|proxy| proxy.basic_auth()) {
        parts.headers.insert(PROXY_AUTHORIZATION, credentials.clone());
    }
    let fields: usize = parts.headers.iter().map(|(name, value)| name.as_str().len() + value.len() + 4).sum();
    let target = parts.uri.path_and_query().map_or(0, |path| path.as_str().len()) + origin.host_header.len();
    let mut head = vec![0; fields + target + 64];
    let mut call = Call::new(Request::from_parts(parts, ()))?;
    call.absolute_form(origin.forwarder().is_some());
    let mut call = call.proceed();
    let length = call.write(&mut head)?;
    head.truncate(length);
    let call = match call.proceed()? {
        Some(SendRequestResult::RecvResponse(call)) => Some(call),
        Some(SendRequestResult::SendBody(mut call)) => {
            call.consume_direct_write(bytes.remaining())?;
            call.proceed()
        }
        Some(SendRequestResult::Await100(_)) | None => None,
    };
    bytes.prepend(head.into());
    Ok((call.ok_or("the request's head cannot be written")?, bytes))
}
