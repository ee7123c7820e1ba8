//! What is recorded of an attempt.

use interlingua_core::Protocol;
use interlingua_core::failure::ErrorClass;
use interlingua_core::model::Usage;
use interlingua_core::notes::Note;
use interlingua_core::pricing::Cost;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::routing::PassedOver;

/// One call to an upstream, a request that ended before any, or one call of a tool in a run.
///
/// Rows are stored by the position of their fields, and so are the types inside them. A new field goes
/// last, with `#[serde(default)]`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Row {
    /// Ids that sort by time are the cheapest to record.
    #[serde(skip)]
    pub request_id: String,
    /// Whose request it was: see [`Call::scope`](crate::Call::scope).
    #[serde(skip)]
    pub scope: String,
    /// From 1, or 0 for a request without attempts.
    pub number: u32,
    /// When the attempt began.
    pub started: Timestamp,
    /// The name of the gateway's key.
    pub key: Option<String>,
    /// The task that the request belongs to.
    pub task: Option<String>,
    /// The model or route that the client asked for.
    pub model: String,
    /// `provider/model`.
    pub target: Option<String>,
    /// The protocol that the target was asked in.
    pub endpoint: Option<Protocol>,
    /// The upstream's name for the model that answered, where it is not the target's.
    pub served_by: Option<String>,
    /// Why the attempt was made.
    pub cause: Cause,
    /// How it ended.
    pub outcome: Outcome,
    /// Its message is not kept, since vendors quote the prompt.
    pub error: Option<ErrorClass>,
    /// The HTTP status of the error.
    pub status: Option<u16>,
    /// Microseconds from the start of the request to that of this attempt.
    pub waited_us: u64,
    /// Microseconds to the first content of a stream.
    pub first_token_us: Option<u64>,
    /// Microseconds from its start to its end.
    pub total_us: u64,
    /// The tokens that it is billed for.
    pub usage: Usage,
    /// The upstream did not report the final usage, so some of it is a guess.
    pub estimated: bool,
    /// What they cost, line by line.
    pub bill: Cost,
    /// How many of the client's tools the model called.
    pub tool_calls: u32,
    /// Every difference between what was asked and what was sent.
    pub notes: Vec<Note>,
    /// The targets that routing had passed over by then.
    pub passed_over: Vec<PassedOver>,
    /// The tool, in a row whose cause is [`Cause::Tool`]. `None` if the model named one that there is not.
    #[serde(default)]
    pub tool: Option<String>,
}

impl Row {
    /// The rows of tools are numbered from here, in no order, under the request that called them.
    pub(crate) const FIRST_TOOL: u32 = 1 << 31;
}

/// Why an attempt was made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// It is the request's first.
    #[default]
    First,
    /// The one before failed on the same target.
    Retry,
    /// The one before failed on another target.
    Fallback,
    /// The answer before was unfinished, or broke a guarantee.
    FollowUp,
    /// It is no attempt, but a call of a tool that the request's answer made.
    Tool,
}

/// How an attempt ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// Its answer went to the client.
    #[default]
    Answered,
    /// It was answered, and needed a follow-up.
    FollowedUp,
    /// It gave no usable answer.
    Failed,
    /// The client left, or the gateway was stopped.
    Abandoned,
    /// Nothing was sent.
    Refused,
    /// A tool was not run, since its call had a stored result.
    Repeated,
    /// A tool began, and may or may not have taken effect.
    Unknown,
}

impl Outcome {
    pub(crate) fn is_failure(self) -> bool {
        !matches!(self, Self::Answered | Self::FollowedUp | Self::Repeated)
    }
}
