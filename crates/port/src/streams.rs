//! Rewrites the use of streams and their events.

use tree_sitter::Node;

use crate::code::{Code, quoted};
use crate::file::{Doubt, File, Outcome};
use crate::kinds::Kind;
use crate::syntax::{bare, field, parts};
use crate::{Advice, Language, Subject};

/// The deltas whose pieces mean the same in the target. Those of a call's arguments need its id and name too.
const DELTAS: [(&str, &str); 2] = [("text_delta", "text"), ("thinking_delta", "thinking")];

impl<'t> File<'t> {
    /// The condition under which an event `$` carries a piece of this kind, and the piece.
    fn delta(&self, name: &str, helper: bool) -> Option<(String, String)> {
        let (_, member) = DELTAS.iter().find(|(delta, member)| name == *delta || name == *member)?;
        Some(match self.counterparts.delta(member)? {
            (Some(event), path) => (self.equals("$.type", event), format!("${path}")),
            // OpenAI's own models show no reasoning on Chat Completions.
            _ if *member != "text" => return None,
            // Python's helper makes events of its own from the chunks.
            _ if helper && self.source.language == Language::Python => {
                (self.equals("$.type", "content.delta"), "$.delta".into())
            }
            (None, path) => {
                let there =
                    self.pick(format!("$.choices and ${path}"), format!("${}", path.replace("].", "]?.")));
                (self.truth(&there), format!("${path}"))
            }
        })
    }

    pub fn port_stream_read(
        &self,
        owner: Node<'t>,
        kind: Kind,
        member: Node<'t>,
        name: &str,
    ) -> Outcome<'t, ()> {
        let (source, options) = (self.source, self.options);
        let unknown = || self.no_counterpart(member, name);
        match (kind, name) {
            (Kind::Event { helper }, _) => self.port_event_read(owner, helper, member, name),
            (_, "close" | "until_done" | "abort" | "done" | "controller") => Ok(()),
            (_, "get_final_message" | "finalMessage") => {
                let method = self.pick(
                    options.pick("$.get_final_response", "$.get_final_completion"),
                    options.pick("$.finalResponse", "$.finalChatCompletion"),
                );
                let advice = Advice::new(
                    "cut_answer_raises",
                    "the SDK can raise here if the output limit cut the answer",
                );
                self.rewrite_read(member, method, owner, Some(advice))
            }
            (_, "text_stream") => {
                let (condition, piece) = self.delta("text", true).ok_or_else(unknown)?;
                let statement = source.ancestors(member).find(|it| it.kind() == "with_statement");
                let statement =
                    statement.ok_or_else(|| Doubt::new(member, "iterate over the stream's events here"))?;
                let repeat = if source.of(statement).starts_with("async") { "async for" } else { "for" };
                let [condition, piece] = [condition, piece].map(|text| text.replace('$', "event"));
                self.rewrite_read(
                    member,
                    &format!("({piece} {repeat} event in $ if {condition})"),
                    owner,
                    None,
                )
            }
            (_, "on") => self.port_listener(member),
            _ => Err(unknown()),
        }
    }

    /// Rewrites TypeScript's `stream.on(EVENT, listener)`.
    fn port_listener(&self, on: Node<'t>) -> Outcome<'t, ()> {
        let source = self.source;
        let unknown = |node| {
            Doubt::new(node, format!("the events of {} have other names and members", self.options.to))
        };
        let (call, arguments) = source.call(on).ok_or_else(|| unknown(on))?;
        let [name, listener] = arguments[..] else { return Err(unknown(on)) };
        self.settle(name);
        match (source.string(name).as_deref(), self.counterparts.delta("text")) {
            (Some("error" | "end" | "abort" | "connect"), _) => return Ok(()),
            (Some("text"), Some((None, _))) => self.edit(name.byte_range(), "\"content\""),
            (Some("text"), Some((Some(event), path))) => {
                let list = field(listener, &["parameters", "parameter"]).ok_or_else(|| unknown(name))?;
                let names: Vec<_> = source.inside(list).filter(|node| node.kind() == "identifier").collect();
                let members = [path.trim_start_matches('.'), "snapshot"].into_iter().zip(names);
                let members: Vec<_> =
                    members.map(|(member, name)| format!("{member}: {}", source.of(name))).collect();
                self.edit(name.byte_range(), Code::Text(quoted(event)));
                self.edit(list.byte_range(), Code::Text(format!("({{ {} }})", members.join(", "))));
            }
            _ => return Err(unknown(name)),
        }
        self.report(Subject::Stream, field(call, &["arguments"]).unwrap_or(call), Vec::new());
        Ok(())
    }

    fn port_event_read(
        &self,
        event: Node<'t>,
        helper: bool,
        member: Node<'t>,
        name: &str,
    ) -> Outcome<'t, ()> {
        let source = self.source;
        let inner = source.member(member).filter(|_| name == "delta");
        let (read, last) = inner.unwrap_or((member, name));
        self.settle(read);
        let Some(test) = source.test(read).filter(|_| last == "type") else {
            let (_, piece) = self.delta(last, helper).ok_or_else(|| self.unlike_event(read, last))?;
            return self.rewrite_read(read, &piece, event, None);
        };
        self.settle(test.literal);
        if test.value != "content_block_delta" {
            let (condition, _) =
                self.delta(&test.value, helper).ok_or_else(|| self.unlike_event(test.node, &test.value))?;
            return self.rewrite_test(&test, &condition, event);
        }
        // A test of the delta's type that follows at once says it all.
        if let Some(both) = source.user(test.node).filter(|_| !test.negated)
            && field(both, &["operator"]).is_some_and(|it| matches!(it.kind(), "and" | "&&"))
            && let [_, second] = parts(both)[..]
            && let [subject, literal] = parts(bare(second))[..]
            && source.of(subject) == format!("{}.delta.type", source.of(event))
            && source.test(subject).is_some_and(|test| !test.negated)
            && source.string(literal).is_some_and(|kind| self.delta(&kind, helper).is_some())
        {
            self.edit(both.byte_range(), second);
            return Ok(());
        }
        let read_here =
            DELTAS.iter().filter(|(delta, member)| *member == "text" || source.text.contains(delta));
        let conditions: Vec<_> =
            read_here.filter_map(|(delta, _)| Some(self.delta(delta, helper)?.0)).collect();
        self.rewrite_test(&test, &conditions.join(self.pick(" or ", " || ")), event)
    }

    fn unlike_event(&self, node: Node<'t>, name: &str) -> Doubt<'t> {
        match self.counterparts.delta(name) {
            Some((Some(event), path)) => {
                Doubt::new(node, format!("this comes as `{}` of `{event}` events", &path[1..]))
            }
            Some((None, path)) if path.contains("tool_calls") => Doubt::new(
                node,
                format!("this comes in `{}`, to be joined by each call's `index`", &path[1..]),
            ),
            _ => self.no_counterpart(node, name),
        }
    }
}
