//! Compaction items that hold a plain summary, which any model can read.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;

use super::PROTOCOL;
use crate::json::{Invalid, Json, Node, Text};
use crate::model::{Native, Weight};

const TAG: &str = "compaction";
/// Tells our content from the vendor's, which is encrypted.
const MARK: &str = "il-summary-1.";
const LEAD: &str = "The earlier part of this conversation was replaced by this summary:\n\n";

/// Whether an item asks for the conversation to be compacted.
pub(crate) fn is_trigger(native: &Native) -> bool {
    native.protocol == PROTOCOL && native.tag == "compaction_trigger"
}

/// The item that stands for a conversation by its `summary`.
pub(crate) fn item(summary: &Text) -> Native {
    let summary = summary.to_str();
    let json = Json::build(|out| {
        out.object(|out| {
            out.field("id", format!("cmp_{:.32}", blake3::hash(summary.as_bytes()).to_hex().as_str()));
            out.tag("type", TAG);
            out.field("encrypted_content", [MARK, &BASE64.encode(summary.as_bytes())].concat());
        });
    });
    Native {
        protocol: PROTOCOL,
        tag: TAG.into(),
        json,
        weight: Weight::Contract,
        issuer: None,
        as_text: None,
    }
}

/// What a model is told in place of `node`, if that is an [`item`].
pub(super) fn decode(tag: Node<'_>, node: Node<'_>) -> Result<Option<Text>, Invalid> {
    let content = (tag.escaped()? == TAG.as_bytes()).then(|| node.get("encrypted_content")).flatten();
    let ours =
        content.and_then(|content| Some((content, content.escaped().ok()?.strip_prefix(MARK.as_bytes())?)));
    let Some((content, encoded)) = ours else { return Ok(None) };
    let summary = BASE64.decode(encoded).ok().and_then(|bytes| String::from_utf8(bytes).ok());
    let summary =
        summary.ok_or_else(|| content.invalid("this summary is damaged; send it as it was given"))?;
    Ok(Some([LEAD, &summary].concat().into()))
}
