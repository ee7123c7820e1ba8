//! Reasoning, for which the protocol has no field and its imitators have several.
//!
//! A state's `id` names the field of the message that it came from. A call's thought signature has none.

use super::PROTOCOL;
use crate::json::{Fields, Invalid, Json, Node, Text, Writer};
use crate::model::{Block, Content, Reasoning, State};

/// OpenRouter's list of reasoning records. Each is one state, whose value is the record's JSON.
pub(super) const DETAILS: &str = "reasoning_details";
const EXTRA: &str = "extra_content";
/// What stands between two blocks of reasoning in the one field that holds them all.
pub(super) const BREAK: &str = "\n\n";

/// Takes the reasoning text of a message or a delta. Some servers send it under two names at once.
pub(super) fn take_text<'a>(fields: &mut Fields<'a>) -> Option<Node<'a>> {
    let mut found = None;
    for name in ["reasoning_text", "reasoning", "reasoning_content"] {
        if fields.node().get(name).is_some_and(Node::is_string) {
            found = fields.take(name).filter(|text| !text.is_vacant()).or(found);
        }
    }
    found
}

pub(super) fn detail(record: &Json) -> State {
    State { id: Some(DETAILS.into()), ..State::new(PROTOCOL, record.compact().as_str().into()) }
}

fn signed(state: State) -> Content {
    Content::Reasoning(Reasoning { text: Text::default(), state: Some(state) })
}

/// Takes the thought signature that Google puts on a call.
pub(super) fn take_call_signature(fields: &mut Fields<'_>) -> Result<Option<Block>, Invalid> {
    take_signature(fields, None)
}

/// Takes the thought signature that Google puts on a message without calls, and repeats beside it.
pub(super) fn take_message_signature(fields: &mut Fields<'_>) -> Result<Option<Block>, Invalid> {
    let block = take_signature(fields, Some(EXTRA))?;
    Ok(block.inspect(|_| fields.skip(&["thought_signature"])))
}

fn take_signature(fields: &mut Fields<'_>, id: Option<&str>) -> Result<Option<Block>, Invalid> {
    let Some(value) = fields.node().find(&[EXTRA, "google", "thought_signature"]) else { return Ok(None) };
    fields.take(EXTRA);
    let state = State { id: id.map(Text::from), ..State::new(PROTOCOL, value.text()?) };
    Ok(Some(Block::new(signed(state), value.at())))
}

/// Takes a whole message's reasoning.
pub(super) fn decode(fields: &mut Fields<'_>) -> Result<Vec<Block>, Invalid> {
    let text = take_text(fields);
    let record = |node: Node<'_>| Ok(Block::new(signed(detail(&node.json())), node.at()));
    let mut blocks = fields.read(DETAILS, |list| list.list(record))?.unwrap_or_default();
    if let Some(text) = text {
        match blocks.first_mut().map(|block| &mut block.content) {
            Some(Content::Reasoning(first)) => first.text = text.text()?,
            _ => {
                let reasoning = Reasoning { text: text.text()?, state: None };
                blocks.push(Block::new(Content::Reasoning(reasoning), text.at()));
            }
        }
    }
    blocks.extend(take_message_signature(fields)?);
    Ok(blocks)
}

/// Where a block's state is written.
pub(super) enum Place<'a> {
    Detail(Json),
    Message(&'a Text),
    NextCall(&'a Text),
}

/// `None` for another protocol's state, which has no field here.
pub(super) fn place(content: &Content) -> Option<Place<'_>> {
    let Content::Reasoning(Reasoning { state: Some(state), .. }) = content else { return None };
    match &state.id {
        _ if state.protocol != PROTOCOL => None,
        Some(id) if id == DETAILS => Json::parse(state.value.to_string()).ok().map(Place::Detail),
        Some(_) => Some(Place::Message(&state.value)),
        None => Some(Place::NextCall(&state.value)),
    }
}

pub(super) fn encode_signature(signature: Option<&Text>, out: &mut Writer) {
    if let Some(signature) = signature {
        out.member(EXTRA)
            .object(|out| out.member("google").object(|out| out.field("thought_signature", signature)));
    }
}

/// Writes the state that belongs to the message itself rather than to one of its calls.
pub(super) fn encode_state(blocks: &[Block], out: &mut Writer) {
    let (mut details, mut own, mut unclaimed) = (Vec::new(), None, None);
    for block in blocks {
        match place(&block.content) {
            Some(Place::Detail(record)) => details.push(record),
            Some(Place::Message(signature)) => own = Some(signature),
            Some(Place::NextCall(signature)) => unclaimed = Some(signature),
            None => unclaimed = unclaimed.filter(|_| block.as_call().is_none()),
        }
    }
    out.optional(DETAILS, Some(details).filter(|details| !details.is_empty()));
    encode_signature(own.or(unclaimed), out);
}

/// The texts of a message's reasoning.
pub(super) fn texts(blocks: &[Block]) -> impl Iterator<Item = &Text> {
    blocks.iter().filter_map(Block::as_reasoning).map(|thought| &thought.text).filter(|text| !text.is_empty())
}

/// Writes all of a message's reasoning text as one string.
pub(super) fn encode_text(blocks: &[Block], out: &mut Writer) {
    let gap = Text::from(BREAK);
    out.joined(texts(blocks).flat_map(|text| [&gap, text]).skip(1));
}

/// A record of [`DETAILS`] that is arriving in pieces.
pub(super) struct Record {
    /// Each member's latest value.
    members: Vec<(Text, Json)>,
    /// The name of the member that is streamed, and its pieces.
    streamed: (&'static str, Vec<u8>),
}

impl Record {
    const MOST_MEMBERS: usize = 32;

    pub fn new(first: Node<'_>) -> Self {
        let is_summary = first.get("summary").is_some();
        let mut record =
            Self { members: Vec::new(), streamed: (if is_summary { "summary" } else { "text" }, Vec::new()) };
        record.extend(first);
        record
    }

    fn member(&self, name: &str) -> Option<&[u8]> {
        self.members.iter().find(|(key, _)| key == name).map(|(_, value)| &value.bytes()[..])
    }

    /// Whether `piece` carries this record on. Encrypted records arrive whole, and a signature ends one.
    pub fn continues(&self, piece: Node<'_>) -> bool {
        let agrees = |name| piece.get(name).is_none_or(|value| self.member(name) == Some(value.bytes()));
        let is_signed = self.member("signature").is_some_and(|value| value.len() > "null".len());
        piece.get("data").is_none() && !is_signed && agrees("type") && agrees("index")
    }

    pub fn extend(&mut self, piece: Node<'_>) {
        for member in piece.children() {
            if member.is_named(self.streamed.0) {
                self.streamed.1.extend_from_slice(member.escaped().unwrap_or_default());
            }
            let (key, room) = (member.key(), self.members.len() < Self::MOST_MEMBERS);
            match self.members.iter_mut().find(|(known, _)| *known == key) {
                Some((_, value)) if !member.is_vacant() => *value = member.json(),
                None if room => self.members.push((key, member.json())),
                _ => {}
            }
        }
    }

    pub fn finish(self) -> State {
        let (name, text) = (self.streamed.0, Text::from_escaped(self.streamed.1));
        detail(&Json::build(|out| {
            out.object(|out| {
                for (key, value) in &self.members {
                    if key == name && !text.is_empty() {
                        out.key(key).value(&text)
                    } else {
                        out.key(key).value(value)
                    }
                }
            });
        }))
    }
}
