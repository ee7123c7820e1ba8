//! Keeps a gateway that has no keys to the programs on its own machine.

use std::net::{IpAddr, SocketAddr};

use http::header::{HOST, ORIGIN};
use http::request::Parts;
use http::uri::Authority;
use interlingua::{ErrorClass, Failure};

const FORWARDING: [&str; 5] = ["forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip", "via"];

pub(crate) fn check_listen(address: SocketAddr) -> Result<(), String> {
    if address.ip().is_loopback() {
        return Ok(());
    }
    Err("without keys, anyone who can reach the gateway could spend your money; add a key, or listen on 127.0.0.1".into())
}

/// A web page can make a browser call loopback, directly or by rebinding its own name to it.
pub(crate) fn check_request(head: &Parts) -> Result<(), Failure> {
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
