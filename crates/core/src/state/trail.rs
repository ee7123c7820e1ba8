//! The keys under which a store keeps what a client may drop, and finds it again.

use std::ops::Range;

use xxhash_rust::xxh3::xxh3_64_with_seed as mix;

use super::carrier::Carrier;
use super::hidden::{Hidden, MAX_PIECES, Origin, Piece, is_cited, is_record};
use super::restore::AT_CALL;
use super::{answers, blocks_of, state_of};
use crate::Protocol;
use crate::json::{Node, Text};
use crate::model::{Arguments, Block, Content, Kept, Reasoning, Request, ToolCall, Turn};

/// How many of an id's letters and digits every known client sends back.
const KEPT_OF_ID: usize = 9;

/// A conversation as a store sees it.
#[derive(Debug, Default)]
pub struct Trail {
    /// The answers that have come back without their state.
    pub gaps: Vec<Gap>,
    /// A digest of the whole conversation, which is the [`Gap::history`] of the next answer.
    pub history: u64,
}

/// An answer in the history whose state a store may have.
#[derive(Debug)]
pub struct Gap {
    pub(super) turns: Range<usize>,
    /// A digest of what came before it.
    pub history: u64,
    /// A digest of its bytes. Equal digests give equal [`Self::said`], which costs more.
    pub written: u64,
}

impl Trail {
    /// Reads a request whose envelopes are open and whose bare state is labelled.
    pub fn of(request: &Request) -> Self {
        let carrier = request.protocol.map_or(Carrier::Block, Carrier::of);
        // Where state has a block of its own, only answers with minted ids are kept, and those need no history.
        let absorb = |history, turns: &[Kept<Turn>]| match carrier {
            Carrier::Block => 0,
            _ => blocks_of(turns).fold(history, digest),
        };
        let mut trail = Self { gaps: Vec::new(), history: absorb(0, request.instructions.as_slice()) };
        let mut absorbed = 0;
        for turns in answers(&request.turns) {
            let blocks = blocks_of(&request.turns[turns.clone()]);
            let call = blocks.clone().find(|block| block.as_call().is_some());
            let has_state = blocks.clone().filter_map(state_of).any(|state| state.issuer.is_some());
            let has_records = blocks.clone().any(|block| matches!(block.content, Content::Native(_)));
            if !has_state && !has_records && (call.is_some() || carrier == Carrier::None) {
                trail.history = absorb(trail.history, &request.turns[absorbed..turns.start]);
                absorbed = turns.start;
                let written = call.map_or_else(|| blocks.fold(0, digest), |call| digest(1, call));
                trail.gaps.push(Gap { turns, history: trail.history, written });
            }
        }
        trail.history = absorb(trail.history, &request.turns[absorbed..]);
        trail
    }
}

/// Adds a block as the client wrote it, which is how it will write it the next time.
fn digest(so_far: u64, block: &Block) -> u64 {
    match &block.content {
        Content::Text { text, .. } if !text.is_empty() => mix(text.escaped(), so_far),
        Content::Call(call) => {
            let named = mix(call.name.escaped(), mix(call.id.escaped(), so_far));
            match &call.arguments {
                Arguments::Object(json) => mix(json.bytes(), named),
                Arguments::Text(text) => mix(text.escaped(), named),
            }
        }
        Content::Result(result) => result.content.iter().fold(so_far, digest),
        _ => so_far,
    }
}

impl Gap {
    pub fn said(&self, request: &Request) -> Said {
        Said::of(blocks_of(&request.turns[self.turns.clone()]))
    }
}

/// What is left of an answer once any client has written it again: its first call, or else its text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Said {
    content: u64,
    /// The key of an answer whose first call has an id.
    pub by_id: Option<u64>,
}

impl Said {
    fn of<'a>(blocks: impl Iterator<Item = &'a Block> + Clone) -> Self {
        let Some(call) = blocks.clone().find_map(Block::as_call) else {
            let text = Text::join(blocks.filter_map(Block::as_text), "");
            return Self { content: mix(text.to_str().trim().as_bytes(), 0), by_id: None };
        };
        let content = mix(call.name.to_str().as_bytes(), arguments(call));
        let id: Vec<u8> =
            call.id.to_str().bytes().filter(u8::is_ascii_alphanumeric).take(KEPT_OF_ID).collect();
        Self { content, by_id: (!id.is_empty()).then(|| mix(&id, content)) }
    }

    /// The key of an answer that had no id when it left.
    pub fn by_history(self, history: u64) -> u64 {
        mix(&history.to_le_bytes(), !self.content)
    }
}

