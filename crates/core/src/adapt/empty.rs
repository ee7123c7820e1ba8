//! Leaves out empty text and the turns that have nothing left. No filler takes their place, since a model
//! starts to repeat it.

use super::{Fit, edit};
use crate::json::Text;
use crate::model::{Block, Request, Role};

pub(super) fn run(request: &mut Request, fit: &mut Fit<'_>) {
    let refuses_empty = fit.target.capabilities.refuses_empty;
    if refuses_empty {
        edit::blocks(
            request,
            |block| block.as_text().is_some_and(Text::is_blank),
            |block| {
                if block.cache.is_some() || block.as_text().is_some_and(|text| !text.is_empty()) {
                    fit.notes.changed("empty_removed", block.at, "the target refuses blank text");
                }
                false
            },
        );
    } else if fit.translates {
        for turn in request.turns.iter_mut().filter(|turn| turn.role == Role::Assistant) {
            remove_unsigned_empty_text(&mut turn.edit().blocks);
        }
    }
    request.instructions.take_if(|turn| turn.blocks.is_empty() && turn.source(fit.target.protocol).is_none());
    request.turns.retain(|turn| {
        let goes = turn.blocks.is_empty() && (refuses_empty || turn.source(fit.target.protocol).is_none());
        if goes {
            fit.notes.changed("empty_removed", turn.at, "a turn with nothing to send was left out");
        }
        !goes
    });
}

/// Empty text after a bare signature is the part that carries it.
fn remove_unsigned_empty_text(blocks: &mut Vec<Block>) {
    let mut after_signature = false;
    blocks.retain(|block| {
        let signs = block.as_reasoning().is_some_and(|one| one.text.is_empty() && one.state.is_some());
        std::mem::replace(&mut after_signature, signs) || !block.as_text().is_some_and(Text::is_empty)
    });
}
