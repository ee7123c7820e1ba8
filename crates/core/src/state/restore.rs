//! Puts hidden pieces back in a client's request.

use std::collections::VecDeque;

use xxhash_rust::xxh3::xxh3_64;

use super::envelope::{self, is_envelope};
use super::hidden::{Hidden, Piece};
use super::{Gap, answers, blocks_of, state_of};
use crate::json::{At, Text};
use crate::model::{Block, Content, Kept, Request, Role, State, Turn};

/// Replaces each envelope by what it holds. A damaged one stays, for adaptation to drop with a note.
pub fn open(request: &mut Request) {
    if !blocks_of(&request.turns).any(holds_envelope) {
        return;
    }
    for range in answers(&request.turns).collect::<Vec<_>>().into_iter().rev() {
        let answer = &mut request.turns[range];
        if blocks_of(answer).any(holds_envelope) {
            let mut cited = Vec::new();
            answer.iter_mut().for_each(|turn| open_turn(turn, &mut cited));
            cite(answer, cited);
        }
    }
    remove_emptied(request);
}

fn holds_envelope(block: &Block) -> bool {
    state_of(block).is_some_and(|state| is_envelope(&state.value))
}

/// Beside an envelope, unsigned reasoning repeats what it holds, and empty text was only there to carry it.
fn is_filler(block: &Block) -> bool {
    block.as_reasoning().is_some_and(|reasoning| reasoning.state.is_none())
        || block.cache.is_none() && block.as_text().is_some_and(Text::is_empty)
}

fn open_turn(turn: &mut Kept<Turn>, cited: &mut Vec<Content>) {
    if !turn.blocks.iter().any(|block| holds_envelope(block) || is_filler(block)) {
        return;
    }
    let blocks = &mut turn.edit().blocks;
    let given = std::mem::replace(blocks, Vec::with_capacity(blocks.len()));
    for block in given.into_iter().filter(|block| !is_filler(block)) {
        let payload = state_of(&block).and_then(|state| envelope::unwrap(&state.value));
        let Some(hidden) = payload.and_then(|payload| Hidden::from_bytes(payload).ok()) else {
            blocks.push(block);
            continue;
        };
        for Piece { content, .. } in hidden.pieces {
            match content {
                Content::Text { .. } => cited.push(content),
                content => blocks.push(Block::new(content, block.at)),
            }
        }
    }
}

/// Removes the model's turns that held nothing but what was taken out of them.
fn remove_emptied(request: &mut Request) {
    let client = request.protocol;
    request.turns.retain(|turn| {
        let came_empty = || client.is_some_and(|client| turn.source(client).is_some());
        turn.role != Role::Assistant || !turn.blocks.is_empty() || came_empty()
    });
}

/// Gives each cited passage its own block again, in order. One that the client has changed stays as it is.
fn cite(answer: &mut [Kept<Turn>], cited: Vec<Content>) {
    let mut cited = VecDeque::from(cited);
    for turn in answer {
        if cited.is_empty() || turn.blocks.iter().all(|block| block.as_text().is_none()) {
            continue;
        }
        let blocks = &mut turn.edit().blocks;
        for block in std::mem::take(blocks) {
            let Some(whole) = block.as_text().map(Text::to_str) else {
                blocks.push(block);
                continue;
            };
            let (mut rest, mut parts) = (&*whole, Vec::new());
            while let Some(Content::Text { text, .. }) = cited.front()
                && let Some((before, after)) = rest.split_once(&*text.to_str())
            {
                parts.extend((!before.is_empty()).then(|| Content::text(before)));
                parts.extend(cited.pop_front());
                rest = after;
            }
            let is_split = !parts.is_empty();
            parts.extend((is_split && !rest.is_empty()).then(|| Content::text(rest)));
            let last = parts.pop();
            blocks.extend(parts.into_iter().map(|part| Block::new(part, block.at)));
            blocks.push(Block { content: last.unwrap_or(block.content), ..block });
        }
    }
}

impl State {
    /// A digest of the decoded bytes, since some SDKs send them back in another base64 alphabet.
    pub(super) fn digest(&self) -> u64 {
        let text = self.value.to_str();
        xxh3_64(envelope::decode(&text).as_deref().unwrap_or(text.as_bytes()))
    }
}

fn is_bare(state: &State) -> bool {
    state.issuer.is_none() && !is_envelope(&state.value)
}

/// The store's keys for the states whose issuer is not known, in order.
pub fn bare(request: &Request) -> Vec<u64> {
    blocks_of(&request.turns).filter_map(state_of).filter(|state| is_bare(state)).map(State::digest).collect()
}

