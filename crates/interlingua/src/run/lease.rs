//! Who carries a run on. A lease is a locked file beside the store, which the system unlocks when its process
//! dies. So a slow tool is never taken for a crashed one, and a crash is known at once.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::PathBuf;

use super::table;
use crate::exchange::new_id;
use crate::store::{Store, StoreError, create_private_folder, private_file};

/// The folder of a store's leases. A store in memory needs none, since it dies with them.
#[derive(Clone)]
pub(crate) struct Leases(Option<PathBuf>);

impl Leases {
    pub fn of(store: &Store) -> Self {
        Self(store.path().map(|path| path.with_added_extension("runs")))
    }

    /// Whether a lease that the store names has a holder. In doubt it has, so that nothing runs twice.
    pub fn is_held(&self, lease: &str) -> bool {
        let Some(folder) = &self.0 else { return true };
        match File::open(folder.join(lease)) {
            Ok(file) => {
                matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock | TryLockError::Error(_)))
            }
            Err(error) => error.kind() != io::ErrorKind::NotFound,
        }
    }

    /// A file that cannot be removed is empty and unlocked, and so does no harm.
    pub(super) fn clear(&self, lease: &str) {
        self.0.iter().for_each(|folder| _ = fs::remove_file(folder.join(lease)));
    }
}

/// Dropping it gives the run up.
pub(super) struct Lease {
    pub name: String,
    run: String,
    store: Store,
    _lock: Option<File>,
}

impl Lease {
    pub fn new(store: &Store, run: &str) -> Result<Self, StoreError> {
        let name = new_id();
        let lock = Leases::of(store).0.map(|folder| {
            create_private_folder(&folder)?;
            let file = private_file().create_new(true).open(folder.join(&name))?;
            file.lock().map(|()| file)
        });
        Ok(Self { _lock: lock.transpose()?, name, run: run.into(), store: store.clone() })
    }

    /// Whether the run is now ours.
    pub async fn take(&self) -> Result<bool, StoreError> {
        let (leases, run, name) = (Leases::of(&self.store), self.run.clone(), self.name.clone());
        self.store.write(move |connection| table::take(connection, &leases, &run, &name)).await
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        Leases::of(&self.store).clear(&self.name);
        let (run, name) = (self.run.clone(), self.name.clone());
        drop(self.store.write(move |connection| table::release(connection, &run, &name)));
    }
}
