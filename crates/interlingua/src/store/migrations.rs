//! The tables, version by version.

use rusqlite::{Connection, TransactionBehavior};

use super::StoreError;

/// The files that lead to each version from the one before. A released version never changes.
const VERSIONS: &[&[&str]] = &[&[
    include_str!("migrations/1/store.sql"), // First, since it marks the file as ours.
    include_str!("migrations/1/reasoning.sql"),
    include_str!("migrations/1/conversations.sql"),
    include_str!("migrations/1/keys.sql"),
    include_str!("migrations/1/ledger.sql"),
    include_str!("migrations/1/runs.sql"),
]];

/// The value that `migrations/1/store.sql` sets.
const APPLICATION_ID: u32 = 0x494c_4741;

pub(super) fn apply(connection: &mut Connection) -> Result<(), StoreError> {
    if version(connection)? == VERSIONS.len() {
        return Ok(());
    }
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    // Another process may have been first.
    for file in VERSIONS.iter().skip(version(&transaction)?).copied().flatten() {
        transaction.execute_batch(file)?;
    }
    transaction.pragma_update(None, "user_version", VERSIONS.len() as u32)?;
    Ok(transaction.commit()?)
}

fn version(connection: &Connection) -> Result<usize, StoreError> {
    let (found, application, in_use): (u32, i64, bool) = connection.query_row(
        "SELECT user_version, application_id, EXISTS (SELECT 1 FROM sqlite_schema)
         FROM pragma_user_version, pragma_application_id",
        [],
        |row| row.try_into(),
    )?;
    let known = VERSIONS.len() as u32;
    if application != i64::from(APPLICATION_ID) && (in_use || found != 0) {
        Err(StoreError::Foreign)
    } else if found > known {
        Err(StoreError::Newer { found, known })
    } else {
        Ok(found as usize)
    }
}
