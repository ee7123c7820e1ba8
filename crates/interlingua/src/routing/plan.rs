//! Picks the target of each attempt, by the same notes that translation makes.

use std::collections::VecDeque;

use bytes::Bytes;
use http::HeaderMap;
use interlingua_core::adapt::{Adapted, Guarantees, Stage, adapt};
use interlingua_core::failure::{ErrorClass, Failure};
use interlingua_core::model::Request;
use interlingua_core::notes::{LossPolicy, Note};

use super::Target;
use crate::{Call, Config};

/// A request that is ready to be sent to a target.
pub(crate) struct Prepared {
    pub target: Target,
    /// The request as the target will read it.
    pub request: Request,
    pub body: Vec<Bytes>,
    pub headers: HeaderMap,
    pub notes: Vec<Note>,
    pub stages: Vec<Box<dyn Stage>>,
    pub guarantees: Guarantees,
}

impl Prepared {
    /// Builds an attempt from the client's own request, never from an earlier attempt's.
    pub fn new(call: &Call, target: Target) -> Self {
        let mut adapted = adapt(&call.request, target.facts());
        let translates = call.request.protocol != Some(target.protocol);
        if translates && target.provider.store && target.protocol.stores_by_default() {
            adapted.request.settings.edit().store = Some(true.into());
        }
        let wire = target.protocol.codec().wire();
        let mut headers = HeaderMap::new();
        for name in wire.passed_headers.iter().filter(|_| !translates) {
            call.headers.get_all(*name).iter().for_each(|value| _ = headers.append(*name, value.clone()));
        }
        for (name, value) in wire.default_headers {
            headers.entry(*name).or_insert(http::HeaderValue::from_static(value));
        }
        let body = adapted.encode(target.facts()).into_chunks();
        let Adapted { request, notes, undo: stages, guarantees, .. } = adapted;
        Self { target, request, body, headers, notes: notes.into_list(), stages, guarantees }
    }

    /// Whether the vendor may leave its answer unfinished, so that the request is needed again.
    pub fn may_be_carried_on(&self) -> bool {
        let limit = self.request.settings.max_output_tokens.as_ref().map_or(u64::MAX, |limit| limit.value);
        self.target.protocol.longest_hop().is_some_and(|hop| limit > hop)
            || self.request.tools().iter().any(|tool| tool.as_function().is_none())
    }
}

/// The targets that a request has yet to try.
pub(crate) struct Plan {
    targets: VecDeque<Target>,
    loss: LossPolicy,
}

/// Why no target is left, with the notes of the one that came closest.
pub(crate) struct Refused {
    pub failure: Failure,
    pub notes: Vec<Note>,
}

impl Plan {
    pub fn new(config: &Config, call: &Call) -> Result<Self, Failure> {
        let deployments = config.deployments(&call.request.model)?;
        let usable = deployments.iter().filter(|deployment| deployment.provider.missing_key.is_none());
        let targets: VecDeque<_> =
            usable.flat_map(|one| one.targets(call.request.protocol, &config.registry)).collect();
        if let Some(keyless) = deployments.first().filter(|_| targets.is_empty()).map(|one| &one.provider) {
            let variable = keyless.missing_key.as_deref().unwrap_or_default();
            let message = format!("provider `{}` has no key; set {variable} and start again", keyless.name);
            return Err(Failure::new(ErrorClass::Authentication, message));
        }
        Ok(Self { targets, loss: call.loss.unwrap_or(config.loss) })
    }

    /// The next target that can take the request.
    pub async fn next(&mut self, call: &Call) -> Result<Prepared, Box<Refused>> {
        let mut first_refusal = None;
        while let Some(target) = self.targets.pop_front() {
            let prepared = Prepared::new(call, target);
            let Some(note) = prepared.notes.iter().find(|note| note.refuses(self.loss)) else {
                return Ok(prepared);
            };
            let message = format!("{} cannot take this request: {note}", prepared.target);
            let failure = Failure::new(ErrorClass::InvalidRequest, message).with_code(note.code.clone());
            let failure = Failure { path: Some(note.path.clone()), ..failure };
            first_refusal.get_or_insert(Refused { failure, notes: prepared.notes });
        }
        let none_left = || Failure::new(ErrorClass::ServerError, "no target is left to try");
        Err(first_refusal.unwrap_or_else(|| Refused { failure: none_left(), notes: Vec::new() }).into())
    }

    /// Takes in an attempt's failure, and gives it back unless there will be another attempt.
    pub fn failed(&mut self, failure: Failure) -> Result<(), Failure> {
        Err(failure)
    }
}
