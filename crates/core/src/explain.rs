//! What to watch for when a request moves to another model or protocol, and what to do about it.
//!
//! Notes say what translation did. Traps say what differs although nothing in the request had to change, or
//! what the code around the request must now do.

mod money;
mod settings;
mod shapes;

use std::fmt;
use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;

pub use self::money::Quote;
use crate::Protocol;
use crate::adapt::{Adapted, Target, adapt};
use crate::json::At;
use crate::model::Request;
use crate::notes::Notes;
use crate::pricing::Price;
use crate::registry::{Capabilities, Registry};

/// A model on one protocol.
#[derive(Clone, Copy, Debug)]
pub struct Endpoint<'a> {
    pub protocol: Protocol,
    pub model: &'a str,
    /// The provider's preset, where it is not the model's vendor.
    pub preset: Option<&'a str>,
}

/// One thing to watch for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Trap {
    /// A stable name for this sort of trap.
    pub code: &'static str,
    /// The place in the request. Empty for a setting that it leaves out, and for the reply.
    pub path: String,
    /// What differs.
    pub message: String,
    /// What to do.
    pub advice: String,
}

impl fmt::Display for Trap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let place = if self.path.is_empty() { String::new() } else { format!(" at {}", self.path) };
        write!(f, "trap {}{place}: {}\n  to do: {}", self.code, self.message, self.advice)
    }
}

/// The traps that apply to `request`, as its client wrote it, with the prices in force at `time`.
pub fn traps(
    request: &Request,
    from: Endpoint<'_>,
    to: Endpoint<'_>,
    registry: &Registry,
    time: Timestamp,
) -> Vec<Trap> {
    let (from, to) = (Side::new(from, registry), Side::new(to, registry));
    let sent = to.adapt(&settings::pinned(request, &from, &to));
    let moving = Move { request, from, to, sent, registry, time };
    let finders = [
        settings::effort,
        settings::sampling,
        settings::storage,
        shapes::output,
        shapes::tool_results,
        shapes::strict_rules,
        money::caching,
        money::long_context,
        shapes::refusals,
        shapes::stream_events,
        settings::api_choice,
    ];
    finders.iter().filter_map(|find| find(&moving)).collect()
}

/// `request` with the effort that it got by default spelled out, where the destination's default may differ.
pub fn pin_effort(request: &Request, from: Endpoint<'_>, to: Endpoint<'_>, registry: &Registry) -> Request {
    settings::pinned(request, &Side::new(from, registry), &Side::new(to, registry))
}

/// What `request` is likely to cost at `endpoint`.
pub fn quote(request: &Request, endpoint: Endpoint<'_>, registry: &Registry, time: Timestamp) -> Quote {
    money::quote(request, Side::new(endpoint, registry).price, time)
}

/// An endpoint with what the registry knows of it.
struct Side<'a> {
    endpoint: Endpoint<'a>,
    capabilities: Arc<Capabilities>,
    price: Option<&'a Price>,
}

impl<'a> Side<'a> {
    fn new(endpoint: Endpoint<'a>, registry: &'a Registry) -> Self {
        let Endpoint { protocol, model, preset } = endpoint;
        let price = registry.price(model, protocol, preset).map(AsRef::as_ref);
        Self { endpoint, capabilities: registry.capabilities(model, protocol, preset), price }
    }

    fn protocol(&self) -> Protocol {
        self.endpoint.protocol
    }

    /// With what is assumed of a model that the registry does not describe.
    fn facts(&self) -> &Capabilities {
        self.capabilities.when(true)
    }

    fn adapt(&self, request: &Request) -> Adapted {
        let Endpoint { protocol, model, .. } = self.endpoint;
        let target = Target { protocol, model, capabilities: &self.capabilities, issuer: None };
        let mut request = request.clone();
        crate::state::open(&mut request);
        let mut adapted = adapt(&request, target);
        adapted.encode(target);
        adapted
    }
}

impl fmt::Display for Side<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.endpoint.model {
            "" => write!(f, "the {} model", self.protocol()),
            model => write!(f, "{}", model.escape_debug()),
        }
    }
}

struct Move<'a> {
    request: &'a Request,
    from: Side<'a>,
    to: Side<'a>,
    /// What the destination is sent.
    sent: Adapted,
    registry: &'a Registry,
    time: Timestamp,
}

impl Move<'_> {
    fn trap(&self, code: &'static str, at: At, message: String, advice: impl Into<String>) -> Option<Trap> {
        let path = Notes::about(self.request.document.clone()).path(at);
        Some(Trap { code, path, message, advice: advice.into() })
    }
}
