//! Unstreamed replies, and what streams share with them.

use super::{PROTOCOL, call, citation, message, part, reasoning, usage};
use crate::codec::{ReplyContext, note_unsaid};
use crate::failure::Failure;
use crate::json::{Fields, Invalid, Node, Text, Writer};
use crate::model::{
    Arguments, Block, Candidate, Citation, Content, Ending, Extras, Head, Media, MediaKind, MediaSource,
    Reason, Reply, Unread, Weight,
};
use crate::notes::Notes;

/// Members of a reply or a chunk that are read apart, or that say nothing about the answer.
pub(super) const BODY_BOOKKEEPING: &[&str] = &[
    "id",
    "object",
    "created",
    "model",
    "service_tier",
    "system_fingerprint",
    "obfuscation",
    "p",
    "provider",
    "request_id",
    "timings",
    "time_info",
    "x_groq",
    "citations",
    "search_results",
];

pub(super) fn decode(body: Node<'_>) -> Result<Reply, Failure> {
    raise_error(body)?;
    let mut fields = body.fields()?;
    let mut reply = Reply { head: decode_head(body), ..Reply::default() };
    let list = fields.require("choices")?;
    let mut choices = Vec::new();
    for choice in list.items()? {
        raise_error(choice)?;
        choices.push(decode_choice(choice, &mut reply.unread)?);
    }
    let mut choices = choices.into_iter();
    let first = choices.next().ok_or_else(|| list.invalid("there is no answer in it"))?;
    (reply.blocks, reply.ending, reply.others) = (first.blocks, first.ending, choices.collect());
    if let Some(sources) = citation::sources(body) {
        cite(&mut reply.blocks, sources.children().map(citation::decode_source).collect());
    }
    if let Some(counts) = fields.take("usage").or(body.find(&["x_groq", "usage"])) {
        usage::update(body, counts, reply.usage.get_or_insert_default());
    }
    reply.unread.fields(fields, BODY_BOOKKEEPING);
    Ok(reply)
}

/// Fails if a reply, a chunk or a choice holds an error.
pub(super) fn raise_error(node: Node<'_>) -> Result<(), Failure> {
    let is_error = node.get("error").is_some_and(|error| !error.is_vacant())
        || node.get("object").is_some_and(|object| object.bytes() == b"\"error\"");
    if is_error { Err(Failure::in_reply(PROTOCOL, node)) } else { Ok(()) }
}

pub(super) fn decode_head(body: Node<'_>) -> Head {
    let word = |name| body.get(name)?.text().ok().filter(|text| !text.is_empty());
    Head { id: word("id"), model: word("model") }
}

fn decode_choice(node: Node<'_>, unread: &mut Unread) -> Result<Candidate, Invalid> {
    let mut choice = node.fields()?;
    let ending = decode_ending(&mut choice)?.unwrap_or(Reason::Unknown.into());
    // A filter that stops the prompt may leave no message at all.
    let message = if ending.reason == Reason::Filtered {
        choice.take("message")
    } else {
        Some(choice.require("message")?)
    };
    let blocks = message.map(|message| decode_message(message.fields()?, unread)).transpose()?;
    unread.fields(choice, &["index", "native_finish_reason", "stop_reason", "seed", "delta"]);
    Ok(Candidate { blocks: blocks.unwrap_or_default(), ending })
}

fn decode_message(mut fields: Fields<'_>, unread: &mut Unread) -> Result<Vec<Block>, Invalid> {
    let mut blocks = message::decode_assistant(&mut fields)?;
    for block in &mut blocks {
        for extra in
            std::mem::take(&mut block.extras).0.iter().filter(|extra| extra.weight != Weight::Bookkeeping)
        {
            unread.add(format!("{}.{}", fields.node().path(), extra.key));
        }
        if let Content::Call(call) = &mut block.content {
            call.arguments = Arguments::Text(call::whole_arguments(call));
        }
    }
    if let Some(mut audio) = fields.read("audio", Node::fields)? {
        let transcript = audio.text("transcript")?.filter(|text| !text.is_empty());
        let sound =
            audio.text("data")?.map(|data| Media::new(MediaKind::Audio, MediaSource::Base64(data), None));
        blocks.extend(
            transcript.map(Content::text).into_iter().chain(sound.map(Content::Media)).map(Block::from),
        );
    }
    if let Some(list) = fields.take("annotations") {
        cite(&mut blocks, citation::decode_annotations(list, unread)?);
    }
    unread.fields(fields, &["role"]);
    Ok(blocks)
}

