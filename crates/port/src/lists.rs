//! Follows lists of messages, blocks and tools to where their items are written, and rewrites those.

use std::collections::HashSet;

use serde_json::{Value, json};
use tree_sitter::Node;

use crate::code::Code;
use crate::file::{Doubt, File, Outcome};
use crate::kinds::Kind;
use crate::names::ITERATORS;
use crate::sketch::Sketch;
use crate::syntax::{Form, bare, field, parts};
use crate::{Language, Subject};

/// How many expressions one list is followed through.
const MOST_STEPS: usize = 200;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    Message,
    Tool,
    /// Text or media within a message.
    Part,
    /// A tool's result, which leaves its message.
    Result,
}

/// An expression that gives an item of a list.
pub(crate) struct Item<'t> {
    pub node: Node<'t>,
    place: Place<'t>,
}

#[derive(Clone, Copy)]
enum Place<'t> {
    /// Among others, so that several items can take its place.
    Listed,
    /// The argument of this call of Python's `append` on this list.
    Appended(Node<'t>, Node<'t>),
    Alone,
}

/// What an item becomes.
enum Piece {
    One(Code),
    /// Every item of a list.
    All(Code),
}

#[derive(Default)]
struct Search<'t> {
    items: Vec<Item<'t>>,
    unseen: Vec<Node<'t>>,
    /// Mentions of the list at which items are taken out.
    readers: Vec<Node<'t>>,
    visited: HashSet<usize>,
}

impl<'t> File<'t> {
    /// The items of a list, if the file shows them all.
    pub fn items(&self, list: Node<'t>) -> Outcome<'t, Vec<Item<'t>>> {
        let search = self.search(list);
        search.unseen.first().map_or(Ok(search.items), |node| Err(Doubt::unseen(*node)))
    }

