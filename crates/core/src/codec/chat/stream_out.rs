//! Writes a client's stream.

use super::fragments::Calls;
use super::reasoning::{self, Place};
use super::reply::{as_audio, encode_audio, encode_ending, is_legacy};
use super::{PROTOCOL, WIRE, call, citation, part, usage};
use crate::codec::{ReplyContext, StreamEncoder, note_unsaid, openai_error};
use crate::failure::Failure;
use crate::json::{Json, Node, Text, ToJson, Writer};
use crate::model::{CallKind, Content, Ending, Extras, ToolCall, Usage};
use crate::notes::Notes;
use crate::stream::{Event, Frame, Frames};

/// Where the open block's deltas go.
#[derive(Clone, Copy)]
enum Channel {
    Field(&'static str),
    Reasoning { has_begun: bool },
    Call(CallKind),
    Nowhere,
}

pub(super) struct Encoder {
    context: ReplyContext,
    id: Text,
    model: Text,
    started: bool,
    channel: Channel,
    calls: usize,
    images: usize,
    has_reasoned: bool,
    has_refused: bool,
    /// A thought signature that waits for its call.
    signature: Option<Text>,
    /// The text blocks so far. The SDK takes only one list of annotations, so it is written at the end.
    texts: Vec<Content>,
    relayed: Calls,
}

impl Encoder {
    pub fn new(context: ReplyContext) -> Self {
        Self {
            id: format!("chatcmpl-{}", context.id).into(),
            model: context.model.as_str().into(),
            context,
            started: false,
            channel: Channel::Nowhere,
            calls: 0,
            images: 0,
            has_reasoned: false,
            has_refused: false,
            signature: None,
            texts: Vec::new(),
            relayed: Calls::default(),
        }
    }

    fn chunk(&self, out: &mut Frames, members: impl FnOnce(&mut Writer)) {
        out.data(|out| {
            out.field("id", &self.id);
            out.tag("object", "chat.completion.chunk");
            out.field("created", self.context.created);
            out.field("model", &self.model);
            members(out);
        });
    }

    fn choice(&self, out: &mut Frames, members: impl FnOnce(&mut Writer)) {
        self.chunk(out, |out| {
            out.member("choices").array(|out| {
                out.object(|out| {
                    out.field("index", 0);
                    members(out);
                });
            });
        });
    }

    fn delta(&self, out: &mut Frames, members: impl FnOnce(&mut Writer)) {
        self.choice(out, |out| {
            out.member("delta").object(members);
            out.field("finish_reason", None::<bool>);
        });
    }

    /// Writes a fragment of the latest call.
    fn fragment(&self, out: &mut Frames, members: impl FnOnce(&mut Writer)) {
        self.delta(out, |out| {
            out.member("tool_calls").array(|out| {
                out.object(|out| {
                    out.field("index", self.calls - 1);
                    members(out);
                });
            });
        });
    }

    fn open_call(&mut self, opened: &ToolCall, out: &mut Frames) -> Channel {
        let id = call::id_or_minted(&opened.id, self.calls, &self.context);
        let (signature, empty, none) = (self.signature.take(), Text::default(), Extras::default());
        self.calls += 1;
        if is_legacy(&self.context) {
            self.delta(out, |out| call::encode_body(opened, &empty, &none, out.member("function_call")));
        } else {
            self.fragment(out, |out| {
                call::encode(&id, opened, &empty, &none, out);
                reasoning::encode_signature(signature.as_ref(), out);
            });
        }
        Channel::Call(opened.kind)
    }

    fn open(&mut self, content: &Content, out: &mut Frames, notes: &mut Notes) -> Channel {
        match (content, part::as_image(content), as_audio(content)) {
            (Content::Text { .. }, ..) => return Channel::Field("content"),
            (Content::Reasoning(_), ..) => return Channel::Reasoning { has_begun: false },
            (Content::Refusal(_), ..) => {
                self.has_refused = true;
                return Channel::Field("refusal");
            }
            (Content::Call(opened), ..) if self.calls == 0 || !is_legacy(&self.context) => {
                return self.open_call(opened, out);
            }
            (_, Some(image), _) => {
                self.delta(out, |out| {
                    out.member("images").array(|out| part::encode_image(self.images, image, out))
                });
                self.images += 1;
            }
            (_, _, Some(data)) => self.delta(out, |out| encode_audio(data, &self.context, out)),
            _ => note_unsaid(content, notes),
        }
        Channel::Nowhere
    }

    fn append(&mut self, text: &Text, out: &mut Frames) {
        match self.channel {
            Channel::Field(name) => self.delta(out, |out| out.field(name, text)),
            Channel::Reasoning { has_begun } => {
                let gap = (self.has_reasoned && !has_begun).then(|| Text::from(reasoning::BREAK));
                self.delta(out, |out| out.member("reasoning_content").joined(gap.iter().chain([text])));
                (self.channel, self.has_reasoned) = (Channel::Reasoning { has_begun: true }, true);
            }
            Channel::Call(kind) => {
                let (body, member) = call::names(kind);
                let piece = |name, out: &mut Writer| out.member(name).object(|out| out.field(member, text));
                if is_legacy(&self.context) {
                    self.delta(out, |out| piece("function_call", out));
                } else {
                    self.fragment(out, |out| piece(body, out));
                }
            }
            Channel::Nowhere => {}
        }
    }