/// Adds citations to a message's first text.
fn cite(blocks: &mut Vec<Block>, more: Vec<Citation>) {
    match blocks
        .iter_mut()
        .map(|block| &mut block.content)
        .find(|content| matches!(content, Content::Text { .. }))
    {
        Some(Content::Text { citations, .. }) => citations.extend(more),
        _ if more.is_empty() => {}
        _ => blocks.push(Content::Text { text: Text::default(), citations: more }.into()),
    }
}

pub(super) fn decode_ending(choice: &mut Fields<'_>) -> Result<Option<Ending>, Invalid> {
    let Some(word) = choice.text("finish_reason")?.filter(|word| !word.is_empty()) else { return Ok(None) };
    let reason = match &*word.escaped().to_ascii_lowercase() {
        b"stop" | b"eos" | b"eos_token" | b"end_turn" => {
            // vLLM says which stop sequence it met.
            let sequence = choice.node().get("stop_reason").and_then(|sequence| sequence.text().ok());
            if sequence.is_some() { Reason::StopSequence(sequence) } else { Reason::Stop }
        }
        b"stop_sequence" => Reason::StopSequence(None),
        b"tool_calls" | b"function_call" | b"tool_use" => Reason::ToolUse,
        b"length" | b"max_tokens" => Reason::Length,
        b"model_length" | b"model_context_window_exceeded" => Reason::ContextFull,
        b"refusal" => Reason::Refusal,
        name if name.starts_with(b"content_filter") || name == b"sensitive" => Reason::Filtered,
        b"error" | b"network_error" | b"insufficient_system_resource" | b"abort" => {
            Reason::Failed(format!("the upstream ended its answer with `{word}`"))
        }
        _ => Reason::Unknown,
    };
    let native = choice.node().get("native_finish_reason").and_then(|native| native.text().ok());
    Ok(Some(Ending::new(reason, native.or(Some(word)))))
}

/// Whether the client looks for its one call in `function_call`.
pub(super) fn is_legacy(context: &ReplyContext) -> bool {
    context.echo.is_some()
}

pub(super) fn encode(reply: &Reply, context: &ReplyContext, out: &mut Writer, notes: &mut Notes) {
    let others = reply.others.iter().map(|other| (&other.blocks, &other.ending));
    out.object(|out| {
        out.field("id", format!("chatcmpl-{}", context.id));
        out.tag("object", "chat.completion");
        out.field("created", context.created);
        context.write_model(&reply.head, out.member("model"));
        out.member("choices").array(|out| {
            for (index, (blocks, ending)) in
                [(&reply.blocks, &reply.ending)].into_iter().chain(others).enumerate()
            {
                out.object(|out| {
                    out.field("index", index);
                    out.member("message").object(|out| encode_message(blocks, context, out, notes));
                    out.field("logprobs", None::<bool>);
                    let refused = blocks.iter().any(|block| matches!(block.content, Content::Refusal(_)));
                    encode_ending(ending, refused, context, out);
                });
            }
        });
        reply.usage.iter().for_each(|counts| usage::encode(counts, out));
    });
}

