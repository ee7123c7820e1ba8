//! What the client was promised and the target does not enforce, checked on the reply.

use crate::json::{At, Json, Text};
use crate::model::{
    Block, Content, Ending, Reason, Reply, Request, Role, ToolCall, ToolChoice, ToolResult, Turn,
};
use crate::schema::{self, Misfit};

/// The promises that a reply must be checked against before the client sees it.
///
/// Names and schemas are the client's own, so the check comes after the undo stages.
#[derive(Clone, Debug, Default)]
pub struct Guarantees {
    /// The schema of the answer. Any JSON at all is the empty schema.
    answer: Option<Json>,
    tools: Vec<StrictTool>,
    choice: Option<ToolChoice>,
    /// The words with which the model stands ordered to call a tool.
    pub(crate) order: Option<Text>,
}

#[derive(Clone, Debug)]
struct StrictTool {
    name: Text,
    namespace: Option<Text>,
    schema: Json,
}

/// A broken promise.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Violation {
    /// What is wrong and where. It quotes no value of the answer.
    pub message: String,
    /// Whether asking again can help. It cannot when the client's schema is at fault.
    pub curable: bool,
    /// Which of [`Reply::others`] is at fault, if not the first answer.
    other: Option<usize>,
}

impl Guarantees {
    pub fn is_empty(&self) -> bool {
        self.answer.is_none() && self.tools.is_empty() && self.choice.is_none()
    }

    /// An answer that calls no tool is JSON.
    pub fn require_json(&mut self) {
        self.require_answer(Json::EMPTY_OBJECT);
    }

    /// An answer that calls no tool fits `schema`.
    pub fn require_answer(&mut self, schema: Json) {
        self.answer = Some(schema);
    }

    /// The arguments of each call of this tool fit `schema`.
    pub fn require_arguments(&mut self, name: Text, namespace: Option<Text>, schema: Json) {
        self.tools.push(StrictTool { name, namespace, schema });
    }

    /// The reply obeys the tool choice of `asked`, which is the request as the client made it.
    pub fn require_tool_choice(&mut self, asked: &Request) {
        let choice = asked.settings.tool_choice.as_ref().map(|choice| &choice.value);
        self.choice = choice.filter(|choice| **choice != ToolChoice::Auto).cloned();
    }

    /// Checks each finished answer. One that was refused or cut short already tells the client so.
    pub fn check(&self, reply: &Reply) -> Result<(), Violation> {
        self.check_candidate(&reply.blocks, &reply.ending)?;
        reply.others.iter().enumerate().try_for_each(|(index, other)| {
            self.check_candidate(&other.blocks, &other.ending)
                .map_err(|violation| Violation { other: Some(index), ..violation })
        })
    }

    fn check_candidate(&self, blocks: &[Block], ending: &Ending) -> Result<(), Violation> {
        if !matches!(ending.reason, Reason::Stop | Reason::StopSequence(_) | Reason::ToolUse) {
            return Ok(());
        }
        let calls: Vec<_> = blocks.iter().filter_map(Block::as_call).collect();
        if let Some(message) = self.choice.as_ref().and_then(|choice| disobedience(choice, &calls, blocks)) {
            return Err(Violation { message, curable: true, other: None });
        }
        for StrictTool { name, namespace, schema } in &self.tools {
            let own = calls.iter().filter(|call| call.name == *name && call.namespace == *namespace);
            let arguments = own.map(|call| match call.arguments.to_object() {
                Some(object) => object.as_str().to_owned(),
                None => call.arguments.to_text().to_string(),
            });
            schema::validate(schema, arguments)
                .map_err(|misfit| Violation::of(&format!("the input of `{name}`"), misfit))?;
        }
        let Some(schema) = self.answer.as_ref().filter(|_| calls.is_empty()) else { return Ok(()) };
        let answer = Text::join(blocks.iter().filter_map(Block::as_text), "");
        schema::validate(schema, [answer.to_string()]).map_err(|misfit| Violation::of("the answer", misfit))
    }
}

/// How an answer goes against a tool choice, if it does.
fn disobedience(choice: &ToolChoice, calls: &[&ToolCall], blocks: &[Block]) -> Option<String> {
    // A vendor's own tool leaves a record that only its protocol understands, or else citations.
    let used_hosted = blocks.iter().any(|block| match &block.content {
        Content::Text { citations, .. } => !citations.is_empty(),
        content => matches!(content, Content::Native(_)),
    });
    let is_missing = choice.forces() && calls.is_empty();
    match choice {
        ToolChoice::Auto => None,
        ToolChoice::None => (!calls.is_empty()).then(|| "no tool may be called".into()),
        ToolChoice::Required | ToolChoice::Native(_) => {
            (is_missing && !used_hosted).then(|| "a tool must be called".into())
        }
        ToolChoice::Hosted(kind) => (!used_hosted).then(|| format!("{} must be used", kind.name())),
        ToolChoice::Named { name, namespace } => {
            let strays =
                |call: &&ToolCall| call.name != *name || namespace.is_some() && call.namespace != *namespace;
            (is_missing || calls.iter().any(strays))
                .then(|| format!("`{name}` must be called, and no other tool"))
        }
        ToolChoice::Allowed { names, required } => {
            (is_missing || calls.iter().any(|call| !names.contains(&call.name))).then(|| {
                let rule = if *required {
                    "one of these tools must be called"
                } else {
                    "only these tools may be called"
                };
                format!("{rule}: {}", Text::join(names, ", "))
            })
        }
    }
}

impl Violation {
    fn of(subject: &str, misfit: Misfit) -> Self {
        let curable = !matches!(misfit, Misfit::Uncheckable(_));
        Self { message: format!("{subject} {misfit}"), curable, other: None }
    }

    /// Appends to the client's `request` the answer at fault and a turn that asks again.
    pub fn correction(&self, request: &mut Request, reply: &Reply) {
        let other = self.other.and_then(|index| reply.others.get(index));
        let blocks = other.map_or(&reply.blocks, |other| &other.blocks);
        let say = |text: String| Block::text(text, At::default());
        let refuse = |call: &ToolCall| {
            Block::from(Content::Result(ToolResult {
                call_id: call.id.clone(),
                name: Some(call.name.clone()),
                kind: call.kind,
                content: vec![say(format!("No tool was run, because {self}. Correct this and try again."))],
                is_error: true,
            }))
        };
        let mut again: Vec<_> = blocks.iter().filter_map(Block::as_call).map(refuse).collect();
        if again.is_empty() {
            again.push(say(format!(
                "That reply was not accepted, because {self}. Reply again in full, with no apology."
            )));
        }
        if !blocks.is_empty() {
            request.turns.push(Turn::new(Role::Assistant, blocks.clone(), At::default()).into());
        }
        request.turns.push(Turn::new(Role::User, again, At::default()).into());
    }
}
