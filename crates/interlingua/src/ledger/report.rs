//! The ledger, summed up by model, key, day or task.

use std::collections::HashMap;

use interlingua_core::pricing::Decimal;
use jiff::Timestamp;
use jiff::tz::Offset;
use rusqlite::Connection;
use serde::Serialize;

use super::record::Facts;
use super::{Cause, Outcome, table};

const DAY_US: i64 = 86_400_000_000;

/// What a report has a line for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum GroupBy {
    /// Each target, as `provider/model`. A request counts for every target that it was sent to.
    #[default]
    Model,
    /// Each of the gateway's keys.
    Key,
    /// Each day in UTC.
    Day,
    /// Each task id.
    Task,
}

/// Which rows a report covers, and how it groups them.
#[derive(Clone, Debug, Default)]
pub struct Query {
    /// What each line is for.
    pub by: GroupBy,
    /// The earliest start that is included.
    pub since: Option<Timestamp>,
    /// Not included.
    pub until: Option<Timestamp>,
    /// A key's name.
    pub key: Option<String>,
    /// A task's id.
    pub task: Option<String>,
}

/// One line of a report.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Group {
    /// `None` for the rows that have no target, key or task.
    pub name: Option<String>,
    /// How many requests there were.
    pub requests: u64,
    /// How many of them got an answer.
    pub answered: u64,
    /// The share of requests that were answered.
    pub success_rate: Option<f64>,
    /// How many calls went to an upstream.
    pub attempts: u64,
    /// The attempts that followed a failure on the same target.
    pub retries: u64,
    /// The attempts that followed a failure on another target.
    pub fallbacks: u64,
    /// All input, cached or not.
    pub input_tokens: u64,
    /// Input that was read from a cache.
    pub cache_read_tokens: u64,
    /// Input that was written to a cache.
    pub cache_write_tokens: u64,
    /// All output, with reasoning.
    pub output_tokens: u64,
    /// The part of the output that was reasoning.
    pub reasoning_tokens: u64,
    /// The share of input that was read from a cache.
    pub cache_hit_rate: Option<f64>,
    /// The calls that the models made of clients' tools.
    pub tool_calls: u64,
    /// The calls that runs took up, with those that failed. A report by model has none.
    pub tool_runs: u64,
    /// Those that failed, were refused, or have an unknown outcome.
    pub tool_failures: u64,
    /// Their time, added up.
    pub tool_ms: f64,
    /// US dollars. `None` if any part is unknown.
    pub cost: Option<Decimal>,
    /// The part that is known.
    pub known_cost: Decimal,
    /// The attempts whose cost is unknown.
    pub unpriced_attempts: u64,
    /// The attempts whose usage is in part a guess.
    pub estimated_attempts: u64,
    /// Of answered requests with all their retries, or by model of the attempts that answered.
    pub latency_ms: Percentiles,
    /// Likewise, for streams.
    pub first_token_ms: Percentiles,
    /// The time of all attempts, added up.
    pub upstream_ms: f64,
    /// From the start of the first request to the end of the last attempt.
    pub elapsed_ms: f64,
}

/// Exact percentiles by nearest rank, if there is any value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Percentiles {
    /// The median.
    pub p50: Option<f64>,
    /// The 95th percentile.
    pub p95: Option<f64>,
    /// The 99th percentile.
    pub p99: Option<f64>,
}

impl Percentiles {
    fn of(mut micros: Vec<u64>) -> Self {
        let [p50, p95, p99] = [50, 95, 99].map(|percent| {
            let place = (micros.len() * percent).div_ceil(100).checked_sub(1)?;
            Some(millis(*micros.select_nth_unstable(place).1))
        });
        Self { p50, p95, p99 }
    }
}

fn millis(micros: u64) -> f64 {
    micros as f64 / 1000.0
}

fn share(part: u64, whole: u64) -> Option<f64> {
    (whole > 0).then(|| part as f64 / whole as f64)
}

#[derive(Default)]
struct Sums {
    group: Group,
    tokens: [u64; 5],
    latencies: Vec<u64>,
    first_tokens: Vec<u64>,
    upstream_us: u64,
    tool_us: u64,
    span: Option<(i64, i64)>,
}

