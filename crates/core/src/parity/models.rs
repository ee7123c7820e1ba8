//! The other vendors' models that stand nearest to one.

use jiff::Timestamp;
use rust_decimal::Decimal;
use rust_decimal::prelude::ToPrimitive;
use serde::Serialize;

use crate::model::{Effort, Tier};
use crate::pricing::Rate;
use crate::registry::{Model, Registry};

/// How many of each vendor's models are given.
const PER_VENDOR: usize = 2;

/// A band of output prices, which is how each vendor ranks its own models.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Class {
    /// Below $3 for a million tokens.
    Small,
    /// Below $15.
    Medium,
    /// Below $30.
    Large,
    Frontier,
}

impl Class {
    fn of(output: Rate) -> Self {
        let bands = [(3, Self::Small), (15, Self::Medium), (30, Self::Large)];
        bands
            .into_iter()
            .find(|(below, _)| output.usd() < (*below).into())
            .map_or(Self::Frontier, |band| band.1)
    }
}

/// A model with what is compared. Rates are the standard ones, in USD per million tokens.
#[derive(Clone, Debug, Serialize)]
pub struct Peer {
    pub model: String,
    pub vendor: String,
    pub class: Option<Class>,
    pub max_input_tokens: Option<u64>,
    pub max_output_tokens: Option<u64>,
    pub default_effort: Option<Effort>,
    pub input_price: Option<Rate>,
    pub cache_read_price: Option<Rate>,
    pub output_price: Option<Rate>,
    /// With more input tokens than this, the whole request costs more.
    pub long_context_above: Option<u64>,
}

/// `model` itself, then for each other vendor its current models of the nearest class, the nearest in price first.
pub fn nearest(registry: &Registry, model: &Model, time: Timestamp) -> Vec<Peer> {
    let own = Peer::new(registry, model, time);
    let others = registry.models().filter(|other| other.vendor != model.vendor && other.current);
    let mut peers: Vec<_> = others.map(|other| Peer::new(registry, other, time)).collect();
    // Of two alike, the later id is the newer model.
    peers.reverse();
    peers.sort_by_key(|peer| (peer.vendor.clone(), own.distance(peer)));
    let by_vendor = peers.chunk_by(|a, b| a.vendor == b.vendor);
    [own.clone()]
        .into_iter()
        .chain(by_vendor.flat_map(|peers| peers.iter().take(PER_VENDOR).cloned()))
        .collect()
}

impl Peer {
    fn new(registry: &Registry, model: &Model, time: Timestamp) -> Self {
        let protocol = model.endpoints.first().copied().unwrap_or(crate::Protocol::Chat);
        let facts = registry.capabilities(&model.id, protocol, None);
        let cards =
            registry.price(&model.id, protocol, None).map_or(&[][..], |it| it.cards(Tier::Standard, time));
        Self {
            model: model.id.clone(),
            vendor: model.vendor.clone(),
            class: cards.first().map(|card| Class::of(card.output)),
            max_input_tokens: facts.max_input_tokens,
            max_output_tokens: facts.max_output_tokens,
            default_effort: facts.reasoning.unasked(),
            input_price: cards.first().map(|card| card.input),
            cache_read_price: cards.first().and_then(|card| card.cache_read),
            output_price: cards.first().map(|card| card.output),
            long_context_above: cards.get(1).map(|card| card.above),
        }
    }

    /// How many classes lie between the two, then the ratio of their prices in percent.
    fn distance(&self, other: &Self) -> (u8, u64) {
        let price = |peer: &Self| Some(peer.input_price?.usd() + peer.output_price?.usd());
        let ratio = price(self).zip(price(other)).and_then(|(a, b)| a.max(b).checked_div(a.min(b)));
        let classes = self.class.zip(other.class).map_or(0, |(a, b)| (a as u8).abs_diff(b as u8));
        (classes, ratio.and_then(|ratio| (ratio * Decimal::ONE_HUNDRED).to_u64()).unwrap_or(u64::MAX))
    }
}
