//! The library, called in this process on a runtime of its own. The clients' and the mock's thread makes the
//! bodies and checks the replies, and the CPU time of every other thread counts.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use interlingua::{Client, Config, Conversation, Ending, Protocol};
use nix::time::ClockId;
use tempfile::TempDir;
use tokio::runtime::{Builder, Handle};

use crate::client::Template;
use crate::mock::{Mock, Script};
use crate::protocol::Pair;
use crate::proxy::{self, KEY, ROUTE};
use crate::workload::{Load, Size};

/// Milliseconds of CPU to make a `Conversation` of a request's body and get its reply, for each round.
pub async fn measure(pair: Pair, load: Load, size: Size, rounds: usize) -> Result<Vec<f64>> {
    let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
    let samples = measure_on(runtime.handle(), pair, load, size, rounds).await;
    runtime.shutdown_background();
    samples
}

async fn measure_on(runtime: &Handle, pair: Pair, load: Load, size: Size, rounds: usize) -> Result<Vec<f64>> {
    let (folder, mock) = (TempDir::new()?, Mock::start(pair.upstream, false)?);
    let config = proxy::config(folder.path(), pair, &mock.upstream)?;
    let client =
        Client::from_config(Config::parse(&config, &|name| (name == "MOCK_KEY").then(|| KEY.into()))?)?;
    let protocol: Protocol = serde_json::from_value(pair.client.name().into())?;
    let template = Template::new(pair.client, ROUTE, load, size.scale, 0)?;
    mock.play(Script { load, content: template.content });

    let ask = async || {
        let ((serial, body), client) = (template.fill(), client.clone());
        let call = async move {
            anyhow::Ok(client.reply(Conversation::decode(protocol, body)?.model(ROUTE)).await?)
        };
        let reply = runtime.spawn(call).await??;
        ensure!(reply.text == load.reply(serial).concat(), "the reply has the wrong text: {}", reply.text);
        ensure!(
            reply.ending == Ending::Stop && reply.cost.is_some(),
            "the reply has no normal ending or no cost"
        );
        Ok(())
    };
    ask().await?;
    let mut samples = Vec::new();
    for _ in 0..rounds {
        let (before, start) = (cpu_of_other_threads()?, Instant::now());
        let callers = (0..load.connections).map(|_| async {
            let mut replies = 0;
            while replies == 0 || start.elapsed() < size.duration {
                ask().await?;
                replies += 1;
            }
            anyhow::Ok(replies)
        });
        let replies: usize = try_join_all(callers).await?.into_iter().sum();
        proxy::settle(folder.path()).await;
        samples.push((cpu_of_other_threads()? - before) * 1e3 / replies as f64);
    }
    Ok(samples)
}

fn cpu_of_other_threads() -> Result<f64> {
    let seconds = |clock: ClockId| clock.now().map(|time| Duration::from(time).as_secs_f64());
    Ok(seconds(ClockId::CLOCK_PROCESS_CPUTIME_ID)? - seconds(ClockId::CLOCK_THREAD_CPUTIME_ID)?)
}
