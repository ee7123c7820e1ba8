//! A key's holds and spending in the store. Each function that takes a connection runs inside one write, which
//! is what makes a budget atomic, across processes too.

use std::fs::{File, TryLockError};
use std::time::Duration;

use interlingua_core::pricing::Decimal;
use jiff::Timestamp;
use rusqlite::{Connection, OptionalExtension, params};

use super::Period;
use super::table::AsJson;
use crate::ledger::{Ledger, Row};
use crate::store::{Store, StoreError, private_file};

const NANO_DIGITS: u32 = 9;
const EXPIRY_INTERVAL: Duration = Duration::from_secs(60);

pub(super) fn spent(connection: &Connection, scope: &str, period: &str) -> rusqlite::Result<Decimal> {
    let mut query =
        connection.prepare_cached("SELECT usd FROM key_spending WHERE scope = ? AND period = ?")?;
    let usd = query.query_row([scope, period], |row| row.get(0)).optional()?;
    Ok(usd.map_or(Decimal::ZERO, |AsJson(usd)| usd))
}

/// The sum of a key's holds, and their number.
pub(super) fn held(connection: &Connection, scope: &str) -> rusqlite::Result<(Decimal, u32)> {
    let sql = "SELECT coalesce(sum(nanos), 0), count(*) FROM key_holds WHERE scope = ?";
    let (nanos, count) = connection.prepare_cached(sql)?.query_row([scope], |row| row.try_into())?;
    Ok((Decimal::new(nanos, NANO_DIGITS).normalize(), count))
}

/// Holds the bill of `worst`, which is the attempt's row if its process dies.
pub(super) fn hold(connection: &Connection, worst: &Row, expires: Timestamp) -> rusqlite::Result<()> {
    let nanos = (worst.bill.at_least() * Decimal::from(10_i64.pow(NANO_DIGITS))).ceil();
    let nanos = i64::try_from(nanos).unwrap_or(i64::MAX);
    let values =
        params![worst.scope, worst.request_id, worst.number, nanos, expires.as_second(), AsJson(worst)];
    connection.prepare_cached("INSERT INTO key_holds VALUES (?, ?, ?, ?, ?, ?)")?.execute(values).map(drop)
}

/// What became of a hold.
pub(super) struct Settlement {
    scope: String,
    request_id: String,
    pub number: u32,
    started: Timestamp,
    at_least: Decimal,
    is_known: bool,
}

impl Settlement {
    pub fn of(row: &Row) -> Self {
        let (scope, request_id) = (row.scope.clone(), row.request_id.clone());
        let (at_least, is_known) = (row.bill.at_least(), row.bill.unknown.is_none());
        Self { scope, request_id, number: row.number, started: row.started, at_least, is_known }
    }

    /// Charges `usd` for an attempt of unknown cost, if there is such a figure.
    pub fn counted_as(self, usd: Option<Decimal>) -> Self {
        let at_least = self.at_least.max(usd.unwrap_or_default());
        Self { at_least, is_known: self.is_known || usd.is_some(), ..self }
    }

    /// Turns the hold into spending, once. An attempt of unknown cost is charged its whole hold.
    pub fn apply(self, connection: &Connection) -> rusqlite::Result<()> {
        let sql = "DELETE FROM key_holds WHERE scope = ? AND request_id = ? AND number = ? RETURNING nanos";
        let attempt = params![self.scope, self.request_id, self.number];
        let Some(nanos) = connection.prepare_cached(sql)?.query_row(attempt, |row| row.get(0)).optional()?
        else {
            return Ok(());
        };
        let usd =
            if self.is_known { self.at_least } else { self.at_least.max(Decimal::new(nanos, NANO_DIGITS)) };
        for period in Period::ALL.iter().filter(|_| !usd.is_zero()).map(|period| period.at(self.started)) {
            let sum = spent(connection, &self.scope, &period)?.saturating_add(usd).normalize();
            let mut save = connection.prepare_cached("REPLACE INTO key_spending VALUES (?, ?, ?)")?;
            save.execute(params![self.scope, period, AsJson(sum)])?;
        }
        Ok(())
    }
}

/// A shared lock beside the store, which the system releases when the process ends.
pub(super) struct Presence {
    _lock: Option<File>,
}

/// Settles every hold if no other gateway has the store open, and from now on those that outlive their request.
pub(super) fn recover(store: &Store) -> Result<Presence, StoreError> {
    store.every("budget holds", EXPIRY_INTERVAL, |store| settle_until(store, Timestamp::now()));
    let Some(path) = store.path() else { return Ok(Presence { _lock: None }) };
    let lock = private_file().create(true).open(path.with_added_extension("lock"))?;
    match lock.try_lock() {
        Ok(()) => {
            settle_until(store, Timestamp::MAX)?;
            lock.unlock()?;
        }
        Err(TryLockError::WouldBlock) => {}
        Err(TryLockError::Error(error)) => return Err(error.into()),
    }
    lock.lock_shared()?;
    Ok(Presence { _lock: Some(lock) })
}

/// A hold costs what the ledger says. If that has no row, nobody knows what the vendor billed, and the worst counts.
fn settle_until(store: &Store, time: Timestamp) -> Result<(), StoreError> {
    let sql = "SELECT scope, request_id, attempt FROM key_holds WHERE expires_at <= ?";
    let worst = |row: &rusqlite::Row<'_>| {
        let (scope, request_id, AsJson(row)) = row.try_into()?;
        Ok(Row { scope, request_id, ..row })
    };
    let left: Vec<Row> =
        store.read(|connection| connection.prepare(sql)?.query_map([time.as_second()], worst)?.collect())?;
    if left.is_empty() {
        return Ok(());
    }
    tracing::warn!("settling {} budget holds that were left open", left.len());
    for row in Ledger::complete(store, left)? {
        let settlement = Settlement::of(&row);
        store.write(move |connection| settlement.apply(connection)).wait()?;
    }
    Ok(())
}
