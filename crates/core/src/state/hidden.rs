//! What an issuer needs back, and its written form in an envelope or a store.

use bytes::Bytes;
use xxhash_rust::xxh3::xxh3_64;

use super::carrier::cites_records;
use super::{blocks_of, state_of};
use crate::Protocol;
use crate::adapt::{Guarantees, Target};
use crate::json::{At, Document, Invalid, Json, Node, Text, Writer};
use crate::model::{Citation, Content, Issuer, Native, Reasoning, Request, Role, State, Turn, Weight};
use crate::notes::Notes;
use crate::registry::Capabilities;

/// The most pieces in one envelope or record, and the most citations in one piece.
pub(super) const MAX_PIECES: usize = 4096;

/// Where a reply came from.
#[derive(Clone, Debug, PartialEq)]
pub struct Origin {
    pub protocol: Protocol,
    /// `None` offline, where there is no account.
    pub issuer: Option<Issuer>,
    /// What the next state follows: see [`State::follows`].
    pub follows: Option<u64>,
    /// See [`State::order`].
    pub order: Option<Box<Text>>,
}

impl Origin {
    /// The origin of the reply to `sent`, which was adapted to `target` with these `guarantees`.
    pub fn of(target: Target<'_>, sent: &Request, guarantees: &Guarantees) -> Self {
        let rules = &target.capabilities.when(sent.protocol != Some(target.protocol)).state;
        let newest = || blocks_of(&sent.turns).rev().find_map(state_of).filter(|_| !rules.refused);
        let follows =
            (rules.bound_to_prefix || rules.refused).then(|| newest().map_or(0, State::fingerprint));
        let order = guarantees.order.clone().filter(|_| rules.bound_to_prefix).map(Box::new);
        Self { protocol: target.protocol, issuer: target.issuer.cloned(), follows, order }
    }

    /// Marks the next piece of the reply as this origin's. Unsigned reasoning gets a state without a value.
    pub(super) fn stamp(&mut self, content: &mut Content) {
        match content {
            Content::Reasoning(Reasoning { state, .. }) => {
                let state = state.get_or_insert_with(|| State::new(self.protocol, Text::default()));
                (state.protocol, state.issuer) = (self.protocol, self.issuer.clone());
                state.follows = self.follows.filter(|_| !state.value.is_empty());
                state.order.clone_from(&self.order);
            }
            Content::Native(native) => native.issuer = self.issuer.clone(),
            _ => {}
        }
        self.pass(content);
    }

    /// Moves on to what comes after `content`.
    pub(super) fn pass(&mut self, content: &Content) {
        if let Content::Reasoning(Reasoning { state: Some(state), .. }) = content
            && !state.value.is_empty()
        {
            self.follows = self.follows.map(|_| state.fingerprint());
        }
    }
}

impl State {
    /// What [`Self::follows`] calls this state.
    pub(crate) fn fingerprint(&self) -> u64 {
        xxh3_64(self.value.to_str().as_bytes())
    }
}

/// The pieces of a reply that only its issuer can use.
#[derive(Clone, Debug, PartialEq)]
pub struct Hidden {
    pub(super) origin: Origin,
    pub(super) pieces: Vec<Piece>,
}

/// Reasoning, the record of a tool that the vendor ran, or text with the citations that point into one.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Piece {
    pub content: Content,
    /// How many calls and how many bytes of text came before it. An envelope is in place already.
    pub place: (usize, usize),
}

/// Whether `content` is the record of a tool that the vendor ran.
pub(super) fn is_record(content: &Content, upstream: Protocol) -> bool {
    matches!(content, Content::Native(native) if native.protocol == upstream && native.weight == Weight::Hint)
}

/// Whether `content` is text whose citations must return with the vendor's records.
pub(super) fn is_cited(content: &Content, upstream: Protocol) -> bool {
    matches!(content, Content::Text { citations, .. }
        if cites_records(upstream) && citations.iter().any(|citation| citation.native.is_some()))
}

impl Hidden {
    pub fn to_bytes(&self) -> Bytes {
        let mut out = Writer::default();
        out.object(|out| {
            out.tag("protocol", self.origin.protocol.name());
            out.optional("issuer", self.origin.issuer.as_ref().map(|issuer| &*issuer.0));
            out.optional("follows", self.origin.follows.map(u64::cast_signed));
            out.optional("order", self.origin.order.as_deref());
            out.member("pieces").array(|out| {
                self.pieces.iter().for_each(|piece| out.object(|out| piece.write(out)));
            });
        });
        out.into_bytes()
    }

