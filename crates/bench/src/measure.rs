//! Puts a workload through the proxies and reads their cost.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use futures_util::future::try_join_all;
use futures_util::{StreamExt, TryStreamExt, stream};
use nix::sched::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};
use nix::unistd::Pid;
use tokio::time::{Instant, sleep, timeout};

use crate::client::{Client, Template};
use crate::ledger;
use crate::mock::{Mock, Script};
use crate::payload::Content;
use crate::protocol::Pair;
use crate::proxy::Proxy;
use crate::workload::{Delivery, Load, Metric, Size, Workload};

/// Time for work that a proxy does after its reply, which is part of its cost.
const SETTLE: Duration = Duration::from_millis(100);
/// How far past its duration a round may run before it counts as stuck.
const PATIENCE: Duration = Duration::from_secs(60);
const OPENING_AT_ONCE: usize = 32;

pub struct Bench {
    pub gateway: Option<PathBuf>,
    pub rounds: usize,
    pub most_files: u64,
}

pub struct Figures {
    pub nginx: Option<f64>,
    pub gateway: Option<f64>,
}

impl Bench {
    pub async fn run(&self, pair: Pair, workload: &Workload, size: Size) -> Result<Figures> {
        let gateway = match (workload.metric, &self.gateway) {
            (Metric::CpuPerLedgerRow, Some(_)) => Some(ledger::cpu_per_row().await?),
            (Metric::ReportTime, Some(binary)) => Some(ledger::report_time(binary, self.rounds).await?),
            (Metric::CpuPerLedgerRow | Metric::ReportTime, None) => None,
            _ => return self.beside_nginx(pair, workload, size).await,
        };
        Ok(Figures { nginx: None, gateway })
    }

    async fn beside_nginx(&self, pair: Pair, workload: &Workload, size: Size) -> Result<Figures> {
        let load = (workload.load)(size);
        let files = 2 * load.connections as u64 + 600;
        ensure!(
            files <= self.most_files,
            "this needs {files} open files; raise `ulimit -Hn`, or lower --streams"
        );

        // On a core of its own a proxy keeps pace with the mock's writes. Then no burst forms, and every
        // proxy costs the same: the time that the mock takes to write.
        let _one_core = (load.delivery == Delivery::Burst).then(OneCore::enter).transpose()?;
        let mock = Mock::start(pair.upstream)?;
        let mut proxies = vec![Proxy::nginx(pair, mock.address, load.connections).await?];
        if let Some(binary) = &self.gateway {
            proxies.push(Proxy::gateway(binary, pair, mock.address).await?);
        }
        let primer = Traffic::new(&mock, pair, load.primer(), 1)?;
        let traffic = Traffic::new(&mock, pair, load, size.scale)?;

        // Memory is measured once, since a process keeps what an earlier round made it allocate.
        let rounds = if workload.metric.is_cpu() { self.rounds } else { 1 };
        let mut samples = vec![Vec::new(); proxies.len()];
        for _ in 0..rounds {
            for (proxy, samples) in proxies.iter().zip(&mut samples) {
                let round = async {
                    primer.repeat(proxy, SETTLE).await?;
                    traffic.measure(proxy, workload.metric, size.duration).await
                };
                let sample = timeout(2 * size.duration + PATIENCE, round).await.context("stuck").flatten();
                samples.push(sample.context(proxy.name)?);
            }
        }
        let medians: Vec<_> = samples.into_iter().map(median).collect();
        Ok(Figures { nginx: Some(medians[0]), gateway: medians.get(1).copied() })
    }
}

/// Until dropped, keeps this thread and the processes that it starts on one core.
struct OneCore {
    before: CpuSet,
}

impl OneCore {
    const THIS_THREAD: Pid = Pid::from_raw(0);

    fn enter() -> Result<Self> {
        let (before, mut core) = (sched_getaffinity(Self::THIS_THREAD)?, CpuSet::new());
        core.set(sched_getcpu()?)?;
        sched_setaffinity(Self::THIS_THREAD, &core)?;
        Ok(Self { before })
    }
}

