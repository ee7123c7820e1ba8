//! Picks the target and the time of each attempt, by the same notes that translation makes.

mod choice;
mod recovery;

use std::time::{Duration, Instant};

use interlingua_core::failure::{ErrorClass, Failure};
use interlingua_core::notes::{LossPolicy, Note};
use jiff::Timestamp;

use super::candidate::Candidate;
use super::conversation::{Conversation, holds_state};
use super::routes::Selection;
use super::{Health, Prepared, Reason, Retries, Strategy, cost, strategy};
use crate::{Call, Config};

/// The official SDKs of OpenAI and Anthropic count their own retries in this header.
const SDK_RETRIES: &str = "x-stainless-retry-count";

/// What a plan takes from the world when it starts.
#[derive(Clone, Copy, Debug)]
pub struct Start {
    /// The time by which waits and cooldowns are measured.
    pub now: Instant,
    /// Prices depend on it.
    pub date: Timestamp,
    /// For weighted draws and jitter.
    pub seed: u64,
}

impl Start {
    /// The present, with a random seed.
    pub fn now() -> Self {
        Self { now: tokio::time::Instant::now().into_std(), date: Timestamp::now(), seed: fastrand::u64(..) }
    }
}

/// The attempts of one request. Call [`Self::next`], and then [`Self::succeeded`] or [`Self::failed`].
pub struct Plan {
    /// In the order of the strategy, but for the holder of the conversation's cache.
    pub(super) candidates: Vec<Candidate>,
    pub(super) strategy: Strategy,
    /// Which of the route's rules applied, counting from 1.
    pub(super) rule: Option<usize>,
    /// The candidate of the latest attempt, and when that began.
    pub(super) current: Option<(usize, Instant)>,
    /// Only where there is a choice of targets.
    conversation: Option<Conversation>,
    health: Health,
    retries: Retries,
    loss: LossPolicy,
    streams: bool,
    /// The client is itself retrying, so each target gets one attempt.
    is_clients_retry: bool,
    /// The vendor runs tools of the user's, which a repeated request may run twice.
    has_remote_tools: bool,
    attempts_left: usize,
    wait_left: Duration,
    deadline: Instant,
    chance: fastrand::Rng,
    /// Why the first target that blocked the request did so.
    refusal: Option<Box<Refused>>,
}

/// An attempt to make.
pub struct Next {
    /// The request for the chosen target.
    pub prepared: Prepared,
    /// How long to wait first.
    pub wait: Duration,
}

/// Why there is no further attempt.
#[derive(Debug)]
pub struct Refused {
    /// What the client is told.
    pub failure: Failure,
    /// Where no target could take the request, the notes of the first.
    pub notes: Option<Vec<Note>>,
}

impl Plan {
    /// Lists the targets of the call's model. Fails if there are none.
    pub fn new(config: &Config, health: &Health, call: &Call, start: Start) -> Result<Self, Failure> {
        Self::for_key(config, health, call, call.key.as_ref().map(|key| key.name()), start)
    }

    pub(super) fn for_key(
        config: &Config,
        health: &Health,
        call: &Call,
        key: Option<&str>,
        start: Start,
    ) -> Result<Self, Failure> {
        let (selection, rule) = config.select(&call.request, key)?;
        let targets = selection.deployments.len();
        let mut plan = Self {
            candidates: candidates(config, &selection, call),
            strategy: selection.strategy,
            rule,
            current: None,
            conversation: (targets > 1).then(|| Conversation::of(call)),
            health: health.clone(),
            retries: config.retries,
            loss: call.loss.unwrap_or(config.loss),
            streams: call.request.streams(),
            is_clients_retry: call.headers.get(SDK_RETRIES).is_some_and(|count| count != "0"),
            has_remote_tools: recovery::has_remote_tools(&call.request),
            attempts_left: config.retries.cap(targets),
            wait_left: config.retries.max_wait,
            deadline: start.now + config.timeouts.total,
            chance: fastrand::Rng::with_seed(start.seed),
            refusal: None,
        };
        if let Some(conversation) = plan.conversation {
            plan.arrange(config, &selection, call, &conversation, start);
            plan.rule_out_small(conversation.size.at_least());
        }
        Ok(plan)
    }

