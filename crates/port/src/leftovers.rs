//! Flags what belongs to Messages, and was reached from no call.

use std::collections::HashSet;

use tree_sitter::Node;

use crate::Subject;
use crate::file::{Doubt, File};
use crate::syntax::Form;

/// Words that only Messages uses, by what they are about.
const WORDS: &[(Subject, &[&str])] = &[
    (Subject::Message, &["tool_use", "tool_result", "redacted_thinking", "server_tool_use"]),
    (Subject::Reply, &["end_turn", "pause_turn"]),
    (
        Subject::Stream,
        &[
            "message_start",
            "message_delta",
            "message_stop",
            "content_block_start",
            "content_block_delta",
            "content_block_stop",
            "text_delta",
            "input_json_delta",
            "thinking_delta",
            "signature_delta",
        ],
    ),
];

const KEYS: &[(Subject, &str)] = &[
    (Subject::Tool, "input_schema"),
    (Subject::Message, "tool_use_id"),
    (Subject::Message, "cache_control"),
];

const MEMBERS: &[&str] = &["stop_reason", "cache_read_input_tokens", "cache_creation_input_tokens"];

impl<'t> File<'t> {
    pub fn flag_leftovers(&self) {
        let source = self.source;
        // Other libraries use some of these words too, so they count only beside the SDK.
        let uses_sdk = self.has_findings();
        let mut lines = HashSet::new();
        for node in source.nodes.iter().copied() {
            if node.is_error() && uses_sdk && lines.insert(usize::MAX) {
                self.flag(
                    Subject::Syntax,
                    Doubt::new(node, "this could not be parsed, so calls in it may be missed"),
                );
            }
            if let Some((subject, node, message)) = self.leftover(node, uses_sdk)
                && !self.is_covered(node)
                && lines.insert(node.start_position().row)
            {
                self.flag(subject, Doubt::new(node, message));
            }
        }
    }

    fn leftover(&self, node: Node<'t>, uses_sdk: bool) -> Option<(Subject, Node<'t>, String)> {
        let source = self.source;
        let stray = |subject, node, word: &str| {
            Some((
                subject,
                node,
                format!("`{word}` belongs to Messages, and could not be traced to a call; port it by hand"),
            ))
        };
        match node.kind() {
            "attribute" | "member_expression" => match source.form(node) {
                Form::Member(owner, "assistants" | "threads")
                    if matches!(source.form(owner), Form::Member(_, "beta")) =>
                {
                    let message = "the Assistants API is retired; use Responses, with a conversation in place of a thread";
                    Some((Subject::Assistants, node, message.into()))
                }
                Form::Member(_, name) if uses_sdk && MEMBERS.contains(&name) => {
                    stray(Subject::Reply, node, name)
                }
                _ => None,
            },
            "string" if uses_sdk => {
                let word = source.string(node)?;
                let (subject, _) = WORDS.iter().find(|(_, words)| words.contains(&word.as_str()))?;
                stray(*subject, node, &word)
            }
            "dictionary" | "object" => {
                let (subject, key) = KEYS.iter().find(|(_, key)| source.get(node, key).is_some())?;
                let is_sure = *key == "tool_use_id" && source.get(node, "type").is_some()
                    || *key == "input_schema"
                        && source.get(node, "name").is_some()
                        && crate::names_the_vendor(source.text);
                stray(*subject, node, key).filter(|_| uses_sdk || is_sure)
            }
            _ => None,
        }
    }

    /// Whether `node` is dealt with, or is part of a literal that is.
    fn is_covered(&self, node: Node<'t>) -> bool {
        let is_literal = |it: &Node<'t>| {
            matches!(
                it.kind(),
                "pair"
                    | "dictionary"
                    | "object"
                    | "list"
                    | "array"
                    | "keyword_argument"
                    | "argument_list"
                    | "as_expression"
            )
        };
        self.is_settled(node)
            || self.source.ancestors(node).take_while(is_literal).any(|it| self.is_settled(it))
    }
}