impl Drop for OneCore {
    fn drop(&mut self) {
        _ = sched_setaffinity(Self::THIS_THREAD, &self.before);
    }
}

pub fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[(samples.len() - 1) / 2].midpoint(samples[samples.len() / 2])
}

/// A load, with a different conversation for each connection.
struct Traffic<'a> {
    mock: &'a Mock,
    load: Load,
    templates: Vec<Template>,
}

impl<'a> Traffic<'a> {
    fn new(mock: &'a Mock, pair: Pair, load: Load, scale: usize) -> Result<Self> {
        let templates =
            (0..load.connections as u64).map(|seed| Template::new(pair.client, load, scale, seed));
        Ok(Self { mock, load, templates: templates.collect::<Result<_>>()? })
    }

    async fn measure(&self, proxy: &Proxy, metric: Metric, duration: Duration) -> Result<f64> {
        Ok(match metric {
            Metric::CpuPerReply => self.cpu_per_reply(proxy, duration).await? * 1e3,
            Metric::CpuPerDelta => self.cpu_per_reply(proxy, duration).await? * 1e6 / self.load.deltas as f64,
            Metric::MemoryPerStream => self.kib_per_stream(proxy).await?,
            Metric::PeakPerBody => {
                let before = proxy.resident_kib()?;
                self.repeat(proxy, Duration::ZERO).await?;
                let bodies: usize = self.templates.iter().map(Template::length).sum();
                (proxy.peak_kib()? - before) * 1024.0 / bodies as f64
            }
            Metric::IdleMemory => proxy.resident_kib()? / 1024.0,
            Metric::CpuPerLedgerRow | Metric::ReportTime => bail!("this is not measured through a proxy"),
        })
    }

    async fn cpu_per_reply(&self, proxy: &Proxy, duration: Duration) -> Result<f64> {
        let before = proxy.cpu()?;
        let replies = self.repeat(proxy, duration).await?;
        Ok((proxy.cpu()? - before).as_secs_f64() / replies as f64)
    }

    /// Asks on every connection, at least once and until the time is up, and counts the checked replies.
    async fn repeat(&self, proxy: &Proxy, duration: Duration) -> Result<usize> {
        self.cue();
        let deadline = Instant::now() + duration;
        let connections = self.templates.iter().map(|template| async move {
            let mut client = Client::connect(proxy.address, proxy.protocol, self.load).await?;
            let mut replies = 0;
            while replies == 0 || Instant::now() < deadline {
                client.ask(template).await?.check().await?;
                replies += 1;
            }
            anyhow::Ok(replies)
        });
        let replies = try_join_all(connections).await?.into_iter().sum();
        sleep(SETTLE).await;
        while proxy.has_unfolded_rows() {
            sleep(SETTLE).await;
        }
        Ok(replies)
    }

    async fn kib_per_stream(&self, proxy: &Proxy) -> Result<f64> {
        self.cue();
        let before = proxy.resident_kib()?;
        let opening = stream::iter(&self.templates).map(|template| async move {
            let mut client = Client::connect(proxy.address, proxy.protocol, self.load).await?;
            let mut answer = client.ask(template).await?;
            answer.first_text().await?;
            anyhow::Ok(answer)
        });
        let answers: Vec<_> = opening.buffer_unordered(OPENING_AT_ONCE).try_collect().await?;
        sleep(SETTLE).await;
        let grown = proxy.resident_kib()? - before;
        self.mock.release();
        try_join_all(answers.into_iter().map(|answer| answer.check())).await?;
        Ok(grown / self.templates.len() as f64)
    }

    fn cue(&self) {
        let contents = self.templates.iter().map(|template| template.content);
        let content: Content = contents.min_by_key(|content| content.bytes).unwrap_or_default();
        self.mock.play(Script { load: self.load, content });
    }
}
