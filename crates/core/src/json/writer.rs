//! Builds a body from literals and slices of other bodies.

use bytes::Bytes;

use super::{Json, Text};

/// From this size a slice is cheaper to send from where it lies than to copy.
const SHARE_FROM: usize = 32 * 1024;

/// Writes JSON, placing the commas itself.
#[derive(Debug, Default)]
pub struct Writer {
    chunks: Vec<Bytes>,
    buffer: Vec<u8>,
    needs_comma: bool,
}

impl Writer {
    /// A writer for a body of about `size` bytes.
    pub fn for_size(size: usize) -> Self {
        // A very large body is mostly slices that will be shared.
        let capacity = if size > 32 * SHARE_FROM { SHARE_FROM } else { size + size / 8 + 256 };
        Self { buffer: Vec::with_capacity(capacity), ..Self::default() }
    }

    /// Writes a value, or an element of the current array.
    #[inline]
    pub fn value(&mut self, value: impl ToJson) {
        self.separate();
        value.write(self);
        self.needs_comma = true;
    }

    /// Starts a member. Its value comes next.
    #[inline]
    pub fn key(&mut self, name: impl ToJson) -> &mut Self {
        self.value(name);
        self.buffer.push(b':');
        self.needs_comma = false;
        self
    }

    /// Starts a member whose name is a literal, which needs no escapes.
    #[inline]
    pub fn member(&mut self, name: &'static str) -> &mut Self {
        self.key(Literal(name))
    }

    #[inline]
    pub fn field(&mut self, name: &'static str, value: impl ToJson) {
        self.member(name).value(value);
    }

    /// Writes a member whose value is a literal, such as a type tag.
    #[inline]
    pub fn tag(&mut self, name: &'static str, value: &'static str) {
        self.field(name, Literal(value));
    }

    /// Writes a member only if it has a value. [`Self::field`] writes `None` as null.
    #[inline]
    pub fn optional(&mut self, name: &'static str, value: Option<impl ToJson>) {
        if let Some(value) = value {
            self.field(name, value);
        }
    }

    #[inline]
    pub fn object(&mut self, members: impl FnOnce(&mut Self)) {
        self.enclose(b'{', members, b'}');
    }

    #[inline]
    pub fn array(&mut self, elements: impl FnOnce(&mut Self)) {
        self.enclose(b'[', elements, b']');
    }

    /// Writes one string made of `parts`, without joining them first.
    pub fn joined<'a>(&mut self, parts: impl IntoIterator<Item = &'a Text>) {
        self.enclose(b'"', |out| parts.into_iter().for_each(|part| out.slice(&part.0)), b'"');
    }

    #[inline]
    fn enclose(&mut self, open: u8, inside: impl FnOnce(&mut Self), close: u8) {
        self.separate();
        self.buffer.push(open);
        inside(self);
        self.buffer.push(close);
        self.needs_comma = true;
    }

    #[inline]
    fn separate(&mut self) {
        if std::mem::take(&mut self.needs_comma) {
            self.buffer.push(b',');
        }
    }

    #[inline]
    fn slice(&mut self, bytes: &Bytes) {
        if bytes.len() < SHARE_FROM {
            self.buffer.extend_from_slice(bytes);
        } else {
            self.chunks.extend([std::mem::take(&mut self.buffer).into(), bytes.clone()]);
        }
    }

    pub(crate) fn reserve(&mut self, bytes: usize) {
        self.buffer.reserve(bytes);
    }

    /// Writes framing between JSON values.
    #[inline]
    pub(crate) fn framing(&mut self, bytes: &[u8]) {
        self.buffer.extend_from_slice(bytes);
        self.needs_comma = false;
    }

    /// Writes a value that must stay on one line. A line break in JSON can only be white space.
    pub(crate) fn line(&mut self, value: impl FnOnce(&mut Self)) {
        let (start, shared) = (self.buffer.len(), self.chunks.len());
        value(self);
        if self.chunks.len() > shared {
            self.buffer = [self.chunks.split_off(shared).concat(), std::mem::take(&mut self.buffer)].concat();
        }
        let written = &mut self.buffer[start..];
        if memchr::memchr2(b'\n', b'\r', written).is_some() {
            written.iter_mut().filter(|byte| matches!(byte, b'\n' | b'\r')).for_each(|byte| *byte = b' ');
        }
    }

    pub fn is_empty(&self) -> bool {
        self.buffer.is_empty() && self.chunks.is_empty()
    }

    /// The body in pieces, for a vectored write. Long slices were never copied.
    pub fn into_chunks(mut self) -> Vec<Bytes> {
        self.chunks.push(self.buffer.into());
        self.chunks
    }

    pub fn into_bytes(self) -> Bytes {
        if self.chunks.is_empty() { self.buffer.into() } else { self.into_chunks().concat().into() }
    }
}

/// What a [`Writer`] can write as one value.
pub trait ToJson {
    fn write(&self, out: &mut Writer);
}

struct Literal(&'static str);

impl ToJson for Literal {
    #[inline]
    fn write(&self, out: &mut Writer) {
        out.buffer.reserve(self.0.len() + 3);
        out.buffer.push(b'"');
        out.buffer.extend_from_slice(self.0.as_bytes());
        out.buffer.push(b'"');
    }
}

impl ToJson for str {
    fn write(&self, out: &mut Writer) {
        let _ = serde_json::to_writer(&mut out.buffer, self);
    }
}

impl ToJson for String {
    fn write(&self, out: &mut Writer) {
        self.as_str().write(out);
    }
}

impl ToJson for Text {
    #[inline]
    fn write(&self, out: &mut Writer) {
        out.buffer.push(b'"');
        out.slice(&self.0);
        out.buffer.push(b'"');
    }
}

impl ToJson for Json {
    fn write(&self, out: &mut Writer) {
        out.slice(&self.0);
    }
}

impl ToJson for bool {
    fn write(&self, out: &mut Writer) {
        out.buffer.extend_from_slice(if *self { b"true" } else { b"false" });
    }
}

macro_rules! integers {
    ($($integer:ty),*) => {$(
        impl ToJson for $integer {
            #[inline]
            fn write(&self, out: &mut Writer) {
                out.buffer.extend_from_slice(itoa::Buffer::new().format(*self).as_bytes());
            }
        }
    )*};
}
integers!(u16, u32, u64, usize, i32, i64);

impl<T: ToJson + ?Sized> ToJson for &T {
    #[inline]
    fn write(&self, out: &mut Writer) {
        (**self).write(out);
    }
}

impl<T: ToJson> ToJson for Option<T> {
    fn write(&self, out: &mut Writer) {
        match self {
            Some(value) => value.write(out),
            None => out.buffer.extend_from_slice(b"null"),
        }
    }
}

impl<T: ToJson> ToJson for [T] {
    fn write(&self, out: &mut Writer) {
        out.array(|out| self.iter().for_each(|item| out.value(item)));
    }
}

impl<T: ToJson> ToJson for Vec<T> {
    fn write(&self, out: &mut Writer) {
        self.as_slice().write(out);
    }
}
