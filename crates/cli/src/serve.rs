//! `interlingua serve`.

use std::io::{self, Write};
use std::net::SocketAddr;

use anyhow::Context;
use interlingua::store::Store;
use interlingua::{Client, Config};
use interlingua_server::Gateway;

use crate::demo::Demo;
use crate::reload::Watched;
use crate::setup::ConfigArg;
use crate::signals::Signals;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    config: ConfigArg,
    /// Answer from the built-in simulator, with no keys and no network
    #[arg(long, conflicts_with = "config")]
    demo: bool,
    /// Where to listen, in place of the configuration's `listen`
    #[arg(long, value_name = "ADDRESS")]
    listen: Option<SocketAddr>,
}

#[tokio::main(flavor = "current_thread")]
pub async fn run(args: Args) -> anyhow::Result<()> {
    tracing_subscriber::fmt().with_writer(io::stderr).with_target(false).init();
    let demo = if args.demo { Some(Demo::start().await?) } else { None };
    // Each stream takes two sockets, and many systems start a process with room for 256 or 1,024.
    if let Err(error) = rlimit::increase_nofile_limit(u64::MAX) {
        tracing::debug!("the limit on open files stays as it is: {error}");
    }
    let file = args.config.path().filter(|_| !args.demo).map(|path| Watched::new(path.into()));
    let adjust = |config: Config| Config { listen: args.listen.unwrap_or(config.listen), ..config };
    let config = adjust(demo.as_ref().map_or_else(|| args.config.load(), Demo::config)?);
    let (listen, providers) = (config.listen, describe_providers(&config));
    let providers = if args.demo { Demo::NOTICE.into() } else { providers };
    let store = if args.demo { Store::in_memory()? } else { Store::open(config.store.as_deref())? };
    let client = Client::new(config, store);
    let gateway = Gateway::bind(client.clone()).with_context(|| format!("cannot serve on {listen}"))?;
    let (stops, hangups) = (tokio::sync::Mutex::new(Signals::stop()?), Signals::hangup()?);
    writeln!(io::stderr(), "Interlingua is listening on http://{}\n{providers}", gateway.address()?)?;
    let reloading = async {
        match file {
            Some(file) => file.follow(&client, hangups, adjust).await,
            None => std::future::pending().await,
        }
    };
    let next_stop = || async { stops.lock().await.next().await };
    tokio::select! {
        served = gateway.serve(next_stop(), next_stop()) => Ok(served?),
        () = reloading => Ok(()),
    }
}

fn describe_providers(config: &Config) -> String {
    let describe = |provider: &std::sync::Arc<interlingua::config::Provider>| match &provider.missing_key {
        Some(variable) => format!("  {}: no key; set {variable} to use it", provider.name),
        None => format!("  {}: ready", provider.name),
    };
    config.providers.values().map(describe).collect::<Vec<_>>().join("\n")
}
