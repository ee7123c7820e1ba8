//! What each model can do on each endpoint, as data.
//!
//! The facts are layers, each over the one before: the protocol's, a provider preset's, the model's with
//! those of what it is `like`, and those of `model@endpoint`. They are in the crate's `data` folder.

mod capabilities;
mod entry;
mod finding;
mod rules;

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};
use toml::Table;

pub use capabilities::{Capabilities, NameRule, SystemPlace};
pub use entry::InvalidEntry;
use entry::{Entries, Entry, merge, split_endpoint};
pub use finding::{Finding, Support};
pub use rules::{
    AllowedLists, Beta, CacheRules, Controls, MediaRule, MediaRules, Mode, ReasoningRules, SamplingRules,
    StateRules, ToolRules, When,
};

use crate::Protocol;
use crate::pricing::{Price, PriceList};

const DATA: &str = concat!(
    include_str!("../data/protocols.toml"),
    include_str!("../data/presets.toml"),
    include_str!("../data/openai.toml"),
    include_str!("../data/anthropic.toml"),
    include_str!("../data/google.toml"),
);

/// A provider that needs no more configuration than its name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Preset {
    #[serde(default)]
    pub name: String,
    /// As the vendor's SDK takes it.
    pub base_url: String,
    /// In order of preference.
    pub protocols: Vec<Protocol>,
    /// The variables that may hold the key, in order of preference. A local server has none.
    #[serde(default)]
    pub key_env: Vec<String>,
    pub source: String,
    pub date: String,
    /// The family whose facts are safe for a model that the registry does not describe.
    #[serde(skip_serializing)]
    assume: Option<String>,
    /// The family whose limits this provider shares.
    #[serde(skip_serializing)]
    like: Option<String>,
    #[serde(flatten, skip_serializing)]
    facts: Table,
}

/// A model that the registry knows.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Model {
    pub id: String,
    /// Dated snapshots and other names with the same facts.
    pub aliases: Vec<String>,
    /// The name of its vendor's preset. Empty for a configured model that is like no other.
    pub vendor: String,
    /// In order of preference. Empty where they are unknown.
    pub endpoints: Vec<Protocol>,
    /// It is the newest of its line, and so is offered in place of another vendor's model.
    pub current: bool,
    /// Where the facts come from, and the day on which they were read.
    pub source: String,
    pub date: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Data {
    protocols: BTreeMap<Protocol, Entry>,
    /// The family to assume for an undescribed model at a provider without a preset.
    assume: BTreeMap<Protocol, String>,
    presets: BTreeMap<String, Preset>,
    /// Facts that several models or presets share.
    families: Entries,
    models: Entries,
    #[serde(skip)]
    prices: PriceList,
    #[serde(skip)]
    findings: Vec<Finding>,
}

/// The models and presets. Capabilities are worked out when first asked for, and kept.
#[derive(Clone, Debug)]
pub struct Registry {
    data: Data,
    models: Vec<Model>,
    /// The place in `models` of each id and alias.
    places: HashMap<String, usize>,
    /// A slot for each model and the unknown one, each preset and none, and each protocol.
    resolved: Vec<OnceLock<Arc<Capabilities>>>,
}

impl Registry {
    /// The registry that ships with the crate.
    pub fn builtin() -> Self {
        let data = toml::from_str::<Data>(DATA);
        debug_assert!(data.is_ok(), "{:?}", data.map(drop).map_err(|error| error.to_string()));
        let mut data = data.unwrap_or_default();
        data.presets.iter_mut().for_each(|(name, preset)| preset.name.clone_from(name));
        Self::index(Data { prices: PriceList::builtin(), ..data })
    }

    /// This registry with `prices` laid over the built-in ones. A price in the configuration outranks both.
    pub fn with_prices(mut self, prices: PriceList) -> Self {
        self.data.prices.update(prices);
        self
    }

    /// This registry with `findings` in place of those that it had.
    pub fn with_findings(mut self, findings: Vec<Finding>) -> Self {
        self.data.findings = findings;
        self
    }

    /// What probing found out about a model at one server.
    pub fn finding(&self, base_url: &str, model: &str, protocol: Protocol) -> Option<&Finding> {
        self.data.findings.iter().find(|finding| finding.is_about(base_url, model, protocol))
    }

