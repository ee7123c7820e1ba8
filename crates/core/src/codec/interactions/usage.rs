//! Token counts.

use crate::json::{Node, Writer};
use crate::model::{Tier, Usage};

/// The vendor's counters. They are running totals, so each one overwrites and an absent one keeps its value.
#[derive(Default)]
pub(super) struct Counters {
    /// With the cached tokens.
    input: u64,
    cached: u64,
    /// What the vendor's own tools added to the prompt.
    tool_use: u64,
    output: u64,
    thoughts: u64,
}

impl Counters {
    pub fn update(&mut self, node: Node<'_>, usage: &mut Usage) {
        for (counter, name) in [
            (&mut self.input, "total_input_tokens"),
            (&mut self.cached, "total_cached_tokens"),
            (&mut self.tool_use, "total_tool_use_tokens"),
            (&mut self.output, "total_output_tokens"),
            (&mut self.thoughts, "total_thought_tokens"),
        ] {
            *counter = node.count(&[name]).unwrap_or(*counter);
        }
        usage.cache_read = self.cached.min(self.input);
        usage.input = (self.input - usage.cache_read).saturating_add(self.tool_use);
        (usage.output, usage.reasoning) = (self.output, self.thoughts);
        if let Some(total) = node.count(&["total_tokens"]) {
            self.reconcile(total, usage);
        }
        let tokens = |list, modality| share(node, list, ("modality", modality), "tokens");
        let cached_audio = tokens("cached_tokens_by_modality", "audio");
        usage.cache_read_audio = cached_audio.unwrap_or(usage.cache_read_audio).min(usage.cache_read);
        let audio = tokens("input_tokens_by_modality", "audio");
        let uncached_audio = audio.map(|audio| audio.saturating_sub(usage.cache_read_audio));
        usage.input_audio = uncached_audio.unwrap_or(usage.input_audio).min(usage.input);
        let output = |modality, before: u64| tokens("output_tokens_by_modality", modality).unwrap_or(before);
        usage.output_audio = output("audio", usage.output_audio).min(usage.output);
        usage.output_image = output("image", usage.output_image).min(usage.output);
        let searches = share(node, "grounding_tool_count", ("type", "google_search"), "count");
        usage.web_searches = searches.unwrap_or(usage.web_searches);
    }

    /// Makes the buckets add up to the vendor's total, which shows whether one counter includes another and
    /// may hold internal tokens that none of them does.
    fn reconcile(&self, total: u64, usage: &mut Usage) {
        match usage.total().checked_sub(total) {
            None => usage.input += total - usage.total(),
            Some(twice) if twice == self.thoughts && twice <= usage.output => usage.output -= twice,
            Some(twice) if twice == self.tool_use => usage.input -= twice,
            Some(_) => {}
        }
    }
}

/// The count in the entry of `list` whose member `key` is `value`.
fn share(node: Node<'_>, list: &str, (key, value): (&str, &str), count: &str) -> Option<u64> {
    let is_it = |name: Node<'_>| name.str().is_ok_and(|name| name.eq_ignore_ascii_case(value));
    node.get(list)?.children().find(|entry| entry.get(key).is_some_and(is_it))?.count(&[count])
}

pub(super) fn encode(usage: &Usage, out: &mut Writer) {
    let tier = match usage.tier {
        Some(Tier::Flex) => Some("flex"),
        Some(Tier::Standard) => Some("standard"),
        Some(Tier::Priority) => Some("priority"),
        Some(Tier::Other) | None => None,
    };
    out.optional("service_tier", tier);
    out.member("usage").object(|out| {
        out.field("total_tokens", usage.total());
        out.field("total_input_tokens", usage.total_input());
        out.field("total_cached_tokens", usage.cache_read);
        out.field("total_output_tokens", usage.output);
        out.field("total_thought_tokens", usage.reasoning);
        out.field("total_tool_use_tokens", 0);
        let audio = usage.input_audio.saturating_add(usage.cache_read_audio);
        let by_modality = ("modality", "tokens");
        encode_shares("input_tokens_by_modality", by_modality, &[("audio", audio)], out);
        encode_shares("cached_tokens_by_modality", by_modality, &[("audio", usage.cache_read_audio)], out);
        let output = [("audio", usage.output_audio), ("image", usage.output_image)];
        encode_shares("output_tokens_by_modality", by_modality, &output, out);
        encode_shares(
            "grounding_tool_count",
            ("type", "count"),
            &[("google_search", usage.web_searches)],
            out,
        );
    });
}

fn encode_shares(
    list: &'static str,
    (key, count): (&'static str, &'static str),
    shares: &[(&'static str, u64)],
    out: &mut Writer,
) {
    let mut shares = shares.iter().filter(|(_, amount)| *amount > 0).peekable();
    if shares.peek().is_some() {
        out.member(list).array(|out| {
            for (name, amount) in shares {
                out.object(|out| {
                    out.tag(key, name);
                    out.field(count, amount);
                });
            }
        });
    }
}