/// Names the issuer of each state that [`bare`] listed. The turns still leave as they came.
pub fn label<'a>(request: &mut Request, found: impl IntoIterator<Item = Option<&'a Hidden>>) {
    let blocks = request.turns.iter_mut().flat_map(|turn| &mut turn.annotate().blocks);
    let states = blocks.filter_map(|block| match &mut block.content {
        Content::Reasoning(reasoning) => reasoning.state.as_mut().filter(|state| is_bare(state)),
        _ => None,
    });
    for (state, hidden) in states.zip(found) {
        if let Some(Hidden { origin, .. }) = hidden {
            (state.issuer, state.follows) = (origin.issuer.clone(), origin.follows);
            state.order.clone_from(&origin.order);
        }
    }
}

impl Gap {
    /// Puts what a store kept of each answer back where it stood.
    pub fn fill<'a>(request: &mut Request, found: impl IntoIterator<Item = (&'a Gap, &'a Hidden)>) {
        found.into_iter().for_each(|(gap, hidden)| fill(&mut request.turns[gap.turns.clone()], hidden));
        remove_emptied(request);
    }
}

fn fill(answer: &mut [Kept<Turn>], hidden: &Hidden) {
    let is_plain = |piece: &Piece| match &piece.content {
        Content::Reasoning(reasoning) => reasoning.state.as_ref().is_none_or(|state| state.value.is_empty()),
        _ => false,
    };
    let echoes = blocks_of(answer).any(|block| block.as_reasoning().is_some());
    if hidden.pieces.is_empty() || echoes && hidden.pieces.iter().all(is_plain) {
        // The client has sent all there is, and only the issuer was not known.
        let blocks = answer.iter_mut().flat_map(|turn| &mut turn.annotate().blocks);
        let unsigned = blocks.filter(|block| block.as_reasoning().is_some_and(|one| one.state.is_none()));
        return unsigned.for_each(|block| hidden.origin.clone().stamp(&mut block.content));
    }
    let is_text = |piece: &&Piece| matches!(piece.content, Content::Text { .. });
    let mut pieces = hidden.pieces.iter().filter(|piece| !is_text(piece)).peekable();
    // Text is measured only where a piece stood inside or after it.
    let measures = hidden.pieces.iter().any(|piece| (1..AT_CALL).contains(&piece.place.1));
    let (mut calls, mut bytes, turns) = (0, 0, answer.len());
    for (index, turn) in answer.iter_mut().enumerate() {
        let Turn { blocks, at, .. } = turn.edit();
        let mut put_back = |blocks: &mut Vec<Block>, at: At, calls: usize, bytes: usize| {
            while let Some(piece) = pieces.next_if(|piece| piece.place.0 <= calls && piece.place.1 <= bytes) {
                blocks.push(Block::new(piece.content.clone(), at));
            }
            pieces.peek().filter(|piece| piece.place.0 <= calls).map(|piece| piece.place.1)
        };
        for mut block in std::mem::replace(blocks, Vec::with_capacity(blocks.len() + 1)) {
            match &block.content {
                Content::Reasoning(_) if holds_envelope(&block) => {
                    blocks.insert(0, block);
                    continue;
                }
                Content::Reasoning(_) => continue,
                _ if is_filler(&block) => continue,
                Content::Call(_) => {
                    put_back(blocks, *at, calls, usize::MAX);
                    calls += 1;
                }
                Content::Text { text, .. } if measures => {
                    let whole = text.to_str().into_owned();
                    let mut rest = &*whole;
                    while let Some(next) = put_back(blocks, *at, calls, bytes)
                        && let Some((before, after)) = rest.split_at_checked(next - bytes)
                        && !after.is_empty()
                    {
                        blocks.push(Block::text(before, block.at));
                        (rest, bytes) = (after, next);
                    }
                    bytes += rest.len();
                    if rest.len() < whole.len() {
                        block.content = Content::text(rest);
                    }
                }
                _ => _ = put_back(blocks, *at, calls, bytes),
            }
            blocks.push(block);
        }
        if index + 1 == turns {
            put_back(blocks, *at, usize::MAX, usize::MAX);
        }
    }
    cite(answer, hidden.pieces.iter().filter(is_text).map(|piece| piece.content.clone()).collect());
}

/// The place of a signature that belongs on the next call, whatever text the client puts before that.
pub(super) const AT_CALL: usize = u32::MAX as usize;
