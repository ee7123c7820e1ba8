//! Measures the gateway's CPU and memory beside nginx, which proxies the same bytes untranslated.
//!
//! The clients and the mock upstream share one thread of this process. Each proxy is a process of its own,
//! started afresh for each row. To add a workload, add an entry to [`workload::ALL`].

mod client;
mod history;
mod ledger;
mod library;
mod measure;
mod mock;
mod payload;
mod peers;
mod protocol;
mod proxy;
mod recordings;
mod report;
mod rounds;
mod traffic;
mod translate;
mod workload;

use std::collections::HashSet;
use std::io::{Write, stderr, stdout};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use clap::builder::PossibleValuesParser;
use nix::sys::resource::{Resource, getrlimit, setrlimit};

use crate::measure::Bench;
use crate::peers::Peer;
use crate::protocol::Pair;
use crate::report::Row;
use crate::workload::{Setup, Size, Workload};

/// Measures the gateway's CPU and memory beside nginx. Fails if a reply is wrong, not if a target is missed.
#[derive(Parser)]
struct Arguments {
    /// CLIENT:UPSTREAM pairs, or `all`. A side is chat, responses, messages, generate-content, interactions or all
    #[arg(long, value_delimiter = ',', default_value = "chat:messages", value_parser = Pair::parse_many)]
    pairs: Vec<Vec<Pair>>,
    /// The workloads to run [default: all, or small, agent, burst and image on more than five pairs]
    #[arg(long, value_delimiter = ',', value_parser = PossibleValuesParser::new(workload::ALL.iter().map(|w| w.name)))]
    workloads: Vec<String>,
    /// Seconds of load in each round, for each proxy
    #[arg(long, default_value = "0.4", value_parser = parse_seconds)]
    duration: Duration,
    /// Rounds of each CPU workload. The proxies take turns, and the median counts [default: 3, or 1 on more
    /// than five pairs]
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: Option<u16>,
    /// Also run each CPU workload with this many times the input, and judge the growth [default: 10 for agent,
    /// burst, image and schemas, unless workloads or more than five pairs are chosen]
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..))]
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
    /// Also measure LiteLLM and TensorZero, from the Python environments in this folder. scripts/bench installs them
    #[arg(long, value_name = "FOLDER")]
    peers: Option<PathBuf>,
    /// Print JSON instead of a table
    #[arg(long)]
    json: bool,
    /// Be the MCP server of the tool loop's workloads
    #[arg(long, hide = true)]
    tool_server: bool,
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
        workload::ALL.iter().filter(|workload| match self.workloads.as_slice() {
            [] => !self.has_many_pairs() || workload::ON_EVERY_PAIR.contains(&workload.name),
            chosen => chosen.iter().any(|name| name == workload.name),
        })
    }

    fn has_many_pairs(&self) -> bool {
        self.pairs.iter().flatten().count() > protocol::ALL.len()
    }

    fn size(&self) -> Size {
        Size { scale: 1, duration: self.duration, streams: self.streams.into() }
    }

    fn rounds(&self) -> usize {
        self.rounds.map_or(if self.has_many_pairs() { 1 } else { 3 }, usize::from)
    }

    fn scale(&self, workload: &Workload) -> Option<usize> {
        let usual =
            self.workloads.is_empty() && !self.has_many_pairs() && workload::SCALED.contains(&workload.name);
        let scale = self.scale.map(usize::from).or(usual.then_some(10));
        scale.filter(|&scale| scale > 1 && workload.metric.is_cpu())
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
    if arguments.tool_server {
        return rounds::serve_tool().map(|()| ExitCode::SUCCESS);
    }
    // The proxies inherit this. A held stream takes two descriptors there, and two here.
    let (_, most_files) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most_files, most_files)?;

    let bench = Bench { gateway: arguments.gateway()?, rounds: arguments.rounds(), most_files };
    let (size, peers) = (arguments.size(), arguments.peers.as_ref().map(std::path::absolute).transpose()?);
    let (mut rows, mut done) = (Vec::new(), HashSet::new());
    for &pair in arguments.pairs.iter().flatten() {
        for workload in arguments.workloads() {
            let load = (workload.load)(size);
            let Some(pair) = load.pair(pair) else { continue };
            if !done.insert((workload.name, workload.metric.has_pair().then(|| pair.to_string()))) {
                continue;
            }
            if load.setup == Setup::Recordings && !Path::new(recordings::FOLDER).is_dir() {
                writeln!(
                    stderr(),
                    "{pair} {}: skipped, since there is no ../shared/recordings",
                    workload.name
                )?;
                continue;
            }
            writeln!(stderr(), "{pair} {}", workload.name)?;
            let mut base = Row::new(pair, workload, bench.run(pair, workload, size).await);
            let compared = pair.is_reference() && workload::COMPARED.contains(&workload.name);
            if let Some(installs) = peers.as_ref().filter(|_| compared) {
                for peer in Peer::ALL {
                    let figure = bench.peer(peer, installs, pair, workload, size).await;
                    base.peers.insert(peer.name(), figure.map_err(|error| format!("{error:#}")));
                }
            }
            let scaled = match arguments.scale(workload).filter(|_| load.setup != Setup::Recordings) {
                Some(scale) => {
                    Some(base.scaled(scale, bench.run(pair, workload, Size { scale, ..size }).await))
                }
                None => None,
            };
            rows.push(base);
            rows.extend(scaled);
        }
    }
    let output = if arguments.json {
        serde_json::to_string_pretty(&rows)?
    } else {
        report::text(&rows, arguments.has_many_pairs())
    };
    writeln!(stdout(), "{output}")?;
    Ok(if rows.iter().any(Row::failed) { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}
