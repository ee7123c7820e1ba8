//! For targets that require every property: an optional one becomes nullable, and its null is taken out again.

use std::collections::HashSet;

use super::identity;
use super::keyword::{Class, Keyword, Types};
use super::references::Pointers;
use crate::json::{Document, Invalid, Json, Kind, Node, Writer};

/// A schema as the walker wrote it, in which optional properties are still optional.
#[derive(Debug)]
pub(crate) struct Padding(Document);

impl Padding {
    pub(super) fn new(schema: &Json) -> Result<Self, Invalid> {
        schema.document().map(Self)
    }

    /// The schema with every property required.
    pub(super) fn schema(&self) -> Json {
        Json::build(|out| Nulls(Pointers::new(self.0.root())).pad(self.0.root(), false, out))
    }

    /// `value` without the nulls that stand for "left out". Those that the client's schema allows stay.
    pub fn remove(&self, value: Node<'_>) -> Json {
        Json::build(|out| Nulls(Pointers::new(self.0.root())).remove(Some(self.0.root()), value, out))
    }
}

struct Nulls<'a>(Pointers<'a>);

impl<'a> Nulls<'a> {
    fn pad(&mut self, schema: Node<'a>, add_null: bool, out: &mut Writer) {
        let null = |out: &mut Writer| out.object(|out| out.tag("type", "null"));
        if !schema.is_object() {
            return out.value(schema.json());
        }
        if add_null && ["$ref", "enum", "const"].iter().any(|name| schema.get(name).is_some()) {
            return out.object(|out| {
                out.member("anyOf").array(|out| {
                    self.pad(schema, false, out);
                    null(out);
                });
            });
        }
        let properties = schema.get("properties").filter(|properties| properties.is_object());
        let names = properties.map(|properties| properties.children().map(Node::key).collect::<Vec<_>>());
        out.object(|out| {
            for Keyword { name, class, value } in schema.children().map(Keyword::new) {
                out.key(value.key());
                match (&*name, class) {
                    ("type", _) if add_null => {
                        out.value(Types::named(value).or(Types::NULL).names().collect::<Vec<_>>());
                    }
                    ("required", _) if names.is_some() => out.value(&names),
                    (_, Class::Schemas) if value.is_array() => out.array(|out| {
                        value.children().for_each(|branch| self.pad(branch, false, out));
                        if add_null && name == "anyOf" {
                            null(out);
                        }
                    }),
                    (_, Class::Schemas) => self.pad(value, false, out),
                    (_, Class::Named | Class::Definitions) if value.is_object() => out.object(|out| {
                        let required = required(schema);
                        for inner in value.children() {
                            let is_optional = name == "properties" && !required.contains(&*inner.name());
                            let add_null = is_optional && !self.allows_null(inner);
                            self.pad(inner, add_null, out.key(inner.key()));
                        }
                    }),
                    _ => out.value(value.json()),
                }
            }
            if !schema.children().any(|keyword| keyword.is_named("required")) {
                out.optional("required", names.as_ref());
            }
        });
    }

    fn remove(&mut self, schema: Option<Node<'a>>, value: Node<'_>, out: &mut Writer) {
        let is_nested = value.is_array() || value.is_object();
        let Some(schema) = schema.filter(|_| is_nested).and_then(|schema| self.choose(schema, value)) else {
            return out.value(value.json());
        };
        if value.is_array() {
            return out
                .array(|out| value.children().for_each(|item| self.remove(schema.get("items"), item, out)));
        }
        let required = required(schema);
        out.object(|out| {
            for member in value.children() {
                let name = member.name();
                let property = schema.find(&["properties", &name]);
                let is_padding = member.kind() == Kind::Null
                    && !required.contains(&*name)
                    && property.is_some_and(|property| !self.allows_null(property));
                if !is_padding {
                    self.remove(property, member, out.key(member.key()));
                }
            }
        });
    }

    /// The alternative of `schema` that `value` was written for.
    fn choose(&mut self, schema: Node<'a>, value: Node<'_>) -> Option<Node<'a>> {
        let mut candidates = self.alternatives(schema);
        candidates.retain(|candidate| allows(*candidate, value));
        if let [only] = candidates[..] {
            return Some(only);
        }
        candidates.into_iter().find(|candidate| match (candidate.get("items"), value.children().next()) {
            _ if value.is_object() => self.has_shape(*candidate, value),
            (Some(items), Some(first)) => self
                .alternatives(items)
                .into_iter()
                .any(|items| allows(items, first) && (!first.is_object() || self.has_shape(items, first))),
            _ => true,
        })
    }

    /// Whether `object` has just the properties of `schema`, each with a type and a literal that it allows.
    fn has_shape(&mut self, schema: Node<'a>, object: Node<'_>) -> bool {
        let Some(properties) = schema.get("properties") else { return object.is_vacant() };
        let required = required(schema);
        properties.children().count() == object.children().count()
            && object.children().all(|member| {
                properties.get(&member.name()).is_some_and(|property| {
                    member.kind() == Kind::Null && !required.contains(&*member.name())
                        || self.alternatives(property).into_iter().any(|one| allows(one, member))
                })
            })
    }

    fn allows_null(&mut self, schema: Node<'a>) -> bool {
        self.alternatives(schema)
            .into_iter()
            .any(|one| allows_such(one, Types::NULL, |literal| literal.kind() == Kind::Null))
    }

    /// What `schema` comes to through references and unions, in order.
    fn alternatives(&mut self, schema: Node<'a>) -> Vec<Node<'a>> {
        let (mut found, mut pending, mut seen) = (Vec::new(), vec![schema], HashSet::new());
        while let Some(schema) = pending.pop() {
            if let Some(reference) = schema.get("$ref") {
                pending.extend(self.0.resolve(reference).filter(|target| seen.insert(identity(*target))));
            } else if let Some(union) = schema.get("anyOf") {
                let start = pending.len();
                pending.extend(union.children());
                pending[start..].reverse();
            } else {
                found.push(schema);
            }
        }
        found
    }
}

fn required(schema: Node<'_>) -> HashSet<std::borrow::Cow<'_, str>> {
    schema.get("required").into_iter().flat_map(Node::children).filter_map(|name| name.str().ok()).collect()
}

/// Whether the type and the literals of `schema` allow `value`.
fn allows(schema: Node<'_>, value: Node<'_>) -> bool {
    allows_such(schema, Types::of(value), |literal| match (literal.text(), value.text()) {
        (Ok(literal), Ok(value)) => literal == value,
        _ => literal.bytes() == value.bytes(),
    })
}

fn allows_such(schema: Node<'_>, kind: Types, is_value: impl Fn(Node<'_>) -> bool) -> bool {
    let is_nullable = schema.get("nullable").is_some_and(|nullable| nullable.bytes() == b"true");
    schema.is_object()
        && schema.children().map(Keyword::new).all(|keyword| match &*keyword.name {
            "type" => {
                Types::named(keyword.value).and(kind) != Types::NONE || is_nullable && kind == Types::NULL
            }
            "enum" | "const" => keyword.literals().any(&is_value),
            _ => true,
        })
}
