//! Server-sent events, framed on bytes so that a read may end anywhere.

use bytes::{Buf, Bytes};

use crate::json::{Document, Invalid, Node, Writer};

/// The largest event that is read. Generated images arrive in one.
pub const MAX_EVENT_SIZE: usize = 64 << 20;

/// Room for a delta with its envelope, so that writing one allocates once.
const USUAL_EVENT_SIZE: usize = 384;

/// One event of an upstream's stream.
#[derive(Debug)]
pub struct Frame {
    pub name: Option<Bytes>,
    /// `None` is `[DONE]`.
    pub(super) data: Option<Document>,
}

impl Frame {
    /// The event's data, unless it is `[DONE]`.
    pub fn event(&self) -> Option<Node<'_>> {
        self.data.as_ref().map(Document::root)
    }
}

/// Cuts a byte stream into events.
#[derive(Debug, Default)]
pub(super) struct Framer {
    input: Bytes,
    /// The start of a line that the last read cut off.
    partial: Vec<u8>,
    after_carriage_return: bool,
    name: Option<Bytes>,
    data: Vec<Bytes>,
    data_size: usize,
    /// Lines that are no SSE fields. Google writes a late error as bare JSON.
    pub stray: Vec<u8>,
}

impl Framer {
    /// Takes the next read. The one before must have been used up by [`Self::next`].
    pub fn feed(&mut self, bytes: Bytes) {
        self.input = bytes;
    }

    /// The next whole event's name and data.
    pub fn next(&mut self) -> Result<Option<(Option<Bytes>, Bytes)>, Invalid> {
        loop {
            let line = self.next_line();
            if self.partial.len() + self.data_size + self.stray.len() > MAX_EVENT_SIZE {
                return Err(Invalid::whole(format!("an event is larger than {} MiB", MAX_EVENT_SIZE >> 20)));
            }
            let Some(line) = line else { return Ok(None) };
            if !line.is_empty() {
                self.field(line);
            } else if let (name, Some(data)) = (self.name.take(), self.take_data()) {
                return Ok(Some((name, data)));
            }
        }
    }

    fn next_line(&mut self) -> Option<Bytes> {
        if !self.input.is_empty() && std::mem::take(&mut self.after_carriage_return) && self.input[0] == b'\n'
        {
            self.input.advance(1);
        }
        let Some(end) = memchr::memchr2(b'\n', b'\r', &self.input) else {
            self.partial.extend_from_slice(&std::mem::take(&mut self.input));
            return None;
        };
        self.after_carriage_return = self.input[end] == b'\r';
        let line = self.input.split_to(end);
        self.input.advance(1);
        if self.partial.is_empty() {
            return Some(line);
        }
        self.partial.extend_from_slice(&line);
        Some(std::mem::take(&mut self.partial).into())
    }

    fn field(&mut self, mut line: Bytes) {
        if line.starts_with("\u{feff}".as_bytes()) {
            line.advance(3);
        }
        let value = |mut line: Bytes, name: usize| {
            line.advance(name + usize::from(line.get(name) == Some(&b' ')));
            line
        };
        if line.starts_with(b"data:") {
            self.data_size += line.len();
            self.data.push(value(line, 5));
        } else if line.starts_with(b"event:") {
            self.name = Some(value(line, 6));
        } else if ![&b":"[..], b"id:", b"retry:"].iter().any(|name| line.starts_with(name)) {
            self.stray.extend_from_slice(&line);
        }
    }

    fn take_data(&mut self) -> Option<Bytes> {
        self.data_size = 0;
        let data = match self.data.len() {
            0 | 1 => self.data.pop()?,
            _ => self.data.drain(..).map(Vec::from).collect::<Vec<_>>().join(&b'\n').into(),
        };
        Some(data).filter(|data| !data.trim_ascii().is_empty())
    }
}

/// A client's stream, as the bytes that are ready to leave.
#[derive(Debug, Default)]
pub struct Frames {
    out: Writer,
    /// `Some` where the events are the elements of one JSON array, with whether it has been opened.
    array: Option<bool>,
}

impl Frames {
    /// A stream whose events form a JSON array, which is what Google sends without `alt=sse`.
    pub fn json_array() -> Self {
        Self { array: Some(false), ..Self::default() }
    }

    /// Writes an event that has no name. `members` writes the members of its object.
    #[inline]
    pub fn data(&mut self, members: impl FnOnce(&mut Writer)) {
        self.frame(None, |out| out.object(members));
    }

    /// Writes an event called `name`, whose object starts with that name as the member `tag`.
    #[inline]
    pub fn named(&mut self, tag: &'static str, name: &'static str, members: impl FnOnce(&mut Writer)) {
        self.frame(Some(name.as_bytes()), |out| {
            out.object(|out| {
                out.tag(tag, name);
                members(out);
            });
        });
    }

    /// Writes an upstream's frame as it came.
    pub fn relay(&mut self, frame: &Frame) {
        self.frame(frame.name.as_deref(), |out| out.framing(frame.event().map_or(b"[DONE]", Node::bytes)));
    }

    /// Writes an event whose whole value `value` writes.
    #[inline]
    pub fn frame(&mut self, name: Option<&[u8]>, value: impl FnOnce(&mut Writer)) {
        self.out.reserve(USUAL_EVENT_SIZE);
        if let Some(opened) = &mut self.array {
            self.out.framing(if std::mem::replace(opened, true) { b",\n" } else { b"[" });
            return value(&mut self.out);
        }
        if let Some(name) = name {
            [b"event: ", name, b"\n"].into_iter().for_each(|part| self.out.framing(part));
        }
        self.out.framing(b"data: ");
        self.out.line(value);
        self.out.framing(b"\n\n");
    }

    /// Writes a comment, a blank line or a sentinel.
    pub fn raw(&mut self, text: &str) {
        self.out.framing(text.as_bytes());
    }

    /// Whether the events are the elements of a JSON array rather than SSE.
    pub fn is_array(&self) -> bool {
        self.array.is_some()
    }

    /// Writes what follows the last event.
    pub fn close(&mut self) {
        if let Some(opened) = self.array.take() {
            self.out.framing(if opened { b"]" } else { b"[]" });
        }
    }

    pub fn is_empty(&self) -> bool {
        self.out.is_empty()
    }

    /// Takes what has been written.
    pub fn take(&mut self) -> Bytes {
        std::mem::take(&mut self.out).into_bytes()
    }
}
