//! Token counts.

use crate::json::{Node, Writer};
use crate::model::{Tier, Usage};

/// The vendor's own counters. Streams repeat running totals, so the latest value of each wins.
#[derive(Default)]
pub(super) struct Counters {
    prompt: u64,
    cached: u64,
    tool_prompt: u64,
    candidates: u64,
    thoughts: u64,
    total: u64,
    prompt_audio: u64,
    cached_audio: u64,
    output_audio: u64,
    output_image: u64,
    tier: Option<Tier>,
}

impl Counters {
    pub fn update(&mut self, metadata: Node<'_>) {
        // A total from an earlier chunk says nothing about later counts.
        self.total = 0;
        for member in metadata.children() {
            let count = |counter: &mut u64| *counter = member.u64().unwrap_or(*counter);
            match () {
                () if member.is_named("promptTokenCount") => count(&mut self.prompt),
                () if member.is_named("candidatesTokenCount") => count(&mut self.candidates),
                () if member.is_named("totalTokenCount") => count(&mut self.total),
                () if member.is_named("thoughtsTokenCount") => count(&mut self.thoughts),
                () if member.is_named("promptTokensDetails") => self.prompt_audio = share(member, "AUDIO"),
                () if member.is_named("cachedContentTokenCount") => count(&mut self.cached),
                () if member.is_named("toolUsePromptTokenCount") => count(&mut self.tool_prompt),
                () if member.is_named("cacheTokensDetails") => self.cached_audio = share(member, "AUDIO"),
                () if member.is_named("candidatesTokensDetails") => {
                    (self.output_audio, self.output_image) = (share(member, "AUDIO"), share(member, "IMAGE"));
                }
                () if member.is_named("serviceTier") || member.is_named("trafficType") => {
                    self.tier = member.str().ok().and_then(|name| Tier::parse(&name)).or(self.tier);
                }
                () => {}
            }
        }
    }

    pub fn usage(&self, web_searches: u64) -> Usage {
        let cache_read = self.cached.min(self.prompt);
        // For media at an address the prompt may be counted in the total alone.
        let named =
            [self.tool_prompt, self.candidates, self.thoughts].into_iter().fold(0, u64::saturating_add);
        let prompt = if self.prompt == 0 { self.total.saturating_sub(named) } else { self.prompt };
        let input = (prompt - cache_read).saturating_add(self.tool_prompt);
        let all_input = input.saturating_add(cache_read);
        // Some servers count thoughts among the candidates' tokens, and some only in the total.
        let generated = self.total.saturating_sub(all_input);
        let output = match generated.checked_sub(self.thoughts) {
            Some(rest) if generated >= self.candidates && self.total > 0 => rest.min(self.candidates),
            _ => self.candidates,
        };
        let cache_read_audio = self.cached_audio.min(cache_read);
        Usage {
            input,
            cache_read,
            output,
            reasoning: self.thoughts.max(generated.saturating_sub(output)),
            web_searches,
            input_audio: self.prompt_audio.saturating_sub(cache_read_audio).min(input),
            cache_read_audio,
            output_audio: self.output_audio.min(output),
            output_image: self.output_image.min(output),
            tier: self.tier,
            ..Usage::default()
        }
    }
}

/// The tokens of one modality in a list of details.
fn share(details: Node<'_>, modality: &str) -> u64 {
    let is_wanted =
        |name: Node<'_>| name.escaped().is_ok_and(|name| name.eq_ignore_ascii_case(modality.as_bytes()));
    let detail = details.children().find(|detail| detail.get("modality").is_some_and(is_wanted));
    detail.and_then(|detail| detail.count(&["tokenCount"])).unwrap_or(0)
}

pub(super) fn encode(usage: &Usage, out: &mut Writer) {
    out.member("usageMetadata").object(|out| {
        out.field("promptTokenCount", usage.total_input());
        out.field("candidatesTokenCount", usage.output);
        out.field("totalTokenCount", usage.total());
        out.optional("cachedContentTokenCount", Some(usage.cache_read).filter(|tokens| *tokens > 0));
        out.optional("thoughtsTokenCount", Some(usage.reasoning).filter(|tokens| *tokens > 0));
        let prompt_audio = usage.input_audio.saturating_add(usage.cache_read_audio);
        details("promptTokensDetails", &[("AUDIO", prompt_audio)], out);
        details("cacheTokensDetails", &[("AUDIO", usage.cache_read_audio)], out);
        details(
            "candidatesTokensDetails",
            &[("AUDIO", usage.output_audio), ("IMAGE", usage.output_image)],
            out,
        );
        out.optional("serviceTier", usage.tier.and_then(tier_name));
    });
}

pub(super) fn tier_name(tier: Tier) -> Option<&'static str> {
    match tier {
        Tier::Flex => Some("flex"),
        Tier::Standard => Some("standard"),
        Tier::Priority => Some("priority"),
        Tier::Other => None,
    }
}

fn details(name: &'static str, shares: &[(&'static str, u64)], out: &mut Writer) {
    let mut shares = shares.iter().filter(|(_, tokens)| *tokens > 0).peekable();
    if shares.peek().is_some() {
        out.member(name).array(|out| {
            for (modality, tokens) in shares {
                out.object(|out| {
                    out.tag("modality", modality);
                    out.field("tokenCount", tokens);
                });
            }
        });
    }
}