impl Sums {
    fn add(&mut self, row: &Facts<'_>, by: GroupBy) {
        let (group, by_model) = (&mut self.group, by == GroupBy::Model);
        if row.cause == Cause::Tool {
            group.tool_runs += 1;
            group.tool_failures += u64::from(row.outcome.is_failure());
            self.tool_us = self.tool_us.saturating_add(row.total_us);
            return;
        }
        group.requests += u64::from(row.cause == Cause::First || by_model && row.cause == Cause::Fallback);
        group.attempts += u64::from(row.number > 0);
        group.retries += u64::from(row.cause == Cause::Retry);
        group.fallbacks += u64::from(row.cause == Cause::Fallback);
        group.tool_calls += u64::from(row.tool_calls);
        group.unpriced_attempts += u64::from(row.unpriced);
        group.estimated_attempts += u64::from(row.estimated);
        group.known_cost = group.known_cost.saturating_add(row.known_cost);
        self.tokens.iter_mut().zip(row.tokens).for_each(|(sum, count)| *sum = sum.saturating_add(count));
        let waited = if by_model { 0 } else { row.waited_us };
        if row.outcome == Outcome::Answered {
            group.answered += 1;
            self.latencies.push(waited.saturating_add(row.total_us));
            self.first_tokens.extend(row.first_token_us.map(|time| waited.saturating_add(time)));
        }
        self.upstream_us = self.upstream_us.saturating_add(row.total_us);
        let start = row.started.saturating_sub_unsigned(waited);
        let end = row.started.saturating_add_unsigned(row.total_us);
        self.span = Some(self.span.map_or((start, end), |(first, last)| (first.min(start), last.max(end))));
    }

    fn finish(self, name: Option<String>) -> Group {
        let Self { group, tokens, .. } = self;
        let [input_tokens, cache_read_tokens, cache_write_tokens, output_tokens, reasoning_tokens] = tokens;
        let known_cost = group.known_cost.normalize();
        Group {
            name,
            // A request can begin before the report's period and be answered within it.
            success_rate: share(group.answered, group.requests.max(group.answered)),
            input_tokens,
            cache_read_tokens,
            cache_write_tokens,
            output_tokens,
            reasoning_tokens,
            cache_hit_rate: share(cache_read_tokens, input_tokens),
            cost: (group.unpriced_attempts == 0).then_some(known_cost),
            known_cost,
            latency_ms: Percentiles::of(self.latencies),
            first_token_ms: Percentiles::of(self.first_tokens),
            tool_ms: millis(self.tool_us),
            upstream_ms: millis(self.upstream_us),
            elapsed_ms: self.span.map_or(0.0, |(first, last)| millis(last.abs_diff(first))),
            ..group
        }
    }
}

pub(super) fn run(connection: &Connection, query: &Query) -> rusqlite::Result<Vec<Group>> {
    let since = query.since.map_or(i64::MIN, Timestamp::as_microsecond);
    let until = query.until.map_or(i64::MAX, Timestamp::as_microsecond);
    let is = |wanted: &Option<String>, value: Option<&str>| wanted.is_none() || wanted.as_deref() == value;
    let mut places: HashMap<String, usize> = HashMap::new();
    let mut sums: Vec<Sums> = Vec::new();
    let mut day = (i64::MIN, String::new());
    table::scan(connection, since..until, |row| {
        let has_no_line = row.cause == Cause::Tool && query.by == GroupBy::Model;
        if has_no_line || !(is(&query.key, row.key) && is(&query.task, row.task)) {
            return;
        }
        let name = match query.by {
            GroupBy::Model => row.target.unwrap_or_default(),
            GroupBy::Key => row.key.unwrap_or_default(),
            GroupBy::Task => row.task.unwrap_or_default(),
            GroupBy::Day => date(row.started, &mut day),
        };
        let place = places.get(name).copied().unwrap_or_else(|| {
            places.insert(name.to_owned(), sums.len());
            sums.push(Sums::default());
            sums.len() - 1
        });
        sums[place].add(row, query.by);
    })?;
    let finish = |(name, place): (String, usize)| {
        std::mem::take(&mut sums[place]).finish(Some(name).filter(|name| !name.is_empty()))
    };
    let mut groups: Vec<Group> = places.into_iter().map(finish).collect();
    let cost = |group: &Group| (query.by != GroupBy::Day).then_some(group.known_cost);
    groups.sort_unstable_by(|a, b| cost(b).cmp(&cost(a)).then_with(|| a.name.cmp(&b.name)));
    Ok(groups)
}

/// The date of a time. `last` keeps the one before, which is nearly always the same.
fn date(micros: i64, last: &mut (i64, String)) -> &str {
    if last.0 != micros.div_euclid(DAY_US) {
        let time = Timestamp::from_microsecond(micros).unwrap_or_default();
        *last = (micros.div_euclid(DAY_US), Offset::UTC.to_datetime(time).date().to_string());
    }
    &last.1
}
