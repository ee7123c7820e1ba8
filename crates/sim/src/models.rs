//! What each model accepts, as of January 2027.

use std::time::Duration;

use crate::cache::Policy;
use crate::json::among;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Vendor {
    OpenAi,
    Anthropic,
    Google,
    Other,
}

/// Reasons unless told not to.
pub(crate) const THINKS: u32 = 1;
/// Cannot be told not to reason.
pub(crate) const ALWAYS_THINKS: u32 = 1 << 1;
pub(crate) const NEVER_THINKS: u32 = 1 << 2;
pub(crate) const NO_BUDGET: u32 = 1 << 3;
pub(crate) const NO_ADAPTIVE: u32 = 1 << 4;
/// Takes `between_tools` thinking.
pub(crate) const BETWEEN_TOOLS: u32 = 1 << 5;
/// Must think at efforts above `high`.
pub(crate) const THINKS_ABOVE_HIGH: u32 = 1 << 6;
/// Shows no thinking text unless asked.
pub(crate) const HIDES_THINKING: u32 = 1 << 7;
/// Binds thinking to the conversation before it.
pub(crate) const BINDS_PREFIX: u32 = 1 << 8;
/// Wants its reasoning state back with the calls of the current turn.
pub(crate) const NEEDS_REASONING: u32 = 1 << 9;
/// On GPT, only while it reasons.
pub(crate) const NO_SAMPLING: u32 = 1 << 10;
/// Takes `temperature` or `top_p`, not both.
pub(crate) const ONE_SAMPLER: u32 = 1 << 11;
/// Takes neither penalties nor several candidates.
pub(crate) const NO_PENALTIES: u32 = 1 << 12;
pub(crate) const NO_STOP: u32 = 1 << 13;
pub(crate) const NO_PREFILL: u32 = 1 << 14;
pub(crate) const NO_FORCED_TOOLS: u32 = 1 << 15;
/// On Chat, function tools need the effort `none`.
pub(crate) const NO_CHAT_TOOL_REASONING: u32 = 1 << 16;
/// Takes no system text in mid-conversation.
pub(crate) const NO_SYSTEM_TURNS: u32 = 1 << 17;
pub(crate) const NO_JSON_SCHEMA: u32 = 1 << 18;
pub(crate) const NO_JSON_WITH_TOOLS: u32 = 1 << 19;
/// Takes explicit cache breakpoints and charges for cache writes.
pub(crate) const BREAKPOINTS: u32 = 1 << 20;
/// Call ids are nine letters and digits.
pub(crate) const SHORT_IDS: u32 = 1 << 21;
pub(crate) const NO_CALL_IDS: u32 = 1 << 22;

pub(crate) struct Model {
    pub vendor: Vendor,
    pub names: &'static str,
    pub input_tokens: u64,
    pub output_tokens: u64,
    /// The smallest prefix that it caches.
    cached_tokens: u64,
    pub efforts: &'static str,
    traits: u32,
}

const fn row(
    vendor: Vendor,
    names: &'static str,
    sizes: [u64; 3],
    efforts: &'static str,
    traits: u32,
) -> Model {
    let [input_tokens, output_tokens, cached_tokens] = sizes;
    Model { vendor, names, input_tokens, output_tokens, cached_tokens, efforts, traits }
}

pub(crate) const ANY_EFFORT: &str = "none minimal low medium high xhigh max";
const NONE_TO_MAX: &str = "none low medium high xhigh max";
const NONE_TO_XHIGH: &str = "none low medium high xhigh";
const MINIMAL_TO_HIGH: &str = "minimal low medium high";
const LOW_TO_MAX: &str = "low medium high xhigh max";
const LOW_TO_HIGH: &str = "low medium high";

const GPT_5: u32 = NO_SAMPLING | NO_STOP;
const GPT_6: u32 = GPT_5 | THINKS | NO_CHAT_TOOL_REASONING | BREAKPOINTS;
const CLAUDE_4_7: u32 = NO_SAMPLING | NO_PREFILL | NO_BUDGET | HIDES_THINKING;
const CLAUDE_5: u32 = CLAUDE_4_7 | THINKS;
const CLAUDE_5_5: u32 = CLAUDE_5 | BINDS_PREFIX | ALWAYS_THINKS | NO_FORCED_TOOLS;
const GEMINI_2: u32 = NO_CALL_IDS | NO_SYSTEM_TURNS | NO_JSON_WITH_TOOLS;
const GEMINI_3: u32 = THINKS | NEEDS_REASONING | NO_SYSTEM_TURNS;
const GEMINI_4: u32 = THINKS | NEEDS_REASONING | NO_BUDGET | NO_PREFILL;

