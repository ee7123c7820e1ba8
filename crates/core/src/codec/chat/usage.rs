//! Token counts, which every lookalike server reports a little differently.

use crate::codec::openai_tier::tier_name;
use crate::json::{Node, Writer};
use crate::model::{Lifetime, Tier, Usage};

const INPUT: &str = "prompt_tokens_details";
const OUTPUT: &str = "completion_tokens_details";

/// Reads the `usage` of a reply or a chunk. Counters are cumulative, and one that is absent keeps its value.
pub(super) fn update(body: Node<'_>, node: Node<'_>, usage: &mut Usage) {
    let first = |paths: &[&[&str]], or: u64| paths.iter().find_map(|path| node.count(path)).unwrap_or(or);
    let prompt = first(&[&["prompt_tokens"]], usage.total_input());
    let cached: &[&[&str]] = &[
        &[INPUT, "cached_tokens"],
        &["prompt_cache_hit_tokens"],
        &["num_cached_tokens"],
        &["cached_tokens"],
    ];
    let read = first(cached, usage.cache_read).min(prompt);
    let written = first(
        &[&[INPUT, "cache_write_tokens"], &["cache_creation_input_tokens"]],
        usage.total_cache_writes(),
    );
    let written = written.min(prompt - read);
    let long = [INPUT, "cache_write_tokens_details", "ttl_12h_tokens"];
    let long = first(&[&long], usage.cache_write(Lifetime::TwelveHours)).min(written);
    (usage.input, usage.cache_read) = (prompt - read - written, read);
    usage.set_cache_write(Lifetime::HalfHour, written - long);
    usage.set_cache_write(Lifetime::TwelveHours, long);

    // Google and xAI count reasoning in the total but not in the completion.
    let completion = first(&[&["completion_tokens"]], usage.total_output());
    let outside = first(&[&["total_tokens"]], 0).saturating_sub(prompt).saturating_sub(completion);
    let output = completion + outside;
    let reasoning = first(&[&[OUTPUT, "reasoning_tokens"], &["reasoning_tokens"]], usage.reasoning);
    usage.reasoning = reasoning.max(outside).min(output);
    usage.output = output - usage.reasoning;

    usage.input_audio = first(&[&[INPUT, "audio_tokens"]], usage.input_audio).min(usage.input);
    usage.output_audio = first(&[&[OUTPUT, "audio_tokens"]], usage.output_audio).min(usage.output);
    usage.output_image =
        first(&[&[OUTPUT, "image_tokens"]], usage.output_image).min(usage.output - usage.output_audio);
    let searches: &[&[&str]] = &[
        &["server_tool_use", "web_search_requests"],
        &["server_tool_use_details", "web_search_requests"],
        &["num_search_queries"],
    ];
    usage.web_searches = first(searches, usage.web_searches);
    let tier = |node: Node<'_>| Tier::parse(&node.get("service_tier")?.str().ok()?);
    usage.tier = tier(body).or(tier(node)).or(usage.tier);
}

/// Writes the members of a reply or a chunk that report usage.
pub(super) fn encode(usage: &Usage, out: &mut Writer) {
    let some = |count: u64| (count > 0).then_some(count);
    out.optional("service_tier", usage.tier.and_then(tier_name));
    out.member("usage").object(|out| {
        out.field("prompt_tokens", usage.total_input());
        out.field("completion_tokens", usage.total_output());
        out.field("total_tokens", usage.total());
        out.member(INPUT).object(|out| {
            out.field("cached_tokens", usage.cache_read);
            out.optional("cache_write_tokens", some(usage.total_cache_writes()));
            out.optional("audio_tokens", some(usage.input_audio.saturating_add(usage.cache_read_audio)));
        });
        out.member(OUTPUT).object(|out| {
            out.field("reasoning_tokens", usage.reasoning);
            out.optional("audio_tokens", some(usage.output_audio));
            out.optional("image_tokens", some(usage.output_image));
        });
        if usage.web_searches > 0 {
            out.member("server_tool_use").object(|out| out.field("web_search_requests", usage.web_searches));
        }
    });
}