    /// This registry with the configuration's `[models."x"]` and `[models."x@chat"]` tables laid over it.
    pub fn with_overrides(&self, overrides: BTreeMap<String, Table>) -> Result<Self, InvalidEntry> {
        let mut data = self.data.clone();
        for (name, table) in &overrides {
            let mut entry = Entry::read(name, table.clone())?;
            entry.source.get_or_insert_with(|| "configuration".into());
            let (id, _) = split_endpoint(name)?;
            // An alias that is given facts of its own becomes a model.
            let like = self.model(id).map(|model| model.id.clone());
            data.models.entry(id.into()).or_insert(Entry { like, ..Entry::default() });
            data.models.entry(name.clone()).or_default().update(entry);
        }
        let registry = Self::index(data);
        overrides.keys().try_for_each(|name| registry.check(name))?;
        Ok(registry)
    }

    pub fn presets(&self) -> impl Iterator<Item = &Preset> {
        self.data.presets.values()
    }

    pub fn preset(&self, name: &str) -> Option<&Preset> {
        self.data.presets.get(name)
    }

    /// The models in the order of their ids.
    pub fn models(&self) -> impl Iterator<Item = &Model> {
        self.models.iter()
    }

    /// The model with this id or alias.
    pub fn model(&self, id: &str) -> Option<&Model> {
        self.models.get(*self.places.get(id)?)
    }

    /// What `model` takes on an endpoint of a provider with this `preset`, or else of the model's vendor.
    pub fn capabilities(&self, model: &str, protocol: Protocol, preset: Option<&str>) -> Arc<Capabilities> {
        let presets = &self.data.presets;
        let row = self.places.get(model).copied().unwrap_or(self.models.len());
        let column = presets.keys().position(|name| Some(name.as_str()) == preset).unwrap_or(presets.len());
        let slot = (row * (presets.len() + 1) + column) * Protocol::ALL.len() + protocol as usize;
        let resolve = || self.resolve(self.models.get(row), protocol, presets.values().nth(column));
        self.resolved[slot].get_or_init(|| Arc::new(resolve())).clone()
    }

    /// What `model` costs on an endpoint of a provider with this `preset`, or else at the model's vendor.
    pub fn price(&self, model: &str, protocol: Protocol, preset: Option<&str>) -> Option<&Arc<Price>> {
        let listed = |id: &str| {
            let there = preset.and_then(|preset| self.data.prices.get(&[preset, "/", id].concat()));
            there.or_else(|| self.data.prices.get(id))
        };
        let known = self.lineage(model).find_map(|(id, entry)| {
            let endpoint = self.data.models.get(&[id, "@", protocol.name()].concat());
            let configured = endpoint.and_then(|entry| entry.price.as_ref()).or(entry.price.as_ref());
            configured.or_else(|| listed(id))
        });
        known.or_else(|| listed(model))
    }

    fn index(data: Data) -> Self {
        let is_model = |name: &&String| matches!(split_endpoint(name), Ok((_, None)));
        let ids: Vec<_> = data.models.keys().filter(is_model).cloned().collect();
        let aliases = ids
            .iter()
            .enumerate()
            .flat_map(|(place, id)| data.models[id].aliases.iter().map(move |alias| (alias.clone(), place)));
        let places = aliases.chain(ids.iter().cloned().zip(0..)).collect();
        let slots = (ids.len() + 1) * (data.presets.len() + 1) * Protocol::ALL.len();
        let models = ids.iter().map(|id| Model { id: id.clone(), ..Model::default() }).collect();
        let mut registry = Self { data, models, places, resolved: vec![OnceLock::new(); slots] };
        registry.models = ids.iter().map(|id| registry.describe(id)).collect();
        registry
    }

    fn describe(&self, id: &str) -> Model {
        let lineage = || self.lineage(id).map(|(_, entry)| entry);
        let inherited = |read: fn(&Entry) -> Option<String>| lineage().find_map(read).unwrap_or_default();
        let aliases = lineage().take(1).flat_map(|entry| &entry.aliases);
        Model {
            id: id.into(),
            aliases: aliases
                .filter(|alias| self.places.get(*alias) == self.places.get(id))
                .cloned()
                .collect(),
            vendor: inherited(|entry| entry.vendor.clone()),
            endpoints: lineage().find_map(|entry| entry.endpoints.clone()).unwrap_or_default(),
            current: lineage().next().and_then(|entry| entry.current).unwrap_or_default(),
            source: inherited(|entry| entry.source.clone()),
            date: inherited(|entry| entry.date.clone()),
        }
    }

