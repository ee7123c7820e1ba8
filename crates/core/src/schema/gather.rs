//! Collects what a schema says about one value, and decides what of that the target is told.

use super::keyword::{Class, Keyword, NOT_AT_ROOT, Types};
use super::walk::Walker;
use super::{Root, identity};
use crate::json::Node;

/// Everything that is said about one value.
#[derive(Default)]
pub(super) struct Place<'a> {
    /// The keywords to write. Those that can be merged may occur more than once.
    pub kept: Vec<Keyword<'a>>,
    /// The keywords to put in the description.
    pub described: Vec<Keyword<'a>>,
    /// The constraints that go into each branch of a union, since nothing may stand beside it.
    pub shared: Vec<Keyword<'a>>,
    /// The types to write, where they are not the ones that the client wrote.
    pub new_types: Option<Types>,
    /// The union was a `oneOf`.
    pub was_exclusive: bool,
}

impl<'a> Place<'a> {
    pub fn all(&self, name: &str) -> impl Iterator<Item = Node<'a>> {
        self.kept.iter().filter(move |keyword| keyword.name == name).map(|keyword| keyword.value)
    }

    pub fn first(&self, name: &str) -> Option<Node<'a>> {
        self.all(name).next()
    }

    pub fn types(&self) -> Option<Types> {
        self.new_types.or_else(|| self.all("type").map(Types::named).reduce(Types::and))
    }

    pub fn may_be(&self, wanted: Types) -> bool {
        self.types().is_some_and(|types| types.has(wanted))
    }

    fn describes(&self, name: &str) -> bool {
        self.described.iter().any(|keyword| keyword.name == name)
    }

    fn take(&mut self, wanted: impl Fn(&Keyword<'a>) -> bool) -> Vec<Keyword<'a>> {
        self.kept.extract_if(.., |keyword| wanted(keyword)).collect()
    }

    /// Whether the value can be said as an object with no union, leaving out only rules among its properties.
    pub fn is_object(&self, root: Root) -> bool {
        let declares = |branch: Node<'_>| {
            ["properties", "patternProperties", "$ref", "anyOf", "oneOf", "allOf"]
                .iter()
                .any(|name| branch.get(name).is_some())
        };
        let mut unions = self.kept.iter().filter(|keyword| keyword.is_union());
        (root == Root::Arguments || self.types() == Some(Types::OBJECT))
            && unions.all(|union| self.first("properties").is_some() && !union.value.children().any(declares))
    }
}

