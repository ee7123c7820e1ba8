//! Reasoning goes back to its issuer and nowhere else, and a target that misses it gets its documented way out.

use super::{Fit, Target, edit};
use crate::json::Text;
use crate::model::{Block, Content, Kept, Reasoning, Request, Role, State, Thinking, Turn};
use crate::state::{answers, blocks_of, is_envelope, state_of};

const DROPPED: &str = "reasoning_dropped";

/// Leaves out the reasoning that the target must not get. It never becomes text.
pub(super) fn run(request: &mut Request, fit: &mut Fit<'_>) {
    drop_orphaned_citations(request, fit);
    if !request.blocks().any(|block| block.as_reasoning().is_some()) {
        return;
    }
    attribute_summaries(request);
    let (target, translates) = (fit.target, fit.translates);
    let rules = &target.capabilities.state;
    let is_signed = |state: &&State| !state.value.is_empty();
    let objection = |block: &Block| match block.as_reasoning()?.state.as_ref() {
        Some(state) if is_envelope(&state.value) => {
            Some(("state_damaged", "this reasoning state was changed or cut short; send it back as it came"))
        }
        Some(state) if state.protocol != target.protocol || !target.is_issuer(state.issuer.as_ref()) => {
            Some((DROPPED, "reasoning goes back only to the account that issued it"))
        }
        _ if rules.refused && !demands_text(target) => {
            Some((DROPPED, "the target refuses the reasoning of earlier turns"))
        }
        state if rules.refuses_unsigned && state.filter(is_signed).is_none() => {
            Some((DROPPED, "the target takes reasoning back only with its signature"))
        }
        None if translates && target.capabilities.reasoning_field.is_none() => {
            Some((DROPPED, "the target takes only its own reasoning back"))
        }
        _ => None,
    };
    edit::blocks(
        request,
        |block| objection(block).is_some(),
        |block| objection(block).map(|(code, why)| fit.notes.dropped(code, block.at, why)).is_none(),
    );
    // What is left is the target's own, so a state that only named the issuer has done its work.
    for block in request.turns.iter_mut().flat_map(|turn| &mut turn.annotate().blocks) {
        if let Content::Reasoning(reasoning) = &mut block.content {
            reasoning.state.take_if(|state| state.value.is_empty());
        }
    }
    if rules.needs_follower {
        drop_unfollowed(request, fit);
    }
    keep_one_chain(request, fit);
    request.turns.retain(|turn| {
        turn.role != Role::Assistant || !turn.blocks.is_empty() || turn.source(target.protocol).is_some()
    });
}

/// Unsigned reasoning comes from whoever signed the rest of its answer.
fn attribute_summaries(request: &mut Request) {
    let is_unsigned = |block: &Block| block.as_reasoning().is_some_and(|one| one.state.is_none());
    for answer in request.turns.chunk_by_mut(|one, next| one.role == next.role) {
        let signed = blocks_of(answer).find_map(state_of).filter(|_| blocks_of(answer).any(is_unsigned));
        let Some((protocol, issuer)) = signed.map(|state| (state.protocol, state.issuer.clone())) else {
            continue;
        };
        for block in answer.iter_mut().flat_map(|turn| &mut turn.annotate().blocks) {
            if let Content::Reasoning(Reasoning { state: state @ None, .. }) = &mut block.content {
                *state = Some(State { issuer: issuer.clone(), ..State::new(protocol, Text::default()) });
            }
        }
    }
}

/// Citations that point into the records of another account's tools are left out as those records are.
fn drop_orphaned_citations(request: &mut Request, fit: &mut Fit<'_>) {
    let is_foreign = |block: &Block| {
        matches!(&block.content, Content::Native(native)
            if native.protocol == fit.target.protocol && !fit.target.is_issuer(native.issuer.as_ref()))
    };
    for range in answers(&request.turns)
        .filter(|range| blocks_of(&request.turns[range.clone()]).any(is_foreign))
        .collect::<Vec<_>>()
    {
        for block in request.turns[range].iter_mut().flat_map(|turn| &mut turn.edit().blocks) {
            if let Content::Text { citations, .. } = &mut block.content {
                citations.iter_mut().for_each(|citation| citation.native = None);
            }
        }
    }
}

/// An item is looked up by its id, so one without an id may stand alone.
fn drop_unfollowed(request: &mut Request, fit: &mut Fit<'_>) {
    let mut is_followed = false;
    for turn in request.turns.iter_mut().rev() {
        if turn.role != Role::Assistant {
            is_followed = false;
            continue;
        }
        while !is_followed && let Some(last) = turn.blocks.last() {
            if last.as_reasoning().is_some() && last.extras.0.iter().any(|extra| extra.key == "id") {
                fit.notes.dropped(
                    DROPPED,
                    last.at,
                    "the target takes reasoning back only with what it led to",
                );
                turn.edit().blocks.pop();
            } else {
                is_followed = true;
            }
        }
    }
}

