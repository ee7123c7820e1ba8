//! Opens connections: TCP, then the proxy's tunnel, then TLS, then HTTP.

use std::future::{Ready, ready};
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use http::Uri;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::TokioIo;
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, RootCertStore};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::OnceCell;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tower_service::Service;

use super::error::BoxError;
use super::origin::{Origin, bare_host, is_loopback, is_tls};
use super::pool::Connection;
use super::{Failure, Options, TransportError, http1, http2};

const HTTP1: &[u8] = b"http/1.1";
const HTTP2: &[u8] = b"h2";

pub(super) trait Duplex: AsyncRead + AsyncWrite + Send + Sync + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Sync + Unpin> Duplex for T {}

/// A socket under any layers of TLS.
pub(super) type Io = Box<dyn Duplex>;

pub(super) struct Dialer {
    pub options: Options,
    proxies: Option<Matcher>,
    tls: OnceCell<Arc<ClientConfig>>,
}

impl Dialer {
    pub fn new(options: Options) -> Self {
        let proxies = match &options.proxy {
            Some(url) => Matcher::builder().all(url.clone()).build_strict().ok(),
            None => Some(Matcher::from_env()),
        };
        Self { options, proxies, tls: OnceCell::new() }
    }

    pub fn proxy_for(&self, uri: &Uri) -> Result<Option<Intercept>, TransportError> {
        if self.options.proxy.is_none() && is_loopback(uri) {
            return Ok(None);
        }
        let usable = |proxy: &Intercept| matches!(proxy.uri().scheme_str(), Some("http" | "https"));
        let proxy = self.proxies.as_ref().map(|proxies| proxies.intercept(uri));
        proxy.filter(|proxy| proxy.as_ref().is_none_or(usable)).ok_or_else(|| {
            let why =
                "its proxy must be an http:// or https:// URL; change the proxy, or add the host to NO_PROXY";
            TransportError::new(bare_host(uri), Failure::Invalid, why)
        })
    }

    pub async fn dial(&self, origin: &Origin) -> Result<Connection, TransportError> {
        let unreachable = |cause: BoxError| TransportError::unsent(origin, Failure::Connect, cause);
        let mut io: Io = match &origin.proxy {
            None => Box::new(tcp(&origin.uri).await.map_err(unreachable)?),
            Some(proxy) => self
                .through(proxy, &origin.uri)
                .await
                .map_err(|cause| unreachable(Box::new(ProxyFailed { proxy: proxy.uri().clone(), cause })))?,
        };
        if is_tls(&origin.uri) {
            let tls = self.secure(io, &origin.uri, &[HTTP2, HTTP1]).await;
            let tls = tls.map_err(|cause| TransportError::unsent(origin, Failure::Tls, cause))?;
            let multiplexed = tls.get_ref().1.alpn_protocol() == Some(HTTP2);
            io = Box::new(tls);
            if multiplexed {
                return http2::handshake(io).await.map(Connection::Http2).map_err(unreachable);
            }
        }
        Ok(Connection::Http1(http1::Connection::new(io)))
    }

    async fn through(&self, proxy: &Intercept, target: &Uri) -> Result<Io, BoxError> {
        let mut io: Io = Box::new(tcp(proxy.uri()).await?);
        if is_tls(proxy.uri()) {
            io = Box::new(self.secure(io, proxy.uri(), &[HTTP1]).await?);
        }
        if !is_tls(target) {
            return Ok(io);
        }
        let mut tunnel = Tunnel::new(proxy.uri().clone(), Opened(Some(io)));
        if let Some(credentials) = proxy.basic_auth() {
            tunnel = tunnel.with_auth(credentials.clone());
        }
        Ok(tunnel.call(target.clone()).await?.into_inner())
    }

    async fn secure(&self, io: Io, uri: &Uri, protocols: &[&[u8]]) -> Result<TlsStream<Io>, BoxError> {
        let config = self.tls.get_or_try_init(|| self.tls_config()).await?;
        let name = ServerName::try_from(bare_host(uri).to_owned())?;
        let protocols = protocols.iter().map(|protocol| protocol.to_vec()).collect();
        Ok(TlsConnector::from(config.clone()).with_alpn(protocols).connect(name, io).await?)
    }

    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but is small and quick to build")]
    async fn tls_config(&self) -> Result<Arc<ClientConfig>, BoxError> {
        let roots = match &self.options.roots {
            Some(roots) => roots.clone(),
            None => Arc::new(tokio::task::spawn_blocking(system_roots).await??),
        };
        let config = ClientConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()))
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_no_client_auth();
        Ok(Arc::new(config))
    }
}

fn system_roots() -> Result<RootCertStore, BoxError> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    if roots.is_empty() {
        return Err(
            "found no trusted certificates; install ca-certificates, or set SSL_CERT_FILE to a PEM file"
                .into(),
        );
    }
    Ok(roots)
}

async fn tcp(uri: &Uri) -> Result<TcpStream, BoxError> {
    let mut connector = HttpConnector::new();
    connector.enforce_http(false);
    connector.set_nodelay(true);
    // A model can think in silence for longer than a NAT remembers a connection.
    connector.set_keepalive(Some(Duration::from_secs(30)));
    connector.set_keepalive_interval(Some(Duration::from_secs(10)));
    connector.set_keepalive_retries(Some(3));
    // Keep-alive pauses while data is unacknowledged, and a dead HTTP/2 connection would go on attracting
    // requests. Plain servers are spared: a busy local one may leave a body unread for minutes.
    #[cfg(target_os = "linux")]
    connector.set_tcp_user_timeout(is_tls(uri).then_some(Duration::from_secs(60)));
    Ok(connector.call(uri.clone()).await?.into_inner())
}

#[derive(Debug, thiserror::Error)]
#[error("through the proxy {proxy}")]
struct ProxyFailed {
    proxy: Uri,
    #[source]
    cause: BoxError,
}

/// Hands an open connection to [`Tunnel`], which expects to open its own.
struct Opened(Option<Io>);

impl Service<Uri> for Opened {
    type Response = TokioIo<Io>;
    type Error = &'static str;
    type Future = Ready<Result<Self::Response, Self::Error>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, _: Uri) -> Self::Future {
        ready(self.0.take().map(TokioIo::new).ok_or("the connection is already in use"))
    }
}
