//! Writes a client's stream.

use super::output::{
    Sequel, Shell, Status, encode_item, encode_message, encode_part, is_part, is_sayable, runnable,
};
use super::{PROTOCOL, id, item, part, reply};
use crate::codec::{ReplyContext, StreamEncoder, openai_error};
use crate::failure::{ErrorClass, Failure};
use crate::json::{Document, Json, Node, Text, Writer};
use crate::model::{Arguments, CallKind, Content, Reason, Reasoning, ToolCall, Usage};
use crate::notes::Notes;
use crate::stream::{Event, Frame, Frames};

const PREVIOUS: &str = "previous_response_id";

pub(super) struct Encoder {
    shell: Shell,
    opening: Opening,
    /// The next event's number.
    sequence: u64,
    /// Whether events of our own have been written, after which relayed ones need new numbers.
    has_written: bool,
    /// The response that the client continues. An upstream that was sent the history does not know it.
    previous: Option<Json>,
    /// The items that are done, for the final response.
    items: Vec<Json>,
    /// The id of the open item.
    item_id: Text,
    /// The finished parts of the open message, which stays open until something else follows.
    parts: Vec<Content>,
    has_refusal: bool,
    /// A block that is announced at its first delta or its close, when it is known not to be empty.
    waiting: Option<Content>,
    /// What the open block's deltas are, if it has any.
    flow: Option<Flow>,
}

/// Who sent `response.created`.
#[derive(Clone, Copy, PartialEq)]
enum Opening {
    Awaited,
    Written,
    Relayed,
}

#[derive(Clone, Copy, PartialEq)]
enum Flow {
    Text,
    Refusal,
    Summary,
    Arguments,
    Input,
}

impl Flow {
    fn of(content: &Content) -> Option<Self> {
        match content {
            Content::Text { .. } => Some(Self::Text),
            Content::Refusal(_) => Some(Self::Refusal),
            Content::Reasoning(_) => Some(Self::Summary),
            Content::Call(ToolCall { kind: CallKind::Function, .. }) => Some(Self::Arguments),
            Content::Call(ToolCall { kind: CallKind::Freeform, .. }) => Some(Self::Input),
            _ => None,
        }
    }

    /// The event for a delta, the event for the whole text, and the member that holds the whole text.
    fn names(self) -> (&'static str, &'static str, &'static str) {
        match self {
            Self::Text => ("response.output_text.delta", "response.output_text.done", "text"),
            Self::Refusal => ("response.refusal.delta", "response.refusal.done", "refusal"),
            Self::Summary => {
                ("response.reasoning_summary_text.delta", "response.reasoning_summary_text.done", "text")
            }
            Self::Arguments => (
                "response.function_call_arguments.delta",
                "response.function_call_arguments.done",
                "arguments",
            ),
            Self::Input => {
                ("response.custom_tool_call_input.delta", "response.custom_tool_call_input.done", "input")
            }
        }
    }
}

impl Encoder {
    pub fn new(context: ReplyContext) -> Self {
        let echo = context.echo.as_ref().and_then(|echo| echo.document().ok());
        Self {
            previous: echo.and_then(|echo| echo.root().get(PREVIOUS).map(Node::json)),
            shell: Shell::new(context),
            opening: Opening::Awaited,
            sequence: 0,
            has_written: false,
            items: Vec::new(),
            item_id: Text::default(),
            parts: Vec::new(),
            has_refusal: false,
            waiting: None,
            flow: None,
        }
    }

    #[inline]
    fn emit(&mut self, name: &'static str, out: &mut Frames, members: impl FnOnce(&Self, &mut Writer)) {
        out.named("type", name, |out| {
            out.field("sequence_number", self.sequence);
            members(self, out);
        });
        self.sequence = self.sequence.saturating_add(1);
        self.has_written = true;
    }

    /// Writes an event about the open block.
    #[inline]
    fn emit_in_item(&mut self, name: &'static str, out: &mut Frames, members: impl FnOnce(&mut Writer)) {
        self.emit(name, out, |this, out| {
            out.field("item_id", &this.item_id);
            out.field("output_index", this.items.len());
            match this.flow {
                Some(Flow::Text | Flow::Refusal) => out.field("content_index", this.parts.len()),
                Some(Flow::Summary) => out.field("summary_index", 0),
                _ => {}
            }
            members(out);
        });
    }

    #[inline]
    fn emit_text(&mut self, name: &'static str, member: &'static str, text: &Text, out: &mut Frames) {
        let has_logprobs = self.flow == Some(Flow::Text);
        self.emit_in_item(name, out, |out| {
            out.field(member, text);
            if has_logprobs {
                out.member("logprobs").array(|_| {});
            }
        });
    }

    fn emit_response(
        &mut self,
        name: &'static str,
        status: Status<'_>,
        usage: Option<&Usage>,
        out: &mut Frames,
    ) {
        self.emit(name, out, |this, out| {
            let items = |out: &mut Writer| this.items.iter().for_each(|item| out.value(item));
            this.shell.write(status, usage, out.member("response"), items);
        });
    }

