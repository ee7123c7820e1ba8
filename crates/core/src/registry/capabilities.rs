//! What one model takes on one endpoint.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Beta, CacheRules, MediaRules, ReasoningRules, SamplingRules, StateRules, ToolRules, When};
use crate::failure::Failure;
use crate::model::MediaKind;
use crate::schema::Schemas;

/// The facts that adaptation and the encoders go by.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Capabilities {
    /// The output limit goes in Chat's older `max_tokens` field, the only one that some servers know.
    pub legacy_limit_field: bool,
    /// The field of an assistant message in which a Chat server wants its reasoning text back.
    pub reasoning_field: Option<String>,
    /// The server refuses Chat's `stream_options`.
    pub refuses_stream_options: bool,

    /// Where system and developer text may stand.
    pub system: SystemPlace,
    /// The `developer` role exists apart from `system`.
    pub developer_role: bool,
    /// The conversation must start with a user turn.
    pub user_first: bool,
    /// Every call needs its result in the very next turn. Otherwise they are paired by id alone.
    pub adjacent_results: bool,
    /// Empty text and empty turns are refused.
    pub refuses_empty: bool,
    pub call_id: NameRule,
    pub tool_name: NameRule,
    /// The media that a tool result can hold.
    pub result_media: Vec<MediaKind>,
    /// A tool result has a flag for errors.
    pub result_errors: bool,
    pub freeform_tools: bool,
    pub tool_namespaces: bool,
    /// Tools can be deferred, searched for and added in mid-conversation.
    pub deferred_tools: bool,
    /// The vendor answers a compaction trigger itself.
    pub compaction: bool,

    /// Tokens of input and output together.
    pub context_window: Option<u64>,
    /// The registry fills this in from the window where the vendor states no lower limit.
    pub max_input_tokens: Option<u64>,
    pub max_output_tokens: Option<u64>,
    /// The lowest output limit that a request may set.
    pub min_output_tokens: u64,
    /// Every request needs an output limit. This is the one for a model whose maximum is unknown.
    pub required_output_tokens: Option<u64>,
    /// Older names of the output limit that the model refuses.
    pub refused_limit_fields: Vec<String>,
    /// Members of a request that other servers of the protocol take, and the model refuses.
    pub refused_fields: Vec<String>,
    pub refused_fields_while_thinking: Vec<String>,
    pub max_stop_sequences: Option<usize>,
    /// A stop sequence cannot be white space alone.
    pub refuses_blank_stops: bool,
    /// The model gives one answer to a request.
    pub refuses_candidates: bool,
    /// When the conversation can end with an assistant turn.
    pub prefill: When,
    /// The longest identifier of an end user.
    pub max_user_length: Option<usize>,
    pub sampling: SamplingRules,
    pub reasoning: ReasoningRules,
    pub state: StateRules,
    pub tools: ToolRules,
    pub schemas: Schemas,
    pub cache: CacheRules,
    pub media: MediaRules,
    /// The header that lists beta flags.
    pub beta_header: Option<String>,
    /// What each beta flag allows in a body.
    pub betas: BTreeMap<String, Beta>,

    /// For a model that the registry does not describe: what the vendor's current models take.
    #[serde(skip)]
    pub assumed: Option<Box<Capabilities>>,
}

impl Capabilities {
    /// The facts to go by. A client of the model's own protocol is trusted to know a model that the registry
    /// does not, while a translated request keeps to what is safe.
    pub fn when(&self, translates: bool) -> &Self {
        self.assumed.as_deref().filter(|_| translates).unwrap_or(self)
    }

    /// The facts to go by once the vendor has rejected reasoning state, if `failure` says so for the first time.
    pub fn after_rejection(&self, failure: &Failure) -> Option<Self> {
        let said =
            format!("{} {}", failure.code.as_deref().unwrap_or_default(), failure.message).to_lowercase();
        let rejects = |phrase: &String| said.contains(&phrase.to_lowercase());
        if self.state.refused
            || !matches!(failure.status, 400 | 404 | 422)
            || !self.state.rejections.iter().any(rejects)
        {
            return None;
        }
        let mut wary = self.clone();
        wary.state.refused = true;
        wary.assumed.iter_mut().for_each(|assumed| assumed.state.refused = true);
        Some(wary)
    }
}

/// Where system text may stand.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SystemPlace {
    /// As a turn, anywhere.
    #[default]
    Anywhere,
    /// Ahead of the conversation, and after a user turn when an assistant turn or nothing follows.
    AfterUser,
    /// Only ahead of the conversation.
    First,
    /// The model has no system role.
    Nowhere,
}

/// Which ids or names a target takes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct NameRule {
    pub min_length: usize,
    pub max_length: Option<usize>,
    /// The characters allowed besides ASCII letters and digits. `None` allows all.
    pub symbols: Option<String>,
    /// The first character must be a letter or `_`.
    pub letter_first: bool,
    /// A beginning that the vendor keeps for itself.
    pub reserved: Option<String>,
}
