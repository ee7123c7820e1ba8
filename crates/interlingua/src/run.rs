//! The tool loop: ask the model, run its calls, and go round again until it answers.
//!
//! A run is a list of steps in the store. One task, the driver, holds the run's lease and adds steps. Everyone
//! who asks for the run follows that driver's feed, so a replay, a copy and the first request see the same events.

mod driver;
mod feed;
mod follow;
mod lease;
mod progress;
mod table;

use std::time::Duration;

use interlingua_core::failure::{ErrorClass, Failure};
use interlingua_core::pricing::Decimal;

pub(crate) use self::feed::Feeds;
pub use self::follow::{EventId, RunEvents};
pub(crate) use self::lease::Leases;
pub(crate) use self::table::RETENTION;
use crate::exchange::new_id;
use crate::tools::{Function, digest};
use crate::{Client, Conversation};

/// How often the store is asked about work that someone else holds.
pub(crate) const POLL_INTERVAL: Duration = Duration::from_millis(50);
const MAX_KEY_LENGTH: usize = 256;

/// A conversation, the tools that it may use, and limits. Give it to [`Client::run`].
#[derive(Clone, Debug)]
pub struct Run {
    conversation: Conversation,
    functions: Vec<Function>,
    servers: Vec<String>,
    key: Option<String>,
    after: Option<EventId>,
    max_rounds: u32,
    max_time: Duration,
    max_cost: Option<Decimal>,
}

impl Run {
    /// A run that answers the conversation, within 20 rounds and an hour.
    pub fn new(conversation: Conversation) -> Self {
        Self {
            conversation,
            functions: Vec::new(),
            servers: Vec::new(),
            key: None,
            after: None,
            max_rounds: 20,
            max_time: Duration::from_secs(3600),
            max_cost: None,
        }
    }

    /// Offers a tool, in place of an earlier one of the same name.
    pub fn tool(&mut self, function: Function) -> &mut Self {
        self.functions.retain(|known| known.name() != function.name());
        self.functions.push(function);
        self
    }

    /// Offers the tools of the configuration's `[mcp.NAME]`.
    #[cfg(feature = "mcp")]
    pub fn mcp(&mut self, name: &str) -> &mut Self {
        if !self.servers.iter().any(|known| known == name) {
            self.servers.push(name.into());
        }
        self
    }

    /// Names the run. With the same key again it is replayed, or resumed at the first step not yet done. The
    /// conversation must be the same; the model and the limits may differ.
    pub fn key(&mut self, key: impl Into<String>) -> &mut Self {
        self.key = Some(key.into());
        self
    }

    /// Changes the model for the rounds that are still to come.
    pub fn model(&mut self, model: impl Into<String>) -> &mut Self {
        self.conversation.model(model);
        self
    }

    /// Leaves out the events up to this one, which an earlier stream of the same [key](Self::key) gave.
    pub fn after(&mut self, id: EventId) -> &mut Self {
        self.after = Some(id);
        self
    }

    /// Limits the model's turns, with those before a resumption.
    pub fn max_rounds(&mut self, rounds: u32) -> &mut Self {
        self.max_rounds = rounds;
        self
    }

    /// Limits the time from each start or resumption. Tools that are running by then may finish.
    pub fn max_time(&mut self, time: Duration) -> &mut Self {
        self.max_time = time;
        self
    }

    /// Asks the model no more once its turns have cost this many US dollars, or an unknown amount.
    pub fn max_cost(&mut self, usd: Decimal) -> &mut Self {
        self.max_cost = Some(usd);
        self
    }

    fn check(&self) -> Result<(), Failure> {
        let is_fit = |key: &String| {
            (1..=MAX_KEY_LENGTH).contains(&key.len()) && key.bytes().all(|byte| matches!(byte, b' '..=b'~'))
        };
        let mut offered = self.conversation.function_names().into_iter();
        let fault = if !self.key.as_ref().is_none_or(is_fit) {
            format!("an idempotency key is 1 to {MAX_KEY_LENGTH} printable ASCII characters")
        } else if self.key.is_none() && self.after.is_some() {
            "an event's id needs the idempotency key of its run; give that too".into()
        } else if self.conversation.current_model().is_empty() {
            "model: this field is required; add it".into()
        } else if let Some(name) = offered.find(|name| self.functions.iter().all(|one| one.name() != name)) {
            format!("tools: a run has nothing to execute `{name}` with; remove it, or give the run that tool")
        } else {
            return Ok(());
        };
        Err(Failure::new(ErrorClass::InvalidRequest, fault))
    }
}

impl Client {
    /// Starts, joins, resumes or replays a run, on the current tokio runtime.
    ///
    /// An error here means that nothing was done. Later failures are the run's last event.
    pub async fn run(&self, run: &Run) -> Result<RunEvents, Failure> {
        run.check()?;
        #[cfg(feature = "mcp")]
        run.servers.iter().try_for_each(|name| self.mcp_server(name).map(drop))?;
        let key = run.key.clone().unwrap_or_else(|| format!("run_{}", new_id()));
        let (id, asked) = (self.run_id(&key), run.conversation.fingerprint(&run.servers)?);
        let (filed, seen) = (id.clone(), run.after.as_ref().map(EventId::steps));
        self.store().write(move |connection| table::admit(connection, &filed, asked, seen)).await??;
        let (feed, state, is_new) = self.feeds.join(&id, run.conversation.current_model());
        if is_new {
            tokio::spawn(driver::drive(self.clone(), run.clone(), key.clone(), feed.clone()));
        }
        Ok(RunEvents::new(run, key, feed, state))
    }

    /// Stops the run with this key, as [`RunEvents::cancel`] does. `false` if this client is not running it.
    pub fn cancel_run(&self, key: &str) -> bool {
        self.feeds.get(&self.run_id(key)).inspect(|feed| feed.cancel()).is_some()
    }

    /// Resolves when no run is under way. Await it before the runtime ends, or a tool that is still running
    /// for a dropped stream is cut off and its outcome is unknown.
    pub async fn runs_ended(&self) {
        self.feeds.drivers.closed().await;
    }

    fn run_id(&self, key: &str) -> String {
        digest([self.scope(), key])
    }
}
