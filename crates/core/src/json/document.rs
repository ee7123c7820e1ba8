//! Validates a body in one pass and records where each value lies.

use std::fmt::Write;

use bytes::Bytes;
use jiter::{Jiter, JiterError, LinePosition, Peek};

use super::{Invalid, Json, Node};

/// The deepest nesting of arrays and objects that is accepted.
pub const MAX_DEPTH: usize = 256;
/// The most values that one document may hold, which bounds the size of its index.
pub const MAX_VALUES: usize = 4_000_000;

/// A place in a document. Spelling it out as a path is left until a note or an error needs it.
#[derive(Clone, Copy, Debug, Default, Eq)]
pub struct At(pub(super) u32);

/// Where something came from is no part of its value.
impl PartialEq for At {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Span {
    pub start: u32,
    pub end: u32,
    /// The index of the first value that is not inside this one.
    pub after: u32,
    pub parent: u32,
    /// Where a member's key starts, or an element's position in its array.
    pub key: u32,
    pub key_len: u32,
}

/// A validated JSON body.
#[derive(Debug)]
pub struct Document {
    pub(super) bytes: Bytes,
    pub(super) spans: Vec<Span>,
    pub(super) has_escaped_keys: bool,
    repaired: Vec<At>,
    spliced: Option<Box<Spliced>>,
}

/// The place in the client's own body that an element of a [spliced](Document::splice) array stands for.
#[derive(Clone, Copy, Debug)]
pub enum Source {
    /// The element is a copy of the value there, so paths lead into it.
    Copied(At),
    /// The value there only names the element, so paths end at it.
    Named(At),
}

#[derive(Debug)]
struct Spliced {
    array: u32,
    sources: Vec<Source>,
}

impl Document {
    /// Validates and indexes `bytes`. Half of a surrogate pair becomes U+FFFD: see [`Self::repaired`].
    pub fn parse(bytes: Bytes) -> Result<Self, Invalid> {
        let bytes = if bytes.starts_with("\u{feff}".as_bytes()) { bytes.slice(3..) } else { bytes };
        if u32::try_from(bytes.len()).is_err() {
            return Err(Invalid::whole("the JSON is larger than 4 GiB"));
        }
        if let Err(error) = simdutf8::compat::from_utf8(&bytes) {
            let position = LinePosition::find(&bytes, error.valid_up_to() + 1);
            return Err(Invalid::whole(format!("the JSON is not UTF-8 at {position}; encode it as UTF-8")));
        }
        Self::index(bytes.clone()).or_else(|error| {
            let offsets = lone_surrogates(&bytes);
            if offsets.is_empty() {
                return Err(error);
            }
            let mut mended = bytes.to_vec();
            for &offset in &offsets {
                mended[offset..offset + 6].copy_from_slice(br"\ufffd");
            }
            let mut document = Self::index(mended.into())?;
            let mut holders: Vec<_> = offsets
                .iter()
                .map(|&offset| document.spans.partition_point(|span| span.start as usize <= offset) - 1)
                .collect();
            holders.dedup();
            document.repaired = holders.into_iter().map(|index| At(index as u32)).collect();
            Ok(document)
        })
    }

    fn index(bytes: Bytes) -> Result<Self, Invalid> {
        let mut indexer = Indexer {
            data: &bytes,
            parser: Jiter::new(&bytes),
            spans: Vec::with_capacity((bytes.len() / 12).clamp(8, 4096)),
            has_escaped_keys: false,
        };
        let outcome = indexer.document();
        let Indexer { spans, has_escaped_keys, .. } = indexer;
        let document = Self { bytes, spans, has_escaped_keys, repaired: Vec::new(), spliced: None };
        let message = match outcome {
            Ok(()) => return Ok(document),
            Err(Stop::Syntax(error)) => {
                let position = LinePosition::find(&document.bytes, error.index + 1);
                format!("invalid JSON: {} at {position}", error.error_type)
            }
            Err(Stop::TooDeep) => format!("the JSON is nested more than {MAX_DEPTH} levels deep; flatten it"),
            Err(Stop::TooMany) => format!("the JSON holds more than {MAX_VALUES} values; send less at once"),
        };
        Err(Invalid::whole(message))
    }

    /// A copy of this object in which the member `name` is an array of `elements`, which have commas between
    /// them. The last elements come from `sources`, and those before are named by the value at `earlier`.
    ///
    /// The member is added at the end, where it outranks the old one, so every [`At`] keeps its meaning.
    pub fn splice(
        &self,
        name: &str,
        elements: &[u8],
        earlier: At,
        sources: Vec<Source>,
    ) -> Result<Self, Invalid> {
        let open = self.root().bytes().strip_suffix(b"}").unwrap_or_default();
        let whole = Self::index([open, b",\"", name.as_bytes(), b"\":[", elements, b"]}"].concat().into())?;
        let array = self.spans.len() as u32;
        let count = Node::new(&whole, array).children().count().saturating_sub(sources.len());
        let sources = std::iter::repeat_n(Source::Named(earlier), count).chain(sources).collect();
        Ok(Self {
            repaired: self.repaired.clone(),
            spliced: Some(Box::new(Spliced { array, sources })),
            ..whole
        })
    }

