//! The HTTP client for upstream calls.
//!
//! It speaks HTTP/1.1 and, where TLS negotiates it, HTTP/2. It follows no redirect, and sends a request
//! again only when the server cannot have acted on it. Only connecting has a timeout here: a caller bounds
//! the wait for a reply by dropping the future or the [`Incoming`], which cancels the call.

mod chunks;
mod dial;
mod error;
mod http1;
mod http2;
mod incoming;
mod origin;
mod pool;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, Bytes};
use http::header::CONTENT_LENGTH;
use http::{Method, Request, Response};
use rustls::RootCertStore;

use self::chunks::Chunks;
use self::dial::Dialer;
pub use self::error::{Failure, TransportError};
pub use self::incoming::Incoming;
use self::origin::Origin;
use self::pool::{Checkout, Connection, Pool};

/// How often servers may turn a request away unread before the caller hears of it.
const MAX_REFUSALS: usize = 3;

/// The settings of a [`Transport`].
#[derive(Clone)]
pub struct Options {
    /// The time allowed for name lookup, TCP, the proxy and TLS together.
    pub connect_timeout: Duration,
    /// How long an unused connection stays open.
    pub idle_timeout: Duration,
    /// How many unused HTTP/1.1 connections stay open for each host.
    pub max_idle: usize,
    /// A proxy URL for every upstream, loopback included, in place of the environment's.
    pub proxy: Option<String>,
    /// The certificate authorities to trust, in place of the system's.
    pub roots: Option<Arc<RootCertStore>>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            connect_timeout: Duration::from_secs(10),
            // Under the 60 s at which common load balancers close, so that we close first.
            idle_timeout: Duration::from_secs(50),
            max_idle: 256,
            proxy: None,
            roots: None,
        }
    }
}

/// A pooling HTTP client. Clones share their connections.
#[derive(Clone)]
pub struct Transport {
    dialer: Arc<Dialer>,
    pool: Arc<Pool>,
}

impl Transport {
    /// A client that trusts the system's certificate authorities (or `SSL_CERT_FILE`) and obeys
    /// `HTTP_PROXY`, `HTTPS_PROXY`, `ALL_PROXY` and `NO_PROXY`. It reaches loopback upstreams directly.
    pub fn new(connect_timeout: Duration) -> Self {
        Self::with_options(Options { connect_timeout, ..Options::default() })
    }

    /// A client with settings of the caller's choice.
    pub fn with_options(options: Options) -> Self {
        Self { dialer: Arc::new(Dialer::new(options)), pool: Arc::default() }
    }

    /// The same client with an empty pool. A connection is driven by the runtime that opened it, so each
    /// runtime should have its own.
    pub fn with_own_pool(&self) -> Self {
        Self { dialer: self.dialer.clone(), pool: Arc::default() }
    }

    /// Sends a request to its absolute URI, and returns once the reply's head has arrived.
    ///
    /// The body's chunks are written as they are, under one `Content-Length`.
    pub async fn send(&self, request: Request<Vec<Bytes>>) -> Result<Response<Incoming>, TransportError> {
        let origin = self.pool.origin(request.uri(), &self.dialer)?;
        let mut request = request.map(Chunks::from);
        let length = request.body().remaining();
        if length > 0 || request.method() != Method::GET {
            request.headers_mut().insert(CONTENT_LENGTH, length.into());
        }

        if origin.connections.have_rested() {
            // A runtime that was not running has yet to learn which connections were closed meanwhile.
            tokio::task::yield_now().await;
        }
        let mut refusals = 0;
        loop {
            // The boxes keep the rare and the large out of the future that every request allocates.
            let connection = match origin.connections.checkout() {
                Checkout::Ready(connection) => connection,
                busy => Box::pin(self.connect(&origin, busy)).await?,
            };
            let outcome = match connection {
                Connection::Http1(connection) => connection.send(request, &origin).await,
                Connection::Http2(stream) => Box::pin(stream.send(request, &origin)).await,
            };
            match outcome {
                Outcome::Replied(response) => return Ok(response),
                Outcome::Unread(unread, _) if refusals < MAX_REFUSALS => request = unread,
                Outcome::Unread(_, error) | Outcome::Failed(error) => return Err(error),
            }
            refusals += 1;
        }
    }

    async fn connect(&self, origin: &Origin, mut checkout: Checkout) -> Result<Connection, TransportError> {
        let connecting = async {
            loop {
                match checkout {
                    Checkout::Ready(connection) => return Ok(connection),
                    Checkout::Dial(_turn) => {
                        let dialed = self.dialer.dial(origin).await;
                        origin.connections.dialed(dialed.as_ref().ok());
                        return dialed;
                    }
                    Checkout::Wait(mut dialing) => _ = dialing.changed().await,
                }
                checkout = origin.connections.checkout();
            }
        };
        let limit = self.dialer.options.connect_timeout;
        tokio::time::timeout(limit, connecting).await.unwrap_or_else(|_| {
            Err(TransportError::unsent(origin, Failure::Timeout, format!("no connection within {limit:?}")))
        })
    }
}

impl fmt::Debug for Transport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transport").finish_non_exhaustive()
    }
}

/// What became of a request on one connection.
enum Outcome {
    Replied(Response<Incoming>),
    /// The server certainly did not act on it, so it may go out on another connection.
    Unread(Request<Chunks>, TransportError),
    Failed(TransportError),
}
