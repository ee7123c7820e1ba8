//! Local peers that a test plays by hand, step by step.

use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use interlingua::transport::{Options, Transport};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::{RootCertStore, ServerConfig};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

pub const OK: &str = "HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nok";
pub const CHUNKED: &str = "HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n";

pub static AUTHORITY: LazyLock<CertifiedIssuer<'static, KeyPair>> = LazyLock::new(|| {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, "Test authority");
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
});

/// Options that trust the test authority.
pub fn options() -> Options {
    let mut roots = RootCertStore::empty();
    roots.add(AUTHORITY.der().clone()).unwrap();
    Options { roots: Some(Arc::new(roots)), ..Options::default() }
}

pub fn client() -> Transport {
    Transport::with_options(options())
}

/// Accepts TLS as 127.0.0.1 or upstream.test, offering one protocol.
#[allow(deprecated, reason = "the provider that the client uses")]
pub async fn secure<T: AsyncRead + AsyncWrite + Unpin>(
    io: T,
    protocol: &str,
) -> std::io::Result<TlsStream<T>> {
    let key = KeyPair::generate().unwrap();
    let names = CertificateParams::new(["127.0.0.1".to_owned(), "upstream.test".to_owned()]).unwrap();
    let chain = vec![names.signed_by(&key, &AUTHORITY).unwrap().der().clone()];
    let mut config = ServerConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()))
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(chain, PrivatePkcs8KeyDer::from(key.serialize_der()).into())
        .unwrap();
    config.alpn_protocols = vec![protocol.into()];
    TlsAcceptor::from(Arc::new(config)).accept(io).await
}

pub struct Server {
    listener: TcpListener,
    pub address: String,
}

impl Server {
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        Self { address: listener.local_addr().unwrap().to_string(), listener }
    }

    pub fn url(&self, scheme: &str) -> String {
        format!("{scheme}://{}/v1/messages?key=secret", self.address)
    }

    pub async fn socket(&self) -> TcpStream {
        let (socket, _) = self.listener.accept().await.unwrap();
        socket.set_nodelay(true).unwrap();
        socket
    }

    pub async fn http1(&self) -> Peer<TcpStream> {
        Peer::new(self.socket().await)
    }

    pub async fn http2(&self, streams: u32) -> h2::server::Connection<TlsStream<TcpStream>, Bytes> {
        let tls = secure(self.socket().await, "h2").await.unwrap();
        h2::server::Builder::new().max_concurrent_streams(streams).handshake(tls).await.unwrap()
    }

    /// Whether a connection waits to be accepted.
    pub async fn has_caller(&self) -> bool {
        tokio::time::timeout(std::time::Duration::from_millis(20), self.socket()).await.is_ok()
    }
}

/// The server's end of an HTTP/1.1 connection.
pub struct Peer<T>(pub BufReader<T>);

impl<T: AsyncRead + AsyncWrite + Unpin> Peer<T> {
    pub fn new(io: T) -> Self {
        Self(BufReader::new(io))
    }

    /// Reads a request, writes `reply`, and returns the request's head and body.
    pub async fn answer(&mut self, reply: &str) -> (String, Vec<u8>) {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            assert_ne!(self.0.read_line(&mut head).await.unwrap(), 0, "the client closed the connection");
        }
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: "));
        let mut body = vec![0; length.map_or(0, |length| length.parse().unwrap())];
        self.0.read_exact(&mut body).await.unwrap();
        self.write(reply).await;
        (head, body)
    }

    pub async fn write(&mut self, text: &str) {
        self.0.write_all(text.as_bytes()).await.unwrap();
        self.0.flush().await.unwrap();
    }

    /// Returns once the client has closed the connection.
    pub async fn closed(&mut self) {
        assert_eq!(self.0.read(&mut [0]).await.unwrap_or(0), 0, "the client sent more");
    }
}
