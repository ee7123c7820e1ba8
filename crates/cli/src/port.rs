//! `interlingua port`.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::ensure;
use interlingua::Protocol;
use interlingua_port::{Options, Report, Status, Subject};

use crate::setup::ConfigArg;

#[derive(clap::Args)]
pub struct Args {
    /// A Python, TypeScript or JavaScript file, or a folder of them
    path: PathBuf,
    /// responses or chat
    #[arg(long, value_name = "PROTOCOL")]
    to: Protocol,
    /// The model to move to
    #[arg(long, default_value = "gpt-6.1-sol")]
    model: String,
    /// Print a patch, for `git apply` or `patch -p1`
    #[arg(long, conflicts_with = "json")]
    diff: bool,
    /// Print the findings as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    config: ConfigArg,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    ensure!(args.to.vendor() == "openai", "code is ported to responses or chat, not to {}", args.to);
    let config = args.config.load_offline()?;
    let model = args.model.strip_prefix("openai/").unwrap_or(&args.model);
    let options = Options { to: args.to, model, registry: &config.registry, time: jiff::Timestamp::now() };
    // `git apply` refuses absolute paths.
    let here = std::env::current_dir()?;
    let within = args.path.strip_prefix(here).map(|path| PathBuf::from(".").join(path));
    let report = interlingua_port::port(within.as_ref().unwrap_or(&args.path), &options);

    let colour = anstream::AutoStream::choice(&io::stdout()) != anstream::ColorChoice::Never;
    let mut out = io::BufWriter::new(io::stdout().lock());
    if args.json {
        writeln!(out, "{}", serde_json::to_string_pretty(&report)?)?;
    } else if args.diff {
        report.files.iter().try_for_each(|file| out.write_all(file.diff().as_bytes()))?;
    } else {
        for file in &report.files {
            file.findings
                .iter()
                .try_for_each(|finding| writeln!(out, "{}\n", file.render(finding, colour)))?;
        }
    }
    out.flush()?;
    writeln!(io::stderr(), "{}", summary(&report))?;
    ensure!(report.errors.is_empty(), "not ported:\n  {}", report.errors.join("\n  "));
    Ok(())
}

fn summary(report: &Report) -> String {
    let findings = || report.files.iter().flat_map(|file| &file.findings);
    let calls = || findings().filter(|finding| finding.subject == Subject::Call);
    format!(
        "files read: {}; calls found: {}; calls rewritten: {}; places left to port or check: {}",
        report.read,
        calls().count(),
        calls().filter(|call| call.status == Status::Rewritten).count(),
        findings().filter(|finding| finding.status == Status::Manual).count(),
    )
}
