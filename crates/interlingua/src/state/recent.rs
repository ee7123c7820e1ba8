//! What the store has lately answered, within a bound on age and size.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use interlingua_core::state::{Hidden, Said};

/// How long another process's change to a key may go unseen.
const MAX_AGE: Duration = Duration::from_secs(300);
const MAX_SIZE: usize = 16 << 20;
/// About what an entry takes besides its record.
const ENTRY_SIZE: usize = 128;

pub(super) struct Recent {
    owners: HashMap<String, Entries>,
    size: usize,
    since: Instant,
}

#[derive(Default)]
struct Entries {
    said: HashMap<u64, Said>,
    /// `None` where the store has nothing.
    records: HashMap<u64, Option<Arc<Hidden>>>,
}

impl Default for Recent {
    fn default() -> Self {
        Self { owners: HashMap::new(), size: 0, since: Instant::now() }
    }
}

impl Recent {
    /// Starts afresh if it is time to.
    pub fn age(&mut self) {
        if self.since.elapsed() > MAX_AGE {
            *self = Self::default();
        }
    }

    pub fn said(&self, owner: &str, written: u64) -> Option<Said> {
        self.owners.get(owner)?.said.get(&written).copied()
    }

    pub fn record(&self, owner: &str, key: u64) -> Option<&Option<Arc<Hidden>>> {
        self.owners.get(owner)?.records.get(&key)
    }

    pub fn add_said(&mut self, owner: &str, written: u64, said: Said) {
        self.make_room(owner, 0).said.insert(written, said);
    }

    pub fn add_record(&mut self, owner: &str, key: u64, record: Option<Arc<Hidden>>, size: usize) {
        self.make_room(owner, size).records.insert(key, record);
    }

    pub fn forget(&mut self, owner: &str, keys: &[u64]) {
        if let Some(entries) = self.owners.get_mut(owner) {
            keys.iter().for_each(|key| _ = entries.records.remove(key));
        }
    }

    fn make_room(&mut self, owner: &str, size: usize) -> &mut Entries {
        if self.size > MAX_SIZE {
            *self = Self::default();
        }
        self.size += size + ENTRY_SIZE;
        self.owners.entry(owner.to_owned()).or_default()
    }
}
