//! What a request is likely to cost at a target.

use interlingua_core::estimate::expected_output;
use interlingua_core::model::{Request, Tier, Usage};
use interlingua_core::pricing::Decimal;
use interlingua_core::registry::Registry;
use jiff::Timestamp;

use super::candidate::Candidate;
use super::conversation::Conversation;

/// Vendors cache no shorter prompt.
const SHORTEST_CACHE: u64 = 1024;

/// In USD, with the cache that the target holds, or has to write first. `None` if its price is unknown.
pub(super) fn expected(
    candidate: &Candidate,
    request: &Request,
    conversation: &Conversation,
    registry: &Registry,
    date: Timestamp,
) -> Option<Decimal> {
    let target = &candidate.target;
    let price = registry.price(&target.model, target.protocol, target.provider.preset.as_deref())?;
    let input = conversation.size.tokens();
    let cached = candidate.cached.filter(|cached| *cached >= SHORTEST_CACHE).unwrap_or(0).min(input);
    let tier = request.settings.tier.as_ref().map(|tier| tier.value);
    let plain = Usage {
        input: input - cached,
        cache_read: cached,
        output: expected_output(request),
        tier: tier.filter(|tier| *tier != Tier::Other && !price.cards(*tier, date).is_empty()),
        ..Usage::default()
    };
    let mut writing = Usage { input: 0, ..plain };
    writing.set_cache_write(conversation.lifetime_at(target), plain.input);
    let writes = conversation.continues && input >= SHORTEST_CACHE;
    // A price list without a rate for the cache bills those tokens as input.
    let uncached = Usage { input, cache_read: 0, ..plain };
    [writes.then_some(writing), Some(plain), Some(uncached)]
        .iter()
        .flatten()
        .find_map(|usage| price.cost(usage, date).total())
}
