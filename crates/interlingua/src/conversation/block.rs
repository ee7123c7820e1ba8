//! The pieces of a turn, in the form in which they are saved.

use interlingua_core::json::{At, Text};
use interlingua_core::model::{
    self, Arguments, CallKind, Citation, Content, Media, Native, Reasoning, ToolCall, ToolResult,
};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum Block {
    Text {
        text: Text,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        citations: Vec<Citation>,
    },
    Media(Media),
    Reasoning(Reasoning),
    ToolCall {
        id: Text,
        name: Text,
        #[serde(skip_serializing_if = "Option::is_none")]
        namespace: Option<Text>,
        #[serde(default)]
        kind: CallKind,
        arguments: Text,
    },
    ToolResult {
        id: Text,
        blocks: Vec<Block>,
        #[serde(default)]
        is_error: bool,
    },
    Refusal {
        text: Text,
    },
    Native(Native),
}

impl Block {
    pub fn text(text: &str) -> Self {
        Self::Text { text: text.into(), citations: Vec::new() }
    }

    /// `None` for what only a client says.
    pub fn of_answer(content: &Content) -> Option<Self> {
        Some(match content.clone() {
            Content::Text { text, citations } => Self::Text { text, citations },
            Content::Media(media) => Self::Media(media),
            Content::Reasoning(reasoning) => Self::Reasoning(reasoning),
            Content::Call(ToolCall { id, name, namespace, kind, arguments }) => {
                Self::ToolCall { id, name, namespace, kind, arguments: arguments.to_text() }
            }
            Content::Refusal(text) => Self::Refusal { text },
            Content::Native(native) => Self::Native(native),
            Content::Result(_) | Content::Tools(_) | Content::ToolReference(_) => return None,
        })
    }

    pub fn to_model(&self, at: At) -> model::Block {
        let content = match self.clone() {
            Self::Text { text, citations } => Content::Text { text, citations },
            Self::Media(media) => Content::Media(media),
            Self::Reasoning(reasoning) => Content::Reasoning(reasoning),
            Self::ToolCall { id, name, namespace, kind, arguments } => {
                Content::Call(ToolCall { id, name, namespace, kind, arguments: Arguments::Text(arguments) })
            }
            Self::ToolResult { id, blocks, is_error } => {
                let content = blocks.iter().map(|block| block.to_model(at)).collect();
                Content::Result(ToolResult { call_id: id, content, is_error, ..ToolResult::default() })
            }
            Self::Refusal { text } => Content::Refusal(text),
            Self::Native(native) => Content::Native(native),
        };
        model::Block::new(content, at)
    }
}
