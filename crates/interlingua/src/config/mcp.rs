//! The `[mcp.NAME]` tables.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderValue, Uri};
use serde::Deserialize;
use toml::Spanned;

use super::{Env, Fault, Provider, provider, seconds};
use crate::tools::DEFAULT_TIMEOUT;

/// What any program needs to start, on Unix and then on Windows.
const BASIC_VARIABLES: [&str; 14] = [
    "PATH",
    "HOME",
    "USER",
    "LANG",
    "LC_ALL",
    "TZ",
    "TMPDIR",
    "SYSTEMROOT",
    "PATHEXT",
    "USERPROFILE",
    "APPDATA",
    "LOCALAPPDATA",
    "TEMP",
    "TMP",
];

/// A server whose tools a run may offer.
#[derive(Debug, PartialEq)]
pub struct McpServer {
    pub(crate) address: Address,
    /// The names of the tools that have no side effects, with `*` as a wildcard.
    pub read_only: Vec<String>,
    /// Whether the server's `readOnlyHint` is believed.
    pub trust_hints: bool,
    /// For each tool, the arguments from which its idempotency key is derived.
    pub keyed_by: BTreeMap<String, Vec<String>>,
    /// How long the server may take to start, and a call to end.
    pub timeout: Duration,
}

#[derive(PartialEq)]
pub(crate) enum Address {
    Command { program: String, arguments: Vec<String>, env: BTreeMap<String, String> },
    Url { url: String, headers: HeaderMap },
}

/// Any part of an address may be a secret.
impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if matches!(self, Self::Url { .. }) { "Url" } else { "Command" })
    }
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Entry {
    command: Vec<String>,
    env: BTreeMap<String, String>,
    pass_env: Vec<Spanned<String>>,
    url: Option<Spanned<String>>,
    api_key_env: Option<Spanned<String>>,
    headers: BTreeMap<Spanned<String>, String>,
    read_only: Vec<String>,
    trust_hints: bool,
    keyed_by: BTreeMap<String, Vec<String>>,
    #[serde(deserialize_with = "seconds")]
    timeout: Duration,
}

impl Default for Entry {
    fn default() -> Self {
        let (command, env, pass_env, url, api_key_env, headers, read_only, trust_hints, keyed_by) =
            Default::default();
        let timeout = DEFAULT_TIMEOUT;
        Self { command, env, pass_env, url, api_key_env, headers, read_only, trust_hints, keyed_by, timeout }
    }
}

pub(super) fn all(
    entries: BTreeMap<Spanned<String>, Entry>,
    providers: &BTreeMap<String, Arc<Provider>>,
    env: Env<'_>,
) -> Result<BTreeMap<String, Arc<McpServer>>, Fault> {
    let secret = |variable: &Spanned<String>| {
        let value = env(variable.get_ref()).ok_or_else(|| Fault::at(variable, "this variable is not set"))?;
        if providers.values().any(|provider| provider.secret() == Some(&value)) {
            return Err(Fault::at(variable, "this holds a provider's key; give the server one of its own"));
        }
        Ok(value)
    };
    let check = |(name, entry): (Spanned<String>, Entry)| {
        let is_local = !entry.env.is_empty() || !entry.pass_env.is_empty();
        let is_remote = !entry.headers.is_empty() || entry.api_key_env.is_some();
        let address = match (entry.command.split_first(), &entry.url) {
            (Some((program, arguments)), None) if !is_remote => {
                let basic = BASIC_VARIABLES.iter().filter_map(|name| Some((name.to_string(), env(name)?)));
                let mut env: BTreeMap<_, _> = basic.chain(entry.env).collect();
                for variable in &entry.pass_env {
                    env.insert(variable.get_ref().clone(), secret(variable)?);
                }
                Address::Command { program: program.clone(), arguments: arguments.into(), env }
            }
            (None, Some(url)) if !is_local => {
                let uri = url.get_ref().parse::<Uri>().ok();
                if !uri.is_some_and(|uri| matches!(uri.scheme_str(), Some("http" | "https"))) {
                    return Err(Fault::at(url, "`url` must look like \"https://example.com/mcp\""));
                }
                let mut headers = provider::headers(&entry.headers)?;
                if let Some(variable) = &entry.api_key_env {
                    let bearer = HeaderValue::try_from(format!("Bearer {}", secret(variable)?));
                    let mut bearer =
                        bearer.map_err(|_| Fault::at(variable, "a header cannot carry this key"))?;
                    bearer.set_sensitive(true);
                    headers.insert(AUTHORIZATION, bearer);
                }
                Address::Url { url: url.get_ref().clone(), headers }
            }
            _ => {
                let message = "give either `command`, with any `env` and `pass_env`, or `url`, with any \
                               `api_key_env` and `headers`";
                return Err(Fault::at(&name, message));
            }
        };
        let Entry { read_only, trust_hints, keyed_by, timeout, .. } = entry;
        Ok((name.into_inner(), Arc::new(McpServer { address, read_only, trust_hints, keyed_by, timeout })))
    };
    entries.into_iter().map(check).collect()
}
