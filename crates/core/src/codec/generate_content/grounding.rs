//! Grounding and recitation metadata, which name bytes of the whole answer, as citations of its blocks.

use std::collections::HashSet;
use std::ops::Range;

use crate::json::{Fields, Invalid, Node, Text, Writer};
use crate::model::{Citation, Unread};
use crate::notes::{NoteKind, Notes};

/// Collects an upstream's citations until the text that they back is known.
#[derive(Default)]
pub(super) struct Claims {
    /// Supports name sources by their place among those of all chunks so far.
    sources: Vec<Citation>,
    waiting: Vec<Claim>,
    queries: HashSet<String>,
    /// The bytes of text in the blocks that have been closed.
    offset: usize,
}

struct Claim {
    citation: Citation,
    /// `None` for a source of the answer as a whole.
    bytes: Option<Range<usize>>,
    words: Option<Text>,
}

impl Claims {
    /// Takes a candidate's metadata.
    pub fn take(&mut self, candidate: &mut Fields<'_>, unread: &mut Unread) -> Result<(), Invalid> {
        if let Some(grounding) = candidate.read("groundingMetadata", Node::fields)? {
            self.ground(grounding, unread)?;
        }
        let recited = candidate.take("citationMetadata");
        let recited =
            recited.and_then(|metadata| metadata.get("citationSources").or(metadata.get("citations")));
        for node in recited.into_iter().flat_map(Node::children) {
            self.waiting.push(Claim { citation: source(node), bytes: bytes(node), words: None });
        }
        Ok(())
    }

    fn ground(&mut self, mut grounding: Fields<'_>, unread: &mut Unread) -> Result<(), Invalid> {
        let mut list = |name| grounding.take(name).into_iter().flat_map(Node::children);
        for query in list("webSearchQueries").filter(|query| !query.is_vacant()) {
            self.queries.insert(query.str()?.into_owned());
        }
        // A chunk's one member is named for the kind of its source.
        let inner = |chunk: Node<'_>| chunk.children().find(|kind| kind.is_object()).map(source);
        let sources: Vec<_> = list("groundingChunks").map(|chunk| inner(chunk).unwrap_or_default()).collect();
        let known = self.sources.len();
        let repeated = if sources.starts_with(&self.sources) { known } else { 0 };
        self.sources.extend(sources.into_iter().skip(repeated));
        let mut used = HashSet::new();
        for support in list("groundingSupports") {
            let segment = support.get("segment");
            let words = segment.and_then(|segment| text(segment, "text"));
            for index in support.get("groundingChunkIndices").into_iter().flat_map(Node::children) {
                let place = index.u64()? as usize;
                used.insert(place);
                match self.sources.get(place).cloned() {
                    Some(citation) => {
                        self.waiting.push(Claim {
                            citation,
                            bytes: segment.and_then(bytes),
                            words: words.clone(),
                        });
                    }
                    None => unread.node(index),
                }
            }
        }
        let unused = self.sources.iter().enumerate().skip(known).filter(|(place, _)| !used.contains(place));
        self.waiting.extend(unused.map(|(_, one)| Claim { citation: one.clone(), bytes: None, words: None }));
        unread.fields(grounding, &[]);
        Ok(())
    }

    pub fn searches(&self) -> u64 {
        self.queries.len() as u64
    }

    pub fn is_waiting(&self) -> bool {
        !self.waiting.is_empty()
    }

    /// The citations of a block that holds `text`. The `last` block takes those that fit no other too.
    pub fn settle(&mut self, text: &str, last: bool) -> Vec<Citation> {
        let mut citations = Vec::new();
        self.waiting.retain(|claim| {
            let span = claim.locate(text, self.offset, last);
            let is_taken = last || span.is_some();
            if is_taken {
                // A claim on text that is not in this block backs none of it.
                let span = span.or(claim.bytes.as_ref().map(|_| 0..0));
                citations.push(Citation { span, ..claim.citation.clone() });
            }
            !is_taken
        });
        citations
    }

    /// Moves past a block that holds `text`.
    pub fn pass(&mut self, text: &str) {
        self.offset += text.len();
    }

    /// Gives up on claims that have no text to go with.
    pub fn abandon(&mut self, unread: &mut Unread) {
        if !std::mem::take(&mut self.waiting).is_empty() {
            unread.add("candidates[0].groundingMetadata.groundingChunks".into());
        }
    }
}

