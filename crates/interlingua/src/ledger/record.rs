//! A row as bytes: its facts, then the row itself, both in MessagePack.

use std::io;

use interlingua_core::pricing::Decimal;
use rmp_serde::decode::Error;
use serde::{Deserialize, Serialize};

use super::{Cause, Outcome, Row};

/// What filing a row and adding it up need, so that neither decodes the rest. Like a row's, its fields are
/// stored by position.
#[derive(Serialize, Deserialize)]
pub(super) struct Facts<'a> {
    pub request_id: &'a str,
    pub number: u32,
    pub scope: &'a str,
    /// Unix microseconds.
    pub started: i64,
    pub key: Option<&'a str>,
    pub task: Option<&'a str>,
    pub target: Option<&'a str>,
    pub cause: Cause,
    pub outcome: Outcome,
    pub waited_us: u64,
    pub first_token_us: Option<u64>,
    pub total_us: u64,
    /// All input, the part read from a cache, the part written to one, all output, and its reasoning.
    pub tokens: [u64; 5],
    pub tool_calls: u32,
    pub known_cost: Decimal,
    pub unpriced: bool,
    pub estimated: bool,
}

pub(super) fn encode(row: &Row) -> io::Result<Vec<u8>> {
    let usage = row.usage + row.usage.compaction.usage().unwrap_or_default();
    let (input, output) = (usage.total_input(), usage.total_output());
    let facts = Facts {
        request_id: &row.request_id,
        number: row.number,
        scope: &row.scope,
        started: row.started.as_microsecond(),
        key: row.key.as_deref(),
        task: row.task.as_deref(),
        target: row.target.as_deref(),
        cause: row.cause,
        outcome: row.outcome,
        waited_us: row.waited_us,
        first_token_us: row.first_token_us,
        total_us: row.total_us,
        tokens: [input, usage.cache_read, usage.total_cache_writes(), output, usage.reasoning],
        tool_calls: row.tool_calls,
        known_cost: row.bill.at_least(),
        unpriced: row.bill.unknown.is_some(),
        estimated: row.estimated,
    };
    let mut record = Vec::with_capacity(1024);
    let mut out = rmp_serde::Serializer::new(&mut record);
    facts.serialize(&mut out).and_then(|()| row.serialize(&mut out)).map_err(io::Error::other)?;
    Ok(record)
}

pub(super) fn facts(record: &[u8]) -> Result<Facts<'_>, Error> {
    rmp_serde::from_slice(record)
}

pub(super) fn row(record: &[u8]) -> Result<Row, Error> {
    let mut values = rmp_serde::Deserializer::from_read_ref(record);
    let Facts { request_id, scope, .. } = Facts::deserialize(&mut values)?;
    Ok(Row { request_id: request_id.into(), scope: scope.into(), ..Row::deserialize(&mut values)? })
}
