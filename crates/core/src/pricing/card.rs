//! The rates that hold together.

use jiff::civil::Date;
use rust_decimal::Decimal;
use rust_decimal::prelude::ToPrimitive;
use serde::{Deserialize, Deserializer, Serialize, de};

use super::{Bound, Item, Rate};
use crate::model::{Lifetime, Tier};

/// The rates for one tier, from one day on, above one length of input.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Card {
    #[serde(default = "standard")]
    pub tier: Tier,
    /// The first day, in UTC.
    #[serde(default, deserialize_with = "day")]
    pub from: Option<Date>,
    /// With more input tokens than this, cached or not, the whole request is billed by this card.
    #[serde(default)]
    pub above: u64,
    pub input: Rate,
    pub output: Rate,
    pub cache_read: Option<Rate>,
    /// For the vendor's default lifetime: 5 minutes at Anthropic, 30 at OpenAI.
    pub cache_write: Option<Rate>,
    pub cache_write_1h: Option<Rate>,
    pub cache_write_12h: Option<Rate>,
    /// Without it, audio is input like any other.
    pub input_audio: Option<Rate>,
    pub cache_read_audio: Option<Rate>,
    /// Without it, reasoning is output like any other.
    pub reasoning: Option<Rate>,
    pub output_audio: Option<Rate>,
    pub output_image: Option<Rate>,
    /// For a thousand searches.
    pub web_search: Option<Rate>,
}

fn standard() -> Tier {
    Tier::Standard
}

/// TOML has dates of its own, and a table that was read before holds them as text.
fn day<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Date>, D::Error> {
    let text = match toml::Value::deserialize(deserializer)? {
        toml::Value::String(text) => text,
        other => other.to_string(),
    };
    let day = Date::strptime("%F", &text);
    day.map(Some).map_err(|_| de::Error::custom(format!("`{text}` is no day; write it like 2027-01-31")))
}

impl Card {
    pub(super) fn condition(&self) -> (Tier, Option<Date>, u64) {
        (self.tier, self.from, self.above)
    }

    pub(super) fn covers(&self, input: u64) -> bool {
        self.above == 0 || input > self.above
    }

    /// Every rate by its name in the configuration.
    pub(super) fn rates(&self) -> [(&'static str, Option<Rate>); 12] {
        [
            ("input", Some(self.input)),
            ("output", Some(self.output)),
            ("cache_read", self.cache_read),
            ("cache_write", self.cache_write),
            ("cache_write_1h", self.cache_write_1h),
            ("cache_write_12h", self.cache_write_12h),
            ("input_audio", self.input_audio),
            ("cache_read_audio", self.cache_read_audio),
            ("reasoning", self.reasoning),
            ("output_audio", self.output_audio),
            ("output_image", self.output_image),
            ("web_search", self.web_search),
        ]
    }

    /// The rate at which `item` is billed, if that is known.
    pub fn rate(&self, item: Item) -> Option<Rate> {
        // Local servers report cached tokens too, and what is free has no discount.
        let cached = |rate: Option<Rate>| rate.or(Some(self.input).filter(|input| input.usd().is_zero()));
        match item {
            Item::Input => Some(self.input),
            Item::InputAudio => self.input_audio.or(Some(self.input)),
            Item::CacheRead => cached(self.cache_read),
            Item::CacheReadAudio if self.input_audio.is_some() => self.cache_read_audio,
            Item::CacheReadAudio => cached(self.cache_read_audio.or(self.cache_read)),
            Item::CacheWrite5m | Item::CacheWrite30m => cached(self.cache_write),
            Item::CacheWrite1h => cached(self.cache_write_1h),
            Item::CacheWrite12h => cached(self.cache_write_12h),
            Item::Output => Some(self.output),
            Item::Reasoning => self.reasoning.or(Some(self.output)),
            Item::OutputAudio => self.output_audio,
            Item::OutputImage => self.output_image,
            Item::WebSearch => self.web_search,
            Item::LongContext | Item::Compaction => None,
        }
    }

    pub(super) fn ceiling(&self, bound: &Bound) -> Option<Decimal> {
        // Some vendors write to the cache without being asked.
        let mut rates = [Some(self.input), self.cache_read, self.cache_write, None, None, None];
        if let Some(lifetime @ (Lifetime::Hour | Lifetime::TwelveHours)) = bound.cache {
            let asked = self.rate(Item::cache_write(lifetime));
            if asked.is_none() && self.cache_write.is_some() {
                return None;
            }
            rates[3] = asked.max(self.cache_write_1h);
        }
        if bound.audio {
            (rates[4], rates[5]) = (self.input_audio, self.cache_read_audio);
        }
        let input = Item::Input.price(rates.into_iter().max()??, bound.input)?;
        let output = Item::Output.price(self.dearest_output(), bound.output)?;
        let searches = match bound.web_searches {
            0 => Decimal::ZERO,
            count => Item::WebSearch.price(self.web_search?, count)?,
        };
        Some(input + output + searches)
    }

    pub(super) fn affordable_output(&self, bound: &Bound, usd: Decimal) -> Option<u64> {
        let left = usd.checked_sub(self.ceiling(&Bound { output: 0, ..*bound })?)?;
        if left < Decimal::ZERO {
            return Some(0);
        }
        let tokens = left.checked_div(Item::Output.price(self.dearest_output(), 1)?);
        Some(tokens.and_then(|tokens| tokens.floor().to_u64()).unwrap_or(u64::MAX))
    }

    fn dearest_output(&self) -> Rate {
        [self.reasoning, self.output_audio, self.output_image]
            .into_iter()
            .flatten()
            .fold(self.output, Rate::max)
    }
}
