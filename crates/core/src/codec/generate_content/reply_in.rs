//! Reads an upstream's reply. An unstreamed one is a stream of one chunk.

use std::collections::BTreeSet;

use super::grounding::Claims;
use super::part::{self, Part};
use super::partial_call::PartialCall;
use super::usage::Counters;
use super::{PROTOCOL, ending, repeated};
use crate::codec::StreamDecoder;
use crate::failure::Failure;
use crate::json::{Invalid, Node};
use crate::model::{Block, Candidate, Content, Head, Reason, Reasoning, Reply, Weight};
use crate::stream::Assembler;

const TEXT: u64 = 0;
const THOUGHT: u64 = 1;

/// The most candidates that the vendor gives.
const MOST_CANDIDATES: u64 = 8;

/// Reads one response, or the array of them that a stream is without `alt=sse`.
pub(super) fn decode(body: Node<'_>) -> Result<Reply, Failure> {
    let read = |candidate| {
        let mut decoder = Decoder { candidate, others: Some(BTreeSet::new()), ..Decoder::default() };
        let mut into = Assembler::default();
        repeated(body).try_for_each(|chunk| decoder.event(chunk, &mut into))?;
        Ok::<_, Failure>((decoder.others.unwrap_or_default(), into))
    };
    let (others, first) = read(0)?;
    if !first.has_ending() && !repeated(body).any(|chunk| chunk.get("candidates").is_some()) {
        return Err(Invalid::whole("it has neither candidates nor a reason for having none").into());
    }
    let mut reply = first.into_reply();
    for index in others {
        let Reply { blocks, ending, .. } = read(index)?.1.into_reply();
        reply.others.push(Candidate { blocks, ending });
    }
    Ok(reply)
}

#[derive(Default)]
pub(super) struct Decoder {
    /// The index of the candidate that is read.
    candidate: u64,
    /// The indexes of the other candidates, where they can be read afterwards.
    others: Option<BTreeSet<u64>>,
    counters: Counters,
    claims: Claims,
    call: Option<PartialCall>,
}

impl StreamDecoder for Decoder {
    fn event(&mut self, event: Node<'_>, into: &mut Assembler) -> Result<(), Failure> {
        let [mut candidates, mut id, mut model, mut feedback] = [None; 4];
        for member in event.any_case().fields()?.node().children() {
            match () {
                () if member.is_vacant() => {}
                () if member.is_named("candidates") => candidates = Some(member),
                () if member.is_named("usageMetadata") => {
                    self.counters.update(member);
                    into.usage = Some(self.counters.usage(self.claims.searches()));
                }
                () if member.is_named("modelVersion") => model = Some(member),
                () if member.is_named("responseId") => id = Some(member),
                () if member.is_named("createTime") => {}
                () if member.is_named("promptFeedback") => feedback = Some(member),
                () if member.is_named("error") => return Err(Failure::in_reply(PROTOCOL, event)),
                () => into.unread.node(member),
            }
        }
        if !into.has_started() && (id.is_some() || model.is_some()) {
            into.start(Head {
                id: id.map(Node::text).transpose()?,
                model: model.map(Node::text).transpose()?,
            });
        }
        for (candidate, position) in candidates.into_iter().flat_map(repeated).zip(0..) {
            match (candidate.count(&["index"]).unwrap_or(position), &mut self.others) {
                (index, _) if index == self.candidate => self.read_candidate(candidate, into)?,
                (index @ ..MOST_CANDIDATES, Some(others)) => _ = others.insert(index),
                _ => into.unread.node(candidate),
            }
        }
        if let Some(blocked) = feedback.map(ending::of_feedback).transpose()?.flatten() {
            into.end(blocked);
        }
        Ok(())
    }
}

impl Decoder {
    fn read_candidate(&mut self, node: Node<'_>, into: &mut Assembler) -> Result<(), Invalid> {
        let mut fields = node.fields()?;
        let content = fields.take("content");
        // Nearly every chunk has nothing but content and an index.
        let has_more = node.children().any(|member| !member.is_named("content") && !member.is_named("index"));
        if has_more {
            self.claims.take(&mut fields, &mut into.unread)?;
        }
        for part in content.and_then(|content| content.get("parts")).into_iter().flat_map(repeated) {
            self.read_part(part, into)?;
        }
        if !has_more {
            return Ok(());
        }
        self.cite(true, into);
        if self.claims.searches() > 0 {
            into.usage = Some(self.counters.usage(self.claims.searches()));
        }
        if let Some(ending) = ending::take(&mut fields)? {
            self.finish_call(ending.reason == Reason::Stop, into);
            self.claims.abandon(&mut into.unread);
            into.end(ending);
        }
        into.unread.fields(fields, &["index", "avgLogprobs", "tokenCount"]);
        Ok(())
    }

