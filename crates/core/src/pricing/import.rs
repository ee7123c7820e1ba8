//! Prices from a data file of the genai-prices project.

mod file;

use std::collections::{BTreeMap, BTreeSet};

use jiff::civil::Date;

use self::file::{Amount, Model, Provider, Rates};
use super::{Card, Price, PriceList, Rate};
use crate::model::Tier;
use crate::registry::Registry;

/// The providers whose models go by their bare ids. The others' prices hold only at that provider.
const VENDORS: [&str; 3] = ["openai", "anthropic", "google"];

/// Our name for each unit.
const UNITS: [(&str, &str); 11] = [
    ("input_mtok", "input"),
    ("output_mtok", "output"),
    ("cache_read_mtok", "cache_read"),
    ("cache_write_mtok", "cache_write"),
    ("cache_write_1h_mtok", "cache_write_1h"),
    ("input_audio_mtok", "input_audio"),
    ("cache_audio_read_mtok", "cache_read_audio"),
    ("output_reasoning_mtok", "reasoning"),
    ("output_audio_mtok", "output_audio"),
    ("output_image_mtok", "output_image"),
    ("web_searches_kcount", "web_search"),
];

/// The fee of a hosted tool that is not metered. It leaves the model's other rates true.
const FILE_SEARCH: &str = "storage_searches_kcount";

/// What a genai-prices file adds to the built-in prices.
#[derive(Clone, Debug)]
pub struct Import {
    /// The prices that are new or differ.
    pub prices: PriceList,
    /// How many models the built-in list already prices alike.
    pub unchanged: usize,
    /// The models that cannot be priced exactly, each with the reason.
    pub skipped: BTreeMap<String, String>,
}

/// Reads the prices of the providers that `registry` has a preset for.
pub fn import(data: &[u8], registry: &Registry) -> Result<Import, serde_json::Error> {
    let builtin = PriceList::builtin();
    let (mut prices, mut skipped, mut unchanged) = (BTreeMap::new(), BTreeMap::new(), 0);
    for provider in file::read(data)? {
        for (name, model) in names(&provider, registry) {
            match price(model) {
                Ok(price) if builtin.get(&name).is_some_and(|known| known.agrees_with(&price)) => {
                    unchanged += 1
                }
                Ok(price) => drop(prices.insert(name, price)),
                Err(reason) => drop(skipped.insert(name, reason)),
            }
        }
    }
    let version = format!("genai-prices-{}", &blake3::hash(data).to_hex()[..8]);
    Ok(Import { prices: PriceList::new(version, prices), unchanged, skipped })
}

/// The names under which the provider's models are priced: their ids, and the registry's ids that they match.
fn names<'a>(provider: &'a Provider, registry: &Registry) -> BTreeMap<String, &'a Model> {
    let preset = provider.id.replace('-', "");
    let own = provider.models.iter();
    if !VENDORS.contains(&preset.as_str()) {
        let own = own.filter(|_| registry.preset(&preset).is_some());
        return own.map(|model| (format!("{preset}/{}", model.id), model)).collect();
    }
    // Google also sells other vendors' models, and an alias has its model's price.
    let is_own = |id: &str| match registry.model(id) {
        Some(model) => model.id == id && model.vendor == preset,
        None => preset != "google" || id.starts_with("gem"),
    };
    let matched = registry.models().filter(|model| model.vendor == preset).filter_map(|model| {
        Some((model.id.clone(), provider.models.iter().find(|it| it.matches(&model.id))?))
    });
    own.filter(|model| is_own(&model.id)).map(|model| (model.id.clone(), model)).chain(matched).collect()
}

fn price(model: &Model) -> Result<Price, String> {
    let days = model.days()?;
    let mut cards = Vec::new();
    for tier in [Tier::Standard, Tier::Flex, Tier::Priority] {
        let mut before = None;
        for &from in &days {
            let rates = model.rates(tier, from);
            if let Some(rates) = rates.as_ref().filter(|_| rates != before) {
                let thresholds: BTreeSet<u64> =
                    rates.values().flat_map(Amount::thresholds).chain([0]).collect();
                for above in thresholds {
                    cards.push(Card { tier, from, above, ..card(rates, above)? });
                }
            }
            before = rates;
        }
    }
    Price::new(cards)
}

fn card(rates: &Rates, above: u64) -> Result<Card, String> {
    let mut members = toml::Table::new();
    for (unit, amount) in rates.iter().filter(|(unit, _)| *unit != FILE_SEARCH) {
        let name = UNITS.iter().find(|(theirs, _)| theirs == unit);
        let (_, name) = name.ok_or_else(|| format!("it is billed by `{unit}`, which is not metered"))?;
        members.insert((*name).into(), amount.above(above).into());
    }
    members.try_into().map_err(|error: toml::de::Error| error.message().into())
}

impl Price {
    /// Whether this has every rate of `other`, on every day. It may know more, such as another tier.
    fn agrees_with(&self, other: &Self) -> bool {
        let same =
            |(ours, theirs): ((_, Option<Rate>), (_, Option<Rate>))| theirs.1.is_none() || ours == theirs;
        let agree = |(ours, theirs): (&Card, &Card)| {
            ours.above == theirs.above && ours.rates().into_iter().zip(theirs.rates()).all(same)
        };
        self.cards.iter().chain(&other.cards).all(|change| {
            let day = change.from.unwrap_or(Date::MIN);
            let (ours, theirs) = (self.cards_on(change.tier, day), other.cards_on(change.tier, day));
            theirs.is_empty() || ours.len() == theirs.len() && ours.iter().zip(theirs).all(agree)
        })
    }
}
