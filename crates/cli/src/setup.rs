//! What the commands share: the configuration, and a file or standard input.

use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::Context;
use bytes::Bytes;
use interlingua::Config;

const DEFAULT_FILE: &str = "interlingua.toml";

#[derive(clap::Args)]
pub struct ConfigArg {
    /// The configuration [default: interlingua.toml, if there is one]
    #[arg(long, value_name = "FILE", global = true)]
    config: Option<PathBuf>,
}

impl ConfigArg {
    pub fn path(&self) -> Option<&Path> {
        self.config.as_deref().or(Some(Path::new(DEFAULT_FILE)).filter(|default| default.exists()))
    }

    /// The configuration with its keys, for a command that calls upstreams.
    pub fn load(&self) -> anyhow::Result<Config> {
        Ok(self.path().map_or_else(Config::from_env, Config::load)?)
    }

    /// The configuration for a command that calls nothing, and so should work where no key is set.
    pub fn load_offline(&self) -> anyhow::Result<Config> {
        Ok(self.path().map_or_else(Config::from_env, Config::load_without_keys)?)
    }
}

/// The bytes of `file`, or of standard input if that is absent or `-`.
pub fn read_input(file: Option<&Path>) -> anyhow::Result<Bytes> {
    if let Some(file) = file.filter(|file| *file != Path::new("-")) {
        return Ok(std::fs::read(file).with_context(|| format!("cannot read {}", file.display()))?.into());
    }
    let mut bytes = Vec::new();
    std::io::stdin().read_to_end(&mut bytes).context("cannot read standard input")?;
    Ok(bytes.into())
}
