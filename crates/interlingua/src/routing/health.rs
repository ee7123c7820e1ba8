//! What requests have learned about targets: faults, waits, latency and where each conversation's cache is.

use std::collections::HashMap;
use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use interlingua_core::failure::{ErrorClass, Failure};

use super::{Retries, Target};
use crate::store::lock;

/// The most entries of each sort, since callers choose model names and conversations.
const CAPACITY: usize = 100_000;
/// A vendor's wait binds for no longer than this, in case its limit is raised.
const LONGEST_HOLD: Duration = Duration::from_secs(300);
/// Faults and latencies are forgotten after this, so that a slow target is measured again.
const MEMORY: Duration = Duration::from_secs(300);
/// One fault may be chance, and is not worth a conversation's cache.
const FAULTS_OF_AN_OUTAGE: u32 = 2;

/// The health of every target. Clones share it, and it does not depend on one configuration.
#[derive(Clone, Debug, Default)]
pub struct Health {
    tables: Arc<Mutex<Tables>>,
    hasher: RandomState,
}

#[derive(Debug, Default)]
struct Tables {
    faults: Expiring<Faults>,
    holds: Expiring<Hold>,
    latencies: Expiring<Duration>,
    caches: Expiring<Cache>,
}

#[derive(Clone, Copy, Debug)]
struct Faults {
    in_a_row: u32,
    last: Instant,
    until: Instant,
}

/// A vendor's word that nothing is to be sent for now.
#[derive(Clone, Copy, Debug)]
pub(super) struct Hold {
    pub until: Instant,
    pub is_rate_limit: bool,
}

/// A prompt that a target has seen.
#[derive(Clone, Copy, Debug)]
struct Cache {
    at: u64,
    tokens: u64,
}

/// How a target is doing.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Condition {
    pub cooling_until: Option<Instant>,
    /// It has failed too often for a conversation to stay on it.
    pub is_down: bool,
    pub hold: Option<Hold>,
}

impl Health {
    /// Providers that share a key share their limits on a model.
    fn quota_group(&self, target: &Target) -> u64 {
        self.hasher.hash_one((&target.provider.account, &target.model))
    }

    fn deployment(&self, target: &Target, aspect: impl Hash) -> u64 {
        self.hasher.hash_one((&target.provider.account, &target.model, &target.provider.name, aspect))
    }

    pub(super) fn condition(&self, target: &Target, now: Instant) -> Condition {
        let keys = [self.quota_group(target), self.deployment(target, ())];
        let tables = lock(&self.tables);
        let cooling = keys.map(|key| tables.faults.get(key, now).filter(|faults| faults.until > now));
        let holds = keys.into_iter().filter_map(|key| tables.holds.get(key, now));
        Condition {
            cooling_until: cooling.iter().flatten().map(|faults| faults.until).max(),
            is_down: cooling.iter().flatten().any(|faults| faults.in_a_row >= FAULTS_OF_AN_OUTAGE),
            hold: holds.max_by_key(|hold| hold.until),
        }
    }

    /// Takes in the failure of an attempt that began at `began`, if that is the upstream's fault.
    pub(super) fn failed(
        &self,
        target: &Target,
        failure: &Failure,
        retries: &Retries,
        began: Instant,
        now: Instant,
    ) {
        let (key, weight) = match failure.class {
            _ if failure.is_own() => return,
            // These last until a person acts. A 403 is left out, as it may be about one request's features.
            ErrorClass::QuotaExhausted => (self.quota_group(target), u32::MAX),
            ErrorClass::Authentication if failure.status == 401 => (self.quota_group(target), u32::MAX),
            _ if !failure.is_retryable() => return,
            ErrorClass::RateLimit => (self.quota_group(target), 1),
            _ => (self.deployment(target, ()), 1),
        };
        let mut tables = lock(&self.tables);
        if let Some(wait) = failure.retry_after.filter(|_| failure.is_retryable()) {
            let until = now + wait.min(LONGEST_HOLD);
            let until = tables.holds.get(key, now).map_or(until, |earlier| earlier.until.max(until));
            let hold = Hold { until, is_rate_limit: failure.class == ErrorClass::RateLimit };
            return tables.holds.put(key, hold, until, now);
        }
        let earlier = tables.faults.get(key, now);
        // Attempts that were under way together met one and the same fault.
        if earlier.is_some_and(|earlier| earlier.last > began && earlier.in_a_row >= FAULTS_OF_AN_OUTAGE) {
            return;
        }
        let in_a_row = earlier.map_or(0, |earlier| earlier.in_a_row).saturating_add(weight);
        let until = now + retries.cooldown_after(in_a_row);
        tables.faults.put(key, Faults { in_a_row, last: now, until }, until + MEMORY, now);
    }

    /// Ends the cooldowns that an attempt which began at `began` has disproved.
    pub(super) fn succeeded(&self, target: &Target, began: Instant) {
        let faults = &mut lock(&self.tables).faults;
        if faults.0.is_empty() {
            return;
        }
        for key in [self.quota_group(target), self.deployment(target, ())] {
            if faults.get(key, began).is_some_and(|faults| faults.last <= began) {
                faults.0.remove(&key);
            }
        }
    }

    /// The recent time to first content, or to the whole of an unstreamed reply.
    pub(super) fn latency(&self, target: &Target, streams: bool, now: Instant) -> Option<Duration> {
        lock(&self.tables).latencies.get(self.deployment(target, streams), now)
    }

    pub(super) fn observe(&self, target: &Target, streams: bool, latency: Duration, now: Instant) {
        let (key, latencies) = (self.deployment(target, streams), &mut lock(&self.tables).latencies);
        let smoothed = latencies.get(key, now).map_or(latency, |earlier| (earlier * 3 + latency) / 4);
        latencies.put(key, smoothed, now + MEMORY, now);
    }

    /// How many tokens of a conversation `target` has in its cache, if it served the last turn.
    pub(super) fn cached(&self, conversation: u64, target: &Target, now: Instant) -> Option<u64> {
        let cache = lock(&self.tables).caches.get(conversation, now)?;
        (cache.at == self.deployment(target, ())).then_some(cache.tokens)
    }

    pub(super) fn cache(
        &self,
        conversation: u64,
        target: &Target,
        tokens: u64,
        life: Duration,
        now: Instant,
    ) {
        let cache = Cache { at: self.deployment(target, ()), tokens };
        lock(&self.tables).caches.put(conversation, cache, now + life, now);
    }
}

#[derive(Debug)]
struct Expiring<T>(HashMap<u64, (T, Instant)>);

impl<T> Default for Expiring<T> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<T: Copy> Expiring<T> {
    fn get(&self, key: u64, now: Instant) -> Option<T> {
        self.0.get(&key).filter(|(_, expiry)| *expiry > now).map(|(value, _)| *value)
    }

    fn put(&mut self, key: u64, value: T, expiry: Instant, now: Instant) {
        if self.0.len() >= CAPACITY {
            // Keys are hashes, so one of their bits picks half at random. That keeps sweeps rare.
            let half = 1 << (key % 64);
            let is_crowded = self.0.values().filter(|(_, expiry)| *expiry > now).count() > CAPACITY / 2;
            self.0.retain(|key, (_, expiry)| *expiry > now && !(is_crowded && key & half == 0));
        }
        self.0.insert(key, (value, expiry));
    }
}
