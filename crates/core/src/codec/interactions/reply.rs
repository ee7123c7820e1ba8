//! Unstreamed replies, and the steps and endings that streams share with them.

use super::usage::{self, Counters};
use super::{PROTOCOL, annotation, content, step};
use crate::codec::{ReplyContext, note_unsaid};
use crate::failure::Failure;
use crate::json::{Fields, Invalid, Node, Text, Writer};
use crate::model::{Block, Content, Ending, Head, Reason, Reply, Tier, Unread, Usage};
use crate::notes::{NoteKind, Notes};

/// Members of an interaction that date it or repeat the request.
pub(super) const BOOKKEEPING: &[&str] = &[
    "object",
    "created",
    "updated",
    "role",
    "agent",
    "agent_config",
    "generation_config",
    "input",
    "labels",
    "previous_interaction_id",
    "response_format",
    "system_instruction",
    "tools",
];

/// Words in the error codes with which a filter stops an answer.
const FILTERS: [&str; 6] = ["safety", "recitation", "prohibited", "block", "spii", "language"];

pub(super) fn decode(body: Node<'_>) -> Result<Reply, Failure> {
    if body.get("error").is_some() {
        return Err(Failure::in_reply(PROTOCOL, body));
    }
    let mut fields = body.fields()?;
    let mut reply = Reply { head: decode_head(&mut fields)?, ..Reply::default() };
    let mut outcome = Outcome::default();
    if let Some(steps) = fields.take("steps") {
        for node in steps.items()? {
            let contents = outcome.decode_step(node, &mut reply.unread)?;
            reply.blocks.extend(contents.into_iter().map(Block::from));
        }
    }
    outcome.update(&mut fields, &mut reply.usage)?;
    reply.ending = outcome.ending(fields.require("status")?.text()?);
    reply.unread.fields(fields, BOOKKEEPING);
    Ok(reply)
}

pub(super) fn decode_head(fields: &mut Fields<'_>) -> Result<Head, Invalid> {
    Ok(Head { id: fields.text("id")?.filter(|id| !id.is_empty()), model: fields.text("model")? })
}

/// Reads a content of the model's output, or a delta that is one.
pub(super) fn decode_content(node: Node<'_>, unread: &mut Unread) -> Result<Content, Invalid> {
    let mut fields = node.fields()?;
    let content = content::decode(&mut fields)?;
    if !matches!(content, Content::Native(_)) {
        unread.fields(fields, &[]);
    }
    Ok(content::in_step(content, "model_output"))
}

/// What an interaction has said so far of how it went.
#[derive(Default)]
pub(super) struct Outcome {
    counters: Counters,
    token: Option<Text>,
    /// What the first error means. There is no finish reason, so errors stand in for one.
    fault: Option<Reason>,
}

impl Outcome {
    pub fn decode_step(&mut self, node: Node<'_>, unread: &mut Unread) -> Result<Vec<Content>, Invalid> {
        let mut fields = node.fields()?;
        let tag = fields.require("type")?;
        let contents = match tag.escaped()? {
            // A stored interaction repeats its request.
            b"user_input" | b"system_input" => return Ok(Vec::new()),
            b"model_output" => {
                self.note_error(fields.take("error"));
                fields
                    .read("content", |list| list.list(|one| decode_content(one, unread)))?
                    .unwrap_or_default()
            }
            _ => match step::decode(tag, &mut fields)? {
                native @ Content::Native(_) => return Ok(vec![native]),
                content => vec![content],
            },
        };
        unread.fields(fields, &[]);
        Ok(contents)
    }

    fn note_error(&mut self, error: Option<Node<'_>>) {
        let Some(error) = error.filter(|error| !error.is_vacant() && self.fault.is_none()) else { return };
        let failure = Failure::in_reply(PROTOCOL, error);
        let code = error.get("code").and_then(|code| code.str().ok()).unwrap_or_default().to_lowercase();
        self.fault = Some(match code.as_str() {
            "refusal" => Reason::Refusal,
            code if FILTERS.iter().any(|word| code.contains(word)) => Reason::Filtered,
            _ => Reason::Failed(failure.message),
        });
    }

    /// Takes the usage, tier, errors and continuation token of an interaction or a status update.
    pub fn update(&mut self, fields: &mut Fields<'_>, usage: &mut Option<Usage>) -> Result<(), Invalid> {
        self.count(fields.take("usage"), usage);
        if let (Some(tier), Some(usage)) = (fields.read("service_tier", Node::str)?, usage) {
            usage.tier = Tier::parse(&tier);
        }
        self.note_error(fields.take("error"));
        self.note_error(fields.take("errors").and_then(|errors| errors.children().next()));
        if let Some(token) = fields.text("continuation_token")?.filter(|token| !token.is_empty()) {
            self.token = Some(token.detached());
        }
        Ok(())
    }

    pub fn count(&mut self, node: Option<Node<'_>>, usage: &mut Option<Usage>) {
        if let Some(node) = node.filter(|node| !node.is_vacant()) {
            self.counters.update(node, usage.get_or_insert_default());
        }
    }

