//! Places the words that order a model to call a tool, without changing a prefix that it has signed.
//!
//! An order stands until another replaces it, so an unchanged tool choice adds nothing from turn to turn. Each
//! goes as early as it can: after the last signed answer, or else into the system prompt. An answer's state
//! names the order that it was made under, which is how later requests put the same words in the same places.

use super::Fit;
use crate::json::{At, Text};
use crate::model::{Block, Request, Role, Turn};
use crate::state::{answers, blocks_of, state_of};

const LIFTED: &str = "From now on you may call any of your tools, or none.";

#[derive(Clone, Copy)]
enum Place {
    System,
    Turn(usize),
}

/// Repeats the orders that signed answers were made under, and puts `wanted` in force for the next.
pub(super) fn give(request: &mut Request, wanted: Option<Text>, fit: &mut Fit<'_>) {
    let turns = &request.turns;
    let is_bound = fit.target.capabilities.state.bound_to_prefix;
    let (mut changes, mut standing, mut place) = (Vec::new(), None, Some(Place::System));
    let mut replace = |order: Option<&Text>, place: Option<Place>| {
        if let Some(place) = place.filter(|_| order != standing.as_ref()) {
            standing = order.cloned();
            changes.push((place, standing.clone()));
        }
    };
    for range in answers(turns).take_while(|_| is_bound) {
        let mut states = blocks_of(&turns[range.clone()]).filter_map(state_of);
        let Some(state) = states.find(|state| state.follows.is_some()) else { continue };
        replace(state.order.as_deref(), place);
        let until_next = (range.end..turns.len()).take_while(|index| turns[*index].role != Role::Assistant);
        place = until_next.filter(|index| turns[*index].role == Role::User).last().map(Place::Turn);
    }
    replace(wanted.as_ref(), place);
    if wanted.is_none() && !changes.is_empty() {
        let message =
            "an earlier order to call a tool was repeated and lifted, since reasoning is signed under it";
        fit.notes.changed("tool_choice_emulated", At::default(), message);
    }
    fit.guarantees.order = standing;
    for (place, order) in changes {
        let words = order.unwrap_or_else(|| LIFTED.into());
        let empty = || Turn::new(Role::System, Vec::new(), At::default()).into();
        let (turn, words) = match place {
            Place::System => (request.instructions.get_or_insert_with(empty), words),
            Place::Turn(index) => (&mut request.turns[index], super::roles::marked(&words)),
        };
        turn.edit().blocks.push(Block::text(words, At::default()));
    }
}
