//! The one walker that writes a schema in any dialect.

use std::collections::{HashMap, HashSet};

use super::gather::Place;
use super::keyword::{Class, Keyword, Types};
use super::references::{Definitions, Pointers};
use super::{Dialect, Recursion, Refusal, Rewrite, Root, WRAPPER, identity};
use crate::json::{Json, Node, Text, Writer};

/// The deepest nesting of schemas, with references inlined.
const MOST_DEPTH: usize = 64;
/// The work allowed, counted roughly in bytes written: this much, and [`WORK_PER_BYTE`] of the schema.
const BASE_WORK: usize = 256 * 1024;
const WORK_PER_BYTE: usize = 16;

pub(super) struct Walker<'a, 'd> {
    pub root: Node<'a>,
    pub dialect: &'d Dialect,
    /// What is written says something other than the client's schema.
    pub changed: bool,
    /// The targets of the references that are being inlined.
    pub inlining: Vec<usize>,
    pointers: Pointers<'a>,
    definitions: Definitions<'a>,
    /// The position of the definition that is being written.
    definition: Option<usize>,
    depth: usize,
    object_depth: usize,
    is_optional: bool,
    work_left: usize,
    rewrite: Rewrite<'a>,
    refusal: Option<Refusal<'a>>,
}

/// Writes `schema` in `dialect`, with all its definitions last and under `$defs`.
pub(super) fn walk<'a>(
    schema: Node<'a>,
    dialect: &Dialect,
    root: Root,
) -> Result<(Json, Rewrite<'a>), Refusal<'a>> {
    let mut walker = Walker {
        root: schema,
        dialect,
        changed: false,
        inlining: Vec::new(),
        pointers: Pointers::new(schema),
        definitions: Definitions::default(),
        definition: None,
        depth: 0,
        object_depth: 0,
        is_optional: false,
        work_left: BASE_WORK + WORK_PER_BYTE * schema.bytes().len(),
        rewrite: Rewrite::default(),
        refusal: None,
    };
    let written = Json::build(|out| out.object(|out| walker.write_root(root, out)));
    if walker.definitions.has_cycle() {
        walker.refuse(schema, "it refers to itself");
    }
    let Walker { mut rewrite, refusal, changed, .. } = walker;
    rewrite.weakened.sort_by_key(|node| identity(*node));
    rewrite.weakened.dedup_by_key(|node| identity(*node));
    rewrite.schema = changed.then(|| written.clone());
    refusal.map_or(Ok((written, rewrite)), Err)
}

impl<'a> Walker<'a, '_> {
    pub fn refuse(&mut self, place: Node<'a>, reason: &'static str) {
        self.refusal.get_or_insert(Refusal { place, reason, is_broken: false });
    }

    pub fn refuse_as_broken(&mut self, place: Node<'a>, reason: &'static str) {
        self.refusal.get_or_insert(Refusal { place, reason, is_broken: true });
    }

    pub fn weaken(&mut self, constraint: Node<'a>) {
        self.changed = true;
        self.rewrite.weakened.push(constraint);
    }

    /// Counts some work, and says whether to go on.
    pub fn spend(&mut self, work: usize) -> bool {
        self.work_left = self.work_left.saturating_sub(work + 1);
        if self.work_left == 0 || self.depth > MOST_DEPTH {
            self.refuse(self.root, "it is too large or too deep with its references and unions written out");
        }
        self.refusal.is_none()
    }

    pub fn resolve(&mut self, reference: Node<'a>) -> Option<Node<'a>> {
        self.spend(reference.bytes().len());
        let target = self.pointers.resolve(reference);
        if target.is_none() {
            let has = |keyword: &str| memchr::memmem::find(self.root.bytes(), keyword.as_bytes()).is_some();
            if self.refusal.is_none() && (has("\"$anchor\"") || has("\"$id\"")) {
                self.refuse(reference, "this reference is not a JSON pointer into the schema");
            }
            self.refuse_as_broken(
                reference,
                "this reference points at nothing in the schema, and nothing is fetched",
            );
        }
        target
    }

    fn write_root(&mut self, root: Root, out: &mut Writer) {
        let containers = ["$defs", "definitions"].into_iter().filter_map(|name| self.root.get(name));
        for container in containers.filter(|container| container.is_object() && self.dialect.takes("$ref")) {
            container.children().for_each(|schema| _ = self.definitions.position(schema, &schema.name()));
        }
        let mut place = self.gather(&[], &[self.root], true);
        if root == Root::Arguments && place.types().is_some_and(|types| !types.has(Types::OBJECT)) {
            return self.refuse_as_broken(
                self.root,
                "a tool's arguments are an object, so its type must be \"object\"",
            );
        }
        if root == Root::Any || place.is_object(root) {
            self.settle(&mut place, root != Root::Any);
            self.write_keywords(&place, self.root, out);
        } else {
            (self.rewrite.wrapped, self.changed, self.object_depth) = (true, true, 1);
            self.rewrite.size.properties += 1;
            self.inlining.clear();
            out.tag("type", "object");
            out.member("properties").object(|out| self.write_schema(&[], &[self.root], out.member(WRAPPER)));
            out.field("required", &[WRAPPER][..]);
            if self.dialect.takes("additionalProperties") {
                out.field("additionalProperties", false);
            }
        }
        self.inlining.clear();
        self.object_depth = 0;
        if !self.definitions.list.is_empty() {
            out.member("$defs").object(|out| {
                // Writing one definition can add others.
                let mut position = 0;
                while let Some((name, schema)) = self.definitions.list.get(position).cloned() {
                    self.definition = Some(position);
                    self.write_schema(&[], &[schema], out.key(name));
                    position += 1;
                }
            });
        }
    }

    /// Writes one schema that says what `shared` and all of `schemas` say.
    fn write_schema(&mut self, shared: &[Keyword<'a>], schemas: &[Node<'a>], out: &mut Writer) {
        let Some(&first) = schemas.first().filter(|_| self.spend(16)) else { return out.value(true) };
        if schemas.len() == 1 && !first.is_object() && !self.dialect.is_restricted() {
            return self.copy(first, out);
        }
        let inlining = self.inlining.len();
        self.depth += 1;
        let mut place = self.gather(shared, schemas, false);
        self.settle(&mut place, false);
        out.object(|out| self.write_keywords(&place, first, out));
        self.depth -= 1;
        self.inlining.truncate(inlining);
    }

    fn copy(&mut self, value: Node<'a>, out: &mut Writer) {
        self.spend(value.bytes().len());
        out.value(value.json());
    }

    fn write_keywords(&mut self, place: &Place<'a>, schema: Node<'a>, out: &mut Writer) {
        let dialect = self.dialect;
        if place.first("type").is_none() {
            self.write_type(place, out);
        }
        for (position, keyword) in place.kept.iter().enumerate() {
            if !self.spend(position)
                || place.kept[..position].iter().any(|earlier| earlier.name == keyword.name)
            {
                continue;
            }
            match &*keyword.name {
                "type" => self.write_type(place, out),
                "description" => self.write_description(place, out),
                "properties" if keyword.value.is_object() => self.write_properties(place, out),
                "required" if place.all("required").nth(1).is_some() => out.member("required").array(|out| {
                    let mut seen = HashSet::new();
                    let names = place.all("required").flat_map(Node::children);
                    names.filter(|name| seen.insert(name.bytes())).for_each(|name| self.copy(name, out));
                }),
                "$ref" => self.write_reference(keyword.value, place, out),
                _ => self.write_keyword(keyword, &place.shared, out.key(keyword.written_name(dialect))),
            }
        }
        if place.first("description").is_none() && (place.was_exclusive || !place.described.is_empty()) {
            self.write_description(place, out);
        }
        if dialect.closed {
            self.close(place, schema, out);
        } else if dialect.openapi_types && place.may_be(Types::ARRAY) && place.first("items").is_none() {
            self.changed = true;
            out.field("items", Json::EMPTY_OBJECT);
        }
    }

    fn write_keyword(&mut self, keyword: &Keyword<'a>, shared: &[Keyword<'a>], out: &mut Writer) {
        let Keyword { name, value, class } = keyword;
        self.rewrite.size.unions += usize::from(keyword.is_union());
        self.rewrite.size.enum_values += keyword.literals().count();
        match class {
            Class::Schemas if value.is_array() => {
                out.array(|out| value.children().for_each(|one| self.write_schema(shared, &[one], out)));
            }
            Class::Schemas if value.is_object() || name != "additionalProperties" => {
                self.write_schema(&[], &[*value], out)
            }
            Class::Named if value.is_object() => out.object(|out| {
                value.children().for_each(|one| self.write_schema(&[], &[one], out.key(one.key())));
            }),
            _ if keyword.written_name(self.dialect) != name => out.array(|out| self.copy(*value, out)),
            _ => self.copy(*value, out),
        }
    }

    fn write_type(&mut self, place: &Place<'a>, out: &mut Writer) {
        let Some(mut types) = place.new_types else {
            let Some(written) = place.first("type") else { return };
            self.rewrite.size.unions += usize::from(written.is_array());
            return self.copy(written, out.member("type"));
        };
        if self.dialect.openapi_types && types.has(Types::NULL) && types != Types::NULL {
            types = types.without(Types::NULL);
            out.optional("nullable", place.first("nullable").is_none().then_some(true));
        }
        match &types.names().collect::<Vec<_>>()[..] {
            [only] => out.tag("type", only),
            several => {
                self.rewrite.size.unions += 1;
                out.field("type", several);
            }
        }
    }

    /// Writes the client's descriptions, followed by whatever the target is not told otherwise.
    fn write_description(&mut self, place: &Place<'a>, out: &mut Writer) {
        let mut parts: Vec<_> = place.all("description").filter_map(|text| text.text().ok()).collect();
        if place.was_exclusive {
            parts.push("Exactly one of the alternatives must fit.".into());
        }
        if !place.described.is_empty() {
            let untold = Json::build(|out| {
                out.object(|out| {
                    place.described.iter().for_each(|one| out.key(&*one.name).value(one.value.json()))
                });
            });
            parts.push(format!("This JSON Schema applies too: {}", untold.compact().as_str()).into());
        }
        let description = Text::join(&parts, "\n");
        self.spend(description.escaped().len());
        out.field("description", description);
    }

    fn write_properties(&mut self, place: &Place<'a>, out: &mut Writer) {
        let required: HashSet<_> = required(place).collect();
        let (mut properties, mut positions) = (Vec::<Vec<Node<'a>>>::new(), HashMap::new());
        for property in place.all("properties").filter(|all| all.is_object()).flat_map(Node::children) {
            match *positions.entry(property.name()).or_insert(properties.len()) {
                new if new == properties.len() => properties.push(vec![property]),
                earlier => properties[earlier].push(property),
            }
        }
        if self.dialect.closed && required.iter().any(|name| !positions.contains_key(name)) {
            self.refuse(
                place.first("required").unwrap_or(self.root),
                "it requires a property that it does not list",
            );
        }
        let was_optional = self.is_optional;
        self.object_depth += 1;
        self.rewrite.size.depth = self.rewrite.size.depth.max(self.object_depth);
        self.rewrite.size.properties += properties.len();
        out.member("properties").object(|out| {
            for schemas in &properties {
                let name = schemas[0].name();
                let is_optional = !required.contains(&name);
                self.rewrite.size.optional += usize::from(is_optional);
                self.is_optional = was_optional || is_optional;
                self.spend(name.len());
                self.write_schema(&[], schemas, out.key(schemas[0].key()));
            }
        });
        (self.is_optional, self.object_depth) = (was_optional, self.object_depth - 1);
    }

    fn write_reference(&mut self, reference: Node<'a>, place: &Place<'a>, out: &mut Writer) {
        if !self.dialect.is_restricted() && self.pointers.resolve(reference).is_none() {
            return self.copy(reference, out.member("$ref"));
        }
        let Some(target) = self.resolve(reference) else { return };
        let known = self.definitions.list.len();
        let position = (identity(target) != identity(self.root) || self.rewrite.wrapped).then(|| {
            let pointer = reference.str().unwrap_or_default();
            self.definitions.position(target, pointer.rsplit_once('/').map_or("root", |(_, last)| last))
        });
        self.changed |= self.definitions.list.len() > known;
        match self.dialect.recursion {
            Recursion::Anywhere => {}
            Recursion::Optional if self.is_optional => {}
            Recursion::Optional | Recursion::Nowhere => {
                self.definitions.record_use(self.definition, position)
            }
        }
        let pointer =
            position.map_or("#".into(), |position| format!("#/$defs/{}", self.definitions.list[position].0));
        self.spend(pointer.len());
        if self.dialect.bare_references && place.kept.len() + place.described.len() > 1 {
            self.changed = true;
            out.member("anyOf").array(|out| out.object(|out| out.field("$ref", pointer)));
        } else {
            out.field("$ref", pointer);
        }
    }

    /// Forbids further properties, or refuses a value that is meant to be free.
    fn close(&mut self, place: &Place<'a>, schema: Node<'a>, out: &mut Writer) {
        let has = |name: &&str| place.first(name).is_some();
        if place.types().is_none() && !["$ref", "anyOf", "oneOf", "allOf", "enum", "const"].iter().any(has) {
            self.refuse(schema, "this value has no type");
        }
        if place.may_be(Types::ARRAY) && !has(&"items") {
            self.refuse(schema, "this array's items have no single schema");
        }
        if !place.may_be(Types::OBJECT) && !has(&"properties") {
            return;
        }
        match place.first("additionalProperties").map(Node::bytes) {
            Some(b"false") => {}
            None if has(&"properties") && !place.described.iter().any(Keyword::constrains) => {
                (self.rewrite.closed, self.changed) = (true, true);
                out.field("additionalProperties", false);
            }
            _ => self.refuse(schema, "this object takes properties that it does not list"),
        }
        if self.dialect.all_required && !has(&"properties") {
            self.changed = true;
            out.field("properties", Json::EMPTY_OBJECT);
        }
    }
}

fn required<'a>(place: &Place<'a>) -> impl Iterator<Item = std::borrow::Cow<'a, str>> {
    place.all("required").flat_map(Node::children).filter_map(|name| name.str().ok())
}
