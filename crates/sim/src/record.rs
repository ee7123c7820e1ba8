//! What the simulator remembers about the requests that it served.

use std::collections::BTreeMap;
use std::ops::AddAssign;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::bounded::Bounded;
use crate::route::Protocol;
use crate::state::selects;

const MAX_RECORDED_BYTES: usize = 256 << 20;
const MAX_ACCOUNTS: usize = 10_000;

/// Tokens in buckets that do not overlap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Usage {
    /// Input that was neither read from a cache nor written to one.
    pub input: u64,
    /// Input read from a cache.
    pub cache_read: u64,
    /// Input cached for the shorter lifetime: 5 minutes on Claude, 30 on GPT.
    pub cache_write: u64,
    /// Input cached for the longer lifetime: 1 hour on Claude, 12 on GPT.
    pub cache_write_long: u64,
    /// Output other than reasoning.
    pub output: u64,
    /// Reasoning output.
    pub reasoning: u64,
    /// Hosted web searches, in calls.
    pub web_searches: u64,
}

impl Usage {
    /// All input tokens, cached or not.
    pub fn total_input(&self) -> u64 {
        self.input + self.cache_read + self.cache_write + self.cache_write_long
    }

    /// All output tokens, reasoning included.
    pub fn total_output(&self) -> u64 {
        self.output + self.reasoning
    }

    /// All tokens.
    pub fn total(&self) -> u64 {
        self.total_input() + self.total_output()
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.input += other.input;
        self.cache_read += other.cache_read;
        self.cache_write += other.cache_write;
        self.cache_write_long += other.cache_write_long;
        self.output += other.output;
        self.reasoning += other.reasoning;
        self.web_searches += other.web_searches;
    }
}

/// How a request ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// The reply is still being sent.
    #[default]
    Pending,
    /// The whole reply was sent.
    Completed,
    /// The request broke one of the vendor's rules.
    Rejected,
    /// A scripted fault ended it.
    Faulted,
    /// The client left before the end.
    HungUp,
}

/// One request and what became of it.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Record {
    /// The API key; empty if there was none.
    pub account: String,
    /// `None` for a path that belongs to no protocol.
    pub protocol: Option<Protocol>,
    /// The model that the request named.
    pub model: String,
    /// The HTTP method.
    pub method: String,
    /// The path and query.
    pub path: String,
    /// Headers by lower-case name, repeated ones joined by commas.
    pub headers: BTreeMap<String, String>,
    /// The exact body.
    pub body: String,
    /// Whether it asked for a stream.
    pub stream: bool,
    /// The reply's status.
    pub status: u16,
    /// The message of the error that it got.
    pub error: Option<String>,
    /// The signatures and encrypted content in the reply.
    pub issued: Vec<String>,
    /// The signatures, placeholders and encrypted content in the request, as written there.
    pub received: Vec<String>,
    /// The tokens billed, in full even if the reply was cut short.
    pub usage: Usage,
    /// How it ended.
    pub outcome: Outcome,
    /// Whether it counts in [`Totals`], as requests to generate do.
    pub attempt: bool,
}

impl Record {
    /// The body as JSON, or null if it is not JSON.
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_default()
    }
}

/// Sums over requests to generate. Token counts and reads of stored state are left out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Totals {
    /// All requests. Those in none of the next four counts are still being answered.
    pub attempts: u64,
    /// Replies sent whole.
    pub completed: u64,
    /// Requests that broke a rule.
    pub rejected: u64,
    /// Requests ended by a scripted fault.
    pub faulted: u64,
    /// Requests whose client left.
    pub hung_up: u64,
    /// Tokens of all replies that were begun.
    pub usage: Usage,
    /// Tokens of the replies sent whole.
    pub completed_usage: Usage,
}

impl AddAssign for Totals {
    fn add_assign(&mut self, other: Self) {
        self.attempts += other.attempts;
        self.completed += other.completed;
        self.rejected += other.rejected;
        self.faulted += other.faulted;
        self.hung_up += other.hung_up;
        self.usage += other.usage;
        self.completed_usage += other.completed_usage;
    }
}

/// What the log needs to close a request.
pub(crate) struct Entry {
    key: (String, u64),
    /// `None` unless the request counts as an attempt.
    usage: Option<Usage>,
}

pub(crate) struct Log {
    recording: bool,
    opened: u64,
    records: Bounded<(String, u64), Record>,
    totals: Bounded<String, Totals>,
}

impl Log {
    pub fn new(recording: bool) -> Self {
        Self {
            recording,
            opened: 0,
            records: Bounded::new(MAX_RECORDED_BYTES),
            totals: Bounded::new(MAX_ACCOUNTS),
        }
    }

    pub fn open(&mut self, record: Record) -> Entry {
        self.opened += 1;
        let key = (record.account.clone(), self.opened);
        let usage = record.attempt.then_some(record.usage);
        if let Some(usage) = usage {
            let mut totals = self.totals(Some(&record.account));
            totals += Totals { attempts: 1, usage, ..Totals::default() };
            self.totals.insert(record.account.clone(), totals, 1);
        }
        if self.recording {
            let weight = 2048 + record.body.len();
            self.records.insert(key.clone(), record, weight);
        }
        Entry { key, usage }
    }

    pub fn close(&mut self, entry: &Entry, outcome: Outcome) {
        if let Some(record) = self.records.get_mut(&entry.key) {
            record.outcome = outcome;
        }
        let (Some(usage), Some(totals)) = (entry.usage, self.totals.get_mut(&entry.key.0)) else { return };
        match outcome {
            Outcome::Pending => {}
            Outcome::Completed => {
                totals.completed += 1;
                totals.completed_usage += usage;
            }
            Outcome::Rejected => totals.rejected += 1,
            Outcome::Faulted => totals.faulted += 1,
            Outcome::HungUp => totals.hung_up += 1,
        }
    }

    pub fn records(&self, account: Option<&str>) -> Vec<Record> {
        self.records.values().filter(|record| selects(account, &record.account)).cloned().collect()
    }

    pub fn totals(&self, account: Option<&str>) -> Totals {
        if let Some(account) = account {
            return self.totals.get(&account.to_owned()).copied().unwrap_or_default();
        }
        let mut sum = Totals::default();
        self.totals.values().for_each(|totals| sum += *totals);
        sum
    }

    pub fn clear(&mut self, account: Option<&str>) {
        self.records.remove_where(|(owner, _)| selects(account, owner));
        self.totals.remove_where(|owner| selects(account, owner));
    }
}
