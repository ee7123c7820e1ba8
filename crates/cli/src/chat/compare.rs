//! One prompt to several models at once.

use std::io::{self, Write};
use std::time::Instant;

use anyhow::ensure;
use comfy_table::{CellAlignment, Table, presets};
use futures_util::future::join_all;
use interlingua::{Client, Conversation, Error, Event, NoteKind, Reply, Usage};
use serde::Serialize;

use super::screen::{dollars, inert, remark};
use crate::usage::duration;

/// What became of the prompt at one model. It has either a reply or an error.
#[derive(Default, Serialize)]
struct Trial<'a> {
    model: &'a str,
    first_token_ms: Option<f64>,
    latency_ms: f64,
    reply: Option<Reply>,
    error: Option<Error>,
}

pub async fn run(
    client: &Client,
    prompt: &Conversation,
    models: &[String],
    json: bool,
) -> anyhow::Result<()> {
    let trials = tokio::select! {
        trials = join_all(models.iter().map(|model| ask(client, prompt.clone(), model))) => trials,
        _ = tokio::signal::ctrl_c() => anyhow::bail!("the answers were stopped"),
    };
    if json {
        writeln!(io::stdout(), "{}", without_controls(&serde_json::to_string_pretty(&trials)?))?;
    } else {
        trials.iter().try_for_each(show)?;
        writeln!(io::stdout(), "{}", table(&trials).trim_fmt())?;
    }
    let failed = trials.iter().filter(|trial| trial.error.is_some()).count();
    ensure!(failed == 0, "{failed} of {} gave no answer", trials.len());
    Ok(())
}

async fn ask<'a>(client: &Client, mut conversation: Conversation, model: &'a str) -> Trial<'a> {
    let (mut trial, began) = (Trial { model, ..Trial::default() }, Instant::now());
    let mut events = client.stream(conversation.model(model));
    while let Some(event) = events.next().await {
        trial.latency_ms = began.elapsed().as_micros() as f64 / 1000.0;
        match event {
            Event::Completed(reply) => trial.reply = Some(*reply),
            Event::Error(error) => trial.error = Some(error),
            Event::Usage { .. } => {}
            _ => _ = trial.first_token_ms.get_or_insert(trial.latency_ms),
        }
    }
    trial
}

/// JSON escapes only the ASCII controls below a space, and some terminals obey the others.
fn without_controls(json: &str) -> String {
    let is_raw = |character: char| character.is_control() && character != '\n';
    json.chars()
        .map(|one| if is_raw(one) { format!("\\u{:04x}", u32::from(one)) } else { one.into() })
        .collect()
}

fn show(trial: &Trial<'_>) -> io::Result<()> {
    let mut out = io::stdout();
    writeln!(out, "== {} ==", inert(trial.model))?;
    if let Some(error) = &trial.error {
        writeln!(out, "error: {}", inert(&error.message))?;
    }
    if let Some(reply) = &trial.reply {
        if !reply.reasoning.is_empty() {
            remark(reply.reasoning.trim_end())?;
        }
        writeln!(out, "{}", inert(reply.text.trim_end()))?;
        let lost = reply.notes.iter().filter(|note| note.kind != NoteKind::Changed).map(ToString::to_string);
        lost.chain(reply.ending.shortfall().map(Into::into))
            .try_for_each(|note| remark(&format!("note: {note}")))?;
    }
    writeln!(out)
}

fn table(trials: &[Trial<'_>]) -> Table {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header([
        "Model",
        "First token",
        "Latency",
        "Input",
        "Output",
        "Cost",
    ]);
    for trial in trials {
        let usage = trial.reply.as_ref().and_then(|reply| reply.usage.as_ref());
        let tokens =
            |count: fn(&Usage) -> u64| usage.map_or_else(|| "-".into(), |usage| count(usage).to_string());
        let (name, cost) = match (&trial.reply, &trial.error) {
            (Some(reply), _) => (reply.target.clone(), reply.cost),
            (None, error) => {
                (format!("{} (failed)", trial.model), error.as_ref().and_then(|one| one.receipt.cost))
            }
        };
        table.add_row([
            inert(&name),
            duration(trial.first_token_ms),
            duration(Some(trial.latency_ms)),
            tokens(Usage::total_input),
            tokens(Usage::total_output),
            dollars(cost),
        ]);
    }
    table.column_iter_mut().skip(1).for_each(|column| column.set_cell_alignment(CellAlignment::Right));
    table
}
