//! The ledger's own workloads, which have no counterpart in nginx.

use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use interlingua::ledger::{Cause, Ledger, Outcome, Query, Row};
use interlingua::model::Usage;
use interlingua::pricing::{Decimal, Price, PriceList};
use interlingua::store::Store;
use interlingua::{ErrorClass, Note, NoteKind, Protocol};
use jiff::{SignedDuration, Timestamp};
use nix::time::ClockId;
use serde::Deserialize;
use tempfile::TempDir;

const REPORT_ROWS: u64 = 1_000_000;
const RECORDED_ROWS: u64 = 200_000;
const MODELS: [&str; 4] = ["claude-sonnet-5-5", "gpt-6.1-sol", "gemini-3.8-flash", "claude-haiku-5-5"];
const ROWS_PER_TASK: u64 = 50;

/// Microseconds of CPU, on all threads, to price a row, append it and fold it into the database.
pub async fn cpu_per_row() -> Result<f64> {
    let folder = TempDir::new()?;
    let ledger = open(folder.path())?;
    let cpu = || ClockId::CLOCK_PROCESS_CPUTIME_ID.now().map(std::time::Duration::from);
    let before = cpu()?;
    let cost = fill(&ledger, RECORDED_ROWS).await?;
    let spent = cpu()? - before;
    let groups = ledger.report(Query::default()).await?;
    ensure!(groups.iter().map(|group| group.known_cost).sum::<Decimal>() == cost, "rows were lost");
    Ok(spent.as_secs_f64() * 1e6 / RECORDED_ROWS as f64)
}

/// Milliseconds that `interlingua usage` takes on a million rows, by the slowest of its groupings.
pub async fn report_time(binary: &Path, rounds: usize) -> Result<f64> {
    #[derive(Deserialize)]
    struct Line {
        attempts: u64,
        cost: Decimal,
    }
    let folder = TempDir::new()?;
    let cost = fill(&open(folder.path())?, REPORT_ROWS).await?;
    std::fs::write(folder.path().join("interlingua.toml"), "store = 'sqlite:store.db'")?;
    let report = |by: &str| {
        let (mut command, start) = (Command::new(binary), Instant::now());
        command.args(["usage", "--json", "--by", by]).env_clear().env("HOME", folder.path());
        let output = command.current_dir(&folder).output()?;
        let millis = start.elapsed().as_secs_f64() * 1e3;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let lines: Vec<Line> = serde_json::from_slice(&output.stdout)?;
        let sums =
            lines.iter().fold((0, Decimal::ZERO), |(n, usd), line| (n + line.attempts, usd + line.cost));
        ensure!(sums == (REPORT_ROWS, cost), "the report by {by} does not add up");
        Ok(millis)
    };
    ["model", "key", "day", "task"].into_iter().try_fold(0.0, |slowest: f64, by| {
        let samples = (0..rounds).map(|_| report(by)).collect::<Result<_>>()?;
        Ok(slowest.max(crate::measure::median(samples)))
    })
}

fn open(folder: &Path) -> Result<Ledger> {
    Ok(Ledger::new(Store::open(Some(&format!("sqlite:{}", folder.join("store.db").display())))?))
}

/// Records a month of traffic, and gives its cost.
async fn fill(ledger: &Ledger, rows: u64) -> Result<Decimal> {
    let (prices, mut random) = (PriceList::builtin(), fastrand::Rng::with_seed(rows));
    let (now, month) = (Timestamp::now(), SignedDuration::from_hours(30 * 24));
    let mut cost = Decimal::ZERO;
    for place in 0..rows {
        let model = MODELS[random.usize(..MODELS.len())];
        let started = now - month.mul_f64(1.0 - place as f64 / rows as f64);
        let row = row(place, started, model, prices.get(model).context("no price")?, &mut random);
        cost += row.bill.at_least();
        ledger.record(&row)?;
    }
    ledger.flush().await?;
    Ok(cost)
}

fn row(place: u64, started: Timestamp, model: &str, price: &Price, random: &mut fastrand::Rng) -> Row {
    let [input, cache_read, output, reasoning] = [5000, 90_000, 900, 2000].map(|most| random.u64(1..most));
    let usage = Usage { input, cache_read, output, reasoning, ..Usage::default() };
    let (failed, total_us) = (random.u8(..50) == 0, random.u64(300_000..20_000_000));
    let note = Note {
        code: "max_tokens_added".into(),
        kind: NoteKind::Changed,
        path: "max_completion_tokens".into(),
        message: "the target needs an output limit, so it was given the model's own".into(),
    };
    Row {
        request_id: format!("req_{:011x}{:024x}", started.as_millisecond(), random.u128(..) >> 32),
        number: 1,
        started,
        key: Some(format!("team-{}", random.u8(..20))),
        task: Some(format!("task-{}", place / ROWS_PER_TASK + random.u64(..8))),
        model: "smart".into(),
        target: Some(format!("vendor/{model}")),
        endpoint: Some(Protocol::Messages),
        cause: Cause::First,
        outcome: if failed { Outcome::Failed } else { Outcome::Answered },
        error: failed.then_some(ErrorClass::InterruptedStream),
        first_token_us: Some(total_us / 4),
        total_us,
        usage,
        bill: price.cost(&usage, started),
        tool_calls: random.u32(..3),
        notes: vec![note],
        ..Row::default()
    }
}
