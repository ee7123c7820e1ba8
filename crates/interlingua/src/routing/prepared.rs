//! One attempt's request, adapted to its target and encoded.

use bytes::Bytes;
use http::{HeaderMap, HeaderName};
use interlingua_core::adapt::{self, Adapted, Guarantees, Stage, adapt};
use interlingua_core::json::Writer;
use interlingua_core::model::Request;
use interlingua_core::notes::{Note, Notes};

use super::Target;
use crate::Call;

/// A request that is ready to be sent to a target.
pub struct Prepared {
    /// Where it goes.
    pub target: Target,
    /// The request as the target will read it.
    pub request: Request,
    /// The encoded request, in pieces that share the client's bytes.
    pub body: Vec<Bytes>,
    /// The version and beta headers that it needs.
    pub headers: HeaderMap,
    /// How it differs from what was asked.
    pub notes: Vec<Note>,
    /// What undoes the adaptation on the reply.
    pub stages: Vec<Box<dyn Stage>>,
    /// What the reply must be checked for.
    pub guarantees: Guarantees,
}

impl Prepared {
    /// Builds an attempt from the client's own request, never from an earlier attempt's.
    pub fn new(call: &Call, target: Target) -> Self {
        let mut adapted = adapt(&call.request, target.facts());
        let translates = call.request.protocol != Some(target.protocol);
        let stores =
            target.provider.store || target.provider.server_state && crate::conversations::is_stored(call);
        if translates && stores && target.protocol.stores_by_default() {
            adapted.request.settings.edit().store = Some(true.into());
        }
        let given =
            call.headers.iter().filter_map(|(name, value)| Some((name.as_str(), value.to_str().ok()?)));
        let headers = adapt::headers(&mut adapted, target.facts(), given, &target.provider.deny_betas)
            .into_iter()
            .filter_map(|(name, value)| Some((HeaderName::from_static(name), value.try_into().ok()?)))
            .collect();
        let body = adapted.encode(target.facts()).into_chunks();
        let Adapted { request, notes, undo: stages, guarantees, .. } = adapted;
        Self { target, request, body, headers, notes: notes.into_list(), stages, guarantees }
    }

    /// Writes the body anew after a change to the request.
    pub fn encode_again(&mut self) {
        let (target, mut out) = (&self.target, Writer::default());
        target.protocol.codec().encode_request(
            &self.request,
            &target.capabilities,
            &mut out,
            &mut Notes::default(),
        );
        self.body = out.into_chunks();
    }

    /// Whether the vendor may leave its answer unfinished, so that the request is needed again.
    pub fn may_be_carried_on(&self) -> bool {
        let limit = self.request.settings.max_output_tokens.as_ref().map_or(u64::MAX, |limit| limit.value);
        self.target.protocol.longest_hop().is_some_and(|hop| limit > hop)
            || self.request.tools().iter().any(|tool| tool.as_function().is_none())
    }
}
