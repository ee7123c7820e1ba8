//! The exchange's part in reasoning state: sealing it, keeping it, and doing without it.

use std::sync::Arc;

use interlingua_core::adapt::Undo;
use interlingua_core::failure::Failure;
use interlingua_core::notes::{Note, NoteKind};
use interlingua_core::state::{self, Origin, Seal, Stamp};

use super::{Exchange, Finished};
use crate::Call;
use crate::routing::{Prepared, Target};

/// What the commit needs to know of an attempt, whose request is let go once content has gone out.
pub(super) struct Issued {
    origin: Origin,
    wants_text: bool,
}

impl Exchange {
    /// Seals the reply to `prepared` where the client cannot have it as it is. `None` where its state is of no
    /// use later: it is bound to the turns of a correction, which the client has not seen.
    pub(super) fn seal(&self, prepared: &Prepared, is_corrected: bool, undo: &mut Undo) -> Option<Issued> {
        let target = &prepared.target;
        let capabilities = target.capabilities.when(self.speaks != Some(target.protocol));
        let origin = Origin::of(target.facts(), &prepared.request, &prepared.guarantees);
        let unsigns = is_corrected && capabilities.state.bound_to_prefix;
        // A conversation holds its own state, so there is nothing to commit.
        let Some(client) = self.speaks else {
            undo.stamp(Stamp { origin, unsigns });
            return None;
        };
        if unsigns {
            undo.seal(Seal::new(client, origin).unsigned());
            return None;
        }
        if target.protocol != client {
            undo.seal(Seal::new(client, origin.clone()));
        }
        Some(Issued { origin, wants_text: capabilities.reasoning_field.is_some() })
    }

    /// Commits what the client may drop. The answer is still good without that, so a failure is a note.
    pub(super) async fn keep_state(&self, finished: &mut Finished) {
        let Some(Issued { origin, wants_text }) = finished.issued.take() else { return };
        let rows =
            state::to_keep(finished.undo.unsealed(), &origin, self.call.protocol, self.history, wants_text);
        if let Err(error) = self.client.memory.keep(self.call.scope(), rows).await {
            tracing::error!(%error, "reasoning state cannot be written to the store");
            let message = "the store could not keep this reply's reasoning state; see the gateway's log";
            self.progress.lock().reply_notes().on_reply(NoteKind::Dropped, "state_not_kept", "", message);
        }
    }

    /// The attempt that leaves all state out, if `failure` rejects some and that has not been tried.
    pub(super) fn recover(
        &self,
        call: &Call,
        target: &Target,
        failure: Failure,
    ) -> Result<Prepared, Failure> {
        let capabilities = target.capabilities.after_rejection(&failure);
        let Some(capabilities) = capabilities.filter(|_| !self.progress.has_content()) else {
            return Err(failure);
        };
        let mut again =
            Prepared::new(call, Target { capabilities: Arc::new(capabilities), ..target.clone() });
        let loss = call.loss.unwrap_or(self.config.loss);
        let notes = &mut self.progress.lock().summary.notes;
        if again.notes == *notes || again.notes.iter().any(|note| note.refuses(loss)) {
            return Err(failure);
        }
        *notes = std::mem::take(&mut again.notes);
        notes.push(Note {
            code: "state_rejected".into(),
            kind: NoteKind::Changed,
            path: String::new(),
            message: format!(
                "{target} rejected the reasoning state of earlier turns, and was asked without it"
            ),
        });
        Ok(again)
    }
}