impl Claim {
    /// The characters of `text` that this backs. Offsets count from the answer's start or from a part's, so
    /// the quoted words decide where they disagree.
    fn locate(&self, text: &str, offset: usize, last: bool) -> Option<Range<usize>> {
        let bytes = self.bytes.as_ref()?;
        let stated = bytes.start.checked_sub(offset).map(|start| start..bytes.end.saturating_sub(offset));
        let stated = stated.filter(|stated| text.get(stated.clone()).is_some());
        let found = match self.words.as_ref().map(Text::to_str) {
            Some(words) if stated.clone().is_none_or(|stated| text[stated] != *words) => {
                text.find(&*words).map(|start| start..start + words.len()).or(stated.filter(|_| last))
            }
            _ => stated,
        }?;
        let start = text[..found.start].chars().count();
        Some(start..start + text[found].chars().count())
    }
}

fn text(node: Node<'_>, name: &str) -> Option<Text> {
    node.get(name)?.text().ok().filter(|text| !text.is_empty())
}

fn source(node: Node<'_>) -> Citation {
    let url = text(node, "uri").or(text(node, "sourceUri"));
    Citation { url, title: text(node, "title"), quote: text(node, "text"), ..Citation::default() }
}

fn bytes(node: Node<'_>) -> Option<Range<usize>> {
    Some(node.count(&["startIndex"]).unwrap_or(0) as usize..node.count(&["endIndex"])? as usize)
}

/// Gathers the citations of a reply's blocks into a client's grounding metadata.
#[derive(Default)]
pub(super) struct Grounding {
    sources: Vec<Citation>,
    supports: Vec<Support>,
    /// The bytes of text in the blocks so far.
    offset: usize,
}

struct Support {
    bytes: Range<usize>,
    words: String,
    sources: Vec<usize>,
}

impl Grounding {
    /// Takes the next text block.
    pub fn add(&mut self, text: &Text, citations: &[Citation], notes: &mut Notes) {
        let text = text.to_str();
        let byte = |character| text.char_indices().nth(character).map_or(text.len(), |(byte, _)| byte);
        for citation in citations {
            let source = Citation { span: None, native: None, ..citation.clone() };
            if source == Citation::default() {
                let message = "a citation that names no source was left out";
                notes.on_reply(NoteKind::Dropped, "citation_dropped", "", message);
                continue;
            }
            if source.url.is_some() && source.quote.is_some() {
                let message = "the client's protocol has no place for the words of a web source";
                notes.on_reply(NoteKind::Dropped, "citation_quote_dropped", "", message);
            }
            let place = self.sources.iter().position(|known| *known == source).unwrap_or_else(|| {
                self.sources.push(source);
                self.sources.len() - 1
            });
            let span = citation.span.as_ref();
            let (start, end) =
                span.map_or((0, text.len()), |span| (byte(span.start.min(span.end)), byte(span.end)));
            let bytes = self.offset + start..self.offset + end;
            match self.supports.last_mut().filter(|last| last.bytes == bytes) {
                Some(last) => last.sources.push(place),
                None => self.supports.push(Support {
                    bytes,
                    words: text[start..end].into(),
                    sources: vec![place],
                }),
            }
        }
        self.offset += text.len();
    }

    /// Writes the supports that are new, if any. They come with all sources, so that each chunk stands alone.
    pub fn write(&mut self, out: &mut Writer) {
        if self.supports.is_empty() {
            return;
        }
        out.member("groundingMetadata").object(|out| {
            out.member("groundingChunks")
                .array(|out| self.sources.iter().for_each(|one| write_source(one, out)));
            out.member("groundingSupports")
                .array(|out| self.supports.drain(..).for_each(|one| one.write(out)));
        });
    }
}

fn write_source(source: &Citation, out: &mut Writer) {
    out.object(|out| {
        let is_web = source.url.is_some();
        out.member(if is_web { "web" } else { "retrievedContext" }).object(|out| {
            out.optional("uri", source.url.as_ref());
            out.optional("title", source.title.as_ref());
            out.optional("text", source.quote.as_ref().filter(|_| !is_web));
        });
    });
}

impl Support {
    fn write(self, out: &mut Writer) {
        out.object(|out| {
            out.member("segment").object(|out| {
                out.field("startIndex", self.bytes.start);
                out.field("endIndex", self.bytes.end);
                out.field("text", self.words);
            });
            out.field("groundingChunkIndices", self.sources);
        });
    }
}
