//! One call of a tool: check, claim, run, record.

use std::collections::BTreeMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use interlingua_core::failure::{ErrorClass, Failure};
use interlingua_core::schema;
use jiff::Timestamp;
use serde_json::Value;

use super::claims::{self, Claim, Origin, State};
use super::{Context, Function, Output, ToolError, UnknownCall, digest};
use crate::ledger::{Cause, Outcome, Row};
use crate::run::{Leases, POLL_INTERVAL};
use crate::{Client, ToolCall};

/// What all the calls of a run share.
pub(crate) struct Caller {
    pub client: Client,
    pub functions: Vec<Function>,
    pub run: String,
    pub run_key: String,
    pub lease: String,
    pub task: String,
}

/// A call that the model has made.
pub(crate) struct Order {
    pub call: ToolCall,
    /// Its turn and its index there, which no other call has.
    pub place: String,
    /// The request that its turn answered.
    pub request_id: String,
    /// Whether an earlier holder of the run may have begun it.
    pub is_inherited: bool,
}

struct Execution {
    caller: Arc<Caller>,
    order: Order,
    leases: Leases,
    started: Timestamp,
    began: Instant,
}

impl Caller {
    /// Gives what the model is to be told. An error stops the run.
    pub async fn call(self: Arc<Self>, order: Order) -> Result<Output, Failure> {
        let (leases, started, began) = (Leases::of(self.client.store()), Timestamp::now(), Instant::now());
        Execution { caller: self, order, leases, started, began }.run().await
    }
}

impl Execution {
    async fn run(&self) -> Result<Output, Failure> {
        // This comes first, since the tool may have changed or gone since the call began.
        if self.order.is_inherited {
            let find = |connection: &_| claims::by_place(connection, &self.leases, &self.order.place);
            match self.caller.client.store().read(find)? {
                Some(Claim { state: State::Ended(output), .. }) => return Ok(output),
                Some(claim) => return Err(self.found_unknown(&claim)),
                None => {}
            }
        }
        let (function, arguments, key) = match self.check() {
            Ok(checked) => checked,
            Err(why) => return Ok(self.refuse(why)),
        };
        if !function.is_read_only
            && let Some(output) = self.claim(&key, &arguments, function.timeout).await?
        {
            return Ok(output);
        }
        let ended = match invoke(function, arguments, key.clone()).await {
            Err(ToolError::Failed(why)) => Ok(Output::error(why)),
            Err(ToolError::Unknown(why)) if function.is_read_only => Ok(Output::error(why)),
            ended => ended,
        };
        let outcome = match &ended {
            Ok(output) if !output.is_error => Outcome::Answered,
            Err(ToolError::NotRun(_)) => Outcome::Refused,
            Err(ToolError::Unknown(_)) => Outcome::Unknown,
            Ok(_) | Err(ToolError::Failed(_)) => Outcome::Failed,
        };
        self.record(outcome, &self.caller.lease);
        if !function.is_read_only {
            let (key, ended) = (key.clone(), ended.clone());
            let close = move |connection: &_| match ended {
                Ok(output) => claims::end(connection, &key, &output),
                Err(ToolError::NotRun(_)) => claims::release(connection, &key),
                Err(_) => claims::lose(connection, &key),
            };
            self.caller.client.store().write(close).await?;
        }
        match ended {
            Ok(output) => Ok(output),
            Err(ToolError::NotRun(why) | ToolError::Failed(why)) => Ok(Output::error(why)),
            Err(ToolError::Unknown(why)) => Err(self.unknown(&key, &why)),
        }
    }

    fn function(&self) -> Option<&Function> {
        self.caller.functions.iter().find(|function| function.name() == self.order.call.name)
    }

    /// The tool, its arguments and the idempotency key, or else what the model has to correct.
    fn check(&self) -> Result<(&Function, Value, String), String> {
        let ToolCall { name, arguments: text, .. } = &self.order.call;
        let function = self.function().ok_or_else(|| format!("there is no tool named `{name}`"))?;
        let misfit = |misfit| format!("the input {misfit}");
        schema::validate(function.tool.schema(), [text.clone()]).map_err(misfit)?;
        let arguments = serde_json::from_str(text).ok().filter(Value::is_object);
        let arguments: Value = arguments.ok_or("the input must be a JSON object")?;
        if function.key_arguments.is_empty() {
            return Ok((function, arguments, digest([&*self.order.place])));
        }
        let values = function.key_arguments.iter().map(|name| {
            let value = arguments.get(name).filter(|value| !value.is_null());
            value
                .map(|value| canonical(value).to_string())
                .ok_or_else(|| format!("the input must have `{name}`"))
        });
        let values = values.collect::<Result<Vec<_>, String>>()?;
        let owner = [self.caller.client.scope(), &function.identity];
        Ok((function, arguments, digest(owner.into_iter().chain(values.iter().map(String::as_str)))))
    }

