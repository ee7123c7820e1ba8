//! The groups of facts within [`Capabilities`](super::Capabilities). Each default takes everything.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::model::{Effort, HostedKind, Lifetime, MediaKind, Sampling};

/// Which sampling settings a model takes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SamplingRules {
    /// Settings that the model refuses or ignores.
    pub refused: Vec<Sampling>,
    pub refused_while_thinking: Vec<Sampling>,
    pub max_temperature: Option<f64>,
    /// A request may set the temperature or `top_p`, but not both.
    pub temperature_or_top_p: bool,
}

/// How a model is told how hard to think.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ReasoningRules {
    pub controls: Controls,
    /// The levels that the model takes. `None` is all of them.
    pub efforts: Option<Vec<Effort>>,
    /// The modes that the model takes, where the protocol has modes. `None` is all of them.
    pub modes: Option<Vec<Mode>>,
    /// The model thinks when the request does not say.
    pub on_by_default: bool,
    /// The level at which the model thinks when the request names none, where that is known.
    pub default_effort: Option<Effort>,
    /// The highest level at which thinking can be switched off.
    pub off_up_to: Option<Effort>,
    pub min_budget: u64,
    pub max_budget: Option<u64>,
    /// A thinking budget must be below the output limit.
    pub budget_below_limit: bool,
    /// The level of each portable tier, where it is not low, medium and high.
    pub tiers: BTreeMap<Effort, Effort>,
}

impl ReasoningRules {
    /// The effort of a request that says nothing about reasoning, where that is known.
    pub fn unasked(&self) -> Option<Effort> {
        if self.on_by_default { self.default_effort } else { Some(Effort::None) }
    }
}

/// What a protocol has for steering reasoning.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Controls {
    Level,
    /// A mode or a level, never both.
    ModeOrLevel,
    /// A mode that switches thinking on, and a level beside it.
    #[default]
    ModeAndLevel,
}

/// A kind of [`Thinking`](crate::model::Thinking).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    Off,
    BetweenTools,
    Adaptive,
    Budget,
}

/// What a vendor demands of the reasoning state that returns to it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct StateRules {
    /// In the current turn, the first call of each group needs its reasoning or else the placeholder.
    pub signed_calls: bool,
    /// What the vendor takes in place of a signature that is foreign or lost.
    pub placeholder: Option<String>,
    /// State from another model of the same account is refused.
    pub bound_to_model: bool,
    /// State is refused once the system prompt, the tools or the turns before it have changed.
    pub bound_to_prefix: bool,
    /// State stands at the start of the model's answer rather than on its first call.
    pub opens_answer: bool,
    /// Reasoning is refused without its signature.
    pub refuses_unsigned: bool,
    /// Reasoning that has an id is refused without the text or call that it led to.
    pub needs_follower: bool,
    /// All reasoning of earlier turns is refused.
    pub refused: bool,
    /// Phrases of the messages and codes with which the vendor rejects state.
    pub rejections: Vec<String>,
}

/// Which tools and tool choices a model takes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ToolRules {
    /// When the model takes the client's tools.
    pub functions: When,
    /// When the model can be forced to call a tool.
    pub forced: When,
    /// A tool choice cannot name one tool, though it can demand any.
    pub refuses_named: bool,
    pub allowed_lists: AllowedLists,
    /// The model cannot be told to make one call at a time.
    pub refuses_parallel_ban: bool,
    /// The tools that the vendor runs. `None` is all of them.
    pub hosted: Option<Vec<HostedKind>>,
    /// The server has hosted tools in a form of its own, which only a client of its protocol can ask for.
    pub own_hosted: bool,
    /// The hosted tools that cannot stand beside the client's own.
    pub hosted_alone: Vec<HostedKind>,
    /// The hosted tools that a tool choice can force. `None` is all of them.
    pub hosted_forced: Option<Vec<HostedKind>>,
    /// Hosted tools that the target has only as part of another.
    pub hosted_within: Vec<(HostedKind, HostedKind)>,
}

/// When something is possible, given how the model reasons.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum When {
    #[default]
    Always,
    /// Unless the model thinks to a budget.
    WithoutBudget,
    WithoutThinking,
    Never,
}

/// Which tool choices can list the tools that may be called.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AllowedLists {
    #[default]
    Any,
    /// Only one that demands a call.
    Required,
    None,
}

/// How a model is told what to cache.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CacheRules {
    /// The most markers in a request, counting the one for the whole prompt.
    pub max_markers: Option<usize>,
    /// The lifetimes that a marker can ask for, the default first. `None` is all of them.
    pub lifetimes: Option<Vec<Lifetime>>,
    /// No marker may outlive one before it.
    pub longest_first: bool,
    /// Nothing is cached without a marker.
    pub needs_markers: bool,
    /// A marker without a lifetime is not understood.
    pub needs_lifetime: bool,
    /// The longest cache key. With 0 the target takes none.
    pub max_key_length: Option<usize>,
}

/// Which media a model takes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct MediaRules {
    pub image: MediaRule,
    pub audio: MediaRule,
    pub video: MediaRule,
    pub document: MediaRule,
    /// A document can be given as plain text.
    pub text_documents: bool,
    /// The schemes of addresses that the target reads, besides HTTP and HTTPS.
    pub url_schemes: Vec<String>,
    /// The server holds no files that were uploaded to the protocol's vendor.
    pub refuses_files: bool,
}

impl MediaRules {
    pub fn of(&self, kind: MediaKind) -> &MediaRule {
        match kind {
            MediaKind::Image => &self.image,
            MediaKind::Audio => &self.audio,
            MediaKind::Video => &self.video,
            MediaKind::Document => &self.document,
        }
    }
}

/// The limits on one kind of media.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct MediaRule {
    /// The media types, such as `image/png` or `text/*`. `None` is all, and with none the kind is refused.
    pub types: Option<Vec<String>>,
    /// The data must be in the request.
    pub refuses_urls: bool,
    /// The most items in a request.
    pub max_count: Option<usize>,
    /// The most bytes of base64 in one item.
    pub max_bytes: Option<usize>,
}

/// What a beta flag allows in a body.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Beta {
    /// Settings, as `field` or `object.field`.
    pub fields: Vec<String>,
    /// Fields of a tool's definition.
    pub tool_fields: Vec<String>,
    /// The hosted tool that needs the flag in the version that translation sends.
    pub hosted: Option<HostedKind>,
    /// The flag allows the ids of uploaded files.
    pub files: bool,
}
