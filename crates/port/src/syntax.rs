//! One view of Python's and TypeScript's syntax trees.

use std::collections::HashMap;

use serde_json::Value;
use tree_sitter::Node;

use crate::Language;

/// What an expression is, in either language.
pub(crate) enum Form<'t> {
    Member(Node<'t>, &'t str),
    Index(Node<'t>, Node<'t>),
    Call(Node<'t>, Vec<Node<'t>>),
    Object,
    List(Vec<Node<'t>>),
    Spread(Node<'t>),
    /// A comprehension or generator, with the expression that gives each item.
    Comprehension(Node<'t>),
    Either(Node<'t>, Node<'t>),
    Sum(Node<'t>, Node<'t>),
    Literal(Value),
    /// A string with escapes, several lines or expressions in it.
    Text,
    Other,
}

/// A test of whether an expression equals a string.
pub(crate) struct Test<'t> {
    pub node: Node<'t>,
    pub literal: Node<'t>,
    pub value: String,
    pub negated: bool,
}

pub(crate) struct Source<'t> {
    pub text: &'t str,
    pub language: Language,
    pub root: Node<'t>,
    /// Every named node, in the order of the text.
    pub nodes: Vec<Node<'t>>,
    parents: HashMap<usize, Node<'t>>,
}

/// The named children of `node`, without comments.
pub(crate) fn parts(node: Node<'_>) -> Vec<Node<'_>> {
    node.named_children(&mut node.walk()).filter(|child| !child.is_extra()).collect()
}

pub(crate) fn field<'t>(node: Node<'t>, names: &[&str]) -> Option<Node<'t>> {
    names.iter().find_map(|name| node.child_by_field_name(name))
}

