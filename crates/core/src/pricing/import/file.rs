//! The shape and the rules of a genai-prices data file.

use std::collections::{BTreeMap, BTreeSet};

use jiff::civil::Date;
use serde::Deserialize;

use crate::model::Tier;

/// Version 2 is a list of providers, and version 3 an object that holds one.
pub fn read(data: &[u8]) -> Result<Vec<Provider>, serde_json::Error> {
    #[derive(Deserialize)]
    struct Snapshot {
        providers: Vec<Provider>,
    }
    if data.trim_ascii_start().starts_with(b"[") {
        serde_json::from_slice(data)
    } else {
        serde_json::from_slice(data).map(|snapshot: Snapshot| snapshot.providers)
    }
}

#[derive(Deserialize)]
pub struct Provider {
    pub id: String,
    pub models: Vec<Model>,
}

#[derive(Deserialize)]
pub struct Model {
    pub id: String,
    #[serde(rename = "match")]
    names: Clause,
    prices: Prices,
    price_variants: Option<Vec<Period>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Clause {
    Equals(String),
    StartsWith(String),
    EndsWith(String),
    Contains(String),
    Regex(String),
    Or(Vec<Self>),
    And(Vec<Self>),
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "prices by unit, or a list of them with constraints")]
enum Prices {
    Fixed(Listed),
    Dated(Vec<Period>),
}

#[derive(Deserialize)]
struct Period {
    #[serde(default)]
    when: BTreeMap<String, String>,
    constraint: Option<Constraint>,
    prices: Listed,
}

#[derive(Deserialize)]
struct Constraint {
    /// Missing where the constraint is a time of day.
    start_date: Option<Date>,
}

type Listed = BTreeMap<String, Option<Amount>>;

/// Amounts by unit.
pub type Rates = BTreeMap<String, Amount>;

#[derive(Clone, PartialEq, Deserialize)]
#[serde(untagged)]
pub enum Amount {
    Flat(f64),
    Stepped { base: f64, tiers: Vec<Step> },
}

#[derive(Clone, PartialEq, Deserialize)]
pub struct Step {
    start: u64,
    price: f64,
}

impl Amount {
    fn parts(&self) -> (f64, &[Step]) {
        match self {
            Self::Flat(amount) => (*amount, &[]),
            Self::Stepped { base, tiers } => (*base, tiers),
        }
    }

    pub fn thresholds(&self) -> impl Iterator<Item = u64> {
        self.parts().1.iter().map(|step| step.start)
    }

    /// The amount for input that is just longer than `tokens`.
    pub fn above(&self, tokens: u64) -> f64 {
        let (base, steps) = self.parts();
        let step = steps.iter().filter(|step| step.start <= tokens).max_by_key(|step| step.start);
        step.map_or(base, |step| step.price)
    }
}

impl Clause {
    fn matches(&self, id: &str) -> bool {
        match self {
            Self::Equals(text) => id.eq_ignore_ascii_case(text),
            Self::StartsWith(text) => id.starts_with(&text.to_lowercase()),
            Self::EndsWith(text) => id.ends_with(&text.to_lowercase()),
            Self::Contains(text) => id.contains(&text.to_lowercase()),
            Self::Regex(pattern) => regex::Regex::new(pattern).is_ok_and(|pattern| pattern.is_match(id)),
            Self::Or(clauses) => clauses.iter().any(|clause| clause.matches(id)),
            Self::And(clauses) => clauses.iter().all(|clause| clause.matches(id)),
        }
    }
}

impl Period {
    fn from(&self) -> Option<Date> {
        self.constraint.as_ref()?.start_date
    }

    fn tier(&self) -> Option<Tier> {
        let (name, value) = self.when.first_key_value().filter(|_| self.when.len() == 1)?;
        Tier::parse(value).filter(|_| matches!(name.as_str(), "service_tier" | "speed"))
    }
}

impl Model {
    pub fn matches(&self, id: &str) -> bool {
        self.names.matches(id)
    }

    fn periods(&self) -> &[Period] {
        match &self.prices {
            Prices::Fixed(_) => &[],
            Prices::Dated(periods) => periods,
        }
    }

    fn variants(&self) -> impl DoubleEndedIterator<Item = &Period> {
        self.price_variants.iter().flatten()
    }

    /// The days on which some rate changes, after `None` for the beginning.
    pub fn days(&self) -> Result<BTreeSet<Option<Date>>, String> {
        let all = || self.periods().iter().chain(self.variants());
        if all().any(|period| period.constraint.is_some() && period.from().is_none()) {
            return Err("its price depends on the time of day".into());
        }
        Ok(all().map(Period::from).chain([None]).collect())
    }

    /// The last period that has begun holds, and over it the first variant that names each unit.
    pub fn rates(&self, tier: Tier, day: Option<Date>) -> Option<Rates> {
        let standard = match &self.prices {
            Prices::Fixed(prices) => prices,
            Prices::Dated(all) => &all.iter().rfind(|period| period.from() <= day).or(all.first())?.prices,
        };
        let mut variants =
            self.variants().rev().filter(|it| it.tier() == Some(tier) && it.from() <= day).peekable();
        (tier == Tier::Standard || variants.peek().is_some()).then(|| {
            let listed = standard.iter().chain(variants.flat_map(|variant| &variant.prices));
            listed.filter_map(|(unit, amount)| Some((unit.clone(), amount.clone()?))).collect()
        })
    }
}
