//! What an attempt can cost, and whether a budget affords it.

use std::sync::Arc;
use std::time::Duration;

use interlingua_core::failure::{ErrorClass, Failure};
use interlingua_core::model::{Thinking, Usage};
use interlingua_core::pricing::{Bound, Cost, Decimal, Item, Line, Price};
use jiff::Timestamp;

use super::{Budget, access, bound};
use crate::Config;
use crate::routing::Prepared;

/// For a model whose highest output limit the registry does not have. Nearly every model takes this one.
const USUAL_LIMIT: u64 = 8192;
/// A limit that the budget sets is no lower than this just to leave room for other requests.
const USEFUL_LIMIT: u64 = 1024;
/// A request without a limit takes one share of what is free. There is a share for each attempt in flight, and
/// this many more, so that the shares shrink slowly.
const SHARES: u32 = 4;

#[derive(Clone)]
pub(super) struct Quote {
    price: Arc<Price>,
    bound: Bound,
    time: Timestamp,
    answers: u64,
    /// The output limit is chosen between these two, which are equal where the client set it.
    least: u64,
    most: u64,
}

/// Where a budget stands.
pub(super) struct Standing {
    pub budget: Budget,
    pub spent: Decimal,
    pub held: Decimal,
    pub holds: u32,
}

impl Quote {
    /// `open_ended` says that the client set no output limit.
    pub fn new(
        config: &Config,
        prepared: &Prepared,
        open_ended: bool,
        time: Timestamp,
    ) -> Result<Self, Failure> {
        let (target, settings) = (&prepared.target, &prepared.request.settings);
        let capabilities = &target.capabilities;
        let unpriced = |what: &str| {
            let message = format!("this key has a budget, and {what}, so its cost cannot be limited");
            Failure::new(ErrorClass::InvalidRequest, message).with_status(403).with_code("model_unpriced")
        };
        let price = config.registry.price(&target.model, target.protocol, target.provider.preset.as_deref());
        let price =
            price.ok_or_else(|| unpriced(&format!("{target} has no `price` under [models]")))?.clone();
        if !access::other_models(&prepared.request).is_empty() {
            return Err(unpriced("the request lets the vendor use another model"));
        }
        let limit = settings.max_output_tokens.as_ref().map(|limit| limit.value);
        let most = limit.or(capabilities.max_output_tokens).unwrap_or(USUAL_LIMIT);
        let thinking = match settings.thinking.as_ref().map(|thinking| thinking.value) {
            Some(Thinking::Budget(tokens)) if capabilities.reasoning.budget_below_limit => tokens,
            _ => 0,
        };
        let least = capabilities.min_output_tokens.max(thinking.saturating_add(1));
        let quote = Self {
            price,
            bound: bound::of(prepared),
            time,
            answers: settings.candidates.as_ref().map_or(1, |count| count.value.max(1)),
            least: if open_ended { least.min(most) } else { most },
            most,
        };
        let lacks_rate =
            || unpriced(&format!("{target} has no price for a tier, cache or tool that is asked for"));
        quote.ceiling(0).ok_or_else(lacks_rate)?;
        Ok(quote)
    }

    fn ceiling(&self, limit: u64) -> Option<Decimal> {
        self.price.ceiling(&Bound { output: limit.saturating_mul(self.answers), ..self.bound }, self.time)
    }

    /// The highest limit that `usd` pays for, if it pays for the least.
    fn limit_for(&self, usd: Decimal) -> Option<u64> {
        self.ceiling(self.least).filter(|ceiling| *ceiling <= usd)?;
        Some((self.price.affordable_output(&self.bound, usd, self.time)? / self.answers).min(self.most))
    }

    /// The output limit to send.
    pub fn grant(
        &self,
        key: &str,
        Standing { budget, spent, held, holds }: Standing,
    ) -> Result<u64, Failure> {
        let left = budget.usd - spent;
        let Some(alone) = self.limit_for(left) else {
            let (left, cost) = (left.max(Decimal::ZERO).normalize(), self.ceiling(self.least));
            let cost = cost.map_or("more".into(), |usd| format!("up to ${}", usd.normalize()));
            let message = format!(
                "the key `{key}` has ${left} left of its budget of {budget}, and this request can cost {cost}; \
                 raise the budget, or ask for less"
            );
            // Google's SDKs retry every 429, whatever its headers say.
            let failure = Failure::new(ErrorClass::QuotaExhausted, message).with_status(402);
            return Err(failure.with_code("insufficient_quota"));
        };
        let useful = alone.min(self.least.saturating_add(USEFUL_LIMIT - 1));
        if self.limit_for(left - held).is_none_or(|limit| limit < useful) {
            let message = format!(
                "the rest of the budget of the key `{key}` is reserved for {holds} requests in flight; try again \
                 when they have ended"
            );
            let failure = Failure::new(ErrorClass::RateLimit, message).with_code("budget_reserved");
            return Err(Failure { retry_after: Some(Duration::from_secs(1)), ..failure });
        }
        let input = self.ceiling(0).unwrap_or_default();
        let share = input + (left - held - input) / Decimal::from(holds.saturating_add(SHARES));
        Ok(self.limit_for(share).unwrap_or_default().max(useful))
    }

    /// What would have been reserved for exactly this `usage`.
    pub fn for_usage(&self, usage: &Usage) -> Option<Decimal> {
        let (input, output, web_searches) = (usage.total_input(), usage.total_output(), usage.web_searches);
        self.price.ceiling(&Bound { input, output, web_searches, ..self.bound }, self.time)
    }

    /// The bill if the attempt uses all that it can.
    pub fn worst(&self, limit: u64) -> Cost {
        let (input, all) = (self.ceiling(0), self.ceiling(limit));
        let line = |item, count, usd| Line { item, count, rate: None, usd };
        let output = all.zip(input).map(|(all, input)| all - input);
        let lines = vec![line(Item::Input, self.bound.input, input), line(Item::Output, limit, output)];
        Cost { lines, unknown: None, version: self.price.version().into() }
    }
}
