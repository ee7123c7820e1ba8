//! Works out which call a streamed fragment belongs to. Servers leave out or repeat both `index` and `id`.

use super::call;
use crate::json::{Invalid, Node, Text};
use crate::model::CallKind;

/// The most calls that one streamed reply may hold.
const MOST_CALLS: usize = 4096;

#[derive(Default)]
pub(super) struct Calls(Vec<Call>);

struct Call {
    index: Option<u64>,
    id: Text,
    kind: CallKind,
    named: bool,
    nesting: Nesting,
}

/// One element of a delta's `tool_calls`.
pub(super) struct Fragment {
    /// Which of the reply's calls it belongs to, in the order that they began.
    pub position: usize,
    pub id: Text,
    pub kind: CallKind,
    /// The call's name, the first time that it is given.
    pub name: Option<Text>,
    pub arguments: Text,
}

impl Calls {
    /// Reads an element of `tool_calls`, or a `function_call`, which is its own body.
    pub fn read(&mut self, entry: Node<'_>) -> Result<Fragment, Invalid> {
        let (kind, body) = call::body(entry).unwrap_or((CallKind::Function, entry));
        let word = |node: Node<'_>, name| Ok(node.fields()?.text(name)?.filter(|text| !text.is_empty()));
        let (index, id, name) = (entry.count(&["index"]), word(entry, "id")?, word(body, "name")?);
        let arguments = body.get(call::names(kind).1).map(|node| call::arguments(node).to_text());
        let arguments = arguments.unwrap_or_default();
        let by_id = || self.0.iter().rposition(|call| id.as_ref() == Some(&call.id));
        let known = match index {
            Some(_) => self.0.iter().rposition(|call| call.index == index),
            None => by_id().or(self.0.len().checked_sub(1)),
        };
        // A second name begins another call if it has another id, or arguments where none are missing.
        let is_another = |call: &Call| {
            let has_other_id = id.as_ref().is_some_and(|id| *id != call.id);
            call.named
                && name.is_some()
                && (has_other_id || call.nesting.is_closed() && !arguments.is_blank())
        };
        let position = known.filter(|position| !is_another(&self.0[*position])).unwrap_or(self.0.len());
        if position == MOST_CALLS {
            return Err(entry.invalid(format!("a reply may hold {MOST_CALLS} calls at most")));
        }
        if position == self.0.len() {
            self.0.push(Call { index, id: Text::default(), kind, named: false, nesting: Nesting::default() });
        }
        let call = &mut self.0[position];
        if let Some(id) = id.filter(|_| call.id.is_empty()) {
            call.id = id;
        }
        let name = name.filter(|_| !call.named);
        if name.is_some() {
            (call.named, call.kind) = (true, kind);
        }
        // Some servers open with `{}` and send the real arguments after it. An empty call ends as `{}` anyway.
        let is_json = call.kind != CallKind::Freeform;
        let is_placeholder = is_json && !call.nesting.opened && arguments.escaped() == b"{}";
        if is_json {
            call.nesting.follow(arguments.escaped());
        }
        let arguments = if is_placeholder { Text::default() } else { arguments };
        Ok(Fragment { position, id: call.id.clone(), kind: call.kind, name, arguments })
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether a call has its name, and arguments that are a whole object.
    pub fn is_complete(&self, position: usize) -> bool {
        self.0.get(position).is_some_and(|call| call.named && call.nesting.is_closed())
    }

    pub fn is_named(&self, position: usize) -> bool {
        self.0.get(position).is_some_and(|call| call.named)
    }

    /// Whether some call's arguments stop in the middle.
    pub fn any_cut(&self) -> bool {
        self.0.iter().any(|call| call.nesting.opened && !call.nesting.is_closed())
    }
}

/// How deep in brackets a JSON text is, followed piece by piece so that no byte is read twice.
#[derive(Default)]
struct Nesting {
    opened: bool,
    depth: usize,
    in_string: bool,
    after_backslash: bool,
}

impl Nesting {
    fn is_closed(&self) -> bool {
        self.opened && self.depth == 0
    }

    /// Takes a piece as it stands in its chunk, where it is escaped once more.
    fn follow(&mut self, mut escaped: &[u8]) {
        loop {
            let byte;
            (byte, escaped) = match escaped {
                [b'\\', b'u', a, b, c, d, rest @ ..] => {
                    let ascii = |digits| u8::from_str_radix(str::from_utf8(digits).ok()?, 16).ok();
                    (ascii(&[*a, *b, *c, *d]).unwrap_or(b'?'), rest)
                }
                [b'\\', byte, rest @ ..] | [byte, rest @ ..] => (*byte, rest),
                [] => return,
            };
            match byte {
                _ if std::mem::take(&mut self.after_backslash) => {}
                b'\\' => self.after_backslash = self.in_string,
                b'"' => self.in_string = !self.in_string,
                b'{' | b'[' if !self.in_string => (self.opened, self.depth) = (true, self.depth + 1),
                b'}' | b']' if !self.in_string => self.depth = self.depth.saturating_sub(1),
                _ => {}
            }
        }
    }
}
