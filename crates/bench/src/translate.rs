//! `interlingua translate`, from the start of its process to its end.

use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use serde::de::IgnoredAny;
use tempfile::TempDir;

use crate::client::{Template, excerpt};
use crate::protocol::Pair;
use crate::workload::Load;

/// Milliseconds of CPU, for each run.
pub fn measure(binary: &Path, pair: Pair, load: Load, runs: usize) -> Result<Vec<f64>> {
    let (folder, model) = (TempDir::new()?, pair.upstream.model());
    let template = Template::new(pair.client, model, load, 1, 0)?;
    let (serial, body) = template.fill();
    std::fs::write(folder.path().join("request.json"), body)?;
    let mut command = Command::new(binary);
    command.args(["translate", "--from", pair.client.name(), "--to", pair.upstream.name(), "--model", model]);
    command.arg("request.json").env_clear().env("HOME", folder.path()).current_dir(&folder);
    let run = |_| {
        let before = cpu_of_children()?;
        let output = command.output()?;
        let spent = cpu_of_children()? - before;
        ensure!(output.status.success(), "translate failed: {}", excerpt(&output.stderr));
        serde_json::from_slice::<IgnoredAny>(&output.stdout)?;
        ensure!(template.content.check(&output.stdout)? == serial, "the output is not this request's");
        Ok(spent)
    };
    (0..runs).map(run).collect()
}

fn cpu_of_children() -> Result<f64> {
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN)?;
    Ok((usage.user_time() + usage.system_time()).num_microseconds() as f64 / 1e3)
}
