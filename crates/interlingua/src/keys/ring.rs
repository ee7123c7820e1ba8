//! Tells which key a secret is, nearly always from memory.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use interlingua_core::failure::{ErrorClass, Failure};

use super::{Declared, Digest, Key, KeyError, Limits, Meter, access, budget, digest, table};
use crate::Client;
use crate::store::{Store, StoreError, lock};

/// How long a look at the store is trusted. Whoever changes a key there waits this long before saying so, which
/// makes the change immediate without a read for each request.
pub(super) const FRESH_FOR: Duration = Duration::from_millis(100);

#[derive(Default)]
pub(crate) struct Ring {
    /// A key has existed. This never becomes false again.
    closed: AtomicBool,
    known: Mutex<Known>,
    /// Tells other processes that this one's holds are alive.
    presence: Mutex<Option<budget::Presence>>,
}

#[derive(Default)]
struct Known {
    declared: HashMap<Digest, Arc<Key>>,
    stored: HashMap<Digest, (Arc<Key>, Instant)>,
    /// When the store was last seen to have no key.
    seen_open: Option<Instant>,
    /// By scope, so that a rate outlasts a reload.
    meters: HashMap<String, Arc<Meter>>,
}

impl Known {
    fn key(&mut self, scope: String, name: String, limits: Limits) -> Arc<Key> {
        let meter = self.meters.entry(scope.clone()).or_default().clone();
        Arc::new(Key { name, scope, limits, meter })
    }
}

impl Ring {
    /// Puts the configuration's keys in force, in place of its earlier ones. It blocks the thread.
    pub fn declare(&self, store: &Store, keys: &[Declared]) -> Result<(), KeyError> {
        let scopes = table::declare(store, keys)?;
        let mut known = lock(&self.known);
        let key = |(scope, key): (_, &Declared)| {
            (key.digest, known.key(scope, key.name.clone(), key.limits.clone()))
        };
        known.declared = scopes.into_iter().zip(keys).map(key).collect();
        self.closed.fetch_or(!keys.is_empty(), Ordering::Relaxed);
        Ok(())
    }

    fn is_closed(&self, store: &Store) -> Result<bool, StoreError> {
        if self.closed.load(Ordering::Relaxed) {
            return Ok(true);
        }
        let now = Instant::now();
        if lock(&self.known).seen_open.is_some_and(|seen| now < seen + FRESH_FOR) {
            return Ok(false);
        }
        let closed = table::ever_had_one(store)?;
        self.closed.fetch_or(closed, Ordering::Relaxed);
        lock(&self.known).seen_open = (!closed).then_some(now);
        Ok(closed)
    }

    fn find(&self, store: &Store, secret: &[u8]) -> Result<Option<Arc<Key>>, StoreError> {
        let (digest, now) = (digest(secret), Instant::now());
        {
            let known = lock(&self.known);
            let stored = || known.stored.get(&digest).filter(|(_, seen)| now < *seen + FRESH_FOR);
            if let Some(key) = known.declared.get(&digest).or_else(|| Some(&stored()?.0)) {
                return Ok(Some(key.clone()));
            }
        }
        let Some((scope, name, table::AsJson(limits))) = table::find(store, &digest)? else {
            return Ok(None);
        };
        let mut known = lock(&self.known);
        let key = known.key(scope, name, limits);
        known.stored.insert(digest, (key.clone(), now));
        Ok(Some(key))
    }
}

impl Client {
    /// Puts the configuration's keys in force, and settles the budget holds that a dead process left. A program
    /// that takes keys calls this once, before [`Self::authenticate`]. It blocks the thread.
    pub fn start_keys(&self) -> Result<(), KeyError> {
        self.keys.declare(self.store(), &self.config().keys)?;
        let mut presence = lock(&self.keys.presence);
        if presence.is_none() {
            *presence = Some(budget::recover(self.store())?);
        }
        self.store().retain(access::ISSUED);
        Ok(())
    }

    /// Whether a key has ever existed. From then on every caller needs one.
    pub fn needs_key(&self) -> Result<bool, StoreError> {
        Ok(self.keys.is_closed(self.store())? || !self.config().keys.is_empty())
    }

    /// The key of the first of `secrets` that is one, or `None` while no key is needed.
    pub fn authenticate<S: AsRef<[u8]>>(
        &self,
        secrets: impl IntoIterator<Item = S>,
    ) -> Result<Option<Arc<Key>>, Failure> {
        if !self.needs_key()? {
            return Ok(None);
        }
        let mut message = "this gateway needs one of its own keys; give it to your SDK as the API key";
        for secret in secrets {
            if let Some(key) = self.keys.find(self.store(), secret.as_ref())? {
                return Ok(Some(key));
            }
            message = "this is not one of the gateway's keys, or it was revoked; `interlingua keys create` makes one";
        }
        Err(Failure::new(ErrorClass::Authentication, message).with_code("invalid_api_key"))
    }
}
