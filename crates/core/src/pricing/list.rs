//! Prices by model, as a TOML file.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::Deserialize;

use super::{Card, Price};
use crate::model::Tier;

/// Prices by a model's id, or by `preset/id` for a provider that is not the model's vendor.
///
/// It is read from TOML with `parse` and written with `to_string`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PriceList {
    pub(super) version: String,
    pub(super) prices: BTreeMap<String, Arc<Price>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    version: String,
    prices: BTreeMap<String, Price>,
}

impl PriceList {
    /// The list that ships with the crate.
    pub fn builtin() -> Self {
        let list = include_str!("../../data/prices.toml").parse::<Self>();
        debug_assert!(list.is_ok(), "{list:?}");
        list.unwrap_or_default()
    }

    pub(super) fn new(version: String, prices: BTreeMap<String, Price>) -> Self {
        let stamp = |(name, price)| (name, Arc::new(Price { version: version.clone(), ..price }));
        Self { prices: prices.into_iter().map(stamp).collect(), version }
    }

    pub fn get(&self, name: &str) -> Option<&Arc<Price>> {
        self.prices.get(name)
    }

    pub fn names(&self) -> impl ExactSizeIterator<Item = &str> {
        self.prices.keys().map(String::as_str)
    }

    /// Lays `newer` over this list. Each price keeps its own version.
    pub fn update(&mut self, newer: Self) {
        self.prices.extend(newer.prices);
    }
}

impl std::str::FromStr for PriceList {
    type Err = toml::de::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        toml::from_str(text).map(|File { version, prices }| Self::new(version, prices))
    }
}

impl fmt::Display for PriceList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // JSON's escapes are TOML's too, and keep a name on one line.
        let quoted = |text: &str| serde_json::Value::from(text).to_string().replace('\x7f', "\\u007f");
        writeln!(f, "version = {}\n\n[prices]", quoted(&self.version))?;
        for (name, price) in &self.prices {
            writeln!(f, "{} = [", quoted(name))?;
            price.cards.iter().try_for_each(|card| writeln!(f, "  {{ {} }},", members(card).join(", ")))?;
            writeln!(f, "]")?;
        }
        Ok(())
    }
}

fn members(card: &Card) -> Vec<String> {
    let conditions = [
        (card.tier != Tier::Standard).then(|| format!("tier = \"{:?}\"", card.tier).to_lowercase()),
        card.from.map(|day| format!("from = {day}")),
        (card.above > 0).then(|| format!("above = {}", card.above)),
    ];
    let rates = card.rates().map(|(name, rate)| Some(format!("{name} = {}", rate?)));
    conditions.into_iter().chain(rates).flatten().collect()
}
