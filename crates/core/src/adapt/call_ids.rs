//! Gives a reply's calls ids that every client and vendor takes.

use std::collections::HashSet;

use super::{Stage, alias};
use crate::json::Text;
use crate::model::Content;
use crate::notes::Notes;
use crate::registry::NameRule;
use crate::stream::Event;

/// Replaces upstream ids, which repeat and may be missing or illegal. A minted id holds no payload and is
/// random from its first character, since some clients keep only nine.
pub struct MintCallIds {
    seed: String,
    minted: usize,
    /// `Some` where good ids are kept, with those that have been seen.
    kept: Option<HashSet<Text>>,
    current: Text,
}

impl MintCallIds {
    /// Replaces every id by one that follows from `seed`.
    pub fn all(seed: &str) -> Self {
        Self { seed: seed.to_owned(), minted: 0, kept: None, current: Text::default() }
    }

    /// Replaces only ids that are missing, repeated or not portable.
    pub fn where_needed(seed: &str) -> Self {
        Self { kept: Some(HashSet::new()), ..Self::all(seed) }
    }
}

impl Stage for MintCallIds {
    fn event(&mut self, mut event: Event, out: &mut Vec<Event>, _: &mut Notes) {
        match &mut event {
            Event::Open(Content::Call(call)) => {
                let portable =
                    NameRule { max_length: Some(40), symbols: Some("_-".into()), ..NameRule::default() };
                if !self
                    .kept
                    .as_mut()
                    .is_some_and(|seen| portable.allows(&call.id) && seen.insert(call.id.clone()))
                {
                    self.minted += 1;
                    call.id = alias::digest(self.seed.as_bytes(), self.minted, 20).into();
                }
                self.current = call.id.clone();
            }
            Event::Close(Content::Call(call)) => call.id = self.current.clone(),
            _ => {}
        }
        out.push(event);
    }
}
