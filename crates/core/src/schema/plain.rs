//! Recognises, without writing or allocating, the ordinary schemas that the walker would leave as they are.

use super::keyword::{Class, Keyword};
use super::{Dialect, Size};
use crate::json::Node;

/// The size of `schema` if it is plainly in `dialect`. `None` leaves the question to the walker.
pub(super) fn size(schema: Node<'_>, dialect: &Dialect) -> Option<Size> {
    let mut size = Size::default();
    (!dialect.openapi_types).then_some(())?;
    measure(schema, dialect, 0, &mut size)?;
    (size.is_within(&dialect.most) && !(dialect.all_required && size.optional > 0)).then_some(size)
}

fn measure(schema: Node<'_>, dialect: &Dialect, depth: usize, size: &mut Size) -> Option<()> {
    let (mut types, mut properties, mut required) = (None, None, None);
    let (mut constraints, mut is_union, mut has_items, mut is_closed) = (0, false, false, false);
    schema.is_object().then_some(())?;
    for keyword in schema.children().map(Keyword::new) {
        let value = keyword.value;
        (keyword.is_honoured(dialect) && keyword.written_name(dialect) == keyword.name).then_some(())?;
        constraints += usize::from(keyword.constrains());
        match (&*keyword.name, keyword.class) {
            ("type", _) => types = Some(value),
            ("properties", _) if value.is_object() => properties = Some(value),
            ("required", _) => required = Some(value),
            ("additionalProperties", _) if value.bytes() == b"false" => is_closed = true,
            ("items", _) => {
                has_items = true;
                measure(value, dialect, depth, size)?;
            }
            ("anyOf", _) => {
                is_union = true;
                value.items().ok()?.try_for_each(|branch| measure(branch, dialect, depth, size))?;
            }
            ("$ref", _) | (_, Class::Schemas | Class::Named | Class::Definitions) => return None,
            _ => size.enum_values += keyword.literals().count(),
        }
    }
    size.unions += usize::from(is_union || types.is_some_and(Node::is_array));
    if is_union {
        return (constraints == 1).then_some(());
    }
    let types = types?;
    for name in types.children().chain((!types.is_array()).then_some(types)) {
        match name.escaped().ok()? {
            b"object" if properties.is_some() => {}
            b"array" if has_items => {}
            b"string" | b"number" | b"integer" | b"boolean" | b"null" => {}
            _ => return None,
        }
    }
    let Some(properties) = properties else { return Some(()) };
    size.depth = size.depth.max(depth + 1);
    // Generators list the required properties in the order of the properties.
    let mut required = required.into_iter().flat_map(Node::children).peekable();
    for property in properties.children() {
        let is_listed = |name: &Node<'_>| name.str().is_ok_and(|name| property.is_named(&name));
        size.properties += 1;
        size.optional += usize::from(required.next_if(is_listed).is_none());
        measure(property, dialect, depth + 1, size)?;
    }
    (required.next().is_none() && (is_closed || !dialect.closed)).then_some(())
}
