//! Reads an object while keeping track of which members were read.

use super::{At, Invalid, Json, Kind, Node, Text};

/// How many of an object's members can be marked as read without an allocation.
const INLINE: usize = u128::BITS as usize;

/// An object being decoded. What no one takes is [`unread`](Self::unread), so nothing is lost unseen.
#[derive(Debug)]
pub struct Fields<'a> {
    node: Node<'a>,
    taken: u128,
    taken_beyond: Vec<usize>,
}

impl<'a> Fields<'a> {
    pub(super) fn new(node: Node<'a>) -> Self {
        Self { node, taken: 0, taken_beyond: Vec::new() }
    }

    pub fn node(&self) -> Node<'a> {
        self.node
    }

    pub fn at(&self) -> At {
        self.node.at()
    }

    /// Takes a member. Null counts as absent.
    #[inline]
    pub fn take(&mut self, name: &str) -> Option<Node<'a>> {
        let mut found = None;
        for (position, member) in self.node.children().enumerate() {
            if member.is_named(name) {
                found = Some(member);
                if position < INLINE {
                    self.taken |= 1 << position;
                } else {
                    self.taken_beyond.push(position);
                }
            }
        }
        found.filter(|member| member.kind() != Kind::Null)
    }

    /// Takes a member that must be there.
    pub fn require(&mut self, name: &str) -> Result<Node<'a>, Invalid> {
        self.take(name).ok_or_else(|| {
            let parent = self.node.path();
            let path = if parent.is_empty() { name.to_owned() } else { format!("{parent}.{name}") };
            Invalid { path, message: "this field is required; add it".into() }
        })
    }

    /// Takes a member and reads it, if it is there.
    pub fn read<T>(
        &mut self,
        name: &str,
        read: impl FnOnce(Node<'a>) -> Result<T, Invalid>,
    ) -> Result<Option<T>, Invalid> {
        self.take(name).map(read).transpose()
    }

    pub fn text(&mut self, name: &str) -> Result<Option<Text>, Invalid> {
        self.read(name, Node::text)
    }

    pub fn bool(&mut self, name: &str) -> Result<Option<bool>, Invalid> {
        self.read(name, Node::bool)
    }

    pub fn u64(&mut self, name: &str) -> Result<Option<u64>, Invalid> {
        self.read(name, Node::u64)
    }

    pub fn json(&mut self, name: &str) -> Option<Json> {
        self.take(name).map(Node::json)
    }

    /// Marks members as read that say nothing a caller could miss.
    pub fn skip(&mut self, names: &[&str]) {
        for name in names {
            self.take(name);
        }
    }

    /// The members that were not taken, in order.
    pub fn unread(self) -> impl Iterator<Item = Node<'a>> {
        self.node.children().enumerate().filter_map(move |(position, member)| {
            let taken = if position < INLINE {
                self.taken & 1 << position != 0
            } else {
                self.taken_beyond.contains(&position)
            };
            (!taken).then_some(member)
        })
    }
}
