//! The simulated model: it decides what to say, in no protocol's terms.

use serde_json::{Value, json};

use crate::cache::{tokens, truncate};
use crate::prompt::{Choice, Prompt, Tool};
use crate::record::Usage;
use crate::schema::example;
use crate::script::{Call, Citation, Ending, Reply};

const THOUGHT: &str = "Simulated reasoning about what to do next.";

pub(crate) struct Answer {
    /// `None` if the model did not reason; empty if it shows nothing of it.
    pub reasoning: Option<String>,
    pub redacted: bool,
    pub search: Option<String>,
    pub text: String,
    pub citations: Vec<Citation>,
    /// The text is a refusal.
    pub refused: bool,
    pub calls: Vec<MadeCall>,
    pub ending: Ending,
    /// The stop sequence that ended the text.
    pub stopped_by: Option<String>,
    pub usage: Usage,
}

pub(crate) struct MadeCall {
    pub tool: Tool,
    pub id: Option<String>,
    pub arguments: String,
}

impl MadeCall {
    fn new(call: Call, prompt: &Prompt) -> Self {
        let declared = prompt.tools.iter().find(|tool| tool.name == call.name).cloned();
        let tool = declared.unwrap_or_else(|| Tool::function(&call.name, &Value::Null));
        let arguments = match call.arguments {
            Value::String(text) => text,
            Value::Null if tool.freeform => "simulated input".into(),
            Value::Null => {
                Some(example(&tool.schema)).filter(Value::is_object).unwrap_or(json!({})).to_string()
            }
            arguments => arguments.to_string(),
        };
        Self { tool, id: call.id, arguments }
    }

    /// For protocols whose arguments are always an object.
    pub fn object(&self) -> Value {
        serde_json::from_str(&self.arguments).ok().filter(Value::is_object).unwrap_or(json!({}))
    }
}

impl Answer {
    /// `input` is the prompt's share of the bill.
    pub fn new(prompt: &Prompt, model: &str, mut reply: Reply, input: Usage) -> Self {
        if reply.text.is_none() && reply.calls.is_empty() && reply.refusal.is_none() {
            improvise(prompt, model, &mut reply);
        }
        let thinks = prompt.thinks || reply.redacted;
        let unscripted = thinks.then(|| if prompt.shows_thinking { THOUGHT.into() } else { String::new() });
        let calls = reply.calls.into_iter().filter(|_| reply.refusal.is_none());
        let mut answer = Self {
            reasoning: reply.reasoning.or(unscripted),
            redacted: reply.redacted,
            calls: calls.map(|call| MadeCall::new(call, prompt)).collect(),
            refused: reply.refusal.is_some(),
            text: reply.refusal.or(reply.text).unwrap_or_default(),
            citations: reply.citations,
            ending: reply.ending,
            stopped_by: None,
            usage: Usage { web_searches: reply.search.is_some().into(), ..input },
            search: reply.search,
        };
        answer.stop(&prompt.stops);
        answer.spend(prompt.limit.unwrap_or(u64::MAX));
        answer.usage = reply.usage.unwrap_or(answer.usage);
        answer
    }

    fn stop(&mut self, stops: &[String]) {
        let hits = stops
            .iter()
            .filter(|stop| !stop.is_empty())
            .filter_map(|stop| Some((self.text.find(stop)?, stop)));
        if let Some((position, stop)) = hits.min() {
            self.stopped_by = Some(stop.clone());
            self.text.truncate(position);
            self.calls.clear();
        }
    }

    /// Counts the output, and cuts what goes over the limit. Reasoning takes at most half of it.
    fn spend(&mut self, limit: u64) {
        if let Some(reasoning) = &self.reasoning {
            self.usage.reasoning = tokens(reasoning).max(tokens(THOUGHT)).min(limit / 2);
        }
        let room = limit - self.usage.reasoning;
        let mut spent = tokens(&self.text);
        self.text.truncate(truncate(&self.text, room).len());
        self.calls.retain(|call| {
            spent += tokens(&call.tool.name) + tokens(&call.arguments);
            spent <= room
        });
        self.usage.output = spent.min(room);
        if spent > room {
            self.ending = Ending::Length;
            self.stopped_by = None;
        }
    }
}

/// Fills in the default text or calls.
fn improvise(prompt: &Prompt, model: &str, reply: &mut Reply) {
    let history = &prompt.history;
    let wants_calls = match prompt.choice {
        Choice::Auto => history.rounds < history.wanted_rounds.unwrap_or(1),
        Choice::None => false,
        Choice::Forced => true,
    };
    if wants_calls && !prompt.tools.is_empty() {
        let only_freeform = prompt.tools.iter().all(|tool| tool.freeform);
        let tools = prompt.tools.iter().filter(|tool| only_freeform || !tool.freeform);
        let tools = tools.take(if prompt.one_call_only { 1 } else { 2 });
        reply.calls = tools.map(|tool| Call::new(&tool.name, Value::Null)).collect();
        return;
    }
    if prompt.web_search && prompt.choice != Choice::None && reply.search.is_none() {
        reply.search = Some(history.question.clone());
        if reply.citations.is_empty() {
            let url = "https://example.com/simulated".into();
            reply.citations.push(Citation { url, title: "A simulated page".into() });
        }
    }
    let quote = match history.results.as_slice() {
        [] => format!("You said: {}", history.question),
        results => format!("The tools returned: {}", results.join(" | ")),
    };
    reply.text = Some(match &prompt.format {
        Some(schema) if *schema == json!({}) => json!({"answer": "simulated"}).to_string(),
        Some(schema) => example(schema).to_string(),
        None => format!("This is a simulated answer, not from the real {model}. {}", quote.trim_end()),
    });
}