fn encode_message(blocks: &[Block], context: &ReplyContext, out: &mut Writer, notes: &mut Notes) {
    let (mut texts, mut refusals, mut images, mut audio, mut calls) =
        (Vec::new(), Vec::new(), Vec::new(), None, 0);
    for content in blocks.iter().map(|block| &block.content) {
        match (content, part::as_image(content), as_audio(content)) {
            (Content::Text { text, .. }, ..) => texts.push(text),
            (Content::Refusal(text), ..) => refusals.push(text),
            (Content::Reasoning(_), ..) => {}
            (Content::Call(_), ..) if calls == 0 || !is_legacy(context) => calls += 1,
            (_, Some(image), _) => images.push(image),
            (_, _, Some(data)) if audio.is_none() => audio = Some(data),
            _ => note_unsaid(content, notes),
        }
    }
    out.tag("role", "assistant");
    // Clients expect a string unless something else stands in its place.
    let is_replaced = calls > 0 || !refusals.is_empty() || audio.is_some();
    if is_replaced && texts.iter().all(|text| text.is_empty()) {
        out.field("content", None::<bool>);
    } else {
        out.member("content").joined(texts);
    }
    if refusals.is_empty() {
        out.field("refusal", None::<bool>)
    } else {
        out.member("refusal").joined(refusals)
    }
    if reasoning::texts(blocks).next().is_some() {
        reasoning::encode_text(blocks, out.member("reasoning_content"));
    }
    reasoning::encode_state(blocks, out);
    let contents = blocks.iter().map(|block| &block.content);
    if citation::any(contents.clone()) {
        citation::encode(contents, out, notes);
    }
    if !images.is_empty() {
        out.member("images").array(|out| {
            images.iter().enumerate().for_each(|(at, image)| part::encode_image(at, image, out))
        });
    }
    if let Some(data) = audio {
        encode_audio(data, context, out);
    }
    if calls > 0 {
        encode_calls(blocks, context, out);
    }
}

fn encode_calls(blocks: &[Block], context: &ReplyContext, out: &mut Writer) {
    let (mut calls, none) = (call::signed(blocks), Extras::default());
    if is_legacy(context)
        && let Some((_, first, _)) = calls.next()
    {
        return call::encode_body(first, &call::whole_arguments(first), &none, out.member("function_call"));
    }
    out.member("tool_calls").array(|out| {
        for (position, (_, one, signature)) in calls.enumerate() {
            out.object(|out| {
                let id = call::id_or_minted(&one.id, position, context);
                call::encode(&id, one, &call::whole_arguments(one), &none, out);
                reasoning::encode_signature(signature, out);
            });
        }
    });
}

/// The data of a block that is inline audio.
pub(super) fn as_audio(content: &Content) -> Option<&Text> {
    match content {
        Content::Media(Media { kind: MediaKind::Audio, source: MediaSource::Base64(data), .. }) => Some(data),
        _ => None,
    }
}

/// No one holds this audio for a later turn, so it has expired already.
pub(super) fn encode_audio(data: &Text, context: &ReplyContext, out: &mut Writer) {
    out.member("audio").object(|out| {
        out.field("id", format!("audio_{}", context.id));
        out.field("data", data);
        out.field("expires_at", context.created);
        out.tag("transcript", "");
    });
}

/// `refused` says whether the message has a `refusal`, without which a plain stop would hide one.
pub(super) fn encode_ending(ending: &Ending, refused: bool, context: &ReplyContext, out: &mut Writer) {
    let (word, is_exact) = match ending.reason {
        Reason::Stop | Reason::StopSequence(_) => ("stop", true),
        Reason::Refusal if refused => ("stop", true),
        Reason::ToolUse if is_legacy(context) => ("function_call", true),
        Reason::ToolUse => ("tool_calls", true),
        Reason::Length => ("length", true),
        Reason::Refusal | Reason::Filtered => ("content_filter", false),
        Reason::ContextFull
        | Reason::Paused
        | Reason::Continuation(_)
        | Reason::Failed(_)
        | Reason::Unknown => ("length", false),
    };
    out.tag("finish_reason", word);
    out.optional(
        "native_finish_reason",
        ending.native.as_ref().filter(|native| !is_exact && *native != word),
    );
}
