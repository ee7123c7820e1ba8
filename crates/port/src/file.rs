//! The porting of one file: its findings, and the edits that go with them.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;

use tree_sitter::{Node, Parser, Tree};

use crate::code::{Code, Edit, Layout, last_line, newline_of};
use crate::counterparts::Counterparts;
use crate::kinds::Kind;
use crate::names::Names;
use crate::syntax::{Form, Source, parts};
use crate::{Advice, Finding, Grammar, Language, Options, Status, Subject};

/// Why some code is left to the user.
pub(crate) struct Doubt<'t> {
    pub node: Node<'t>,
    pub message: String,
}

pub(crate) type Outcome<'t, T> = Result<T, Doubt<'t>>;

impl<'t> Doubt<'t> {
    pub fn new(node: Node<'t>, message: impl Into<String>) -> Self {
        Self { node, message: message.into() }
    }

    pub fn unseen(node: Node<'t>) -> Self {
        Self::new(node, "this value is put together at run time or in another file; port what builds it")
    }
}

struct Found<'t> {
    node: Node<'t>,
    subject: Subject,
    status: Status,
    message: String,
    advice: Vec<Advice>,
}

#[derive(Default)]
pub(crate) struct Progress<'t> {
    found: Vec<Found<'t>>,
    edits: Vec<Edit>,
    /// The nodes that a pass has dealt with.
    settled: HashSet<usize>,
    pub kinds: HashMap<usize, Option<Kind>>,
    /// Values that go into a variable whose uses are ported in their turn.
    pub followed: HashSet<usize>,
}

pub(crate) struct File<'t> {
    pub source: &'t Source<'t>,
    pub names: Names<'t>,
    /// Whether TypeScript's compiler checks it.
    pub is_typed: bool,
    pub options: &'t Options<'t>,
    pub counterparts: &'t Counterparts,
    pub progress: RefCell<Progress<'t>>,
}

fn parse(text: &str, grammar: Grammar) -> Option<Tree> {
    let mut parser = Parser::new();
    let rules = match grammar {
        Grammar::Python => tree_sitter_python::LANGUAGE,
        Grammar::TypeScript => tree_sitter_typescript::LANGUAGE_TYPESCRIPT,
        Grammar::Tsx | Grammar::JavaScript => tree_sitter_typescript::LANGUAGE_TSX,
    };
    parser.set_language(&rules.into()).ok()?;
    parser.parse(text, None)
}

/// The findings in `text`, and the text with their rewrites.
pub(crate) fn port(
    text: &str,
    grammar: Grammar,
    options: &Options<'_>,
    counterparts: &Counterparts,
) -> Result<(Vec<Finding>, String), String> {
    let tree = parse(text, grammar).ok_or("the parser gave up")?;
    let language = if grammar == Grammar::Python { Language::Python } else { Language::TypeScript };
    let source = Source::new(text, language, tree.root_node());
    let file = File {
        source: &source,
        names: Names::new(&source),
        is_typed: matches!(grammar, Grammar::TypeScript | Grammar::Tsx),
        options,
        counterparts,
        progress: RefCell::default(),
    };
    file.port_calls();
    file.port_replies();
    file.port_imports();
    file.flag_leftovers();
    let (findings, patched) = file.finish();
    let is_broken = |text| parse(text, grammar).is_none_or(|tree| tree.root_node().has_error());
    if patched != text && !source.root.has_error() && is_broken(&patched) {
        return Err("its rewrite would not parse, so there is none; port it by hand".into());
    }
    Ok((findings, patched))
}

impl<'t> File<'t> {
    pub fn pick<T>(&self, python: T, typescript: T) -> T {
        self.source.language.pick(python, typescript)
    }

    /// Marks `node` as dealt with, and says whether it was not yet.
    pub fn settle(&self, node: Node<'t>) -> bool {
        self.progress.borrow_mut().settled.insert(node.id())
    }

    pub fn is_settled(&self, node: Node<'t>) -> bool {
        self.progress.borrow().settled.contains(&node.id())
    }

    pub fn has_findings(&self) -> bool {
        !self.progress.borrow().found.is_empty()
    }

    pub fn edit(&self, range: Range<usize>, code: impl Into<Code>) {
        self.progress.borrow_mut().edits.push((range, code.into()));
    }

    /// Reports `node`, whose edits have been made, as rewritten.
    pub fn report(&self, subject: Subject, node: Node<'t>, advice: Vec<Advice>) {
        self.add(Found { node, subject, status: Status::Rewritten, message: subject.title().into(), advice });
    }

    pub fn rewrite(&self, subject: Subject, node: Node<'t>, code: impl Into<Code>) {
        self.edit(node.byte_range(), code);
        self.report(subject, node, Vec::new());
    }

    pub fn flag(&self, subject: Subject, Doubt { node, message }: Doubt<'t>) {
        self.add(Found { node, subject, status: Status::Manual, message, advice: Vec::new() });
    }

    fn add(&self, found: Found<'t>) {
        self.settle(found.node);
        self.progress.borrow_mut().found.push(found);
    }

    /// `node`, in brackets unless it binds tighter than any operator.
    pub fn operand(&self, node: Node<'t>) -> Code {
        let is_tight = !self.names.mentions(node).is_empty()
            || matches!(
                self.source.form(node),
                Form::Member(..)
                    | Form::Index(..)
                    | Form::Call(..)
                    | Form::Text
                    | Form::List(_)
                    | Form::Comprehension(_)
            );
        Code::fill(if is_tight && crate::syntax::bare(node) == node { "$" } else { "($)" }, node)
    }

