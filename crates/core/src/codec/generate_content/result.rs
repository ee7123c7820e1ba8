//! Function responses, whose object stands for a text and an error flag.

use super::{media, part, repeated};
use crate::codec::note_unsent;
use crate::json::{Invalid, Json, Node, Text, Writer};
use crate::model::{Arguments, Block, Content, Extras, ToolResult, Weight};
use crate::notes::Notes;

const SCOPE: &str = "functionResponse";

/// The scope of the `response` as the client wrote it.
const ORIGINAL: &str = "response";

pub(super) fn decode(node: Node<'_>, extras: &mut Extras) -> Result<ToolResult, Invalid> {
    let mut fields = node.fields()?;
    let mut result = ToolResult {
        call_id: fields.text("id")?.unwrap_or_default(),
        name: fields.text("name")?,
        ..ToolResult::default()
    };
    let parts = fields.take("parts").filter(|parts| !parts.is_vacant());
    if let Some(response) = fields.take("response") {
        let (text, is_error) = read(response);
        result.is_error = is_error;
        if parts.is_none() || !response.is_vacant() {
            result.content.push(Block::text(text, response.at()));
        }
        extras.add(ORIGINAL, response, Weight::Bookkeeping);
    }
    for part in parts.into_iter().flat_map(repeated) {
        part::decode_blocks(part, &mut result.content)?;
    }
    extras.keep(SCOPE, fields, &[]);
    Ok(result)
}

/// What a response says, less a member that only wraps it, and whether it reports an error.
fn read(response: Node<'_>) -> (Text, bool) {
    let error = response.get("error").filter(|error| !error.is_vacant() && error.bytes() != b"false");
    let wrapped = error.or(response.get("output")).or(response.get("result"));
    let said = wrapped.filter(|_| response.children().nth(1).is_none()).unwrap_or(response);
    let text = if said.is_string() { said.text().ok() } else { None };
    (text.unwrap_or_else(|| Arguments::Object(said.json()).to_text()), error.is_some())
}

/// The client's own `response`, if it still says what the result does.
fn original<'a>(texts: &[&Text], is_error: bool, extras: &'a Extras) -> Option<&'a Json> {
    let json = &extras.get(ORIGINAL, "response")?.value;
    let document = json.document().ok().filter(|document| document.root().is_object())?;
    let (text, was_error) = read(document.root());
    let is_same = if texts.is_empty() { document.root().is_vacant() } else { texts == [&text] };
    (is_same && was_error == is_error).then_some(json)
}

pub(super) fn encode(result: &ToolResult, extras: &Extras, out: &mut Writer, notes: &mut Notes) {
    let (mut texts, mut files) = (Vec::new(), Vec::new());
    for block in &result.content {
        match &block.content {
            Content::Text { text, .. } => texts.push(text),
            Content::Media(file) if media::can_write(file) => files.push((file, block)),
            _ => note_unsent(block, notes),
        }
    }
    out.member("functionResponse").object(|out| {
        out.optional("id", Some(&result.call_id).filter(|id| !id.is_empty()));
        out.optional("name", result.name.as_ref());
        match original(&texts, result.is_error, extras) {
            Some(response) => out.field("response", response),
            None => out.member("response").object(|out| wrap(&texts, result.is_error, out)),
        }
        if !files.is_empty() {
            out.member("parts").array(|out| {
                for (file, block) in files {
                    out.object(|out| {
                        media::encode(file, block, out, notes);
                        block.extras.write("", out);
                    });
                }
            });
        }
        extras.write(SCOPE, out);
    });
}

/// Text stays a string even where it is JSON, in which the vendor would take `$ref` and `error` for its own.
fn wrap(texts: &[&Text], is_error: bool, out: &mut Writer) {
    if is_error && texts.iter().all(|text| text.is_empty()) {
        return out.field("error", true);
    }
    let line_break = Text::from_escaped(&b"\\n"[..]);
    let lines = texts.iter().flat_map(|text| [&line_break, *text]).skip(1);
    out.member(if is_error { "error" } else { "output" }).joined(lines);
}
