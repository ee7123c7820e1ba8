//! HTTP/1.1, written by hand so that nothing joins two events into one write.

use anyhow::{Context, Result, ensure};
use bytes::{Buf, BytesMut};
use http::StatusCode;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use super::{Sink, State};

struct Connection<S>(S);

pub(super) async fn serve(socket: impl AsyncRead + AsyncWrite + Unpin, state: &State) -> Result<()> {
    let (mut connection, mut buffer) = (Connection(socket), BytesMut::with_capacity(4096));
    loop {
        let (head, body) = loop {
            if let Some(lengths) = lengths(&buffer)? {
                break lengths;
            }
            ensure!(connection.0.read_buf(&mut buffer).await? > 0, "closed");
        };
        buffer.advance(head);
        buffer.reserve(body.saturating_sub(buffer.len()));
        while buffer.len() < body {
            ensure!(connection.0.read_buf(&mut buffer).await? > 0, "closed");
        }
        state.answer(&buffer.split_to(body), &mut connection).await?;
    }
}

/// The lengths of a request's head and body, once the head is complete.
fn lengths(bytes: &[u8]) -> Result<Option<(usize, usize)>> {
    let mut headers = [httparse::EMPTY_HEADER; 32];
    let mut request = httparse::Request::new(&mut headers);
    let httparse::Status::Complete(head) = request.parse(bytes)? else { return Ok(None) };
    let length = request.headers.iter().find(|header| header.name.eq_ignore_ascii_case("content-length"));
    Ok(Some((head, str::from_utf8(length.context("no length")?.value)?.parse()?)))
}

impl<S: AsyncWrite + Unpin> Sink for Connection<S> {
    async fn whole(&mut self, status: u16, body: &str) -> Result<()> {
        let (status, length) = (StatusCode::from_u16(status)?, body.len());
        let head = format!("HTTP/1.1 {status}\r\ncontent-type: application/json\r\ncontent-length: {length}");
        self.write(format!("{head}\r\n\r\n{body}")).await
    }

    async fn begin(&mut self) -> Result<()> {
        let head = "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n";
        self.write(head.into()).await
    }

    fn frame(event: String) -> String {
        format!("{:x}\r\n{event}\r\n", event.len())
    }

    async fn write(&mut self, frame: String) -> Result<()> {
        self.0.write_all(frame.as_bytes()).await?;
        Ok(self.0.flush().await?)
    }
}
