//! Why a request went where it did.

use std::time::Instant;

use interlingua_core::Protocol;
use interlingua_core::failure::Failure;
use interlingua_core::notes::Note;
use interlingua_core::pricing::Decimal;
use serde::{Deserialize, Serialize};

use super::candidate::{Candidate, Standing};
use super::conversation::Conversation;
use super::{Health, Plan, Start, Strategy, cost};
use crate::{Call, Config};

/// What spoke against a target.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    /// Its provider's key is not set.
    NoKey,
    /// A note refuses the request.
    Blocked,
    /// The key's budget does not cover it, or it has no price.
    Budget,
    /// The request does not fit its window.
    TooSmall,
    /// An attempt on it failed.
    Failed,
    /// It has failed lately, so it goes last for a while.
    Cooling,
    /// Its vendor said to wait.
    Waiting,
    /// The endpoint imitates another vendor's protocol, and the model has one of its own.
    Imitation,
    /// It would leave out a hosted tool.
    DropsTool,
    /// It does not itself enforce the schema, strict tools or tool choice.
    Emulates,
    /// The conversation's reasoning state or cache is elsewhere.
    Affinity,
    /// The route's strategy put another first.
    Strategy,
}

/// A target that a request did not go to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PassedOver {
    /// `provider/model`.
    pub target: String,
    /// The endpoint's protocol.
    pub protocol: Protocol,
    /// What spoke against it.
    pub reason: Reason,
    /// The same, for people.
    pub message: String,
}

/// Where a request would go if every target were healthy and held no cache.
#[derive(Clone, Debug, Serialize)]
pub struct Explanation {
    /// How the route orders its targets.
    pub strategy: Strategy,
    /// Which of the route's rules applies, counting from 1.
    pub rule: Option<usize>,
    /// The estimates that the costs rest on.
    pub input_tokens: u64,
    /// The estimate of the output.
    pub output_tokens: u64,
    /// `None` if no target can take the request.
    pub choice: Option<Considered>,
    /// What would be changed or dropped for the choice.
    pub notes: Vec<Note>,
    /// The targets that were not chosen.
    pub others: Vec<Considered>,
}

/// A target that routing weighed.
#[derive(Clone, Debug, Serialize)]
pub struct Considered {
    /// `provider/model`.
    pub target: String,
    /// The endpoint's protocol.
    pub protocol: Protocol,
    /// In USD. `None` if the price is unknown.
    pub expected_cost: Option<Decimal>,
    /// What speaks against it, unless it is the choice.
    pub reason: Option<Reason>,
    /// The reason, for people.
    pub message: Option<String>,
}

impl Explanation {
    /// Plans `call` as for the key named `key`, and sends nothing.
    pub fn new(config: &Config, call: &Call, key: Option<&str>, start: Start) -> Result<Self, Failure> {
        let mut plan = Plan::for_key(config, &Health::default(), call, key, start)?;
        let notes = plan.next(call, start.now).map(|next| next.prepared.notes).unwrap_or_default();
        for index in 0..plan.candidates.len() {
            if plan.candidates[index].out.is_none() && plan.candidates[index].shortfall.is_none() {
                plan.prepare(index, call);
            }
        }
        let conversation = Conversation::of(call);
        let consider = |candidate: &Candidate| {
            let (reason, message) = plan.against(candidate, start.now).unzip();
            let cost = cost::expected(candidate, &call.request, &conversation, &config.registry, start.date);
            let (target, protocol) = (candidate.target.to_string(), candidate.target.protocol);
            Considered { target, protocol, expected_cost: cost.map(|cost| cost.normalize()), reason, message }
        };
        let (mut choice, others): (Vec<_>, _) =
            plan.candidates.iter().map(consider).partition(|one| one.reason.is_none());
        Ok(Self {
            strategy: plan.strategy,
            rule: plan.rule,
            input_tokens: conversation.size.tokens(),
            output_tokens: interlingua_core::estimate::expected_output(&call.request),
            choice: choice.pop(),
            notes,
            others,
        })
    }
}

impl Plan {
    /// The untried targets that were ruled out, or that the route lists ahead of the latest attempt's.
    pub fn passed_over(&self, now: Instant) -> Vec<PassedOver> {
        let chosen = self.current.map_or(usize::MAX, |(index, _)| self.candidates[index].listed);
        let is_passed = |one: &&Candidate| match &one.out {
            _ if one.tries > 0 => false,
            Some((reason, _)) => *reason != Reason::Failed,
            None => one.listed < chosen && !one.imitates,
        };
        let describe = |one: &Candidate| {
            let (reason, message) = self.against(one, now)?;
            Some(PassedOver {
                target: one.target.to_string(),
                protocol: one.target.protocol,
                reason,
                message,
            })
        };
        self.candidates.iter().filter(is_passed).filter_map(describe).collect()
    }

    /// The weightiest difference between a candidate and the chosen one.
    fn against(&self, candidate: &Candidate, now: Instant) -> Option<(Reason, String)> {
        let chosen = self.current.map(|(index, _)| &self.candidates[index]);
        if chosen.is_some_and(|chosen| std::ptr::eq(chosen, candidate)) {
            return None;
        } else if candidate.out.is_some() {
            return candidate.out.clone();
        }
        let standing = self.standing(candidate, now);
        let (own, chosen) = (candidate.rank(standing), chosen.unwrap_or(candidate));
        let best = chosen.rank(Standing::Healthy);
        let (reason, message) = match standing {
            Standing::Waiting(_) => (Reason::Waiting, "its vendor has asked for a pause"),
            Standing::Cooling(_) => (Reason::Cooling, "it is cooling down after a fault"),
            _ if own.imitates && !best.imitates => {
                (Reason::Imitation, "this endpoint imitates another vendor's API")
            }
            _ if own.drops_tool && !best.drops_tool => {
                (Reason::DropsTool, "it would drop a hosted tool of the request, or its reasoning")
            }
            _ if own.loses_state && !best.loses_state => {
                (Reason::Affinity, "the conversation's reasoning state is elsewhere")
            }
            _ if own.emulates && !best.emulates => {
                (Reason::Emulates, "it does not itself enforce the schema, strict tools or tool choice")
            }
            _ if candidate.listed == chosen.listed => {
                (Reason::Strategy, "the model's other endpoint suits as well")
            }
            _ if chosen.cached.is_some() && self.strategy != Strategy::Cheapest => {
                (Reason::Affinity, "the conversation's prompt cache is elsewhere")
            }
            _ => (Reason::Strategy, self.strategy.against()),
        };
        Some((reason, message.into()))
    }
}