/// Keeps the newest state, the one that it follows, and so on, which is what the target has seen before. Where
/// one is missing the older ones go too, since a vendor lets the oldest be left out but none in the middle.
fn keep_one_chain(request: &mut Request, fit: &mut Fit<'_>) {
    let mut wanted = None;
    for turn in request.turns.iter_mut().rev() {
        for index in (0..turn.blocks.len()).rev() {
            let Some(state) = state_of(&turn.blocks[index]) else { continue };
            if wanted.is_none_or(|wanted| wanted == state.fingerprint()) {
                wanted = state.follows;
            } else {
                let at = turn.edit().blocks.remove(index).at;
                fit.notes.dropped(DROPPED, at, "newer reasoning was not signed directly after this");
            }
        }
    }
}

/// Runs once the turns and the thinking settings are as the target will get them.
pub(super) fn stand_in(request: &mut Request, fit: &mut Fit<'_>) {
    let rules = &fit.target.capabilities.state;
    if let Some(placeholder) = rules.placeholder.as_deref().filter(|_| rules.signed_calls || rules.refused) {
        for range in answers(&request.turns).collect::<Vec<_>>() {
            sign(&mut request.turns[range], placeholder, fit);
        }
    } else if demands_text(fit.target) {
        // Whether the server is in its thinking mode is known to its own clients, or else from its refusal.
        if fit.translates || rules.refused {
            send_empty_text(request, fit);
        }
    } else if rules.opens_answer && rules.placeholder.is_none() {
        stop_thinking(request, fit);
    }
}

/// The vendor checks only the current turn, but a placeholder stays once it is there, to keep the prefix.
fn sign(answer: &mut [Kept<Turn>], placeholder: &str, fit: &mut Fit<'_>) {
    let first_call = answer.iter().enumerate().find_map(|(index, turn)| {
        Some((index, turn.blocks.iter().position(|block| block.as_call().is_some())?))
    });
    let Some((turn, position)) = first_call else { return };
    let before = || blocks_of(&answer[..turn]).chain(&answer[turn].blocks[..position]);
    let opens_answer = fit.target.capabilities.state.opens_answer;
    let is_signed = if opens_answer {
        before().any(|block| state_of(block).is_some())
    } else {
        before().next_back().and_then(state_of).is_some()
    };
    if !is_signed {
        let at = answer[turn].blocks[position].at;
        let message = "this call's signature is foreign or lost; sent the vendor's placeholder";
        fit.notes.changed("signature_placeholder", at, message);
        let state = Some(State::new(fit.target.protocol, placeholder.into()));
        let block = Block::new(Content::Reasoning(Reasoning { text: Text::default(), state }), at);
        let (turn, position) = if opens_answer { (0, 0) } else { (turn, position) };
        answer[turn].edit().blocks.insert(position, block);
    }
}

/// Whether the target refuses calls that lack the field for their reasoning text.
fn demands_text(target: Target<'_>) -> bool {
    target.capabilities.state.signed_calls && target.capabilities.reasoning_field.is_some()
}

/// The encoder gives calls an empty field where their reasoning text is missing, so such turns are written anew.
fn send_empty_text(request: &mut Request, fit: &mut Fit<'_>) {
    let field = fit.target.capabilities.reasoning_field.as_deref().unwrap_or_default();
    for turn in &mut request.turns {
        if turn.blocks.iter().any(|block| block.as_call().is_some())
            && turn.blocks.iter().all(|block| block.as_reasoning().is_none())
        {
            let message =
                format!("the reasoning behind these calls is foreign or lost; sent an empty `{field}`");
            fit.notes.changed("signature_placeholder", turn.edit().at, message);
        }
    }
}

/// A model that thinks to a budget refuses to go on with a tool turn that does not open with its thinking.
fn stop_thinking(request: &mut Request, fit: &mut Fit<'_>) {
    let Some(thinking) = request.settings.thinking.as_ref() else { return };
    let (turn, at) = (current_turn(&request.turns), thinking.at);
    let opens = |turns| blocks_of(turns).next().is_some_and(|block| block.as_reasoning().is_some());
    // A client of the vendor's own protocol that sent no thinking knows what the vendor takes.
    let is_our_doing =
        fit.translates || fit.target.capabilities.state.refused || opens(current_turn(&fit.asked.turns));
    let has_calls = blocks_of(turn).any(|block| block.as_call().is_some());
    if matches!(thinking.value, Thinking::Budget(_)) && has_calls && !opens(turn) && is_our_doing {
        let message =
            "this tool turn lacks the thinking that it began with, so thinking is off until it ends";
        fit.notes.dropped("thinking_off", at, message);
        let start = request.turns.len() - turn.len();
        request.settings.edit().thinking = None;
        for turn in request.turns[start..].iter_mut().filter(|turn| turn.role == Role::Assistant) {
            turn.edit().blocks.retain(|block| {
                block
                    .as_reasoning()
                    .map(|_| fit.notes.dropped(DROPPED, block.at, "thinking is off"))
                    .is_none()
            });
        }
    }
}

/// The turns from the model's first answer to the user's last words. Tool results do not end a turn.
fn current_turn(turns: &[Kept<Turn>]) -> &[Kept<Turn>] {
    let speaks = |turn: &Kept<Turn>| {
        turn.role == Role::User && turn.blocks.iter().all(|block| block.as_result().is_none())
    };
    let since = &turns[turns.iter().rposition(speaks).map_or(0, |index| index + 1)..];
    &since[since.iter().take_while(|turn| turn.role != Role::Assistant).count()..]
}
