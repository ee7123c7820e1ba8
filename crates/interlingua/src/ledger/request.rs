//! The rows of one request, taken together.

use interlingua_core::failure::ErrorClass;
use interlingua_core::notes::Note;
use interlingua_core::pricing::Decimal;
use jiff::Timestamp;
use serde::{Serialize, Serializer};

use super::{Cause, Outcome, Row};
use crate::routing::PassedOver;

/// What the ledger holds of one request. Its outcome, error, target and notes are those of its last attempt.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct RequestRecord {
    /// The request's id.
    pub id: String,
    /// The model or route that the client asked for.
    pub model: String,
    /// The task that it belongs to.
    pub task: Option<String>,
    /// `provider/model`, unless nothing was sent.
    pub target: Option<String>,
    /// How it ended.
    pub outcome: Outcome,
    /// Why it failed, if it did.
    pub error: Option<ErrorClass>,
    /// US dollars for all the attempts. `None` if any part is unknown.
    pub cost: Option<Decimal>,
    /// Whether the cost rests in part on a guess at the usage.
    pub estimated: bool,
    /// Every difference between what was asked and what was sent.
    pub notes: Vec<Note>,
    /// The targets that routing passed over, each with the reason.
    pub passed_over: Vec<PassedOver>,
    /// Its attempts, in order.
    #[serde(serialize_with = "with_costs")]
    pub attempts: Vec<Row>,
    /// In a run, what became of the calls in its answer, as they began.
    pub tools: Vec<ToolRecord>,
}

/// What the ledger holds of one call of a tool.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ToolRecord {
    /// `None` if the model named a tool that there is not.
    pub tool: Option<String>,
    /// How it ended.
    pub outcome: Outcome,
    /// When it was taken up.
    pub started: Timestamp,
    /// Microseconds from then to its end.
    pub total_us: u64,
}

impl RequestRecord {
    pub(super) fn of(mut rows: Vec<Row>) -> Option<Self> {
        let tools = rows.extract_if(.., |row| row.cause == Cause::Tool);
        let mut tools: Vec<_> = tools
            .map(|Row { tool, outcome, started, total_us, .. }| ToolRecord {
                tool,
                outcome,
                started,
                total_us,
            })
            .collect();
        tools.sort_by_key(|tool| tool.started);
        let Row { request_id: id, model, task, target, outcome, error, notes, passed_over, .. } =
            rows.last()?.clone();
        rows.retain(|row| row.number > 0);
        let cost =
            rows.iter().map(|row| row.bill.total()).sum::<Option<Decimal>>().map(|usd| usd.normalize());
        let estimated = rows.iter().any(|row| row.estimated);
        Some(Self {
            id,
            model,
            task,
            target,
            outcome,
            error,
            cost,
            estimated,
            notes,
            passed_over,
            attempts: rows,
            tools,
        })
    }
}

fn with_costs<S: Serializer>(rows: &[Row], serializer: S) -> Result<S::Ok, S::Error> {
    #[derive(Serialize)]
    struct Attempt<'a> {
        #[serde(flatten)]
        row: &'a Row,
        cost: Option<Decimal>,
    }
    serializer.collect_seq(rows.iter().map(|row| Attempt { row, cost: row.bill.total() }))
}
