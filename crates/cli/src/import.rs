//! `interlingua models import`.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, ensure};
use interlingua::config::Overlay;
use interlingua::pricing::{Import, import};
use interlingua::registry::Registry;

use crate::setup::read_input;

/// How many of the models that were skipped for one reason are named.
const EXAMPLES: usize = 3;

#[derive(clap::Args)]
pub struct Args {
    /// A data file of the genai-prices project, in JSON, or `-` for standard input
    file: PathBuf,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let name = args.file.display();
    let Import { prices, unchanged, skipped } = import(&read_input(Some(&args.file))?, &Registry::builtin())
        .with_context(|| format!("{name} is not a genai-prices data file"))?;
    let mut by_reason: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    skipped.iter().for_each(|(model, reason)| by_reason.entry(reason).or_default().push(model));
    for (reason, models) in by_reason {
        let (count, examples) = (models.len(), &models[..models.len().min(EXAMPLES)]);
        writeln!(io::stderr(), "Skipped {count}, such as {examples:?}: {}", reason.escape_debug())?;
    }
    let count = prices.names().len();
    ensure!(count + unchanged > 0, "{name} prices no model of a known provider, so nothing was changed");
    let overlay = Overlay::of_user().context("this user has no data folder; set HOME")?;
    let path = overlay.prices_path();
    overlay.write_prices(&prices).with_context(|| format!("cannot write {}", path.display()))?;
    let counts = format!("New or changed prices: {count}. Already built in: {unchanged}.");
    Ok(writeln!(io::stdout(), "{counts}\nWrote {}. Restart a running gateway to use it.", path.display())?)
}