    fn search(&self, list: Node<'t>) -> Search<'t> {
        let mut search = Search::default();
        self.search_list(list, 0, &mut search);
        search
    }

    fn search_list(&self, list: Node<'t>, depth: usize, search: &mut Search<'t>) {
        let source = self.source;
        let mentions = self.names.mentions(list);
        if !search.visited.insert(mentions.first().unwrap_or(&list).id()) {
            return;
        }
        let mut inner =
            |lists: &[Node<'t>]| lists.iter().for_each(|it| self.search_list(*it, depth + 1, search));
        match (source.form(list), source.method(list)) {
            _ if depth > MOST_STEPS => search.unseen.push(list),
            (Form::List(items), _) => {
                items.iter().for_each(|it| self.search_item(*it, Place::Listed, depth, search))
            }
            (Form::Comprehension(item), _) => self.search_item(item, Place::Alone, depth, search),
            (Form::Sum(left, right), _) => inner(&[left, right]),
            (Form::Call(callee, lists), _) if matches!(source.of(callee), "list" | "Promise.all") => {
                inner(&lists)
            }
            (_, Some((list, "copy", _))) => inner(&[list]),
            (_, Some((list, "concat", more))) => inner(&[vec![list], more].concat()),
            (_, Some((_, "map", callback))) if !callback.is_empty() => {
                let results = self.names.results(self.names.definition(callback[0]).unwrap_or(callback[0]));
                search.unseen.extend(results.is_empty().then_some(list));
                results.into_iter().for_each(|item| self.search_item(item, Place::Alone, depth, search));
            }
            _ => match self.names.values(list) {
                Some(values) => inner(&values),
                None => search.unseen.push(list),
            },
        }
        mentions.iter().for_each(|mention| self.search_additions(*mention, depth + 1, search));
    }

    /// What is put into a list at one mention of its variable.
    fn search_additions(&self, list: Node<'t>, depth: usize, search: &mut Search<'t>) {
        let source = self.source;
        let Some(user) = source.user(list) else { return };
        if user.kind() == "augmented_assignment" && field(user, &["left"]) == Some(list) {
            field(user, &["right"]).into_iter().for_each(|more| self.search_list(more, depth, search));
        }
        // Code that takes items out relies on their shape and number.
        let takes_items = match source.form(user) {
            Form::Index(_, index) => index.kind() != "slice" && bare(index) != list,
            Form::Member(_, name) => {
                ITERATORS.contains(&name) || matches!(name, "pop" | "shift" | "at" | "splice")
            }
            _ => user.kind().starts_with("for_") && field(user, &["right"]) == Some(list),
        };
        search.readers.extend(takes_items.then_some(list));
        let Some((method, name)) = source.member(list) else { return };
        let Some((call, arguments)) = source.call(method) else { return };
        for (index, argument) in arguments.into_iter().enumerate() {
            match (name, index) {
                ("append", _) => self.search_item(argument, Place::Appended(call, list), depth, search),
                ("push" | "unshift", _) | ("splice", 2..) => {
                    self.search_item(argument, Place::Listed, depth, search)
                }
                ("insert", 1) => self.search_item(argument, Place::Alone, depth, search),
                ("extend", _) => self.search_list(argument, depth, search),
                _ => {}
            }
        }
    }

    fn search_item(&self, node: Node<'t>, place: Place<'t>, depth: usize, search: &mut Search<'t>) {
        if !search.visited.insert(node.id()) {
            return;
        }
        let is_changed = !self.names.mentions(node).is_empty()
            && self.names.definition(node).is_some()
            && self.names.constant(node).is_none();
        match (self.source.form(node), self.names.values(node)) {
            (Form::Spread(list), _) => self.search_list(list, depth + 1, search),
            (Form::Object, _) => search.items.push(Item { node, place }),
            (_, Some(values)) if depth < MOST_STEPS && !is_changed => {
                values.into_iter().for_each(|value| self.search_item(value, Place::Alone, depth + 1, search));
            }
            _ => search.unseen.push(node),
        }
    }

    pub fn port_list(&self, list: Node<'t>, role: Role) {
        let subject = if role == Role::Tool { Subject::Tool } else { Subject::Message };
        let Search { items, unseen, readers, .. } = self.search(list);
        unseen.into_iter().for_each(|node| self.flag(subject, Doubt::unseen(node)));
        for node in readers {
            self.flag(
                subject,
                Doubt::new(node, "this takes items from a list in which they change shape and number"),
            );
        }
        for item in items.iter().filter(|item| self.settle(bare(item.node))) {
            if let Err(doubt) = self.port_item(item, role, subject) {
                self.flag(subject, doubt);
            }
        }
    }

    /// The conversation, behind the messages that stand for the system text.
    pub fn port_history(&self, list: Node<'t>, mut lead: Vec<Code>) -> Code {
        let source = self.source;
        self.port_list(list, Role::Message);
        if let Form::List(items) = source.form(self.names.constant(list).unwrap_or(list))
            && let Some(last) = items.last()
            && source
                .get(*last, "role")
                .and_then(|role| source.string(role))
                .is_some_and(|role| role == "assistant")
        {
            let message = "OpenAI's models do not carry on a started answer; ask for the form in the prompt";
            self.flag(Subject::Message, Doubt::new(*last, message));
        }
        match source.form(list) {
            _ if lead.is_empty() => return list.into(),
            Form::List(items) => lead.extend(items.into_iter().map(Code::from)),
            _ => lead.push(self.spread(self.operand(list))),
        }
        Code::list(lead)
    }

    fn spread(&self, list: Code) -> Code {
        Code::fill(self.pick("*$", "...$"), list)
    }

    fn port_item(&self, item: &Item<'t>, role: Role, subject: Subject) -> Outcome<'t, ()> {
        let node = item.node;
        if role == Role::Message && self.port_by_content(item)? {
            return Ok(());
        }
        let mut sketch = Sketch::new(self);
        let value = sketch.read("", node)?;
        let translation = match role {
            Role::Message => self.options.message(&value),
            Role::Tool => self.options.tool(&value),
            Role::Part => self.options.part(&value),
            Role::Result => self.options.message(&json!({"role": "user", "content": [value]})),
        };
        let translation = translation.map_err(|message| Doubt::new(node, message))?;
        let outputs = translation.value.as_array().map_or(&[][..], Vec::as_slice);
        if let Some(lost) = sketch.lost(&translation.value).or(outputs.is_empty().then_some(node)) {
            let reason =
                translation.notes.first().map(|note| format!(": {}", note.message)).unwrap_or_default();
            return Err(Doubt::new(lost, format!("{} has no place for this here{reason}", self.options.to)));
        }
        // A role with plain text is a message in all three protocols.
        let is_plain = role == Role::Message && value["content"].is_string() && parts(bare(node)).len() == 2;
        if !is_plain {
            // Away from its list, a tag would get the type `string`.
            if self.is_typed && matches!(item.place, Place::Alone) {
                let tags = outputs.iter().flat_map(|output| ["type", "role"].map(|name| output.get(name)));
                tags.flatten().for_each(|tag| sketch.keep(tag, Code::Text(format!("{tag} as const"))));
            }
            let pieces = outputs.iter().map(|output: &Value| Piece::One(sketch.print(output))).collect();
            let rewritten = self.replace(item, pieces)?;
            self.report(subject, rewritten, translation.advice());
        }
        sketch.doubts.extend(translation.work().map(|message| Doubt::new(node, message)));
        sketch.doubts.into_iter().for_each(|doubt| self.flag(subject, doubt));
        Ok(())
    }

    /// Ports a message whose content is a reply's or a list that is built elsewhere. Says whether it is one.
    fn port_by_content(&self, item: &Item<'t>) -> Outcome<'t, bool> {
        let source = self.source;
        let Some(content) = source.get(item.node, "content").filter(|_| parts(bare(item.node)).len() == 2)
        else {
            return Ok(false);
        };
        let piece = match source.form(content) {
            Form::Member(reply, "content") if self.kind(reply) == Some(Kind::Reply) => {
                let role = source.get(item.node, "role").map(bare);
                role.into_iter().chain([bare(content)]).for_each(|node| _ = self.settle(node));
                self.progress.borrow_mut().followed.insert(bare(content).id());
                self.echo(reply)
            }
            Form::List(blocks) if blocks.iter().all(|it| matches!(source.form(*it), Form::Object)) => {
                return Ok(false);
            }
            _ if self.is_text(content, 0) => return Ok(false),
            _ => {
                let blocks = self.search(content).items;
                let has = |node, name, wanted| {
                    source.get(node, name).and_then(|it| source.string(it)).is_some_and(|it| it == wanted)
                };
                let results = blocks.iter().filter(|block| has(block.node, "type", "tool_result")).count();
                if blocks.is_empty() {
                    return Ok(false);
                } else if !has(item.node, "role", "user") || results > 0 && results < blocks.len() {
                    return Err(Doubt::new(
                        content,
                        "these blocks become separate items; build those in place of this message",
                    ));
                } else if results == 0 {
                    self.port_list(content, Role::Part);
                    return Ok(true);
                }
                self.port_list(content, Role::Result);
                Piece::All(self.operand(content))
            }
        };
        let rewritten = self.replace(item, vec![piece])?;
        self.report(Subject::Message, rewritten, Vec::new());
        Ok(true)
    }

    /// What takes a reply back into the conversation.
    fn echo(&self, reply: Node<'t>) -> Piece {
        let source = self.source;
        let has_helper =
            || source.nodes.iter().filter_map(|node| self.site(*node)).any(|site| site.method != "create");
        let content = self.options.pick("$.output", "$.choices[0].message");
        let template = match source.language {
            // TypeScript's `stream` and `parse` add members that the API refuses.
            Language::TypeScript if has_helper() => format!(
                "JSON.parse(JSON.stringify({content}, (key, value) => (key.startsWith(\"parsed\") ? undefined : value)))"
            ),
            _ if self.is_typed => self.options.pick("toResponseInputItems($.output)", content).into(),
            _ => content.into(),
        };
        let code = Code::fill(&template, reply);
        self.options.pick(Piece::All(code.clone()), Piece::One(code))
    }

    /// Puts `pieces` in the item's place, and gives the node that changed.
    fn replace(&self, item: &Item<'t>, pieces: Vec<Piece>) -> Outcome<'t, Node<'t>> {
        let listed = pieces.iter().map(|piece| match piece {
            Piece::One(code) => code.clone(),
            Piece::All(list) => self.spread(list.clone()),
        });
        let (node, code) = match (&pieces[..], item.place) {
            ([Piece::One(code)], _) => (bare(item.node), code.clone()),
            (_, Place::Listed) => {
                (item.node, Code::Joined(listed.flat_map(|it| [", ".into(), it]).skip(1).collect()))
            }
            (_, Place::Appended(call, list)) => {
                let more = if let [Piece::All(list)] = &pieces[..] {
                    list.clone()
                } else {
                    Code::list(listed.collect())
                };
                (call, Code::Joined(vec![list.into(), Code::fill(".extend($)", more)]))
            }
            (_, Place::Alone) => {
                return Err(Doubt::new(
                    item.node,
                    "this becomes several items, and there is room for one; add them all to the list",
                ));
            }
        };
        self.edit(node.byte_range(), code);
        Ok(node)
    }
}
