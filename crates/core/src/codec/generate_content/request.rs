//! Requests. The model, and whether to stream, are in the path and not here.

use super::part::{self, Parts};
use super::{PROTOCOL, bare_model, note_cache_mark, repeated, settings, tool};
use crate::codec::note_unsent;
use crate::json::{Invalid, Node, Writer};
use crate::model::{Block, Extras, Kept, Request, Role, Turn, Weight};
use crate::notes::Notes;

pub(super) fn decode(body: Node<'_>) -> Result<Request, Invalid> {
    let mut fields = body.fields()?;
    let instructions = fields.read("systemInstruction", |node| decode_turn(node, Some(Role::System)))?;
    let turns = repeated(fields.require("contents")?).map(|node| decode_turn(node, None));
    let turns = turns.collect::<Result<_, _>>()?;
    let strict = tool::is_validated(body);
    let tools = fields
        .read("tools", |tools| Ok(Kept::new(tool::decode_all(tools, strict)?, PROTOCOL, tools.json())))?;
    fields.skip(&["model"]);
    let apart = ["model", "systemInstruction", "contents", "tools"];
    let settings = Kept::members(settings::decode(fields)?, PROTOCOL, body, &apart);
    Ok(Request { instructions, turns, tools, settings, ..Request::default() })
}

/// Reads a `Content`. Where it stands may fix its `role`, whatever it says itself.
fn decode_turn(node: Node<'_>, role: Option<Role>) -> Result<Kept<Turn>, Invalid> {
    let mut turn = Turn::new(role.unwrap_or(Role::User), Vec::new(), node.at());
    if node.is_string() {
        turn.blocks.push(Block::text(node.text()?, node.at()));
        return Ok(Kept::new(turn, PROTOCOL, node.json()));
    }
    let mut fields = node.fields()?;
    if let Some(named) = fields.take("role").filter(|_| role.is_none()) {
        turn.role = decode_role(named)?;
    }
    for part in fields.take("parts").into_iter().flat_map(repeated) {
        part::decode_blocks(part, &mut turn.blocks)?;
    }
    // Without parts, whatever else is here was meant as the content.
    let mut extras = Extras::of(fields, &[]);
    let stray = extras.0.iter_mut().filter(|extra| turn.blocks.is_empty() && extra.weight == Weight::Hint);
    stray.for_each(|extra| extra.weight = Weight::Contract);
    Ok(Kept::new(Turn { extras, ..turn }, PROTOCOL, node.json()))
}

fn decode_role(node: Node<'_>) -> Result<Role, Invalid> {
    const ROLES: [(&str, Role); 7] = [
        ("user", Role::User),
        ("model", Role::Assistant),
        ("", Role::User),
        ("function", Role::User),
        ("tool", Role::User),
        ("assistant", Role::Assistant),
        ("system", Role::System),
    ];
    let name = node.str()?;
    let known = ROLES.iter().find(|(known, _)| known.eq_ignore_ascii_case(&name));
    known.map(|(_, role)| *role).ok_or_else(|| node.expected("\"user\" or \"model\""))
}

pub(super) fn encode(request: &Request, out: &mut Writer, notes: &mut Notes) {
    // The client's own body, if it is in this protocol, tells how it wrote what the model does not record.
    let body = request.document.as_ref().filter(|_| request.protocol == Some(PROTOCOL));
    let written = |name| body?.root().any_case().children().filter(|member| member.is_named(name)).last();
    let repeat_null = |name, out: &mut Writer| {
        if let Some(member) = written(name).filter(|member| member.bytes() == b"null") {
            out.key(member.key()).value(member.json());
        }
    };
    out.object(|out| {
        // The vendor refuses a body that names another model than the path.
        let model = written("model").and_then(|model| model.text().ok());
        let agrees =
            |model: &str| request.model.is_empty() || bare_model(model) == bare_model(&request.model);
        out.optional("model", model.filter(|model| agrees(&model.to_str())));
        request.settings.write(PROTOCOL, out, |_, out| settings::encode(request, out, notes));
        match &request.tools {
            Some(tools) => {
                tools.write(PROTOCOL, out.member("tools"), |tools, out| tool::encode_all(tools, out, notes));
            }
            None => repeat_null("tools", out),
        }
        match &request.instructions {
            Some(system) => {
                let spelled = written("systemInstruction").filter(|_| system.source(PROTOCOL).is_some());
                out.key(spelled.map_or_else(|| "systemInstruction".into(), Node::key));
                system.write(PROTOCOL, out, |turn, out| encode_turn(turn, None, out, notes));
            }
            None => repeat_null("systemInstruction", out),
        }
        let was_lone = written("contents").is_some_and(|contents| !contents.is_array());
        match &request.turns[..] {
            [only] if was_lone => encode_message(only, out.member("contents"), notes),
            turns => out.member("contents").array(|out| {
                turns.iter().for_each(|turn| encode_message(turn, out, notes));
            }),
        }
    });
}

fn encode_message(turn: &Kept<Turn>, out: &mut Writer, notes: &mut Notes) {
    turn.write(PROTOCOL, out, |turn, out| {
        if turn.role.instructs() {
            notes.changed("role_changed", turn.at, "the target has no system role in the conversation");
        }
        encode_turn(turn, Some(if turn.role == Role::Assistant { "model" } else { "user" }), out, notes);
    });
}

fn encode_turn(turn: &Turn, role: Option<&str>, out: &mut Writer, notes: &mut Notes) {
    out.object(|out| {
        out.optional("role", role);
        out.member("parts").array(|out| {
            let mut parts = Parts::default();
            for block in &turn.blocks {
                block.with_nested().for_each(|block| note_cache_mark(block.cache.as_ref(), notes));
                if part::can_write(&block.content) {
                    parts.write(block, out, notes);
                } else {
                    note_unsent(block, notes);
                }
            }
            parts.flush(out);
        });
        turn.extras.write("", out);
    });
}
