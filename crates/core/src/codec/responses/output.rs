//! Writes a response object and its items, for an unstreamed reply or a stream's events.

use super::{PROTOCOL, id, item, part};
use crate::codec::openai_tier::tier_name;
use crate::codec::{ReplyContext, note_unsaid};
use crate::json::{Json, Node, Text, Writer};
use crate::model::{
    Arguments, CallKind, Content, Head, Lifetime, Media, MediaKind, MediaSource, Reason, Reply, ToolCall,
    Usage,
};
use crate::notes::{NoteKind, Notes};

/// The settings that a response repeats.
#[rustfmt::skip]
const ECHOED: &[&str] = &[
    "background", "max_output_tokens", "max_tool_calls", "metadata", "parallel_tool_calls",
    "previous_response_id", "prompt_cache_key", "prompt_cache_retention", "reasoning", "safety_identifier",
    "store", "temperature", "text", "tool_choice", "top_logprobs", "top_p", "truncation", "user",
];

/// The largest setting that is repeated. All the metadata that the vendor allows fits; a long schema does not.
const MOST_ECHOED: usize = 12 * 1024;

pub(super) fn echo(request: Node<'_>) -> Json {
    Json::build(|out| {
        out.object(|out| {
            for name in ECHOED {
                out.optional(
                    name,
                    request.get(name).filter(|one| one.bytes().len() <= MOST_ECHOED).map(Node::json),
                );
            }
        });
    })
}

/// How far a response has come.
#[derive(Clone, Copy)]
pub(super) enum Status<'a> {
    InProgress,
    Completed,
    Incomplete { reason: &'static str },
    Failed { code: &'a str, message: &'a str },
}

impl<'a> Status<'a> {
    /// The status at an ending. `has_refusal` is whether a refusal part already tells the client of one.
    pub fn of(reason: &'a Reason, has_refusal: bool) -> Self {
        match reason {
            Reason::Stop | Reason::StopSequence(_) | Reason::ToolUse => Self::Completed,
            Reason::Refusal if has_refusal => Self::Completed,
            Reason::Refusal | Reason::Filtered => Self::Incomplete { reason: "content_filter" },
            Reason::Length
            | Reason::ContextFull
            | Reason::Paused
            | Reason::Continuation(_)
            | Reason::Unknown => Self::Incomplete { reason: "max_output_tokens" },
            Reason::Failed(message) => Self::Failed { code: "server_error", message },
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::InProgress => "in_progress",
            Self::Completed => "completed",
            Self::Incomplete { .. } => "incomplete",
            Self::Failed { .. } => "failed",
        }
    }
}

/// What a response says besides its status, items and usage.
pub(super) struct Shell {
    pub context: ReplyContext,
    pub id: Text,
    pub head: Head,
}

impl Shell {
    pub fn new(context: ReplyContext) -> Self {
        Self { id: format!("resp_{}", context.id).into(), context, head: Head::default() }
    }

    pub fn write(
        &self,
        status: Status<'_>,
        usage: Option<&Usage>,
        out: &mut Writer,
        items: impl FnOnce(&mut Writer),
    ) {
        out.object(|out| {
            out.field("id", &self.id);
            out.tag("object", "response");
            out.field("created_at", self.context.created);
            self.context.write_model(&self.head, out.member("model"));
            out.tag("status", status.name());
            match status {
                Status::Failed { code, message } => out.member("error").object(|out| {
                    out.field("code", code);
                    out.field("message", message);
                }),
                _ => out.field("error", None::<bool>),
            }
            match status {
                Status::Incomplete { reason } => {
                    out.member("incomplete_details").object(|out| out.tag("reason", reason));
                }
                _ => out.field("incomplete_details", None::<bool>),
            }
            out.member("output").array(items);
            self.write_settings(out);
            match usage {
                Some(usage) => encode_usage(usage, out),
                None => out.field("usage", None::<bool>),
            }
        });
    }

    /// Writes the request's settings, and defaults for those that the SDKs require.
    fn write_settings(&self, out: &mut Writer) {
        let echo = self.context.echo.as_ref().and_then(|echo| echo.document().ok());
        let members = echo.iter().flat_map(|echo| echo.root().children());
        members.clone().for_each(|member| out.key(member.key()).value(member.json()));
        let lacks = |name| !members.clone().any(|member| member.is_named(name));
        out.optional("parallel_tool_calls", lacks("parallel_tool_calls").then_some(true));
        out.optional("tool_choice", lacks("tool_choice").then_some("auto"));
        out.optional("metadata", lacks("metadata").then_some(Json::EMPTY_OBJECT));
        for name in ["instructions", "temperature", "top_p"].into_iter().filter(|name| lacks(name)) {
            out.field(name, None::<bool>);
        }
        out.member("tools").array(|_| {});
    }
}

fn encode_usage(usage: &Usage, out: &mut Writer) {
    out.optional("service_tier", usage.tier.and_then(tier_name));
    out.member("usage").object(|out| {
        out.field("input_tokens", usage.total_input());
        out.member("input_tokens_details").object(|out| {
            let (written, long) = (usage.total_cache_writes(), usage.cache_write(Lifetime::TwelveHours));
            out.field("cached_tokens", usage.cache_read);
            out.field("cache_write_tokens", written);
            if long > 0 {
                out.member("cache_write_tokens_details").object(|out| {
                    out.field("ttl_30m_tokens", written - long);
                    out.field("ttl_12h_tokens", long);
                });
            }
        });
        out.field("output_tokens", usage.total_output());
        out.member("output_tokens_details").object(|out| out.field("reasoning_tokens", usage.reasoning));
        out.field("total_tokens", usage.total());
    });
}

