//! `interlingua usage`.

use std::io::{self, BufWriter, Write};

use clap::ValueEnum;
use comfy_table::{CellAlignment, Table, presets};
use interlingua::ledger::{Group, GroupBy, Ledger, Query};
use interlingua::pricing::Decimal;
use interlingua::store::Store;
use jiff::civil::Date;
use jiff::tz::Offset;
use jiff::{Span, SpanRelativeTo, Timestamp};
use serde_json::Value;

use crate::setup::ConfigArg;

/// A longer table is cut here.
const MAX_LINES: usize = 200;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    config: ConfigArg,
    /// What each line is for
    #[arg(long, value_enum, default_value_t = By::Model)]
    by: By,
    /// Only from this day (2027-01-31, in UTC), this time (2027-01-31T09:00Z) or this long ago (7d, 12h)
    #[arg(long, value_name = "WHEN", value_parser = moment)]
    since: Option<Timestamp>,
    /// Only before this day or time
    #[arg(long, value_name = "WHEN", value_parser = moment)]
    until: Option<Timestamp>,
    /// Only the requests of the key with this name
    #[arg(long, value_name = "NAME")]
    key: Option<String>,
    /// Only the requests of this task
    #[arg(long)]
    task: Option<String>,
    /// Print every figure as JSON
    #[arg(long)]
    json: bool,
    /// Print every figure as CSV
    #[arg(long, conflicts_with = "json")]
    csv: bool,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum By {
    Model,
    Key,
    Day,
    Task,
}

fn moment(text: &str) -> Result<Timestamp, &'static str> {
    let day = || Offset::UTC.to_timestamp(Date::strptime("%F", text)?.into());
    let ago = || {
        let length = text.parse::<Span>()?.to_duration(SpanRelativeTo::days_are_24_hours())?;
        Timestamp::now().checked_sub(length.abs())
    };
    let time = text.parse().or_else(|_| day()).or_else(|_| ago());
    time.map_err(|_| "write a day like 2027-01-31, a time like 2027-01-31T09:00Z, or a length like 7d")
}

#[tokio::main(flavor = "current_thread")]
pub async fn run(args: Args) -> anyhow::Result<()> {
    let ledger = Ledger::new(Store::open(args.config.load_offline()?.store.as_deref())?);
    let by = match args.by {
        By::Model => GroupBy::Model,
        By::Key => GroupBy::Key,
        By::Day => GroupBy::Day,
        By::Task => GroupBy::Task,
    };
    let Args { since, until, key, task, .. } = args;
    let groups = ledger.report(Query { by, since, until, key, task }).await?;
    let mut out = BufWriter::new(io::stdout().lock());
    if args.json {
        serde_json::to_writer_pretty(&mut out, &groups).map_err(io::Error::from)?;
        writeln!(out)?;
    } else if args.csv {
        out.write_all(&csv(&groups)?)?;
    } else {
        table(&groups, args.by, &mut out)?;
    }
    Ok(out.flush()?)
}

fn table(groups: &[Group], by: By, out: &mut impl Write) -> io::Result<()> {
    if groups.is_empty() {
        return writeln!(out, "No requests are recorded for this selection.");
    }
    let time = if matches!(by, By::Task) { "Elapsed" } else { "First token" };
    let heads = ["Requests", "Success", "Attempts", "Input", "Cached", "Output", "p50", "p95", time, "USD"];
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header([format!("{by:?}").as_str()].into_iter().chain(heads));
    for group in groups.iter().take(MAX_LINES) {
        table.add_row([
            group.name.as_deref().map_or("(none)".into(), printable),
            group.requests.to_string(),
            percent(group.success_rate),
            group.attempts.to_string(),
            group.input_tokens.to_string(),
            percent(group.cache_hit_rate),
            group.output_tokens.to_string(),
            duration(group.latency_ms.p50),
            duration(group.latency_ms.p95),
            duration(if matches!(by, By::Task) { Some(group.elapsed_ms) } else { group.first_token_ms.p50 }),
            dollars(group.known_cost, group.unpriced_attempts, group.estimated_attempts),
        ]);
    }
    table.column_iter_mut().skip(1).for_each(|column| column.set_cell_alignment(CellAlignment::Right));
    writeln!(out, "{}\n", table.trim_fmt())?;
    if let Some(more @ 1..) = groups.len().checked_sub(MAX_LINES) {
        writeln!(out, "Lines not shown: {more}. --json and --csv have all of them.")?;
    }
    let sum = |count: fn(&Group) -> u64| groups.iter().map(count).sum::<u64>();
    let (unpriced, estimated) = (sum(|group| group.unpriced_attempts), sum(|group| group.estimated_attempts));
    let known = groups.iter().map(|group| group.known_cost).fold(Decimal::ZERO, Decimal::saturating_add);
    writeln!(out, "Total in USD: {}", dollars(known.normalize(), unpriced, estimated))?;
    if let runs @ 1.. = sum(|group| group.tool_runs) {
        writeln!(out, "Tool calls in runs: {runs}, of which {} failed", sum(|group| group.tool_failures))?;
    }
    if estimated > 0 {
        writeln!(out, "Attempts with estimated usage (~): {estimated}")?;
    }
    if unpriced > 0 {
        writeln!(
            out,
            "Attempts with an unknown cost: {unpriced}. Give their models a `price` under [models]."
        )?;
    }
    Ok(())
}

/// Names are clients' text, which must not steer the terminal.
fn printable(name: &str) -> String {
    name.chars().map(|c| if c.is_control() { c.escape_default().to_string() } else { c.into() }).collect()
}

fn dollars(known: Decimal, unpriced: u64, estimated: u64) -> String {
    let about = if estimated > 0 { "~" } else { "" };
    match unpriced {
        0 => format!("{about}{known}"),
        _ if known.is_zero() => "unknown".into(),
        _ => format!("{about}{known} + unknown"),
    }
}

fn percent(share: Option<f64>) -> String {
    // Rounded down, so that 100% means all.
    share.map_or("-".into(), |share| format!("{:.1}%", (share * 1000.0 + 1e-9).floor() / 10.0))
}

pub fn duration(millis: Option<f64>) -> String {
    match millis {
        None => "-".into(),
        Some(millis @ ..1000.0) => format!("{millis:.0} ms"),
        Some(millis) => format!("{:.1} s", millis / 1000.0),
    }
}

/// The members of the JSON form, with those of an inner object as `outer_inner`.
fn csv(groups: &[Group]) -> anyhow::Result<Vec<u8>> {
    let mut out = csv::Writer::from_writer(Vec::new());
    out.write_record(cells("", serde_json::to_value(Group::default())?).into_iter().map(|(name, _)| name))?;
    for group in groups {
        out.write_record(cells("", serde_json::to_value(group)?).into_iter().map(|(_, cell)| cell))?;
    }
    Ok(out.into_inner()?)
}

fn cells(name: &str, value: Value) -> Vec<(String, String)> {
    let cell = match value {
        Value::Object(members) => {
            let inner = |(key, value)| cells(format!("{name}_{key}").trim_start_matches('_'), value);
            return members.into_iter().flat_map(inner).collect();
        }
        Value::Null => String::new(),
        // A spreadsheet would run such text as a formula.
        Value::String(text) if text.trim_start().starts_with(['=', '+', '-', '@']) => format!("'{text}"),
        Value::String(text) => text,
        other => other.to_string(),
    };
    vec![(name.into(), cell)]
}
