//! Reads a request's body, within its limit before and after decompression.

use std::io::Read;
use std::time::Duration;

use bytes::Bytes;
use http::HeaderMap;
use http::header::CONTENT_ENCODING;
use http_body::Body;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use interlingua::{ErrorClass, Failure};

/// How long a client may take to send a body.
const TIMEOUT: Duration = Duration::from_secs(300);
/// How long a refused body is still read. A client that cannot finish writing sees a reset, not the refusal.
const LINGER: Duration = Duration::from_secs(5);

pub(crate) async fn read(headers: &HeaderMap, body: Incoming, limit: usize) -> Result<Bytes, Failure> {
    let late = |_| invalid(format!("the body did not arrive within {TIMEOUT:?}")).with_status(408);
    let received = tokio::time::timeout(TIMEOUT, receive(body, limit)).await.map_err(late)??;
    let Some(encoding) = headers.get(CONTENT_ENCODING).filter(|encoding| *encoding != "identity") else {
        return Ok(received);
    };
    let encoding = String::from_utf8_lossy(encoding.as_bytes()).to_ascii_lowercase();
    apart(move || decompress(&encoding, &received, limit)).await
}

/// Does long work on a thread that serves no streams.
pub(crate) async fn apart<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Failure> + Send + 'static,
) -> Result<T, Failure> {
    let outcome = tokio::task::spawn_blocking(work).await;
    outcome.map_err(|error| Failure::new(ErrorClass::ServerError, error.to_string()))?
}

async fn receive(mut body: Incoming, limit: usize) -> Result<Bytes, Failure> {
    let announced = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
    let mut received = Vec::new();
    while announced.max(received.len()) <= limit {
        let Some(frame) = body.frame().await else { return Ok(received.into()) };
        let frame = frame.map_err(|error| invalid(format!("the body was cut short: {error}")))?;
        let data = frame.into_data().unwrap_or_default();
        if data.len() == announced {
            return Ok(data);
        }
        received.reserve_exact(announced.saturating_sub(received.len()));
        received.extend_from_slice(&data);
    }
    discard(body);
    Err(too_large(limit))
}

/// Lets the client finish sending a body that is refused, and keeps none of it.
pub(crate) fn discard(mut body: Incoming) {
    tokio::spawn(tokio::time::timeout(LINGER, async move { while let Some(Ok(_)) = body.frame().await {} }));
}

fn decompress(encoding: &str, compressed: &[u8], limit: usize) -> Result<Bytes, Failure> {
    let broken = |error: std::io::Error| invalid(format!("the body is not valid {encoding}: {error}"));
    let decoder: Box<dyn Read> = match encoding {
        "gzip" | "x-gzip" => Box::new(flate2::read::MultiGzDecoder::new(compressed)),
        "zstd" => Box::new(zstd::Decoder::with_buffer(compressed).map_err(broken)?),
        _ => return Err(invalid("Content-Encoding must be gzip or zstd".into()).with_status(415)),
    };
    let mut plain = Vec::new();
    decoder.take(limit as u64 + 1).read_to_end(&mut plain).map_err(broken)?;
    if plain.len() > limit { Err(too_large(limit)) } else { Ok(plain.into()) }
}

fn invalid(message: String) -> Failure {
    Failure::new(ErrorClass::InvalidRequest, message)
}

fn too_large(limit: usize) -> Failure {
    let message = format!("the body is larger than {} MiB; send less, or raise `max_body_mb`", limit >> 20);
    Failure::new(ErrorClass::TooLarge, message)
}