    fn read_part(&mut self, node: Node<'_>, into: &mut Assembler) -> Result<(), Invalid> {
        if let Some(text) = node.children().next().filter(|only| only.is_named("text") && only.is_string())
            && node.children().nth(1).is_none()
            && into.so_far(TEXT).is_some()
        {
            return into.append(TEXT, text.text()?);
        }
        let call = node.get("functionCall");
        if let Some(call) = call.filter(|call| call.get("name").is_none_or(Node::is_vacant)) {
            return self.continue_call(call, into);
        }
        let Part { signature, block } = part::decode(node)?;
        let is_empty = |block: &Block| block.as_text().is_some_and(|text| text.is_empty());
        let Some(Block { content, extras, .. }) = block.filter(|block| !is_empty(block)) else {
            // The text stays open ahead of a closing signature, since its citations may be yet to come.
            into.close(THOUGHT);
            signature.into_iter().for_each(|signature| into.push(signature));
            return Ok(());
        };
        let unread = extras.0.iter().filter(|extra| extra.weight != Weight::Bookkeeping);
        unread.for_each(|extra| into.unread.add(format!("{}.{}", node.path(), extra.key)));
        self.finish_call(true, into);
        if let Some(signature) = signature {
            self.close(into);
            into.push(signature);
        }
        match (content, call) {
            (Content::Text { text, .. }, _) if into.so_far(TEXT).is_some() => into.append(TEXT, text)?,
            (content @ Content::Text { .. }, _) => {
                self.close(into);
                into.open(TEXT, content);
            }
            (Content::Reasoning(thought), _) => self.think(thought, into)?,
            (Content::Call(opening), Some(call)) if continues(call) || call.get("partialArgs").is_some() => {
                self.close(into);
                self.call = Some(PartialCall::new(opening));
                self.continue_call(call, into)?;
            }
            (whole, _) => {
                self.close(into);
                into.push(whole);
            }
        }
        Ok(())
    }

    /// Thoughts merge until one of them is signed.
    fn think(&mut self, Reasoning { text, state }: Reasoning, into: &mut Assembler) -> Result<(), Invalid> {
        if text.is_empty() && state.is_none() {
            return Ok(());
        }
        if into.so_far(THOUGHT).is_none() {
            self.close(into);
            into.open(THOUGHT, Content::Reasoning(Reasoning::default()));
        }
        into.append(THOUGHT, text)?;
        if let (Some(state), Some(Content::Reasoning(open))) = (state, into.get(THOUGHT)) {
            open.state = Some(state);
            into.close(THOUGHT);
        }
        Ok(())
    }

    fn continue_call(&mut self, node: Node<'_>, into: &mut Assembler) -> Result<(), Invalid> {
        let Some(call) = &mut self.call else {
            return if node.is_vacant() { Ok(()) } else { Err(node.invalid("this call has no name")) };
        };
        node.get("partialArgs").into_iter().flat_map(repeated).try_for_each(|piece| call.add(piece))?;
        if !continues(node) {
            self.finish_call(true, into);
        }
        Ok(())
    }

    fn finish_call(&mut self, is_whole: bool, into: &mut Assembler) {
        if let Some(call) = self.call.take() {
            into.push(call.finish(is_whole));
        }
    }

    /// Gives the open text block the citations that have come for it.
    fn cite(&mut self, last: bool, into: &mut Assembler) {
        if self.claims.is_waiting()
            && let Some(text) = into.text_so_far(TEXT)
            && let Some(Content::Text { citations, .. }) = into.get(TEXT)
        {
            citations.extend(self.claims.settle(&text.to_str(), last));
        }
    }

    fn close(&mut self, into: &mut Assembler) {
        self.cite(false, into);
        if let Some(text) = into.text_so_far(TEXT) {
            self.claims.pass(&text.to_str());
        }
        into.close(TEXT);
        into.close(THOUGHT);
    }
}

fn continues(call: Node<'_>) -> bool {
    call.get("willContinue").is_some_and(|flag| flag.bytes() == b"true")
}