/// The expression inside brackets, `await` or a type assertion.
fn wrapped(node: Node<'_>) -> Option<Node<'_>> {
    let wraps = matches!(
        node.kind(),
        "parenthesized_expression"
            | "await"
            | "await_expression"
            | "as_expression"
            | "satisfies_expression"
            | "non_null_expression"
    );
    wraps.then(|| parts(node).first().copied()).flatten()
}

pub(crate) fn bare(node: Node<'_>) -> Node<'_> {
    std::iter::successors(Some(node), |node| wrapped(*node)).last().unwrap_or(node)
}

pub(crate) fn is_function(node: Node<'_>) -> bool {
    matches!(
        node.kind(),
        "function_definition"
            | "lambda"
            | "function_declaration"
            | "generator_function_declaration"
            | "function_expression"
            | "arrow_function"
            | "method_definition"
    )
}

impl<'t> Source<'t> {
    pub fn new(text: &'t str, language: Language, root: Node<'t>) -> Self {
        let (mut nodes, mut parents, mut waiting) = (Vec::new(), HashMap::new(), vec![root]);
        let mut cursor = root.walk();
        while let Some(node) = waiting.pop() {
            nodes.push(node);
            let first = waiting.len();
            waiting.extend(node.named_children(&mut cursor));
            waiting[first..].reverse();
            parents.extend(waiting[first..].iter().map(|child| (child.id(), node)));
        }
        Self { text, language, root, nodes, parents }
    }

    pub fn of(&self, node: Node<'_>) -> &'t str {
        self.text.get(node.byte_range()).unwrap_or_default()
    }

    pub fn parent(&self, node: Node<'_>) -> Option<Node<'t>> {
        self.parents.get(&node.id()).copied()
    }

    pub fn ancestors(&self, node: Node<'t>) -> impl Iterator<Item = Node<'t>> {
        std::iter::successors(self.parent(node), |node| self.parent(*node))
    }

    /// The nodes that lie within `node`, itself included.
    pub fn inside(&self, node: Node<'t>) -> impl Iterator<Item = Node<'t>> {
        let first = self.nodes.partition_point(|other| other.start_byte() < node.start_byte());
        let from_there = self.nodes[first..].iter().copied();
        from_there
            .take_while(move |other| other.start_byte() < node.end_byte())
            .filter(move |other| other.end_byte() <= node.end_byte())
    }

    /// `node` with whatever wraps it.
    pub fn outer(&self, node: Node<'t>) -> Node<'t> {
        let wrapper = |node: &Node<'t>| self.parent(*node).filter(|parent| wrapped(*parent) == Some(*node));
        std::iter::successors(Some(node), wrapper).last().unwrap_or(node)
    }

    /// The expression or statement that uses `node`.
    pub fn user(&self, node: Node<'t>) -> Option<Node<'t>> {
        self.parent(self.outer(node))
    }

    /// The access to a member of `node`, with the member's name.
    pub fn member(&self, node: Node<'t>) -> Option<(Node<'t>, &'t str)> {
        let user = self.user(node)?;
        match self.form(user) {
            Form::Member(object, name) if bare(object) == bare(node) => Some((user, name)),
            _ => None,
        }
    }

    /// The call of `node`, with its arguments.
    pub fn call(&self, node: Node<'t>) -> Option<(Node<'t>, Vec<Node<'t>>)> {
        let user = self.user(node)?;
        match self.form(user) {
            Form::Call(callee, arguments) if bare(callee) == bare(node) => Some((user, arguments)),
            _ => None,
        }
    }

    /// The receiver, name and arguments of a method call.
    pub fn method(&self, node: Node<'t>) -> Option<(Node<'t>, &'t str, Vec<Node<'t>>)> {
        let Form::Call(callee, arguments) = self.form(node) else { return None };
        let Form::Member(object, name) = self.form(callee) else { return None };
        Some((object, name, arguments))
    }

    pub fn form(&self, node: Node<'t>) -> Form<'t> {
        self.known_form(bare(node)).unwrap_or(Form::Other)
    }

    fn known_form(&self, node: Node<'t>) -> Option<Form<'t>> {
        let get = |names: &[&str]| field(node, names);
        Some(match node.kind() {
            "attribute" | "member_expression" => {
                Form::Member(get(&["object"])?, self.of(get(&["attribute", "property"])?))
            }
            "nested_type_identifier" | "nested_identifier" => {
                let parts = parts(node);
                Form::Member(*parts.first()?, self.of(*parts.last()?))
            }
            "subscript" | "subscript_expression" => {
                Form::Index(get(&["value", "object"])?, get(&["subscript", "index"])?)
            }
            "call" | "call_expression" | "new_expression" => {
                let listed = |list: Node<'t>| match list.kind() {
                    "generator_expression" => vec![list],
                    _ => parts(list),
                };
                Form::Call(
                    get(&["function", "constructor"])?,
                    get(&["arguments"]).map(listed).unwrap_or_default(),
                )
            }
            "dictionary" | "object" => Form::Object,
            "list" | "tuple" | "array" => Form::List(parts(node)),
            "list_splat" | "dictionary_splat" | "spread_element" => Form::Spread(*parts(node).first()?),
            "list_comprehension" | "generator_expression" => Form::Comprehension(get(&["body"])?),
            "conditional_expression" => Form::Either(*parts(node).first()?, *parts(node).last()?),
            "ternary_expression" => Form::Either(get(&["consequence"])?, get(&["alternative"])?),
            "binary_operator" | "boolean_operator" | "binary_expression" => {
                match get(&["operator"])?.kind() {
                    "+" => Form::Sum(get(&["left"])?, get(&["right"])?),
                    "or" | "||" | "??" => Form::Either(get(&["left"])?, get(&["right"])?),
                    _ => return None,
                }
            }
            "true" | "false" => Form::Literal(Value::Bool(node.kind() == "true")),
            "none" | "null" | "undefined" => Form::Literal(Value::Null),
            "integer" | "float" | "number" | "unary_operator" | "unary_expression" => {
                Form::Literal(Value::Number(self.of(node).replace('_', "").parse().ok()?))
            }
            "string" => {
                let inner = ['"', '\'']
                    .iter()
                    .find_map(|quote| self.of(node).strip_prefix(*quote)?.strip_suffix(*quote));
                let is_plain =
                    |inner: &&str| !inner.contains(['\\', '\n']) && !inner.starts_with(['"', '\'']);
                inner.filter(is_plain).map_or(Form::Text, |inner| Form::Literal(inner.into()))
            }
            "concatenated_string" | "template_string" => Form::Text,
            _ => return None,
        })
    }

    pub fn string(&self, node: Node<'t>) -> Option<String> {
        match self.form(node) {
            Form::Literal(Value::String(text)) => Some(text),
            _ => None,
        }
    }

    /// The name and value of an object's member or a keyword argument.
    pub fn entry(&self, node: Node<'t>) -> Option<(String, Node<'t>)> {
        if node.kind() == "shorthand_property_identifier" {
            return Some((self.of(node).to_owned(), node));
        }
        let key =
            field(node, &["key", "name"]).filter(|_| matches!(node.kind(), "pair" | "keyword_argument"))?;
        let is_name = node.kind() == "keyword_argument" || key.kind() == "property_identifier";
        let name = if is_name { self.of(key).to_owned() } else { self.string(key)? };
        Some((name, field(node, &["value"])?))
    }

    /// The value that an object or an argument list gives for `name`.
    pub fn get(&self, node: Node<'t>, name: &str) -> Option<Node<'t>> {
        let mut entries = parts(bare(node)).into_iter().filter_map(|part| self.entry(part));
        entries.find(|(key, _)| key == name).map(|(_, value)| value)
    }

    /// The comparison of `node` with a string.
    pub fn test(&self, node: Node<'t>) -> Option<Test<'t>> {
        let user = self.user(node)?;
        let [left, right] = parts(user)[..] else { return None };
        let negated = match field(user, &["operator", "operators"])?.kind() {
            "==" | "===" => false,
            "!=" | "!==" => true,
            _ => return None,
        };
        let literal = if bare(left) == node { right } else { left };
        Some(Test { node: user, literal, value: self.string(literal)?, negated })
    }
}
