//! Rewrites reads of a reply: its blocks, its stop reason and its usage.

use std::collections::{BTreeSet, HashMap};

use tree_sitter::Node;

use crate::code::{Code, quoted};
use crate::file::{Doubt, File, Outcome};
use crate::kinds::Kind;
use crate::names::ITERATORS;
use crate::syntax::{Form, Test, bare, field};
use crate::{Advice, Subject};

/// The kinds of block that the code looks at, for each read of a reply's `content`.
type Wanted = HashMap<usize, BTreeSet<String>>;

/// Where Chat Completions keeps what Messages has in blocks.
const MESSAGE: &str = "$.choices[0].message";

impl<'t> File<'t> {
    pub fn port_replies(&self) {
        let source = self.source;
        let expressions = source.nodes.iter().copied().filter(|node| bare(*node) == *node);
        let mut held: Vec<_> = expressions.filter_map(|node| Some((node, self.kind(node)?))).collect();
        // Innermost first, since the rewrite of `reply.content[0].text` starts from `reply`.
        held.sort_by_key(|(node, _)| (node.end_byte(), node.byte_range().len()));
        let mut wanted = Wanted::new();
        for (node, kind) in &held {
            if let (Kind::Block { origin }, Some((member, name))) = (kind, source.member(*node)) {
                wanted.entry(*origin).or_default().insert(match name {
                    "type" => source.test(member).map(|test| test.value).unwrap_or_default(),
                    "id" | "name" | "input" => "tool_use".into(),
                    _ => name.into(),
                });
            }
        }
        for (node, kind) in held {
            let subject = match kind {
                Kind::Stream { .. } | Kind::Event { .. } => Subject::Stream,
                _ => Subject::Reply,
            };
            let outcome = match source.member(node) {
                Some((member, _)) if !self.settle(member) => Ok(()),
                Some((member, name)) => self.port_read(node, kind, member, name, &wanted),
                None => self.check_use(node, kind),
            };
            outcome.unwrap_or_else(|doubt| self.flag(subject, doubt));
        }
    }

    /// Objects to a value that leaves for code that is not ported with it.
    fn check_use(&self, node: Node<'t>, kind: Kind) -> Outcome<'t, ()> {
        let source = self.source;
        let Some(user) = source.user(node) else { return Ok(()) };
        let is_tested = field(user, &["condition"]).map(bare) == Some(node)
            || matches!(user.kind(), "not_operator" | "unary_expression" | "comparison_operator")
            || field(user, &["operator"]).is_some_and(|it| matches!(it.kind(), "and" | "&&" | "===" | "!=="));
        let is_counted = source
            .parent(user)
            .and_then(|call| field(call, &["function"]))
            .is_some_and(|it| source.of(it) == "len");
        let is_safe = match kind {
            Kind::Blocks { picked, .. } => {
                matches!(source.form(user), Form::Index(..)) && self.kind(user).is_some()
                    || picked && (is_tested || is_counted)
            }
            _ => is_tested,
        };
        if is_safe
            || self.progress.borrow().followed.contains(&node.id())
            || self.names.origin(node).is_some()
            || user.kind() == "expression_statement"
        {
            return Ok(());
        }
        let what = match kind {
            Kind::Reply => "reply",
            Kind::Usage => "usage",
            Kind::Blocks { .. } | Kind::Block { .. } => "content",
            Kind::Stream { .. } | Kind::Event { .. } => "stream",
        };
        Err(Doubt::new(
            node,
            format!("the {what} has another shape now; port the code that gets it from here"),
        ))
    }

    fn port_read(
        &self,
        node: Node<'t>,
        kind: Kind,
        member: Node<'t>,
        name: &str,
        wanted: &Wanted,
    ) -> Outcome<'t, ()> {
        let options = self.options;
        let owner = self.source.outer(node);
        let template = match (kind, name) {
            (Kind::Stream { .. } | Kind::Event { .. }, _) => {
                return self.port_stream_read(owner, kind, member, name);
            }
            // Only the types allow for a reply without usage.
            (Kind::Reply, "usage") if self.is_typed => "$.usage!".into(),
            (Kind::Reply, "id" | "model" | "usage" | "_request_id")
            | (Kind::Blocks { picked: true, .. }, "length") => {
                return Ok(());
            }
            (Kind::Blocks { .. }, _) if ITERATORS.contains(&name) => return Ok(()),
            (Kind::Reply, "content") => return self.port_content(owner, member, wanted.get(&member.id())),
            (Kind::Reply, "stop_reason") => return self.port_stop_reason(owner, member),
            (Kind::Reply, "role") => quoted("assistant"),
            (Kind::Reply, "parsed_output") => {
                options.pick("$.output_parsed".into(), format!("{MESSAGE}.parsed"))
            }
            (Kind::Usage, _) => return self.port_count(owner, member, name),
            (Kind::Block { origin }, "type") => {
                return self.port_block_type(owner, member, wanted.get(&origin));
            }
            (Kind::Block { .. }, "text") => {
                options.pick(self.joined("$.content", true), self.or_else("$.content", "\"\""))
            }
            (Kind::Block { .. }, "thinking") if options.pick(true, false) => {
                if !self.source.text.contains("summarized") {
                    let message = "this stays empty unless the call sets `reasoning.summary` to \"auto\"";
                    self.flag(Subject::Reply, Doubt::new(member, message));
                }
                self.joined("$.summary", false)
            }
            (Kind::Block { .. }, "id" | "name" | "input") => {
                let path =
                    self.counterparts.of_call(name).ok_or_else(|| self.no_counterpart(member, name))?;
                let parse = self.pick("json.loads", "JSON.parse");
                if name == "input" { format!("{parse}(${path})") } else { format!("${path}") }
            }
            _ => return Err(self.no_counterpart(member, name)),
        };
        self.rewrite_read(member, &template, owner, None)
    }

