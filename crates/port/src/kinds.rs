//! Works out which expressions hold the SDK's replies and streams, or parts of them.

use serde_json::Value;
use tree_sitter::Node;

use crate::file::File;
use crate::names::Origin;
use crate::syntax::{Form, bare};

const DEEPEST: usize = 100;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Reply,
    Usage,
    /// The blocks that were read at the node `origin`, or some that were picked from them.
    Blocks {
        origin: usize,
        picked: bool,
    },
    Block {
        origin: usize,
    },
    /// `helper` is whether the SDK's `stream` made it, rather than `create`.
    Stream {
        helper: bool,
    },
    Event {
        helper: bool,
    },
}

impl<'t> File<'t> {
    pub fn kind(&self, node: Node<'t>) -> Option<Kind> {
        self.kind_within(node, 0)
    }

    fn kind_within(&self, node: Node<'t>, depth: usize) -> Option<Kind> {
        let node = bare(node);
        if let Some(kind) = self.progress.borrow().kinds.get(&node.id()) {
            return *kind;
        }
        // A value that depends on itself has no kind.
        self.progress.borrow_mut().kinds.insert(node.id(), None);
        let kind = (depth < DEEPEST).then(|| self.infer(node, depth + 1)).flatten();
        self.progress.borrow_mut().kinds.insert(node.id(), kind);
        kind
    }

    fn infer(&self, node: Node<'t>, depth: usize) -> Option<Kind> {
        let source = self.source;
        let kind = |node| self.kind_within(node, depth);
        let followed = |node: Node<'t>| _ = self.progress.borrow_mut().followed.insert(bare(node).id());
        match source.form(node) {
            Form::Call(callee, _) if let Some(site) = self.site(callee) => {
                let stream = self.parameters(node).and_then(|list| source.get(list, "stream"));
                return match (site.method, stream.map(|stream| source.form(stream))) {
                    ("stream", _) => Some(Kind::Stream { helper: true }),
                    ("create", Some(Form::Literal(Value::Bool(true)))) => {
                        Some(Kind::Stream { helper: false })
                    }
                    // Parameters that cannot be read may ask for a stream.
                    ("create" | "parse", None | Some(Form::Literal(_))) => {
                        self.parameters(node).map(|_| Kind::Reply)
                    }
                    _ => None,
                };
            }
            Form::Call(..)
                if let Some((object, method, _)) = source.method(node)
                    && let Some(owner) = kind(object) =>
            {
                return match (owner, method) {
                    (Kind::Stream { .. }, "get_final_message" | "finalMessage") => Some(Kind::Reply),
                    (Kind::Stream { .. }, "on") => Some(owner),
                    (Kind::Blocks { origin, .. }, "filter") => Some(Kind::Blocks { origin, picked: true }),
                    (Kind::Blocks { origin, .. }, "find" | "findLast") => Some(Kind::Block { origin }),
                    _ => None,
                };
            }
            Form::Call(callee, arguments) if source.of(callee) == "next" => {
                let Kind::Blocks { origin, picked: true } = kind(*arguments.first()?)? else { return None };
                followed(arguments[0]);
                return Some(Kind::Block { origin });
            }
            Form::Comprehension(item) => {
                let Kind::Block { origin } = kind(item)? else { return None };
                followed(item);
                return Some(Kind::Blocks { origin, picked: true });
            }
            Form::Member(object, name) if kind(object) == Some(Kind::Reply) => {
                return match name {
                    "content" => Some(Kind::Blocks { origin: node.id(), picked: false }),
                    "usage" => Some(Kind::Usage),
                    _ => None,
                };
            }
            Form::Index(list, index) if index.kind() != "slice" => {
                let Kind::Blocks { origin, .. } = kind(list)? else { return None };
                return Some(Kind::Block { origin });
            }
            _ => {}
        }
        if let [Origin::Item { list, .. }] = self.names.origins(node)[..] {
            let item = match kind(list)? {
                Kind::Blocks { origin, .. } => Kind::Block { origin },
                Kind::Stream { helper } => Kind::Event { helper },
                _ => return None,
            };
            followed(list);
            return Some(item);
        }
        let values = self.names.values(node)?;
        let first = kind(values[0])?;
        values.iter().all(|value| kind(*value) == Some(first)).then(|| {
            values.into_iter().for_each(followed);
            first
        })
    }
}
