//! Citations, whose offsets count bytes on the wire and characters in the model.

use super::PROTOCOL;
use crate::json::{Invalid, Node, Text, Writer};
use crate::model::Citation;

/// Reads an annotation. Its span counts bytes until [`count_characters`] has been given the text.
pub(super) fn decode(node: Node<'_>) -> Result<Citation, Invalid> {
    let mut fields = node.fields()?;
    // Google leaves a zero out.
    let start = fields.u64("start_index")?.unwrap_or(0) as usize;
    Ok(Citation {
        url: fields.text("url")?,
        title: fields.text("title")?.or(fields.text("name")?).or(fields.text("file_name")?),
        quote: fields.text("source")?,
        span: fields.u64("end_index")?.map(|end| start.min(end as usize)..end as usize),
        native: Some((PROTOCOL, node.json())),
    })
}

pub(super) fn count_characters(citations: &mut [Citation], text: &Text) {
    if citations.is_empty() {
        return;
    }
    let boundaries = boundaries(text);
    let character = |byte| boundaries.partition_point(|start| *start < byte).min(boundaries.len() - 1);
    for span in citations.iter_mut().filter_map(|citation| citation.span.as_mut()) {
        *span = character(span.start)..character(span.end);
    }
}

/// The byte at which each character starts, then the length.
fn boundaries(text: &Text) -> Vec<usize> {
    let text = text.to_str();
    text.char_indices().map(|(start, _)| start).chain([text.len()]).collect()
}

/// Writes the member `annotations`, if there are any.
pub(super) fn encode(citations: &[Citation], text: &Text, out: &mut Writer) {
    if citations.is_empty() {
        return;
    }
    let boundaries = boundaries(text);
    let byte = |character: usize| boundaries[character.min(boundaries.len() - 1)];
    out.member("annotations").array(|out| {
        for citation in citations {
            if let Some((PROTOCOL, json)) = &citation.native {
                out.value(json);
                continue;
            }
            out.object(|out| {
                encode_source(citation, out);
                let span = citation.span.clone().unwrap_or(0..usize::MAX);
                out.field("start_index", byte(span.start));
                out.field("end_index", byte(span.end));
            });
        }
    });
}

fn encode_source(citation: &Citation, out: &mut Writer) {
    if let Some(url) = &citation.url {
        out.tag("type", "url_citation");
        out.field("url", url);
        out.optional("title", citation.title.as_ref());
    } else {
        out.tag("type", "file_citation");
        out.optional("file_name", citation.title.as_ref());
        out.optional("source", citation.quote.as_ref());
    }
}

/// Whether a citation has words of its source that an annotation has no place for.
pub(super) fn loses_quote(citation: &Citation) -> bool {
    citation.url.is_some() && citation.quote.is_some() && !matches!(citation.native, Some((PROTOCOL, _)))
}