/// A digest that spacing, escapes, the order of members and the spelling of numbers do not change.
fn arguments(call: &ToolCall) -> u64 {
    fn value(node: Node<'_>) -> u64 {
        if node.is_object() {
            let members = node.children().map(|member| mix(member.key().to_str().as_bytes(), value(member)));
            members.fold(1, u64::wrapping_add)
        } else if node.is_array() {
            node.children().fold(2, |so_far, item| mix(&value(item).to_le_bytes(), so_far))
        } else if let Ok(text) = node.str() {
            mix(text.as_bytes(), 3)
        } else {
            node.json().to_f64().map_or_else(|| mix(node.bytes(), 4), f64::to_bits)
        }
    }
    match call.arguments.to_object().and_then(|object| object.document().ok()) {
        Some(object) => value(object.root()),
        None => mix(call.arguments.to_text().to_str().as_bytes(), 0),
    }
}

/// What a store must keep of a reply, as `(key, history, record)`. Most replies give nothing.
///
/// `blocks` are the reply before it was sealed, `history` is the request's [`Trail::history`], and `wants_text`
/// is whether the upstream takes unsigned reasoning back.
pub fn to_keep(
    blocks: &[Block],
    origin: &Origin,
    client: Protocol,
    history: u64,
    wants_text: bool,
) -> Vec<(u64, u64, Hidden)> {
    let (translates, carrier) = (origin.protocol != client, Carrier::of(client));
    let mut rows = Vec::new();
    let mut next = origin.clone();
    for block in blocks.iter().filter(|_| !translates) {
        let labelled = |key| (key, 0, Hidden { origin: next.clone(), pieces: Vec::new() });
        rows.extend(state_of(block).map(|state| labelled(state.digest())));
        next.pass(&block.content);
    }
    let has_calls = blocks.iter().any(|block| block.as_call().is_some());
    let may_be_dropped = match carrier {
        Carrier::None => true,
        Carrier::NextPart => has_calls,
        Carrier::Block => has_calls && translates,
    };
    if may_be_dropped {
        let pieces = pieces(blocks, origin.protocol, translates, wants_text);
        // A summary that went out with no envelope may come back, and must then be known for foreign.
        let was_summarised = translates
            && carrier == Carrier::None
            && blocks.iter().any(|block| block.as_reasoning().is_some());
        if (was_summarised || !pieces.is_empty()) && pieces.len() <= MAX_PIECES {
            let said = Said::of(blocks.iter());
            let key = said.by_id.unwrap_or_else(|| said.by_history(history));
            rows.push((key, history, Hidden { origin: origin.clone(), pieces }));
        }
    }
    rows
}

fn pieces(blocks: &[Block], upstream: Protocol, translates: bool, wants_text: bool) -> Vec<Piece> {
    let has_records = translates && blocks.iter().any(|block| is_record(&block.content, upstream));
    let is_hidden = |content: &Content| match content {
        Content::Reasoning(Reasoning { text, state }) => state.is_some() || wants_text && !text.is_empty(),
        content => has_records && (is_record(content, upstream) || is_cited(content, upstream)),
    };
    let Some(last) = blocks.iter().rposition(|block| is_hidden(&block.content)) else { return Vec::new() };
    let (mut pieces, mut calls, mut bytes) = (Vec::new(), 0, 0);
    for (index, block) in blocks[..=last].iter().enumerate() {
        if is_hidden(&block.content) {
            let signs_call = Carrier::of(upstream) != Carrier::Block
                && state_of(block).is_some()
                && blocks.get(index + 1).is_some_and(|next| next.as_call().is_some());
            let place = (calls, if signs_call { AT_CALL } else { bytes });
            pieces.push(Piece { content: block.content.clone(), place });
        }
        calls += usize::from(block.as_call().is_some());
        bytes += block.as_text().map_or(0, |text| text.to_str().len());
    }
    pieces
}