    pub fn no_counterpart(&self, node: Node<'t>, name: &str) -> Doubt<'t> {
        Doubt::new(node, format!("`{name}` has no direct counterpart in {}", self.options.to))
    }

    /// Puts `template` in place of `node`, with `owner` for `$`.
    pub fn rewrite_read(
        &self,
        node: Node<'t>,
        template: &str,
        owner: Node<'t>,
        advice: Option<Advice>,
    ) -> Outcome<'t, ()> {
        let source = self.source;
        let calls = |node: Node<'t>| matches!(node.kind(), "call" | "call_expression");
        if template.matches('$').count() != 1 && source.inside(owner).any(calls) {
            return Err(Doubt::new(
                node,
                "put the reply in a variable, so that it can be read more than once",
            ));
        }
        let is_target =
            |user: Node<'t>| user.kind().contains("assignment") && field(user, &["left"]) == Some(node);
        if source.parent(node).is_some_and(is_target) {
            return Err(Doubt::new(node, "this changes a reply, whose shape is different now"));
        }
        let mut template = template.to_owned();
        // Before Python 3.12, an f-string cannot hold its own kind of quote.
        if source.ancestors(node).any(|it| it.kind() == "string" && source.of(it).ends_with('"')) {
            template = template.replace('"', "'");
        }
        if source.text[owner.end_byte()..].starts_with("?.") {
            template = match template.strip_prefix("$.") {
                Some(rest) => format!("$?.{rest}"),
                None if source.inside(owner).any(calls) => {
                    format!("((it) => it && {})($)", template.replace('$', "it"))
                }
                None => format!("($ && {template})"),
            };
        }
        if template.replace('$', source.of(owner)) != source.of(node) {
            self.edit(node.byte_range(), Code::fill(&template, owner));
        } else if advice.is_none() {
            return Ok(());
        }
        let is_stream = matches!(self.kind(owner), Some(Kind::Stream { .. } | Kind::Event { .. }));
        self.report(
            if is_stream { Subject::Stream } else { Subject::Reply },
            node,
            advice.into_iter().collect(),
        );
        Ok(())
    }

