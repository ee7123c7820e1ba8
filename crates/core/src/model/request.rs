//! A request for the model's next turn.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Block, CacheMark, Extras, HostedKind, Issuer, Kept, Located, Native, Schema, Tool};
use crate::Protocol;
use crate::json::{At, Document, Fields, Invalid, Json, Node, Text, Writer};
use crate::notes::Notes;

#[derive(Clone, Debug, Default)]
pub struct Request {
    /// The client's protocol, to which every [`Extras`] in the request belongs.
    pub protocol: Option<Protocol>,
    /// The client's body, in which every [`At`] is a place.
    pub document: Option<Arc<Document>>,
    /// Empty until it is known: some protocols name the model in the path.
    pub model: String,
    /// `None` where the body did not say.
    pub stream: Option<bool>,
    /// The protocol's field for a system prompt ahead of the conversation.
    pub instructions: Option<Kept<Turn>>,
    /// One turn for each message, item or step of the client's, until adaptation merges them.
    pub turns: Vec<Kept<Turn>>,
    pub tools: Option<Kept<Vec<Tool>>>,
    pub settings: Kept<Settings, Vec<(Text, Json)>>,
}

impl Request {
    pub fn streams(&self) -> bool {
        self.stream == Some(true)
    }

    pub fn tools(&self) -> &[Tool] {
        self.tools.as_ref().map_or(&[], |tools| tools)
    }

    /// The instructions, then the turns.
    pub fn all_turns(&self) -> impl Iterator<Item = &Kept<Turn>> {
        self.instructions.iter().chain(&self.turns)
    }

    pub fn all_turns_mut(&mut self) -> impl Iterator<Item = &mut Kept<Turn>> {
        self.instructions.iter_mut().chain(&mut self.turns)
    }

    /// Every block in prompt order, with those inside tool results.
    pub fn blocks(&self) -> impl Iterator<Item = &Block> {
        self.all_turns().flat_map(|turn| &turn.blocks).flat_map(Block::with_nested)
    }

    /// Who issued the newest reasoning state whose issuer is known, once the state has been restored.
    pub fn issuer(&self) -> Option<&Issuer> {
        let mut newest_first = self.turns.iter().rev().flat_map(|turn| turn.blocks.iter().rev());
        newest_first.find_map(|block| block.as_reasoning()?.state.as_ref()?.issuer.as_ref())
    }
}

/// Who speaks. Tool results are blocks of a user turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    System,
    Developer,
    User,
    Assistant,
}

impl Role {
    /// Whether this is the system or the developer.
    pub fn instructs(self) -> bool {
        matches!(self, Self::System | Self::Developer)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Turn {
    pub role: Role,
    pub blocks: Vec<Block>,
    pub extras: Extras,
    pub at: At,
}

impl Turn {
    pub fn new(role: Role, blocks: Vec<Block>, at: At) -> Self {
        Self { role, blocks, extras: Extras::default(), at }
    }
}

/// Everything in a request but the model, the conversation and the tools.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Settings {
    pub max_output_tokens: Option<Located<u64>>,
    /// Sampling settings with their digits as the client wrote them.
    pub sampling: Vec<(Sampling, Located<Json>)>,
    pub stop: Option<Located<Vec<Text>>>,
    /// How many answers to give.
    pub candidates: Option<Located<u64>>,
    pub tool_choice: Option<Located<ToolChoice>>,
    pub parallel_calls: Option<Located<bool>>,
    pub format: Option<Located<OutputFormat>>,
    pub effort: Option<Located<Effort>>,
    pub thinking: Option<Located<Thinking>>,
    /// Whether the client wants to read a summary of the reasoning.
    pub summaries: Option<Located<bool>>,
    /// Cache the prompt up to its last block, wherever that is.
    pub cache: Option<CacheMark>,
    pub cache_key: Option<Located<Text>>,
    pub tier: Option<Located<Tier>>,
    /// An identifier of the end user.
    pub user: Option<Located<Text>>,
    /// Whether the exchange is stored. `None` is the protocol's default.
    pub store: Option<Located<bool>>,
    /// The id of the stored exchange that this one continues.
    pub previous: Option<Located<Text>>,
    /// The vendor's token for carrying on an answer that it cut into hops.
    pub continuation: Option<Located<Text>>,
    /// Whether a stream reports usage, where the protocol makes that a choice.
    pub stream_usage: Option<bool>,
    pub extras: Extras,
}

impl Settings {
    /// Takes the sampling settings that a protocol has, by its `names` for them.
    pub fn take_sampling(
        &mut self,
        fields: &mut Fields<'_>,
        names: &[(Sampling, &str)],
    ) -> Result<(), Invalid> {
        for (setting, name) in names {
            self.sampling.extend(Located::take(fields, name, Node::number)?.map(|value| (*setting, value)));
        }
        Ok(())
    }

