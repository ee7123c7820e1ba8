//! Upstreams: the only addresses that are ever connected to.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use http::{HeaderMap, HeaderName, HeaderValue, Uri};
use interlingua_core::Protocol;
use interlingua_core::registry::{Preset, Registry};
use serde::Deserialize;
use toml::Spanned;

use super::{Env, Fault};

/// One account at one upstream.
pub struct Provider {
    /// What stands before the slash in `provider/model`.
    pub name: String,
    /// The registry preset whose limits apply.
    pub preset: Option<String>,
    /// In order of preference.
    pub protocols: Vec<Protocol>,
    /// For a vendor that has no entry and no key: the variable that would make it usable.
    pub missing_key: Option<String>,
    /// Names the account without revealing its key. Providers with one host and key share it.
    pub account: Arc<str>,
    /// The vendor may retain exchanges that were translated for it.
    pub store: bool,
    /// Stored conversations continue on the vendor's own copy, in place of being sent whole.
    pub server_state: bool,
    /// Beta flags that this upstream refuses.
    pub deny_betas: Vec<String>,
    base_url: String,
    key: Option<String>,
    headers: HeaderMap,
}

/// A `[providers.NAME]` table.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Entry {
    preset: Option<Spanned<String>>,
    protocol: Option<Spanned<toml::Value>>,
    base_url: Option<Spanned<String>>,
    api_key_env: Option<Spanned<String>>,
    headers: BTreeMap<Spanned<String>, String>,
    store: bool,
    server_state: bool,
    deny_betas: Vec<String>,
}

/// The configured providers, and the three vendors, which need no entry.
pub(super) fn all(
    entries: BTreeMap<Spanned<String>, Entry>,
    registry: &Registry,
    env: Env<'_>,
) -> Result<BTreeMap<String, Arc<Provider>>, Fault> {
    let mut providers = BTreeMap::new();
    for (name, entry) in entries {
        let provider = Provider::check(&name, entry, registry, env)?;
        providers.insert(name.into_inner(), Arc::new(provider));
    }
    for vendor in Protocol::ALL.map(Protocol::vendor) {
        if !providers.contains_key(vendor) {
            let provider =
                Provider::check(&Spanned::new(0..0, vendor.into()), Entry::default(), registry, env)?;
            providers.insert(vendor.to_owned(), Arc::new(provider));
        }
    }
    Ok(providers)
}

impl Provider {
    fn check(name: &Spanned<String>, entry: Entry, registry: &Registry, env: Env<'_>) -> Result<Self, Fault> {
        if name.get_ref().is_empty() || name.get_ref().contains('/') {
            return Err(Fault::at(name, "a provider's name cannot be empty or hold `/`; rename it"));
        }
        let preset = preset(name, entry.preset.as_ref(), registry)?;
        let lacks = |what: &str| Fault::at(name, format!("provider `{name}` needs {what}, or a `preset`"));
        let protocols = match (&entry.protocol, preset) {
            (Some(protocols), _) => protocols_of(protocols)?,
            (None, Some(preset)) => preset.protocols.clone(),
            (None, None) => return Err(lacks("`protocol`, such as protocol = \"chat\"")),
        };
        let base_url = match (&entry.base_url, preset) {
            (Some(url), _) => base_url(url)?,
            (None, Some(preset)) => preset.base_url.trim_end_matches('/').to_owned(),
            (None, None) => return Err(lacks("`base_url`")),
        };
        // A vendor's key is not sent to another address just because that one has the vendor's limits.
        let owns_key = |preset: &&Preset| entry.base_url.is_none() || preset.name == *name.get_ref();
        let usual = preset.filter(owns_key).map_or(&[][..], |preset| &preset.key_env);
        let key = match &entry.api_key_env {
            Some(variable) => Some(env(variable.get_ref()).ok_or_else(|| {
                Fault::at(
                    variable,
                    "`api_key_env` must name an environment variable that is set; export the key in it",
                )
            })?),
            None => usual.iter().find_map(|variable| env(variable)),
        };
        if key.as_ref().is_some_and(|key| !key.bytes().all(|byte| byte.is_ascii_graphic())) {
            return Err(Fault::nowhere(format!(
                "the key of provider `{name}` holds a space or a symbol; copy it again"
            )));
        }
        let host = base_url.split('/').nth(2).unwrap_or_default();
        let account = blake3::derive_key("interlingua account", format!("{host} {key:?}").as_bytes());
        Ok(Self {
            name: name.get_ref().clone(),
            preset: preset.map(|preset| preset.name.clone()),
            protocols,
            missing_key: usual.first().filter(|_| key.is_none() && entry.base_url.is_none()).cloned(),
            account: blake3::Hash::from(account).to_hex()[..16].into(),
            store: entry.store,
            server_state: entry.server_state,
            deny_betas: entry.deny_betas,
            headers: headers(&entry.headers)?,
            base_url,
            key,
        })
    }

