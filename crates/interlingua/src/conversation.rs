//! The request builder, which is also the conversation that replies are added to.

mod block;
mod opening;
mod request;
mod rounds;

use bytes::Bytes;
use interlingua_core::Protocol;
use interlingua_core::failure::Failure;
use interlingua_core::json::{Json, Text};
use interlingua_core::model;
use interlingua_core::notes::{LossPolicy, Note, NoteKind};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::block::Block;
use self::opening::Opening;
pub(crate) use self::rounds::Said;
use crate::tool::schema_of;
use crate::{Attachment, Error, Reply, Summary, Tool, ToolChoice};

/// Everything that a request needs: the model, the history, the tools and the settings.
///
/// Build one, and give it to [`Client::reply`](crate::Client::reply) or [`Client::stream`](crate::Client::stream).
/// They add the model's answer to it, with the reasoning state and its issuer. The [model](Self::model) can
/// change at any turn. Save and load it with serde. A clone is a branch, and shares the text.
///
/// ```
/// use interlingua::{Attachment, Conversation, Tier};
///
/// let mut chat = Conversation::new("claude-sonnet-5-5");
/// chat.instructions("Answer in French.").tier(Tier::Deep).task("ticket-7");
/// chat.user("What is this?").attach(Attachment::url("image/png", "https://example.com/cat.png"));
///
/// let saved = serde_json::to_string(&chat)?;
/// assert_eq!(serde_json::from_str::<Conversation>(&saved)?, chat);
/// # Ok::<(), serde_json::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Conversation {
    version: Version,
    model: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    task: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    loss: Option<LossPolicy>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tier: Option<Tier>,
    #[serde(skip_serializing_if = "Option::is_none")]
    summaries: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_output_tokens: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    temperature: Option<f64>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    stop: Vec<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) output_schema: Option<Json>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_choice: Option<ToolChoice>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    web_search: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    instructions: Option<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    opening: Option<Opening>,
    #[serde(default)]
    turns: Vec<Turn>,
}

