//! Asks the model to carry on a final assistant turn, where it would not do so unasked.

use super::{Fit, effort};
use crate::Protocol;
use crate::json::At;
use crate::model::{Block, Content, Request, Role, Turn};

const CARRY_ON: &str = "[Carry on from exactly where your last message ends. Do not repeat any of it.]";

pub(super) fn run(request: &mut Request, fit: &mut Fit<'_>) {
    let Some(last) = request.turns.last().filter(|turn| turn.role == Role::Assistant) else { return };
    // A turn with the record of a hosted tool was paused by its vendor, which takes it back as it is.
    if last.blocks.iter().any(|block| matches!(block.content, Content::Native(_))) {
        return;
    }
    let Some(text) = last.blocks.last().and_then(Block::as_text) else { return };
    let capabilities = fit.target.capabilities;
    let is_refused = !effort::meets(capabilities.prefill, &request.settings, &capabilities.reasoning)
        || capabilities.refuses_empty && text.to_str().ends_with(char::is_whitespace);
    let is_ignored =
        request.protocol.is_some_and(Protocol::has_prefill) && !fit.target.protocol.has_prefill();
    if is_refused || is_ignored {
        let at = last.at;
        fit.notes.changed("prefill_emulated", at, "a user turn was added that asks the model to carry on");
        request.turns.push(Turn::new(Role::User, vec![Block::text(CARRY_ON, At::default())], at).into());
    }
}