    /// The entry of a model, alias or family, with its own name.
    fn entry(&self, name: &str) -> Option<(&String, &Entry)> {
        let id = self.model(name).map_or(name, |model| &model.id);
        self.data.models.get_key_value(id).or_else(|| self.data.families.get_key_value(id))
    }

    /// An entry, then the one that it is like, and so on. It is cut off where it must have gone in a circle.
    fn lineage<'a>(&'a self, name: &str) -> impl Iterator<Item = (&'a String, &'a Entry)> + use<'a> {
        std::iter::successors(self.entry(name), |(_, entry)| self.entry(entry.like.as_ref()?))
            .take(self.data.models.len() + self.data.families.len())
    }

    fn check(&self, name: &str) -> Result<(), InvalidEntry> {
        let Some(entry) = self.data.models.get(name) else { return Ok(()) };
        if let Some(vendor) = entry.vendor.as_ref().filter(|vendor| self.preset(vendor).is_none()) {
            let presets = self.presets().map(|preset| preset.name.as_str()).collect::<Vec<_>>().join(", ");
            let cure = format!("`{vendor}` is not a preset; use one of {presets}");
            return Err(InvalidEntry::new(name, "vendor", cure));
        }
        let cure = match &entry.like {
            Some(like) if self.entry(like).is_none() => {
                format!("the registry has no model `{like}`; name one that `interlingua models` lists")
            }
            Some(like) if self.lineage(like).any(|(id, _)| id == name) => {
                format!("`{like}` leads back to this model; name another, or leave `like` out")
            }
            _ => return Ok(()),
        };
        Err(InvalidEntry::new(name, "like", cure))
    }

    /// The layers of an entry from the most general on: its lineage, then that of its endpoint.
    fn layers(&self, name: Option<&str>, protocol: Protocol) -> Vec<&Table> {
        let lineage: Vec<_> = name.into_iter().flat_map(|name| self.lineage(name)).collect();
        let endpoints = lineage.iter().filter_map(|(id, _)| self.entry(&format!("{id}@{protocol}")));
        endpoints.chain(lineage.iter().copied()).rev().map(|(_, entry)| &entry.facts).collect()
    }

    fn resolve(&self, model: Option<&Model>, protocol: Protocol, preset: Option<&Preset>) -> Capabilities {
        let preset = preset.or_else(|| self.preset(&model?.vendor));
        let id = model.map(|model| model.id.as_str());
        let stack = |assumed: Option<&str>| {
            let mut layers = Vec::from_iter(self.data.protocols.get(&protocol).map(|entry| &entry.facts));
            layers.extend(self.layers(preset.and_then(|preset| preset.like.as_deref()), protocol));
            layers.extend(preset.map(|preset| &preset.facts));
            layers.extend(self.layers(assumed, protocol));
            layers.extend(self.layers(id, protocol));
            flatten(&layers)
        };
        let described =
            id.is_some_and(|id| self.lineage(id).any(|(id, _)| self.data.families.contains_key(id)));
        let assumed = preset.map_or(self.data.assume.get(&protocol), |preset| preset.assume.as_ref());
        let assumed = assumed.filter(|_| !described).map(|family| Box::new(stack(Some(family))));
        Capabilities { assumed, ..stack(None) }
    }
}

fn flatten(layers: &[&Table]) -> Capabilities {
    let mut facts = Table::new();
    layers.iter().for_each(|layer| merge(&mut facts, layer));
    // A test resolves all the built-in layers, and those of the configuration were checked when read.
    let capabilities = facts.try_into::<Capabilities>();
    debug_assert!(capabilities.is_ok(), "{capabilities:?}");
    let mut capabilities = capabilities.unwrap_or_default();
    capabilities.max_input_tokens =
        [capabilities.max_input_tokens, capabilities.context_window].into_iter().flatten().min();
    capabilities
}
