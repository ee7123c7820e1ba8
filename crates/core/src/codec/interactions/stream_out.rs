//! Writes a client's stream.

use super::reply::{encode_head, encode_outcome, id, is_sayable};
use super::{WIRE, annotation, content, error, step};
use crate::codec::{ReplyContext, StreamEncoder};
use crate::failure::Failure;
use crate::json::{Json, Text, Writer};
use crate::model::{Content, Head, Reasoning};
use crate::notes::Notes;
use crate::stream::{Event, Frame, Frames};

const TAG: &str = "event_type";

pub(super) struct Encoder {
    context: ReplyContext,
    id: Text,
    head: Head,
    started: bool,
    index: usize,
    /// A block that is written at its first delta or its close, when it is known not to be empty.
    waiting: Option<Content>,
    /// Writes the members of the open step's deltas.
    write_delta: fn(&Text, &mut Writer),
    broke_a_call: bool,
}

impl Encoder {
    pub fn new(context: ReplyContext) -> Self {
        let (head, write_delta) = (Head::default(), content::encode_text);
        Self {
            id: id(&context),
            context,
            head,
            started: false,
            index: 0,
            waiting: None,
            write_delta,
            broke_a_call: false,
        }
    }

    fn start(&mut self, out: &mut Frames) {
        if std::mem::replace(&mut self.started, true) {
            return;
        }
        out.named(TAG, "interaction.created", |out| {
            out.member("interaction").object(|out| {
                encode_head(&self.id, &self.head, &self.context, out);
                out.tag("status", "in_progress");
            });
        });
        out.named(TAG, "interaction.status_update", |out| {
            out.field("interaction_id", &self.id);
            out.tag("status", "in_progress");
        });
    }

    /// Starts a step, less whatever its deltas will bring.
    fn open(&mut self, content: &Content, out: &mut Frames) {
        self.start(out);
        self.write_delta = match content {
            Content::Reasoning(_) => summary_delta,
            Content::Call(_) => arguments_delta,
            _ => content::encode_text,
        };
        out.named(TAG, "step.start", |out| {
            out.field("index", self.index);
            let out = out.member("step");
            match content {
                Content::Native(native) => out.value(&native.json),
                Content::Reasoning(_) => out.object(|out| out.tag("type", "thought")),
                Content::Call(call) => out.object(|out| step::encode_call(call, &Json::EMPTY_OBJECT, out)),
                _ => out.object(|out| out.tag("type", "model_output")),
            }
        });
    }

    fn delta(&self, out: &mut Frames, members: impl FnOnce(&mut Writer)) {
        out.named(TAG, "step.delta", |out| {
            out.field("index", self.index);
            out.member("delta").object(members);
        });
    }

    fn close(&mut self, content: &Content, out: &mut Frames, notes: &mut Notes) {
        let sayable = match content {
            // Its arguments have gone out already, whole or not.
            Content::Call(call) => {
                self.broke_a_call |= call.arguments.to_object().is_none();
                true
            }
            content => is_sayable(content, notes),
        };
        if self.waiting.take().is_some() {
            if !sayable {
                return;
            }
            self.open(content, out);
        }
        match content {
            Content::Text { text, citations } if !citations.is_empty() => self.delta(out, |out| {
                out.tag("type", "text_annotation_delta");
                annotation::encode(citations, text, out);
            }),
            Content::Reasoning(Reasoning { state: Some(state), .. }) => self.delta(out, |out| {
                out.tag("type", "thought_signature");
                out.field("signature", &state.value);
            }),
            Content::Media(_) => self.delta(out, |out| content::encode_members(content, out)),
            _ => {}
        }
        out.named(TAG, "step.stop", |out| out.field("index", self.index));
        self.index += 1;
    }
}

fn summary_delta(text: &Text, out: &mut Writer) {
    out.tag("type", "thought_summary");
    out.member("content").object(|out| content::encode_text(text, out));
}

fn arguments_delta(text: &Text, out: &mut Writer) {
    out.tag("type", "arguments_delta");
    out.field("arguments", text);
}

impl StreamEncoder for Encoder {
    fn event(&mut self, event: &Event, out: &mut Frames, notes: &mut Notes) {
        match event {
            Event::Start(head, _) => {
                self.head = head.clone();
                self.start(out);
            }
            Event::Open(call @ Content::Call(_)) => self.open(call, out),
            Event::Open(content) => self.waiting = Some(content.clone()),
            Event::Delta(text) => {
                if let Some(content) = self.waiting.take() {
                    self.open(&content, out);
                }
                self.delta(out, |out| (self.write_delta)(text, out));
            }
            Event::Close(content) => self.close(content, out, notes),
            Event::End(ending, usage) => {
                self.start(out);
                out.named(TAG, "interaction.completed", |out| {
                    out.member("interaction").object(|out| {
                        encode_head(&self.id, &self.head, &self.context, out);
                        encode_outcome(ending, self.broke_a_call, usage.as_ref(), out);
                    });
                });
                out.raw(WIRE.sentinel);
            }
        }
    }

    fn relay(&mut self, frame: &Frame, out: &mut Frames) {
        if !std::mem::replace(&mut self.started, true)
            && let Some(id) = frame.event().and_then(|event| event.find(&["interaction", "id"])?.text().ok())
        {
            self.id = id.detached();
        }
        out.relay(frame);
    }

    fn reply_id(&self) -> Option<&Text> {
        self.started.then_some(&self.id)
    }

    fn keep_alive(&mut self, out: &mut Frames) {
        out.raw(": keep-alive\n\n");
    }

    /// No `[DONE]` follows, because the SDK would stop reading there and miss that the connection is aborted.
    fn fail(&mut self, failure: &Failure, out: &mut Frames) {
        out.named(TAG, "error", |out| error::encode_member(failure, out));
    }
}
