//! Stable stand-ins for the ids and names that a target refuses.

use crate::json::Text;
use crate::registry::NameRule;

const ALPHABET: &[u8; 62] = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";

/// Up to 32 letters and digits that depend only on `seed` and `round`.
pub(crate) fn digest(seed: &[u8], round: usize, length: usize) -> String {
    let hash = blake3::Hasher::new().update(&(round as u64).to_le_bytes()).update(seed).finalize();
    hash.as_bytes().iter().take(length).map(|byte| char::from(ALPHABET[usize::from(*byte) % 62])).collect()
}

impl NameRule {
    pub(crate) fn allows(&self, name: &Text) -> bool {
        let bytes = name.escaped();
        (self.min_length.max(1)..=self.max_length.unwrap_or(usize::MAX)).contains(&bytes.len())
            && bytes.iter().all(|byte| self.allows_byte(*byte))
            && !self.reserved.as_ref().is_some_and(|start| bytes.starts_with(start.as_bytes()))
            && (!self.letter_first || bytes[0].is_ascii_alphabetic() || bytes[0] == b'_')
    }

    fn allows_byte(&self, byte: u8) -> bool {
        byte.is_ascii_alphanumeric()
            || self.symbols.as_ref().is_none_or(|symbols| symbols.as_bytes().contains(&byte))
    }

    /// The `round`th stand-in for a call id.
    pub(super) fn id_alias(&self, id: &Text, round: usize) -> Text {
        let length = self.max_length.unwrap_or(usize::MAX).min(self.min_length.max(16)).max(8);
        digest(id.to_str().as_bytes(), round, length).into()
    }

    /// A stand-in for a tool name that the model can still read, and that no other tool changes.
    pub(super) fn name_alias(&self, name: &Text) -> Text {
        let name = name.to_str();
        let suffix = digest(name.as_bytes(), 0, 8);
        let lead = (!name.starts_with(|first: char| first.is_ascii_alphabetic())).then_some('_');
        let readable = name.chars().map(|one| if one.is_ascii_alphanumeric() { one } else { '_' });
        let room = self.max_length.unwrap_or(64).saturating_sub(suffix.len() + 1);
        format!("{}_{suffix}", lead.into_iter().chain(readable).take(room).collect::<String>()).into()
    }
}
