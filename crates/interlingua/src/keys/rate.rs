//! Requests and tokens per minute, as buckets that hold a minute's worth and refill evenly.

use std::num::NonZeroU64;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use interlingua_core::failure::{ErrorClass, Failure};

use super::Key;
use crate::store::lock;

#[derive(Debug, Default)]
pub(super) struct Meter(Mutex<Buckets>);

#[derive(Debug, Default)]
struct Buckets {
    requests: Bucket,
    tokens: Bucket,
}

#[derive(Debug, Default)]
struct Bucket {
    /// What is missing from a full bucket. A long answer can take it past a minute's worth.
    used: f64,
    updated: Option<Instant>,
}

impl Bucket {
    fn add(&mut self, amount: f64, limit: Option<NonZeroU64>, now: Instant) {
        let Some(limit) = limit else { return };
        let elapsed = self.updated.replace(now).map_or(0.0, |then| now.duration_since(then).as_secs_f64());
        self.used = ((self.used - elapsed * limit.get() as f64 / 60.0).max(0.0) + amount).max(0.0);
    }

    /// How long until `amount` fits, if it does not now. More than the limit fits a full bucket.
    fn wait(
        &mut self,
        amount: f64,
        limit: Option<NonZeroU64>,
        now: Instant,
    ) -> Option<(Duration, NonZeroU64)> {
        self.add(0.0, limit, now);
        let size = limit?.get() as f64;
        let excess = self.used + amount.min(size) - size;
        let wait = Duration::from_millis((excess / size * 60_000.0).ceil() as u64);
        limit.filter(|_| excess > 0.0).map(|limit| (wait, limit))
    }
}

impl Key {
    /// Counts a request and the guess at its tokens, or neither.
    pub(super) fn take_rate(&self, tokens: u64) -> Result<(), Failure> {
        let (request_limit, token_limit) = (self.limits.requests_per_minute, self.limits.tokens_per_minute);
        if request_limit.or(token_limit).is_none() {
            return Ok(());
        }
        let mut buckets = lock(&self.meter.0);
        let now = Instant::now();
        let for_requests = buckets.requests.wait(1.0, request_limit, now).map(|wait| (wait, "requests"));
        let for_tokens = buckets.tokens.wait(tokens as f64, token_limit, now).map(|wait| (wait, "tokens"));
        if let Some(((wait, limit), unit)) = for_requests.max(for_tokens) {
            let (name, seconds) = (&self.name, wait.as_millis().div_ceil(1000));
            let message =
                format!("the key `{name}` may use {limit} {unit} a minute; try again in {seconds}s");
            let failure = Failure::new(ErrorClass::RateLimit, message).with_code("rate_limit_exceeded");
            return Err(Failure { retry_after: Some(wait), ..failure });
        }
        buckets.requests.add(1.0, request_limit, now);
        buckets.tokens.add(tokens as f64, token_limit, now);
        Ok(())
    }

    /// Counts tokens that were used, less those that were counted as a guess.
    pub(super) fn count_tokens(&self, used: u64, guessed: u64) {
        if let limit @ Some(_) = self.limits.tokens_per_minute {
            lock(&self.meter.0).tokens.add(used as f64 - guessed as f64, limit, Instant::now());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bucket_refills_evenly_and_keeps_a_debt() {
        let (mut bucket, limit, start) = (Bucket::default(), NonZeroU64::new(60), Instant::now());
        let mut wait = |taken, wanted, second| {
            let now = start + Duration::from_secs(second);
            bucket.add(taken, limit, now);
            bucket.wait(wanted, limit, now).map(|(wait, _)| wait.as_secs())
        };
        assert_eq!(wait(0.0, 1000.0, 0), None);
        assert_eq!(wait(60.0, 15.0, 0), Some(15));
        assert_eq!(wait(0.0, 15.0, 15), None);
        assert_eq!(wait(90.0, 15.0, 15), Some(90));
        assert_eq!(wait(60.0, 15.0, 9000), Some(15));
    }
}
