//! Token counts.

use serde::{Deserialize, Serialize};

use super::{Lifetime, Tier};

/// What an exchange used. The token buckets do not overlap, so each token is counted once.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    /// Input that was neither read from nor written to a cache.
    pub input: u64,
    pub cache_read: u64,
    /// Input written to a cache, in the order of [`Lifetime::ALL`].
    pub cache_writes: [u64; 4],
    /// Output other than reasoning.
    pub output: u64,
    pub reasoning: u64,
    pub web_searches: u64,
    /// The part of `input` that is audio, which some models price apart.
    pub input_audio: u64,
    /// The part of `cache_read` that is audio.
    pub cache_read_audio: u64,
    /// The part of `output` that is audio.
    pub output_audio: u64,
    /// The part of `output` that is images.
    pub output_image: u64,
    /// The tier that served, where the vendor said.
    pub tier: Option<Tier>,
    /// Billed as well, but in none of the buckets above.
    pub compaction: Compaction,
    /// Tokens that another model used on the way, such as an advisor. They are in no other bucket.
    pub other_model: u64,
}

/// What the vendor used to summarise a long conversation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Compaction {
    pub input: u64,
    pub cache_read: u64,
    pub cache_writes: [u64; 4],
    pub output: u64,
}

impl Compaction {
    /// As the usage of a request of its own, if there was one.
    pub fn usage(self) -> Option<Usage> {
        let Self { input, cache_read, cache_writes, output } = self;
        (self != Self::default()).then(|| Usage {
            input,
            cache_read,
            cache_writes,
            output,
            ..Usage::default()
        })
    }

    /// With `usage` added.
    pub fn and(self, usage: Usage) -> Self {
        let both = self.usage().unwrap_or_default() + Usage { compaction: Self::default(), ..usage };
        let Usage { input, cache_read, cache_writes, .. } = both;
        Self { input, cache_read, cache_writes, output: both.total_output() }
    }
}

impl Usage {
    pub fn cache_write(&self, lifetime: Lifetime) -> u64 {
        self.cache_writes[lifetime as usize]
    }

    pub fn set_cache_write(&mut self, lifetime: Lifetime, tokens: u64) {
        self.cache_writes[lifetime as usize] = tokens;
    }

    pub fn total_cache_writes(&self) -> u64 {
        sum(self.cache_writes)
    }

    /// All input, cached or not.
    pub fn total_input(&self) -> u64 {
        sum([self.input, self.cache_read, self.total_cache_writes()])
    }

    /// All output, with reasoning.
    pub fn total_output(&self) -> u64 {
        sum([self.output, self.reasoning])
    }

    pub fn total(&self) -> u64 {
        sum([self.total_input(), self.total_output()])
    }
}

/// Counts come from upstreams, so they may be anything.
fn sum<const N: usize>(counts: [u64; N]) -> u64 {
    counts.into_iter().fold(0, u64::saturating_add)
}

impl std::ops::Add for Usage {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let both = |bucket: fn(&Self) -> u64| sum([bucket(&self), bucket(&other)]);
        Self {
            input: both(|usage| usage.input),
            cache_read: both(|usage| usage.cache_read),
            cache_writes: Lifetime::ALL.map(|life| sum([self.cache_write(life), other.cache_write(life)])),
            output: both(|usage| usage.output),
            reasoning: both(|usage| usage.reasoning),
            web_searches: both(|usage| usage.web_searches),
            input_audio: both(|usage| usage.input_audio),
            cache_read_audio: both(|usage| usage.cache_read_audio),
            output_audio: both(|usage| usage.output_audio),
            output_image: both(|usage| usage.output_image),
            tier: other.tier.or(self.tier),
            compaction: other.compaction.usage().map_or(self.compaction, |usage| self.compaction.and(usage)),
            other_model: both(|usage| usage.other_model),
        }
    }
}
