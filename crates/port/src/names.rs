//! Follows variables and functions within one file.

use std::collections::{HashMap, HashSet};

use tree_sitter::Node;

use crate::Language;
use crate::syntax::{Form, Source, bare, field, is_function, parts};

/// Methods of an array that hand each item to a callback.
pub(crate) const ITERATORS: &[&str] =
    &["map", "flatMap", "filter", "find", "findLast", "forEach", "some", "every"];

/// Where a variable gets a value.
#[derive(Clone, Copy)]
pub(crate) enum Origin<'t> {
    Value(Node<'t>),
    /// Each item of a list, within a loop or callback.
    Item {
        list: Node<'t>,
        within: Node<'t>,
    },
    Parameter {
        function: Node<'t>,
        declaration: Node<'t>,
    },
    /// A declaration without a value.
    Unset,
    /// An import, or a part of a pattern.
    Unknown,
}

/// A variable: its scope and name. The scope of `self.name` is the class.
type Key<'t> = (usize, &'t str);

pub(crate) struct Names<'t> {
    source: &'t Source<'t>,
    keys: HashMap<usize, Key<'t>>,
    mentions: HashMap<Key<'t>, Vec<Node<'t>>>,
    origins: HashMap<Key<'t>, Vec<(Node<'t>, Origin<'t>)>>,
}

impl<'t> Names<'t> {
    pub fn new(source: &'t Source<'t>) -> Self {
        let mut names =
            Self { source, keys: HashMap::new(), mentions: HashMap::new(), origins: HashMap::new() };
        let variables: Vec<_> =
            source.nodes.iter().copied().filter(|node| names.is_variable(*node)).collect();
        let mut declared: HashSet<Key<'t>> = variables
            .iter()
            .filter_map(|node| Some((names.declared_in(*node)?.id(), source.of(*node))))
            .collect();
        for node in &variables {
            if source
                .parent(*node)
                .is_some_and(|it| matches!(it.kind(), "global_statement" | "nonlocal_statement"))
                && let Some(function) = source.ancestors(*node).find(|scope| is_function(*scope))
            {
                declared.remove(&(function.id(), source.of(*node)));
            }
        }
        let local = variables.into_iter().map(|node| {
            let scope =
                source.ancestors(node).find(|scope| declared.contains(&(scope.id(), source.of(node))));
            (node, (scope.unwrap_or(source.root).id(), source.of(node)))
        });
        let attributes = source.nodes.iter().filter_map(|node| Some((*node, names.attribute(*node)?)));
        let mut keyed: HashMap<_, _> = local.chain(attributes).collect();
        for (node, key) in source.nodes.iter().filter_map(|node| keyed.remove_entry(node)) {
            names.keys.insert(node.id(), key);
            names.mentions.entry(key).or_default().push(node);
            if let Some(origin) = names.origin(node) {
                names.origins.entry(key).or_default().push((node, origin));
            }
        }
        names
    }

    fn is_variable(&self, node: Node<'t>) -> bool {
        match node.kind() {
            "identifier" => self.source.parent(node).is_none_or(|parent| match parent.kind() {
                "attribute" => field(parent, &["attribute"]) != Some(node),
                "keyword_argument" => field(parent, &["name"]) != Some(node),
                _ => true,
            }),
            "type_identifier" => {
                self.source.parent(node).is_none_or(|it| it.kind() != "nested_type_identifier")
            }
            kind => kind.starts_with("shorthand_property_identifier"),
        }
    }

