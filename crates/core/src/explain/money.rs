//! Traps in what a request costs.

use jiff::Timestamp;
use rust_decimal::Decimal;
use serde::Serialize;

use super::{Move, Side, Trap};
use crate::estimate::{Estimate, expected_output};
use crate::json::At;
use crate::model::{Lifetime, Request, Tier, Usage};
use crate::pricing::{Card, Item, Price};

/// The likely cost of one request, in USD. An amount is `None` where a rate is unknown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Quote {
    pub input_tokens: u64,
    /// That of a usual answer, without reasoning.
    pub output_tokens: u64,
    pub uncached: Option<Decimal>,
    /// With all of the input read from the cache.
    pub cached: Option<Decimal>,
}

pub(super) fn quote(request: &Request, price: Option<&Price>, time: Timestamp) -> Quote {
    let (input, output) = (Estimate::of(request).tokens(), expected_output(request));
    let total = |usage: Usage| price?.cost(&Usage { output, ..usage }, time).total();
    Quote {
        input_tokens: input,
        output_tokens: output,
        uncached: total(Usage { input, ..Usage::default() }),
        cached: total(Usage { cache_read: input, ..Usage::default() }),
    }
}

fn cards<'a>(side: &Side<'a>, time: Timestamp) -> &'a [Card] {
    side.price.map_or(&[], |price| price.cards(Tier::Standard, time))
}

pub(super) fn caching(moving: &Move<'_>) -> Option<Trap> {
    let Move { request, from, to, time, .. } = moving;
    let tools = request.tools().iter().filter_map(|tool| tool.cache);
    let mark =
        tools.chain(request.blocks().filter_map(|block| block.cache)).chain(request.settings.cache).next();
    let at = mark.map(|mark| mark.at).or(request.settings.cache_key.as_ref().map(|key| key.at));
    let (before, after) = (&from.facts().cache, &to.facts().cache);
    let starts_needing_markers = after.needs_markers && !before.needs_markers;
    let (was, is) = (cache_terms(from, *time), cache_terms(to, *time));
    if was == is || at.is_none() && !starts_needing_markers {
        return None;
    }
    let advice = if starts_needing_markers {
        "mark the end of the part that stays the same, or nothing is cached"
    } else if after.max_markers == Some(0) {
        "remove the markers, and keep what stays the same at the start of the prompt"
    } else {
        "keep the output's markers, and check that your pauses fit the lifetime and your reads repay the writes"
    };
    moving.trap("caching", at.unwrap_or_default(), format!("{from} {was}; {to} {is}"), advice)
}

/// When a model caches, for how long and at what rates.
fn cache_terms(side: &Side<'_>, time: Timestamp) -> String {
    let (rules, card) = (&side.facts().cache, cards(side, time).first());
    let how = match (rules.needs_markers, rules.max_markers) {
        (true, _) => "caches only at markers",
        (_, Some(0)) => "caches by itself and takes no markers",
        _ => "caches by itself and at markers",
    };
    let rate = |item| card.and_then(|card| card.rate(item));
    let lifetime = |lifetime: &Lifetime| match rate(Item::cache_write(*lifetime)) {
        Some(rate) => format!("{} at ${rate}", lifetime.name()),
        None => lifetime.name().into(),
    };
    let lifetimes = rules.lifetimes.iter().flatten().filter(|_| rules.max_markers != Some(0));
    let writes =
        lifetimes.map(lifetime).reduce(|a, b| format!("{a} or {b}")).map(|all| format!("writes for {all}"));
    let reads = rate(Item::CacheRead).map(|rate| format!("reads at ${rate} per million tokens"));
    [how.to_owned()].into_iter().chain(writes).chain(reads).collect::<Vec<_>>().join(", ")
}

pub(super) fn long_context(moving: &Move<'_>) -> Option<Trap> {
    let (to, tokens) = (&moving.to, Estimate::of(moving.request).tokens());
    if let Some(most) = to.facts().max_input_tokens.filter(|most| tokens > *most) {
        let message = format!("the input of about {tokens} tokens is more than the {most} that {to} takes");
        return moving.trap(
            "context_exceeded",
            At::default(),
            message,
            "shorten or compact it, or pick a larger model",
        );
    }
    let [base, longer @ ..] = cards(to, moving.time) else { return None };
    // The count is a guess, so a boundary that it comes within a fifth of is worth a warning too.
    let long = longer.iter().rfind(|card| tokens > card.above - card.above / 5)?;
    let message = format!(
        "the input of about {tokens} tokens is {} {}, above which {to} bills the whole request at ${} in and ${} out \
         per million tokens, not ${} and ${}",
        if tokens > long.above { "past" } else { "near" },
        long.above,
        long.input,
        long.output,
        base.input,
        base.output,
    );
    moving.trap(
        "long_context",
        At::default(),
        message,
        format!("keep the input within {} tokens, or budget for the higher rates", long.above),
    )
}
