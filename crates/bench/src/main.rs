//! Measures the gateway's CPU and memory beside nginx, which proxies the same bytes untranslated.
//!
//! The clients and the mock upstream share one thread of this process. Each proxy is a process of its own,
//! started afresh for each row. To add a workload, add an entry to [`workload::ALL`].

mod client;
mod ledger;
mod measure;
mod mock;
mod payload;
mod protocol;
mod proxy;
mod report;
mod workload;

use std::io::{Write, stderr, stdout};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use clap::builder::PossibleValuesParser;
use nix::sys::resource::{Resource, getrlimit, setrlimit};

use crate::measure::Bench;
use crate::protocol::Pair;
use crate::report::Row;
use crate::workload::{Size, Workload};

/// Measures the gateway's CPU and memory beside nginx. Fails if a reply is wrong, not if a target is missed.
#[derive(Parser)]
struct Arguments {
    /// CLIENT:UPSTREAM pairs, or `all`. A side is chat, responses, messages, generate-content, interactions or all
    #[arg(long, value_delimiter = ',', default_value = "chat:messages", value_parser = Pair::parse_many)]
    pairs: Vec<Vec<Pair>>,
    /// The workloads to run [default: all]
    #[arg(long, value_delimiter = ',', value_parser = PossibleValuesParser::new(workload::ALL.iter().map(|w| w.name)))]
    workloads: Vec<String>,
    /// Seconds of load in each round, for each proxy
    #[arg(long, default_value = "2", value_parser = parse_seconds)]
    duration: Duration,
    /// Rounds of each CPU workload. The proxies take turns, and the median counts
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
    /// Also run each CPU workload with this many times the input, and judge the growth
    #[arg(long, value_parser = clap::value_parser!(u16).range(2..))]
    scale: Option<u16>,
    /// How many streams the held workload opens
    #[arg(long, default_value_t = 2000, value_parser = clap::value_parser!(u16).range(1..))]
    streams: u16,
    /// The gateway to measure [default: the `interlingua` beside this program]
    #[arg(long)]
    binary: Option<PathBuf>,
    /// Measure nginx alone
    #[arg(long, conflicts_with = "binary")]
    nginx_only: bool,
    /// Print JSON instead of a table
    #[arg(long)]
    json: bool,
}

impl Arguments {
    fn gateway(&self) -> Result<Option<PathBuf>> {
        if self.nginx_only {
            return Ok(None);
        }
        let path = self.binary.clone().unwrap_or(std::env::current_exe()?.with_file_name("interlingua"));
        let missing = || format!("no gateway at {}; run scripts/bench, or give --binary", path.display());
        path.canonicalize().with_context(missing).map(Some)
    }

    fn workloads(&self) -> impl Iterator<Item = &'static Workload> {
        let chosen = |name| self.workloads.is_empty() || self.workloads.iter().any(|chosen| chosen == name);
        workload::ALL.iter().filter(move |workload| chosen(workload.name))
    }
}

fn parse_seconds(text: &str) -> Result<Duration> {
    let seconds: f64 = text.parse()?;
    ensure!((0.1..=3600.0).contains(&seconds), "give 0.1 to 3600 seconds");
    Ok(Duration::from_secs_f64(seconds))
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<ExitCode> {
    let arguments = Arguments::parse();
    // The proxies inherit this. A held stream takes two descriptors there, and two here.
    let (_, most_files) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most_files, most_files)?;

    let bench = Bench { gateway: arguments.gateway()?, rounds: arguments.rounds.into(), most_files };
    let size = Size { scale: 1, duration: arguments.duration, streams: arguments.streams.into() };
    let mut rows = Vec::new();
    for (place, &pair) in arguments.pairs.iter().flatten().enumerate() {
        for workload in arguments.workloads().filter(|workload| place == 0 || workload.metric.has_pair()) {
            writeln!(stderr(), "{pair} {}", workload.name)?;
            let base = Row::new(pair, workload, bench.run(pair, workload, size).await);
            let scaled = match arguments.scale.map(usize::from).filter(|_| workload.metric.is_cpu()) {
                Some(scale) => {
                    Some(base.scaled(scale, bench.run(pair, workload, Size { scale, ..size }).await))
                }
                None => None,
            };
            rows.push(base);
            rows.extend(scaled);
        }
    }
    let output = if arguments.json { serde_json::to_string_pretty(&rows)? } else { report::table(&rows) };
    writeln!(stdout(), "{output}")?;
    Ok(if rows.iter().any(Row::failed) { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}
