//! What ties a request to the target of its earlier turns.

use std::time::Duration;

use interlingua_core::estimate::Estimate;
use interlingua_core::model::{Block, Content, Lifetime, MediaSource, Request, Role};

use super::Target;
use crate::Call;

/// How much of each end of a text goes into the digest, and of how many blocks.
const SAMPLE: usize = 256;
const BLOCKS: usize = 16;

#[derive(Clone, Copy, Debug)]
pub(super) struct Conversation {
    /// The same on every turn and on every replica.
    pub digest: u64,
    /// Whether an earlier turn may have left a cache. Equal first turns are spread like any others.
    pub continues: bool,
    pub size: Estimate,
    /// The longest lifetime that the request asks of a cache.
    lifetime: Option<Lifetime>,
}

impl Conversation {
    pub fn of(call: &Call) -> Self {
        let request = &call.request;
        let mut hasher = blake3::Hasher::new();
        let mut sample = |bytes: &[u8]| {
            let ends = SAMPLE.min(bytes.len());
            hasher.update(&(bytes.len() as u64).to_le_bytes());
            hasher.update(&bytes[..ends]).update(&bytes[bytes.len() - ends..]);
        };
        sample(call.scope().as_bytes());
        sample(request.model.as_bytes());
        match &request.settings.cache_key {
            Some(key) => sample(key.value.escaped()),
            None => opening(request).take(BLOCKS).for_each(sample),
        }
        let digest = hasher.finalize().as_bytes().first_chunk().map_or(0, |first| u64::from_le_bytes(*first));
        let has_answer = request.turns.iter().any(|turn| turn.role == Role::Assistant);
        let marks = request.blocks().filter_map(|block| block.cache).chain(request.settings.cache);
        Self {
            digest,
            continues: has_answer || request.settings.cache_key.is_some(),
            size: Estimate::of(request),
            lifetime: marks.filter_map(|mark| mark.lifetime).max(),
        }
    }

    /// How long `target` keeps this conversation's prompt.
    pub fn lifetime_at(&self, target: &Target) -> Lifetime {
        let usual = target.capabilities.cache.lifetimes.as_ref().and_then(|all| all.first().copied());
        self.lifetime.or(usual).unwrap_or(Lifetime::FiveMinutes)
    }

    pub fn life_at(&self, target: &Target) -> Duration {
        Duration::from_mins(self.lifetime_at(target).minutes())
    }
}

/// What comes before the first answer. Of the instructions only the last block counts, since some clients put
/// changing metadata ahead of it.
fn opening(request: &Request) -> impl Iterator<Item = &[u8]> {
    let instructions = request.instructions.iter().filter_map(|turn| turn.blocks.last());
    let turns = request.turns.iter().take_while(|turn| turn.role != Role::Assistant);
    instructions.chain(turns.flat_map(|turn| &turn.blocks)).filter_map(|block: &Block| match &block.content {
        Content::Text { text, .. } => Some(text.escaped()),
        Content::Media(media) => match &media.source {
            MediaSource::Base64(text) | MediaSource::Text(text) | MediaSource::Url(text) => {
                Some(text.escaped())
            }
            MediaSource::File { id, .. } => Some(id.escaped()),
        },
        _ => None,
    })
}

/// Whether `target` takes back the request's newest reasoning state: on its account, and on its endpoint.
pub(super) fn holds_state(request: &Request, target: &Target) -> bool {
    let mut states = request.turns.iter().rev().flat_map(|turn| &turn.blocks).filter_map(Block::as_reasoning);
    request.issuer() == Some(&target.issuer)
        && states.any(|reasoning| {
            let state = reasoning.state.as_ref().filter(|state| state.protocol == target.protocol);
            state.is_some_and(|state| state.issuer.as_ref() == Some(&target.issuer))
        })
}
