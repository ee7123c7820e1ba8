//! What a node remembers of the wire: its place, its bytes and the fields that the model has no name for.

use std::ops::Deref;

use serde::{Deserialize, Serialize};

use crate::Protocol;
use crate::json::{At, Fields, Invalid, Json, Node, Text, ToJson, Writer};

/// A value with its place in the client's request.
#[derive(Clone, Debug, PartialEq)]
pub struct Located<T> {
    pub value: T,
    pub at: At,
}

impl<T> Located<T> {
    pub fn new(value: T, at: At) -> Self {
        Self { value, at }
    }

    /// Takes the member `name` of an object, if it is there, and reads it.
    pub fn take<'a>(
        fields: &mut Fields<'a>,
        name: &str,
        read: impl FnOnce(Node<'a>) -> Result<T, Invalid>,
    ) -> Result<Option<Self>, Invalid> {
        fields.read(name, |node| Ok(Self::new(read(node)?, node.at())))
    }

    /// Takes a string member only if `parse` knows its value. Every enum is open, so an unknown value stays
    /// unread and travels with the extras.
    pub fn take_known(
        fields: &mut Fields<'_>,
        name: &str,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Option<Self> {
        let node = fields.node().get(name)?;
        let value = parse(&node.str().ok()?)?;
        fields.take(name);
        Some(Self::new(value, node.at()))
    }
}

/// A value that the client did not write.
impl<T> From<T> for Located<T> {
    fn from(value: T) -> Self {
        Self::new(value, At::default())
    }
}

impl<T: ToJson> ToJson for Located<T> {
    fn write(&self, out: &mut Writer) {
        self.value.write(out);
    }
}

/// A value with the JSON that it was decoded from, so that it leaves on its own protocol exactly as it
/// came. The only way to change it is [`edit`](Self::edit), which forgets that JSON.
#[derive(Clone, Debug)]
pub struct Kept<T, S = Json> {
    value: T,
    source: Option<(Protocol, S)>,
}

impl<T, S> Kept<T, S> {
    pub fn new(value: T, protocol: Protocol, source: S) -> Self {
        Self { value, source: Some((protocol, source)) }
    }

    /// The JSON that `protocol` can send unchanged.
    pub fn source(&self, protocol: Protocol) -> Option<&S> {
        self.source.as_ref().filter(|(origin, _)| *origin == protocol).map(|(_, source)| source)
    }

    pub fn edit(&mut self) -> &mut T {
        self.source = None;
        &mut self.value
    }

    /// For facts that are not on the wire, such as an issuer, so that the JSON stays true.
    pub(crate) fn annotate(&mut self) -> &mut T {
        &mut self.value
    }

    pub fn into_inner(self) -> T {
        self.value
    }
}

impl<T> Kept<T> {
    /// Writes the source if there is one for `protocol`, and otherwise calls `encode`.
    pub fn write(&self, protocol: Protocol, out: &mut Writer, encode: impl FnOnce(&T, &mut Writer)) {
        match self.source(protocol) {
            Some(source) => out.value(source),
            None => encode(&self.value, out),
        }
    }
}

impl<T> Kept<T, Vec<(Text, Json)>> {
    /// Keeps the members of `object` but for those named in `apart`.
    pub fn members(value: T, protocol: Protocol, object: Node<'_>, apart: &[&str]) -> Self {
        let kept = object.children().filter(|member| !apart.iter().any(|name| member.is_named(name)));
        Self::new(value, protocol, kept.map(|member| (member.key(), member.json())).collect())
    }

    /// Writes the kept members if there are any for `protocol`, and otherwise calls `encode`.
    pub fn write(&self, protocol: Protocol, out: &mut Writer, encode: impl FnOnce(&T, &mut Writer)) {
        match self.source(protocol) {
            Some(members) => members.iter().for_each(|(key, value)| out.key(key).value(value)),
            None => encode(&self.value, out),
        }
    }
}

impl<T, S> From<T> for Kept<T, S> {
    fn from(value: T) -> Self {
        Self { value, source: None }
    }
}

impl<T: Default, S> Default for Kept<T, S> {
    fn default() -> Self {
        T::default().into()
    }
}

impl<T, S> Deref for Kept<T, S> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T: PartialEq, S> PartialEq for Kept<T, S> {
    fn eq(&self, other: &Self) -> bool {
        self.value == other.value
    }
}

/// What is lost when a field does not reach another protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Weight {
    /// Nothing: an item's id or status, a default, an empty value.
    Bookkeeping,
    /// A hint. Every unknown field counts as one.
    Hint,
    /// Part of the conversation or of the output contract.
    Contract,
    /// The id of something that the vendor holds, such as a cache or a container.
    Held,
}

/// A field that only the client's protocol understands.
#[derive(Clone, Debug, PartialEq)]
pub struct Extra {
    /// Which of the node's wire objects it sat in, as the codec names them. Empty for the outermost.
    pub scope: &'static str,
    pub key: Text,
    pub value: Json,
    pub weight: Weight,
    pub at: At,
}

/// The fields of a node that only the client's protocol understands.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Extras(pub Vec<Extra>);

impl Extras {
    /// The scope of the member that stands for a tool's whole definition in its own protocol.
    pub const SHORTHAND: &'static str = "shorthand";

    /// The unread members of a node's outermost object. See [`Self::keep`].
    pub fn of(fields: Fields<'_>, weights: &[(&str, Weight)]) -> Self {
        let mut extras = Self::default();
        extras.keep("", fields, weights);
        extras
    }

    /// Keeps the unread members of an object, as hints unless `weights` says otherwise.
    pub fn keep(&mut self, scope: &'static str, fields: Fields<'_>, weights: &[(&str, Weight)]) {
        for member in fields.unread() {
            let listed = weights.iter().find(|(name, _)| member.is_named(name));
            let weight = listed.map_or(Weight::Hint, |(_, weight)| *weight);
            self.add(scope, member, if member.is_vacant() { Weight::Bookkeeping } else { weight });
        }
    }

    pub fn add(&mut self, scope: &'static str, member: Node<'_>, weight: Weight) {
        self.0.push(Extra { scope, key: member.key(), value: member.json(), weight, at: member.at() });
    }

    pub fn get(&self, scope: &str, key: &str) -> Option<&Extra> {
        // Of two equal members the last counts, as it does for a server that is sent both.
        self.0.iter().rfind(|extra| extra.scope == scope && extra.key == key)
    }

    pub fn has(&self, scope: &str) -> bool {
        self.0.iter().any(|extra| extra.scope == scope)
    }

    /// Writes the members that sat in `scope`.
    pub fn write(&self, scope: &str, out: &mut Writer) {
        for extra in self.0.iter().filter(|extra| extra.scope == scope) {
            out.key(&extra.key).value(&extra.value);
        }
    }
}
