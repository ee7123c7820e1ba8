//! The five wire protocols.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// An API that clients and upstreams speak.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Protocol {
    Chat,
    Responses,
    Messages,
    GenerateContent,
    Interactions,
}

impl Protocol {
    pub const ALL: [Self; 5] =
        [Self::Chat, Self::Responses, Self::Messages, Self::GenerateContent, Self::Interactions];

    /// The name used in the configuration and on the command line.
    pub fn name(self) -> &'static str {
        match self {
            Self::Chat => "chat",
            Self::Responses => "responses",
            Self::Messages => "messages",
            Self::GenerateContent => "generate-content",
            Self::Interactions => "interactions",
        }
    }

    /// The vendor that defines the protocol. Its protocols share uploaded files.
    pub fn vendor(self) -> &'static str {
        match self {
            Self::Chat | Self::Responses => "openai",
            Self::Messages => "anthropic",
            Self::GenerateContent | Self::Interactions => "google",
        }
    }

    /// Whether the vendor keeps an exchange unless it is told not to.
    pub fn stores_by_default(self) -> bool {
        matches!(self, Self::Responses | Self::Interactions)
    }

    /// Whether the vendor's SDK takes a base URL that already holds the version segment.
    pub fn base_url_has_version(self) -> bool {
        matches!(self, Self::Chat | Self::Responses)
    }

    /// How many tokens one call is sure to yield, where the vendor cuts long answers into hops.
    pub fn longest_hop(self) -> Option<u64> {
        matches!(self, Self::GenerateContent | Self::Interactions).then_some(32_768)
    }

    /// Whether a stream closes with an event of its own, rather than with the end of its bytes.
    pub fn has_end_event(self) -> bool {
        self != Self::GenerateContent
    }

    /// Whether a final assistant turn is the start of the answer, rather than an earlier answer.
    pub(crate) fn has_prefill(self) -> bool {
        !matches!(self, Self::Chat | Self::Responses)
    }

    /// Whether a stream reports usage only when asked.
    pub(crate) fn usage_is_optional(self) -> bool {
        self == Self::Chat
    }

    /// Whether a keep-alive must be an event, which can only follow the stream's opening.
    pub(crate) fn keep_alive_opens(self) -> bool {
        matches!(self, Self::Responses | Self::Interactions)
    }
}

impl fmt::Display for Protocol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for Protocol {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        Self::ALL.into_iter().find(|protocol| protocol.name() == name).ok_or_else(|| {
            format!("`{name}` is not a protocol; use one of {}", Self::ALL.map(Self::name).join(", "))
        })
    }
}
