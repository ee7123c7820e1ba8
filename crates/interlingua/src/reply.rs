//! The model's answer, as an application reads it.

use interlingua_core::failure::{ErrorClass, Failure};
use interlingua_core::model::{self, Content, Reason, Usage};
use interlingua_core::notes::Note;
use interlingua_core::pricing::Decimal;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Attachment, Error, Summary};

/// One answer of the model, with what it cost and what had to change on the way.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Reply {
    /// What the model said, or the words of its refusal.
    pub text: String,
    /// As much of its reasoning as the vendor shows.
    pub reasoning: String,
    /// The tools that it wants run. Run them only if `ending` is [`Ending::ToolCalls`].
    pub calls: Vec<ToolCall>,
    /// The sources that `text` rests on.
    pub citations: Vec<Citation>,
    /// The images and other files that it made.
    pub attachments: Vec<Attachment>,
    /// Why it stopped.
    pub ending: Ending,
    /// The tokens of this answer. `None` if the vendor reported none.
    pub usage: Option<Usage>,
    /// US dollars, with the attempts that failed before this one. `None` if a price is unknown.
    pub cost: Option<Decimal>,
    /// `provider/model` that answered.
    pub target: String,
    /// Every difference between what was asked and what was sent.
    pub notes: Vec<Note>,
    /// The request's id in the ledger.
    pub request_id: String,
}

/// The model's request to run a tool. Answer it with [`tool_result`](crate::Conversation::tool_result).
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolCall {
    /// Unique to this call, and accepted by every vendor.
    pub id: String,
    /// The tool's name.
    pub name: String,
    /// A JSON object, as the model wrote it. A model can get it wrong.
    pub arguments: String,
}

/// A source that an answer rests on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Citation {
    /// Its address, if it is on the web.
    pub url: Option<String>,
    /// Its title.
    pub title: Option<String>,
    /// The words that were used.
    pub quote: Option<String>,
}

/// Why the model stopped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Ending {
    /// It finished, or reached a stop sequence.
    #[default]
    Stop,
    /// It waits for the results of its calls.
    ToolCalls,
    /// It reached the output limit.
    Length,
    /// It filled its context window.
    ContextFull,
    /// It declined.
    Refusal,
    /// The vendor's filter stopped it.
    Filtered,
    /// The vendor stopped it for another reason, so the answer may be incomplete.
    Unfinished,
}

impl Ending {
    /// Why the answer is not a whole one, in words for people. `None` if it is.
    pub fn shortfall(self) -> Option<&'static str> {
        match self {
            Self::Stop | Self::ToolCalls => None,
            Self::Length => Some("the answer was cut at the output limit"),
            Self::ContextFull => Some("the answer was cut because the context window is full"),
            Self::Refusal => Some("the model declined"),
            Self::Filtered => Some("the vendor's filter stopped the answer"),
            Self::Unfinished => Some("the vendor stopped the answer early"),
        }
    }

    fn of(reason: &Reason) -> Self {
        match reason {
            Reason::Stop | Reason::StopSequence(_) => Self::Stop,
            Reason::ToolUse => Self::ToolCalls,
            Reason::Length => Self::Length,
            Reason::ContextFull => Self::ContextFull,
            Reason::Refusal => Self::Refusal,
            Reason::Filtered => Self::Filtered,
            Reason::Paused | Reason::Continuation(_) | Reason::Failed(_) | Reason::Unknown => {
                Self::Unfinished
            }
        }
    }
}

impl Reply {
    pub(crate) fn new(
        answer: &model::Reply,
        Summary { request_id, target, notes, cost, .. }: Summary,
    ) -> Self {
        let (ending, target) = (Ending::of(&answer.ending.reason), target.unwrap_or_default());
        let mut reply =
            Self { ending, usage: answer.usage, cost, target, notes, request_id, ..Self::default() };
        for block in &answer.blocks {
            match &block.content {
                Content::Text { text, citations } => {
                    reply.text += &text.to_str();
                    reply.citations.extend(citations.iter().map(Citation::of));
                }
                Content::Refusal(text) => reply.text += &text.to_str(),
                Content::Reasoning(reasoning) => reply.reasoning += &reasoning.text.to_str(),
                Content::Call(call) => reply.calls.push(ToolCall::of(call)),
                Content::Media(media) => reply.attachments.push(Attachment(media.clone())),
                // The records of the vendor's own tools are for the model, and stay in the conversation.
                Content::Native(_) | Content::Result(_) | Content::Tools(_) | Content::ToolReference(_) => {}
            }
        }
        reply
    }

    /// Reads the text as JSON. An answer that was cut short or refused is an error that says so.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, Error> {
        let has_calls = (!self.calls.is_empty()).then_some("the model called a tool");
        let (class, why) = match self.ending.shortfall().or(has_calls) {
            Some(why) => (ErrorClass::InvalidRequest, why.to_owned()),
            None => match serde_json::from_str(&self.text) {
                Ok(value) => return Ok(value),
                Err(error) => (ErrorClass::ServerError, error.to_string()),
            },
        };
        let message = format!("{} gave no `{}`: {why}", self.target, std::any::type_name::<T>());
        let Self { request_id, target, notes, cost, .. } = self.clone();
        let summary = Summary { request_id, target: Some(target), notes, cost, ..Summary::default() };
        Err(Error::after(Failure::new(class, message).with_code("invalid_output"), summary))
    }
}

impl ToolCall {
    pub(crate) fn of(call: &model::ToolCall) -> Self {
        let arguments = call.arguments.to_text();
        let is_bare = arguments.is_empty() && call.kind != model::CallKind::Freeform;
        let arguments = if is_bare { "{}".into() } else { arguments.to_string() };
        Self { id: call.id.to_string(), name: call.name.to_string(), arguments }
    }

    /// Reads the arguments. The error's message is fit to send back to the model.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, Error> {
        serde_json::from_str(&self.arguments).map_err(|error| {
            let message = format!("the arguments of `{}` are wrong: {error}", self.name);
            Failure::new(ErrorClass::ToolFailure, message).with_code("invalid_arguments").into()
        })
    }
}

impl Citation {
    fn of(citation: &model::Citation) -> Self {
        let [url, title, quote] = [&citation.url, &citation.title, &citation.quote]
            .map(|text| text.as_ref().map(ToString::to_string));
        Self { url, title, quote }
    }
}
