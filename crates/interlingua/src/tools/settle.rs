//! Calls whose outcome only the caller can find out.

use interlingua_core::failure::{ErrorClass, Failure};
use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;

use super::Output;
use super::claims::{self, State};
use crate::Client;
use crate::run::Leases;

/// A call with side effects that began, and whose end was not seen.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct UnknownCall {
    /// The idempotency key that the tool was given.
    pub key: String,
    /// The key of the run that made the call.
    pub run: String,
    /// The tool's name.
    pub tool: String,
    /// What it was called with.
    pub arguments: Value,
    /// When it was claimed.
    pub started: Timestamp,
}

/// What became of an [`UnknownCall`].
#[derive(Clone, Debug, PartialEq)]
pub enum Settlement {
    /// It ran, and the model is told this.
    Ran(Output),
    /// It had no effect, so it runs when its run is resumed.
    NotRun,
}

impl Client {
    /// The calls that wait to be [settled](Self::settle), oldest first.
    pub fn unknown_calls(&self) -> Result<Vec<UnknownCall>, Failure> {
        let leases = Leases::of(self.store());
        let open = self.store().read(|connection| claims::open(connection, &leases, self.scope()))?;
        Ok(open.into_iter().filter(|claim| claim.state == State::Unknown).map(|claim| claim.call).collect())
    }

    /// Says what became of the call with this key. Then run its run again. An outcome that is known stays.
    pub async fn settle(&self, key: &str, settlement: Settlement) -> Result<(), Failure> {
        let (leases, scope, key) = (Leases::of(self.store()), self.scope().to_owned(), key.to_owned());
        let refuse = |status, code, message: &str| {
            Ok(Err(Failure::new(ErrorClass::InvalidRequest, message).with_status(status).with_code(code)))
        };
        let settle = self.store().write_synced(move |connection| {
            let state = claims::by_key(connection, &leases, &scope, &key)?.map(|claim| claim.state);
            match (state, settlement) {
                (Some(State::Unknown), Settlement::Ran(output)) => {
                    claims::end(connection, &key, &output).map(Ok)
                }
                (Some(State::Unknown), Settlement::NotRun) => claims::release(connection, &key).map(Ok),
                (Some(State::Ended(known)), Settlement::Ran(output)) if known == output => Ok(Ok(())),
                (Some(State::Ended(_)), _) => {
                    refuse(409, "call_ended", "this call's outcome is known already")
                }
                (Some(State::Running), _) => refuse(409, "call_running", "this call is still running"),
                (None, _) => refuse(404, "call_not_found", "no call has this key; list the unknown calls"),
            }
        });
        settle.await?
    }
}
