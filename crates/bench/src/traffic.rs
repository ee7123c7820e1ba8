//! Sends a load to one proxy, and reads its cost.

use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use futures_util::future::{try_join, try_join_all};
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::time::sleep;

use crate::client::{Answer, Client, Template};
use crate::history;
use crate::mock::{Mock, Script};
use crate::protocol::Pair;
use crate::proxy::{GATEWAY, Proxy};
use crate::recordings::{self, Exchange};
use crate::workload::{HUGE, History, Load, Metric, Setup};

/// How long a proxy gets to set up whatever it sets up on first use.
const PRIMING: Duration = Duration::from_millis(50);
const OPENING_AT_ONCE: usize = 32;

/// A load, with a different conversation for each connection.
pub struct Traffic<'a> {
    mock: &'a Mock,
    pub proxy: &'a Proxy,
    pair: Pair,
    load: Load,
    templates: Vec<Template>,
    /// Sent in place of the templates, if there are any.
    pub recorded: &'a [Exchange],
}

impl<'a> Traffic<'a> {
    /// Primes the proxy and prepares the requests.
    pub async fn new(mock: &'a Mock, proxy: &'a Proxy, pair: Pair, load: Load, scale: usize) -> Result<Self> {
        Self::prepare(mock, proxy, pair, load.primer(), 1).await?.repeat(PRIMING).await?;
        Self::prepare(mock, proxy, pair, load, scale).await
    }

    async fn prepare(mock: &'a Mock, proxy: &'a Proxy, pair: Pair, load: Load, scale: usize) -> Result<Self> {
        let played = proxy.name == GATEWAY && matches!(load.history, History::Restored | History::Chained);
        let mut templates = Vec::new();
        for seed in 0..load.connections as u64 {
            templates.push(if played {
                history::play(mock, proxy.endpoint, pair, load, scale, seed).await?
            } else {
                Template::new(pair.client, proxy.endpoint.model, load, scale, seed)?
            });
        }
        if played {
            proxy.settle().await;
        }
        Ok(Self { mock, proxy, pair, load, templates, recorded: &[] })
    }

    pub async fn measure(&self, metric: Metric, duration: Duration) -> Result<f64> {
        let proxy = self.proxy;
        Ok(match metric {
            Metric::CpuPerReply => self.cpu_per_reply(duration).await? * 1e3,
            Metric::CpuPerDelta => self.cpu_per_reply(duration).await? * 1e6 / self.load.deltas as f64,
            Metric::MemoryPerStream | Metric::MemoryInCrowd => self.kib_per_stream().await?,
            Metric::PeakPerBody => {
                let before = proxy.resident_kib()?;
                self.repeat(Duration::ZERO).await?;
                let bodies: usize = self.templates.iter().map(Template::length).sum();
                (proxy.peak_kib()? - before) * 1024.0 / bodies as f64
            }
            Metric::IdleMemory => {
                proxy.settle().await;
                proxy.resident_kib()? / 1024.0
            }
            Metric::LongestGap => self.longest_gap().await?.as_secs_f64() * 1e3,
            Metric::CoreGain => {
                let start = Instant::now();
                self.repeat(duration).await? as f64 / start.elapsed().as_secs_f64()
            }
            _ => bail!("this is not measured through a proxy"),
        })
    }

    async fn cpu_per_reply(&self, duration: Duration) -> Result<f64> {
        let before = self.proxy.cpu()?;
        let replies = self.repeat(duration).await?;
        self.proxy.settle().await;
        Ok((self.proxy.cpu()? - before).as_secs_f64() / replies as f64)
    }

    /// Asks on every connection, at least once and until the time is up, and counts the checked replies.
    async fn repeat(&self, duration: Duration) -> Result<usize> {
        if !self.recorded.is_empty() {
            return recordings::repeat(self.recorded, self.mock, self.proxy, self.load, duration).await;
        }
        self.cue();
        let (start, is_gateway) = (Instant::now(), self.proxy.name == GATEWAY);
        let must_rewrite = is_gateway && self.load.setup == Setup::Rewriting && self.pair.is_reference();
        let connections = self.templates.iter().map(|template| async move {
            let mut client = Client::connect(self.proxy.endpoint, self.load).await?;
            let mut replies = 0;
            while replies == 0 || start.elapsed() < duration {
                let answer = client.ask(template.fill()).await?;
                ensure!(!must_rewrite || answer.notes.contains("schema_"), "no schema was rewritten");
                let reply = answer.check().await?;
                if replies == 0 && is_gateway && self.load.history == History::Stored {
                    client.find(&reply).await?;
                }
                replies += 1;
            }
            Ok(replies)
        });
        Ok(try_join_all(connections).await?.into_iter().sum())
    }

    async fn kib_per_stream(&self) -> Result<f64> {
        self.proxy.settle().await;
        let before = self.proxy.resident_kib()?;
        let answers = self.open().await?;
        sleep(Duration::from_millis(100)).await;
        let grown = self.proxy.resident_kib()? - before;
        self.mock.release();
        try_join_all(answers.into_iter().map(Answer::check)).await?;
        Ok(grown / self.templates.len() as f64)
    }

    async fn longest_gap(&self) -> Result<Duration> {
        let template = Template::new(self.pair.client, self.proxy.endpoint.model, HUGE, 1, 0)?;
        self.mock.play_aside(Script { load: HUGE, content: template.content });
        let (request, mut client) = (template.fill(), Client::connect(self.proxy.endpoint, HUGE).await?);
        let mut answers = self.open().await?;
        let huge = async { client.ask(request).await?.check().await };
        let (gaps, _) = try_join(try_join_all(answers.iter_mut().map(Answer::longest_gap)), huge).await?;
        try_join_all(answers.into_iter().map(Answer::check)).await?;
        Ok(gaps.into_iter().max().unwrap_or_default())
    }

    /// Opens a stream on every connection, and waits for its first text.
    async fn open(&self) -> Result<Vec<Answer>> {
        self.cue();
        let opening = stream::iter(&self.templates).map(|template| async move {
            let mut client = Client::connect(self.proxy.endpoint, self.load).await?;
            let mut answer = client.ask(template.fill()).await?;
            answer.first_text().await?;
            Ok(answer)
        });
        opening.buffer_unordered(OPENING_AT_ONCE).try_collect().await
    }

    fn cue(&self) {
        let contents = self.templates.iter().map(|template| template.content);
        let content = contents.min_by_key(|content| content.bytes).unwrap_or_default();
        self.mock.play(Script { load: self.load, content });
    }
}
