//! Says in other ways what a target's tool results cannot hold.

use super::{Fit, edit};
use crate::json::Text;
use crate::model::{Block, Content, Kept, Request, Role, Turn};

pub(super) fn run(request: &mut Request, fit: &mut Fit<'_>) {
    if !fit.target.capabilities.result_errors {
        error_flags(request, fit);
    }
    let kinds = &fit.target.capabilities.result_media;
    let must_move =
        |block: &Block| matches!(&block.content, Content::Media(media) if !kinds.contains(&media.kind));
    let holds_some = |turn: &Turn| {
        turn.blocks.iter().filter_map(Block::as_result).any(|one| one.content.iter().any(must_move))
    };
    // Some servers take more than their protocol does, which the client of an undescribed model knows best.
    let trusts_client = !fit.translates && fit.target.capabilities.assumed.is_some();
    if trusts_client || !request.turns.iter().any(|turn| holds_some(turn)) {
        return;
    }
    let mut moved = Vec::new();
    let mut turns = std::mem::take(&mut request.turns).into_iter().peekable();
    while let Some(mut turn) = turns.next() {
        if holds_some(&turn) {
            for block in &mut turn.edit().blocks {
                let Content::Result(result) = &mut block.content else { continue };
                for part in result.content.iter_mut().filter(|part| must_move(part)) {
                    let (what, at) = (part.content.describe(), part.at);
                    fit.notes.changed(
                        "media_moved",
                        at,
                        "sent in a user turn, since the target's results cannot hold it",
                    );
                    let media = std::mem::replace(
                        part,
                        Block::text(format!("[The {what} follows the results.]"), at),
                    );
                    moved.extend([
                        Block::text(format!("[The {what} from tool call {}:]", result.call_id), at),
                        media,
                    ]);
                }
            }
        }
        let at = turn.at;
        request.turns.push(turn);
        let more_results = |next: &Kept<Turn>| next.blocks.iter().any(|block| block.as_result().is_some());
        if !moved.is_empty() && !turns.peek().is_some_and(more_results) {
            request.turns.push(Turn::new(Role::User, std::mem::take(&mut moved), at).into());
        }
    }
}

fn error_flags(request: &mut Request, fit: &mut Fit<'_>) {
    edit::blocks(
        request,
        |block| block.as_result().is_some_and(|result| result.is_error),
        |block| {
            let Content::Result(result) = &mut block.content else { return true };
            fit.notes.changed("error_as_text", block.at, "the target has no error flag, so the text says it");
            result.is_error = false;
            match result.content.first_mut().map(|first| &mut first.content) {
                Some(Content::Text { text, .. }) => *text = Text::join([&"Error:".into(), &*text], " "),
                _ => result.content.insert(0, Block::text("Error: the tool failed.", block.at)),
            }
            true
        },
    );
}