    /// As it was configured, with no slash at its end.
    pub fn base_url(&self) -> &str {
        &self.base_url
    }

    /// The address of `path`, which lies below the protocol's version segment.
    pub(crate) fn url(&self, protocol: Protocol, path: &str) -> String {
        let base_path = self.base_url.splitn(4, '/').nth(3).unwrap_or_default();
        let last = base_path.rsplit('/').next().unwrap_or_default().as_bytes();
        let is_versioned = matches!(last, [b'v', digit, ..] if digit.is_ascii_digit())
            || protocol.base_url_has_version() && !base_path.is_empty();
        if is_versioned {
            [&self.base_url, path].concat()
        } else {
            [&self.base_url, "/", protocol.codec().wire().version, path].concat()
        }
    }

    /// Adds the key and the configured headers.
    pub(crate) fn authorize(&self, protocol: Protocol, headers: &mut HeaderMap) {
        let (name, lead) = protocol.codec().wire().key_header;
        if let Some(mut value) =
            self.key.as_ref().and_then(|key| HeaderValue::try_from([lead, key].concat()).ok())
        {
            value.set_sensitive(true);
            headers.insert(name, value);
        }
        headers.extend(self.headers.iter().map(|(name, value)| (name.clone(), value.clone())));
    }

    /// The key, if it is long enough to be told from ordinary words in an error.
    pub(crate) fn secret(&self) -> Option<&str> {
        self.key.as_deref().filter(|key| key.len() >= 8)
    }
}

impl fmt::Debug for Provider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Provider")
            .field("name", &self.name)
            .field("base_url", &self.base_url)
            .finish_non_exhaustive()
    }
}

fn preset<'a>(
    name: &Spanned<String>,
    named: Option<&Spanned<String>>,
    registry: &'a Registry,
) -> Result<Option<&'a Preset>, Fault> {
    let Some(named) = named else { return Ok(registry.preset(name.get_ref())) };
    registry.preset(named.get_ref()).map(Some).ok_or_else(|| {
        let known: Vec<_> = registry.presets().map(|preset| preset.name.as_str()).collect();
        Fault::at(named, format!("`{named}` is not a preset; use one of {}", known.join(", ")))
    })
}

fn protocols_of(value: &Spanned<toml::Value>) -> Result<Vec<Protocol>, Fault> {
    let names = value.get_ref().as_array().map_or(std::slice::from_ref(value.get_ref()), |names| names);
    if names.is_empty() {
        return Err(Fault::at(value, "`protocol` is an empty list; name at least one"));
    }
    let parse = |name: &toml::Value| name.as_str().map_or_else(|| name.to_string().parse(), str::parse);
    names.iter().map(|name| parse(name).map_err(|message| Fault::at(value, message))).collect()
}

fn base_url(url: &Spanned<String>) -> Result<String, Fault> {
    let trimmed = url.get_ref().trim().trim_end_matches('/');
    let is_plain = trimmed.parse::<Uri>().is_ok_and(|uri| {
        matches!(uri.scheme_str(), Some("http" | "https")) && uri.host().is_some_and(|host| !host.is_empty())
    });
    if is_plain && !trimmed.contains(['?', '#', '@']) {
        return Ok(trimmed.to_owned());
    }
    Err(Fault::at(url, "`base_url` must start with http:// or https://, and hold no query, user or password"))
}

pub(super) fn headers(entries: &BTreeMap<Spanned<String>, String>) -> Result<HeaderMap, Fault> {
    let header = |(name, value): (&Spanned<String>, &String)| {
        let pair = HeaderName::try_from(name.get_ref()).ok().zip(HeaderValue::try_from(value).ok());
        pair.ok_or_else(|| Fault::at(name, "this is no valid HTTP header; use plain ASCII on one line"))
    };
    entries.iter().map(header).collect()
}