    /// Whether `node` is sure to be a string.
    pub fn is_text(&self, node: Node<'t>, depth: usize) -> bool {
        const MAKERS: &[&str] = &[
            "str",
            "repr",
            "input",
            "String",
            "dumps",
            "stringify",
            "model_dump_json",
            "join",
            "format",
            "strip",
            "trim",
            "lower",
            "upper",
            "toString",
            "read_text",
            "decode",
            "dedent",
        ];
        let source = self.source;
        let all = |values: Vec<Node<'t>>| values.into_iter().all(|value| self.is_text(value, depth + 1));
        match source.form(node) {
            _ if depth > 6 => false,
            Form::Text => true,
            Form::Literal(value) => value.is_string(),
            Form::Sum(left, right) => self.is_text(left, depth + 1) || self.is_text(right, depth + 1),
            Form::Member(object, "text") if self.kind(object).is_some() => true,
            Form::Call(callee, _)
                if source.of(callee).rsplit('.').next().is_some_and(|it| MAKERS.contains(&it)) =>
            {
                true
            }
            _ => {
                matches!(self.names.annotation(node), Some("str" | "string" | "Promise<string>"))
                    || self.names.values(node).is_some_and(all)
            }
        }
    }

    /// Where a line can be put ahead of the statement that holds `node`, and that statement's indentation.
    fn line_above(&self, node: Node<'t>) -> (usize, &'t str) {
        let source = self.source;
        let in_block = |node: &Node<'t>| {
            let holder = source.parent(*node).map(|parent| parent.kind());
            matches!(
                holder,
                Some("module" | "block" | "program" | "statement_block" | "class_body" | "switch_case")
            )
        };
        let statements = std::iter::once(node).chain(source.ancestors(node)).filter(in_block);
        let mut starts = statements.map(|it| (it.start_byte(), last_line(&source.text[..it.start_byte()])));
        let (start, indent) =
            starts.find(|(_, before)| before.trim().is_empty()).unwrap_or((source.root.start_byte(), ""));
        (start - indent.len(), indent)
    }

    fn finish(&self) -> (Vec<Finding>, String) {
        let source = self.source;
        let Progress { mut found, mut edits, .. } = self.progress.take();
        found.sort_by_key(|found| (found.node.start_byte(), found.node.end_byte()));
        found.dedup_by(|one, other| one.node == other.node && one.message == other.message);
        let layout = Layout::new(source.language, source.text, edits.clone());
        let findings = found.iter().map(|found| {
            let (start, end) = (found.node.start_position(), found.node.end_position());
            Finding {
                line: start.row + 1,
                column: last_line(&source.text[..found.node.start_byte()]).chars().count() + 1,
                end_line: end.row + 1,
                subject: found.subject,
                status: found.status,
                message: found.message.clone(),
                snippet: source.of(found.node).to_owned(),
                rewrite: (found.status == Status::Rewritten).then(|| layout.text(&found.node.into())),
                traps: found.advice.clone(),
                range: found.node.byte_range(),
            }
        });
        let findings = findings.collect();

        let mut above: BTreeMap<_, Vec<String>> = BTreeMap::new();
        let mut put = |node, line: String| {
            let lines = above.entry(self.line_above(node)).or_default();
            lines.extend((!lines.contains(&line)).then_some(line));
        };
        let bare_patch = layout.patched();
        for import in self.helper_imports(&bare_patch) {
            let is_prologue = |it: &Node<'t>| {
                matches!(it.kind(), "future_import_statement" | "hash_bang_line")
                    || parts(*it).first().is_some_and(|it| it.kind() == "string")
            };
            let first = parts(source.root).into_iter().find(|statement| !is_prologue(statement));
            put(first.unwrap_or(source.root), import.into());
        }
        // A comment inside a rewritten literal moves above its statement.
        for comment in source.nodes.iter().filter(|node| node.kind() == "comment") {
            let holder =
                source.parent(*comment).filter(|_| !bare_patch.contains(source.of(*comment).trim_end()));
            holder.into_iter().for_each(|holder| put(holder, source.of(*comment).trim_end().into()));
        }
        for found in found.iter().filter(|found| found.status == Status::Manual) {
            let message =
                found.message.replace(|letter: char| letter.is_control() || letter.is_whitespace(), " ");
            put(found.node, format!("{} TODO(port): {message}", self.pick("#", "//")));
        }
        let newline = newline_of(source.text);
        edits.extend(above.into_iter().map(|((at, indent), lines)| {
            (at..at, Code::Text(lines.iter().map(|line| format!("{indent}{line}{newline}")).collect()))
        }));
        (findings, Layout::new(source.language, source.text, edits).patched())
    }

    /// The imports of the functions that the rewrite has brought in.
    fn helper_imports(&self, patched: &str) -> Vec<&'static str> {
        let source = self.source;
        let is_new = |call: &str| patched.matches(call).count() > source.text.matches(call).count();
        let imports_json = parts(source.root).into_iter().any(|statement| {
            statement.kind() == "import_statement"
                && parts(statement).into_iter().any(|name| source.of(name) == "json")
        });
        let json = (is_new("json.loads(") || is_new("json.dumps(")) && !imports_json;
        let items = is_new("toResponseInputItems(") && !source.text.contains("toResponseInputItems");
        let items_import =
            "import { toResponseInputItems } from \"openai/lib/responses/ResponseInputItems\";";
        json.then_some("import json").into_iter().chain(items.then_some(items_import)).collect()
    }
}
