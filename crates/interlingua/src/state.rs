//! Gives a request back the reasoning state that its client dropped, and tells whose the rest is.

mod recent;
mod table;

use std::sync::{Arc, Mutex};

use interlingua_core::model::Request;
use interlingua_core::state::{self, Gap, Hidden, Said, Trail};
use jiff::Timestamp;

use self::recent::Recent;
use self::table::Found;
use crate::store::{Store, StoreError, lock};

/// The reasoning state in a store. Every turn of a conversation asks for all of its earlier ones, so
/// recent answers are at hand in memory.
#[derive(Clone)]
pub(crate) struct Memory {
    store: Store,
    recent: Arc<Mutex<Recent>>,
}

impl Memory {
    pub fn new(store: Store) -> Self {
        store.retain(table::RETENTION);
        Self { store, recent: Arc::default() }
    }

    /// Restores what can be, and gives the request's [`Trail::history`].
    pub fn restore(&self, owner: &str, request: &mut Request) -> u64 {
        state::open(request);
        let bare: Vec<_> = state::bare(request).into_iter().map(|key| Some((key, 0))).collect();
        if !bare.is_empty() {
            state::label(request, self.find(owner, &bare).iter().map(Option::as_deref));
        }
        let Trail { gaps, history } = Trail::of(request);
        if !gaps.is_empty() {
            let found = self.find_answers(owner, request, &gaps);
            Gap::fill(request, gaps.iter().zip(&found).filter_map(|(gap, one)| Some((gap, one.as_deref()?))));
        }
        history
    }

    /// Looks by id, and then by history, since a client may have made the id up.
    fn find_answers(&self, owner: &str, request: &Request, gaps: &[Gap]) -> Vec<Option<Arc<Hidden>>> {
        let known: Vec<_> = {
            let recent = lock(&self.recent);
            gaps.iter().map(|gap| recent.said(owner, gap.written)).collect()
        };
        let read = |gap: &Gap| {
            let said = gap.said(request);
            lock(&self.recent).add_said(owner, gap.written, said);
            said
        };
        let said: Vec<Said> =
            gaps.iter().zip(known).map(|(gap, said)| said.unwrap_or_else(|| read(gap))).collect();
        let by_id: Vec<_> =
            gaps.iter().zip(&said).map(|(gap, said)| Some((said.by_id?, gap.history))).collect();
        let found = self.find(owner, &by_id);
        let by_history: Vec<_> = (gaps.iter().zip(&said).zip(&found))
            .map(|((gap, said), found)| found.is_none().then(|| (said.by_history(gap.history), gap.history)))
            .collect();
        found.into_iter().zip(self.find(owner, &by_history)).map(|(one, other)| one.or(other)).collect()
    }

    /// The record of each key and history. What the store cannot give is gone, and the request goes on.
    fn find(&self, owner: &str, wanted: &[Option<(u64, u64)>]) -> Vec<Option<Arc<Hidden>>> {
        let mut records = vec![None; wanted.len()];
        let mut unknown = Vec::new();
        let mut recent = lock(&self.recent);
        recent.age();
        for (index, (key, history)) in
            wanted.iter().enumerate().filter_map(|(index, one)| Some((index, (*one)?)))
        {
            match recent.record(owner, key) {
                Some(record) => records[index] = record.clone(),
                None => unknown.push((index, key, history)),
            }
        }
        drop(recent);
        if unknown.is_empty() {
            return records;
        }
        let now = Timestamp::now().as_second();
        let read = self.store.read(|connection| {
            unknown
                .iter()
                .map(|&(_, key, history)| table::find(connection, owner, key, history, now))
                .collect()
        });
        let found: Vec<Found> = read
            .inspect_err(|error| tracing::error!(%error, "reasoning state cannot be read from the store"))
            .unwrap_or_default();
        let mut ageing = Vec::new();
        for ((index, key, _), Found { record, is_alone, ageing: row }) in unknown.into_iter().zip(found) {
            let size = record.as_ref().map_or(0, Vec::len);
            records[index] = record.and_then(|bytes| Hidden::from_bytes(bytes.into()).ok()).map(Arc::new);
            ageing.extend(row);
            if is_alone {
                lock(&self.recent).add_record(owner, key, records[index].clone(), size);
            }
        }
        if !ageing.is_empty() {
            drop(self.store.write(move |connection| table::renew(connection, &ageing, now)));
        }
        records
    }

    /// Commits what [`state::to_keep`] gave.
    pub async fn keep(&self, owner: &str, rows: Vec<(u64, u64, Hidden)>) -> Result<(), StoreError> {
        if rows.is_empty() {
            return Ok(());
        }
        let keys: Vec<_> = rows.iter().map(|(key, ..)| *key).collect();
        let rows: Vec<_> =
            rows.into_iter().map(|(key, history, hidden)| (key, history, hidden.to_bytes())).collect();
        let (name, now) = (owner.to_owned(), Timestamp::now().as_second());
        let committed = self.store.write(move |connection| {
            rows.iter().try_for_each(|(key, history, record)| {
                table::add(connection, &name, *key, *history, record, now)
            })
        });
        committed.await?;
        lock(&self.recent).forget(owner, &keys);
        Ok(())
    }
}