    pub fn ending(&self, status: Text) -> Ending {
        let reason = match (status.escaped(), self.fault.clone(), self.token.clone()) {
            (b"requires_continuation", _, Some(token)) | (b"incomplete", None, Some(token)) => {
                Reason::Continuation(token)
            }
            (_, Some(fault), _) => fault,
            (b"completed", ..) => Reason::Stop,
            (b"requires_action", ..) => Reason::ToolUse,
            (b"incomplete" | b"budget_exceeded", ..) => Reason::Length,
            (b"failed" | b"cancelled", ..) => Reason::Failed(format!("the interaction ended as `{status}`")),
            _ => Reason::Unknown,
        };
        Ending::new(reason, Some(status))
    }
}

pub(super) fn encode(reply: &Reply, context: &ReplyContext, out: &mut Writer, notes: &mut Notes) {
    out.object(|out| {
        encode_head(&id(context), &reply.head, context, out);
        let mut broke_a_call = false;
        out.member("steps").array(|out| {
            for Block { content, .. } in &reply.blocks {
                if is_sayable(content, notes) {
                    encode_step(content, out);
                } else {
                    broke_a_call |= matches!(content, Content::Call(_));
                }
            }
        });
        encode_outcome(&reply.ending, broke_a_call, reply.usage.as_ref(), out);
    });
}

pub(super) fn id(context: &ReplyContext) -> Text {
    format!("v1_{}", context.id).into()
}

pub(super) fn encode_head(id: &Text, head: &Head, context: &ReplyContext, out: &mut Writer) {
    out.field("id", id);
    out.tag("object", "interaction");
    context.write_model(head, out.member("model"));
    let time =
        i64::try_from(context.created).ok().and_then(|second| jiff::Timestamp::from_second(second).ok());
    let time = time.map(|time| time.to_string());
    out.optional("created", time.as_ref());
    out.optional("updated", time.as_ref());
}

/// Whether a block can be written. Whatever of it cannot is noted.
pub(super) fn is_sayable(content: &Content, notes: &mut Notes) -> bool {
    let sayable = match content {
        Content::Text { text, citations } => {
            if citations.iter().any(annotation::loses_quote) {
                let message = "the words that a citation quotes were left out";
                notes.on_reply(NoteKind::Dropped, "citation_quote_dropped", "", message);
            }
            return !text.is_empty() || !citations.is_empty();
        }
        Content::Reasoning(reasoning) => return !reasoning.text.is_empty() || reasoning.state.is_some(),
        Content::Refusal(text) => return !text.is_empty(),
        Content::Media(_) => true,
        Content::Call(call) => call.arguments.to_object().is_some(),
        Content::Native(native) => native.protocol == PROTOCOL,
        Content::Result(_) | Content::Tools(_) | Content::ToolReference(_) => false,
    };
    if !sayable {
        note_unsaid(content, notes);
    }
    sayable
}

/// Writes a block that [`is_sayable`]. Each text has its own step, since a stream could not tell two apart in one.
fn encode_step(content: &Content, out: &mut Writer) {
    match content {
        Content::Native(native) => out.value(&native.json),
        Content::Reasoning(reasoning) => out.object(|out| step::encode_thought(reasoning, out)),
        Content::Call(call) => {
            if let Some(arguments) = call.arguments.to_object() {
                out.object(|out| step::encode_call(call, &arguments, out));
            }
        }
        content => out.object(|out| {
            out.tag("type", "model_output");
            out.member("content").array(|out| out.object(|out| content::encode_members(content, out)));
        }),
    }
}

/// Writes the status and usage. A turn with a broken call does not ask the client to act.
pub(super) fn encode_outcome(ending: &Ending, broke_a_call: bool, usage: Option<&Usage>, out: &mut Writer) {
    let (status, error) = match &ending.reason {
        Reason::Stop | Reason::StopSequence(_) | Reason::ToolUse if broke_a_call => {
            ("failed", Some(("malformed_function_call", "the arguments of a call are not a JSON object")))
        }
        Reason::Stop | Reason::StopSequence(_) => ("completed", None),
        Reason::ToolUse => ("requires_action", None),
        Reason::Length | Reason::ContextFull | Reason::Paused | Reason::Unknown => ("incomplete", None),
        Reason::Refusal => ("incomplete", Some(("refusal", "the model declined to answer"))),
        Reason::Filtered => {
            ("incomplete", Some(("content_blocked", "a filter stopped the prompt or the answer")))
        }
        Reason::Failed(message) => ("failed", Some(("api_error", message.as_str()))),
        Reason::Continuation(token) => {
            out.field("continuation_token", token);
            ("requires_continuation", None)
        }
    };
    out.tag("status", status);
    if let Some((code, message)) = error {
        out.member("errors").array(|out| {
            out.object(|out| {
                out.tag("code", code);
                out.field("message", message);
            });
        });
    }
    if let Some(usage) = usage {
        usage::encode(usage, out);
    }
}