    fn arrange(
        &mut self,
        config: &Config,
        selection: &Selection,
        call: &Call,
        talk: &Conversation,
        start: Start,
    ) {
        for candidate in self.candidates.iter_mut().filter(|_| talk.continues) {
            candidate.cached = self.health.cached(talk.digest, &candidate.target, start.now);
        }
        // Replicas that know nothing of a conversation still draw the same target for it.
        let seed = if talk.continues { talk.digest } else { self.chance.u64(..) };
        let mut chance = fastrand::Rng::with_seed(seed);
        let draws: Vec<_> =
            selection.weights.iter().map(|weight| strategy::draw(*weight, chance.f64())).collect();
        let (strategy, health, streams) = (self.strategy, &self.health, self.streams);
        self.candidates.sort_by_cached_key(|candidate| {
            let score = match strategy {
                Strategy::Order => 0,
                Strategy::Weights => draws.get(candidate.listed).copied().unwrap_or_default(),
                Strategy::Latency => {
                    health.latency(&candidate.target, streams, start.now).unwrap_or_default().as_nanos()
                }
                Strategy::Cheapest => {
                    let cost = cost::expected(candidate, &call.request, talk, &config.registry, start.date);
                    // The cache is part of the cost, so it needs no say of its own.
                    return (cost.is_none(), cost, 0);
                }
            };
            (candidate.cached.is_none(), None, score)
        });
    }

    /// Where every window is too small, the largest stays, so that the vendor says by how much.
    fn rule_out_small(&mut self, tokens: u64) {
        let windows = self.candidates.iter().filter(|one| one.out.is_none()).map(Candidate::window);
        let needed = windows.map(|window| window.unwrap_or(u64::MAX)).max().unwrap_or(0).min(tokens);
        for candidate in &mut self.candidates {
            if let Some(window) = candidate.window().filter(|window| *window < needed) {
                let message = format!("it takes {window} tokens, and the request has at least {tokens}");
                candidate.rule_out(Reason::TooSmall, message);
            }
        }
    }

    /// Takes in that the latest attempt got its answer, whose first content came at `answered`.
    pub fn succeeded(&mut self, answered: Instant, now: Instant) {
        let Some((index, began)) = self.current else { return };
        let target = &self.candidates[index].target;
        self.health.succeeded(target, began);
        if self.strategy == Strategy::Latency {
            self.health.observe(target, self.streams, answered.saturating_duration_since(began), now);
        }
        if let Some(talk) = &self.conversation {
            self.health.cache(talk.digest, target, talk.size.tokens(), talk.life_at(target), now);
        }
    }
}

fn candidates(config: &Config, selection: &Selection, call: &Call) -> Vec<Candidate> {
    let mut candidates = Vec::new();
    for (listed, deployment) in selection.deployments.iter().enumerate() {
        let mut vendor = None;
        for target in deployment.targets(call.request.protocol, &config.registry) {
            let imitates = *vendor.get_or_insert(target.protocol.vendor()) != target.protocol.vendor();
            let mut candidate = Candidate::new(target, listed, imitates);
            if let Some(variable) = &deployment.provider.missing_key {
                let name = &deployment.provider.name;
                let message = format!("provider `{name}` has no key; set {variable} and start again");
                candidate.rule_out(Reason::NoKey, message);
            }
            candidates.push(candidate);
        }
    }
    if candidates.len() > 1 {
        candidates.iter_mut().for_each(|one| one.holds_state = holds_state(&call.request, &one.target));
    }
    candidates
}

impl From<Failure> for Box<Refused> {
    fn from(failure: Failure) -> Self {
        Self::new(Refused { failure, notes: None })
    }
}

impl Refused {
    fn by_note(prepared: Prepared, note: &Note) -> Self {
        let message = format!("{} cannot take this request: {note}", prepared.target);
        let failure = Failure::new(ErrorClass::InvalidRequest, message).with_code(note.code.clone());
        Self { failure: Failure { path: Some(note.path.clone()), ..failure }, notes: Some(prepared.notes) }
    }
}