    /// `None` once the claim is ours and on the disk. Otherwise another call has the key, and this is the answer.
    async fn claim(
        &self,
        key: &str,
        arguments: &Value,
        patience: Duration,
    ) -> Result<Option<Output>, Failure> {
        let Caller { client, run, run_key, lease, .. } = &*self.caller;
        let (scope, place) = (client.scope().to_owned(), self.order.place.clone());
        let origin = Origin { scope, run: run.clone(), place, lease: lease.clone() };
        let call = UnknownCall {
            key: key.into(),
            run: run_key.clone(),
            tool: self.order.call.name.clone(),
            arguments: arguments.clone(),
            started: self.started,
        };
        let wanted = Arc::new((self.leases.clone(), origin, call));
        loop {
            let wanted = wanted.clone();
            let claim = move |connection: &_| claims::claim(connection, &wanted.0, &wanted.1, &wanted.2);
            let Some(other) = client.store().write_synced(claim).await? else { return Ok(None) };
            match other.state {
                State::Unknown => return Err(self.found_unknown(&other)),
                State::Ended(output) if canonical(&other.call.arguments) == canonical(arguments) => {
                    self.record(Outcome::Repeated, lease);
                    return Ok(Some(output));
                }
                State::Ended(_) => {
                    let why = "it was called for the same thing before, with other arguments";
                    return Ok(Some(self.refuse(format!("conflict: {why}. Do not call it for this again"))));
                }
                State::Running if self.began.elapsed() > patience => {
                    let message =
                        format!("an equal call of `{}` is still running; try again", other.call.tool);
                    return Err(Failure::new(ErrorClass::ServerError, message).with_code("call_running"));
                }
                State::Running => tokio::time::sleep(POLL_INTERVAL).await,
            }
        }
    }

    fn refuse(&self, why: String) -> Output {
        self.record(Outcome::Refused, &self.caller.lease);
        Output::error(format!("The tool was not run: {why}."))
    }

    fn found_unknown(&self, claim: &Claim) -> Failure {
        self.record(Outcome::Unknown, &claim.lease);
        self.unknown(&claim.call.key, "it began, and its end was not seen")
    }

    fn unknown(&self, key: &str, why: &str) -> Failure {
        let name = &self.order.call.name;
        let message = format!(
            "the outcome of `{name}` is unknown: {why}; find out whether it took effect, settle the call {key}, \
             and resume the run"
        );
        Failure::new(ErrorClass::ToolFailure, message).with_code("outcome_unknown")
    }

    /// The row's number comes from the `lease` that began the call, so that it counts once however often it is found.
    fn record(&self, outcome: Outcome, lease: &str) {
        let Caller { client, task, .. } = &*self.caller;
        let number = u32::from_str_radix(&digest([lease, &self.order.place])[..8], 16).unwrap_or_default();
        let row = Row {
            request_id: self.order.request_id.clone(),
            scope: client.scope().into(),
            number: number | Row::FIRST_TOOL,
            started: self.started,
            key: client.caller.as_ref().map(|key| key.name().into()),
            task: Some(task.clone()),
            cause: Cause::Tool,
            outcome,
            error: outcome.is_failure().then_some(ErrorClass::ToolFailure),
            total_us: self.began.elapsed().as_micros().try_into().unwrap_or(u64::MAX),
            // A name that the model made up is conversation, which the ledger does not hold.
            tool: self.function().map(|function| function.name().into()),
            ..Row::default()
        };
        if let Err(error) = client.ledger().record(&row) {
            tracing::error!(%error, "a tool's call cannot be written to the ledger yet");
        }
    }
}

/// One form for equal values. Vendors differ in the order of members, and in whether they write 7 or 7.0.
fn canonical(value: &Value) -> Value {
    match value {
        Value::Array(items) => items.iter().map(canonical).collect(),
        Value::Object(members) => {
            let sorted: BTreeMap<_, _> = members.iter().collect();
            sorted.into_iter().map(|(name, member)| (name.clone(), canonical(member))).collect()
        }
        _ => {
            let float = value.as_f64().filter(|_| value.is_f64());
            let whole = float.and_then(|number| number.to_string().parse::<i64>().ok());
            whole.map_or_else(|| value.clone(), Value::from)
        }
    }
}

async fn invoke(function: &Function, arguments: Value, idempotency_key: String) -> Result<Output, ToolError> {
    let running = async { (function.handler)(arguments, Context { idempotency_key }).await };
    match tokio::time::timeout(function.timeout, AssertUnwindSafe(running).catch_unwind()).await {
        Ok(Ok(ended)) => ended,
        Ok(Err(_)) => Err(ToolError::Unknown("the tool panicked".into())),
        Err(_) => Err(ToolError::Unknown(format!("the tool did not end within {:?}", function.timeout))),
    }
}