    /// Writes the sampling settings by a protocol's `names`, and notes those that it has no name for.
    pub fn write_sampling(&self, names: &[(Sampling, &'static str)], out: &mut Writer, notes: &mut Notes) {
        for (setting, value) in &self.sampling {
            match names.iter().find(|(known, _)| known == setting) {
                Some((_, name)) => out.field(name, value),
                None => notes.dropped("sampling_dropped", value.at, "the target has no such setting"),
            }
        }
    }

    pub fn sampling(&self, wanted: Sampling) -> Option<&Located<Json>> {
        self.sampling.iter().find(|(setting, _)| *setting == wanted).map(|(_, value)| value)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Sampling {
    Temperature,
    TopP,
    TopK,
    FrequencyPenalty,
    PresencePenalty,
    Seed,
}

impl Sampling {
    pub fn name(self) -> &'static str {
        match self {
            Self::Temperature => "temperature",
            Self::TopP => "top_p",
            Self::TopK => "top_k",
            Self::FrequencyPenalty => "frequency_penalty",
            Self::PresencePenalty => "presence_penalty",
            Self::Seed => "seed",
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum ToolChoice {
    Auto,
    None,
    Required,
    /// This function must be called.
    Named {
        name: Text,
        namespace: Option<Text>,
    },
    /// Only these functions may be called.
    Allowed {
        names: Vec<Text>,
        required: bool,
    },
    /// This hosted tool must be used.
    Hosted(HostedKind),
    Native(Native),
}

impl ToolChoice {
    /// Whether the model must use a tool.
    pub fn forces(&self) -> bool {
        !matches!(self, Self::Auto | Self::None | Self::Allowed { required: false, .. })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum OutputFormat {
    /// Any JSON.
    Json,
    Schema(OutputSchema),
}

#[derive(Clone, Debug, PartialEq)]
pub struct OutputSchema {
    pub name: Option<Text>,
    pub description: Option<Text>,
    pub schema: Schema,
    /// Whether the answer is guaranteed to fit.
    pub strict: bool,
}

/// How hard the model thinks: a vendor's level, or a portable tier that adaptation turns into one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Effort {
    None,
    Minimal,
    Low,
    Medium,
    High,
    Xhigh,
    Max,
    Fast,
    Standard,
    Deep,
}

impl Effort {
    /// The levels, from least to most.
    pub const ALL: [Self; 7] =
        [Self::None, Self::Minimal, Self::Low, Self::Medium, Self::High, Self::Xhigh, Self::Max];
    pub const TIERS: [Self; 3] = [Self::Fast, Self::Standard, Self::Deep];

    pub fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Minimal => "minimal",
            Self::Low => "low",
            Self::Medium => "medium",
            Self::High => "high",
            Self::Xhigh => "xhigh",
            Self::Max => "max",
            Self::Fast => "fast",
            Self::Standard => "standard",
            Self::Deep => "deep",
        }
    }

    /// Reads a level or a tier in either case.
    pub fn parse(name: &str) -> Option<Self> {
        Self::ALL.into_iter().chain(Self::TIERS).find(|effort| effort.name().eq_ignore_ascii_case(name))
    }
}

/// Whether the model thinks, for protocols that say so apart from the effort.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Thinking {
    Off,
    /// Only between tool calls.
    BetweenTools,
    /// As much as the model sees fit.
    Adaptive,
    /// Up to this many tokens.
    Budget(u64),
}

/// A class of service.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Tier {
    Flex,
    Standard,
    Priority,
    /// One that only its vendor has.
    Other,
}

impl Tier {
    /// Reads any vendor's name for a tier. `auto` leaves the choice to the vendor and is `None`.
    pub fn parse(name: &str) -> Option<Self> {
        Some(match name.to_ascii_lowercase().as_str() {
            "auto" | "unspecified" | "service_tier_unspecified" => return None,
            "flex" | "on_demand_flex" => Self::Flex,
            "default" | "standard" | "standard_only" | "on_demand" => Self::Standard,
            "priority" | "fast" | "on_demand_priority" => Self::Priority,
            _ => Self::Other,
        })
    }
}