impl<'a> Walker<'a, '_> {
    /// The keywords of all of `schemas`, with the references and `allOf`s that cannot stay replaced by theirs.
    pub fn gather(&mut self, shared: &[Keyword<'a>], schemas: &[Node<'a>], is_top: bool) -> Place<'a> {
        let mut place = Place { kept: Vec::with_capacity(8), ..Place::default() };
        place.kept.extend_from_slice(shared);
        schemas.iter().for_each(|schema| self.add_keywords(*schema, is_top, &mut place.kept));
        let (outer, mut repeated) = (self.inlining.len(), None);
        while self.spend(place.kept.len() * 8)
            && let Some(position) = (0..place.kept.len()).find(|&at| self.must_open(&place, at, is_top))
        {
            let (keyword, mut inner) = (place.kept.remove(position), Vec::new());
            self.changed = true;
            if keyword.name == "allOf" {
                keyword.value.children().for_each(|part| self.add_keywords(part, false, &mut inner));
            } else if let Some(target) = self.resolve(keyword.value) {
                self.spend(self.inlining.len());
                match self.inlining.iter().position(|open| *open == identity(target)) {
                    Some(since) if since >= outer => repeated = Some(keyword.value),
                    // Inlining would never end, so this level keeps only the type.
                    Some(_) => {
                        inner.extend(target.get("type").map(Keyword::new));
                        place.described.push(keyword);
                    }
                    None => {
                        self.inlining.push(identity(target));
                        self.add_keywords(target, false, &mut inner);
                    }
                }
            }
            place.kept.splice(position..position, inner);
        }
        if let Some(reference) = repeated.filter(|_| !place.kept.iter().any(Keyword::constrains)) {
            self.refuse_as_broken(reference, "this reference leads only back to itself");
        }
        place
    }

    fn add_keywords(&mut self, schema: Node<'a>, is_top: bool, keywords: &mut Vec<Keyword<'a>>) {
        match schema.bytes() {
            [b'{', ..] => {}
            b"true" => return self.changed = true,
            b"false" if self.dialect.closed => return self.refuse(schema, "it forbids a value outright"),
            b"false" => return self.weaken(schema),
            _ => return self.refuse_as_broken(schema, "a schema must be an object, true or false"),
        }
        let is_root = identity(schema) == identity(self.root);
        for keyword in schema.children().map(Keyword::new) {
            self.spend(keyword.name.len());
            if keyword.class == Class::Definitions {
                self.changed |= !is_root || !self.dialect.takes(&keyword.name);
            } else if is_top || !is_root || keyword.class != Class::Bookkeeping {
                keywords.push(keyword);
            }
        }
    }

    fn must_open(&self, place: &Place<'a>, position: usize, is_top: bool) -> bool {
        let Keyword { name, value, .. } = &place.kept[position];
        let has_company = || place.kept.iter().filter(|other| other.constrains()).nth(1).is_some();
        let is_scalar = |part: Node<'_>| match part.get("type").map(Types::named) {
            Some(types) => !types.has(Types::OBJECT) && !types.has(Types::ARRAY),
            None => part.get("const").or(part.get("enum")).is_some(),
        };
        match &**name {
            "$ref" | "allOf" if is_top || !self.dialect.takes(name) => true,
            "$ref" => self.dialect.is_restricted() && has_company(),
            "allOf" => self.dialect.is_restricted() && (has_company() || !value.children().all(is_scalar)),
            _ => false,
        }
    }

    /// Leaves in `place.kept` only what the target honours. `is_object_root` is a root that must be plain.
    pub fn settle(&mut self, place: &mut Place<'a>, is_object_root: bool) {
        if is_object_root {
            let refused = place.take(|keyword| NOT_AT_ROOT.contains(&&*keyword.name));
            place.described.extend(refused);
            place.new_types = (place.types() != Some(Types::OBJECT)).then_some(Types::OBJECT);
        }
        if self.dialect.is_restricted()
            && let Some(union) = place.kept.iter().find(|keyword| keyword.is_union()).map(|union| union.value)
        {
            place.shared = place.take(|other| other.constrains() && identity(other.value) != identity(union));
        }
        self.settle_types(place);
        let is_no_string = place.types().is_some_and(|types| !types.has(Types::STRING));
        for mut keyword in std::mem::take(&mut place.kept) {
            // Formats of numbers, such as `int32`, are no part of the standard.
            if keyword.name == "format" && is_no_string {
                keyword.class = Class::Annotation;
            }
            self.settle_keyword(keyword, place);
        }
        // These speak of whatever their neighbour leaves, so alone they would forbid too much.
        for (neighbour, rest) in [("patternProperties", "additionalProperties"), ("prefixItems", "items")] {
            if place.describes(neighbour) {
                let orphans = place.take(|keyword| keyword.name == rest);
                place.described.extend(orphans);
            }
        }
        // Before a merge, this applied to the properties of the other parts too.
        if place.all("properties").nth(1).is_some()
            && let Some(rest) = place.first("additionalProperties")
        {
            self.weaken(rest);
        }
        for keyword in place.described.iter().filter(|keyword| keyword.constrains()) {
            self.weaken(keyword.value);
        }
        self.changed |= !place.described.is_empty() || !place.shared.is_empty() || place.new_types.is_some();
    }

    fn settle_types(&mut self, place: &mut Place<'a>) {
        let dialect = self.dialect;
        let written = place.first("type");
        let mut types = place.types();
        if let (Some(written), Some(Types::NONE)) = (written, types) {
            self.weaken(written);
            types = Some(Types::named(written)).filter(|types| *types != Types::NONE);
        }
        let literals = place.kept.iter().find(|keyword| keyword.literals().next().is_some());
        if let Some(literals) = literals.filter(|_| types.is_none())
            && (dialect.typed_literals || !literals.is_honoured(dialect))
        {
            types = literals.literals().map(Types::of).reduce(Types::or);
        }
        if place.first("nullable").is_some_and(|nullable| !Keyword::new(nullable).is_honoured(dialect)) {
            let is_nullable = place
                .take(|keyword| keyword.name == "nullable")
                .iter()
                .any(|keyword| keyword.value.bytes() == b"true");
            types = types.map(|types| if is_nullable { types.or(Types::NULL) } else { types });
            self.changed = true;
        }
        let is_listed = written.is_some_and(Node::is_array);
        if dialect.openapi_types && types.is_some_and(|types| types.without(Types::NULL).names().count() > 1)
        {
            let several = place.take(|keyword| keyword.name == "type");
            place.described.extend(several);
        } else if types != written.map(Types::named)
            || dialect.openapi_types && is_listed
            || written.is_some_and(|written| written.bytes().iter().any(u8::is_ascii_uppercase))
        {
            place.new_types = types;
            if types.is_none() {
                place.take(|keyword| keyword.name == "type");
            }
        }
    }

    fn settle_keyword(&mut self, mut keyword: Keyword<'a>, place: &mut Place<'a>) {
        let dialect = self.dialect;
        self.spend(place.kept.len());
        if keyword.name == "oneOf" && !dialect.takes("oneOf") {
            self.weaken(keyword.value);
            place.was_exclusive = true;
            keyword.name = "anyOf".into();
        }
        let is_honoured = keyword.is_honoured(dialect);
        self.changed |= keyword.written_name(dialect) != keyword.name;
        let is_same = |earlier: &&Keyword<'a>| earlier.written_name(dialect) == keyword.written_name(dialect);
        let earlier = place.kept.iter().find(is_same);
        self.changed |= earlier.is_some() || !is_honoured;
        let merges = matches!(&*keyword.name, "type" | "properties" | "required" | "description");
        match earlier {
            _ if !is_honoured && keyword.class == Class::Bookkeeping => {}
            _ if !is_honoured => place.described.push(keyword),
            Some(earlier)
                if earlier.value.bytes() == keyword.value.bytes() || !merges && !keyword.constrains() => {}
            Some(_) if !merges => place.described.push(keyword),
            _ => place.kept.push(keyword),
        }
    }
}
