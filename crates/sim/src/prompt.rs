//! The little that the simulated model needs to know about a request.

use serde_json::Value;

use crate::cache::{Prefixes, truncate};

#[derive(Default)]
pub(crate) struct Prompt {
    /// The tools that the model may call.
    pub tools: Vec<Tool>,
    pub choice: Choice,
    pub one_call_only: bool,
    pub web_search: bool,
    /// The schema of JSON output; `{}` for any JSON.
    pub format: Option<Value>,
    pub stops: Vec<String>,
    pub limit: Option<u64>,
    pub thinks: bool,
    pub shows_thinking: bool,
    pub history: History,
    pub prefixes: Prefixes,
}

#[derive(Clone, Default)]
pub(crate) struct Tool {
    pub name: String,
    pub namespace: Option<String>,
    pub schema: Value,
    /// Takes plain text, not JSON.
    pub freeform: bool,
}

impl Tool {
    pub fn function(name: &str, schema: &Value) -> Self {
        Self { name: name.into(), schema: schema.clone(), ..Self::default() }
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Choice {
    #[default]
    Auto,
    None,
    Forced,
}

impl Choice {
    /// From any protocol's word for it.
    pub fn from_mode(mode: &str) -> Self {
        match mode.to_ascii_lowercase().as_str() {
            "none" => Self::None,
            "any" | "required" | "tool" | "function" | "custom" => Self::Forced,
            _ => Self::Auto,
        }
    }
}

impl Prompt {
    pub fn has_tool(&self, name: &str) -> bool {
        self.tools.iter().any(|tool| tool.name == name)
    }

    /// Keeps only the named tools, or gives back a name that no tool has. No names means no restriction.
    pub fn allow_only(&mut self, names: &[String]) -> Result<(), String> {
        if let Some(unknown) = names.iter().find(|name| !self.has_tool(name)) {
            return Err(unknown.clone());
        }
        self.tools.retain(|tool| names.is_empty() || names.contains(&tool.name));
        Ok(())
    }
}

/// The conversation since the last user text.
#[derive(Default)]
pub(crate) struct History {
    /// The start of that text.
    pub question: String,
    /// The start of each tool result.
    pub results: Vec<String>,
    pub rounds: u64,
    /// From the latest `rounds=N` in user or system text.
    pub wanted_rounds: Option<u64>,
    awaiting_results: bool,
}

impl History {
    pub fn system(&mut self, text: &str) {
        if let Some((_, rest)) = text.split_once("rounds=") {
            let digits = rest.split(|c: char| !c.is_ascii_digit()).next().unwrap_or_default();
            self.wanted_rounds = digits.parse().ok().or(self.wanted_rounds);
        }
    }

    pub fn user(&mut self, text: &str) {
        if !text.is_empty() {
            self.system(text);
            *self = Self {
                question: truncate(text, 20).into(),
                wanted_rounds: self.wanted_rounds,
                ..Self::default()
            };
        }
    }

    pub fn call(&mut self) {
        self.awaiting_results = true;
    }

    pub fn result(&mut self, text: &str) {
        self.rounds += u64::from(std::mem::take(&mut self.awaiting_results));
        self.results.push(truncate(text, 50).into());
    }
}