    fn close(&mut self, content: &Content, out: &mut Frames, notes: &mut Notes) {
        citation::note_lost(content, notes);
        match (content, reasoning::place(content)) {
            (Content::Text { .. }, _) => self.texts.push(content.clone()),
            // Arguments that were empty had no delta.
            (Content::Call(closed), _)
                if closed.kind != CallKind::Freeform && closed.arguments.to_text().is_empty() =>
            {
                self.append(&call::whole_arguments(closed), out);
            }
            (_, Some(Place::Detail(record))) => {
                self.delta(out, |out| out.field(reasoning::DETAILS, &[record][..]))
            }
            (_, Some(Place::Message(value))) => {
                self.delta(out, |out| reasoning::encode_signature(Some(value), out))
            }
            (_, Some(Place::NextCall(value))) => self.signature = Some(value.clone()),
            (_, None) => {}
        }
    }

    fn end(&self, ending: &Ending, counts: Option<&Usage>, out: &mut Frames, notes: &mut Notes) {
        if self.signature.is_some() {
            self.delta(out, |out| reasoning::encode_signature(self.signature.as_ref(), out));
        }
        if citation::any(self.texts.iter()) {
            self.delta(out, |out| citation::encode(self.texts.iter(), out, notes));
        }
        self.choice(out, |out| {
            out.member("delta").object(|_| {});
            encode_ending(ending, self.has_refused, &self.context, out);
        });
        if let Some(counts) = counts.filter(|_| self.context.stream_usage) {
            self.chunk(out, |out| {
                out.member("choices").array(|_| {});
                usage::encode(counts, out);
            });
        }
        out.raw(WIRE.sentinel);
    }

    /// A relayed chunk with the `index` and `id` that the SDK needs on its calls, if it lacks them.
    fn repaired(&mut self, chunk: Node<'_>, choice: Node<'_>) -> Option<Json> {
        fn json(value: impl ToJson) -> Json {
            Json::build(|out| out.value(value))
        }
        let delta = choice.get("delta")?;
        let list = delta.get("tool_calls").filter(|_| choice.count(&["index"]).unwrap_or(0) == 0)?;
        let (mut entries, mut is_sound) = (Vec::new(), true);
        for entry in list.children() {
            let fragment = self.relayed.read(entry).ok()?;
            let lacks_id = fragment.name.is_some() && fragment.id.is_empty();
            if entry.count(&["index"]) == Some(fragment.position as u64) && !lacks_id {
                entries.push(entry.json());
                continue;
            }
            let mut members = vec![("index", json(fragment.position))];
            if fragment.name.is_some() {
                members
                    .push(("id", json(call::id_or_minted(&fragment.id, fragment.position, &self.context))));
                members.push(("type", json(call::names(fragment.kind).0)));
            }
            entries.push(entry.with_members(&members));
            is_sound = false;
        }
        if is_sound {
            return None;
        }
        let first = choice.with_members(&[("delta", delta.with_members(&[("tool_calls", json(entries))]))]);
        let others = chunk.get("choices")?.children().skip(1).map(Node::json);
        Some(chunk.with_members(&[("choices", json([first].into_iter().chain(others).collect::<Vec<_>>()))]))
    }
}

impl StreamEncoder for Encoder {
    fn event(&mut self, event: &Event, out: &mut Frames, notes: &mut Notes) {
        if !std::mem::replace(&mut self.started, true) {
            if let Event::Start(head, _) = event
                && let Some(model) = &head.model
            {
                self.model = model.clone();
            }
            self.delta(out, |out| {
                out.tag("role", "assistant");
                out.tag("content", "");
            });
        }
        match event {
            Event::Start(..) => {}
            Event::Open(content) => self.channel = self.open(content, out, notes),
            Event::Delta(text) => self.append(text, out),
            Event::Close(content) => self.close(content, out, notes),
            Event::End(ending, counts) => self.end(ending, counts.as_ref(), out, notes),
        }
    }

    fn relay(&mut self, frame: &Frame, out: &mut Frames) {
        let Some(chunk) = frame.event() else { return out.relay(frame) };
        let Some(choice) = chunk.get("choices").and_then(|choices| choices.children().next()) else {
            // The gateway asks for usage on its own account, and a client that did not would trip over it.
            if self.context.stream_usage || chunk.get("usage").is_none() {
                out.relay(frame);
            }
            return;
        };
        self.started = true;
        match self.repaired(chunk, choice) {
            Some(repaired) => out.frame(frame.name.as_deref(), |out| out.value(repaired)),
            None => out.relay(frame),
        }
    }

    fn keep_alive(&mut self, out: &mut Frames) {
        out.raw(": keep-alive\n\n");
    }

    fn fail(&mut self, failure: &Failure, out: &mut Frames) {
        out.frame(None, |out| _ = openai_error::encode(PROTOCOL, failure, out));
    }
}
