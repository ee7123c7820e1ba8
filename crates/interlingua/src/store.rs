//! What must outlive a request: reasoning state, stored conversations, keys and the ledger.
//!
//! The store is one SQLite file, which several processes may have open at once. One thread commits all
//! of a process's writes, in groups; reads run on the caller's thread. The SQL for a table stays in the
//! module named for it, and its definition in `store/migrations`.

mod chores;
mod error;
mod file;
mod journal;
mod migrations;
mod readers;
mod sweep;
mod writer;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use jiff::Timestamp;
use rusqlite::Connection;

use self::chores::Chores;
pub use self::error::StoreError;
pub(crate) use self::file::{create_private_folder, data_folder, private_file};
use self::journal::Journal;
use self::readers::Readers;
pub use self::sweep::Retention;
pub use self::writer::Commit;
use self::writer::{Durability, Queue, Writer};

const SWEEP_INTERVAL: Duration = Duration::from_secs(300);

/// A handle on the store. Clones are cheap and work on any runtime, or on none.
///
/// Dropping the last clone commits the writes that are still queued.
#[derive(Clone)]
pub struct Store {
    database: Arc<Database>,
    /// The handle that chores get has none, so that they do not keep the store open.
    background: Option<Arc<Background>>,
}

struct Database {
    path: Option<PathBuf>,
    journal: Option<Journal>,
    queue: Queue,
    readers: Readers,
}

struct Background {
    chores: Chores,
    _writer: Writer,
}

impl Store {
    /// Opens `sqlite:/some/folder/store.db`, or with `None` the store in the user's data folder.
    /// What is missing is created, readable by its owner alone.
    pub fn open(location: Option<&str>) -> Result<Self, StoreError> {
        let path = file::locate(location)?;
        let connection = file::open(&path).map_err(|error| error.opening(&path))?;
        Self::start(Arc::new(Mutex::new(connection)), Readers::of_file(path.clone()), Some(path))
    }

    /// A store with no file, which is gone when its last handle is dropped.
    pub fn in_memory() -> Result<Self, StoreError> {
        let mut connection = Connection::open_in_memory()?;
        file::configure(&connection)?;
        migrations::apply(&mut connection)?;
        let connection = Arc::new(Mutex::new(connection));
        Self::start(connection.clone(), Readers::Shared(connection), None)
    }

    fn start(
        connection: Arc<Mutex<Connection>>,
        readers: Readers,
        path: Option<PathBuf>,
    ) -> Result<Self, StoreError> {
        let (writer, queue) = Writer::start(connection)?;
        let journal = path.as_deref().map(Journal::beside);
        let database = Arc::new(Database { path, journal, queue, readers });
        let chores = Chores::start(Self { database: database.clone(), background: None })?;
        Ok(Self { database, background: Some(Arc::new(Background { chores, _writer: writer })) })
    }

    /// The store's file, if it has one.
    pub fn path(&self) -> Option<&Path> {
        self.database.path.as_deref()
    }

    /// The ledger's way into a store that has a file.
    pub(crate) fn journal(&self) -> Option<&Journal> {
        self.database.journal.as_ref()
    }

    /// Queues `change` at once, and resolves when it is committed and would survive the death of the process.
    ///
    /// Changes run in the order of the calls, each whole or not at all, and also if the [`Commit`] is
    /// dropped. A full queue refuses with [`StoreError::Overloaded`]. `change` must not use the store's handle.
    pub fn write<T: Send + 'static>(
        &self,
        change: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Commit<T> {
        self.database.queue.push(Durability::Process, change)
    }

    /// Like [`Self::write`], and survives a loss of power too. It waits for the disk.
    pub fn write_synced<T: Send + 'static>(
        &self,
        change: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Commit<T> {
        self.database.queue.push(Durability::Power, change)
    }

    /// Resolves when every write queued before the call has ended.
    pub fn flush(&self) -> Commit<()> {
        self.database.queue.barrier()
    }

    /// Runs short look-ups on the caller's thread, all on one snapshot. `query` must not use the store's handle.
    pub fn read<T>(&self, query: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T, StoreError> {
        self.database.readers.read(query)
    }

    /// Like [`Self::read`], on a blocking thread of the current tokio runtime, for a query that may take long.
    pub async fn read_long<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, StoreError> {
        let store = self.clone();
        tokio::task::spawn_blocking(move || store.read(query)).await.map_err(|_| StoreError::Abandoned)?
    }

    /// Keeps a table within `retention` from now on, in the background. It replaces the table's earlier one.
    pub fn retain(&self, retention: Retention) {
        self.every(retention.table, SWEEP_INTERVAL, move |store| {
            store.sweep(&retention, Timestamp::now()).map(drop)
        });
    }

    /// Deletes now what `retention` does not keep, and counts it. It blocks the thread.
    pub fn sweep(&self, retention: &Retention, now: Timestamp) -> Result<u64, StoreError> {
        sweep::run(self, retention, now)
    }

    /// Runs `chore` on a background thread within a second, and then after each `interval`.
    /// It replaces an earlier chore of the same name. Failures are logged.
    pub fn every(
        &self,
        name: &'static str,
        interval: Duration,
        chore: impl FnMut(&Self) -> Result<(), StoreError> + Send + 'static,
    ) {
        if let Some(background) = &self.background {
            background.chores.add(name, interval, Box::new(chore));
        }
    }
}

impl std::fmt::Debug for Store {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Store").field("path", &self.path()).finish_non_exhaustive()
    }
}

/// A panic under one of the store's locks leaves nothing half done, since its transaction is rolled back.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs a statement that has no parameters and is worth keeping compiled.
fn run(connection: &Connection, sql: &str) -> rusqlite::Result<()> {
    connection.prepare_cached(sql)?.execute([]).map(drop)
}
