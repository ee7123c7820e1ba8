//! `/health` and `/ready`, which need no key.

use std::time::Duration;

use bytes::Bytes;
use http::request::Parts;
use http::{Method, Response};
use interlingua::Client;

use crate::reply::{self, Payload};

/// A store that takes longer than this over a write is not ready.
const PATIENCE: Duration = Duration::from_secs(2);

/// Answers the request if it is a probe. Upstreams do not count, since another gateway would fare no better.
pub(crate) async fn respond(client: &Client, head: &Parts) -> Option<Response<Payload>> {
    if head.method != Method::GET && head.method != Method::HEAD {
        return None;
    }
    let is_well = match head.uri.path() {
        "/health" => true,
        "/ready" => matches!(tokio::time::timeout(PATIENCE, client.store().flush()).await, Ok(Ok(()))),
        _ => return None,
    };
    Some(match is_well {
        true => reply::json(200, Bytes::from_static(br#"{"status":"ok"}"#)),
        false => reply::json(503, Bytes::from_static(br#"{"status":"store_unavailable"}"#)),
    })
}
