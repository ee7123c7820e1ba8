//! What a failure means for the attempts that may follow, and which failure the client is told.

use std::time::{Duration, Instant};

use interlingua_core::failure::{ErrorClass, Failure};
use interlingua_core::model::{Request, ToolKind};

use super::{Plan, Refused};
use crate::routing::Reason;
use crate::routing::candidate::Candidate;

/// The `Retry-After` of a rate limit whose vendor gave none.
const USUAL_WAIT: Duration = Duration::from_secs(1);

impl Plan {
    /// Takes in the latest attempt's failure. It is given back if no other attempt may follow, whatever the target.
    ///
    /// `may_have_run` says that this attempt or an earlier one may have got as far as running the vendor's tools.
    pub fn failed(&mut self, failure: Failure, may_have_run: bool, now: Instant) -> Result<(), Failure> {
        let Some((index, began)) = self.current else { return Err(failure) };
        self.health.failed(&self.candidates[index].target, &failure, &self.retries, began, now);
        if failure.class == ErrorClass::InvalidRequest {
            return Err(failure);
        } else if self.has_remote_tools && may_have_run {
            return Err(Failure { is_final: true, ..failure });
        }
        // Only a missing model may be there on another of its provider's endpoints.
        let listed = self.candidates[index].listed;
        for (other, candidate) in self.candidates.iter_mut().enumerate() {
            if other != index && candidate.listed == listed && failure.class != ErrorClass::UnknownModel {
                candidate.rule_out(Reason::Failed, "the model failed on another endpoint");
            }
        }
        let candidate = &mut self.candidates[index];
        if failure.is_retryable() && !failure.is_own() && !self.is_clients_retry {
            let pause = self.retries.pause(candidate.tries, self.chance.f64());
            candidate.not_before = Some(now + failure.retry_after.unwrap_or_default() + pause);
        } else {
            candidate.rule_out(Reason::Failed, format!("it failed: {}", failure.class.name()));
        }
        if failure.class == ErrorClass::ContextOverflow {
            self.overflowed(index, failure);
        } else {
            self.candidates[index].failure = Some(failure);
        }
        Ok(())
    }

    /// Takes in that the latest attempt was not sent, because the caller's key cannot pay for it.
    pub fn declined(&mut self, failure: Failure) {
        let Some((index, _)) = self.current else { return };
        let candidate = &mut self.candidates[index];
        self.attempts_left += 1;
        candidate.rule_out(Reason::Budget, failure.message.clone());
        if failure.class == ErrorClass::InvalidRequest {
            self.refusal.get_or_insert_with(|| failure.into());
        } else {
            candidate.failure = Some(failure);
        }
    }

    /// Leaves only the targets whose window is known to be larger.
    fn overflowed(&mut self, index: usize, failure: Failure) {
        let too_small = match (failure.overflow(), self.candidates[index].window()) {
            (Some((needed, limit)), _) => limit.max(needed - 1),
            (None, Some(window)) => window,
            (None, None) => self.conversation.map_or(u64::MAX, |talk| talk.size.tokens()),
        };
        let model = self.candidates[index].target.model.clone();
        let is_larger = |one: &Candidate| {
            one.target.model != model && one.window().is_some_and(|window| window > too_small)
        };
        for candidate in self.candidates.iter_mut().filter(|one| !is_larger(one)) {
            candidate
                .rule_out(Reason::TooSmall, "its window is not known to be larger than one that overflowed");
            candidate.failure = None;
        }
        // The client need not cut its history while a larger window is only failing for now.
        if !self.candidates.iter().any(|one| one.failure.as_ref().is_some_and(Failure::is_retryable)) {
            self.candidates[index].failure = Some(failure);
        }
    }

    pub(super) fn give_up(&mut self, now: Instant) -> Box<Refused> {
        let failures = self.candidates.iter().filter_map(|candidate| self.failure_of(candidate, now));
        if let Some(mut failure) = failures.min_by_key(uselessness) {
            if failure.class == ErrorClass::RateLimit {
                failure.retry_after.get_or_insert(USUAL_WAIT);
            }
            return failure.into();
        }
        self.refusal.take().unwrap_or_else(|| {
            match self.candidates.first().and_then(|first| first.out.clone()) {
                Some((Reason::NoKey, message)) => Failure::new(ErrorClass::Authentication, message).into(),
                _ => Failure::new(ErrorClass::Network, "the request ran out of time; see [timeouts]")
                    .with_status(504)
                    .into(),
            }
        })
    }

    /// A target's last failure, or the wait that kept it from being tried.
    fn failure_of(&self, candidate: &Candidate, now: Instant) -> Option<Failure> {
        let hold = self.health.condition(&candidate.target, now).hold;
        let left = hold.map(|hold| hold.until - now);
        if let Some(failure) = &candidate.failure {
            return Some(Failure { retry_after: failure.retry_after.max(left), ..failure.clone() });
        }
        let (hold, left) = hold.zip(left).filter(|_| candidate.out.is_none())?;
        let seconds = left.as_millis().div_ceil(1000);
        let message = format!("{} has asked for a pause. Please try again in {seconds}s.", candidate.target);
        let failure = match hold.is_rate_limit {
            true => Failure::new(ErrorClass::RateLimit, message),
            false => Failure::new(ErrorClass::ServerError, message).with_status(503),
        };
        Some(Failure { retry_after: Some(left), ..failure })
    }
}

/// Puts first what lets the client get on soonest: cutting its history, then the shortest wait.
fn uselessness(failure: &Failure) -> (u8, Option<Duration>, bool) {
    let kind = match failure.class {
        ErrorClass::ContextOverflow => 0,
        _ if failure.is_retryable() => 1,
        ErrorClass::Authentication | ErrorClass::UnknownModel => 3,
        _ => 2,
    };
    // A vendor's own words say more than a broken connection.
    (kind, failure.retry_after.filter(|_| kind == 1), kind == 1 && failure.original.is_none())
}

pub(super) fn has_remote_tools(request: &Request) -> bool {
    let is_mcp =
        |kind: &ToolKind| matches!(kind, ToolKind::Native(tool) if tool.tag.escaped().starts_with(b"mcp"));
    request.tools().iter().any(|tool| is_mcp(&tool.kind))
}
