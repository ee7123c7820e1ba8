//! The `runs` and `run_steps` tables.

use interlingua_core::failure::{ErrorClass, Failure};
use rusqlite::{Connection, OptionalExtension, Result, params};

use super::Leases;
use super::progress::Step;
use crate::keys::AsJson;
use crate::store::Retention;

/// It has no limit on size, since a run that is forgotten starts again.
pub(crate) const RETENTION: Retention = Retention { table: "runs", key: "id", size: "1", max_size: u64::MAX };
/// From the last time that the run was asked for.
const KEPT_SECONDS: i64 = 7 * 86_400;

/// Files a run, or checks that the one on file is the same and has the steps that the caller has `seen`.
pub(super) fn admit(
    connection: &Connection,
    id: &str,
    digest: [u8; 32],
    seen: Option<usize>,
) -> Result<Result<(), Failure>> {
    let refuse = |status, code, message: &str| {
        Ok(Err(Failure::new(ErrorClass::InvalidRequest, message).with_status(status).with_code(code)))
    };
    let sql = "SELECT digest, (SELECT count(*) FROM run_steps WHERE run = id) FROM runs WHERE id = ?";
    let filed: Option<([u8; 32], u32)> =
        connection.prepare_cached(sql)?.query_row([id], |row| row.try_into()).optional()?;
    if filed.is_some_and(|(asked, _)| asked != digest) {
        let message = "this idempotency key belongs to a run with another request; use a new key, or send the \
                       same request (its model and limits may differ)";
        return refuse(409, "idempotency_conflict", message);
    } else if seen.is_some_and(|seen| filed.is_none_or(|(_, steps)| (steps as usize) < seen)) {
        return refuse(404, "run_not_found", "no run with this key has had that event; it may have expired");
    }
    let sql = "INSERT INTO runs VALUES (?, ?, NULL, unixepoch() + ?)
        ON CONFLICT DO UPDATE SET expires_at = excluded.expires_at";
    connection.prepare_cached(sql)?.execute(params![id, digest, KEPT_SECONDS]).map(|_| Ok(()))
}

/// Gives the run to `lease`, unless someone who is alive has it.
pub(super) fn take(connection: &Connection, leases: &Leases, id: &str, lease: &str) -> Result<bool> {
    let mut holder = connection.prepare_cached("SELECT lease FROM runs WHERE id = ?")?;
    if let Some(holder) = holder.query_row([id], |row| row.get::<_, Option<String>>(0))? {
        if leases.is_held(&holder) {
            return Ok(false);
        }
        leases.clear(&holder);
    }
    connection.prepare_cached("UPDATE runs SET lease = ? WHERE id = ?")?.execute([lease, id]).map(|_| true)
}

pub(super) fn release(connection: &Connection, id: &str, lease: &str) -> Result<()> {
    let sql = "UPDATE runs SET lease = NULL WHERE id = ? AND lease = ?";
    connection.prepare_cached(sql)?.execute([id, lease]).map(drop)
}

pub(super) fn steps_from(connection: &Connection, id: &str, first: u32) -> Result<Vec<Step>> {
    connection
        .prepare_cached("SELECT step FROM run_steps WHERE run = ? AND number >= ? ORDER BY number")?
        .query_map(params![id, first], |row| row.get(0).map(|AsJson(step)| step))?
        .collect()
}

pub(super) fn append(connection: &Connection, id: &str, number: u32, step: &Step) -> Result<()> {
    let mut insert = connection.prepare_cached("INSERT INTO run_steps VALUES (?, ?, ?)")?;
    insert.execute(params![id, number, AsJson(step)]).map(drop)
}
