//! One table of the registry's data or of the configuration.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Deserialize;
use toml::{Table, Value};

use super::Capabilities;
use crate::Protocol;
use crate::pricing::Price;

/// A `[models."…"]` table that cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("models.\"{model}\"{}{key}: {message}", if key.is_empty() { "" } else { "." })]
pub struct InvalidEntry {
    /// The table's name, with its endpoint if it has one.
    pub model: String,
    /// The key at fault, or empty for the name itself.
    pub key: String,
    /// What is wrong and what to write instead.
    pub message: String,
}

impl InvalidEntry {
    pub(super) fn new(model: &str, key: &str, message: impl Into<String>) -> Self {
        Self { model: model.into(), key: key.into(), message: message.into() }
    }
}

/// A model, a family of models or a protocol, by what it adds to the entry that it is like.
#[derive(Clone, Debug, Default, Deserialize)]
pub(super) struct Entry {
    pub like: Option<String>,
    #[serde(default)]
    pub aliases: Vec<String>,
    pub vendor: Option<String>,
    pub endpoints: Option<Vec<Protocol>>,
    pub current: Option<bool>,
    pub source: Option<String>,
    pub date: Option<String>,
    /// It replaces an inherited price whole, so that no rate of another model is mixed in.
    pub price: Option<Arc<Price>>,
    /// Members of [`Capabilities`].
    #[serde(flatten)]
    pub facts: Table,
}

/// Entries by name. The facts of one endpoint are under `name@protocol`.
pub(super) type Entries = BTreeMap<String, Entry>;

impl Entry {
    /// Reads a table of the configuration key by key, so that a fault has a place.
    pub fn read(name: &str, table: Table) -> Result<Self, InvalidEntry> {
        let for_endpoint = split_endpoint(name)?.1.is_some();
        let mut entry = Self::default();
        for (key, value) in table {
            let invalid = |error: toml::de::Error| {
                InvalidEntry::new(name, &key, error.to_string().trim_end().replace('\n', " "))
            };
            let one: Self = Table::from_iter([(key.clone(), value)]).try_into().map_err(invalid)?;
            one.facts.clone().try_into::<Capabilities>().map_err(invalid)?;
            let names_model = one.like.is_some() || one.vendor.is_some() || one.endpoints.is_some();
            if for_endpoint && (names_model || !one.aliases.is_empty()) {
                let cure = "this holds for every endpoint; move it to the model's table without `@`";
                return Err(InvalidEntry::new(name, &key, cure));
            }
            entry.update(one);
        }
        Ok(entry)
    }

    /// Lays `newer` over this entry.
    pub fn update(&mut self, newer: Self) {
        self.like = newer.like.or(self.like.take());
        self.aliases.extend(newer.aliases);
        self.vendor = newer.vendor.or(self.vendor.take());
        self.endpoints = newer.endpoints.or(self.endpoints.take());
        self.current = newer.current.or(self.current);
        self.source = newer.source.or(self.source.take());
        self.date = newer.date.or(self.date.take());
        self.price = newer.price.or(self.price.take());
        merge(&mut self.facts, &newer.facts);
    }
}

/// Parts `model@endpoint`. Some clouds put a date after an `@` in a model's id, and some start ids with one.
pub(super) fn split_endpoint(name: &str) -> Result<(&str, Option<Protocol>), InvalidEntry> {
    match name.rsplit_once('@') {
        Some((id, endpoint)) if !id.is_empty() && !endpoint.starts_with(|c: char| c.is_ascii_digit()) => {
            Ok((id, Some(endpoint.parse().map_err(|cure: String| InvalidEntry::new(name, "", cure))?)))
        }
        _ => Ok((name, None)),
    }
}

/// Lays `over` on `base`. Tables merge, and any other value replaces the old one.
pub(super) fn merge(base: &mut Table, over: &Table) {
    for (key, value) in over {
        match (base.get_mut(key), value) {
            (Some(Value::Table(base)), Value::Table(over)) => merge(base, over),
            _ => drop(base.insert(key.clone(), value.clone())),
        }
    }
}
