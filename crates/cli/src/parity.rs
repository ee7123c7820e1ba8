//! `interlingua parity`.

use std::io::{self, Write};

use anyhow::Context;
use comfy_table::{CellAlignment, Table, presets};
use interlingua::Protocol;
use interlingua_core::parity::{self, Form, Peer, Row};
use serde::Serialize;
use serde_json::{Value, json};

use crate::setup::ConfigArg;

const PREFACE: &str = "\
# Parity

How each protocol says the same thing. The codecs wrote every entry: a sample was encoded with the feature and without
it, and the entry is the difference. Words in capitals stand for your own values, and a code in brackets is the
[note](compatibility.md#note-codes) that translation gives. A model may take less than its protocol does, which
[`translate --explain`](porting.md) shows for your own request. `reasoning_content` is a field of other vendors' Chat
Completions servers, not of OpenAI's.

`interlingua parity --markdown > docs/parity.md` writes this page.
";

#[derive(clap::Args)]
pub struct Args {
    /// Show only this protocol, with that of --to
    #[arg(long, value_name = "PROTOCOL", requires = "to")]
    from: Option<Protocol>,
    /// Show only this protocol, after that of --from
    #[arg(long, value_name = "PROTOCOL")]
    to: Option<Protocol>,
    /// Show the other vendors' nearest models. With --to, those of its vendor, and the fields too
    #[arg(long)]
    model: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Print the fields as a Markdown page
    #[arg(long, conflicts_with_all = ["json", "model"])]
    markdown: bool,
    #[command(flatten)]
    config: ConfigArg,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let chosen: Vec<_> = args.from.into_iter().chain(args.to).collect();
    let protocols = if chosen.is_empty() { &Protocol::ALL[..] } else { &chosen };
    let peers = args.model.as_deref().map(|model| peers(args, model)).transpose()?.unwrap_or_default();
    let mut rows = if peers.is_empty() || args.to.is_some() { parity::rows().to_vec() } else { Vec::new() };
    rows.iter_mut().for_each(|row| row.forms.retain(|protocol, _| protocols.contains(protocol)));
    let text = if args.json {
        format!("{:#}", json!({"fields": rows, "models": peers}))
    } else if args.markdown {
        markdown(&rows, protocols)
    } else {
        let parts =
            [(!rows.is_empty()).then(|| plain(&rows, protocols)), (!peers.is_empty()).then(|| table(&peers))];
        parts.into_iter().flatten().collect::<Vec<_>>().join("\n\n")
    };
    Ok(writeln!(io::stdout(), "{text}")?)
}

fn peers(args: &Args, name: &str) -> anyhow::Result<Vec<Peer>> {
    let registry = args.config.load_offline()?.registry;
    let model = registry.model(name).or_else(|| registry.model(name.split_once('/')?.1));
    let model =
        model.with_context(|| format!("the registry has no model `{name}`; see `interlingua models`"))?;
    let mut peers = parity::nearest(&registry, model, jiff::Timestamp::now());
    peers.retain(|peer| peer.model == model.id || args.to.is_none_or(|to| to.vendor() == peer.vendor));
    Ok(peers)
}

fn by_topic(rows: &[Row]) -> impl Iterator<Item = (&str, &[Row])> {
    rows.chunk_by(|a, b| a.topic == b.topic).map(|rows| (rows[0].topic, rows))
}

/// The lines of one entry, with `code` applied to each field.
fn lines(form: &Form, code: impl Fn(&str) -> String) -> Vec<String> {
    let mut lines: Vec<_> = form.parts.iter().map(|part| code(part)).collect();
    lines.extend(lines.is_empty().then(|| "no field".into()));
    lines.extend((!form.notes.is_empty()).then(|| format!("[{}]", form.notes.join(", "))));
    lines
}

fn plain(rows: &[Row], protocols: &[Protocol]) -> String {
    let mut text = String::new();
    for (topic, rows) in by_topic(rows) {
        text += &format!("\n{}\n", topic.to_uppercase());
        for row in rows {
            text += &format!("  {}\n", row.feature);
            for protocol in protocols {
                let lines = lines(&row.forms[protocol], str::to_owned);
                text += &format!("    {:<18}{}\n", protocol.name(), lines.join(&format!("\n{:22}", "")));
            }
        }
    }
    text.trim().into()
}

fn markdown(rows: &[Row], protocols: &[Protocol]) -> String {
    let mut text = PREFACE.to_owned();
    for (topic, rows) in by_topic(rows) {
        text += &format!("\n## {topic}\n\n| Feature | Protocol | Form |\n|---|---|---|\n");
        for row in rows {
            for (index, protocol) in protocols.iter().enumerate() {
                let form = lines(&row.forms[protocol], |part| format!("`{part}`")).join("<br>");
                text += &format!("| {} | {protocol} | {form} |\n", if index == 0 { row.feature } else { "" });
            }
        }
    }
    text.trim_end().into()
}

fn table(peers: &[Peer]) -> String {
    fn cell(value: impl Serialize) -> String {
        match json!(value) {
            Value::Null => "?".into(),
            Value::String(text) => text,
            other => other.to_string(),
        }
    }
    let mut table = Table::new();
    table.load_style(presets::NOTHING);
    table.set_header([
        "MODEL",
        "VENDOR",
        "TIER",
        "EFFORT",
        "INPUT",
        "OUTPUT",
        "$/M IN",
        "$/M CACHED",
        "$/M OUT",
        "DEARER ABOVE",
    ]);
    for peer in peers {
        table.add_row([
            cell(&peer.model),
            cell(&peer.vendor),
            cell(peer.class),
            cell(peer.default_effort),
            cell(peer.max_input_tokens),
            cell(peer.max_output_tokens),
            cell(peer.input_price),
            cell(peer.cache_read_price),
            cell(peer.output_price),
            peer.long_context_above.map(cell).unwrap_or_default(),
        ]);
    }
    table.column_iter_mut().skip(4).for_each(|column| column.set_cell_alignment(CellAlignment::Right));
    table.trim_fmt()
}
