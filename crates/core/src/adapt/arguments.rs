//! Makes sure that each earlier call's arguments are a JSON object, in the form that the target takes.

use super::Fit;
use crate::json::{Document, Json};
use crate::model::{Arguments, Block, CallKind, Content, Request};
use crate::notes::Notes;

pub(super) fn run(request: &mut Request, fit: &mut Fit<'_>) {
    let wants_objects = fit.target.protocol.codec().wire().object_arguments;
    for turn in &mut request.turns {
        for index in 0..turn.blocks.len() {
            if let Some(object) = replacement(&turn.blocks[index], wants_objects, &mut fit.notes)
                && let Content::Call(call) = &mut turn.edit().blocks[index].content
            {
                call.arguments = Arguments::Object(object);
            }
        }
    }
}

/// The object to send for a call's arguments, unless they can go as they are.
fn replacement(block: &Block, wants_objects: bool, notes: &mut Notes) -> Option<Json> {
    let call = block.as_call().filter(|call| call.kind != CallKind::Freeform)?;
    let text = match &call.arguments {
        Arguments::Object(_) if call.arguments.to_object().is_some() => return None,
        Arguments::Text(text) if text.is_blank() => return Some(Json::EMPTY_OBJECT),
        arguments => arguments.to_text(),
    };
    match Document::parse(text.to_str().into_owned().into()) {
        Ok(document) if document.root().is_object() => {
            let mended = !document.repaired().is_empty();
            if mended {
                notes.changed(
                    "surrogate_replaced",
                    block.at,
                    "half of a surrogate pair was replaced by U+FFFD",
                );
            }
            (wants_objects || mended).then(|| document.root().json())
        }
        _ => {
            notes.changed(
                "arguments_wrapped",
                block.at,
                "the arguments are no JSON object; sent as `raw_arguments`",
            );
            Some(Json::build(|out| out.object(|out| out.field("raw_arguments", &text))))
        }
    }
}
