//! Changes blocks without touching the turns that need no change, which then leave as they came.

use crate::model::{Block, Content, Request};

/// Calls `change` on each block that `wanted` picks, inside tool results too. It returns whether to keep it.
pub(super) fn blocks(
    request: &mut Request,
    wanted: impl Fn(&Block) -> bool,
    mut change: impl FnMut(&mut Block) -> bool,
) {
    for turn in request.all_turns_mut() {
        if turn.blocks.iter().flat_map(Block::with_nested).any(&wanted) {
            visit(&mut turn.edit().blocks, &wanted, &mut change);
        }
    }
}

fn visit(
    blocks: &mut Vec<Block>,
    wanted: &impl Fn(&Block) -> bool,
    change: &mut impl FnMut(&mut Block) -> bool,
) {
    blocks.retain_mut(|block| {
        if let Content::Result(result) = &mut block.content {
            visit(&mut result.content, wanted, change);
        }
        !wanted(block) || change(block)
    });
}
