//! What `interlingua translate --explain` adds.

use interlingua::Decimal;
use interlingua_core::explain::{self, Endpoint};
use interlingua_core::model::Request;
use interlingua_core::registry::Registry;

/// The traps of the move, then the likely cost before and after it.
pub fn describe(request: &Request, from: Endpoint<'_>, to: Endpoint<'_>, registry: &Registry) -> String {
    let now = jiff::Timestamp::now();
    let traps = explain::traps(request, from, to, registry, now);
    let mut lines: Vec<_> = traps.iter().map(ToString::to_string).collect();
    let [before, after] = [from, to].map(|endpoint| explain::quote(request, endpoint, registry, now));
    lines.push(format!(
        "cost of about {} tokens in and {} out, reasoning aside:",
        before.input_tokens, before.output_tokens
    ));
    let usd = |amount: Option<Decimal>| amount.map_or("unknown".into(), |amount| format!("${amount}"));
    for (label, endpoint, quote) in [("before", from, before), ("after", to, after)] {
        let model = if endpoint.model.is_empty() { "no model named" } else { endpoint.model }.escape_debug();
        let cached = quote.cached.map(|cached| format!(", or ${cached} from the cache")).unwrap_or_default();
        lines.push(format!("  {label} ({model}): {}{cached}", usd(quote.uncached)));
    }
    lines.join("\n")
}
