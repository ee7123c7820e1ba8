//! Puts each turn in a role and a place that the target takes.

use super::Fit;
use crate::json::{At, Text};
use crate::model::{Block, Content, Kept, Request, Role, Turn};
use crate::registry::SystemPlace;

/// Runs before the history is repaired, which then sees each round as the target will.
pub(super) fn regroup(request: &mut Request, fit: &mut Fit<'_>) {
    if !fit.translates {
        return;
    }
    let mut turns: Vec<Kept<Turn>> = Vec::with_capacity(request.turns.len());
    let mut shown = Vec::new();
    let mut set_aside = |turn: &mut Turn, shown: &mut Vec<Block>| {
        let is_media = |block: &mut Block| matches!(block.content, Content::Media(_));
        for media in turn.blocks.extract_if(.., is_media) {
            fit.notes.changed("media_moved", media.at, "the target takes media only from the user");
            let author = if turn.role == Role::Assistant { "assistant" } else { "system" };
            shown.extend([Block::text(format!("[From the {author} turn above:]"), media.at), media]);
        }
    };
    let flush = |turns: &mut Vec<Kept<Turn>>, shown: &mut Vec<Block>| {
        if let Some(at) = shown.first().map(|block| block.at) {
            turns.push(Turn::new(Role::User, std::mem::take(shown), at).into());
        }
    };
    if let Some(instructions) = &mut request.instructions {
        set_aside(instructions.edit(), &mut shown);
    }
    for mut turn in request.turns.drain(..).map(Kept::into_inner) {
        if turns.last().is_none_or(|last| last.role != turn.role) {
            flush(&mut turns, &mut shown);
        }
        if turn.role != Role::User {
            set_aside(&mut turn, &mut shown);
        }
        match turns.last_mut() {
            Some(last) if last.role == Role::Assistant && turn.role == Role::Assistant => {
                last.edit().blocks.append(&mut turn.blocks);
            }
            _ if turn.blocks.is_empty() => {}
            _ => turns.push(turn.into()),
        }
    }
    flush(&mut turns, &mut shown);
    request.turns = turns;
}

pub(super) fn place(request: &mut Request, fit: &mut Fit<'_>) {
    let capabilities = fit.target.capabilities;
    if !capabilities.developer_role {
        for turn in request.turns.iter_mut().filter(|turn| turn.role == Role::Developer) {
            fit.notes.changed("role_changed", turn.at, "the developer role was sent as the system role");
            turn.edit().role = Role::System;
        }
    }
    match capabilities.system {
        SystemPlace::Anywhere => {}
        SystemPlace::Nowhere => request.turns.splice(..0, request.instructions.take()).for_each(drop),
        SystemPlace::First | SystemPlace::AfterUser => hoist_leading(request),
    }
    if request.turns.is_empty() && (fit.translates && capabilities.system != SystemPlace::Anywhere) {
        // Instructions alone are no conversation to these targets.
        request.turns.extend(request.instructions.take());
    }
    // Late system text stays where it is: moving it to the front would change the cached prefix.
    for index in 0..request.turns.len() {
        if request.turns[index].role.instructs() && !may_instruct(&request.turns, index, capabilities.system)
        {
            let turn = request.turns[index].edit();
            fit.notes.changed("role_changed", turn.at, "system text was sent in place, as marked user text");
            as_user(turn);
        }
    }
    if let Some(first) = request.turns.iter().position(|turn| !turn.role.instructs())
        && capabilities.user_first
        && request.turns[first].role == Role::Assistant
        && (fit.translates || request.turns[first].blocks.iter().any(|block| block.as_call().is_some()))
    {
        let at = request.turns[first].at;
        fit.notes.changed("turn_added", at, "the target needs a user turn first");
        let opening = vec![Block::text("[The conversation begins.]", At::default())];
        request.turns.insert(first, Turn::new(Role::User, opening, at).into());
    }
}

fn hoist_leading(request: &mut Request) {
    let leading = request.turns.iter().take_while(|turn| turn.role.instructs()).count();
    for mut turn in request.turns.drain(..leading).map(Kept::into_inner) {
        let instructions =
            request.instructions.get_or_insert_with(|| Turn::new(Role::System, vec![], turn.at).into());
        instructions.edit().blocks.append(&mut turn.blocks);
    }
}

fn may_instruct(turns: &[Kept<Turn>], index: usize, place: SystemPlace) -> bool {
    match place {
        SystemPlace::Anywhere => true,
        SystemPlace::AfterUser => {
            index.checked_sub(1).is_some_and(|before| awaits_the_model(&turns[before]))
                && turns.get(index + 1).is_none_or(|next| next.role == Role::Assistant)
        }
        SystemPlace::First | SystemPlace::Nowhere => false,
    }
}

/// Whether a turn is the user's, or ends with what a tool that the vendor ran gave back.
fn awaits_the_model(turn: &Turn) -> bool {
    turn.role == Role::User
        || turn.blocks.last().is_some_and(|last| matches!(last.content, Content::Native(_)))
}

fn as_user(turn: &mut Turn) {
    turn.role = Role::User;
    for block in &mut turn.blocks {
        if let Content::Text { text, .. } = &mut block.content {
            *text = marked(text);
        }
    }
}

/// System text as it stands in a user turn.
pub(super) fn marked(text: &Text) -> Text {
    Text::join([&"<system>".into(), text, &"</system>".into()], "\n")
}
