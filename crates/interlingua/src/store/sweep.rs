//! Expiry and size limits.

use jiff::Timestamp;
use rusqlite::Connection;

use super::{Store, StoreError};

/// Rows per transaction, so that requests never wait long behind a sweep.
const BATCH: u64 = 500;

/// How long and how large a table may be.
///
/// The table has an indexed column `expires_at`, in Unix seconds. Sweeps are minutes apart, so a look-up
/// checks that column itself.
#[derive(Clone, Copy, Debug)]
pub struct Retention {
    /// The table's name.
    pub table: &'static str,
    /// The columns that identify a row, such as `rowid` or `owner, digest`.
    pub key: &'static str,
    /// A row's size in SQL, such as `octet_length(body)`, or `1` to count rows.
    pub size: &'static str,
    /// Past this total size, the rows that would expire first are deleted.
    pub max_size: u64,
}

pub(super) fn run(store: &Store, retention: &Retention, now: Timestamp) -> Result<u64, StoreError> {
    let (excess, cutoff) = store.read(|connection| excess(connection, retention, now.as_second()))?;
    let Retention { table, key, .. } = *retention;
    let mut deleted = 0;
    while deleted < excess {
        let limit = BATCH.min(excess - deleted);
        // The cutoff spares a row whose life was extended since it was counted.
        let sql = format!(
            "DELETE FROM {table} WHERE ({key}) IN
             (SELECT {key} FROM {table} WHERE expires_at <= {cutoff} ORDER BY expires_at LIMIT {limit})"
        );
        match store.write(move |connection| connection.execute(&sql, [])).wait()? {
            0 => break,
            rows => deleted += rows as u64,
        }
    }
    Ok(deleted)
}

/// How many rows must go, and when the last of them expires.
fn excess(connection: &Connection, retention: &Retention, now: i64) -> rusqlite::Result<(u64, i64)> {
    let Retention { table, size, max_size, .. } = *retention;
    let total = format!("SELECT coalesce(sum({size}), 0) FROM {table}");
    let mut total = connection.query_row(&total, [], |row| row.get::<_, i64>(0))?.unsigned_abs();
    let mut statement = connection.prepare(&format!(
        "SELECT expires_at, coalesce({size}, 0) FROM {table} WHERE expires_at IS NOT NULL ORDER BY expires_at"
    ))?;
    let (mut count, mut cutoff) = (0, now);
    for row in statement.query_map([], |row| <(i64, i64)>::try_from(row))? {
        let (expires_at, size) = row?;
        if expires_at > now && total <= max_size {
            break;
        }
        total = total.saturating_sub(size.unsigned_abs());
        (count, cutoff) = (count + 1, expires_at);
    }
    Ok((count, cutoff))
}
