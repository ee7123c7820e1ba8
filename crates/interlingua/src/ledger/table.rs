//! The `ledger` table.

use std::ops::Range;

use rusqlite::types::Type;
use rusqlite::{Connection, Error, Result};

use super::Row;
use super::record::{self, Facts};
use crate::store::Retention;

pub(super) const RETENTION: Retention =
    Retention { table: "ledger", key: "rowid", size: "1", max_size: 10_000_000 };

/// A year, and time to close its books.
const KEPT_SECONDS: i64 = 400 * 86_400;

fn expiry(started: i64) -> i64 {
    started.div_euclid(1_000_000) + KEPT_SECONDS
}

/// Adds the records that the table does not have yet.
pub(super) fn insert<'a>(connection: &Connection, records: impl IntoIterator<Item = &'a [u8]>) -> Result<()> {
    let mut insert =
        connection.prepare_cached("INSERT INTO ledger VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING")?;
    for record in records {
        match record::facts(record) {
            Ok(facts) => {
                _ = insert.execute((facts.request_id, facts.number, expiry(facts.started), record))?
            }
            Err(error) => tracing::error!(%error, "a damaged record in the ledger's journal was left out"),
        }
    }
    Ok(())
}

pub(super) fn rows_of(connection: &Connection, request_id: &str) -> Result<Vec<Row>> {
    connection
        .prepare_cached("SELECT record FROM ledger WHERE request_id = ? ORDER BY number")?
        .query_map([request_id], |row| record::row(row.get_ref(0)?.as_blob()?).map_err(unreadable))?
        .collect()
}

/// Visits the rows that started within `span`, in Unix microseconds.
pub(super) fn scan(
    connection: &Connection,
    span: Range<i64>,
    mut visit: impl FnMut(&Facts<'_>),
) -> Result<()> {
    // Rows are added nearly in the order of time, and reading a stretch of them beats following the index.
    let (first, last): (Option<i64>, Option<i64>) = if span == (i64::MIN..i64::MAX) {
        (Some(i64::MIN), Some(i64::MAX))
    } else {
        let sql = "SELECT min(rowid), max(rowid) FROM ledger WHERE expires_at BETWEEN ? AND ?";
        connection.query_row(sql, [expiry(span.start), expiry(span.end)], |row| row.try_into())?
    };
    let mut statement = connection.prepare("SELECT record FROM ledger WHERE rowid BETWEEN ? AND ?")?;
    let mut rows = statement.query([first, last])?;
    while let Some(row) = rows.next()? {
        let facts = record::facts(row.get_ref(0)?.as_blob()?).map_err(unreadable)?;
        if span.contains(&facts.started) {
            visit(&facts);
        }
    }
    Ok(())
}

fn unreadable(error: rmp_serde::decode::Error) -> Error {
    Error::FromSqlConversionFailure(0, Type::Blob, error.into())
}