pub(super) fn encode(reply: &Reply, context: &ReplyContext, out: &mut Writer, notes: &mut Notes) {
    let contents = reply.blocks.iter().map(|block| &block.content);
    let contents: Vec<_> = contents.filter(|content| is_sayable(content, notes)).collect();
    let status =
        Status::of(&reply.ending.reason, contents.iter().any(|one| matches!(one, Content::Refusal(_))));
    let shell = Shell { head: reply.head.clone(), ..Shell::new(context.clone()) };
    shell.write(status, reply.usage.as_ref(), out, |out| {
        let mut items = contents.chunk_by(|a, b| is_part(a) && is_part(b)).enumerate().peekable();
        while let Some((index, group)) = items.next() {
            let id = id::mint(id::prefix(group[0]), context, index);
            if is_part(group[0]) {
                let sequel = items.peek().map_or(Sequel::End(status), |(_, next)| Sequel::Item(next[0]));
                encode_message(group.iter().copied(), &id, sequel, out);
            } else {
                encode_item(group[0], &id, out);
            }
        }
    });
}

/// Whether content is a part of a message. Neighbouring parts share one.
pub(super) fn is_part(content: &Content) -> bool {
    matches!(content, Content::Text { .. } | Content::Refusal(_))
}

/// Whether a block can be written. Whatever of it cannot is noted.
pub(super) fn is_sayable(content: &Content, notes: &mut Notes) -> bool {
    let sayable = match content {
        Content::Text { text, citations } => {
            if !citations.iter().all(part::can_cite) {
                notes.on_reply(
                    NoteKind::Dropped,
                    "citation_dropped",
                    "",
                    "a citation without a URL was left out",
                );
            }
            if citations.iter().any(|one| one.url.is_some() && one.quote.is_some()) {
                let message = "the words that a citation quotes were left out";
                notes.on_reply(NoteKind::Dropped, "citation_quote_dropped", "", message);
            }
            return !text.is_empty() || citations.iter().any(part::can_cite);
        }
        Content::Reasoning(reasoning) => return !reasoning.text.is_empty() || reasoning.state.is_some(),
        Content::Refusal(_) => true,
        Content::Call(call) => call.kind != CallKind::ToolSearch || call.arguments.to_object().is_some(),
        Content::Native(native) => native.protocol == PROTOCOL,
        Content::Media(media) => {
            matches!((media.kind, &media.source), (MediaKind::Image, MediaSource::Base64(_)))
        }
        Content::Result(_) | Content::Tools(_) | Content::ToolReference(_) => false,
    };
    if !sayable {
        note_unsaid(content, notes);
    }
    sayable
}

/// What comes after a message, which decides its status and phase.
#[derive(Clone, Copy)]
pub(super) enum Sequel<'a> {
    Item(&'a Content),
    End(Status<'a>),
}

pub(super) fn encode_message<'a>(
    parts: impl IntoIterator<Item = &'a Content>,
    id: &Text,
    sequel: Sequel<'_>,
    out: &mut Writer,
) {
    let (status, phase) = match sequel {
        Sequel::Item(Content::Call(_)) => ("completed", Some("commentary")),
        Sequel::Item(_) | Sequel::End(Status::Completed) => ("completed", None),
        Sequel::End(Status::InProgress) => ("in_progress", None),
        Sequel::End(_) => ("incomplete", None),
    };
    out.object(|out| {
        out.field("id", id);
        out.tag("type", "message");
        out.tag("role", "assistant");
        out.tag("status", status);
        out.optional("phase", phase);
        out.member("content").array(|out| parts.into_iter().for_each(|one| encode_part(one, out)));
    });
}

pub(super) fn encode_part(content: &Content, out: &mut Writer) {
    out.object(|out| {
        part::encode_output(content, out);
        if let Content::Text { .. } = content {
            out.member("logprobs").array(|_| {});
        }
    });
}

/// Writes a whole item other than a message.
pub(super) fn encode_item(content: &Content, id: &Text, out: &mut Writer) {
    if let Content::Native(native) = content {
        return out.value(&native.json);
    }
    out.object(|out| {
        out.field("id", id);
        match content {
            Content::Reasoning(reasoning) => item::encode_reasoning(reasoning, out),
            Content::Call(call) => {
                let is_whole = call.kind == CallKind::Freeform || call.arguments.to_object().is_some();
                item::encode_call(&runnable(call, id), out);
                out.tag("status", if is_whole { "completed" } else { "incomplete" });
            }
            Content::Media(media @ Media { source: MediaSource::Base64(data), .. }) => {
                let subtype = media.essence().and_then(|mime| mime.strip_prefix("image/"));
                out.tag("type", "image_generation_call");
                out.tag("status", "completed");
                out.optional("output_format", subtype.map(|name| name.trim_end_matches("+xml")));
                out.field("result", data);
            }
            _ => {}
        }
    });
}

/// A call with what a client needs to run it: an id to answer to, and `{}` for no arguments.
pub(super) fn runnable(call: &ToolCall, item_id: &Text) -> ToolCall {
    let mut call = call.clone();
    if call.id.is_empty() {
        call.id = item_id.clone();
    }
    if call.kind != CallKind::Freeform && matches!(&call.arguments, Arguments::Text(text) if text.is_blank())
    {
        call.arguments = Arguments::Object(Json::EMPTY_OBJECT);
    }
    call
}
