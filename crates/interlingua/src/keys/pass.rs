//! One request under a key, from its admission to the settlement of its last attempt.

use std::sync::Arc;
use std::time::Duration;

use interlingua_core::estimate::Estimate;
use interlingua_core::failure::{ErrorClass, Failure};
use interlingua_core::json::Text;
use interlingua_core::model::Request;
use interlingua_core::notes::{Note, NoteKind};
use interlingua_core::pricing::{Cost, Item, Unknown};
use jiff::Timestamp;

use super::Key;
use super::budget::{self, Settlement};
use super::quote::{Quote, Standing};
use crate::Config;
use crate::ledger::Row;
use crate::routing::Prepared;
use crate::store::Store;

/// How long after a request's deadline its hold is taken for that of a dead process.
const GRACE: Duration = Duration::from_secs(900);

pub(crate) struct Pass {
    key: Arc<Key>,
    store: Store,
    /// The client set no output limit.
    open_ended: bool,
    /// The tokens that count against the rate until the true number is known.
    guessed: u64,
    /// Releases the hold of the attempt under way, if nothing comes to be sent.
    release: Option<Settlement>,
    /// That of the latest hold.
    quote: Option<Box<Quote>>,
}

impl Pass {
    /// Checks the request's models and the key's rates.
    pub fn admit(key: Arc<Key>, config: &Config, store: &Store, request: &Request) -> Result<Self, Failure> {
        key.check_models(config, request)?;
        let guessed = key.limits.tokens_per_minute.map_or(0, |_| Estimate::of(request).tokens());
        key.take_rate(guessed)?;
        let open_ended = request.settings.max_output_tokens.is_none();
        Ok(Self { key, store: store.clone(), open_ended, guessed, release: None, quote: None })
    }

    /// Blocks a request that names what a vendor holds for someone else. Give it the restored request, since an
    /// envelope is the caller's input like any other.
    pub fn check_held(&self, request: &Request, notes: &mut Vec<Note>) -> Result<(), Failure> {
        let Some(note) = self.key.check_held(&self.store, request)?.into_list().pop() else { return Ok(()) };
        let failure = Failure::new(ErrorClass::InvalidRequest, note.to_string()).with_code(note.code.clone());
        let failure = Failure { path: Some(note.path.clone()), ..failure };
        notes.push(note);
        Err(failure)
    }

    pub fn has_budget(&self) -> bool {
        self.key.limits.budget.is_some()
    }

    /// Reserves the most that an attempt can cost, and sets its output limit if the client set none.
    /// `row` is its row in the ledger as it would be if nothing more were heard of it.
    pub async fn reserve(
        &mut self,
        config: &Config,
        prepared: &mut Prepared,
        row: Row,
    ) -> Result<Option<Note>, Failure> {
        let Some(budget) = self.key.limits.budget else { return Ok(None) };
        let (key, quote) = (self.key.clone(), Quote::new(config, prepared, self.open_ended, row.started)?);
        let expires = row.started.checked_add(config.timeouts.total + GRACE).unwrap_or(Timestamp::MAX);
        // The write goes ahead even if the request is dropped while it waits.
        self.release = Some(Settlement::of(&row));
        self.quote = Some(Box::new(quote.clone()));
        let granted = self.store.write(move |connection| {
            let spent = budget::spent(connection, &key.scope, &budget.per.at(row.started))?;
            let (held, holds) = budget::held(connection, &key.scope)?;
            let granted = quote.grant(&key.name, Standing { budget, spent, held, holds });
            if let Ok(limit) = granted {
                budget::hold(connection, &Row { bill: quote.worst(limit), ..row }, expires)?;
            }
            Ok(granted)
        });
        let limit = granted.await.map_err(Failure::from).flatten().inspect_err(|_| self.release = None)?;
        if prepared.request.settings.max_output_tokens.as_ref().is_some_and(|sent| sent.value == limit) {
            return Ok(None);
        }
        prepared.request.settings.edit().max_output_tokens = Some(limit.into());
        prepared.encode_again();
        let message = format!("the request has no output limit and its key has a budget; sent {limit}");
        Ok(Some(Note {
            code: "limit_from_budget".into(),
            kind: NoteKind::Changed,
            path: String::new(),
            message,
        }))
    }

    /// Counts what an attempt used, once the ledger has its row.
    pub fn settle(&mut self, row: &Row) {
        self.key.count_tokens(row.usage.total(), std::mem::take(&mut self.guessed));
        if self.release.take_if(|hold| hold.number == row.number).is_some() {
            // A price often leaves out its cache rates. The whole hold would then be charged for every cached turn.
            let quote = self.quote.as_ref().filter(|_| lacks_only_cache_rates(&row.bill));
            self.apply(Settlement::of(row).counted_as(quote.and_then(|quote| quote.for_usage(&row.usage))));
        }
    }

    /// The key's next hold is queued behind this. If the write fails, the hold is settled when it expires.
    fn apply(&self, settlement: Settlement) {
        drop(self.store.write(move |connection| settlement.apply(connection)));
    }

    /// Stores the ids that were issued, before the client can send one back.
    pub async fn keep_issued(&self, ids: Vec<Text>) {
        // Without them a later request is refused with the reason, which is no cause to lose a paid answer.
        if !ids.is_empty()
            && let Err(error) = self.key.keep_issued(&self.store, ids).await
        {
            tracing::error!(%error, "the ids that a vendor issued to a key cannot be stored");
        }
    }
}

fn lacks_only_cache_rates(bill: &Cost) -> bool {
    let is_other = |item| matches!(item, Item::OutputAudio | Item::OutputImage | Item::Compaction);
    bill.unknown == Some(Unknown::Rate)
        && !bill.lines.iter().any(|line| line.usd.is_none() && is_other(line.item))
}

impl Drop for Pass {
    fn drop(&mut self) {
        self.key.count_tokens(0, self.guessed);
        self.release.take().into_iter().for_each(|unsent| self.apply(unsent));
    }
}
