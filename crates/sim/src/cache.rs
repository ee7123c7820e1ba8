//! Token counts and prompt caches, both of which follow from a prompt's prefixes.

use std::time::{Duration, Instant};

use serde_json::Value;

use crate::bounded::Bounded;
use crate::json::{Json, among};
use crate::record::Usage;
use crate::signature::{Digest, digest, shorten};

const BYTES_PER_TOKEN: u64 = 4;
const TOKENS_PER_MEDIUM: u64 = 258;
const MAX_CACHED_PREFIXES: usize = 200_000;

pub(crate) fn tokens(text: &str) -> u64 {
    (text.len() as u64).div_ceil(BYTES_PER_TOKEN)
}

/// The start of `text` that fits in this many tokens.
pub(crate) fn truncate(text: &str, tokens: u64) -> &str {
    let bytes = usize::try_from(tokens.saturating_mul(BYTES_PER_TOKEN)).unwrap_or(usize::MAX);
    &text[..text.floor_char_boundary(bytes)]
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Lifetime {
    /// The vendor caches unasked and charges nothing to write.
    Free,
    Short,
    Long,
}

/// A prompt as a growing sequence of blocks. Key order, nulls and cache markers make no difference to it.
#[derive(Default)]
pub(crate) struct Prefixes {
    hasher: blake3::Hasher,
    bytes: u64,
    /// The digest and tokens of the prompt up to the end of each block.
    ends: Vec<(Digest, u64)>,
    /// Positions in `ends`, in rising order.
    pub breakpoints: Vec<(usize, Lifetime)>,
}

impl Prefixes {
    pub fn push(&mut self, role: &str, block: &Value) {
        if block.given() {
            self.hasher.update(role.as_bytes());
            self.absorb("content", block);
            self.ends.push((self.digest(), self.tokens()));
        }
    }

    /// Asks for the prompt so far to be cached.
    pub fn mark(&mut self, lifetime: Lifetime) {
        self.breakpoints.extend(self.ends.len().checked_sub(1).map(|last| (last, lifetime)));
    }

    /// Caches every prefix, as Gemini and older GPT models do.
    pub fn mark_all(&mut self) {
        self.breakpoints = (0..self.ends.len()).map(|position| (position, Lifetime::Free)).collect();
    }

    pub fn digest(&self) -> Digest {
        shorten(self.hasher.finalize())
    }

    pub fn tokens(&self) -> u64 {
        self.bytes.div_ceil(BYTES_PER_TOKEN)
    }

    fn absorb(&mut self, key: &str, value: &Value) {
        match value {
            // A string, a text block and a list of one text block are spellings of one content.
            Value::Array(items) if key == "content" && items.len() == 1 => self.absorb(key, &items[0]),
            Value::Object(_)
                if key == "content" && among(value["type"].text(), "text input_text output_text") =>
            {
                self.absorb("", &value["text"]);
            }
            Value::Object(members) => {
                let mut members: Vec<_> = members.iter().collect();
                members.sort_unstable_by_key(|(key, _)| *key);
                self.hasher.update(b"{");
                for (key, member) in members {
                    if member.given() && key != "cache_control" && key != "prompt_cache_breakpoint" {
                        self.hasher.update(key.as_bytes());
                        self.bytes += 1;
                        // A text document's `data` is text, not base64.
                        self.absorb(if key == "data" && value["type"] == "text" { "" } else { key }, member);
                    }
                }
                self.hasher.update(b"}");
            }
            Value::Array(items) => {
                self.hasher.update(b"[");
                items.iter().for_each(|item| self.absorb("", item));
                self.hasher.update(b"]");
            }
            Value::String(text) => {
                self.hasher.update(&text.len().to_le_bytes()).update(text.as_bytes());
                self.bytes += match key {
                    "signature" | "thoughtSignature" | "thought_signature" | "encrypted_content" => 0,
                    _ if key == "data" || text.starts_with("data:") => TOKENS_PER_MEDIUM * BYTES_PER_TOKEN,
                    _ => text.len() as u64,
                };
            }
            scalar => {
                self.hasher.update(scalar.to_string().as_bytes()).update(b",");
                self.bytes += BYTES_PER_TOKEN;
            }
        }
    }
}

/// How a vendor's cache behaves.
pub(crate) struct Policy {
    pub minimum_tokens: u64,
    /// How many blocks before a breakpoint are searched for a hit.
    pub lookback: usize,
    pub short: Duration,
    pub long: Duration,
}

/// When each prefix expires, and how long a hit renews it for, by account, model and prefix.
pub(crate) struct Cache(Bounded<[Digest; 3], (Instant, Duration)>);

impl Cache {
    pub fn new() -> Self {
        Self(Bounded::new(MAX_CACHED_PREFIXES))
    }

    pub fn forget(&mut self, account: Option<&str>) {
        let account = account.map(digest);
        self.0.remove_where(|[owner, ..]| account.is_none_or(|account| account == *owner));
    }

    /// Reads and writes the cache, and splits the prompt's tokens accordingly.
    pub fn bill(&mut self, account: &str, model: &str, prompt: &Prefixes, policy: &Policy) -> Usage {
        let (account, model, now) = (digest(account), digest(model), Instant::now());
        let mut usage = Usage::default();
        let mut searched = 0;
        for (position, _) in &prompt.breakpoints {
            let start = position.saturating_sub(policy.lookback).max(searched);
            searched = position + 1;
            for (prefix, tokens) in &prompt.ends[start..searched] {
                if let Some((expiry, lifetime)) = self.0.get_mut(&[account, model, *prefix])
                    && *expiry > now
                {
                    *expiry = now + *lifetime;
                    usage.cache_read = *tokens;
                }
            }
        }
        for (position, lifetime) in &prompt.breakpoints {
            let (prefix, tokens) = prompt.ends[*position];
            if tokens < policy.minimum_tokens {
                continue;
            }
            let written = tokens.saturating_sub(usage.total_input());
            match lifetime {
                Lifetime::Free => {}
                Lifetime::Short => usage.cache_write += written,
                Lifetime::Long => usage.cache_write_long += written,
            }
            let lifetime = if *lifetime == Lifetime::Long { policy.long } else { policy.short };
            self.0.insert([account, model, prefix], (now + lifetime, lifetime), 1);
        }
        usage.input = prompt.tokens() - usage.total_input();
        usage
    }
}
