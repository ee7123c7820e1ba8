//! What an exchange costs, in exact US dollars. What cannot be priced is unknown, never zero.

mod card;
mod cost;
mod import;
mod list;
mod rate;

use std::fmt;

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::Offset;
pub use rust_decimal::Decimal;
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{self, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

pub use self::card::Card;
pub use self::cost::{Cost, Item, Line, Unknown};
pub use self::import::{Import, import};
pub use self::list::PriceList;
pub use self::rate::Rate;
use crate::model::{Lifetime, Tier, Usage};

const CONFIGURED: &str = "configuration";

/// A model's price: one [`Card`], or a list of them for its tiers, dates and lengths of input.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Price {
    /// Names the price list that this came from.
    version: String,
    /// Ordered by tier, date and threshold.
    cards: Vec<Card>,
}

/// The most that a request can use.
#[derive(Clone, Copy, Debug, Default)]
pub struct Bound {
    pub input: u64,
    /// With reasoning.
    pub output: u64,
    pub web_searches: u64,
    /// The tier that the request asks for.
    pub tier: Option<Tier>,
    /// The longest cache lifetime that it asks for.
    pub cache: Option<Lifetime>,
    /// Whether its input holds audio or video.
    pub audio: bool,
}

impl Price {
    fn new(mut cards: Vec<Card>) -> Result<Self, String> {
        cards.sort_by_key(Card::condition);
        if cards.is_empty() {
            return Err("a price needs at least one table, such as `{ input = 2, output = 10 }`".into());
        }
        if cards.windows(2).any(|pair| pair[0].condition() == pair[1].condition()) {
            return Err("two tables have the same `tier`, `from` and `above`; keep one".into());
        }
        let has_base = |card: &Card| cards.iter().any(|base| base.condition() == (card.tier, card.from, 0));
        if !cards.iter().all(has_base) {
            return Err("a table with `above` needs one without it, with the same `tier` and `from`".into());
        }
        Ok(Self { version: CONFIGURED.into(), cards })
    }

    pub fn version(&self) -> &str {
        &self.version
    }

    /// Whether the user gave this price, rather than a list.
    pub fn is_configured(&self) -> bool {
        self.version == CONFIGURED
    }

    /// The cards for `tier` that are in force at `time`: the base, then those for longer input.
    pub fn cards(&self, tier: Tier, time: Timestamp) -> &[Card] {
        self.cards_on(tier, Offset::UTC.to_datetime(time).date())
    }

    fn cards_on(&self, tier: Tier, day: Date) -> &[Card] {
        let begun = self.cards.partition_point(|card| (card.tier, card.from) <= (tier, Some(day)));
        let latest = self.cards[..begun].chunk_by(|a, b| (a.tier, a.from) == (b.tier, b.from)).next_back();
        latest.filter(|cards| cards[0].tier == tier).unwrap_or_default()
    }

    /// The bill for `usage`, for a request made at `time`. Usage that names no tier is standard.
    pub fn cost(&self, usage: &Usage, time: Timestamp) -> Cost {
        let mut cost = Cost { version: self.version.clone(), ..Cost::default() };
        let cards = self.cards(usage.tier.unwrap_or(Tier::Standard), time);
        if cards.is_empty() {
            cost.unknown = Some(Unknown::Tier);
            return cost;
        }
        cost.add(usage, cards);
        if let Some(compaction) = usage.compaction.usage() {
            cost.add_compaction(&compaction, cards);
        }
        if usage.other_model > 0 {
            cost.unknown = Some(Unknown::OtherModel);
        }
        cost
    }

    /// The most that a request within `bound` can cost. `None` if it asks for something that has no rate.
    pub fn ceiling(&self, bound: &Bound, time: Timestamp) -> Option<Decimal> {
        let ceilings = self.cards_within(bound, time)?.map(|card| card.ceiling(bound));
        ceilings.reduce(|a, b| Some(a?.max(b?)))?
    }

    /// The highest output limit that keeps the ceiling within `usd`, whatever `bound.output` is.
    pub fn affordable_output(&self, bound: &Bound, usd: Decimal, time: Timestamp) -> Option<u64> {
        let limits = self.cards_within(bound, time)?.map(|card| card.affordable_output(bound, usd));
        limits.reduce(|a, b| Some(a?.min(b?)))?
    }

    /// A vendor may serve at the standard tier what was asked of another.
    fn cards_within(&self, bound: &Bound, time: Timestamp) -> Option<impl Iterator<Item = &Card>> {
        let asked = self.cards(bound.tier.unwrap_or(Tier::Standard), time);
        let (cards, input) = (asked.iter().chain(self.cards(Tier::Standard, time)), bound.input);
        (!asked.is_empty()).then(|| cards.filter(move |card| card.covers(input)))
    }
}

impl<'de> Deserialize<'de> for Price {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Cards;

        impl<'de> Visitor<'de> for Cards {
            type Value = Vec<Card>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a table such as `{ input = 2, output = 10 }`, or a list of them")
            }

            fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Vec<Card>, A::Error> {
                Ok(vec![Card::deserialize(MapAccessDeserializer::new(map))?])
            }

            fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Vec<Card>, A::Error> {
                Vec::deserialize(SeqAccessDeserializer::new(list))
            }
        }

        Self::new(deserializer.deserialize_any(Cards)?).map_err(de::Error::custom)
    }
}
