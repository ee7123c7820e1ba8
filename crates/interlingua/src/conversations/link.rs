//! One request's part in a stored conversation: its history goes in before, and its reply is stored after.

use std::sync::Arc;

use bytes::Bytes;
use interlingua_core::failure::{ErrorClass, Failure};
use interlingua_core::json::{Document, Json, Node, Source};
use interlingua_core::model::{Kept, Request, Role, Turn, Weight};

use super::Upstream;
use super::form::{Form, is_unfinished, says};
use super::items::{self, References};
use super::table::{self, Digest, New, Owner, Text};
use crate::store::{Commit, Store};
use crate::{Call, Client};

const INPUT: &str = "input";

/// The settings that a vendor repeats in every reply, and the size from which they are stored only once.
const REPEATED: [&str; 3] = ["instructions", "tools", "text"];
const SHARED_FROM: usize = 512;

/// What the commit needs of a request, which is itself released earlier.
pub(crate) struct Link {
    form: &'static Form,
    owner: Owner,
    previous: Option<Json>,
    /// `None` if the client wants nothing stored.
    input: Option<Text>,
    given: usize,
    /// Where a vendor holds all but this request's own input.
    pub upstream: Option<Upstream>,
    /// Where a vendor holds the conversation with this request's reply.
    pub answered: Option<Upstream>,
}

/// A conversation in the making.
struct Input {
    items: Vec<u8>,
    /// The length and digest of the start that is stored already.
    stored: Option<(usize, Digest)>,
    /// Where each item after that ends.
    ends: Vec<usize>,
    limit: usize,
}

/// Whether the client wants this exchange stored. A vendor's `conversation` holds turns that we never saw.
pub(crate) fn is_stored(call: &Call) -> bool {
    let settings = &call.request.settings;
    call.protocol.stores_by_default()
        && settings.store.as_ref().is_none_or(|store| store.value)
        && !names_conversation(&call.request)
}

fn names_conversation(request: &Request) -> bool {
    request.settings.extras.get("", "conversation").is_some_and(|extra| extra.weight == Weight::Held)
}

/// Puts the stored turns and items that a request names into it, for a request that is not stored itself.
pub(crate) fn restore(client: &Client, call: &mut Call) -> Result<(), Failure> {
    Link::start(client, call, false).map(drop)
}

impl Link {
    /// Puts the stored turns and items that a request names into it. `None` if storage has no part in it.
    pub fn open(client: &Client, call: &mut Call) -> Result<Option<Box<Self>>, Failure> {
        Self::start(client, call, is_stored(call))
    }

    fn start(client: &Client, call: &mut Call, stores: bool) -> Result<Option<Box<Self>>, Failure> {
        let document = call.request.document.clone().filter(|_| call.request.protocol == Some(call.protocol));
        let Some((form, document)) = Form::of(call.protocol).zip(document) else { return Ok(None) };
        let given = given(form, document.root().get(INPUT));
        let is_reference = |item| form.has_references && items::is_reference(item);
        let refers = given.iter().any(|(node, _)| is_reference(*node));
        let previous = call.request.settings.previous.clone();
        if !stores && !refers && previous.is_none() {
            return Ok(None);
        }
        let (store, owner) = (client.store(), Owner::new(call.scope(), call.protocol));
        let mut input =
            Input { items: Vec::new(), stored: None, ends: Vec::new(), limit: client.config().max_body };
        let (mut upstream, mut vendor_resumes) = (None, false);
        if let Some(previous) = &previous {
            if names_conversation(&call.request) {
                let message = format!("{} and conversation exclude each other; send one", form.previous);
                return Err(Failure::new(ErrorClass::InvalidRequest, message));
            }
            let id = previous.value.to_str();
            let parent = store.read(|connection| table::find(connection, owner.name(&id), true))?;
            let parent = parent.ok_or_else(|| form.previous_not_found(&id))?;
            let reply = Document::parse(parent.body)?;
            // A compaction stands for everything before it.
            if !form.output(reply.root()).last().is_some_and(|item| says(item, "type", "compaction")) {
                input.stored = parent.input_digest.map(|digest| (parent.input.len(), digest));
                input.items = parent.input;
                upstream = parent.upstream.and_then(Upstream::decode);
            }
            form.output(reply.root()).try_for_each(|item| input.push(item.bytes()))?;
            vendor_resumes = given.is_empty() && is_unfinished(reply.root());
        }
        input.items.reserve(document.root().get(INPUT).map_or(0, |input| input.bytes().len() + 80));
        let mut references = References::new(store, form, owner);
        let mut sources = Vec::with_capacity(given.len());
        for (node, wrapped) in &given {
            let other = if is_reference(*node) { Some(references.resolve(*node)?) } else { wrapped.clone() };
            input.push(other.as_ref().map_or(node.bytes(), |other| other.bytes()))?;
            sources.push(if other.is_some() { Source::Named(node.at()) } else { Source::Copied(node.at()) });
        }
        let request = &mut call.request;
        if (refers || previous.is_some()) && !vendor_resumes {
            let earlier = previous.as_ref().map(|previous| previous.at).unwrap_or_default();
            let whole =
                document.splice(INPUT, &input.items, earlier, sources).map_err(Failure::invalid_request)?;
            let turns =
                call.protocol.codec().decode_request(whole.root()).map_err(Failure::invalid_request)?.turns;
            request.turns.splice(..given.len().min(request.turns.len()), turns);
            request.document = Some(Arc::new(whole));
            if previous.is_some() {
                request.settings.edit().previous = None;
            }
        }
        Ok(Some(Box::new(Self {
            form,
            owner,
            previous: previous.map(|previous| Json::build(|out| out.value(&previous.value))),
            upstream: upstream.filter(|_| !has_answer(request, given.len())),
            answered: None,
            input: stores.then(|| input.into_text(owner, &request.turns)),
            given: given.len(),
        })))
    }

