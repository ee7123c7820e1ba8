//! Admits requests: by their key, or while there are no keys, from the programs on this machine.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use http::header::{AUTHORIZATION, HOST, ORIGIN};
use http::request::Parts;
use http::uri::Authority;
use interlingua::keys::Key;
use interlingua::{Client, ErrorClass, Failure};

use crate::endpoint::decoded_query;

const KEY_HEADERS: [&str; 3] = ["x-api-key", "x-goog-api-key", "api-key"];
const FORWARDING: [&str; 5] = ["forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip", "via"];

/// Refuses the request, or leaves its key in `head` for [`key`].
pub(crate) fn admit(client: &Client, head: &mut Parts) -> Result<(), Failure> {
    let bearer = head.headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    let bearer =
        bearer.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, secret)| secret.trim());
    let in_headers = KEY_HEADERS.iter().filter_map(|name| head.headers.get(*name)?.to_str().ok());
    let in_query = decoded_query(&head.uri, "key");
    match client.authenticate(bearer.into_iter().chain(in_headers).chain(in_query.as_deref()))? {
        Some(key) => _ = head.extensions.insert(key),
        None => check_request(head)?,
    }
    Ok(())
}

/// The key of a request that was admitted. There is none while the gateway has no keys.
pub(crate) fn key(head: &Parts) -> Option<&Arc<Key>> {
    head.extensions.get()
}

/// What the caller's stored things are kept under.
pub(crate) fn scope(head: &Parts) -> &str {
    key(head).map_or("", |key| key.scope())
}

pub(crate) fn check_listen(address: SocketAddr, needs_key: bool) -> Result<(), String> {
    if needs_key || address.ip().is_loopback() {
        return Ok(());
    }
    Err("without keys, anyone who can reach the gateway could spend your money; add one with `interlingua keys create`, or listen on 127.0.0.1".into())
}

/// A web page can make a browser call loopback, directly or by rebinding its own name to it.
fn check_request(head: &Parts) -> Result<(), Failure> {
    let host = head.headers.get(HOST).map(|host| host.as_bytes());
    let origin = head.headers.get(ORIGIN).map(|origin| origin.as_bytes());
    let fault = if !host.is_none_or(is_loopback) {
        "its Host is not this machine"
    } else if origin.is_some_and(|origin| origin.strip_prefix(b"http://").is_none_or(|own| Some(own) != host))
    {
        "it comes from a web page"
    } else if FORWARDING.iter().any(|name| head.headers.contains_key(*name)) {
        "it was forwarded by a proxy"
    } else {
        return Ok(());
    };
    let message =
        format!("the gateway has no keys, and refuses this request because {fault}; add a key to allow it");
    Err(Failure::new(ErrorClass::Authentication, message).with_status(403))
}

fn is_loopback(host: &[u8]) -> bool {
    Authority::try_from(host).is_ok_and(|authority| {
        let name = authority.host().trim_matches(['[', ']']);
        name.eq_ignore_ascii_case("localhost")
            || name.parse().is_ok_and(|address: IpAddr| address.is_loopback())
    })
}
