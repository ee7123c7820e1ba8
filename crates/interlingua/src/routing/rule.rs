//! The conditions under which a route uses other targets.

use interlingua_core::estimate::Estimate;
use interlingua_core::model::{Content, Effort, MediaKind, Request, Thinking, Tier, ToolKind};
use serde::Deserialize;

use super::routes::matches;

/// The `when` table of a rule. All that it states must hold.
#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct When {
    /// The name of the caller's key, with wildcards.
    key: Option<String>,
    tier: Option<EffortTier>,
    service_tier: Option<Tier>,
    min_input_tokens: Option<u64>,
    max_input_tokens: Option<u64>,
    needs: Vec<Need>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum EffortTier {
    Fast,
    Standard,
    Deep,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Need {
    Tools,
    HostedTools,
    StructuredOutput,
    Reasoning,
    Image,
    Audio,
    Video,
    Document,
}

impl When {
    pub fn holds(&self, request: &Request, key: Option<&str>) -> bool {
        let settings = &request.settings;
        let service_tier = settings.tier.as_ref().map_or(Tier::Standard, |tier| tier.value);
        let sizes = self.min_input_tokens.unwrap_or(0)..=self.max_input_tokens.unwrap_or(u64::MAX);
        self.key.as_ref().is_none_or(|pattern| key.is_some_and(|key| matches(pattern, key)))
            && self
                .tier
                .is_none_or(|tier| settings.effort.as_ref().is_some_and(|one| tier == one.value.into()))
            && self.service_tier.is_none_or(|wanted| wanted == service_tier)
            && self.needs.iter().all(|need| need.is_in(request))
            && (sizes == (0..=u64::MAX) || sizes.contains(&Estimate::of(request).tokens()))
    }
}

impl From<Effort> for EffortTier {
    fn from(effort: Effort) -> Self {
        match effort {
            Effort::None | Effort::Minimal | Effort::Low | Effort::Fast => Self::Fast,
            Effort::Medium | Effort::Standard => Self::Standard,
            Effort::High | Effort::Xhigh | Effort::Max | Effort::Deep => Self::Deep,
        }
    }
}

impl Need {
    fn is_in(self, request: &Request) -> bool {
        let settings = &request.settings;
        let has = |kind| {
            request.blocks().any(|one| matches!(&one.content, Content::Media(media) if media.kind == kind))
        };
        match self {
            Self::Tools => request.tools().iter().any(|tool| tool.as_function().is_some()),
            Self::HostedTools => request.tools().iter().any(|tool| matches!(tool.kind, ToolKind::Hosted(_))),
            Self::StructuredOutput => settings.format.is_some(),
            Self::Reasoning => match &settings.thinking {
                Some(thinking) => thinking.value != Thinking::Off,
                None => settings.effort.as_ref().is_some_and(|effort| effort.value != Effort::None),
            },
            Self::Image => has(MediaKind::Image),
            Self::Audio => has(MediaKind::Audio),
            Self::Video => has(MediaKind::Video),
            Self::Document => has(MediaKind::Document),
        }
    }
}
