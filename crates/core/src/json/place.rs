//! Places in a request that was built in code, which has no document to point into.

use std::fmt::Write;

use super::At;

/// An index into a document never has the top bit. Below it come the field, the element and the block. The
/// last two count from 1, so that 0 is none.
const BUILT: u32 = 1 << 31;
const ITEM_BITS: u32 = 17;
const BLOCK_BITS: u32 = 10;

/// A field of a request that was built in code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Field {
    Instructions,
    Turns,
    Tools,
    ToolChoice,
    WebSearch,
    OutputSchema,
    Tier,
    Summaries,
    MaxOutputTokens,
    Temperature,
    Stop,
}

/// In the order of [`Field`].
const NAMES: [&str; 11] = [
    "instructions",
    "turns",
    "tools",
    "tool_choice",
    "web_search",
    "output_schema",
    "tier",
    "summaries",
    "max_output_tokens",
    "temperature",
    "stop",
];

impl From<Field> for At {
    fn from(field: Field) -> Self {
        Self(BUILT | (field as u32) << (ITEM_BITS + BLOCK_BITS))
    }
}

impl At {
    /// An element of this [`Field`].
    pub fn item(self, index: usize) -> Self {
        Self(self.0 | ordinal(index, ITEM_BITS) << BLOCK_BITS)
    }

    /// A block of this [`item`](Self::item).
    pub fn block(self, index: usize) -> Self {
        Self(self.0 | ordinal(index, BLOCK_BITS))
    }

    /// The path, if this place began as a [`Field`]. It stops short of an index that is too large to hold.
    pub(crate) fn built_path(self) -> Option<String> {
        let bits = self.0.checked_sub(BUILT)?;
        let mut path = NAMES.get((bits >> (ITEM_BITS + BLOCK_BITS)) as usize)?.to_string();
        if let Some(item) = ((bits >> BLOCK_BITS) % (1 << ITEM_BITS)).checked_sub(1) {
            let _ = write!(path, "[{item}]");
            if let Some(block) = (bits % (1 << BLOCK_BITS)).checked_sub(1) {
                let _ = write!(path, ".blocks[{block}]");
            }
        }
        Some(path)
    }
}

fn ordinal(index: usize, bits: u32) -> u32 {
    if index < (1 << bits) - 1 { index as u32 + 1 } else { 0 }
}
