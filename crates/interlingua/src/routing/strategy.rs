//! The order among targets that can serve a request equally well.

use serde::{Deserialize, Serialize};

/// How a route orders its targets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Strategy {
    /// As listed.
    #[default]
    Order,
    /// By the expected cost of this request. Unknown prices go last.
    Cheapest,
    /// By recent latency. A target without a measurement goes first, to get one.
    Latency,
    /// At random, in proportion to the route's weights.
    Weights,
}

impl Strategy {
    /// Its name in the configuration.
    pub fn name(self) -> &'static str {
        match self {
            Self::Order => "order",
            Self::Cheapest => "cheapest",
            Self::Latency => "latency",
            Self::Weights => "weights",
        }
    }

    /// Why a target comes after another.
    pub(super) fn against(self) -> &'static str {
        match self {
            Self::Order => "it is listed later",
            Self::Cheapest => "it is not known to be cheaper",
            Self::Latency => "it has not been measured to be faster",
            Self::Weights => "it lost the weighted draw",
        }
    }
}

/// A target's place in a weighted draw. Each has the lowest in proportion to its weight.
pub(super) fn draw(weight: u32, chance: f64) -> u128 {
    if weight == 0 { u128::MAX } else { (-(1.0 - chance).ln() / f64::from(weight) * 1e24) as u128 }
}
