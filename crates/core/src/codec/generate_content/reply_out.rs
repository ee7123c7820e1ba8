//! Writes a client's reply, whole or as a stream of partial ones.

use super::grounding::Grounding;
use super::part::{self, Parts};
use super::{ending, error, usage};
use crate::codec::{ReplyContext, StreamEncoder, note_unsaid};
use crate::failure::Failure;
use crate::json::{Json, Text, Writer};
use crate::model::{Block, Content, Ending, Head, Reasoning, Reply};
use crate::notes::Notes;
use crate::stream::{Event, Frames};

/// What one candidate carries from block to block.
#[derive(Default)]
struct Answer {
    parts: Parts,
    grounding: Grounding,
    lost_call: bool,
}

impl Answer {
    /// Takes a whole block's citations, and says whether it can be written. One that cannot is noted.
    fn admit(&mut self, content: &Content, notes: &mut Notes) -> bool {
        match content {
            Content::Text { text, citations } => self.grounding.add(text, citations, notes),
            Content::Refusal(text) => self.grounding.add(text, &[], notes),
            _ if part::can_write(content) => {}
            _ => {
                self.lost_call |= matches!(content, Content::Call(_));
                note_unsaid(content, notes);
                return false;
            }
        }
        true
    }

    fn write(
        &mut self,
        index: usize,
        ending: Option<&Ending>,
        out: &mut Writer,
        parts: impl FnOnce(&mut Self, &mut Writer),
    ) {
        out.object(|out| {
            out.member("content").object(|out| {
                out.member("parts").array(|out| parts(self, out));
                out.tag("role", "model");
            });
            if let Some(ending) = ending {
                ending::encode(ending, self.lost_call, out);
            }
            out.field("index", index);
            self.grounding.write(out);
        });
    }
}

pub(super) fn encode(reply: &Reply, context: &ReplyContext, out: &mut Writer, notes: &mut Notes) {
    let others = reply.others.iter().map(|other| (&other.blocks, &other.ending));
    out.object(|out| {
        out.member("candidates").array(|out| {
            for (index, (blocks, ending)) in
                [(&reply.blocks, &reply.ending)].into_iter().chain(others).enumerate()
            {
                Answer::default().write(index, Some(ending), out, |answer, out| {
                    for block in blocks {
                        if answer.admit(&block.content, notes) && !block.as_text().is_some_and(Text::is_empty)
                        {
                            answer.parts.write(block, out, notes);
                        }
                    }
                    answer.parts.flush(out);
                });
            }
        });
        usage::encode(&reply.usage.unwrap_or_default(), out);
        context.write_model(&reply.head, out.member("modelVersion"));
        out.field("responseId", &context.id);
    });
}

pub(super) struct Encoder {
    context: ReplyContext,
    /// The two values that every chunk repeats.
    model: Json,
    id: Text,
    answer: Answer,
    open: Open,
}

/// What the open block's deltas are.
#[derive(Clone, Copy, PartialEq)]
enum Open {
    Text,
    Thought {
        has_text: bool,
    },
    /// Nothing to show: the block leaves whole.
    Whole,
}

impl Encoder {
    pub fn new(context: ReplyContext) -> Self {
        let model = Json::build(|out| context.write_model(&Head::default(), out));
        Self { model, id: context.id.as_str().into(), context, answer: Answer::default(), open: Open::Whole }
    }

    /// Writes a chunk with the parts that `parts` writes, and the members that `more` does.
    fn chunk(
        &mut self,
        ending: Option<&Ending>,
        out: &mut Frames,
        parts: impl FnOnce(&mut Answer, &mut Writer),
        more: impl FnOnce(&mut Writer),
    ) {
        out.data(|out| {
            out.member("candidates").array(|out| self.answer.write(0, ending, out, parts));
            more(out);
            out.field("modelVersion", &self.model);
            out.field("responseId", &self.id);
        });
    }

    fn block(&mut self, block: Block, out: &mut Frames, notes: &mut Notes) {
        self.chunk(None, out, |answer, out| answer.parts.write(&block, out, notes), |_| {});
    }

    /// Sources wait for the end of the text, since many clients read those of one chunk only.
    fn text(&mut self, text: &Text, out: &mut Frames) {
        let grounding = std::mem::take(&mut self.answer.grounding);
        self.chunk(None, out, |answer, out| answer.parts.text(text, out), |_| {});
        self.answer.grounding = grounding;
    }

    fn close(&mut self, content: &Content, out: &mut Frames, notes: &mut Notes) {
        if !self.answer.admit(content, notes) {
            return;
        }
        match content {
            Content::Text { .. }
            | Content::Refusal(_)
            | Content::Reasoning(Reasoning { state: None, .. }) => {}
            Content::Reasoning(Reasoning { state: Some(state), .. }) => {
                if self.open == (Open::Thought { has_text: true }) {
                    self.chunk(None, out, |_, out| part::sign_thought(&state.value, out), |_| {});
                } else if !self.answer.parts.try_hold(&state.value) {
                    self.block(
                        Content::Reasoning(Reasoning { text: Text::default(), state: Some(state.clone()) })
                            .into(),
                        out,
                        notes,
                    );
                }
            }
            whole => self.block(whole.clone().into(), out, notes),
        }
    }
}

impl StreamEncoder for Encoder {
    fn event(&mut self, event: &Event, out: &mut Frames, notes: &mut Notes) {
        match event {
            Event::Start(head, _) => self.model = Json::build(|out| self.context.write_model(head, out)),
            Event::Open(Content::Text { .. } | Content::Refusal(_)) => self.open = Open::Text,
            Event::Open(Content::Reasoning(_)) => self.open = Open::Thought { has_text: false },
            Event::Open(_) => self.open = Open::Whole,
            Event::Delta(text) => match self.open {
                Open::Text => self.text(text, out),
                Open::Thought { .. } => {
                    self.open = Open::Thought { has_text: true };
                    self.block(
                        Content::Reasoning(Reasoning { text: text.clone(), state: None }).into(),
                        out,
                        notes,
                    );
                }
                Open::Whole => {}
            },
            Event::Close(content) => self.close(content, out, notes),
            // The SDKs' chat histories drop an answer that has a chunk without parts.
            Event::End(ending, used) => self.chunk(
                Some(ending),
                out,
                |answer, out| answer.parts.text(&Text::default(), out),
                |out| usage::encode(&used.unwrap_or_default(), out),
            ),
        }
    }

    /// Comments are fatal to some of Google's SDKs.
    fn keep_alive(&mut self, out: &mut Frames) {
        out.raw("\n");
    }

    fn fail(&mut self, failure: &Failure, out: &mut Frames) {
        let body = Json::build(|out| _ = error::encode(failure, out)).compact();
        out.frame(None, |out| out.value(&body));
        // Older Node SDKs take that event for an empty chunk, and raise only on the vendor's bare JSON.
        if !out.is_array() {
            out.raw(body.as_str());
            out.raw("\n");
        }
    }
}
