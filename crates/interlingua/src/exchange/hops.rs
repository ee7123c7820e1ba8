//! Gets one finished, valid answer from a target, which can take several calls that the client does not see.

use interlingua_core::adapt::{Guarantees, MintCallIds, Undo, Violation};
use interlingua_core::failure::{ErrorClass, Failure};
use interlingua_core::json::At;
use interlingua_core::model::{Reason, Reply, Request, Role, Turn};
use interlingua_core::notes::NoteKind;
use interlingua_core::state;

use super::{Exchange, Finished};
use crate::Call;
use crate::routing::Prepared;

/// How often a paused or cut answer is carried on before the client is told that it is unfinished.
const MAX_CONTINUATIONS: usize = 16;
/// How often a model is asked again for an answer that breaks a guarantee.
const MAX_CORRECTIONS: usize = 2;

impl Exchange {
    pub(super) async fn converse(&mut self, mut prepared: Box<Prepared>) -> Result<Finished, Failure> {
        self.progress.begin(Some(&prepared.target), std::mem::take(&mut prepared.notes));
        let mut corrected: Option<Box<Call>> = None;
        let mut corrections = 0;
        loop {
            let mut finished = match self.carry_on(&mut prepared, corrections > 0).await {
                Ok(finished) => finished,
                Err(failure) => {
                    *prepared =
                        self.recover(corrected.as_deref().unwrap_or(&self.call), &prepared.target, failure)?;
                    continue;
                }
            };
            let Some(violation) = violation(&prepared.guarantees, &finished.undo.shown).await? else {
                return Ok(finished);
            };
            if !violation.curable || corrections == MAX_CORRECTIONS {
                let message = format!("{} did not keep the output contract: {violation}", prepared.target);
                let class =
                    if violation.curable { ErrorClass::ServerError } else { ErrorClass::InvalidRequest };
                return Err(Failure::new(class, message).with_code("invalid_output"));
            }
            corrections += 1;
            let message = format!("the model was asked again, because {violation}");
            self.progress.lock().reply_notes().on_reply(NoteKind::Changed, "asked_again", "", message);
            let call = corrected.get_or_insert_with(|| self.call.clone().into());
            finished.undo.shown.blocks = finished.undo.unsealed().to_vec();
            violation.correction(&mut call.request, &finished.undo.shown);
            state::open(&mut call.request);
            *prepared = Prepared::new(call, prepared.target.clone());
        }
    }

    /// Calls the target until its answer is finished.
    async fn carry_on(&mut self, prepared: &mut Prepared, is_corrected: bool) -> Result<Finished, Failure> {
        let translates = self.speaks != Some(prepared.target.protocol);
        let mut stages = std::mem::take(&mut prepared.stages);
        if translates {
            stages.push(Box::new(MintCallIds::all(&self.context.id)));
        }
        let mut undo = Undo::new(prepared.target.protocol, self.speaks, stages);
        let issued = self.seal(prepared, is_corrected, &mut undo);
        if let Some(outlet) = &mut self.progress.lock().outlet {
            outlet.begin(&mut undo, !prepared.guarantees.is_empty());
        }
        let asked = prepared.request.turns.len();
        let (mut usage, mut hops) = (None, 0);
        loop {
            let body = self.attempt_linked(prepared, &mut undo).await?;
            usage = [usage, undo.raw.usage].into_iter().flatten().reduce(|so_far, hop| so_far + hop);
            // A client of the same protocol carries the answer on by itself.
            if !translates
                || hops == MAX_CONTINUATIONS
                || !resume(&mut prepared.request, asked, &undo.shown, &undo.raw)
            {
                undo.shown.usage = usage;
                undo.verdict(self.progress.lock().reply_notes())?;
                return Ok(Finished { undo, body, issued });
            }
            hops += 1;
            let message = "the vendor paused its answer, and was asked to carry on";
            self.progress.lock().reply_notes().on_reply(NoteKind::Changed, "carried_on", "", message);
            prepared.encode_again();
        }
    }
}

/// Compiling and running a client's schema can take long, so other requests do not wait for it.
async fn violation(guarantees: &Guarantees, reply: &Reply) -> Result<Option<Violation>, Failure> {
    if guarantees.is_empty() {
        return Ok(None);
    }
    let (guarantees, reply) = (guarantees.clone(), reply.clone());
    let checked = tokio::task::spawn_blocking(move || guarantees.check(&reply).err()).await;
    checked
        .map_err(|error| Failure::new(ErrorClass::ServerError, error.to_string()).with_code("check_failed"))
}

/// Turns a request of `asked` turns into the one that carries its answer on, if that is unfinished.
fn resume(request: &mut Request, asked: usize, shown: &Reply, raw: &Reply) -> bool {
    match &shown.ending.reason {
        _ if request.turns.is_empty() => return false,
        Reason::Paused => {
            request.turns.truncate(asked);
            request.turns.push(Turn::new(Role::Assistant, raw.blocks.clone(), At::default()).into());
        }
        Reason::Continuation(token) => request.settings.edit().continuation = Some(token.clone().into()),
        _ => return false,
    }
    true
}
