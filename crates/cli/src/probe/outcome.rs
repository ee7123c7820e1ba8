//! The tests, and what can come of one.

use interlingua::model::Effort;
use interlingua::registry::Support;
use interlingua::{Decimal, Error, ErrorClass, NoteKind};
use serde::Serialize;

/// The six checks, then the features.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Test {
    Plain,
    Stream,
    ToolCall,
    ToolLoop,
    Json,
    Switch,
    StrictTools,
    OutputSchema,
    Images,
    Files,
    Caching,
    Effort,
}

impl Test {
    pub const ALL: [Self; 12] = [
        Self::Plain,
        Self::Stream,
        Self::ToolCall,
        Self::ToolLoop,
        Self::Json,
        Self::Switch,
        Self::StrictTools,
        Self::OutputSchema,
        Self::Images,
        Self::Files,
        Self::Caching,
        Self::Effort,
    ];

    pub fn name(self) -> String {
        name_of(self)
    }

    /// Whether every endpoint should pass it. A feature may be missing.
    pub fn is_check(self) -> bool {
        self as u8 <= Self::Switch as u8
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Pass,
    /// The exchange was sound, and the model's answer was not what was asked for.
    Wrong,
    /// The endpoint broke its protocol.
    Fault,
    /// There is no verdict: no connection, a bad key or a rate limit.
    Error,
    /// The spending cap stopped it.
    Capped,
    Skipped,
    Works,
    Ignored,
    Rejected,
    Unclear,
}

impl Verdict {
    pub fn name(self) -> String {
        name_of(self)
    }

    pub fn is_good(self) -> bool {
        matches!(self, Self::Pass | Self::Works)
    }

    pub fn support(self) -> Option<Support> {
        match self {
            Self::Works => Some(Support::Works),
            Self::Ignored => Some(Support::Ignored),
            Self::Rejected => Some(Support::Rejected),
            _ => None,
        }
    }

    /// Ends a test with this verdict.
    pub fn because<T>(self, detail: impl Into<String>) -> Result<T, Stop> {
        Err(Stop { verdict: self, detail: detail.into(), class: None })
    }
}

fn name_of(value: impl Serialize) -> String {
    serde_json::json!(value).as_str().unwrap_or_default().into()
}

/// What a test that passed saw, or why it did not pass.
pub type Step = Result<String, Stop>;

#[derive(Clone, Debug)]
pub struct Stop {
    pub verdict: Verdict,
    pub detail: String,
    /// The kind of the endpoint's error, if it gave one.
    pub class: Option<ErrorClass>,
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        let verdict = match error.class {
            _ if error.receipt.notes.iter().any(|note| note.kind == NoteKind::Blocked) => Verdict::Rejected,
            _ if error.code.as_deref() == Some("invalid_output") => Verdict::Wrong,
            ErrorClass::ToolFailure => Verdict::Wrong,
            ErrorClass::InvalidRequest | ErrorClass::TooLarge => Verdict::Rejected,
            ErrorClass::ContextOverflow => Verdict::Unclear,
            ErrorClass::ServerError | ErrorClass::InterruptedStream => Verdict::Fault,
            ErrorClass::Authentication
            | ErrorClass::UnknownModel
            | ErrorClass::RateLimit
            | ErrorClass::QuotaExhausted
            | ErrorClass::Network => Verdict::Error,
        };
        Self { verdict, detail: error.message.into(), class: Some(error.class) }
    }
}

/// One test of one target.
#[derive(Clone, Debug, Serialize)]
pub struct Outcome {
    pub test: Test,
    pub verdict: Verdict,
    /// Whether this fails the run.
    pub fails: bool,
    pub detail: String,
    /// Whether any of its requests got a reply.
    #[serde(skip)]
    pub answered: bool,
    pub requests: u32,
    /// For all its requests together.
    pub latency_ms: u64,
    /// US dollars. `None` if unknown.
    pub cost: Option<Decimal>,
    /// The levels that the endpoint accepted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub efforts: Option<Vec<Effort>>,
}

impl Outcome {
    pub fn skipped(test: Test, why: &str) -> Self {
        Self {
            test,
            verdict: Verdict::Skipped,
            fails: false,
            detail: why.into(),
            answered: false,
            requests: 0,
            latency_ms: 0,
            cost: Some(Decimal::ZERO),
            efforts: None,
        }
    }

    /// Whether something other than the endpoint's own behaviour ended it.
    pub fn was_cut(&self) -> bool {
        matches!(self.verdict, Verdict::Error | Verdict::Capped)
    }
}
