//! Code to be printed: new text, with parts of the user's source in their places.

use std::ops::Range;

use interlingua_core::json::{Kind, Node};

use crate::Language;

/// The longest line that a group is kept on.
const WIDTH: usize = 100;

#[derive(Clone, Debug)]
pub(crate) enum Code {
    Text(String),
    /// These bytes of the source, with the edits that lie within them.
    Source(Range<usize>),
    Joined(Vec<Code>),
    /// Items between brackets: on one line if they fit, and otherwise one to a line.
    Group(&'static str, Vec<Code>, &'static str),
}

impl From<&str> for Code {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

impl From<tree_sitter::Node<'_>> for Code {
    fn from(node: tree_sitter::Node<'_>) -> Self {
        Self::Source(node.byte_range())
    }
}

impl Code {
    /// `template` with `filling` for each `$`.
    pub fn fill(template: &str, filling: impl Into<Self>) -> Self {
        let filling = filling.into();
        Self::Joined(template.split('$').flat_map(|text| [filling.clone(), text.into()]).skip(1).collect())
    }

    pub fn list(items: Vec<Self>) -> Self {
        Self::Group("[", items, "]")
    }
}

pub(crate) fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

pub(crate) fn is_identifier(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit())
        && name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_')
}

/// Spells JSON in a language.
pub(crate) struct Printer<'a> {
    pub language: Language,
    /// The code that stands for a value, where it is not to be spelled out.
    pub known: &'a dyn Fn(Node<'_>) -> Option<Code>,
}

impl Printer<'_> {
    pub fn value(&self, node: Node<'_>) -> Code {
        if let Some(code) = (self.known)(node) {
            return code;
        }
        match (node.kind(), node.bytes(), self.language) {
            (Kind::Array, ..) => Code::list(node.children().map(|item| self.value(item)).collect()),
            (Kind::Object, ..) => self.object(self.members(node)),
            (Kind::String, ..) => Code::Text(quoted(&node.str().unwrap_or_default())),
            (_, b"true", Language::Python) => "True".into(),
            (_, b"false", Language::Python) => "False".into(),
            (_, b"null", Language::Python) => "None".into(),
            (_, bytes, _) => Code::Text(String::from_utf8_lossy(bytes).into_owned()),
        }
    }

    pub fn members(&self, node: Node<'_>) -> Vec<(String, Code)> {
        node.children().map(|member| (member.name().into_owned(), self.value(member))).collect()
    }

    pub fn object(&self, members: Vec<(String, Code)>) -> Code {
        let member = |(name, value): (String, Code)| {
            let key = match self.language {
                // Written plainly, this key would set the object's prototype.
                Language::TypeScript if name == "__proto__" => format!("[{}]", quoted(&name)),
                Language::TypeScript if is_identifier(&name) => name,
                _ => quoted(&name),
            };
            Code::Joined(vec![Code::Text(key + ": "), value])
        };
        let (open, close) = self.language.pick(("{", "}"), ("{ ", " }"));
        Code::Group(open, members.into_iter().map(member).collect(), close)
    }

    /// The parameters of an SDK call: keywords in Python, and one object in TypeScript.
    pub fn parameters(&self, members: Vec<(String, Code)>) -> Code {
        let keyword = |(name, value): (String, Code)| Code::Joined(vec![Code::Text(name + "="), value]);
        match self.language {
            Language::Python => Code::Group("(", members.into_iter().map(keyword).collect(), ")"),
            Language::TypeScript => self.object(members),
        }
    }
}

/// Code in place of some bytes of the source.
pub(crate) type Edit = (Range<usize>, Code);

/// Lays out code, and applies edits to a source. An edit may quote source that holds further edits.
pub(crate) struct Layout<'a> {
    source: &'a str,
    edits: Vec<Edit>,
    step: &'static str,
    newline: &'static str,
}

impl<'a> Layout<'a> {
    pub fn new(language: Language, source: &'a str, mut edits: Vec<Edit>) -> Self {
        edits.sort_by_key(|(range, _)| (range.start, !range.is_empty(), usize::MAX - range.end));
        let step = if source.contains("\n\t") { "\t" } else { language.pick("    ", "  ") };
        Self { source, edits, step, newline: newline_of(source) }
    }

    pub fn text(&self, code: &Code) -> String {
        let mut out = String::new();
        self.write(code, false, None, &mut out);
        out
    }

    /// The whole source, edited.
    pub fn patched(&self) -> String {
        let mut out = String::new();
        self.copy(0..self.source.len(), 0, None, &mut out);
        out
    }

    fn write(&self, code: &Code, flat: bool, within: Option<usize>, out: &mut String) {
        match code {
            Code::Text(text) => out.push_str(text),
            Code::Joined(parts) => parts.iter().for_each(|part| self.write(part, flat, within, out)),
            Code::Source(range) => {
                let is_before = |(edit, _): &Edit| edit.start < range.start || edit.end <= range.start;
                let first = self.edits.partition_point(|edit| edit.0.start <= range.start && is_before(edit));
                self.copy(range.clone(), first, within, out);
            }
            Code::Group(open, items, close) if items.is_empty() => out.extend([open.trim(), close.trim()]),
            Code::Group(open, items, close) => {
                let mut line = (*open).to_owned();
                for (index, item) in items.iter().enumerate() {
                    line.push_str(if index == 0 { "" } else { ", " });
                    self.write(item, true, within, &mut line);
                }
                line.push_str(close);
                if flat || !line.contains('\n') && last_line(out).len() + line.len() < WIDTH {
                    return out.push_str(&line);
                }
                let indent = indent_of(out).to_owned();
                out.push_str(open.trim());
                for item in items {
                    out.extend([self.newline, &indent, self.step]);
                    self.write(item, false, within, out);
                    out.push(',');
                }
                out.extend([self.newline, &indent, close.trim()]);
            }
        }
    }

    /// Copies `range`, with the edits from `first` on. `within` is the edit that quotes it.
    fn copy(&self, range: Range<usize>, first: usize, within: Option<usize>, out: &mut String) {
        let (old, new) = (indent_of(&self.source[..range.start]), indent_of(out).to_owned());
        // Indenting a string of several lines would change its value.
        let is_fixed = ["\"\"\"", "'''", "`", "\\\n", "\\\r"]
            .iter()
            .any(|mark| old == new || self.source[range.clone()].contains(mark));
        let moved = |text: &str| match is_fixed {
            true => text.to_owned(),
            false => text.replace(&format!("\n{old}"), &format!("\n{new}")),
        };
        let mut at = range.start;
        let edits = self.edits.iter().enumerate().skip(first);
        for (index, (edit, code)) in edits.take_while(|(_, (edit, _))| edit.start < range.end) {
            let is_outer = within.is_some_and(|outer| self.edits[outer].0 == *edit);
            if edit.start >= at && edit.end <= range.end && !is_outer {
                out.push_str(&moved(&self.source[at..edit.start]));
                self.write(code, false, Some(index), out);
                at = edit.end;
            }
        }
        out.push_str(&moved(&self.source[at..range.end]));
    }
}

pub(crate) fn newline_of(source: &str) -> &'static str {
    if source.contains("\r\n") { "\r\n" } else { "\n" }
}

/// What follows the last line break.
pub(crate) fn last_line(text: &str) -> &str {
    text.rsplit('\n').next().unwrap_or_default().trim_start_matches('\u{feff}')
}

fn indent_of(text: &str) -> &str {
    let line = last_line(text);
    &line[..line.len() - line.trim_start_matches([' ', '\t']).len()]
}
