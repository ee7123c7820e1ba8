//! Reasoning state on its way through a client that cannot hold it as it is.
//!
//! What the issuer needs back and the client's protocol cannot say is [`Hidden`]. [`Seal`] puts it in an
//! envelope in the protocol's opaque field, and [`open`] takes it out again. For a client that drops that
//! field a store keeps it, under the keys that a [`Trail`] gives. Adaptation then decides where it may go.

mod carrier;
mod envelope;
mod hidden;
mod restore;
mod seal;
mod stamp;
mod trail;

use std::ops::Range;

pub use envelope::is_envelope;
pub use hidden::{Hidden, Origin};
pub use restore::{bare, label, open};
pub use seal::Seal;
pub use stamp::Stamp;
pub use trail::{Gap, Said, Trail, to_keep};

use crate::model::{Block, Kept, Role, State, Turn};

/// The ranges of consecutive assistant turns. Some protocols spread one answer over several.
pub(crate) fn answers(turns: &[Kept<Turn>]) -> impl Iterator<Item = Range<usize>> {
    let mut end = 0;
    turns.chunk_by(|one, next| one.role == next.role).filter_map(move |chunk| {
        end += chunk.len();
        (chunk[0].role == Role::Assistant).then(|| end - chunk.len()..end)
    })
}

pub(crate) fn blocks_of(turns: &[Kept<Turn>]) -> impl DoubleEndedIterator<Item = &Block> + Clone {
    turns.iter().flat_map(|turn| &turn.blocks)
}

pub(crate) fn state_of(block: &Block) -> Option<&State> {
    block.as_reasoning()?.state.as_ref()
}
