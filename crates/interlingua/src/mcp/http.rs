//! MCP's streamable HTTP on the library's own transport, with its proxies, roots and refusal of redirects.

use std::collections::HashMap;
use std::error::Error;
use std::io;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Response, StatusCode};
use rmcp::model::{ClientJsonRpcMessage, ErrorData, ServerJsonRpcMessage};
use rmcp::transport::streamable_http_client::{
    SseError, StreamableHttpClient, StreamableHttpError, StreamableHttpPostResponse as Posted,
};
use sse_stream::{Sse, SseStream};

use crate::transport::{Incoming, Transport, TransportError};

const SESSION: &str = "mcp-session-id";
/// The statuses of a request that was not acted on. A proxy may send others after it has passed one on.
const REFUSALS: [u16; 7] = [400, 401, 403, 404, 405, 413, 429];
const MAX_REPLY_BYTES: usize = 64 << 20;

type Fault = StreamableHttpError<TransportError>;
type Headers = HashMap<HeaderName, HeaderValue>;

#[derive(Clone)]
pub(super) struct Http {
    pub transport: Transport,
    pub headers: HeaderMap,
}

/// Whether the server cannot have acted on the request that failed so.
pub(super) fn was_not_received(error: &(dyn Error + 'static)) -> bool {
    matches!(error.downcast_ref(), Some(Fault::Client(error)) if !error.maybe_received())
}

impl Http {
    async fn send(
        &self,
        method: Method,
        uri: &str,
        session: Option<&str>,
        headers: Headers,
        body: Vec<Bytes>,
    ) -> Result<Response<Incoming>, Fault> {
        let mut request = Request::builder().method(method).uri(uri);
        request = request.header(ACCEPT, "application/json, text/event-stream");
        request = request.header(CONTENT_TYPE, "application/json");
        request = session.into_iter().fold(request, |request, id| request.header(SESSION, id));
        let mut request = request.body(body).map_err(io::Error::other)?;
        request.headers_mut().extend(self.headers.clone());
        request.headers_mut().extend(headers);
        let response = self.transport.send(request).await.map_err(Fault::Client)?;
        if response.status() == StatusCode::NOT_FOUND && session.is_some() {
            return Err(Fault::SessionExpired);
        }
        Ok(response)
    }
}

fn header<'a>(response: &'a Response<Incoming>, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

fn is_stream(response: &Response<Incoming>) -> bool {
    let kind = header(response, "content-type").unwrap_or_default();
    response.status().is_success() && kind.starts_with("text/event-stream")
}

fn events(mut body: Incoming) -> BoxStream<'static, Result<Sse, SseError>> {
    let mut received = 0;
    let chunks = stream::poll_fn(move |cx| body.poll_chunk(cx)).map(move |chunk| {
        let chunk = chunk.map_err(io::Error::other)?;
        received += chunk.len();
        if received > MAX_REPLY_BYTES { Err(io::Error::other("the reply is too large")) } else { Ok(chunk) }
    });
    SseStream::from_bytes_stream(chunks).boxed()
}

fn unexpected(status: StatusCode) -> Fault {
    Fault::UnexpectedServerResponse(format!("status {status}").into())
}

impl StreamableHttpClient for Http {
    type Error = TransportError;

    async fn post_message(
        &self,
        uri: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        _: Option<String>,
        headers: Headers,
    ) -> Result<Posted, Fault> {
        let body = vec![serde_json::to_vec(&message)?.into()];
        let response = self.send(Method::POST, &uri, session.as_deref(), headers, body).await?;
        let (status, session) = (response.status(), header(&response, SESSION).map(String::from));
        let ClientJsonRpcMessage::Request(request) = message else {
            return if status.is_success() { Ok(Posted::Accepted) } else { Err(unexpected(status)) };
        };
        if is_stream(&response) {
            return Ok(Posted::Sse(events(response.into_body()), session));
        }
        let body = response.into_body().collect(MAX_REPLY_BYTES).await.map_err(Fault::Client)?;
        let error = match serde_json::from_slice(&body) {
            // A refusal may lack the id of its request.
            Ok(ServerJsonRpcMessage::Error(refusal)) => refusal.error,
            Ok(answer) if status.is_success() => return Ok(Posted::Json(answer, session)),
            _ if REFUSALS.contains(&status.as_u16()) => {
                ErrorData::invalid_request(format!("status {status}"), None)
            }
            _ => return Err(unexpected(status)),
        };
        Ok(Posted::Json(ServerJsonRpcMessage::error(error, Some(request.id)), None))
    }

    async fn delete_session(
        &self,
        uri: Arc<str>,
        session: Arc<str>,
        _: Option<String>,
        headers: Headers,
    ) -> Result<(), Fault> {
        self.send(Method::DELETE, &uri, Some(&session), headers, Vec::new()).await.map(drop)
    }

    /// Only to resume a reply: a run has no use for what a server says unasked.
    async fn get_stream(
        &self,
        uri: Arc<str>,
        session: Option<Arc<str>>,
        last_event_id: Option<String>,
        _: Option<String>,
        mut headers: Headers,
    ) -> Result<BoxStream<'static, Result<Sse, SseError>>, Fault> {
        let id = HeaderValue::try_from(last_event_id.ok_or(Fault::ServerDoesNotSupportSse)?);
        headers.insert(HeaderName::from_static("last-event-id"), id.map_err(io::Error::other)?);
        let response = self.send(Method::GET, &uri, session.as_deref(), headers, Vec::new()).await?;
        if is_stream(&response) {
            Ok(events(response.into_body()))
        } else {
            Err(unexpected(response.status()))
        }
    }
}