    /// The member of a request that names the reply to continue.
    pub fn field(&self) -> &'static str {
        self.form.previous
    }

    pub fn stores(&self) -> bool {
        self.input.is_some()
    }

    /// Whether a reply object has its items. Some servers leave them out of a stream's last event.
    pub fn has_output(&self, reply: Node<'_>) -> bool {
        self.form.output(reply).next().is_some()
    }

    /// A reply with the id that the client was given, and the id that the client continued.
    pub fn corrected(&self, reply: Document, id: Option<Json>) -> Result<Document, Failure> {
        let members = [("id", id), (self.form.previous, self.previous.clone())].into_iter();
        let is_wrong =
            |name, right: &Json| reply.root().get(name).is_none_or(|old| old.bytes() != right.bytes());
        let wrong: Vec<_> = members
            .filter_map(|(name, right)| Some((name, right.filter(|right| is_wrong(name, right))?)))
            .collect();
        Ok(if wrong.is_empty() { reply } else { reply.root().with_members(&wrong).document()? })
    }

    /// Queues the reply for the store, if the client wants that.
    pub fn commit(self, store: &Store, reply: Node<'_>) -> Option<Commit<()>> {
        let (id, input) = (items::id_of(reply)?, self.input?);
        let names_reply = |item: &str| items::holder(item).is_some_and(|(holder, _)| holder == id);
        let items = self.form.output(reply).filter(|_| self.form.has_references).filter_map(items::id_of);
        let (body, settings) = apart(reply);
        let new = New {
            name: self.owner.name(&id),
            lifetime: self.form.lifetime,
            input,
            given: self.given,
            settings: settings.map(|settings| self.owner.alone(settings)).unwrap_or_default(),
            upstream: self.answered.as_ref().map(Upstream::encode),
            body,
            items: items.filter(|item| !names_reply(item)).map(|item| self.owner.name(&item)).collect(),
        };
        Some(store.write(move |connection| table::insert(connection, &new)))
    }
}

impl Input {
    fn push(&mut self, item: &[u8]) -> Result<(), Failure> {
        if self.items.len() + item.len() > self.limit {
            let message = format!(
                "with its stored part the conversation is larger than {} MiB; start another, or raise `max_body_mb`",
                self.limit >> 20
            );
            return Err(Failure::new(ErrorClass::TooLarge, message));
        }
        table::append(&mut self.items, item);
        self.ends.push(self.items.len());
        Ok(())
    }

    /// Digests the items round by round. An earlier request's input ended where one of the model's answers starts.
    fn into_text(self, owner: Owner, turns: &[Kept<Turn>]) -> Text {
        let turns = &turns[turns.len().saturating_sub(self.ends.len())..];
        let answers = |index: usize| turns.get(index).is_some_and(|turn| turn.role == Role::Assistant);
        let mut ends = Vec::from_iter(self.stored);
        for (index, &end) in self.ends.iter().enumerate() {
            if index + 1 == self.ends.len() || !answers(index) && answers(index + 1) {
                let (start, before) =
                    ends.last().map_or((0, owner.start()), |(end, digest)| (end + 1, *digest));
                ends.push((end, table::after(&before, &self.items[start..end])));
            }
        }
        Text { items: self.items.into(), ends }
    }
}

/// The request's own items, each with the item that stands for it if it is none itself.
fn given<'a>(form: &Form, input: Option<Node<'a>>) -> Vec<(Node<'a>, Option<Json>)> {
    match input.map(|input| (input, (form.wrap)(input))) {
        Some((input, None)) if input.is_array() => input.children().map(|item| (item, None)).collect(),
        whole => whole.into_iter().collect(),
    }
}

/// Whether the model speaks in the last `count` turns.
fn has_answer(request: &Request, count: usize) -> bool {
    request.turns.iter().rev().take(count).any(|turn| turn.role == Role::Assistant)
}

/// A reply without the long settings that it repeats, and those as one object.
fn apart(reply: Node<'_>) -> (Bytes, Option<Bytes>) {
    let long =
        |name| Some((name, reply.get(name).filter(|value| value.bytes().len() >= SHARED_FROM)?.json()));
    let long: Vec<_> = REPEATED.into_iter().filter_map(long).collect();
    if long.is_empty() {
        return (reply.json().bytes().clone(), None);
    }
    let settings =
        Json::build(|out| out.object(|out| long.iter().for_each(|(name, value)| out.field(name, value))));
    let blanks: Vec<_> = long.iter().map(|(name, _)| (*name, Json::EMPTY_OBJECT)).collect();
    (reply.with_members(&blanks).bytes().clone(), Some(settings.bytes().clone()))
}