const GPT: [u64; 3] = [922_000, 128_000, 1024];
const SMALLER_GPT: [u64; 3] = [272_000, 128_000, 1024];
const CLAUDE: [u64; 3] = [1_000_000, 128_000, 512];
const OLDER_CLAUDE: [u64; 3] = [1_000_000, 128_000, 1024];
const GEMINI: [u64; 3] = [1_048_576, 65_536, 4096];
/// Continuations let the output fill the window.
const LONG_GEMINI: [u64; 3] = [1_048_576, 1_048_576, 4096];

#[rustfmt::skip]
pub(crate) static MODELS: &[Model] = {
    use Vendor::*;
    &[
        row(OpenAi, "gpt-6.3-astra gpt-6.2-astra gpt-6-astra gpt-6.2-sol gpt-6.1-sol", GPT, LOW_TO_MAX, GPT_6),
        row(OpenAi, "gpt-6.1-terra gpt-6-sol gpt-6-luna", GPT, NONE_TO_MAX, GPT_6),
        row(OpenAi, "gpt-5.6 gpt-5.6-sol gpt-5.6-terra gpt-5.6-luna", GPT, NONE_TO_MAX, GPT_6),
        row(OpenAi, "gpt-5.5", GPT, NONE_TO_XHIGH, GPT_5 | THINKS),
        row(OpenAi, "gpt-5.4", GPT, NONE_TO_XHIGH, GPT_5 | NO_CHAT_TOOL_REASONING),
        row(OpenAi, "gpt-5.4-mini gpt-5.4-nano", SMALLER_GPT, NONE_TO_XHIGH, GPT_5 | NO_CHAT_TOOL_REASONING),
        row(OpenAi, "gpt-5.2", SMALLER_GPT, NONE_TO_XHIGH, GPT_5),
        row(OpenAi, "gpt-5.1", SMALLER_GPT, "none low medium high", GPT_5),
        row(OpenAi, "gpt-5 gpt-5-mini gpt-5-nano", SMALLER_GPT, MINIMAL_TO_HIGH, GPT_5 | THINKS),
        row(OpenAi, "o3 o4-mini", [200_000, 100_000, 1024], LOW_TO_HIGH, GPT_5 | THINKS),
        row(OpenAi, "o3-mini", [200_000, 100_000, 1024], LOW_TO_HIGH, NO_SAMPLING | THINKS),
        row(OpenAi, "gpt-4.1 gpt-4.1-mini gpt-4.1-nano", [1_047_576, 32_768, 1024], "", NEVER_THINKS),
        row(OpenAi, "gpt-4o gpt-4o-mini", [128_000, 16_384, 1024], "", NEVER_THINKS),
        row(OpenAi, "gpt-4-turbo", [128_000, 4096, 1024], "", NEVER_THINKS | NO_JSON_SCHEMA),

        row(Anthropic, "claude-fable-5-2 claude-fable-5-1", CLAUDE, LOW_TO_MAX, CLAUDE_5_5),
        row(Anthropic, "claude-opus-5-6 claude-opus-5-5 claude-sonnet-5-6", CLAUDE, LOW_TO_MAX, CLAUDE_5_5),
        row(Anthropic, "claude-sonnet-5-5", CLAUDE, LOW_TO_MAX, CLAUDE_5_5 | BETWEEN_TOOLS),
        row(Anthropic, "claude-haiku-5-5", CLAUDE, LOW_TO_MAX, CLAUDE_5 | BINDS_PREFIX | THINKS_ABOVE_HIGH),
        row(Anthropic, "claude-fable-5", CLAUDE, LOW_TO_MAX, CLAUDE_5 | ALWAYS_THINKS),
        row(Anthropic, "claude-opus-5", CLAUDE, LOW_TO_MAX, CLAUDE_5 | THINKS_ABOVE_HIGH),
        row(Anthropic, "claude-sonnet-5", OLDER_CLAUDE, LOW_TO_MAX, CLAUDE_5),
        row(Anthropic, "claude-opus-4-8", OLDER_CLAUDE, LOW_TO_MAX, CLAUDE_4_7),
        row(Anthropic, "claude-opus-4-7", OLDER_CLAUDE, LOW_TO_MAX, CLAUDE_4_7 | NO_SYSTEM_TURNS),
        row(Anthropic, "claude-opus-4-6 claude-sonnet-4-6", OLDER_CLAUDE, "low medium high max", NO_SYSTEM_TURNS | ONE_SAMPLER | NO_PREFILL),
        row(Anthropic, "claude-opus-4-5", [200_000, 64_000, 4096], LOW_TO_HIGH, NO_SYSTEM_TURNS | ONE_SAMPLER | NO_ADAPTIVE),
        row(Anthropic, "claude-sonnet-4-5", [200_000, 64_000, 1024], "", NO_SYSTEM_TURNS | ONE_SAMPLER | NO_ADAPTIVE),
        row(Anthropic, "claude-haiku-4-5", [200_000, 64_000, 4096], "", NO_SYSTEM_TURNS | ONE_SAMPLER | NO_ADAPTIVE),
        row(Anthropic, "claude-3-5-haiku", [200_000, 8192, 2048], "", NO_SYSTEM_TURNS | NEVER_THINKS | NO_JSON_SCHEMA),

        row(Google, "gemini-helium", LONG_GEMINI, "minimal low medium high xhigh", GEMINI_4),
        row(Google, "gemini-4-hydrogen gemini-4-neon", LONG_GEMINI, "low medium high xhigh", GEMINI_4 | NO_PENALTIES),
        row(Google, "gemini-4-carbon gemini-4-argon", LONG_GEMINI, LOW_TO_HIGH, GEMINI_4 | NO_PENALTIES),
        row(Google, "gemini-3.8-flash gemini-3.7-flash", GEMINI, LOW_TO_HIGH, GEMINI_3 | NO_PREFILL),
        row(Google, "gemini-3.6-flash gemini-3.5-flash-lite", GEMINI, MINIMAL_TO_HIGH, GEMINI_3 | NO_PREFILL),
        row(Google, "gemini-3.5-flash gemini-3.1-flash-lite gemini-3-flash-preview", GEMINI, MINIMAL_TO_HIGH, GEMINI_3),
        row(Google, "gemini-3.1-pro-preview gemini-3-pro-preview", GEMINI, LOW_TO_HIGH, GEMINI_3 | ALWAYS_THINKS),
        row(Google, "gemini-2.5-pro", GEMINI, "", GEMINI_2 | THINKS | ALWAYS_THINKS),
        row(Google, "gemini-2.5-flash", GEMINI, "", GEMINI_2 | THINKS),
        row(Google, "gemini-2.5-flash-lite", GEMINI, "", GEMINI_2),
        row(Google, "gemini-2.0-flash gemini-2.0-flash-lite", [1_048_576, 8192, 4096], "", GEMINI_2 | NEVER_THINKS),

        row(Other, "deepseek-reasoner", [128_000, 64_000, 64], ANY_EFFORT, THINKS | NEEDS_REASONING),
        row(Other, "mistral-large mistral-medium mistral-small", [128_000, 128_000, u64::MAX], ANY_EFFORT, SHORT_IDS),
    ]
};