/// How hard the model thinks. Each tier is turned into the nearest setting that the model has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Tier {
    /// As little as it can.
    Fast,
    /// A balance of time and care.
    Standard,
    /// At length.
    Deep,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Turn {
    role: Role,
    blocks: Vec<Block>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Role {
    User,
    Assistant,
}

/// The version of the saved form.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "u64", into = "u64")]
struct Version;

impl From<Version> for u64 {
    fn from(_: Version) -> Self {
        1
    }
}

impl TryFrom<u64> for Version {
    type Error = String;

    fn try_from(saved: u64) -> Result<Self, String> {
        let known = u64::from(Self);
        (saved == known).then_some(Self).ok_or_else(|| {
            format!("this conversation has version {saved}, and only {known} can be read; update interlingua")
        })
    }
}

impl Conversation {
    /// An empty conversation with a route, `provider/model`, or a model that the registry knows.
    pub fn new(model: impl Into<String>) -> Self {
        Self { model: model.into(), ..Self::default() }
    }

    /// A conversation that begins as the body of a request in `protocol`, with its model, history, tools and
    /// settings. What is set afterwards replaces the body's setting; turns and tools are added to the body's.
    pub fn decode(protocol: Protocol, body: impl Into<Bytes>) -> Result<Self, Failure> {
        let opening = Opening::decode(protocol, body.into())?;
        Ok(Self { model: opening.request.model.clone(), opening: Some(opening), ..Self::default() })
    }

    /// The model that is asked next.
    pub fn current_model(&self) -> &str {
        &self.model
    }

    /// The [task](Self::task) that its requests belong to.
    pub fn current_task(&self) -> Option<&str> {
        self.task.as_deref()
    }

    /// Changes the model. Reasoning state stays in the conversation, and is sent only to its issuer.
    pub fn model(&mut self, model: impl Into<String>) -> &mut Self {
        self.model = model.into();
        self
    }

    /// Sets the system prompt.
    pub fn instructions(&mut self, text: impl AsRef<str>) -> &mut Self {
        self.instructions = Some(text.as_ref().into());
        self
    }

    /// Adds what the user says.
    pub fn user(&mut self, text: impl AsRef<str>) -> &mut Self {
        self.add(Role::User, Block::text(text.as_ref()))
    }

    /// Adds an attachment to the user's turn.
    pub fn attach(&mut self, attachment: Attachment) -> &mut Self {
        self.add(Role::User, Block::Media(attachment.0))
    }

    /// Adds an answer that is not from a reply here: an example, or history that was kept elsewhere.
    pub fn assistant(&mut self, text: impl AsRef<str>) -> &mut Self {
        self.add(Role::Assistant, Block::text(text.as_ref()))
    }

    /// Answers the [`ToolCall`](crate::ToolCall) with this id.
    pub fn tool_result(&mut self, id: &str, output: impl AsRef<str>) -> &mut Self {
        self.tool_output(id, output.as_ref(), [], false)
    }

    /// Tells the model that its call with this id failed, so that it can correct it or do without.
    pub fn tool_error(&mut self, id: &str, message: impl AsRef<str>) -> &mut Self {
        self.tool_output(id, message.as_ref(), [], true)
    }

    /// Answers a call with text and attachments, such as a screenshot.
    pub fn tool_output(
        &mut self,
        id: &str,
        text: &str,
        attachments: impl IntoIterator<Item = Attachment>,
        is_error: bool,
    ) -> &mut Self {
        let text = (!text.is_empty()).then(|| Block::text(text));
        let blocks = text.into_iter().chain(attachments.into_iter().map(|one| Block::Media(one.0))).collect();
        self.add(Role::User, Block::ToolResult { id: id.into(), blocks, is_error })
    }

    /// Offers a tool, in place of an earlier one of the same name.
    pub fn tool(&mut self, tool: Tool) -> &mut Self {
        match self.tools.iter_mut().find(|known| known.name() == tool.name()) {
            Some(known) => *known = tool,
            None => self.tools.push(tool),
        }
        self
    }

    /// Says whether the model must call a tool. It holds for every later turn, until it is set again.
    pub fn tool_choice(&mut self, choice: ToolChoice) -> &mut Self {
        self.tool_choice = Some(choice);
        self
    }

    /// Offers the vendor's own web search.
    pub fn web_search(&mut self, offered: bool) -> &mut Self {
        self.web_search = offered;
        self
    }

    /// Makes every answer JSON that fits `T`, for [`Reply::parse`]. For one answer, use
    /// [`Client::reply_as`](crate::Client::reply_as).
    pub fn output<T: JsonSchema>(&mut self) -> &mut Self {
        self.output_schema(&schema_of::<T>())
    }

    /// Makes every answer JSON that fits a JSON Schema.
    pub fn output_schema(&mut self, schema: &serde_json::Value) -> &mut Self {
        self.output_schema = Some(schema.into());
        self
    }

    /// Sets how hard the model thinks.
    pub fn tier(&mut self, tier: Tier) -> &mut Self {
        self.tier = Some(tier);
        self
    }

    /// Asks for summaries of the model's reasoning.
    pub fn summaries(&mut self, wanted: bool) -> &mut Self {
        self.summaries = Some(wanted);
        self
    }

    /// Limits each answer, reasoning included.
    pub fn max_output_tokens(&mut self, tokens: u64) -> &mut Self {
        self.max_output_tokens = Some(tokens);
        self
    }

    /// Sets the temperature. For a model that takes none, it is left out with a note.
    pub fn temperature(&mut self, temperature: f64) -> &mut Self {
        self.temperature = Some(temperature);
        self
    }

    /// Adds text at which an answer stops.
    pub fn stop(&mut self, sequence: &str) -> &mut Self {
        self.stop.push(sequence.into());
        self
    }

    /// Groups the requests into a task in the ledger.
    pub fn task(&mut self, id: impl Into<String>) -> &mut Self {
        self.task = Some(id.into());
        self
    }

    /// With [`LossPolicy::Strict`], a request fails where it would be sent with a `dropped` note.
    pub fn loss(&mut self, policy: LossPolicy) -> &mut Self {
        self.loss = Some(policy);
        self
    }

    fn add(&mut self, role: Role, block: Block) -> &mut Self {
        match self.turns.last_mut().filter(|turn| turn.role == role) {
            Some(turn) => turn.blocks.push(block),
            None => self.turns.push(Turn { role, blocks: vec![block] }),
        }
        self
    }

    /// Takes in the outcome of an exchange. A failure changes nothing.
    pub(crate) fn conclude(
        &mut self,
        summary: Summary,
        outcome: Result<model::Reply, Failure>,
    ) -> Result<Reply, Error> {
        let answer = match outcome {
            Ok(answer) => answer,
            Err(failure) => return Err(Error::after(failure, summary)),
        };
        let mut reply = Reply::new(&answer, summary);
        for model::Block { content, .. } in &answer.blocks {
            match Block::of_answer(content) {
                Some(block) => _ = self.add(Role::Assistant, block),
                None => reply.notes.push(Note {
                    code: "reply_content_dropped".into(),
                    kind: NoteKind::Dropped,
                    path: "reply".into(),
                    message: format!("{} has no place in a conversation's answer", content.describe()),
                }),
            }
        }
        Ok(reply)
    }
}
