//! Reads an upstream's stream, following its first choice.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::fragments::Calls;
use super::reasoning::{self, Record};
use super::reply::{BODY_BOOKKEEPING, decode_ending, decode_head, raise_error};
use super::{citation, part, usage};
use crate::codec::StreamDecoder;
use crate::failure::Failure;
use crate::json::{Fields, Invalid, Json, Node, Text};
use crate::model::{
    Arguments, Citation, Content, Media, MediaKind, MediaSource, Reason, Reasoning, ToolCall,
};
use crate::stream::{Assembler, MAX_EVENT_SIZE};

/// The key of the one open block that is not a call. A call's key is its position.
const PROSE: u64 = u64::MAX;

#[derive(Clone, Copy, PartialEq)]
enum Prose {
    Text,
    Reasoning,
    Refusal,
}

#[derive(Default)]
pub(super) struct Decoder {
    open: Option<Prose>,
    has_content: bool,
    calls: Calls,
    /// Arguments that came before their call's name.
    early: Vec<(usize, Text)>,
    /// The record that the open reasoning block will have as its state.
    record: Option<Record>,
    /// Annotations that wait for the end of a text block.
    citations: Vec<Citation>,
    /// The latest list of sources, which Perplexity repeats in every chunk.
    sources: Option<Json>,
    /// The characters in the text blocks that have been closed.
    text_before: usize,
    audio: Vec<u8>,
    /// The size of all that has been put aside here, where the assembler's limit does not reach.
    held: usize,
}

impl StreamDecoder for Decoder {
    fn event(&mut self, chunk: Node<'_>, into: &mut Assembler) -> Result<(), Failure> {
        let mut choices = None;
        for member in chunk.fields()?.unread().filter(|member| !member.is_vacant()) {
            if member.is_named("choices") {
                choices = Some(member);
            } else if member.is_named("usage") {
                usage::update(chunk, member, into.usage.get_or_insert_default());
            } else if member.is_named("x_groq")
                && let Some(counts) = member.get("usage")
            {
                usage::update(chunk, counts, into.usage.get_or_insert_default());
            } else if member.is_named("citations") || member.is_named("search_results") {
                self.sources = citation::sources(chunk).map(Node::json);
            } else if !BODY_BOOKKEEPING.iter().any(|name| member.is_named(name)) {
                raise_error(chunk)?;
                into.unread.node(member);
            }
        }
        for choice in choices.map(Node::items).transpose()?.into_iter().flatten() {
            if !into.has_started() {
                into.start(decode_head(chunk));
            }
            self.choice(choice, into)?;
        }
        Ok(())
    }

    /// Audio models give no finish reason, so the sentinel alone ends an answer that looks whole.
    fn done(&mut self, into: &mut Assembler) {
        let is_whole = self.has_content && !self.calls.any_cut();
        if (into.has_ending() || is_whole) && self.flush(into).is_ok() && !into.has_ending() {
            into.end(Reason::Stop.into());
        }
    }
}

impl Decoder {
    fn choice(&mut self, node: Node<'_>, into: &mut Assembler) -> Result<(), Failure> {
        let mut fields = node.fields()?;
        if fields.take("index").is_some_and(|index| index.bytes() != b"0") {
            into.unread.add("choices[1]".into());
            return Ok(());
        }
        if node.get("error").is_some() {
            raise_error(node)?;
        }
        if let Some(delta) = fields.take("delta") {
            self.delta(delta, into)?;
        }
        if let Some(counts) = fields.take("usage") {
            usage::update(node, counts, into.usage.get_or_insert_default());
        }
        if let Some(ending) = decode_ending(&mut fields)? {
            self.flush(into)?;
            into.end(ending);
        }
        into.unread.fields(fields, &["native_finish_reason", "stop_reason", "seed", "text", "message"]);
        Ok(())
    }

    fn delta(&mut self, node: Node<'_>, into: &mut Assembler) -> Result<(), Invalid> {
        let mut fields = node.fields()?;
        // Nearly every delta is text and nothing else.
        let mut said = node.children().filter(|member| !member.is_vacant() && !member.is_named("role"));
        match (said.next(), said.next()) {
            (None, _) => return Ok(()),
            (Some(text), None) if text.is_named("content") && text.is_string() => {
                return self.say(Prose::Text, text.text()?, into);
            }
            _ => {}
        }
        self.reasoning(&mut fields, into)?;
        let parts = fields.read("content", part::decode_all)?.into_iter().flatten();
        let images = fields.read("images", part::decode_all)?.into_iter().flatten();
        for block in parts.chain(images) {
            match block.content {
                Content::Text { text, .. } => self.say(Prose::Text, text, into)?,
                Content::Reasoning(thought) => self.say(Prose::Reasoning, thought.text, into)?,
                Content::Refusal(text) => self.say(Prose::Refusal, text, into)?,
                whole => self.push(whole, into),
            }
        }
        self.say(Prose::Refusal, fields.text("refusal")?.unwrap_or_default(), into)?;
        if let Some(audio) = fields.take("audio") {
            self.audio(audio, into)?;
        }
        if let Some(list) = fields.take("annotations") {
            self.hold(list)?;
            self.citations.extend(citation::decode_annotations(list, &mut into.unread)?);
        }
        let legacy = fields.take("function_call").filter(|call| !call.is_vacant());
        for entry in fields.read("tool_calls", Node::items)?.into_iter().flatten().chain(legacy) {
            self.call(entry, into)?;
        }
        into.unread.fields(fields, &["role", "channel", "token_id"]);
        Ok(())
    }

