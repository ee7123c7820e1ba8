//! The configuration, checked once so that nothing later has to doubt it.

mod error;
mod mcp;
mod overlay;
mod provider;
mod timeouts;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;

use interlingua_core::notes::LossPolicy;
use interlingua_core::registry::Registry;
use serde::Deserialize;
use toml::Spanned;

pub use self::error::ConfigError;
pub(crate) use self::error::Fault;
#[cfg(feature = "mcp")]
pub(crate) use self::mcp::Address;
pub use self::mcp::McpServer;
pub use self::overlay::Overlay;
pub use self::provider::Provider;
pub use self::timeouts::Timeouts;
pub(crate) use self::timeouts::seconds;
use crate::keys::{self, Declared};
use crate::routing::{Retries, RouteEntry, Routes};

const DEFAULT_LISTEN: SocketAddr = SocketAddr::new(std::net::IpAddr::V4(std::net::Ipv4Addr::LOCALHOST), 4545);
const DEFAULT_MAX_BODY_MB: usize = 64;

/// Looks up an environment variable.
pub type Env<'a> = &'a dyn Fn(&str) -> Option<String>;

/// The providers, routes, models and limits that a client works with.
#[derive(Debug)]
pub struct Config {
    /// Where the gateway listens.
    pub listen: SocketAddr,
    /// Where the store is, if not in the user's data folder.
    pub store: Option<String>,
    /// Which notes keep a request from being sent, unless it has a policy of its own.
    pub loss: LossPolicy,
    /// The largest request body in bytes, after decompression.
    pub max_body: usize,
    /// How long to wait for an upstream.
    pub timeouts: Timeouts,
    /// How often to try again.
    pub retries: Retries,
    /// What is known of each model, with the configured overrides.
    pub registry: Registry,
    /// The upstreams, by name.
    pub providers: BTreeMap<String, Arc<Provider>>,
    /// The names that stand for several targets.
    pub routes: Routes,
    /// The gateway's keys that the file declares.
    pub keys: Vec<Declared>,
    /// The servers whose tools a run may offer, by name.
    pub mcp: BTreeMap<String, Arc<McpServer>>,
}

/// The file as it is written.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    listen: Option<Spanned<String>>,
    store: Option<String>,
    loss: LossPolicy,
    max_body_mb: Option<std::num::NonZeroU16>,
    timeouts: Timeouts,
    retries: Retries,
    providers: BTreeMap<Spanned<String>, provider::Entry>,
    models: BTreeMap<Spanned<String>, toml::Table>,
    routes: BTreeMap<Spanned<String>, RouteEntry>,
    keys: BTreeMap<Spanned<String>, keys::Entry>,
    mcp: BTreeMap<Spanned<String>, mcp::Entry>,
}

impl Config {
    /// The configuration without a file: each vendor whose usual key variable is set.
    pub fn from_env() -> Result<Self, ConfigError> {
        Self::parse("", &process_env)?.with_overlay()
    }

    /// Reads a file, with keys from this process's environment.
    pub fn load(path: &Path) -> Result<Self, ConfigError> {
        Self::read(path, &process_env)
    }

    /// Reads a file for offline work, as if every key were set.
    pub fn load_without_keys(path: &Path) -> Result<Self, ConfigError> {
        Self::read(path, &|name| process_env(name).or_else(|| Some(name.to_owned())))
    }

    fn read(path: &Path, env: Env<'_>) -> Result<Self, ConfigError> {
        let text = std::fs::read_to_string(path).map_err(|error| ConfigError::unreadable(path, &error))?;
        Self::parse(&text, env).map_err(|error| error.in_file(path))?.with_overlay()
    }

    fn with_overlay(self) -> Result<Self, ConfigError> {
        let Some(overlay) = Overlay::of_user() else { return Ok(self) };
        Ok(Self { registry: overlay.over(self.registry)?, ..self })
    }

    /// Reads the text of a file, with keys from `env`.
    pub fn parse(text: &str, env: Env<'_>) -> Result<Self, ConfigError> {
        let file = toml::from_str(text).map_err(Fault::from);
        file.and_then(|file| Self::check(file, text, env)).map_err(|fault| fault.locate(text))
    }

    /// The preset whose limits apply to a provider, which may itself be just a preset's name. `None` if
    /// there is no such provider.
    pub fn preset_of(&self, provider: &str) -> Option<Option<&str>> {
        let configured = self.providers.get(provider).map(|provider| provider.preset.as_deref());
        configured.or_else(|| self.registry.preset(provider).map(|preset| Some(preset.name.as_str())))
    }

    fn check(file: File, text: &str, env: Env<'_>) -> Result<Self, Fault> {
        let registry = registry(file.models, text)?;
        let providers = provider::all(file.providers, &registry, env)?;
        Ok(Self {
            listen: file.listen.map_or(Ok(DEFAULT_LISTEN), |listen| address(&listen))?,
            store: file.store,
            loss: file.loss,
            max_body: file.max_body_mb.map_or(DEFAULT_MAX_BODY_MB, |size| size.get().into()) << 20,
            timeouts: file.timeouts,
            retries: file.retries,
            keys: Declared::check(file.keys, env)?,
            routes: Routes::check(file.routes, &providers, &registry)?,
            mcp: mcp::all(file.mcp, &providers, env)?,
            registry,
            providers,
        })
    }
}

/// A variable that is empty counts as unset. White space around a pasted key is no part of it.
fn process_env(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

fn address(listen: &Spanned<String>) -> Result<SocketAddr, Fault> {
    listen.get_ref().replacen("localhost:", "127.0.0.1:", 1).parse().map_err(|_| {
        Fault::at(listen, "`listen` must be an IP address and a port, such as \"127.0.0.1:4545\"")
    })
}

fn registry(models: BTreeMap<Spanned<String>, toml::Table>, text: &str) -> Result<Registry, Fault> {
    if models.is_empty() {
        return Ok(Registry::builtin());
    }
    let overrides = models.iter().map(|(name, table)| (name.get_ref().clone(), table.clone())).collect();
    Registry::builtin().with_overrides(overrides).map_err(|invalid| {
        let table = models.keys().find(|name| *name.get_ref() == invalid.model).map_or(0..0, Spanned::span);
        let key = text[table.end..].find(&invalid.key).filter(|_| !invalid.key.is_empty());
        Fault::new(key.map_or(table.start, |offset| table.end + offset), invalid.to_string())
    })
}
