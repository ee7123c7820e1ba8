//! Translation with no upstream: the same steps as a live exchange, on bytes that are already at hand.

use bytes::Bytes;

use crate::Protocol;
use crate::adapt::{MintCallIds, Stage, Target, Unasked, Undo, adapt};
use crate::codec::ReplyContext;
use crate::failure::Failure;
use crate::json::{Document, Writer};
use crate::model::{Reply, Request};
use crate::notes::{Note, Notes};
use crate::state::{self, Origin, Seal};
use crate::stream::{Frames, Inlet, Outlet};

/// The result of a translation.
#[derive(Clone, Debug)]
pub struct Translated {
    pub body: Bytes,
    pub notes: Vec<Note>,
    /// Set where `body` tells the client of a failure.
    pub failure: Option<Failure>,
}

/// What `target` would be sent. The notes say whether it may be.
pub fn request(request: &Request, target: Target<'_>) -> Translated {
    let mut request = request.clone();
    state::open(&mut request);
    let mut adapted = adapt(&request, target);
    let body = adapted.encode(target).into_bytes();
    Translated { body, notes: adapted.notes.into_list(), failure: None }
}

/// An id for a reply that follows from its bytes, so that a translation can be repeated.
pub fn id_of(input: &[u8]) -> String {
    blake3::hash(input).to_hex()[..24].to_owned()
}

fn undo(from: Protocol, to: Protocol, context: &ReplyContext) -> Undo {
    let seal = Seal::new(to, Origin { protocol: from, issuer: None, follows: None, order: None });
    let mut stages: Vec<Box<dyn Stage>> = Vec::new();
    if from != to {
        stages.push(Box::new(Unasked::new(to, seal.carries())));
        stages.push(Box::new(MintCallIds::where_needed(&context.id)));
    }
    let mut undo = Undo::new(from, to, stages);
    // There is no store here, so what no envelope carries is noted.
    if from != to && seal.carries() {
        undo.seal(seal);
    }
    undo
}

/// What a client of `to` would get for an upstream's unstreamed reply, which may be an error. On its
/// own protocol it stays as it is.
pub fn reply(from: Protocol, to: Protocol, body: &Document, context: &ReplyContext) -> Translated {
    let (mut undo, mut notes, mut out) = (undo(from, to, context), Notes::default(), Writer::default());
    let outcome = Reply::decode(from, body.root()).and_then(|reply| {
        undo.reply(&reply, &mut notes);
        undo.verdict(&mut notes)
    });
    match &outcome {
        Ok(()) if undo.is_verbatim() => out.value(body.root().json()),
        Ok(()) => to.codec().encode_reply(&undo.shown, context, &mut out, &mut notes),
        Err(_) if from == to => out.value(body.root().json()),
        Err(failure) => _ = to.codec().encode_failure(failure, &mut out),
    }
    Translated { body: out.into_bytes(), notes: notes.into_list(), failure: outcome.err() }
}

/// What a client of `to` would get for an upstream's stream that arrives in these `reads`.
pub fn stream(
    from: Protocol,
    to: Protocol,
    reads: impl IntoIterator<Item = Bytes>,
    context: &ReplyContext,
) -> Translated {
    let (mut inlet, mut undo) = (Inlet::new(from), undo(from, to, context));
    let mut outlet = Outlet::new(to, context.clone(), Frames::default());
    let pumped = reads.into_iter().try_for_each(|read| {
        inlet.feed(read);
        outlet.pump(&mut inlet, &mut undo)
    });
    let outcome = pumped
        .and_then(|()| outlet.drain(&mut inlet, &mut undo))
        .and_then(|()| undo.verdict(&mut outlet.notes));
    match &outcome {
        Ok(()) => outlet.end(undo.shown.ending, undo.shown.usage),
        Err(failure) => outlet.fail(failure),
    }
    Translated {
        body: outlet.take().unwrap_or_default(),
        notes: outlet.notes.into_list(),
        failure: outcome.err(),
    }
}