    /// Puts `condition`, or its opposite, in place of a test.
    pub fn rewrite_test(&self, test: &Test<'t>, condition: &str, owner: Node<'t>) -> Outcome<'t, ()> {
        self.settle(test.literal);
        let is_compound =
            [" and ", " && ", " or ", " || "].iter().any(|operator| condition.contains(operator));
        let (equals, differs) = self.pick((" == ", " != "), (" === ", " !== "));
        let is_comparison = !is_compound && !condition.contains('(') && condition.contains(equals);
        let is_whole = self.source.user(test.node).and_then(|user| field(user, &["condition"])).map(bare)
            == Some(test.node);
        let template = match test.negated {
            true if is_comparison => condition.replace(equals, differs),
            true if is_compound || condition.contains(" in $") && !condition.contains('(') => {
                format!("{}({condition})", self.pick("not ", "!"))
            }
            true if let Some(inner) = condition.strip_prefix("!!") => format!("!{inner}"),
            true => format!("{}{condition}", self.pick("not ", "!")),
            false if is_compound && !is_whole => format!("({condition})"),
            false => condition.to_owned(),
        };
        self.rewrite_read(test.node, &template, owner, None)
    }

    pub fn equals(&self, left: &str, value: &str) -> String {
        format!("{left} {} {}", self.pick("==", "==="), quoted(value))
    }

    pub fn truth(&self, value: &str) -> String {
        self.pick(format!("bool({value})"), format!("!!{value}"))
    }

    fn or_else(&self, value: &str, empty: &str) -> String {
        format!("({value} {} {empty})", self.pick("or", "??"))
    }

    /// The text of a list of parts, among which there may be `refusals`.
    fn joined(&self, parts: &str, refusals: bool) -> String {
        let is_text = self.equals("part.type", "output_text");
        let (python, typescript) = match refusals {
            true => (format!(" if {is_text}"), format!("({is_text} ? part.text : \"\")")),
            false => (String::new(), "part.text".into()),
        };
        self.pick(
            format!("\"\".join(part.text for part in {parts}{python})"),
            format!("{parts}.map((part) => {typescript}).join(\"\")"),
        )
    }

    fn port_content(
        &self,
        reply: Node<'t>,
        content: Node<'t>,
        wanted: Option<&BTreeSet<String>>,
    ) -> Outcome<'t, ()> {
        let (source, options) = (self.source, self.options);
        let only = |kind: &str| wanted.is_some_and(|wanted| wanted.iter().eq([kind]));
        let is_indexed = |node: Node<'t>| matches!(source.form(node), Form::Index(list, _) if self.kind(list) == self.kind(content));
        let first = source.user(content).filter(|user| is_indexed(*user));
        let by_place = "a block's place differs, as reasoning comes first; pick it by its type";
        if let Some(first) = first {
            if !only("text") || !["[0]", "[-1]"].iter().any(|end| source.of(first).ends_with(end)) {
                source.member(first).into_iter().for_each(|(member, _)| _ = self.settle(member));
                return Err(Doubt::new(first, by_place));
            }
            if let Some((text, "text")) = source.member(first) {
                self.settle(text);
                let template =
                    options.pick("$.output_text".into(), self.or_else(&format!("{MESSAGE}.content"), "\"\""));
                return self.rewrite_read(text, &template, reply, None);
            }
            let is_message =
                self.equals("item.type", self.counterparts.item_type("text").unwrap_or_default());
            let found = self.pick(
                format!("next(item for item in $.output if {is_message})"),
                format!("$.output.filter((item) => {is_message})[0]"),
            );
            return self.rewrite_read(first, options.pick(&found, MESSAGE), reply, None);
        }
        let elsewhere =
            source.nodes.iter().filter(|node| node.kind().starts_with("subscript") && is_indexed(**node));
        elsewhere.for_each(|node| self.flag(Subject::Reply, Doubt::new(*node, by_place)));
        let calls = self.or_else(&format!("{MESSAGE}.tool_calls"), "[]");
        let blocks = match () {
            () if only("tool_use") => calls,
            () if only("text") => format!("[{MESSAGE}]"),
            () => format!("[{MESSAGE}, {}{calls}]", self.pick("*", "...")),
        };
        self.rewrite_read(content, options.pick("$.output", &blocks), reply, None)
    }

    fn port_block_type(
        &self,
        block: Node<'t>,
        member: Node<'t>,
        wanted: Option<&BTreeSet<String>>,
    ) -> Outcome<'t, ()> {
        let test =
            self.source.test(member).ok_or_else(|| Doubt::new(member, "blocks have other types now"))?;
        self.settle(test.literal);
        // On Chat Completions the blocks are the message, which has no type, and its calls.
        let is_mixed = self.options.pick(false, wanted.is_none_or(|wanted| wanted.len() > 1));
        let condition = match (self.counterparts.item_type(&test.value), test.value.as_str()) {
            (Some(_), _) if is_mixed => self.pick("hasattr($, \"function\")", "\"function\" in $").into(),
            (Some(kind), _) => self.equals("$.type", kind),
            (None, "text") if is_mixed => {
                self.pick("bool(getattr($, \"content\", None))", "\"content\" in $ && !!$.content").into()
            }
            (None, "text") => self.truth("$.content"),
            (None, kind) => return Err(self.no_counterpart(test.node, kind)),
        };
        self.rewrite_test(&test, &condition, block)
    }

    fn port_stop_reason(&self, reply: Node<'t>, member: Node<'t>) -> Outcome<'t, ()> {
        let place = self
            .options
            .pick("`status`, `incomplete_details` and the types in `output`", "`choices[0].finish_reason`");
        let unlike = |node| Doubt::new(node, format!("the ending is told by {place}, in other words"));
        let test = self.source.test(member).ok_or_else(|| unlike(member))?;
        self.settle(test.literal);
        let is_call = self.equals("item.type", self.counterparts.item_type("tool_use").unwrap_or_default());
        let calls = self.options.pick(
            self.pick(
                format!("any({is_call} for item in $.output)"),
                format!("$.output.some((item) => {is_call})"),
            ),
            // A forced call ends with "stop", so the finish reason does not tell.
            self.truth(&format!("{MESSAGE}.tool_calls{}", self.pick("", "?.length"))),
        );
        let ending = || self.counterparts.ending(&test.value).ok_or_else(|| unlike(test.node));
        let condition = match test.value.as_str() {
            "tool_use" => calls,
            "end_turn" => {
                let (path, value) = ending()?;
                let ended = self.equals(&format!("${path}"), &value);
                self.options.pick(format!("{ended} {}{calls}", self.pick("and not ", "&& !")), ended)
            }
            "max_tokens" => {
                let (path, value) = ending()?;
                let (holder, name) = path.rsplit_once('.').unwrap_or_default();
                let optional =
                    self.pick(format!("getattr(${holder}, \"{name}\", None)"), format!("${holder}?.{name}"));
                let ended = self.equals(&self.options.pick(optional, format!("${path}")), &value);
                if ended.contains('(') { format!("({ended})") } else { ended }
            }
            _ => return Err(unlike(test.node)),
        };
        self.rewrite_test(&test, &condition, reply)
    }

    fn port_count(&self, usage: Node<'t>, member: Node<'t>, name: &str) -> Outcome<'t, ()> {
        let optional = self.pick("details.", "details?.");
        let count = |name| {
            self.counterparts.count(name).map(|path| format!("${}", path.replace("details.", optional)))
        };
        let whole = count(name).ok_or_else(|| self.no_counterpart(member, name))?;
        let cached = ["cache_read_input_tokens", "cache_creation_input_tokens"];
        if name != "input_tokens" {
            return self.rewrite_read(member, &whole, usage, None);
        }
        if !cached.iter().any(|name| self.source.text.contains(name)) {
            let advice =
                Advice::new("input_includes_cache", "the input count now includes the cached tokens");
            return self.rewrite_read(member, &whole, usage, Some(advice));
        }
        // The program counts cached tokens itself, and must not count them twice.
        let less: String =
            cached.into_iter().filter_map(count).map(|it| format!(" - {}", self.or_else(&it, "0"))).collect();
        self.rewrite_read(member, &format!("({whole}{less})"), usage, None)
    }
}
