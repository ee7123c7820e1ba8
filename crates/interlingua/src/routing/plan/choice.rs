//! Finds the best target, adapting the request to as few as it can.

use std::time::{Duration, Instant};

use super::{Next, Plan, Refused};
use crate::Call;
use crate::routing::candidate::{Candidate, Rank, Shortfall, Standing};
use crate::routing::{Prepared, Reason};

impl Plan {
    /// The next attempt, or else the most useful account of why there is none.
    pub fn next(&mut self, call: &Call, now: Instant) -> Result<Next, Box<Refused>> {
        let mut best: Option<(Rank, usize, Prepared)> = None;
        // A rank can only worsen when the request is adapted, so the search ends once the leader's has held.
        while let Some((rank, index)) = self.leader(now) {
            let prepared = match best.take_if(|(_, kept, _)| *kept == index) {
                Some((.., prepared)) => prepared,
                None => match self.prepare(index, call) {
                    Some(prepared) => prepared,
                    None => continue,
                },
            };
            let found = self.candidates[index].rank(rank.standing);
            if found == rank {
                let wait = wait_for(rank.standing, now);
                self.candidates[index].tries += 1;
                self.attempts_left -= 1;
                self.wait_left -= wait;
                self.current = Some((index, now + wait));
                return Ok(Next { prepared, wait });
            } else if best.as_ref().is_none_or(|(rank, kept, _)| (found, index) < (*rank, *kept)) {
                best = Some((found, index, prepared));
            }
        }
        Err(self.give_up(now))
    }

    fn leader(&self, now: Instant) -> Option<(Rank, usize)> {
        let open =
            self.candidates.iter().enumerate().filter(|(_, one)| one.out.is_none() && self.attempts_left > 0);
        let ranked = open.map(|(index, one)| (one.rank(self.standing(one, now)), index));
        let in_time = |wait| wait <= self.wait_left && now + wait < self.deadline;
        ranked.filter(|(rank, _)| in_time(wait_for(rank.standing, now))).min()
    }

    pub(in crate::routing) fn standing(&self, candidate: &Candidate, now: Instant) -> Standing {
        let condition = self.health.condition(&candidate.target, now);
        let held = condition.hold.map(|hold| hold.until);
        let stays = candidate.holds_conversation() && !condition.is_down && held.is_none();
        match (held.max(candidate.not_before), condition.cooling_until) {
            // One more try costs less than the loss of a conversation's state and cache.
            (Some(due), _) if stays && candidate.tries == 1 => Standing::Resuming(due),
            (Some(due), _) => Standing::Waiting(due),
            (None, Some(until)) if !stays => Standing::Cooling(until),
            (None, _) => Standing::Healthy,
        }
    }

    /// Adapts the request to a candidate, and rules that out if the notes refuse it.
    pub(in crate::routing) fn prepare(&mut self, index: usize, call: &Call) -> Option<Prepared> {
        let candidate = &mut self.candidates[index];
        let prepared = Prepared::new(call, candidate.target.clone());
        let Some(note) = prepared.notes.iter().find(|note| note.refuses(self.loss)).cloned() else {
            candidate.shortfall = Some(Shortfall::of(&prepared));
            return Some(prepared);
        };
        candidate.rule_out(Reason::Blocked, note.to_string());
        self.refusal.get_or_insert_with(|| Refused::by_note(prepared, &note).into());
        None
    }
}

fn wait_for(standing: Standing, now: Instant) -> Duration {
    match standing {
        Standing::Healthy | Standing::Cooling(_) => Duration::ZERO,
        Standing::Resuming(due) | Standing::Waiting(due) => due.saturating_duration_since(now),
    }
}
