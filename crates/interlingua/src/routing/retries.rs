//! How often and how soon a request is tried again.

use std::num::NonZeroU8;
use std::time::Duration;

use serde::Deserialize;

use crate::config::seconds;

const DEFAULT_ATTEMPTS: usize = 3;
/// A cooldown doubles with each fault in a row, this many times.
const DOUBLINGS: u32 = 4;

/// The `[retries]` table, with times in seconds.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Retries {
    /// The most attempts of one request, on all targets together.
    pub attempts: Option<NonZeroU8>,
    /// The longest pause before a target's first retry. It doubles with each further one.
    #[serde(deserialize_with = "seconds")]
    pub backoff: Duration,
    /// The most that one request waits between its attempts, in all. A longer wait is left to the client.
    #[serde(deserialize_with = "seconds")]
    pub max_wait: Duration,
    /// How long a target goes last after a fault.
    #[serde(deserialize_with = "seconds")]
    pub cooldown: Duration,
}

impl Default for Retries {
    fn default() -> Self {
        let [backoff, max_wait, cooldown] = [250, 5000, 5000].map(Duration::from_millis);
        Self { attempts: None, backoff, max_wait, cooldown }
    }
}

impl Retries {
    pub(crate) fn are_on(&self) -> bool {
        self.cap(1) > 1
    }

    /// The cap for a route of this many targets. By default each can have its turn.
    pub(super) fn cap(&self, targets: usize) -> usize {
        self.attempts.map_or(targets.max(DEFAULT_ATTEMPTS), |attempts| attempts.get().into())
    }

    /// The pause after a target's failed `tries`, cut by up to half as `chance` runs from 0 to 1.
    pub(super) fn pause(&self, tries: u32, chance: f64) -> Duration {
        doubled(self.backoff, tries).mul_f64(1.0 - chance / 2.0)
    }

    pub(super) fn cooldown_after(&self, faults: u32) -> Duration {
        doubled(self.cooldown, faults)
    }
}

fn doubled(first: Duration, nth: u32) -> Duration {
    first * (1 << nth.saturating_sub(1).min(DOUBLINGS))
}
