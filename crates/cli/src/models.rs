//! `interlingua models`.

use std::io::{self, Write};

use anyhow::ensure;
use comfy_table::{CellAlignment, Table, presets};
use interlingua::routing::Target;
use interlingua::{Config, Offer};
use interlingua_core::model::Tier;
use interlingua_core::pricing::{Price, Rate};
use serde::Serialize;
use serde_json::{Value, json};

use crate::import;
use crate::setup::ConfigArg;

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    /// A model, route or provider/model to show in full, or part of a name to list
    name: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    config: ConfigArg,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Refresh the prices from a genai-prices data file
    Import(import::Args),
}

#[derive(Serialize)]
struct Row {
    id: String,
    targets: Vec<String>,
    /// Whether a provider behind it has its key.
    usable: bool,
    max_input_tokens: Option<u64>,
    max_output_tokens: Option<u64>,
    /// The first target's standard rates for a short input, in USD per million tokens.
    input_price: Option<Rate>,
    output_price: Option<Rate>,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    if let Some(Action::Import(args)) = &args.action {
        return import::run(args);
    }
    // Without its keys a file cannot be loaded for use, but it can still be described.
    let config = args.config.load().or_else(|_| args.config.load_offline())?;
    let name = args.name.as_deref().unwrap_or_default();
    let mut offers = config.offers();
    offers.retain(|offer| offer.id.to_lowercase().contains(&name.to_lowercase()));
    let is_whole_name = offers.is_empty() || offers.iter().any(|offer| offer.id == name);
    let mut out = io::stdout().lock();
    if let Some(offer) = config.offer(name).ok().filter(|_| is_whole_name) {
        let facts = facts(&config, &offer);
        return Ok(if args.json { writeln!(out, "{facts:#}") } else { write_facts("", &facts, &mut out) }?);
    }
    ensure!(
        !offers.is_empty(),
        "no model or route has `{name}` in its name; list them with `interlingua models`"
    );
    let rows: Vec<_> = offers.iter().map(|offer| row(&config, offer)).collect();
    let text = if args.json { serde_json::to_string_pretty(&rows)? } else { table(&rows).trim_fmt() };
    Ok(writeln!(out, "{text}")?)
}

fn price<'a>(config: &'a Config, target: &Target) -> Option<&'a Price> {
    Some(config.registry.price(&target.model, target.protocol, target.provider.preset.as_deref())?)
}

fn row(config: &Config, offer: &Offer) -> Row {
    let price = offer.targets.first().and_then(|target| price(config, target));
    let card = price.and_then(|price| price.cards(Tier::Standard, jiff::Timestamp::now()).first());
    Row {
        id: offer.id.clone(),
        targets: offer.targets.iter().map(Target::to_string).collect(),
        usable: offer.is_usable(),
        max_input_tokens: offer.max_input_tokens(),
        max_output_tokens: offer.max_output_tokens(),
        input_price: card.map(|card| card.input),
        output_price: card.map(|card| card.output),
    }
}

fn table(rows: &[Row]) -> Table {
    fn known(value: Option<impl ToString>) -> String {
        value.map_or_else(|| "?".into(), |value| value.to_string())
    }
    let mut table = Table::new();
    table.load_style(presets::NOTHING);
    table.set_header(["MODEL", "SERVED BY", "KEY", "INPUT", "OUTPUT", "$/M IN", "$/M OUT"]);
    for row in rows {
        let own_name = format!("/{}", row.id);
        let targets = row.targets.iter().map(|target| target.strip_suffix(&own_name).unwrap_or(target));
        table.add_row([
            row.id.clone(),
            targets.collect::<Vec<_>>().join(", "),
            if row.usable { "yes" } else { "no" }.into(),
            known(row.max_input_tokens),
            known(row.max_output_tokens),
            known(row.input_price),
            known(row.output_price),
        ]);
    }
    table.column_iter_mut().skip(3).for_each(|column| column.set_cell_alignment(CellAlignment::Right));
    table
}

fn facts(config: &Config, offer: &Offer) -> Value {
    let target = |target: &Target| {
        json!({
            "target": target.to_string(),
            "protocol": target.protocol,
            "missing_key": target.provider.missing_key,
            "model": config.registry.model(&target.model),
            "finding": config.registry.finding(target.provider.base_url(), &target.model, target.protocol),
            "price": price(config, target),
            "capabilities": *target.capabilities,
        })
    };
    json!({"id": offer.id, "targets": offer.targets.iter().map(target).collect::<Vec<_>>()})
}

/// Writes a line for each fact that says something.
fn write_facts(name: &str, value: &Value, out: &mut impl Write) -> io::Result<()> {
    match value {
        Value::Null | Value::Bool(false) => Ok(()),
        Value::Object(members) => members.iter().try_for_each(|(key, member)| {
            let is_heading = ["", "targets", "model", "capabilities"].contains(&name);
            write_facts(&if is_heading { key.clone() } else { format!("{name}.{key}") }, member, out)
        }),
        Value::Array(targets) if name == "targets" => targets.iter().try_for_each(|target| {
            writeln!(out)?;
            write_facts(name, target, out)
        }),
        Value::Array(items) if items.iter().all(Value::is_object) => items
            .iter()
            .enumerate()
            .try_for_each(|(index, item)| write_facts(&format!("{name}[{index}]"), item, out)),
        Value::String(text) => writeln!(out, "{name:<36} {text}"),
        other => writeln!(out, "{name:<36} {other}"),
    }
}
