//! The `tool_claims` table. Each function that changes it runs inside one write, so one claimant wins.

use jiff::Timestamp;
use rusqlite::{Connection, OptionalExtension, Result, params};

use super::{Output, UnknownCall};
use crate::keys::AsJson;
use crate::run::Leases;
use crate::store::Retention;

/// It has no limit on size, since a claim that is forgotten lets its call run again.
pub(crate) const RETENTION: Retention =
    Retention { table: "tool_claims", key: "rowid", size: "1", max_size: u64::MAX };
const KEPT_SECONDS: i64 = 90 * 86_400;

const SELECT: &str = "SELECT key, run_key, tool, arguments, started_at, output, claim.lease,
        NOT lost AND claim.lease IS runs.lease
    FROM tool_claims claim LEFT JOIN runs ON runs.id = claim.run";

pub(super) struct Claim {
    pub call: UnknownCall,
    pub lease: String,
    pub state: State,
}

#[derive(PartialEq)]
pub(super) enum State {
    Running,
    Ended(Output),
    Unknown,
}

/// Where a new claim comes from.
#[derive(Clone)]
pub(super) struct Origin {
    pub scope: String,
    pub run: String,
    pub place: String,
    pub lease: String,
}

fn select(connection: &Connection, leases: &Leases, filter: &str, values: &[&str]) -> Result<Vec<Claim>> {
    let claim = |row: &rusqlite::Row<'_>| {
        let (key, run, tool, AsJson(arguments), started, output, lease, is_current): (
            _,
            _,
            _,
            _,
            _,
            Option<AsJson<Output>>,
            String,
            bool,
        ) = row.try_into()?;
        let state = match output {
            Some(AsJson(output)) => State::Ended(output),
            None if is_current && leases.is_held(&lease) => State::Running,
            None => State::Unknown,
        };
        let started = Timestamp::from_second(started).unwrap_or_default();
        Ok(Claim { call: UnknownCall { key, run, tool, arguments, started }, lease, state })
    };
    let mut query = connection.prepare_cached(&format!("{SELECT} WHERE {filter}"))?;
    query.query_map(rusqlite::params_from_iter(values), claim)?.collect()
}

pub(super) fn by_key(
    connection: &Connection,
    leases: &Leases,
    scope: &str,
    key: &str,
) -> Result<Option<Claim>> {
    Ok(select(connection, leases, "key = ? AND scope = ?", &[key, scope])?.pop())
}

pub(super) fn by_place(connection: &Connection, leases: &Leases, place: &str) -> Result<Option<Claim>> {
    Ok(select(connection, leases, "place = ?", &[place])?.pop())
}

/// The claims that have no outcome yet, oldest first.
pub(super) fn open(connection: &Connection, leases: &Leases, scope: &str) -> Result<Vec<Claim>> {
    select(connection, leases, "claim.expires_at IS NULL AND scope = ? ORDER BY claim.rowid", &[scope])
}

/// Claims the call's key, or gives the claim that has it.
pub(super) fn claim(
    connection: &Connection,
    leases: &Leases,
    Origin { scope, run, place, lease }: &Origin,
    call: &UnknownCall,
) -> Result<Option<Claim>> {
    let sql = "INSERT INTO tool_claims VALUES (?, ?, ?, ?, ?, ?, ?, ?, 0, ?, NULL, NULL)
        ON CONFLICT DO NOTHING RETURNING 1";
    let (arguments, started) = (AsJson(&call.arguments), call.started.as_second());
    let values = params![call.key, scope, run, call.run, place, call.tool, arguments, lease, started];
    match connection.prepare_cached(sql)?.query_row(values, |_| Ok(())).optional()? {
        Some(()) => Ok(None),
        None => by_key(connection, leases, scope, &call.key)?
            .ok_or(rusqlite::Error::QueryReturnedNoRows)
            .map(Some),
    }
}

pub(super) fn end(connection: &Connection, key: &str, output: &Output) -> Result<()> {
    let sql = "UPDATE tool_claims SET output = ?, expires_at = unixepoch() + ? WHERE key = ?";
    connection.prepare_cached(sql)?.execute(params![AsJson(output), KEPT_SECONDS, key]).map(drop)
}

pub(super) fn lose(connection: &Connection, key: &str) -> Result<()> {
    connection.execute("UPDATE tool_claims SET lost = 1 WHERE key = ?", [key]).map(drop)
}

pub(super) fn release(connection: &Connection, key: &str) -> Result<()> {
    connection.execute("DELETE FROM tool_claims WHERE key = ?", [key]).map(drop)
}
