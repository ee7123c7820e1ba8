//! One target, and what a request has learned about it.

use std::time::Instant;

use interlingua_core::failure::Failure;

use super::{Prepared, Reason, Target};

pub(super) struct Candidate {
    pub target: Target,
    /// Its place in the route, which the endpoints of one model share.
    pub listed: usize,
    /// Another vendor's API that its vendor imitates, beside one of its own.
    pub imitates: bool,
    pub holds_state: bool,
    /// The tokens in its cache, if it served the conversation's last turn.
    pub cached: Option<u64>,
    /// Known once the request has been adapted to it.
    pub shortfall: Option<Shortfall>,
    /// Why it will not be tried, or not again.
    pub out: Option<(Reason, String)>,
    pub tries: u32,
    /// The end of its backoff.
    pub not_before: Option<Instant>,
    pub failure: Option<Failure>,
}

/// The hints whose loss makes another target worth trying first.
const COSTLY_DROPS: [&str; 2] = ["hosted_tool_dropped", "reasoning_off_for_tools"];

/// How a target that can take a request falls short of it.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Shortfall {
    pub drops_tool: bool,
    pub emulates: bool,
}

impl Shortfall {
    pub fn of(prepared: &Prepared) -> Self {
        Self {
            drops_tool: prepared.notes.iter().any(|note| COSTLY_DROPS.contains(&&*note.code)),
            emulates: !prepared.guarantees.is_empty(),
        }
    }
}

/// Whether a target may be tried, from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Standing {
    /// It holds the conversation, and gets a second try then.
    Resuming(Instant),
    Healthy,
    /// Cooling until then, and not yet tried by this request.
    Cooling(Instant),
    /// Not to be tried before then.
    Waiting(Instant),
}

/// The lowest is tried next. Fields weigh in their order, and the strategy settles ties.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Rank {
    pub is_unwell: bool,
    pub imitates: bool,
    pub drops_tool: bool,
    pub standing: Standing,
    pub loses_state: bool,
    pub emulates: bool,
}

impl Candidate {
    pub fn new(target: Target, listed: usize, imitates: bool) -> Self {
        Self {
            target,
            listed,
            imitates,
            holds_state: false,
            cached: None,
            shortfall: None,
            out: None,
            tries: 0,
            not_before: None,
            failure: None,
        }
    }

    /// Until the request has been adapted to it, this is the best rank that it may have.
    pub fn rank(&self, standing: Standing) -> Rank {
        let Shortfall { drops_tool, emulates } = self.shortfall.unwrap_or_default();
        let (is_unwell, imitates) = (standing > Standing::Healthy, self.imitates);
        Rank { is_unwell, imitates, drops_tool, standing, loses_state: !self.holds_state, emulates }
    }

    pub fn holds_conversation(&self) -> bool {
        self.holds_state || self.cached.is_some()
    }

    pub fn window(&self) -> Option<u64> {
        self.target.capabilities.max_input_tokens
    }

    /// The first reason stands.
    pub fn rule_out(&mut self, reason: Reason, message: impl Into<String>) {
        self.out.get_or_insert_with(|| (reason, message.into()));
    }
}
