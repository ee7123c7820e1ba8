//! One upstream's scheme, host and port, and the way there.

use std::net::IpAddr;

use http::uri::{Authority, Scheme};
use http::{HeaderValue, Uri};
use hyper_util::client::proxy::matcher::Intercept;

use super::dial::Dialer;
use super::pool::Connections;
use super::{Failure, TransportError};

pub(super) struct Origin {
    /// Without the request's path and query, which may be secret.
    pub uri: Uri,
    pub host_header: HeaderValue,
    pub proxy: Option<Intercept>,
    pub connections: Connections,
}

impl Origin {
    pub fn new(target: &Uri, dialer: &Dialer) -> Result<Self, TransportError> {
        let invalid =
            |why| TransportError::new(target.host().unwrap_or("a relative URL"), Failure::Invalid, why);
        let (Some(scheme @ ("http" | "https")), Some(authority)) = (target.scheme_str(), target.authority())
        else {
            return Err(invalid("the URL must start with http:// or https://"));
        };
        if authority.as_str().contains('@') {
            return Err(invalid("the URL holds a user name or password; send credentials in a header"));
        }
        let uri = Uri::builder().scheme(scheme).authority(authority.clone()).path_and_query("/").build();
        let (Ok(uri), Ok(host_header)) = (uri, HeaderValue::from_str(authority.as_str())) else {
            return Err(invalid("the URL's host is not valid"));
        };
        let connections = Connections::new(&dialer.options, is_tls(&uri));
        Ok(Self { proxy: dialer.proxy_for(&uri)?, uri, host_header, connections })
    }

    pub fn serves(&self, target: &Uri) -> bool {
        self.uri.authority() == target.authority() && self.uri.scheme() == target.scheme()
    }

    pub fn name(&self) -> &str {
        self.uri.authority().map_or("", Authority::as_str)
    }

    /// The proxy that reads and forwards each request. With TLS a proxy only carries a tunnel.
    pub fn forwarder(&self) -> Option<&Intercept> {
        self.proxy.as_ref().filter(|_| !is_tls(&self.uri))
    }
}

pub(super) fn is_tls(uri: &Uri) -> bool {
    uri.scheme() == Some(&Scheme::HTTPS)
}

/// The host without the brackets of an IPv6 address.
pub(super) fn bare_host(uri: &Uri) -> &str {
    uri.host().unwrap_or_default().trim_matches(['[', ']'])
}

pub(super) fn is_loopback(uri: &Uri) -> bool {
    let host = bare_host(uri);
    host.eq_ignore_ascii_case("localhost")
        || host.parse::<IpAddr>().is_ok_and(|ip| ip.to_canonical().is_loopback() || ip.is_unspecified())
}
