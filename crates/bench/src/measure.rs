//! Puts a workload through the proxies and reads their cost.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nix::sched::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};
use nix::unistd::Pid;
use tokio::time::timeout;

use crate::mock::Mock;
use crate::peers::Peer;
use crate::protocol::Pair;
use crate::proxy::Proxy;
use crate::traffic::Traffic;
use crate::workload::{Delivery, Load, Metric, Setup, Size, Workload};
use crate::{ledger, library, recordings, rounds, translate};

/// How far past its duration a round may run before it counts as stuck.
const PATIENCE: Duration = Duration::from_secs(120);
const BUDGET: &str = "[keys.bench]\nkey_env = 'MOCK_KEY'\nbudget = { usd = 1000000, per = 'month' }";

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
        let (metric, load) = (workload.metric, (workload.load)(size));
        let Some(binary) = self.gateway.as_deref() else {
            let nginx = if metric.has_nginx() {
                self.beside_nginx(None, pair, metric, load, size).await?.nginx
            } else {
                None
            };
            return Ok(Figures { nginx, gateway: None });
        };
        let gateway = match metric {
            Metric::CpuPerLedgerRow => ledger::cpu_per_row().await?,
            Metric::ReportTime => ledger::report_time(binary, self.rounds).await?,
            Metric::CpuPerCommand => median(translate::measure(binary, pair, load, 5 * self.rounds)?),
            Metric::CpuPerRound | Metric::TimePerRound => {
                let samples = rounds::measure(binary, pair, metric, size, self.rounds);
                median(
                    timeout(size.duration * self.rounds as u32 + PATIENCE, samples)
                        .await
                        .context("stuck")??,
                )
            }
            Metric::CoreGain => self.core_gain(binary, pair, load, size).await?,
            Metric::MemoryInCrowd => {
                self.allow_files(load.connections)?;
                let mock = Mock::start(pair.upstream, true)?;
                let gateway = Proxy::gateway(binary, pair, &mock.upstream, "").await?;
                self.in_turns(&mock, &[gateway], pair, metric, load, size).await?[0]
            }
            _ if load.setup == Setup::Library => {
                let Figures { nginx, .. } = self.beside_nginx(None, pair, metric, load, size).await?;
                let samples = library::measure(pair, load, size, self.rounds).await?;
                return Ok(Figures { nginx, gateway: Some(median(samples)) });
            }
            _ => return self.beside_nginx(Some(binary), pair, metric, load, size).await,
        };
        Ok(Figures { nginx: None, gateway: Some(gateway) })
    }

    pub async fn peer(
        &self,
        peer: Peer,
        installs: &Path,
        pair: Pair,
        workload: &Workload,
        size: Size,
    ) -> Result<f64> {
        let load = (workload.load)(size);
        let _one_core = OneCore::for_load(load)?;
        let mock = Mock::start(pair.upstream, false)?;
        let proxy = peer.start(installs, pair, &mock.upstream).await?;
        Ok(self.in_turns(&mock, &[proxy], pair, workload.metric, load, size).await?[0])
    }

    async fn beside_nginx(
        &self,
        binary: Option<&Path>,
        pair: Pair,
        metric: Metric,
        load: Load,
        size: Size,
    ) -> Result<Figures> {
        self.allow_files(2 * load.connections)?;
        let _one_core = OneCore::for_load(load)?;
        let mock = Mock::start(pair.upstream, load.setup == Setup::Tls)?;
        let mut proxies = vec![Proxy::nginx(pair, &mock.upstream, load.connections).await?];
        if let Some(binary) = binary {
            let keys = if load.setup == Setup::Budget { BUDGET } else { "" };
            proxies.push(Proxy::gateway(binary, pair, &mock.upstream, keys).await?);
        }
        let medians = self.in_turns(&mock, &proxies, pair, metric, load, size).await?;
        Ok(Figures { nginx: Some(medians[0]), gateway: medians.get(1).copied() })
    }

    async fn core_gain(&self, binary: &Path, pair: Pair, load: Load, size: Size) -> Result<f64> {
        let mock = Mock::start(pair.upstream, false)?;
        let one_core = OneCore::enter()?;
        let confined = Proxy::gateway(binary, pair, &mock.upstream, "").await?;
        drop(one_core);
        let free = Proxy::gateway(binary, pair, &mock.upstream, "").await?;
        let rates = self.in_turns(&mock, &[confined, free], pair, Metric::CoreGain, load, size).await?;
        Ok(rates[1] / rates[0])
    }

    /// Each proxy's median. The gateway, if there is one, is the second.
    async fn in_turns(
        &self,
        mock: &Mock,
        proxies: &[Proxy],
        pair: Pair,
        metric: Metric,
        load: Load,
        size: Size,
    ) -> Result<Vec<f64>> {
        let recorded = match load.setup {
            Setup::Recordings => recordings::load(mock, pair, proxies.get(1), load).await?,
            _ => Vec::new(),
        };
        let mut traffics = Vec::new();
        for proxy in proxies {
            let traffic =
                timeout(PATIENCE * size.scale as u32, Traffic::new(mock, proxy, pair, load, size.scale));
            let mut traffic = traffic.await.context("stuck").flatten().context(proxy.name)?;
            traffic.recorded = &recorded;
            traffics.push(traffic);
        }
        // Memory is measured once, since a process keeps what an earlier round made it allocate.
        let rounds = if metric.is_cpu() || matches!(metric, Metric::CoreGain) { self.rounds } else { 1 };
        let mut samples = vec![Vec::new(); proxies.len()];
        for _ in 0..rounds {
            for (traffic, samples) in traffics.iter().zip(&mut samples) {
                let round = timeout(2 * size.duration + PATIENCE, traffic.measure(metric, size.duration));
                samples.push(round.await.context("stuck").flatten().context(traffic.proxy.name)?);
            }
        }
        Ok(samples.into_iter().map(median).collect())
    }

    fn allow_files(&self, sockets: usize) -> Result<()> {
        let files = sockets as u64 + 600;
        ensure!(files <= self.most_files, "this needs {files} open files; raise `ulimit -Hn`");
        Ok(())
    }
}

/// Until dropped, keeps this thread and the processes that it starts on one core.
struct OneCore {
    before: CpuSet,
}

impl OneCore {
    const THIS_THREAD: Pid = Pid::from_raw(0);

    /// On a core of its own a proxy keeps pace with the mock's writes. Then no burst forms, and every
    /// proxy costs the same: the time that the mock takes to write.
    fn for_load(load: Load) -> Result<Option<Self>> {
        (load.delivery == Delivery::Burst).then(Self::enter).transpose()
    }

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
