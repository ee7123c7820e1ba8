//! One durable row for each upstream attempt, however it ends. It holds no text of any conversation.

mod record;
mod report;
mod request;
mod row;
mod table;

use std::time::Duration;

use rusqlite::Connection;

pub use self::report::{Group, GroupBy, Percentiles, Query};
pub use self::request::{RequestRecord, ToolRecord};
pub use self::row::{Cause, Outcome, Row};
use crate::store::{Retention, Store, StoreError};

/// How often the journal is folded into the database.
const FOLD_INTERVAL: Duration = Duration::from_secs(1);

/// A program that has no store file may run for months.
const MAX_ROWS_IN_MEMORY: u64 = 20_000;

/// The ledger in a store. It sees the rows of every process that shares the store.
#[derive(Clone, Debug)]
pub struct Ledger {
    store: Store,
}

impl Ledger {
    /// The ledger in `store`, which it keeps within its size and age from now on.
    pub fn new(store: Store) -> Self {
        store.every("ledger journal", FOLD_INTERVAL, fold);
        let most = if store.path().is_some() { table::RETENTION.max_size } else { MAX_ROWS_IN_MEMORY };
        store.retain(Retention { max_size: most, ..table::RETENTION });
        Self { store }
    }

    /// Records a row, which survives the death of the process from when this returns. After an error it is
    /// kept in memory until it can be written. Of two rows with one request id and number, the first counts.
    pub fn record(&self, row: &Row) -> Result<(), StoreError> {
        let record = record::encode(row)?;
        match self.store.journal() {
            Some(journal) => Ok(journal.append(&record)?),
            None => self.store.write(move |connection| table::insert(connection, [&*record])).queued(),
        }
    }

    /// Fails while rows cannot be written, so that no more is spent until they can.
    pub fn ready(&self) -> Result<(), StoreError> {
        Ok(self.store.journal().map_or(Ok(()), |journal| journal.catch_up())?)
    }

    /// Moves every row recorded so far into the database file.
    pub async fn flush(&self) -> Result<(), StoreError> {
        self.read(|_| Ok(())).await
    }

    /// What is recorded of a request. With a `scope`, only if it was made under that one.
    pub async fn request(&self, id: &str, scope: Option<&str>) -> Result<Option<RequestRecord>, StoreError> {
        let id = id.to_owned();
        let mut rows = self.read(move |connection| table::rows_of(connection, &id)).await?;
        rows.retain(|row| scope.is_none_or(|scope| row.scope == scope));
        Ok(RequestRecord::of(rows))
    }

    /// Sums the ledger up. Groups come by date, or else with the dearest first.
    pub async fn report(&self, query: Query) -> Result<Vec<Group>, StoreError> {
        self.read(move |connection| report::run(connection, &query)).await
    }

    /// Records those of `rows` that the ledger lacks, and gives each as the ledger has it. It blocks the thread.
    pub(crate) fn complete(store: &Store, rows: Vec<Row>) -> Result<Vec<Row>, StoreError> {
        fold(store)?;
        let records = rows.iter().map(record::encode).collect::<Result<Vec<_>, _>>()?;
        let complete = move |connection: &Connection| {
            table::insert(connection, records.iter().map(|record| &**record))?;
            let recorded = |row: Row| {
                let mut attempts = table::rows_of(connection, &row.request_id)?.into_iter();
                Ok(attempts.find(|one| one.number == row.number).unwrap_or(row))
            };
            rows.into_iter().map(recorded).collect()
        };
        store.write(complete).wait()
    }

    async fn read<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, StoreError> {
        let store = self.store.clone();
        let read = move || fold(&store).and_then(|()| store.read(query));
        tokio::task::spawn_blocking(read).await.map_err(|_| StoreError::Abandoned)?
    }
}

fn fold(store: &Store) -> Result<(), StoreError> {
    let Some(journal) = store.journal() else { return store.flush().wait() };
    journal.drain(|batch| store.write(move |connection| table::insert(connection, batch.records())).wait())
}
