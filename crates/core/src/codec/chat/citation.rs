//! Citations: a message's `annotations`, and the sources that Perplexity lists beside the choices.

use super::PROTOCOL;
use crate::json::{Invalid, Node, Text, Writer};
use crate::model::{Citation, Content, Unread};
use crate::notes::{NoteKind, Notes};

/// Reads `annotations`. Their spans count from the start of the message.
pub(super) fn decode_annotations(list: Node<'_>, unread: &mut Unread) -> Result<Vec<Citation>, Invalid> {
    let mut citations = Vec::new();
    for annotation in list.items()? {
        let Some(source) = annotation.get("url_citation") else {
            unread.node(annotation);
            continue;
        };
        let offset = |name| usize::try_from(source.count(&[name])?).ok();
        let span = offset("start_index").zip(offset("end_index")).map(|(start, end)| start..end);
        citations.push(Citation {
            span: span.filter(|span| !span.is_empty()),
            native: Some((PROTOCOL, annotation.json())),
            ..decode_source(source)
        });
    }
    Ok(citations)
}

/// The sources of a reply or a chunk, in their fuller form if there are two.
pub(super) fn sources(body: Node<'_>) -> Option<Node<'_>> {
    ["search_results", "citations"]
        .into_iter()
        .filter_map(|name| body.get(name))
        .find(|list| !list.is_vacant())
}

pub(super) fn decode_source(node: Node<'_>) -> Citation {
    let word = |name| node.get(name)?.text().ok().filter(|text| !text.is_empty());
    Citation {
        url: node.text().ok().or_else(|| word("url")),
        title: word("title"),
        quote: word("content").or_else(|| word("snippet")),
        ..Citation::default()
    }
}

pub(super) fn length(text: &Text) -> usize {
    text.to_str().chars().count()
}

/// Makes spans count from the start of a block that follows `before` characters of the message.
pub(super) fn rebase(citations: &mut [Citation], before: usize) {
    for citation in citations {
        let span = citation.span.take();
        citation.span = span.and_then(|span| Some(span.start.checked_sub(before)?..span.end - before));
    }
}

/// Whether any of a message's blocks has a citation.
pub(super) fn any<'a>(mut blocks: impl Iterator<Item = &'a Content>) -> bool {
    blocks.any(|content| matches!(content, Content::Text { citations, .. } if !citations.is_empty()))
}

/// Writes the `annotations` of a message whose text is that of `blocks` in a row.
pub(super) fn encode<'a>(blocks: impl Iterator<Item = &'a Content>, out: &mut Writer, notes: &mut Notes) {
    let mut before = 0;
    out.member("annotations").array(|out| {
        for content in blocks {
            let Content::Text { text, citations } = content else { continue };
            note_lost(content, notes);
            let length = length(text);
            for citation in citations {
                match (&citation.native, &citation.url) {
                    (Some((PROTOCOL, json)), _) => out.value(json),
                    (_, Some(url)) => out.object(|out| {
                        let span = citation.span.clone().unwrap_or(0..length);
                        out.tag("type", "url_citation");
                        out.member("url_citation").object(|out| {
                            out.field("url", url);
                            out.field("title", citation.title.clone().unwrap_or_default());
                            out.field("start_index", before + span.start.min(length));
                            out.field("end_index", before + span.end.min(length));
                            out.optional("content", citation.quote.as_ref());
                        });
                    }),
                    _ => {}
                }
            }
            before += length;
        }
    });
}

/// A stream notes this as each block closes, since the ledger's row is written before the stream's end.
pub(super) fn note_lost(content: &Content, notes: &mut Notes) {
    let is_lost = |one: &Citation| one.url.is_none() && !matches!(one.native, Some((PROTOCOL, _)));
    if matches!(content, Content::Text { citations, .. } if citations.iter().any(is_lost)) {
        notes.on_reply(NoteKind::Dropped, "citation_dropped", "", "a citation without a URL was left out");
    }
}