    /// The outermost value.
    pub fn root(&self) -> Node<'_> {
        Node::new(self, 0)
    }

    /// The node at a place, if `value` is still that very slice. This saves indexing the value again.
    pub fn holder(&self, at: At, value: &Json) -> Option<Node<'_>> {
        let node = ((at.0 as usize) < self.spans.len()).then(|| Node::new(self, at.0))?;
        std::ptr::eq(node.bytes(), &value.bytes()[..]).then_some(node)
    }

    /// The strings in which half of a surrogate pair was replaced.
    pub fn repaired(&self) -> &[At] {
        &self.repaired
    }

    /// The size of the body in bytes.
    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    /// The path of a place, such as `messages[2].content`. The root's path is empty.
    pub fn path(&self, at: At) -> String {
        let mut path = String::new();
        self.write_path(at.0, &mut path);
        path
    }

    /// Says whether the path may go on below this place.
    fn write_path(&self, index: u32, path: &mut String) -> bool {
        let Some(span) = self.spans.get(index as usize).filter(|_| index > 0) else { return true };
        let spliced = self.spliced.as_ref().filter(|spliced| spliced.array == span.parent);
        if let Some(source @ (Source::Copied(at) | Source::Named(at))) =
            spliced.and_then(|spliced| spliced.sources.get(span.key as usize))
        {
            return self.write_path(at.0, path) && matches!(source, Source::Copied(_));
        } else if !self.write_path(span.parent, path) {
            return false;
        }
        if Node::new(self, span.parent).is_array() {
            let _ = write!(path, "[{}]", span.key);
        } else {
            if !path.is_empty() {
                path.push('.');
            }
            path.push_str(&Node::new(self, index).key().to_str());
        }
        true
    }
}

enum Stop {
    Syntax(JiterError),
    TooDeep,
    TooMany,
}

impl From<JiterError> for Stop {
    fn from(error: JiterError) -> Self {
        Self::Syntax(error)
    }
}

struct Indexer<'a> {
    data: &'a [u8],
    parser: Jiter<'a>,
    spans: Vec<Span>,
    has_escaped_keys: bool,
}

impl Indexer<'_> {
    fn document(&mut self) -> Result<(), Stop> {
        let peek = self.parser.peek()?;
        self.value(peek, Span::default(), 0)?;
        Ok(self.parser.finish()?)
    }

    fn value(&mut self, peek: Peek, place: Span, depth: usize) -> Result<(), Stop> {
        let index = self.spans.len();
        if index == MAX_VALUES {
            return Err(Stop::TooMany);
        }
        self.spans.push(Span { start: self.parser.current_index() as u32, ..place });
        let child = Span { parent: index as u32, ..Span::default() };
        match peek {
            Peek::String => _ = self.parser.known_bytes()?,
            Peek::Array | Peek::Object if depth == MAX_DEPTH => return Err(Stop::TooDeep),
            Peek::Array => {
                let (mut next, mut key) = (self.parser.known_array()?, 0);
                while let Some(peek) = next {
                    self.value(peek, Span { key, ..child }, depth + 1)?;
                    (next, key) = (self.parser.array_step()?, key + 1);
                }
            }
            Peek::Object => {
                let mut next = self.parser.next_object_bytes()?;
                while let Some(name) = next {
                    self.has_escaped_keys |= name.contains(&b'\\');
                    let key = (name.as_ptr().addr() - self.data.as_ptr().addr()) as u32;
                    let member = Span { key, key_len: name.len() as u32, ..child };
                    let peek = self.parser.peek()?;
                    self.value(peek, member, depth + 1)?;
                    next = self.parser.next_key_bytes()?;
                }
            }
            scalar => self.parser.known_skip(scalar)?,
        }
        let after = self.spans.len() as u32;
        let span = &mut self.spans[index];
        (span.end, span.after) = (self.parser.current_index() as u32, after);
        Ok(())
    }
}

/// The offsets of `\uXXXX` escapes that hold half of a surrogate pair.
fn lone_surrogates(bytes: &[u8]) -> Vec<usize> {
    let unit = |offset: usize| {
        let digits = bytes.get(offset..offset + 6)?.strip_prefix(br"\u")?;
        u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
    };
    let (mut lone, mut resume) = (Vec::new(), 0);
    for offset in memchr::memchr_iter(b'\\', bytes) {
        if offset < resume {
            continue;
        }
        resume = offset + 2;
        match unit(offset) {
            Some(0xD800..=0xDBFF) if matches!(unit(offset + 6), Some(0xDC00..=0xDFFF)) => {
                resume = offset + 12
            }
            Some(0xD800..=0xDFFF) => lone.push(offset),
            _ => {}
        }
    }
    lone
}
