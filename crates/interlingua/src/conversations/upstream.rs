//! Continuing on the copy of a conversation that a vendor holds, for providers with `server_state`.

use std::collections::HashMap;

use interlingua_core::failure::{ErrorClass, Failure};
use interlingua_core::json::{Document, Json, Node, Text};
use interlingua_core::model::{Block, Content, Reply, Request, Role};

use crate::routing::Target;

/// A reply as its vendor knows it.
pub(crate) struct Upstream {
    holder: Text,
    id: Text,
    /// The vendor's ids of the reply's calls, in order. The client may have been given others.
    calls: Vec<Text>,
}

/// The account and endpoint that would hold a reply of `target`, if it is to be continued there.
fn holder(target: &Target) -> Option<Text> {
    let holds = target.provider.server_state && target.protocol.stores_by_default();
    holds.then(|| format!("{} {}", target.provider.account, target.protocol).into())
}

impl Upstream {
    /// What `target` holds after giving `raw`. An answer without words or calls leaves no turn to cut after.
    pub fn of(target: &Target, raw: &Reply) -> Option<Self> {
        let holder = holder(target)?;
        let speaks =
            |block: &Block| block.as_call().is_some() || block.as_text().is_some_and(|text| !text.is_blank());
        let id = raw.head.id.clone().filter(|_| raw.blocks.iter().any(speaks))?;
        let calls = raw.blocks.iter().filter_map(|block| Some(block.as_call()?.id.clone())).collect();
        Some(Self { holder, id, calls })
    }

    pub(super) fn encode(&self) -> Json {
        let all: Vec<_> = [&self.holder, &self.id].into_iter().chain(&self.calls).collect();
        Json::build(|out| out.value(all))
    }

    pub(super) fn decode(bytes: Vec<u8>) -> Option<Self> {
        let mut all = Document::parse(bytes.into()).ok()?.root().list(Node::text).ok()?.into_iter();
        Some(Self { holder: all.next()?, id: all.next()?, calls: all.collect() })
    }

    pub fn is_at(&self, target: &Target) -> bool {
        holder(target).is_some_and(|holder| holder == self.holder)
    }

    /// An adapted request without the turns that the vendor holds.
    pub fn shorten(&self, whole: &Request) -> Option<Request> {
        let last_answer = whole.turns.iter().rposition(|turn| turn.role == Role::Assistant)?;
        let (held, new) = whole.turns.split_at(last_answer + 1);
        let calls = held.iter().flat_map(|turn| &turn.blocks).filter_map(Block::as_call).rev();
        let ids: HashMap<_, _> = calls.map(|call| &call.id).zip(self.calls.iter().rev()).collect();
        let mut request = Request { turns: new.to_vec(), ..whole.clone() };
        for turn in &mut request.turns {
            for index in 0..turn.blocks.len() {
                let Some(result) = turn.blocks[index].as_result() else { continue };
                // A late result of an earlier answer's call has an id that we cannot translate.
                let id = *ids.get(&result.call_id)?;
                if result.call_id != *id
                    && let Content::Result(result) = &mut turn.edit().blocks[index].content
                {
                    result.call_id = id.clone();
                }
            }
        }
        request.settings.edit().previous = Some(self.id.clone().into());
        Some(request)
    }
}

/// Whether a refusal may mean that the vendor no longer has the conversation. Vendors and their lookalikes word
/// that in many ways, and asking again with the history costs nothing when the cause is another.
pub(crate) fn is_gone(failure: &Failure) -> bool {
    matches!(failure.status, 400 | 403 | 404 | 410) && failure.class != ErrorClass::ContextOverflow
}
