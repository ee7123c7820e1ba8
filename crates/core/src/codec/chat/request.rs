//! Requests.

use super::{Dialect, PROTOCOL, message, settings, tool};
use crate::json::{Invalid, Node, Writer};
use crate::model::{Kept, Request};
use crate::notes::Notes;
use crate::registry::Capabilities;

pub(super) fn decode(body: Node<'_>) -> Result<Request, Invalid> {
    let mut fields = body.fields()?;
    let model = fields.read("model", Node::str)?.unwrap_or_default().into_owned();
    let stream = fields.bool("stream")?;
    let turns = fields.require("messages")?.list(message::decode)?;
    let tools = tool::decode_all(&mut fields)?;
    let list = if tool::has_legacy_functions(body) { "functions" } else { "tools" };
    let apart = ["model", "stream", "messages", list, tool::SEARCH];
    let settings = Kept::members(settings::decode(fields)?, PROTOCOL, body, &apart);
    Ok(Request { model, stream, turns, tools, settings, ..Request::default() })
}

pub(super) fn encode(request: &Request, target: &Capabilities, out: &mut Writer, notes: &mut Notes) {
    let as_written = request.protocol == Some(PROTOCOL);
    let legacy_functions =
        as_written && request.document.as_ref().is_some_and(|body| tool::has_legacy_functions(body.root()));
    let dialect = Dialect { target, as_written, legacy_functions };
    out.object(|out| {
        // A server with one model needs no name for it.
        out.optional("model", Some(&request.model).filter(|model| !model.is_empty()));
        out.optional("stream", request.stream);
        settings::encode(request, dialect, out, notes);
        if let Some(tools) = &request.tools {
            tool::encode_all(tools, dialect, out, notes);
        }
        out.member("messages").array(|out| {
            for turn in request.all_turns() {
                turn.write(PROTOCOL, out, |turn, out| message::encode(turn, dialect, out, notes));
            }
        });
    });
}
