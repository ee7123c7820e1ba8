//! Everything that outlives a request.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde_json::Value;

use crate::bounded::Bounded;
use crate::cache::Cache;
use crate::json::footprint;
use crate::record::Log;
use crate::script::Queue;
use crate::simulator::Options;

const MAX_STORED_BYTES: usize = 64 << 20;

/// A stored response, item or interaction.
pub(crate) struct Stored {
    pub object: Value,
    /// The items or steps that led to it, inherited ones included.
    pub input: Vec<Value>,
}

type Store = Bounded<(String, String), Arc<Stored>>;

pub(crate) struct State {
    pub options: Options,
    serial: AtomicU64,
    scripts: Mutex<Queue>,
    log: Mutex<Log>,
    cache: Mutex<Cache>,
    store: Mutex<Store>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Whether `owner` is selected by a filter in which `None` means every account.
pub(crate) fn selects(filter: Option<&str>, owner: &str) -> bool {
    filter.is_none_or(|account| account == owner)
}

impl State {
    pub fn new(options: Options) -> Self {
        Self {
            log: Mutex::new(Log::new(options.record)),
            options,
            serial: AtomicU64::new(1),
            scripts: Mutex::default(),
            cache: Mutex::new(Cache::new()),
            store: Mutex::new(Bounded::new(MAX_STORED_BYTES)),
        }
    }

    pub fn next_serial(&self) -> u64 {
        self.serial.fetch_add(1, Ordering::Relaxed)
    }

    pub fn scripts(&self) -> MutexGuard<'_, Queue> {
        lock(&self.scripts)
    }

    pub fn log(&self) -> MutexGuard<'_, Log> {
        lock(&self.log)
    }

    pub fn cache(&self) -> MutexGuard<'_, Cache> {
        lock(&self.cache)
    }

    pub fn save(&self, account: &str, id: &str, object: Value, input: Vec<Value>) {
        let weight = footprint(&object) + input.iter().map(footprint).sum::<usize>();
        lock(&self.store).insert((account.into(), id.into()), Arc::new(Stored { object, input }), weight);
    }

    pub fn load(&self, account: &str, id: &str) -> Option<Arc<Stored>> {
        lock(&self.store).get(&(account.into(), id.into())).cloned()
    }

    pub fn delete(&self, account: &str, id: &str) {
        lock(&self.store).remove_where(|(owner, stored)| owner == account && stored == id);
    }

    pub fn forget(&self, account: Option<&str>) {
        lock(&self.store).remove_where(|(owner, _)| selects(account, owner));
        self.cache().forget(account);
    }

    pub fn reset(&self, account: Option<&str>) {
        self.forget(account);
        self.scripts().clear(account);
        self.log().clear(account);
    }
}
