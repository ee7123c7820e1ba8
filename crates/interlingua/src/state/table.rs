//! The SQL of the `reasoning` table.

use rusqlite::{Connection, OptionalExtension, Result, Row, params};

use crate::store::Retention;

const DAY: i64 = 24 * 60 * 60;
/// How long a record outlives its last use, to within a day.
const LIFETIME: i64 = 14 * DAY;

pub(super) const RETENTION: Retention = Retention {
    table: "reasoning",
    key: "rowid",
    size: "coalesce(octet_length(record), 0) + 100",
    max_size: 1 << 30,
};

#[derive(Default)]
pub(super) struct Found {
    pub record: Option<Vec<u8>>,
    /// The answer is the same for any history.
    pub is_alone: bool,
    /// The row, if it is due to have its life extended.
    pub ageing: Option<i64>,
}

/// The only record under `key`, or of several the one with this history.
pub(super) fn find(connection: &Connection, owner: &str, key: u64, history: u64, now: i64) -> Result<Found> {
    let read = |row: &Row<'_>| {
        let (record, expires_at, id): (_, i64, i64) = row.try_into()?;
        Ok(Found { record, is_alone: false, ageing: (expires_at < now + LIFETIME - DAY).then_some(id) })
    };
    let (key, history) = (key.cast_signed(), history.cast_signed());
    let mut found = connection
        .prepare_cached(
            "SELECT record, expires_at, rowid FROM reasoning
             WHERE key = ? AND owner = ? AND expires_at > ? LIMIT 2",
        )?
        .query_map(params![key, owner, now], read)?
        .collect::<Result<Vec<_>>>()?;
    if found.len() < 2 {
        return Ok(Found { is_alone: true, ..found.pop().unwrap_or_default() });
    }
    let mut exact = connection.prepare_cached(
        "SELECT record, expires_at, rowid FROM reasoning
         WHERE key = ? AND owner = ? AND history = ? AND expires_at > ?",
    )?;
    Ok(exact.query_row(params![key, owner, history, now], read).optional()?.unwrap_or_default())
}

pub(super) fn add(
    connection: &Connection,
    owner: &str,
    key: u64,
    history: u64,
    record: &[u8],
    now: i64,
) -> Result<()> {
    let mut add = connection.prepare_cached(
        "INSERT INTO reasoning (owner, key, history, record, expires_at) VALUES (?1, ?2, ?3, ?4, ?5)
         ON CONFLICT DO UPDATE SET record = CASE WHEN record = ?4 OR expires_at <= ?6 THEN ?4 END, expires_at = ?5",
    )?;
    add.execute(params![owner, key.cast_signed(), history.cast_signed(), record, now + LIFETIME, now])
        .map(drop)
}

pub(super) fn renew(connection: &Connection, rows: &[i64], now: i64) -> Result<()> {
    let mut renew = connection.prepare_cached("UPDATE reasoning SET expires_at = ? WHERE rowid = ?")?;
    rows.iter().try_for_each(|row| renew.execute([now + LIFETIME, *row]).map(drop))
}
