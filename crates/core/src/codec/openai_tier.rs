//! The names of service tiers that OpenAI's protocols share.

use crate::model::Tier;

pub(super) fn tier_name(tier: Tier) -> Option<&'static str> {
    match tier {
        Tier::Flex => Some("flex"),
        Tier::Standard => Some("default"),
        Tier::Priority => Some("priority"),
        Tier::Other => None,
    }
}
