//! Follows `$ref` inside one schema, and keeps the list of definitions that a rewrite must end with.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use super::identity;
use crate::json::Node;

/// Resolves JSON pointers. Each object on a pointer's way is indexed once.
pub(super) struct Pointers<'a> {
    root: Node<'a>,
    indexes: HashMap<usize, HashMap<Cow<'a, str>, Node<'a>>>,
}

impl<'a> Pointers<'a> {
    pub fn new(root: Node<'a>) -> Self {
        Self { root, indexes: HashMap::new() }
    }

    /// Where the value of a `$ref` points, if that is a place in this schema.
    pub fn resolve(&mut self, reference: Node<'a>) -> Option<Node<'a>> {
        let reference = reference.str().ok()?;
        let pointer =
            percent_encoding::percent_decode_str(reference.strip_prefix('#')?).decode_utf8().ok()?;
        let mut steps = pointer.split('/');
        steps.next().filter(|anchor| anchor.is_empty())?;
        steps.try_fold(self.root, |parent, step| {
            let index = self.indexes.entry(identity(parent)).or_insert_with(|| {
                let name = |position: usize, child: Node<'a>| {
                    if parent.is_array() { position.to_string().into() } else { child.name() }
                };
                parent
                    .children()
                    .enumerate()
                    .map(|(position, child)| (name(position, child), child))
                    .collect()
            });
            index.get(&*step.replace("~1", "/").replace("~0", "~")).copied()
        })
    }
}

/// The schemas that references point at, each under a name that needs no escape in a pointer.
#[derive(Default)]
pub(super) struct Definitions<'a> {
    pub list: Vec<(String, Node<'a>)>,
    positions: HashMap<usize, usize>,
    names: HashSet<String>,
    /// Which refers to which, by position plus one. The root is 0.
    uses: Vec<(usize, usize)>,
}

impl<'a> Definitions<'a> {
    /// The position of `schema` in the list, to which it is added if it is new.
    pub fn position(&mut self, schema: Node<'a>, wanted_name: &str) -> usize {
        *self.positions.entry(identity(schema)).or_insert_with(|| {
            let mut name =
                wanted_name.replace(|c: char| !c.is_ascii_alphanumeric() && !"-.".contains(c), "_");
            while name.is_empty() || !self.names.insert(name.clone()) {
                name = format!("{name}_{}", self.list.len());
            }
            self.list.push((name, schema));
            self.list.len() - 1
        })
    }

    /// Records a reference between two positions. `None` is the root.
    pub fn record_use(&mut self, user: Option<usize>, used: Option<usize>) {
        let number = |position: Option<usize>| position.map_or(0, |position| position + 1);
        self.uses.push((number(user), number(used)));
    }

    /// Whether the recorded references go round in a circle.
    pub fn has_cycle(&self) -> bool {
        if self.uses.is_empty() {
            return false;
        }
        let count = self.list.len() + 1;
        let (mut users, mut used_by) = (vec![0_usize; count], vec![Vec::new(); count]);
        for &(user, used) in &self.uses {
            users[used] += 1;
            used_by[user].push(used);
        }
        let mut unused: Vec<_> = (0..count).filter(|&number| users[number] == 0).collect();
        while let Some(number) = unused.pop() {
            for &used in &used_by[number] {
                users[used] -= 1;
                unused.extend((users[used] == 0).then_some(used));
            }
        }
        users.iter().any(|&users| users > 0)
    }
}
