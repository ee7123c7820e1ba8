//! Takes out what only the client's protocol understands.

use super::{Fit, Target, edit};
use crate::model::{Block, Content, Extras, Native, Request, Weight};
use crate::notes::Notes;

/// Claude Code opens its system prompt with this line, which changes on every request.
const BILLING_HEADER: &[u8] = b"x-anthropic-billing-header:";

pub(super) fn run(request: &mut Request, fit: &mut Fit<'_>) {
    for &at in request.document.iter().flat_map(|document| document.repaired()) {
        fit.notes.changed("surrogate_replaced", at, "half of a surrogate pair was replaced by U+FFFD");
    }
    let (target, translates, notes) = (fit.target, fit.translates, &mut fit.notes);
    if translates {
        let settings = request.settings.edit();
        leave_behind(&mut settings.extras, notes);
        if let Some(previous) = settings.previous.take() {
            notes.blocked(
                "held_elsewhere",
                previous.at,
                "this conversation is not stored here; send its history",
            );
        }
        for tool in request.tools.iter_mut().flat_map(|tools| tools.edit()) {
            if tool.extras.has(Extras::SHORTHAND) {
                notes.changed(
                    "tool_lowered",
                    tool.at,
                    "sent as a plain function, with a description and a schema",
                );
            }
            leave_behind(&mut tool.extras, notes);
        }
        request.all_turns_mut().for_each(|turn| leave_behind(&mut turn.edit().extras, notes));
        if let Some(instructions) = &mut request.instructions {
            instructions.edit().blocks.retain(|block| {
                let is_header =
                    block.as_text().is_some_and(|text| text.escaped().starts_with(BILLING_HEADER));
                if is_header {
                    notes.changed(
                        "metadata_dropped",
                        block.at,
                        "billing metadata would defeat the target's cache",
                    );
                }
                !is_header
            });
        }
    }
    let is_foreign = |block: &Block| match &block.content {
        _ if translates && !block.extras.0.is_empty() => true,
        Content::Native(native) => !understands(target, native),
        Content::Text { citations, .. } => citations.iter().any(|citation| !is_own(&citation.native, target)),
        _ => false,
    };
    edit::blocks(request, is_foreign, |block| {
        if translates {
            leave_behind(&mut block.extras, notes);
        }
        match &mut block.content {
            Content::Native(native) if !understands(target, native) => {
                let Some(text) = native.as_text.take() else {
                    note(native.weight, &format!("`{}`", native.tag), "block", block.at, notes);
                    return false;
                };
                notes.changed("block_as_text", block.at, format!("`{}` was sent as plain text", native.tag));
                block.content = Content::text(text);
            }
            Content::Text { citations, .. } if citations.iter().any(|one| !is_own(&one.native, target)) => {
                citations.retain(|citation| is_own(&citation.native, target));
                notes.dropped("citation_dropped", block.at, "the target takes only its own citations back");
            }
            _ => {}
        }
        true
    });
    // A turn that held nothing else needs no note of its own.
    let mut asked = fit.asked.turns.iter();
    request
        .turns
        .retain(|turn| asked.next().is_none_or(|asked| asked.blocks.is_empty()) || !turn.blocks.is_empty());
}

fn understands(target: Target<'_>, native: &Native) -> bool {
    native.protocol == target.protocol && target.is_issuer(native.issuer.as_ref())
}

fn is_own<T>(native: &Option<(crate::Protocol, T)>, target: Target<'_>) -> bool {
    native.as_ref().is_some_and(|(protocol, _)| *protocol == target.protocol)
}

pub(super) fn leave_behind(extras: &mut Extras, notes: &mut Notes) {
    for extra in extras.0.drain(..).filter(|extra| extra.weight != Weight::Bookkeeping) {
        note(extra.weight, &format!("`{}`", extra.key), "field", extra.at, notes);
    }
}

fn note(weight: Weight, name: &str, noun: &str, at: crate::json::At, notes: &mut Notes) {
    let unknown = format!("the target has nothing like the {noun} {name}");
    match weight {
        Weight::Bookkeeping => {}
        Weight::Hint => notes.dropped("unsupported_dropped", at, unknown),
        Weight::Contract => {
            notes.blocked("unsupported", at, format!("{unknown}; remove it or change the model"))
        }
        Weight::Held => {
            notes.blocked("held_elsewhere", at, format!("{name} names something that another vendor holds"))
        }
    }
}
