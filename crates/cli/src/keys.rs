//! `interlingua keys`.

use std::io::{self, Write};
use std::num::NonZeroU64;

use interlingua::keys::{self, Budget, Limits, Listed, Period, Source};
use interlingua::store::Store;
use interlingua_core::pricing::Decimal;
use serde_json::json;

use crate::setup::ConfigArg;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    config: ConfigArg,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Make a key and print it, this once. From then on the gateway needs a key
    Create(Create),
    /// Show every key with its limits and what it has spent
    List,
    /// Stop a key, also in a running gateway
    Revoke { name: String },
}

#[derive(clap::Args)]
struct Create {
    /// The key's name in the ledger
    name: String,
    /// The models that it may name, separated by commas; `*` is a wildcard [default: all]
    #[arg(long, value_delimiter = ',', value_name = "NAMES")]
    models: Option<Vec<String>>,
    /// The most requests in a minute
    #[arg(long, value_name = "N")]
    requests_per_minute: Option<NonZeroU64>,
    /// The most tokens in a minute, input and output together
    #[arg(long, value_name = "N")]
    tokens_per_minute: Option<NonZeroU64>,
    /// The most that it may spend, in US dollars
    #[arg(long, value_name = "USD", value_parser = Budget::parse_usd)]
    budget: Option<Decimal>,
    /// The budget's period: day, month or total
    #[arg(long, value_name = "PERIOD", default_value = "total", requires = "budget")]
    per: Period,
    /// Let it see other keys' requests
    #[arg(long)]
    admin: bool,
    /// The ids of files, caches and the like that it may use, separated by commas; `*` is a wildcard
    #[arg(long, value_delimiter = ',', value_name = "IDS")]
    held_ids: Vec<String>,
    /// The MCP servers that its runs may use, separated by commas; `*` is a wildcard [default: none]
    #[arg(long, value_delimiter = ',', value_name = "NAMES")]
    mcp: Vec<String>,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let config = args.config.load_offline()?;
    let store = Store::open(config.store.as_deref())?;
    let (json, text) = match args.action {
        Action::Create(create) => {
            let Create {
                name,
                models,
                requests_per_minute,
                tokens_per_minute,
                budget,
                per,
                admin,
                held_ids,
                mcp,
            } = create;
            let budget = budget.map(|usd| Budget { usd, per });
            let limits =
                Limits { models, requests_per_minute, tokens_per_minute, budget, admin, held_ids, mcp };
            let secret = keys::create(&store, &config, &name, limits)?;
            writeln!(io::stderr(), "Created the key `{name}`. Keep it now, since it cannot be shown again.")?;
            (json!({"name": name, "key": secret}), secret)
        }
        Action::Revoke { name } => {
            keys::revoke(&store, &config, &name)?;
            (json!({"name": name, "revoked": true}), format!("Revoked the key `{name}`."))
        }
        Action::List => {
            let keys = keys::list(&store, &config)?;
            (serde_json::to_value(&keys)?, table(&keys))
        }
    };
    Ok(writeln!(io::stdout(), "{}", if args.json { format!("{json:#}") } else { text })?)
}

fn table(keys: &[Listed]) -> String {
    if keys.is_empty() {
        return "There are no keys, so the gateway takes any, on this machine only.".into();
    }
    let mut table = comfy_table::Table::new();
    table.load_style(comfy_table::presets::NOTHING);
    table.set_header(["NAME", "STATE", "MODELS", "REQUESTS/MIN", "TOKENS/MIN", "BUDGET", "SPENT", "HELD"]);
    for Listed { name, source, limits, revoked, spent, held, .. } in keys {
        let state = match (source, revoked) {
            (Source::Configuration, None) => "configured",
            (Source::Configuration, Some(_)) => "removed",
            (Source::Store, None) => "active",
            (Source::Store, Some(_)) => "revoked",
        };
        table.add_row([
            name.clone(),
            format!("{state}{}", if limits.admin { ", admin" } else { "" }),
            limits.models.as_ref().map_or("*".into(), |models| models.join(", ")),
            or_dash(limits.requests_per_minute),
            or_dash(limits.tokens_per_minute),
            or_dash(limits.budget),
            or_dash(spent.map(|usd| format!("${usd}"))),
            format!("${held}"),
        ]);
    }
    table.trim_fmt()
}

fn or_dash(limit: Option<impl ToString>) -> String {
    limit.map_or("-".into(), |limit| limit.to_string())
}
