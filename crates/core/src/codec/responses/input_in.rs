//! Reads a request's `input`: the conversation as a list of items.

use super::{PROTOCOL, compaction, id, item, part};
use crate::json::{Fields, Invalid, Node};
use crate::model::{Block, Content, Extras, Kept, Native, Role, Turn, Weight};

/// The scope of an item's id.
pub(super) const ID: &str = "id";
/// The scope of the id of an item that came after reasoning. The vendor refuses it without that reasoning.
pub(super) const PAIRED_ID: &str = "paired id";

const WEIGHTS: &[(&str, Weight)] = &[
    ("id", Weight::Bookkeeping),
    ("status", Weight::Bookkeeping),
    ("phase", Weight::Bookkeeping),
    ("role", Weight::Bookkeeping),
    ("name", Weight::Bookkeeping),
    ("namespace", Weight::Bookkeeping),
    ("caller", Weight::Bookkeeping),
    ("created_by", Weight::Bookkeeping),
    ("parsed_arguments", Weight::Bookkeeping),
];

pub(super) fn decode(input: Node<'_>) -> Result<Vec<Kept<Turn>>, Invalid> {
    let mut reasoned = false;
    if input.is_array() {
        input.list(|node| decode_item(node, &mut reasoned))
    } else if input.is_object() {
        Ok(vec![decode_item(input, &mut reasoned)?])
    } else if input.is_string() {
        let turn = Turn::new(Role::User, part::decode_all(input)?, input.at());
        Ok(vec![Kept::new(turn, PROTOCOL, input.json())])
    } else {
        Err(input.expected("a string or an array of items"))
    }
}

/// Reads one item. `reasoned` is whether the model's turn so far holds a reasoning item.
fn decode_item(node: Node<'_>, reasoned: &mut bool) -> Result<Kept<Turn>, Invalid> {
    let mut fields = node.fields()?;
    let tag = fields.take("type").filter(|tag| tag.bytes() != b"\"message\"");
    if let Some(summary) = tag.map(|tag| compaction::decode(tag, node)).transpose()?.flatten() {
        *reasoned = false;
        return Ok(Turn::new(Role::User, vec![Block::text(summary, node.at())], node.at()).into());
    }
    let content = match tag {
        Some(tag) => Some(item::decode(tag, &mut fields)?),
        // A reference may leave its type out.
        None if node.get("role").or(node.get("content")).is_none() && node.get("id").is_some() => {
            Some(Content::Native(Native::new(PROTOCOL, "item_reference".into(), node, Weight::Held)))
        }
        None => None,
    };
    let (turn, is_sound) = match content {
        Some(content) => {
            let (role, mut block) = (speaker(&content), Block::new(content, node.at()));
            let mut is_sound = true;
            match &block.content {
                Content::Native(_) => {}
                Content::Call(_) | Content::Reasoning(_) => {
                    (block.extras, is_sound) = decode_extras(fields, id::prefix(&block.content), *reasoned)?;
                }
                _ => block.extras = Extras::of(fields, WEIGHTS),
            }
            *reasoned |= block.as_reasoning().is_some();
            (Turn::new(role, vec![block], node.at()), is_sound)
        }
        None => {
            let role = decode_role(fields.require("role")?)?;
            let blocks = part::decode_all(fields.require("content")?)?;
            let (extras, is_sound) =
                decode_extras(fields, id::MESSAGE, *reasoned && role == Role::Assistant)?;
            (Turn { role, blocks, extras, at: node.at() }, is_sound)
        }
    };
    *reasoned &= turn.role == Role::Assistant;
    Ok(if is_sound { Kept::new(turn, PROTOCOL, node.json()) } else { turn.into() })
}

/// An item's other members, and whether the vendor would take its id. If not, the id is left out.
fn decode_extras(mut fields: Fields<'_>, prefix: &str, reasoned: bool) -> Result<(Extras, bool), Invalid> {
    let id = fields.take("id");
    let mut extras = Extras::of(fields, WEIGHTS);
    match id {
        Some(id) if id::is_refused(&id.str()?, prefix) => return Ok((extras, false)),
        Some(id) if reasoned && prefix != id::REASONING => extras.add(PAIRED_ID, id, Weight::Bookkeeping),
        Some(id) => extras.add(ID, id, Weight::Bookkeeping),
        None => {}
    }
    Ok((extras, true))
}

fn decode_role(role: Node<'_>) -> Result<Role, Invalid> {
    match role.escaped()? {
        b"user" => Ok(Role::User),
        b"assistant" => Ok(Role::Assistant),
        b"system" => Ok(Role::System),
        b"developer" => Ok(Role::Developer),
        _ => Err(role.expected("\"user\", \"assistant\", \"system\" or \"developer\"")),
    }
}

/// Whose turn an item that has no role belongs to.
fn speaker(content: &Content) -> Role {
    match content {
        Content::Tools(_) => Role::Developer,
        Content::Result(_) => Role::User,
        Content::Native(native) if native.weight != Weight::Hint => {
            let endings = ["_output", "_response", "_trigger", "_update"];
            let is_clients = endings.iter().any(|ending| native.tag.escaped().ends_with(ending.as_bytes()));
            if is_clients { Role::User } else { Role::Assistant }
        }
        _ => Role::Assistant,
    }
}
