//! Item ids. The vendor checks their prefixes, and looks some of them up.

use crate::codec::ReplyContext;
use crate::json::Text;
use crate::model::{CallKind, Content};

pub(super) const MESSAGE: &str = "msg_";
pub(super) const REASONING: &str = "rs_";
const FUNCTION: &str = "fc_";
const CUSTOM: &str = "ctc_";
const SEARCH: &str = "tsc_";
const IMAGE: &str = "ig_";

/// Marks an id as one that no vendor issued.
const MINTED: &str = "_il";

/// The prefix of the item that holds `content`.
pub(super) fn prefix(content: &Content) -> &'static str {
    match content {
        Content::Reasoning(_) => REASONING,
        Content::Media(_) => IMAGE,
        Content::Call(call) => match call.kind {
            CallKind::Function => FUNCTION,
            CallKind::Freeform => CUSTOM,
            CallKind::ToolSearch => SEARCH,
        },
        _ => MESSAGE,
    }
}

/// The id of a reply's item number `index`.
pub(super) fn mint(prefix: &str, context: &ReplyContext, index: usize) -> Text {
    format!("{prefix}{}{MINTED}{index}", context.id).into()
}

/// Whether the vendor would refuse `id` on an item whose ids start with `prefix`: it is empty, has another
/// type's prefix, or was minted here and so matches neither a stored item nor the item's encrypted content.
pub(super) fn is_refused(id: &str, prefix: &str) -> bool {
    let is_other = |other: &&str| *other != prefix && id.starts_with(other);
    id.is_empty()
        || [MESSAGE, REASONING, FUNCTION, CUSTOM].iter().any(is_other)
        || id.trim_end_matches(|letter: char| letter.is_ascii_digit()).ends_with(MINTED)
}