static UNKNOWN: Model = row(Vendor::Other, "", [10_000_000, u64::MAX, 1024], ANY_EFFORT, 0);

impl Model {
    /// The entry for a name, or for a dated or `-latest` form of one.
    pub fn find(name: &str) -> &'static Self {
        let is_version = |suffix: &str| {
            suffix == "latest"
                || (suffix.starts_with(['0', '2'])
                    && suffix.len() >= 3
                    && !suffix.contains(char::is_alphabetic))
        };
        let names_it = |known: &str| match name.strip_prefix(known) {
            Some(rest) => rest.is_empty() || rest.strip_prefix('-').is_some_and(is_version),
            None => false,
        };
        MODELS.iter().find(|model| model.names.split(' ').any(names_it)).unwrap_or(&UNKNOWN)
    }

    /// Whether it has any of these traits.
    pub fn has(&self, traits: u32) -> bool {
        self.traits & traits != 0
    }

    pub fn takes_effort(&self, effort: &str) -> bool {
        among(&effort.to_ascii_lowercase(), self.efforts)
    }

    /// `host` is the vendor whose endpoint it is reached by.
    pub fn cache_policy(&self, host: Vendor) -> Policy {
        let (lookback, short, long) =
            if host == Vendor::Anthropic { (20, 5, 60) } else { (usize::MAX, 30, 720) };
        let [short, long] = [short, long].map(Duration::from_mins);
        Policy { minimum_tokens: self.cached_tokens, lookback, short, long }
    }
}
