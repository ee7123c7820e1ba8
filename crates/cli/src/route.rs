//! `interlingua route`.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, ensure};
use comfy_table::{Table, presets};
use interlingua::routing::{Considered, Explanation, Start};
use interlingua::{Call, Config, Protocol};

use crate::setup::{ConfigArg, read_input};

#[derive(clap::Args)]
pub struct Args {
    /// The request's protocol: chat, responses, messages, generate-content or interactions
    #[arg(long, value_name = "PROTOCOL", default_value = "chat")]
    from: Protocol,
    /// The route or model to ask for [default: the request's own]
    #[arg(long)]
    model: Option<String>,
    /// The name of the key that sends the request, for rules that depend on it
    #[arg(long, value_name = "NAME")]
    key: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    config: ConfigArg,
    /// The request's body [default: standard input]
    file: Option<PathBuf>,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let mut call = Call::decode(args.from, read_input(args.file.as_deref())?)
        .with_context(|| format!("this is no {} request, the protocol that --from names", args.from))?;
    if let Some(model) = &args.model {
        call.request.model.clone_from(model);
    }
    ensure!(!call.request.model.is_empty(), "the request names no model; give one with --model");
    interlingua_core::state::open(&mut call.request);
    let config = match args.config.path() {
        Some(path) => Config::load_without_keys(path)?,
        None => Config::parse("", &|variable| Some(variable.to_owned()))?,
    };
    let explanation = Explanation::new(&config, &call, args.key.as_deref(), Start::now())?;
    let text = if args.json { serde_json::to_string_pretty(&explanation)? } else { describe(&explanation) };
    writeln!(io::stdout(), "{text}")?;
    ensure!(explanation.choice.is_some(), "no target can take this request");
    Ok(())
}

fn describe(explanation: &Explanation) -> String {
    let Explanation { strategy, rule, input_tokens, output_tokens, choice, notes, others } = explanation;
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(["TARGET", "ENDPOINT", "USD", "VERDICT"]);
    for Considered { target, protocol, expected_cost, message, .. } in choice.iter().chain(others) {
        let cost = expected_cost.map_or("unknown".into(), |cost| cost.round_dp(6).to_string());
        table.add_row([target, protocol.name(), &cost, message.as_deref().unwrap_or("chosen")]);
    }
    let rule = rule.map(|rule| format!("Rule {rule} applies. ")).unwrap_or_default();
    let mut lines = vec![
        table.trim_fmt(),
        format!(
            "\n{rule}The strategy is `{}`. Costs are for about {input_tokens} tokens in and {output_tokens} out.",
            strategy.name()
        ),
    ];
    lines.extend(notes.iter().map(ToString::to_string));
    lines.join("\n").replace(|letter: char| letter.is_control() && letter != '\n', "\u{fffd}")
}
