//! `interlingua serve`.

use std::io::{self, Write};
use std::net::SocketAddr;

use anyhow::Context;
use interlingua::store::Store;
use interlingua::{Client, Config};
use interlingua_server::Gateway;

use crate::demo::Demo;
use crate::setup::ConfigArg;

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
    let mut config = demo.as_ref().map_or_else(|| args.config.load(), Demo::config)?;
    config.listen = args.listen.unwrap_or(config.listen);
    let (listen, providers) = (config.listen, describe_providers(&config));
    let providers = if args.demo { Demo::NOTICE.into() } else { providers };
    let store = if args.demo { Store::in_memory()? } else { Store::open(config.store.as_deref())? };
    let client = Client::new(config, store);
    let gateway = Gateway::bind(client.clone()).with_context(|| format!("cannot listen on {listen}"))?;
    writeln!(io::stderr(), "Interlingua is listening on http://{}\n{providers}", gateway.address()?)?;
    gateway.serve(async { _ = tokio::signal::ctrl_c().await }).await?;
    Ok(client.ledger().flush().await?)
}

fn describe_providers(config: &Config) -> String {
    let describe = |provider: &std::sync::Arc<interlingua::config::Provider>| match &provider.missing_key {
        Some(variable) => format!("  {}: no key; set {variable} to use it", provider.name),
        None => format!("  {}: ready", provider.name),
    };
    config.providers.values().map(describe).collect::<Vec<_>>().join("\n")
}
