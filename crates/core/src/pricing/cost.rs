//! A bill, line by line.

use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};

use super::{Card, Rate};
use crate::model::{Lifetime, Usage};

/// What a line of a bill is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Item {
    Input,
    InputAudio,
    CacheRead,
    CacheReadAudio,
    #[serde(rename = "cache_write_5m")]
    CacheWrite5m,
    #[serde(rename = "cache_write_30m")]
    CacheWrite30m,
    #[serde(rename = "cache_write_1h")]
    CacheWrite1h,
    #[serde(rename = "cache_write_12h")]
    CacheWrite12h,
    Output,
    Reasoning,
    OutputAudio,
    OutputImage,
    WebSearch,
    /// What the rates for long input add to the other lines. Its count is the input that crossed the threshold.
    LongContext,
    /// The vendor's summary of a long conversation. Its count is all the tokens of that work.
    Compaction,
}

impl Item {
    pub fn cache_write(lifetime: Lifetime) -> Self {
        match lifetime {
            Lifetime::FiveMinutes => Self::CacheWrite5m,
            Lifetime::HalfHour => Self::CacheWrite30m,
            Lifetime::Hour => Self::CacheWrite1h,
            Lifetime::TwelveHours => Self::CacheWrite12h,
        }
    }

    pub(super) fn price(self, rate: Rate, count: u64) -> Option<Decimal> {
        rate.times(count, if self == Self::WebSearch { 3 } else { 6 })
    }
}

/// One line of a bill.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Line {
    pub item: Item,
    /// Tokens, or searches.
    pub count: u64,
    pub rate: Option<Rate>,
    /// `None` where it is unknown.
    pub usd: Option<Decimal>,
}

/// Why a bill has no total.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Unknown {
    /// The model has no price.
    Price,
    /// It has none for the tier that served, on that day.
    Tier,
    /// A line has no rate.
    Rate,
    /// Part of the work ran on another model.
    OtherModel,
    /// The upstream's counts are missing or cannot be true.
    Usage,
}

/// A bill. The default is that of an attempt that used nothing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Cost {
    pub lines: Vec<Line>,
    pub unknown: Option<Unknown>,
    /// Names the price list. It is empty where none was used.
    pub version: String,
}

impl Cost {
    pub fn unknown(reason: Unknown) -> Self {
        Self { unknown: Some(reason), ..Self::default() }
    }

    /// The sum of the lines, unless some part of the bill is unknown.
    pub fn total(&self) -> Option<Decimal> {
        self.unknown.is_none().then(|| self.at_least())
    }

    /// The sum of the lines that are known.
    pub fn at_least(&self) -> Decimal {
        self.lines.iter().filter_map(|line| line.usd).sum::<Decimal>().normalize()
    }

    /// Bills `usage` by the first of `cards`, and in one more line what a card for longer input adds.
    pub(super) fn add(&mut self, usage: &Usage, cards: &[Card]) {
        let [base, longer @ ..] = cards else { return };
        for (item, count) in counts(usage) {
            let rate = base.rate(item);
            let usd = rate.and_then(|rate| item.price(rate, count));
            self.push(Line { item, count, rate, usd });
        }
        let count = usage.total_input();
        if let Some(long) = longer.iter().rfind(|card| card.covers(count)) {
            let usd = total(usage, long, base).zip(total(usage, base, base)).map(|(long, base)| long - base);
            self.push(Line { item: Item::LongContext, count, rate: None, usd });
        }
    }

    /// A compaction is a request of its own, so the threshold applies to it apart.
    pub(super) fn add_compaction(&mut self, usage: &Usage, cards: &[Card]) {
        let card = cards.iter().rfind(|card| card.covers(usage.total_input()));
        let usd = card.and_then(|card| total(usage, card, card));
        self.push(Line { item: Item::Compaction, count: usage.total(), rate: None, usd });
    }

    fn push(&mut self, line: Line) {
        if line.usd.is_none() {
            self.unknown.get_or_insert(if line.rate.is_some() { Unknown::Usage } else { Unknown::Rate });
        }
        self.lines.push(Line { usd: line.usd.map(|usd| usd.normalize()), ..line });
    }
}

/// A search costs the same at any length of input, unless `card` says otherwise.
fn total(usage: &Usage, card: &Card, base: &Card) -> Option<Decimal> {
    let rate = |item| card.rate(item).or(base.web_search.filter(|_| item == Item::WebSearch));
    counts(usage).map(|(item, count)| item.price(rate(item)?, count)).sum()
}

/// What was used, each token once.
fn counts(usage: &Usage) -> impl Iterator<Item = (Item, u64)> {
    let input_audio = usage.input_audio.min(usage.input);
    let cache_read_audio = usage.cache_read_audio.min(usage.cache_read);
    let output_audio = usage.output_audio.min(usage.output);
    let output_image = usage.output_image.min(usage.output - output_audio);
    let input = [
        (Item::Input, usage.input - input_audio),
        (Item::InputAudio, input_audio),
        (Item::CacheRead, usage.cache_read - cache_read_audio),
        (Item::CacheReadAudio, cache_read_audio),
    ];
    let writes = Lifetime::ALL.map(|lifetime| (Item::cache_write(lifetime), usage.cache_write(lifetime)));
    let output = [
        (Item::Reasoning, usage.reasoning),
        (Item::Output, usage.output - output_audio - output_image),
        (Item::OutputAudio, output_audio),
        (Item::OutputImage, output_image),
        (Item::WebSearch, usage.web_searches),
    ];
    input.into_iter().chain(writes).chain(output).filter(|(_, count)| *count > 0)
}