    /// The key of `self.name`, `this.name`, or a field or method where its class declares it.
    fn attribute(&self, node: Node<'t>) -> Option<Key<'t>> {
        let source = self.source;
        let is_class =
            |it: &Node<'_>| matches!(it.kind(), "class_definition" | "class_declaration" | "class");
        let name = match node.kind() {
            "attribute" | "member_expression" => match source.form(node) {
                Form::Member(object, name) if matches!(source.of(object), "self" | "this") => name,
                _ => return None,
            },
            "identifier" | "property_identifier" | "private_property_identifier" => {
                let parent = source.parent(node).filter(|parent| field(*parent, &["name"]) == Some(node))?;
                let is_member = is_function(parent) || parent.kind() == "public_field_definition";
                let owner = source.ancestors(parent).find(|it| is_class(it) || is_function(*it));
                owner.filter(|owner| is_member && is_class(owner)).map(|_| source.of(node))?
            }
            _ => return None,
        };
        Some((source.ancestors(node).find(is_class)?.id(), name))
    }

    /// The scope in which this mention declares its variable.
    fn declared_in(&self, node: Node<'t>) -> Option<Node<'t>> {
        let source = self.source;
        let (origin, parent) = (self.origin(node)?, source.parent(node)?);
        let is_scope = |scope: &Node<'t>| {
            let is_own_name = *scope == parent && field(parent, &["name"]) == Some(node);
            is_function(*scope) && !is_own_name
                || matches!(scope.kind(), "statement_block" | "for_in_statement" | "generator_expression")
                || scope.kind().ends_with("_comprehension")
        };
        let assigns = source.language == Language::TypeScript && parent.kind() == "assignment_expression";
        match origin {
            Origin::Parameter { function, .. } => Some(function),
            _ => source.ancestors(node).find(is_scope).filter(|_| !assigns),
        }
    }

    /// How this mention gives its variable a value, if it does.
    pub fn origin(&self, node: Node<'t>) -> Option<Origin<'t>> {
        let source = self.source;
        let parent = source.parent(node)?;
        let is = |names: &[&str]| field(parent, names) == Some(node);
        let value = || field(parent, &["right", "value"]);
        let (function, declaration) = match parent.kind() {
            "assignment"
            | "assignment_expression"
            | "variable_declarator"
            | "named_expression"
            | "public_field_definition" => {
                return is(&["left", "name"]).then(|| value().map_or(Origin::Unset, Origin::Value));
            }
            "for_statement" | "for_in_clause" | "for_in_statement" if is(&["left"]) => {
                return Some(Origin::Item { list: value()?, within: parent });
            }
            "as_pattern_target" => return Some(Origin::Value(*parts(source.parent(parent)?).first()?)),
            "pattern_list"
            | "tuple_pattern"
            | "array_pattern"
            | "object_pattern"
            | "pair_pattern"
            | "list_splat_pattern"
            | "dictionary_splat_pattern"
            | "rest_pattern" => return Some(Origin::Unknown),
            "parameters" | "lambda_parameters" => (source.parent(parent)?, node),
            "arrow_function" if is(&["parameter"]) => (parent, node),
            kind if kind.ends_with("_parameter")
                && (is(&["name", "pattern"]) || parts(parent).first() == Some(&node)) =>
            {
                (source.ancestors(parent).nth(1)?, parent)
            }
            _ if is_function(parent) && is(&["name"]) => return Some(Origin::Value(parent)),
            _ => return None,
        };
        let call = source.user(function).and_then(|arguments| source.method(source.parent(arguments)?));
        Some(match call {
            Some((list, name, _))
                if ITERATORS.contains(&name) && position(function, declaration) == Some(0) =>
            {
                Origin::Item { list, within: function }
            }
            _ => Origin::Parameter { function, declaration },
        })
    }

    /// Every mention of the variable that `node` names. There are none if it is no variable.
    pub fn mentions(&self, node: Node<'t>) -> &[Node<'t>] {
        self.keys.get(&bare(node).id()).and_then(|key| self.mentions.get(key)).map_or(&[], Vec::as_slice)
    }

    /// The origins of the value at `node`. Within a loop, the loop's variable has only that one.
    pub fn origins(&self, node: Node<'t>) -> Vec<Origin<'t>> {
        let all = self.keys.get(&bare(node).id()).and_then(|key| self.origins.get(key));
        let all = all.into_iter().flatten().map(|(_, origin)| *origin);
        let encloses = |origin: &Origin<'t>| matches!(origin, Origin::Item { within, .. } if within.byte_range().contains(&node.start_byte()));
        match all.clone().rfind(encloses) {
            Some(origin) => vec![origin],
            None => all.filter(|origin| !matches!(origin, Origin::Unset)).collect(),
        }
    }

    /// The type that the variable is declared with, or that the called function returns.
    pub fn annotation(&self, node: Node<'t>) -> Option<&'t str> {
        let declared = match self.source.form(node) {
            Form::Call(callee, _) => field(self.definition(callee)?, &["return_type"]),
            _ => {
                let origins = self.origins.get(self.keys.get(&bare(node).id())?)?;
                origins.iter().find_map(|(name, _)| field(self.source.parent(*name)?, &["type"]))
            }
        };
        Some(self.source.of(declared?).trim_start_matches([':', ' ']))
    }

    /// The one value that a variable is ever given.
    pub fn definition(&self, node: Node<'t>) -> Option<Node<'t>> {
        match self.origins(node)[..] {
            [Origin::Value(value)] => Some(bare(value)),
            _ => None,
        }
    }

    /// The one value of a variable, if nothing in the file can be changing it.
    pub fn constant(&self, node: Node<'t>) -> Option<Node<'t>> {
        let may_change = |mention: &Node<'t>| {
            self.source.user(*mention).is_some_and(|user| {
                user.kind().starts_with("augmented_assignment")
                    || user.kind() == "update_expression"
                    || matches!(self.source.form(user), Form::Member(..) | Form::Index(..))
            })
        };
        self.definition(node).filter(|_| !self.mentions(node).iter().any(may_change))
    }

    /// Every expression that `node` may stand for, one step away, if the file shows them all.
    pub fn values(&self, node: Node<'t>) -> Option<Vec<Node<'t>>> {
        let mut values = Vec::new();
        match self.source.form(node) {
            Form::Either(one, other) => values.extend([one, other]),
            Form::Call(callee, _) => values = self.results(self.definition(callee)?),
            _ => {
                for origin in self.origins(node) {
                    match origin {
                        Origin::Value(value) => values.push(value),
                        Origin::Parameter { function, declaration } => {
                            values.extend(self.arguments(
                                function,
                                declaration,
                                self.source.of(bare(node)),
                            )?);
                        }
                        _ => return None,
                    }
                }
            }
        }
        values.retain(|value| !matches!(self.source.form(*value), Form::Literal(serde_json::Value::Null)));
        Some(values).filter(|values| !values.is_empty())
    }

    /// What a function returns.
    pub fn results(&self, function: Node<'t>) -> Vec<Node<'t>> {
        let Some(body) = field(function, &["body"]).filter(|_| is_function(function)) else {
            return Vec::new();
        };
        if !matches!(body.kind(), "block" | "statement_block") {
            return vec![body];
        }
        let is_own =
            |node: &Node<'t>| self.source.ancestors(*node).find(|it| is_function(*it)) == Some(function);
        let returns =
            self.source.inside(body).filter(|node| node.kind() == "return_statement").filter(is_own);
        returns.filter_map(|statement| parts(statement).first().copied()).collect()
    }

    /// What the file's calls of `function` pass for a parameter, if it has any such calls.
    fn arguments(&self, function: Node<'t>, declaration: Node<'t>, name: &str) -> Option<Vec<Node<'t>>> {
        let source = self.source;
        let own_name =
            field(function, &["name"]).or_else(|| field(source.user(function)?, &["name", "left"]))?;
        let takes_self = field(function, &["parameters"])
            .and_then(|list| parts(list).first().copied())
            .is_some_and(|first| source.of(first) == "self");
        let index = position(function, declaration)?.checked_sub(takes_self.into())?;
        let passed = |mention: &Node<'t>| {
            let (call, arguments) = source.call(*mention)?;
            let by_place = arguments.get(index).copied().filter(|it| it.kind() != "keyword_argument");
            source.get(field(call, &["arguments"])?, name).or(by_place).or(field(declaration, &["value"]))
        };
        let uses = self.mentions(own_name).iter().filter(|mention| **mention != own_name);
        uses.map(passed).collect::<Option<Vec<_>>>().filter(|values| !values.is_empty())
    }
}

fn position(function: Node<'_>, declaration: Node<'_>) -> Option<usize> {
    field(function, &["parameters"])
        .map_or(Some(0), |list| parts(list).iter().position(|it| *it == declaration))
}
