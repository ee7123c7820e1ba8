//! Conversations that a client continues by id, kept here so that any upstream can take the next turn.
//!
//! Everything is stored in the client's own wire form, as the client saw it. A request that continues a
//! conversation is therefore just the request that a client without storage would have sent.

mod compact;
mod form;
mod items;
mod link;
mod table;
mod upstream;

use bytes::Bytes;
use interlingua_core::Protocol;
use interlingua_core::failure::{ErrorClass, Failure};
use interlingua_core::json::Json;

use self::form::Form;
pub(crate) use self::form::is_unfinished;
pub(crate) use self::link::{Link, is_stored, restore};
pub(crate) use self::table::RETENTION;
use self::table::{Owner, Stored};
pub(crate) use self::upstream::{Upstream, is_gone};
use crate::Client;
use crate::keys::Key;
use crate::store::Store;

/// The stored replies of one key in one protocol. Another key's are as unknown as ones that never existed.
pub struct Conversations<'a> {
    store: &'a Store,
    form: &'static Form,
    owner: Owner,
}

impl Client {
    /// What `key` has stored through `protocol`. It must be Responses or Interactions.
    pub fn conversations(&self, protocol: Protocol, key: Option<&Key>) -> Result<Conversations<'_>, Failure> {
        let owner = Owner::new(key.map_or("", Key::scope), protocol);
        let stateless =
            || Failure::new(ErrorClass::InvalidRequest, format!("`{protocol}` stores no replies"));
        Ok(Conversations { store: self.store(), form: Form::of(protocol).ok_or_else(stateless)?, owner })
    }
}

impl Conversations<'_> {
    /// The reply as its client got it. `with_input` puts the request's own input ahead of the output.
    pub fn reply(&self, id: &str, with_input: bool) -> Result<Bytes, Failure> {
        let stored = self.find(id, with_input)?;
        let reply = stored.reply()?;
        let root = reply.root();
        if !with_input {
            return Ok(root.json().bytes().clone());
        }
        let input = stored.input()?;
        let earlier = input.root().children().count().saturating_sub(stored.given);
        let items = input.root().children().skip(earlier).chain(self.form.output(root));
        let items = Json::build(|out| out.array(|out| items.for_each(|item| out.value(item.json()))));
        Ok(root.with_members(&[(self.form.output, items)]).bytes().clone())
    }

    /// Every item that the reply answered, from the conversation's first on, each with its id.
    pub fn input_items(&self, id: &str) -> Result<Vec<(String, Json)>, Failure> {
        Ok(items::listed(id, self.find(id, true)?.input()?.root()))
    }

    /// Deletes a reply, and whatever of its conversation no other reply needs.
    pub async fn delete(&self, id: &str) -> Result<(), Failure> {
        let name = self.owner.name(id);
        let was_there = self.store.write(move |connection| table::delete(connection, name)).await?;
        if was_there { Ok(()) } else { Err(self.form.not_found(id)) }
    }

    fn find(&self, id: &str, with_input: bool) -> Result<Stored, Failure> {
        let found = self.store.read(|connection| table::find(connection, self.owner.name(id), with_input))?;
        found.ok_or_else(|| self.form.not_found(id))
    }
}
