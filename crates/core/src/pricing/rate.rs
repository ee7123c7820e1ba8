//! One price, read exactly.

use std::fmt;

use rust_decimal::Decimal;
use serde::de::{self, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

/// With these limits every amount below ten billion dollars is exact.
const MAX_PLACES: u32 = 12;
const MAX_DOLLARS: i64 = 1_000_000;

/// A number with more digits may have been rounded by the TOML or JSON parser.
const FLOAT_DIGITS: u32 = 15;

/// US dollars for a million tokens, or for a thousand searches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Rate(Decimal);

impl Rate {
    pub fn usd(self) -> Decimal {
        self.0
    }

    /// The price of `count` units when the rate is for 10<sup>`zeros`</sup> of them. It never rounds.
    pub(super) fn times(self, count: u64, zeros: u32) -> Option<Decimal> {
        let mantissa = self.0.mantissa().checked_mul(count.into())?;
        let usd = Decimal::try_from_i128_with_scale(mantissa, self.0.scale() + zeros).ok()?;
        (usd < Decimal::from(1_000_000_000)).then_some(usd)
    }
}

impl std::str::FromStr for Rate {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let usd = Decimal::from_str_exact(text).map(|usd| usd.normalize()).ok();
        usd.filter(|usd| !usd.is_sign_negative() && *usd <= MAX_DOLLARS.into() && usd.scale() <= MAX_PLACES)
            .map(Self)
            .ok_or_else(|| {
                format!(
                    "`{text}` is no rate; write 0 to {MAX_DOLLARS} with up to {MAX_PLACES} decimal places"
                )
            })
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl<'de> Deserialize<'de> for Rate {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Number)
    }
}

struct Number;

impl Visitor<'_> for Number {
    type Value = Rate;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an amount of US dollars, such as 2.5")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Rate, E> {
        text.parse().map_err(E::custom)
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<Rate, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Rate, E> {
        self.visit_str(&number.to_string())
    }

    /// A float prints as the shortest decimal that reads back as it, which is the one that was written.
    fn visit_f64<E: de::Error>(self, number: f64) -> Result<Rate, E> {
        let rate = self.visit_str::<E>(&number.to_string())?;
        if rate.0.mantissa() >= 10_i128.pow(FLOAT_DIGITS) {
            return Err(E::custom(format!("put a rate of more than {FLOAT_DIGITS} digits in quotes")));
        }
        Ok(rate)
    }
}
