//! The exchange's part in stored conversations: continuing at the vendor, and the commit.

use std::mem::{replace, take};

use bytes::Bytes;
use interlingua_core::adapt::Undo;
use interlingua_core::failure::Failure;
use interlingua_core::json::{Document, Json, Writer};
use interlingua_core::notes::{Note, NoteKind, Notes};

use super::{Exchange, Finished};
use crate::conversations::{Link, Upstream, is_gone, is_unfinished};
use crate::keys::Pass;
use crate::routing::Prepared;

impl Exchange {
    /// Puts the stored turns that the request names into it.
    pub(super) fn open_link(&mut self) -> Result<(), Failure> {
        self.link = Link::open(&self.client, &mut self.call)?;
        if self.link.as_deref().is_some_and(Link::stores)
            && let Some(outlet) = &mut self.progress.lock().outlet
        {
            outlet.require_id();
        }
        Ok(())
    }

    /// Makes an attempt, the first time with only the new turns where the target holds the rest.
    pub(super) async fn attempt_linked(
        &mut self,
        prepared: &mut Prepared,
        undo: &mut Undo,
    ) -> Result<Bytes, Failure> {
        let held =
            self.link.as_mut().and_then(|link| link.upstream.take_if(|one| one.is_at(&prepared.target)));
        // The vendor bills the turns that it holds, and a budget can reserve only for those that it sees.
        let held = held.filter(|_| !self.meter.pass.as_ref().is_some_and(Pass::has_budget));
        let mut whole = held.and_then(|held| held.shorten(&prepared.request)).map(|short| {
            let whole = Box::new((replace(&mut prepared.request, short), take(&mut prepared.body)));
            prepared.encode_again();
            whole
        });
        loop {
            let failure = match self.attempt(prepared, undo).await {
                Ok(body) => {
                    self.link
                        .iter_mut()
                        .for_each(|link| link.answered = Upstream::of(&prepared.target, &undo.raw));
                    return Ok(body);
                }
                Err(failure) => failure,
            };
            // Once a reply has begun, the vendor has found the conversation.
            let Some(whole) = whole.take().filter(|_| is_gone(&failure) && undo.raw.head.id.is_none()) else {
                return Err(failure);
            };
            (prepared.request, prepared.body) = *whole;
            self.progress.lock().summary.notes.push(Note {
                code: "history_resent".into(),
                kind: NoteKind::Changed,
                path: self.link.as_deref().map(Link::field).unwrap_or_default().into(),
                message: format!(
                    "{} would not continue its own copy, and was sent the history",
                    prepared.target
                ),
            });
        }
    }

    /// Commits the reply and its reasoning state together. Gives the reply if it was written for that.
    ///
    /// The answer is still good without the commit, and has been paid for, so a failure is a note.
    pub(super) async fn keep(&mut self, finished: &mut Finished) -> Result<Option<Bytes>, Failure> {
        let (mut written, mut commit) = (None, None);
        if let Some(link) = self.link.take().filter(|link| link.stores() || !finished.body.is_empty()) {
            let reply = self.as_seen(&link, finished)?;
            // Its next hop names it to the vendor.
            if let Some(pass) = self.meter.pass.as_ref().filter(|_| is_unfinished(reply.root())) {
                pass.keep_issued(Vec::from_iter(finished.undo.raw.head.id.clone())).await;
            }
            commit = link.commit(self.client.store(), reply.root());
            written = Some(reply.root().json().bytes().clone());
        }
        self.keep_state(finished).await;
        if let Some(commit) = commit
            && let Err(error) = commit.await
        {
            tracing::error!(%error, "a reply cannot be written to the store");
            let message =
                "the store could not keep this reply, so it cannot be continued; see the gateway's log";
            self.progress.lock().reply_notes().on_reply(NoteKind::Dropped, "reply_not_stored", "", message);
        }
        Ok(written)
    }

    /// The reply as one object, as the client gets it or will piece it together from its stream.
    fn as_seen(&self, link: &Link, Finished { undo, body, .. }: &mut Finished) -> Result<Document, Failure> {
        if link.stores() && undo.raw.head.id.as_ref().is_none_or(|id| id.is_empty()) && !body.is_empty() {
            undo.rewrite();
        }
        let mut state = self.progress.lock();
        let (id, relayed) = match &mut state.outlet {
            Some(outlet) => {
                let id = outlet.reply_id(undo).map(|id| Json::build(|out| out.value(id)));
                let last = outlet.last_event().and_then(|event| event.get("response"));
                (id, last.filter(|reply| link.has_output(*reply)).map(|reply| reply.json().bytes().clone()))
            }
            None => (None, undo.is_verbatim().then(|| body.clone())),
        };
        let reply = relayed.unwrap_or_else(|| {
            // A stream has made its own notes.
            let (mut out, mut unheard) = (Writer::for_size(body.len()), Notes::default());
            let notes = if state.outlet.is_some() { &mut unheard } else { state.reply_notes() };
            self.call.protocol.codec().encode_reply(&undo.shown, &self.context, &mut out, notes);
            out.into_bytes()
        });
        link.corrected(Document::parse(reply)?, id)
    }
}