    fn reasoning(&mut self, fields: &mut Fields<'_>, into: &mut Assembler) -> Result<(), Invalid> {
        for piece in fields.read(reasoning::DETAILS, Node::items)?.into_iter().flatten() {
            self.hold(piece)?;
            match &mut self.record {
                Some(record) if record.continues(piece) => record.extend(piece),
                record => {
                    if record.is_some() {
                        self.close(into);
                    }
                    self.enter(Prose::Reasoning, into);
                    self.record = Some(Record::new(piece));
                }
            }
        }
        if let Some(text) = reasoning::take_text(fields) {
            self.say(Prose::Reasoning, text.text()?, into)?;
        }
        if let Some(signature) = reasoning::take_message_signature(fields)? {
            self.push(signature.content, into);
        }
        Ok(())
    }

    fn audio(&mut self, node: Node<'_>, into: &mut Assembler) -> Result<(), Invalid> {
        let mut fields = node.fields()?;
        if let Some(data) = fields.take("data") {
            self.hold(data)?;
            // Each piece is padded by itself, so the pieces cannot be joined as text.
            let decoded = BASE64_STANDARD.decode_vec(data.str()?.as_bytes(), &mut self.audio);
            decoded.map_err(|_| data.expected("base64"))?;
            self.has_content = true;
        }
        self.say(Prose::Text, fields.text("transcript")?.unwrap_or_default(), into)
    }

    fn call(&mut self, entry: Node<'_>, into: &mut Assembler) -> Result<(), Invalid> {
        let mut fields = entry.fields()?;
        let fragment = self.calls.read(entry)?;
        let (position, key) = (fragment.position, fragment.position as u64);
        if let Some(signature) = reasoning::take_call_signature(&mut fields)? {
            self.push(signature.content, into);
        }
        if let Some(name) = fragment.name {
            self.close(into);
            self.has_content = true;
            position.checked_sub(1).into_iter().for_each(|before| self.settle(before, into));
            let early: Vec<_> = self.early.extract_if(.., |(owner, _)| *owner == position).collect();
            let arguments = Arguments::Text(Text::join(early.iter().map(|(_, text)| text), ""));
            let call = ToolCall { kind: fragment.kind, ..ToolCall::function(fragment.id, name, arguments) };
            into.open(key, Content::Call(call));
        }
        if self.calls.is_named(position) {
            into.append(key, fragment.arguments)?;
        } else {
            self.hold(entry)?;
            self.early.push((position, fragment.arguments));
        }
        if position + 1 < self.calls.len() {
            self.settle(position, into);
        }
        into.unread.fields(fields, &["index", "id", "type", "function", "custom", "name", "arguments"]);
        Ok(())
    }

    /// Closes a call that something else has followed, if it is whole, so that what follows need not wait.
    fn settle(&self, position: usize, into: &mut Assembler) {
        if self.calls.is_complete(position) {
            into.close(position as u64);
        }
    }

    fn say(&mut self, kind: Prose, text: Text, into: &mut Assembler) -> Result<(), Invalid> {
        if text.is_empty() {
            return Ok(());
        }
        self.enter(kind, into);
        into.append(PROSE, text)
    }

    fn enter(&mut self, kind: Prose, into: &mut Assembler) {
        if self.open == Some(kind) {
            return;
        }
        self.close(into);
        self.calls.len().checked_sub(1).into_iter().for_each(|last| self.settle(last, into));
        (self.open, self.has_content) = (Some(kind), true);
        let content = match kind {
            Prose::Text => Content::text(Text::default()),
            Prose::Reasoning => Content::Reasoning(Reasoning::default()),
            Prose::Refusal => Content::Refusal(Text::default()),
        };
        into.open(PROSE, content);
    }

    fn push(&mut self, content: Content, into: &mut Assembler) {
        self.close(into);
        self.has_content = true;
        into.push(content);
    }

    /// Closes the open text, reasoning or refusal, with whatever was put aside for it.
    fn close(&mut self, into: &mut Assembler) {
        let text = if self.open == Some(Prose::Text) { into.text_so_far(PROSE) } else { None };
        self.close_last(into);
        self.text_before += text.as_ref().map_or(0, citation::length);
    }

    /// Like [`Self::close`] where no text is to follow, which saves counting this one.
    fn close_last(&mut self, into: &mut Assembler) {
        self.open = None;
        match into.get(PROSE) {
            Some(Content::Reasoning(thought)) => thought.state = self.record.take().map(Record::finish),
            Some(Content::Text { citations, .. }) if !self.citations.is_empty() => {
                *citations = std::mem::take(&mut self.citations);
                citation::rebase(citations, self.text_before);
            }
            _ => {}
        }
        into.close(PROSE);
    }

    /// Hands over all that was put aside.
    fn flush(&mut self, into: &mut Assembler) -> Result<(), Invalid> {
        if !self.early.is_empty() {
            return Err(Invalid::whole("a tool call has no name"));
        }
        if let Some(sources) = self.sources.take() {
            self.citations.extend(sources.document()?.root().children().map(citation::decode_source));
        }
        if !self.citations.is_empty() {
            self.enter(Prose::Text, into);
        }
        self.close_last(into);
        if !self.audio.is_empty() {
            let data = Text::from_escaped(BASE64_STANDARD.encode(std::mem::take(&mut self.audio)));
            // A stream has only this one format.
            let mime = Some("audio/L16;codec=pcm;rate=24000".into());
            into.push(Content::Media(Media::new(MediaKind::Audio, MediaSource::Base64(data), mime)));
        }
        Ok(())
    }

    fn hold(&mut self, node: Node<'_>) -> Result<(), Invalid> {
        self.held += node.bytes().len();
        if self.held > MAX_EVENT_SIZE {
            return Err(Invalid::whole(format!("a block is larger than {} MiB", MAX_EVENT_SIZE >> 20)));
        }
        Ok(())
    }
}
