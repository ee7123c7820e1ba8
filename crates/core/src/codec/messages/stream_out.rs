//! Writes a client's stream.

use super::reply::{encode_block, encode_ending, encode_head, encode_usage, is_sayable};
use super::{WIRE, block, error};
use crate::codec::{ReplyContext, StreamEncoder};
use crate::failure::Failure;
use crate::json::{Json, Text, Writer};
use crate::model::{Arguments, Content, Head, Reasoning, ToolCall, Usage};
use crate::notes::Notes;
use crate::stream::{Event, Frame, Frames};

pub(super) struct Encoder {
    context: ReplyContext,
    started: bool,
    index: usize,
    /// A block that is written at its first delta or its close, when it is known not to be empty.
    waiting: Option<Content>,
    /// The type of the open block's deltas, and the member that holds their text.
    delta: (&'static str, &'static str),
}

impl Encoder {
    pub fn new(context: ReplyContext) -> Self {
        Self { context, started: false, index: 0, waiting: None, delta: ("", "") }
    }

    fn start(&mut self, head: &Head, usage: &Usage, out: &mut Frames) {
        if std::mem::replace(&mut self.started, true) {
            return;
        }
        out.named("type", "message_start", |out| {
            out.member("message").object(|out| {
                encode_head(head, &self.context, out);
                out.member("content").array(|_| {});
                out.field("stop_reason", None::<bool>);
                out.field("stop_sequence", None::<bool>);
                encode_usage(usage, out);
            });
        });
    }

    /// Starts a block, less whatever its deltas will bring.
    fn open(&mut self, content: &Content, out: &mut Frames, notes: &mut Notes) {
        let (opening, delta) = match content {
            Content::Text { .. } | Content::Refusal(_) => {
                (Content::text(Text::default()), ("text_delta", "text"))
            }
            Content::Reasoning(reasoning) if !is_redacted(reasoning) => {
                (Content::Reasoning(Reasoning::default()), ("thinking_delta", "thinking"))
            }
            Content::Call(call) => {
                let call = ToolCall { arguments: Arguments::Object(Json::EMPTY_OBJECT), ..call.clone() };
                (Content::Call(call), ("input_json_delta", "partial_json"))
            }
            whole => (whole.clone(), ("", "")),
        };
        self.delta = delta;
        out.named("type", "content_block_start", |out| {
            out.field("index", self.index);
            encode_block(&opening.into(), out.member("content_block"), notes);
        });
    }

    fn delta(&self, tag: &'static str, out: &mut Frames, members: impl FnOnce(&mut Writer)) {
        out.named("type", "content_block_delta", |out| {
            out.field("index", self.index);
            out.member("delta").object(|out| {
                out.tag("type", tag);
                members(out);
            });
        });
    }

    fn close(&mut self, content: &Content, out: &mut Frames, notes: &mut Notes) {
        // A call's arguments have gone out already, whole or not.
        let sayable = matches!(content, Content::Call(_)) || is_sayable(content, notes);
        if self.waiting.take().is_some() {
            if !sayable {
                return;
            }
            self.open(content, out, notes);
        }
        match content {
            Content::Text { citations, .. } => {
                for citation in citations.iter().filter(|citation| block::can_cite(citation)) {
                    self.delta("citations_delta", out, |out| {
                        block::encode_citation(citation, out.member("citation"))
                    });
                }
            }
            Content::Reasoning(Reasoning { state: Some(state), .. }) if !state.redacted => {
                self.delta("signature_delta", out, |out| out.field("signature", &state.value));
            }
            _ => {}
        }
        out.named("type", "content_block_stop", |out| out.field("index", self.index));
        self.index += 1;
    }
}

fn is_redacted(reasoning: &Reasoning) -> bool {
    reasoning.state.as_ref().is_some_and(|state| state.redacted)
}

impl StreamEncoder for Encoder {
    fn event(&mut self, event: &Event, out: &mut Frames, notes: &mut Notes) {
        match event {
            Event::Start(head, usage) => self.start(head, usage, out),
            Event::Open(call @ Content::Call(_)) => self.open(call, out, notes),
            Event::Open(content) => self.waiting = Some(content.clone()),
            Event::Delta(text) => {
                if let Some(content) = self.waiting.take() {
                    self.open(&content, out, notes);
                }
                self.delta(self.delta.0, out, |out| out.field(self.delta.1, text));
            }
            Event::Close(content) => self.close(content, out, notes),
            Event::End(ending, usage) => {
                out.named("type", "message_delta", |out| {
                    out.member("delta").object(|out| encode_ending(ending, out));
                    encode_usage(&usage.unwrap_or_default(), out);
                });
                out.raw(WIRE.sentinel);
            }
        }
    }

    fn relay(&mut self, frame: &Frame, out: &mut Frames) {
        self.started = self.started || frame.event().is_some_and(|event| event.get("message").is_some());
        out.relay(frame);
    }

    fn keep_alive(&mut self, out: &mut Frames) {
        out.named("type", "ping", |_| {});
    }

    fn fail(&mut self, failure: &Failure, out: &mut Frames) {
        out.frame(Some(b"error"), |out| _ = error::encode(failure, out));
    }
}
