//! TLS under an authority of the mock's own, with HTTP/2 for whoever negotiates a protocol.

use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use bytes::Bytes;
use h2::server::SendResponse;
use h2::{RecvStream, SendStream};
use http::Response;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::ServerConfig;
use rustls::pki_types::PrivatePkcs8KeyDer;
use tempfile::NamedTempFile;
use tokio::net::TcpStream;
use tokio::task::{JoinSet, yield_now};
use tokio_rustls::TlsAcceptor;

use super::{Sink, State, http1};

const WINDOW: u32 = 1 << 20;
/// As many as common front ends allow on one connection.
const STREAMS: u32 = 100;

pub(super) struct Server {
    acceptor: TlsAcceptor,
    authority: NamedTempFile,
}

impl Server {
    #[allow(deprecated, reason = "the provider that the gateway uses")]
    pub fn new() -> Result<Self> {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, "Benchmark authority");
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let (issuer, key) =
            (CertifiedIssuer::self_signed(params, KeyPair::generate()?)?, KeyPair::generate()?);
        let names = ["localhost", "127.0.0.1"].map(String::from);
        let certificate = CertificateParams::new(names)?.signed_by(&key, &issuer)?;
        let key = PrivatePkcs8KeyDer::from(key.serialize_der()).into();
        let mut config = ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(vec![certificate.der().clone()], key)?;
        // A gateway that offered only HTTP/1.1 would fail its handshake. nginx offers nothing.
        config.alpn_protocols = vec![b"h2".into()];
        let mut authority = NamedTempFile::new()?;
        authority.write_all(issuer.pem().as_bytes())?;
        Ok(Self { acceptor: Arc::new(config).into(), authority })
    }

    pub fn authority(&self) -> PathBuf {
        self.authority.path().into()
    }

    pub async fn serve(&self, socket: TcpStream, state: Arc<State>) -> Result<()> {
        let socket = self.acceptor.accept(socket).await?;
        if socket.get_ref().1.alpn_protocol().is_none() {
            return http1::serve(socket, &state).await;
        }
        let mut builder = h2::server::Builder::new();
        builder.initial_window_size(WINDOW).initial_connection_window_size(16 * WINDOW);
        let mut connection = builder.max_concurrent_streams(STREAMS).handshake(socket).await?;
        let mut streams = JoinSet::new();
        while let Some((request, respond)) = connection.accept().await.transpose()? {
            while streams.try_join_next().is_some() {}
            streams.spawn(answer(request.into_body(), Stream { respond, body: None }, state.clone()));
        }
        Ok(())
    }
}

async fn answer(mut body: RecvStream, mut stream: Stream, state: Arc<State>) -> Result<()> {
    let mut request = Vec::new();
    while let Some(data) = body.data().await.transpose()? {
        body.flow_control().release_capacity(data.len())?;
        request.extend_from_slice(&data);
    }
    state.answer(&request, &mut stream).await
}

struct Stream {
    respond: SendResponse<Bytes>,
    body: Option<SendStream<Bytes>>,
}

impl Sink for Stream {
    async fn whole(&mut self, status: u16, body: &str) -> Result<()> {
        let head = Response::builder().status(status).header("content-type", "application/json");
        let head = head.header("content-length", body.len()).body(())?;
        Ok(self.respond.send_response(head, false)?.send_data(body.to_owned().into(), true)?)
    }

    async fn begin(&mut self) -> Result<()> {
        let head = Response::builder().header("content-type", "text/event-stream").body(())?;
        self.body = Some(self.respond.send_response(head, false)?);
        Ok(())
    }

    fn frame(event: String) -> String {
        event
    }

    async fn write(&mut self, frame: String) -> Result<()> {
        let last = frame.is_empty();
        self.body.as_mut().context("no head")?.send_data(frame.into(), last)?;
        // The connection's task then writes this frame before it is given the next.
        yield_now().await;
        Ok(())
    }
}
