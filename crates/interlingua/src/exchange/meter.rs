//! Gives each attempt its row in the ledger, however it ends.

use std::sync::Arc;

use http::Response;
use interlingua_core::adapt::Undo;
use interlingua_core::estimate::{Estimate, text_tokens};
use interlingua_core::failure::Failure;
use interlingua_core::model::{Request, Tier, Usage};
use interlingua_core::pricing::{Cost, Decimal, Unknown};
use jiff::Timestamp;
use tokio::time::Instant;

use super::Progress;
use crate::keys::Pass;
use crate::ledger::{Cause, Ledger, Outcome, Row};
use crate::routing::{Prepared, Target};
use crate::transport::TransportError;
use crate::{Call, Config, Summary};

/// Names come from clients and upstreams, and are cut to this many bytes.
const MAX_NAME: usize = 256;

/// How far an attempt got, which decides whether usage that was never reported is estimated.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reach {
    /// It was not sent.
    Nowhere,
    /// The upstream answered with an HTTP error.
    Refused,
    /// The upstream has it, or may have, and has not answered.
    Sent,
    /// The upstream began an answer.
    Accepted,
}

impl Reach {
    pub fn of<T>(response: &Result<Response<T>, TransportError>) -> Self {
        match response {
            Ok(response) if response.status().is_success() => Self::Accepted,
            Ok(_) => Self::Refused,
            Err(error) if error.maybe_received() => Self::Sent,
            Err(_) => Self::Nowhere,
        }
    }
}

/// The row of a successful attempt is held until the exchange knows what became of the answer.
pub(super) struct Meter {
    ledger: Ledger,
    config: Arc<Config>,
    progress: Progress,
    began: Instant,
    /// That of the latest attempt, or of the request while there is none.
    row: Row,
    recorded: bool,
    pub flight: Flight,
    /// For a call with a key.
    pub pass: Option<Pass>,
    /// The latest attempt was not begun, because the key's budget refused it.
    pub declined: bool,
    /// Some attempt may have got as far as running the vendor's tools.
    pub worked: bool,
}

/// What is known of the attempt under way.
pub(super) struct Flight {
    pub reach: Reach,
    started: Instant,
    tier: Option<Tier>,
    /// A guess at the input, made before the request was released.
    input: Option<u64>,
    /// The blocks and the bytes of text that earlier hops brought.
    before: (usize, u64),
}

impl Flight {
    fn new(started: Instant) -> Self {
        Self { reach: Reach::Nowhere, started, tier: None, input: None, before: (0, 0) }
    }
}

impl Meter {
    pub fn new(ledger: Ledger, config: Arc<Config>, call: &Call, now: Timestamp, progress: Progress) -> Self {
        let row = Row {
            request_id: progress.lock().summary.request_id.clone(),
            scope: call.scope().into(),
            started: now,
            key: call.key.as_ref().map(|key| key.name().into()),
            task: call.task.as_deref().map(name),
            model: name(&call.request.model),
            outcome: Outcome::Abandoned,
            ..Row::default()
        };
        let began = Instant::now();
        Self {
            ledger,
            config,
            progress,
            began,
            row,
            recorded: false,
            flight: Flight::new(began),
            pass: None,
            declined: false,
            worked: false,
        }
    }

    /// Opens an attempt's row, with a hold on the key's budget. Nothing may be sent if this fails.
    pub async fn begin(&mut self, prepared: &mut Prepared, undo: &mut Undo) -> Result<(), Failure> {
        if self.row.number > 0 {
            self.record(if self.row.error.is_some() { Outcome::Failed } else { Outcome::FollowedUp })?;
        }
        self.ledger.ready()?;
        let started = Timestamp::now();
        self.reserve(prepared, started).await?;
        let (row, now) = (&mut self.row, Instant::now());
        let target = Some(name(&prepared.target.to_string()));
        row.cause = match row.outcome {
            _ if row.number == 0 => Cause::First,
            _ if row.target != target => Cause::Fallback,
            Outcome::FollowedUp => Cause::FollowUp,
            _ => Cause::Retry,
        };
        row.number += 1;
        (row.started, row.waited_us) = (started, micros(self.began, now));
        (row.target, row.endpoint) = (target, Some(prepared.target.protocol));
        (row.error, row.status, row.first_token_us) = (None, None, None);
        let tier = prepared.request.settings.tier.as_ref().map(|tier| tier.value);
        self.flight = Flight { tier, before: (undo.raw.blocks.len(), undo.raw_bytes), ..Flight::new(now) };
        undo.raw.usage = None;
        self.recorded = false;
        Ok(())
    }

    /// Takes in that a stream's first content went out, after which `request` is released.
    pub fn content_began(&mut self, request: &Request, time: Instant) {
        self.row.first_token_us = Some(micros(self.flight.started, time));
        self.flight.input = Some(Estimate::of(request).tokens());
    }

    async fn reserve(&mut self, prepared: &mut Prepared, started: Timestamp) -> Result<(), Failure> {
        let Some(pass) = self.pass.as_mut().filter(|pass| pass.has_budget()) else { return Ok(()) };
        let Row { request_id, scope, number, key, task, model, .. } = self.row.clone();
        let (target, endpoint) = (Some(name(&prepared.target.to_string())), Some(prepared.target.protocol));
        let row = Row { request_id, scope, started, key, task, model, target, endpoint, ..Row::default() };
        let unheard = Row { number: number + 1, outcome: Outcome::Abandoned, estimated: true, ..row };
        let reserved = Box::pin(pass.reserve(&self.config, prepared, unheard)).await;
        self.declined = reserved.is_err();
        self.progress.lock().summary.notes.extend(reserved?);
        Ok(())
    }

