//! JSON Schemas: saying one in a target's dialect, and checking values against one.
//!
//! A rewrite keeps the order of properties and the text of numbers. References are followed only inside the
//! schema itself, so nothing is ever fetched.

mod dialect;
mod gather;
mod keyword;
mod nulls;
mod plain;
mod references;
mod validate;
mod walk;

pub use dialect::{Dialect, JsonMode, Literals, Output, Recursion, Schemas, Size};
pub(crate) use nulls::Padding;
pub use validate::{Misfit, validate};

use crate::json::{Json, Node};

/// The one property of the object in which a schema is wrapped where the root must be an object.
pub(crate) const WRAPPER: &str = "value";

/// What a target wants at the root of a schema.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Root {
    Any,
    /// A plain object, though the value that the client wants need not be one.
    Object,
    /// A plain object, for a value that is always an object.
    Arguments,
}

/// A schema in a target's dialect.
#[derive(Debug, Default)]
pub(crate) struct Rewrite<'a> {
    /// `None` where the schema needs no change.
    pub schema: Option<Json>,
    /// The client's value is the member [`WRAPPER`] of what the model writes.
    pub wrapped: bool,
    /// Optional properties were made required, with null for "left out".
    pub padding: Option<Padding>,
    /// The constraints that the target will not enforce. They are described to the model instead.
    pub weakened: Vec<Node<'a>>,
    /// Objects that allowed further properties no longer do.
    pub closed: bool,
    pub size: Size,
}

/// Why a schema cannot be said in a dialect.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Refusal<'a> {
    pub place: Node<'a>,
    pub reason: &'static str,
    /// The schema itself is broken, so no other dialect will do either.
    pub is_broken: bool,
}

/// Says `schema` in `dialect`.
pub(crate) fn rewrite<'a>(
    schema: Node<'a>,
    dialect: &Dialect,
    root: Root,
) -> Result<Rewrite<'a>, Refusal<'a>> {
    if root == Root::Any || is_plain_object(schema) {
        let size = if dialect.is_restricted() { plain::size(schema, dialect) } else { Some(Size::default()) };
        if let Some(size) = size {
            return Ok(Rewrite { size, ..Rewrite::default() });
        }
    }
    let (normal, mut rewrite) = walk::walk(schema, dialect, root)?;
    let refusal = |reason| Refusal { place: schema, reason, is_broken: false };
    if !rewrite.size.is_within(&dialect.most) {
        return Err(refusal("it is larger than the target allows"));
    }
    if dialect.all_required && rewrite.size.optional > 0 {
        let padding = Padding::new(&normal).map_err(|_| refusal("it is nested too deeply"))?;
        rewrite.schema = Some(padding.schema());
        rewrite.padding = Some(padding);
    }
    Ok(rewrite)
}

fn is_plain_object(schema: Node<'_>) -> bool {
    schema.get("type").is_some_and(|types| types.bytes() == b"\"object\"")
        && !schema.children().any(|member| keyword::NOT_AT_ROOT.iter().any(|name| member.is_named(name)))
}

/// What tells a node from the others of its document.
fn identity(node: Node<'_>) -> usize {
    node.bytes().as_ptr().addr()
}