    fn start(&mut self, out: &mut Frames) {
        if self.opening == Opening::Awaited {
            self.opening = Opening::Written;
            self.emit_response("response.created", Status::InProgress, None, out);
            self.emit_response("response.in_progress", Status::InProgress, None, out);
        }
    }

    fn add_item(&mut self, content: &Content, out: &mut Frames, item: impl FnOnce(&Text, &mut Writer)) {
        self.item_id = id::mint(id::prefix(content), &self.shell.context, self.items.len());
        self.emit("response.output_item.added", out, |this, out| {
            out.field("output_index", this.items.len());
            item(&this.item_id, out.member("item"));
        });
    }

    fn finish_item(&mut self, item: Json, out: &mut Frames) {
        self.emit("response.output_item.done", out, |this, out| {
            out.field("output_index", this.items.len());
            out.field("item", &item);
        });
        self.items.push(item);
    }

    fn finish_message(&mut self, sequel: Sequel<'_>, out: &mut Frames) {
        if !self.parts.is_empty() {
            let parts = std::mem::take(&mut self.parts);
            self.finish_item(Json::build(|out| encode_message(&parts, &self.item_id, sequel, out)), out);
        }
    }

    /// Announces a block, less whatever its deltas will bring. `has_text` is whether there will be any.
    fn open(&mut self, content: &Content, has_text: bool, out: &mut Frames) {
        self.flow = Flow::of(content);
        if is_part(content) {
            if self.parts.is_empty() {
                let sequel = Sequel::End(Status::InProgress);
                self.add_item(content, out, |id, out| encode_message([], id, sequel, out));
            }
            let empty = match content {
                Content::Refusal(_) => Content::Refusal(Text::default()),
                _ => Content::text(Text::default()),
            };
            return self.emit_in_item("response.content_part.added", out, |out| {
                encode_part(&empty, out.member("part"))
            });
        }
        self.finish_message(Sequel::Item(content), out);
        self.add_item(content, out, |id, out| encode_opening(content, id, out));
        if self.flow == Some(Flow::Summary) && has_text {
            self.emit_summary_part("response.reasoning_summary_part.added", &Text::default(), out);
        }
    }

    fn emit_summary_part(&mut self, name: &'static str, text: &Text, out: &mut Frames) {
        self.emit_in_item(name, out, |out| item::encode_thought("summary_text", text, out.member("part")));
    }

    fn delta(&mut self, text: &Text, out: &mut Frames) {
        if let Some(content) = self.waiting.take_if(|content| Flow::of(content).is_some()) {
            self.open(&content, true, out);
        }
        if let Some(flow) = self.flow {
            self.emit_text(flow.names().0, "delta", text, out);
        }
    }

    fn close(&mut self, content: &Content, out: &mut Frames, notes: &mut Notes) {
        let sayable = is_sayable(content, notes);
        let had_deltas = self.waiting.take().is_none();
        if !had_deltas {
            if !sayable {
                return;
            }
            self.open(content, false, out);
        }
        match content {
            Content::Text { text, citations } => {
                for (index, citation) in citations.iter().filter(|one| part::can_cite(one)).enumerate() {
                    self.emit_in_item("response.output_text.annotation.added", out, |out| {
                        out.field("annotation_index", index);
                        part::encode_citation(citation, text, out.member("annotation"));
                    });
                }
                self.emit_whole(text, out);
            }
            Content::Refusal(text) => {
                self.has_refusal = true;
                self.emit_whole(text, out);
            }
            Content::Reasoning(Reasoning { text, .. }) if had_deltas => {
                self.emit_whole(text, out);
                self.emit_summary_part("response.reasoning_summary_part.done", text, out);
            }
            Content::Call(call) => {
                let arguments = runnable(call, &self.item_id).arguments.to_text();
                if !had_deltas && !arguments.is_empty() {
                    self.delta(&arguments, out);
                }
                self.emit_whole(&arguments, out);
            }
            _ => {}
        }
        if is_part(content) {
            self.emit_in_item("response.content_part.done", out, |out| {
                encode_part(content, out.member("part"))
            });
            self.parts.push(content.clone());
        } else {
            self.finish_item(Json::build(|out| encode_item(content, &self.item_id, out)), out);
        }
        self.flow = None;
    }

    fn emit_whole(&mut self, text: &Text, out: &mut Frames) {
        if let Some((_, name, member)) = self.flow.map(Flow::names) {
            self.emit_text(name, member, text, out);
        }
    }

    fn end(&mut self, reason: &Reason, usage: Option<&Usage>, out: &mut Frames) {
        let status = Status::of(reason, self.has_refusal);
        self.finish_message(Sequel::End(status), out);
        match status {
            Status::Failed { message, .. } => {
                self.abort(&Failure::new(ErrorClass::ServerError, message), usage, out)
            }
            Status::Incomplete { .. } => self.emit_response("response.incomplete", status, usage, out),
            Status::Completed | Status::InProgress => {
                self.emit_response("response.completed", status, usage, out)
            }
        }
    }

