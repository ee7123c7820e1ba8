//! Single items of stored Responses conversations, by their ids.

use std::collections::HashMap;

use interlingua_core::failure::Failure;
use interlingua_core::json::{Document, Json, Node};

use super::form::{Form, not_found, says, write_text};
use super::table::{self, Owner};
use crate::store::Store;

const REPLY_PREFIX: &str = "resp_";
/// Stands before the item's number in an id that was made here. The codec keeps such ids from vendors.
const MINTED: &str = "_il";
/// Ends the reply's part of the id of an input item.
const INPUT: &str = "_input";

pub(super) fn id_of(item: Node<'_>) -> Option<String> {
    Some(item.get("id")?.str().ok()?.into_owned())
}

/// A reference may leave its type out.
pub(super) fn is_reference(item: Node<'_>) -> bool {
    says(item, "type", "item_reference")
        || ["type", "role", "content"].iter().all(|name| item.get(name).is_none()) && item.get("id").is_some()
}

/// The reply that an id made here names, and whether the item is in its input.
pub(super) fn holder(id: &str) -> Option<(String, bool)> {
    let (reply, _number) = id.split_once('_')?.1.rsplit_once(MINTED)?;
    let (reply, is_input) = reply.strip_suffix(INPUT).map_or((reply, false), |reply| (reply, true));
    Some(([REPLY_PREFIX, reply].concat(), is_input))
}

/// A reply's input as the vendor lists it: every item has an id and a type, and contents are lists.
pub(super) fn listed(reply: &str, input: Node<'_>) -> Vec<(String, Json)> {
    let reply = reply.strip_prefix(REPLY_PREFIX).unwrap_or(reply);
    let string = |text: &str| Json::build(|out| out.value(text));
    let list = |(number, item): (usize, Node<'_>)| {
        let is_message = item.get("type").is_none() || says(item, "type", "message");
        let prefix = if is_message { "msg" } else { "item" };
        let id = id_of(item).unwrap_or_else(|| format!("{prefix}_{reply}{INPUT}{MINTED}{number}"));
        let mut members = vec![("id", string(&id))];
        members.extend(is_message.then(|| ("type", string("message"))));
        if (is_message || item.get("call_id").is_some()) && item.get("status").is_none() {
            members.push(("status", string("completed")));
        }
        if let Some(text) = item.get("content").filter(|content| content.is_string()) {
            members.push(("content", Json::build(|out| out.array(|out| write_part(item, text, out)))));
        }
        (id, item.with_members(&members))
    };
    input.children().enumerate().map(list).collect()
}

fn write_part(message: Node<'_>, text: Node<'_>, out: &mut interlingua_core::json::Writer) {
    if !says(message, "role", "assistant") {
        return write_text("input_text", text, out);
    }
    out.object(|out| {
        out.tag("type", "output_text");
        out.field("text", text.json());
        out.member("annotations").array(|_| {});
    });
}

/// Finds the items that one request refers to, and reads each reply once for it.
pub(super) struct References<'a> {
    store: &'a Store,
    form: &'a Form,
    owner: Owner,
    found: HashMap<String, Json>,
}

impl<'a> References<'a> {
    pub fn new(store: &'a Store, form: &'a Form, owner: Owner) -> Self {
        Self { store, form, owner, found: HashMap::new() }
    }

    pub fn resolve(&mut self, reference: Node<'_>) -> Result<Json, Failure> {
        let id = id_of(reference).unwrap_or_default();
        if !self.found.contains_key(&id) {
            self.read_holder(&id)?;
        }
        let missing = || Failure { path: Some(reference.path()), ..not_found("item", &id) };
        self.found.get(&id).cloned().ok_or_else(missing)
    }

    fn read_holder(&mut self, id: &str) -> Result<(), Failure> {
        let mut body =
            self.store.read(|store| table::find_holder(store, self.owner.name(id)))?.map(Into::into);
        if let Some((reply, is_input)) = holder(id).filter(|_| body.is_none())
            && let Some(stored) =
                self.store.read(|store| table::find(store, self.owner.name(&reply), is_input))?
        {
            self.found.extend(listed(&reply, stored.input()?.root()));
            body = Some(stored.body);
        }
        if let Some(body) = body.map(Document::parse).transpose()? {
            self.found
                .extend(self.form.output(body.root()).filter_map(|item| Some((id_of(item)?, item.json()))));
        }
        Ok(())
    }
}