    /// How many attempts have begun.
    pub fn attempts(&self) -> u32 {
        self.row.number
    }

    /// Bills the attempt. It has no `result` if the exchange was dropped while it ran.
    pub fn end(&mut self, prepared: &Prepared, undo: &Undo, result: Option<Result<(), &Failure>>) {
        let (flight, row, raw) = (&self.flight, &mut self.row, &undo.raw);
        row.total_us = micros(flight.started, Instant::now());
        let blocks = raw.blocks.get(flight.before.0..).unwrap_or_default();
        row.tool_calls = blocks.iter().filter(|block| block.as_call().is_some()).count() as u32;
        let output = text_tokens(undo.raw_bytes - flight.before.1);
        // A short stream can end in the read that brings its first content.
        if prepared.request.streams() && (output > 0 || !blocks.is_empty()) {
            row.first_token_us.get_or_insert(row.total_us);
        }
        let failure = result.and_then(Result::err);
        (row.error, row.status) = failure.map(|failure| (failure.class, failure.status)).unzip();
        // An error in the vendor's own words, before any usage or content, means that it did no work.
        let declined = failure.is_some_and(|failure| failure.original.is_some());
        let is_unaccepted = matches!(flight.reach, Reach::Nowhere | Reach::Refused);
        // A 5xx can come at any point, but for those that say that the vendor is too busy to begin.
        let is_turned_away = failure.is_some_and(|failure| matches!(failure.status, ..500 | 503 | 529))
            && (is_unaccepted || declined && output == 0 && blocks.is_empty());
        self.worked |= flight.reach != Reach::Nowhere && !is_turned_away;
        (row.usage, row.estimated) = match raw.usage {
            Some(usage) if matches!(result, Some(Ok(()))) => (usage, false),
            None if is_unaccepted || declined && output == 0 => (Usage::default(), false),
            reported => {
                let input = || flight.input.unwrap_or_else(|| Estimate::of(&prepared.request).tokens());
                let usage = reported.unwrap_or_else(|| Usage { input: input(), ..Usage::default() });
                (Usage { output: usage.output.max(output.saturating_sub(usage.reasoning)), ..usage }, true)
            }
        };
        let served = raw.head.model.as_ref().filter(|_| flight.reach == Reach::Accepted);
        let served = served.map(|model| model.to_str()).filter(|model| *model != prepared.target.model);
        row.served_by = served.as_deref().map(name);
        row.bill = if row.usage == Usage::default() && failure.is_some() {
            Cost::default()
        } else {
            let usage = Usage { tier: row.usage.tier.or(flight.tier), ..row.usage };
            bill(&self.config, &prepared.target, served.as_deref(), &usage, row.started)
        };
        let summary = &mut self.progress.lock().summary;
        let before = if row.number == 1 { Some(Decimal::ZERO) } else { summary.cost };
        summary.cost = before.zip(row.bill.total()).map(|(before, usd)| (before + usd).normalize());
        summary.is_estimate |= row.estimated;
    }

    /// Records the answer that is about to go to the client, which must not see its end if this fails.
    pub fn answered(&mut self) -> Result<(), Failure> {
        self.record(Outcome::Answered)
    }

    /// Records that the latest attempt gave no usable answer, or that the request was refused before any.
    pub fn failed(&mut self, failure: &Failure) {
        if !self.recorded {
            (self.row.error, self.row.status) = (Some(failure.class), Some(failure.status));
            let _ = self.record(if self.row.number == 0 { Outcome::Refused } else { Outcome::Failed });
        }
    }

    fn record(&mut self, outcome: Outcome) -> Result<(), Failure> {
        if std::mem::replace(&mut self.recorded, true) {
            return Ok(());
        }
        let Summary { notes, passed_over, .. } = self.progress.summary();
        (self.row.outcome, self.row.notes, self.row.passed_over) = (outcome, notes, passed_over);
        let recorded = self.ledger.record(&self.row);
        self.pass.iter_mut().for_each(|pass| pass.settle(&self.row));
        Ok(recorded.inspect_err(|error| tracing::error!(%error, "the ledger cannot be written"))?)
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        let _ = self.record(if self.row.error.is_some() { Outcome::Failed } else { Outcome::Abandoned });
    }
}

/// By the model that the upstream says it used, unless the configuration prices the target itself.
fn bill(config: &Config, target: &Target, served: Option<&str>, usage: &Usage, time: Timestamp) -> Cost {
    let registry = &config.registry;
    let price = |model| registry.price(model, target.protocol, target.provider.preset.as_deref());
    let own = price(&target.model);
    let id = |model| registry.model(model).map(|model| &model.id);
    let other = served.filter(|served| id(served).is_some_and(|served| Some(served) != id(&target.model)));
    let price = other.filter(|_| !own.is_some_and(|own| own.is_configured())).map_or(own, price);
    price.map_or_else(|| Cost::unknown(Unknown::Price), |price| price.cost(usage, time))
}

fn name(text: &str) -> String {
    text[..text.floor_char_boundary(MAX_NAME)].into()
}

fn micros(from: Instant, to: Instant) -> u64 {
    u64::try_from((to - from).as_micros()).unwrap_or(u64::MAX)
}