    /// Reads what [`Self::to_bytes`] wrote. The bytes may be a client's forgery.
    pub fn from_bytes(bytes: Bytes) -> Result<Self, Invalid> {
        let document = Document::parse(bytes)?;
        let mut fields = document.root().fields()?;
        let origin = Origin {
            protocol: fields.require("protocol")?.str()?.parse().map_err(Invalid::whole)?,
            issuer: fields.read("issuer", Node::str)?.map(|issuer| Issuer(issuer.into())),
            follows: fields.read("follows", Node::i64)?.map(i64::cast_unsigned),
            order: fields.text("order")?.map(Box::new),
        };
        let mut next = origin.clone();
        let pieces = bounded(fields.require("pieces")?)?.list(|node| {
            let mut piece = Piece::read(node, origin.protocol)?;
            next.stamp(&mut piece.content);
            Ok(piece)
        })?;
        Ok(Self { origin, pieces })
    }
}

fn bounded(list: Node<'_>) -> Result<Node<'_>, Invalid> {
    list.children().nth(MAX_PIECES).map_or(Ok(list), |_| Err(list.invalid("too many elements")))
}

impl Piece {
    fn write(&self, out: &mut Writer) {
        match &self.content {
            Content::Reasoning(Reasoning { text, state }) => {
                out.field("text", text);
                if let Some(state) = state {
                    out.field("state", &state.value);
                    out.optional("id", state.id.as_ref());
                    out.optional("redacted", state.redacted.then_some(true));
                }
            }
            Content::Text { text, citations } => {
                out.field("text", text);
                out.member("citations").array(|out| {
                    let natives = citations.iter().filter_map(|citation| citation.native.as_ref());
                    natives.for_each(|(_, json)| out.value(json));
                });
            }
            Content::Native(native) => out.field("record", &native.json),
            _ => {}
        }
        out.optional("calls", Some(self.place.0).filter(|calls| *calls > 0));
        out.optional("bytes", Some(self.place.1).filter(|bytes| *bytes > 0));
    }

    fn read(node: Node<'_>, protocol: Protocol) -> Result<Self, Invalid> {
        let mut fields = node.fields()?;
        let text = fields.text("text")?.unwrap_or_default();
        let content = if let Some(value) = fields.text("state")? {
            let (id, redacted) = (fields.text("id")?, fields.bool("redacted")? == Some(true));
            Content::Reasoning(Reasoning {
                text,
                state: Some(State { id, redacted, ..State::new(protocol, value) }),
            })
        } else if let Some(record) = fields.take("record") {
            vetted(record.json(), protocol).ok_or_else(|| record.expected("the record of a vendor's tool"))?
        } else if let Some(list) = fields.take("citations") {
            let cite = |node: Node<'_>| {
                Ok(Citation { native: Some((protocol, node.json())), ..Citation::default() })
            };
            Content::Text { text, citations: bounded(list)?.list(cite)? }
        } else {
            Content::Reasoning(Reasoning { text, state: None })
        };
        let mut count = |name| fields.u64(name).map(|count| count.unwrap_or(0) as usize);
        Ok(Self { content, place: (count("calls")?, count("bytes")?) })
    }
}

/// A record as its own codec reads it, so that a forged one cannot slip other content past the checks on it.
fn vetted(json: Json, protocol: Protocol) -> Option<Content> {
    let claimed =
        Native { protocol, tag: Text::default(), json, weight: Weight::Hint, issuer: None, as_text: None };
    let turn = Turn::new(Role::Assistant, vec![Content::Native(claimed).into()], At::default());
    let request = Request { model: "any".into(), turns: vec![turn.into()], ..Request::default() };
    let mut out = Writer::default();
    protocol.codec().encode_request(&request, &Capabilities::default(), &mut out, &mut Notes::default());
    let read = Request::decode(protocol, out.into_bytes()).ok()?;
    match read.blocks().collect::<Vec<_>>()[..] {
        [block] if is_record(&block.content, protocol) => Some(block.content.clone()),
        _ => None,
    }
}
