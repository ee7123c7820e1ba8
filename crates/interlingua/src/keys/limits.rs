//! What a key may do, and the `[keys.NAME]` table that says so.

use std::collections::BTreeMap;
use std::fmt;
use std::num::NonZeroU64;
use std::str::FromStr;

use interlingua_core::pricing::Decimal;
use jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serialize, de};
use toml::Spanned;

use super::{Digest, check_name, digest};
use crate::config::{Env, Fault};

/// The default allows every model, at any rate and cost, and no MCP server.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Limits {
    /// The names that a request may give as its model, with `*` as a wildcard. `None` allows all.
    pub models: Option<Vec<String>>,
    /// How many requests it may start.
    pub requests_per_minute: Option<NonZeroU64>,
    /// Input and output together.
    pub tokens_per_minute: Option<NonZeroU64>,
    /// How much it may spend.
    pub budget: Option<Budget>,
    /// Whether it may see the requests of other keys.
    pub admin: bool,
    /// Ids of things that a vendor holds, such as files, with `*` as a wildcard.
    pub held_ids: Vec<String>,
    /// The MCP servers that its runs may use, with `*` as a wildcard.
    pub mcp: Vec<String>,
}

/// The most that a key may spend.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Budget {
    /// US dollars.
    #[serde(deserialize_with = "dollars")]
    pub usd: Decimal,
    /// When the count starts anew.
    pub per: Period,
}

impl Budget {
    /// Reads an amount of US dollars.
    pub fn parse_usd(text: &str) -> Result<Decimal, &'static str> {
        let range = Decimal::ZERO..=Decimal::from(1_000_000_000);
        let usd = text.parse().ok().filter(|usd| range.contains(usd));
        usd.ok_or("expected US dollars from 0 to a billion, such as 50 or 0.25")
    }
}

impl fmt::Display for Budget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let per = match self.per {
            Period::Day => "a day",
            Period::Month => "a month",
            Period::Total => "in total",
        };
        write!(f, "${} {per}", self.usd)
    }
}

fn dollars<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Decimal, D::Error> {
    let text = match toml::Value::deserialize(deserializer)? {
        toml::Value::String(text) => text,
        other => other.to_string(),
    };
    Budget::parse_usd(&text).map_err(de::Error::custom)
}

/// When a budget starts anew. Days and months are those of UTC.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Period {
    /// At each midnight.
    Day,
    /// On the first of each month.
    Month,
    /// Never.
    Total,
}

impl Period {
    pub(super) const ALL: [Self; 3] = [Self::Day, Self::Month, Self::Total];

    /// Names the period that `time` is in.
    pub(super) fn at(self, time: Timestamp) -> String {
        match self {
            Self::Day => time.strftime("%F").to_string(),
            Self::Month => time.strftime("%Y-%m").to_string(),
            Self::Total => "total".into(),
        }
    }
}

impl FromStr for Period {
    type Err = de::value::Error;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        Self::deserialize(de::value::StrDeserializer::new(name))
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Entry {
    key_env: Spanned<String>,
    models: Option<Vec<String>>,
    requests_per_minute: Option<NonZeroU64>,
    tokens_per_minute: Option<NonZeroU64>,
    budget: Option<Budget>,
    #[serde(default)]
    admin: bool,
    #[serde(default)]
    held_ids: Vec<String>,
    #[serde(default)]
    mcp: Vec<String>,
}

/// A key in the configuration.
#[derive(Clone)]
pub struct Declared {
    /// The name of its `[keys.NAME]` table.
    pub name: String,
    /// What it may do.
    pub limits: Limits,
    pub(super) digest: Digest,
}

impl Declared {
    pub(crate) fn check(entries: BTreeMap<Spanned<String>, Entry>, env: Env<'_>) -> Result<Vec<Self>, Fault> {
        let mut names = BTreeMap::new();
        let mut check = |(name, entry): (Spanned<String>, Entry)| {
            let Entry {
                key_env,
                models,
                requests_per_minute,
                tokens_per_minute,
                budget,
                admin,
                held_ids,
                mcp,
            } = entry;
            check_name(name.get_ref()).map_err(|error| Fault::at(&name, error.to_string()))?;
            let unset = "`key_env` must name an environment variable that is set; export the key in it";
            let secret = env(key_env.get_ref()).filter(|secret| !secret.is_empty());
            let secret = secret.ok_or_else(|| Fault::at(&key_env, unset))?;
            if !secret.bytes().all(|byte| byte.is_ascii_graphic()) {
                return Err(Fault::at(&key_env, "a header cannot carry this key; use ASCII without spaces"));
            }
            let (name, digest) = (name.into_inner(), digest(secret.as_bytes()));
            if let Some(other) = names.insert(digest, name.clone()) {
                return Err(Fault::at(
                    &key_env,
                    format!("`{other}` has the same secret; give each key its own"),
                ));
            }
            let limits =
                Limits { models, requests_per_minute, tokens_per_minute, budget, admin, held_ids, mcp };
            Ok(Self { name, limits, digest })
        };
        entries.into_iter().map(&mut check).collect()
    }
}

impl fmt::Debug for Declared {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Declared")
            .field("name", &self.name)
            .field("limits", &self.limits)
            .finish_non_exhaustive()
    }
}