    /// The SDKs raise on an event with an `error` member, while Codex reads only `response.failed`.
    fn abort(&mut self, failure: &Failure, usage: Option<&Usage>, out: &mut Frames) {
        self.start(out);
        let body = Json::build(|out| _ = openai_error::encode(PROTOCOL, failure, out)).document().ok();
        let error = body.as_ref().and_then(|body| body.root().get("error"));
        self.emit("error", out, |_, out| {
            out.field("code", openai_error::code(failure));
            out.field("message", &failure.message);
            out.field("param", &failure.path);
            out.optional("error", error.map(Node::json));
        });
        let status = Status::Failed { code: failed_code(failure), message: &failure.message };
        self.emit_response("response.failed", status, usage, out);
    }
}

/// Writes an item other than a message as it is before its deltas.
fn encode_opening(content: &Content, id: &Text, out: &mut Writer) {
    match content {
        Content::Reasoning(_) => encode_item(&Content::Reasoning(Reasoning::default()), id, out),
        Content::Call(call) => out.object(|out| {
            out.field("id", id);
            item::encode_call(
                &ToolCall { arguments: Arguments::Text(Text::default()), ..runnable(call, id) },
                out,
            );
            out.tag("status", "in_progress");
        }),
        Content::Media(_) => out.object(|out| {
            out.field("id", id);
            out.tag("type", "image_generation_call");
            out.tag("status", "in_progress");
            out.field("result", None::<bool>);
        }),
        whole => encode_item(whole, id, out),
    }
}

/// The code of a failed response. Codex compacts, gives up or tries again by it.
fn failed_code(failure: &Failure) -> &str {
    let vendors = failure.code.as_deref().filter(|_| failure.original(PROTOCOL).is_some());
    match failure.class {
        ErrorClass::ContextOverflow => openai_error::code(failure),
        ErrorClass::QuotaExhausted => "insufficient_quota",
        ErrorClass::RateLimit => "rate_limit_exceeded",
        ErrorClass::InvalidRequest
        | ErrorClass::TooLarge
        | ErrorClass::Authentication
        | ErrorClass::UnknownModel => vendors.unwrap_or("invalid_prompt"),
        _ => vendors.unwrap_or("server_error"),
    }
}

impl StreamEncoder for Encoder {
    fn event(&mut self, event: &Event, out: &mut Frames, notes: &mut Notes) {
        if let Event::Start(head, _) = event {
            self.shell.head = head.clone();
        }
        self.start(out);
        match event {
            Event::Start(..) => {}
            Event::Open(content) => self.waiting = Some(content.clone()),
            Event::Delta(text) => self.delta(text, out),
            Event::Close(content) => self.close(content, out, notes),
            Event::End(ending, usage) => self.end(&ending.reason, usage.as_ref(), out),
        }
    }

    fn relay(&mut self, frame: &Frame, out: &mut Frames) {
        let Some(event) = frame.event() else { return out.relay(frame) };
        if self.opening == Opening::Awaited {
            self.opening = Opening::Relayed;
            let head = event.get("response").and_then(|response| reply::decode_head(response).ok());
            let head = head.unwrap_or_default();
            self.shell.head.model = head.model.as_ref().map(Text::detached);
            head.id.into_iter().for_each(|id| self.shell.id = id.detached());
        }
        let corrected = self.previous.clone().and_then(|previous| Some((event.get("response")?, previous)));
        let corrected = corrected.map(|(response, previous)| response.with_members(&[(PREVIOUS, previous)]));
        let corrected =
            corrected.and_then(|response| event.with_members(&[("response", response)]).document().ok());
        let event = corrected.as_ref().map_or(event, Document::root);
        if !self.has_written {
            self.sequence = event.count(&["sequence_number"]).unwrap_or(self.sequence).saturating_add(1);
            return match corrected {
                Some(_) => out.frame(frame.name.as_deref(), |out| out.value(event.json())),
                None => out.relay(frame),
            };
        }
        let mut changes = vec![("sequence_number", Json::build(|out| out.value(self.sequence)))];
        // The SDKs refuse a response whose id changes, and a keep-alive may have opened this one.
        if let Some(response) = event.get("response").filter(|_| self.opening == Opening::Written) {
            if event.get("type").is_some_and(|tag| tag.bytes() == b"\"response.created\"") {
                return;
            }
            let id = Json::build(|out| out.value(&self.shell.id));
            changes.push(("response", response.with_members(&[("id", id)])));
        }
        self.sequence = self.sequence.saturating_add(1);
        out.frame(frame.name.as_deref(), |out| out.value(event.with_members(&changes)));
    }

    fn reply_id(&self) -> Option<&Text> {
        (self.opening != Opening::Awaited).then_some(&self.shell.id)
    }

    /// Codex resets its timer only on data, and the SDKs take none before `response.created`.
    fn keep_alive(&mut self, out: &mut Frames) {
        self.start(out);
        self.emit("keepalive", out, |_, _| {});
    }

    fn fail(&mut self, failure: &Failure, out: &mut Frames) {
        self.abort(failure, None, out);
    }
}
