//! Strings and values that stay as they were received.

use std::borrow::Cow;
use std::fmt;
use std::hash::{Hash, Hasher};

use bytes::Bytes;
use jiter::Jiter;

use super::{Document, Invalid, Node, Writer};

/// A string in its JSON form: escaped, without the quotes. Cloning shares the bytes.
#[derive(Clone, Default, Eq)]
pub struct Text(pub(super) Bytes);

impl Text {
    /// Text from bytes that came out of [`Self::escaped`], whole or joined.
    pub(crate) fn from_escaped(bytes: impl Into<Bytes>) -> Self {
        Self(bytes.into())
    }

    /// The bytes as they stand between the quotes.
    pub fn escaped(&self) -> &[u8] {
        &self.0
    }

    /// The string itself. This allocates only if there are escapes.
    pub fn to_str(&self) -> Cow<'_, str> {
        unescape(&self.0)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether there is nothing but white space.
    pub fn is_blank(&self) -> bool {
        let mut rest = &self.0[..];
        loop {
            rest = match rest {
                [b' ', rest @ ..] | [b'\\', b'n' | b'r' | b't', rest @ ..] => rest,
                _ => return rest.is_empty(),
            };
        }
    }

    /// The parts one after another, with `separator` between them. A single part is not copied.
    pub fn join<'a>(parts: impl IntoIterator<Item = &'a Text>, separator: &str) -> Self {
        match parts.into_iter().collect::<Vec<_>>()[..] {
            [only] => only.clone(),
            ref parts => {
                let parts: Vec<_> = parts.iter().map(|part| part.escaped()).collect();
                Self(parts.join(Self::from(separator).escaped()).into())
            }
        }
    }

    /// What follows `prefix`, which must be plain ASCII that needs no escape.
    pub fn strip_prefix(&self, prefix: &str) -> Option<Self> {
        self.0.starts_with(prefix.as_bytes()).then(|| Self(self.0.slice(prefix.len()..)))
    }

    /// The text before and after the first comma.
    pub fn split_at_comma(&self) -> Option<(Self, Self)> {
        let comma = memchr::memchr(b',', &self.0)?;
        Some((Self(self.0.slice(..comma)), Self(self.0.slice(comma + 1..))))
    }

    /// A copy that does not keep the body that this text came from alive.
    pub fn detached(&self) -> Self {
        Self(Bytes::copy_from_slice(&self.0))
    }
}

pub(super) fn unescape(escaped: &[u8]) -> Cow<'_, str> {
    if memchr::memchr(b'\\', escaped).is_none() {
        return Cow::Borrowed(simdutf8::basic::from_utf8(escaped).unwrap_or_default());
    }
    let quoted = [b"\"", escaped, b"\""].concat();
    let mut parser = Jiter::with_tape(&quoted, Vec::with_capacity(escaped.len()));
    // Every `Text` was validated or escaped by this module, so this cannot fail.
    Cow::Owned(parser.next_str().unwrap_or_default().to_owned())
}

impl From<&str> for Text {
    fn from(plain: &str) -> Self {
        let mut quoted = Vec::with_capacity(plain.len() + plain.len() / 8 + 2);
        let _ = serde_json::to_writer(&mut quoted, plain);
        let end = quoted.len() - 1;
        Self(Bytes::from(quoted).slice(1..end))
    }
}

impl From<String> for Text {
    fn from(plain: String) -> Self {
        plain.as_str().into()
    }
}

/// Two spellings of one string, such as `é` and `\u00e9`, are equal.
impl PartialEq for Text {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0 || self.to_str() == other.to_str()
    }
}

impl PartialEq<str> for Text {
    fn eq(&self, other: &str) -> bool {
        self.to_str() == other
    }
}

impl PartialEq<&str> for Text {
    fn eq(&self, other: &&str) -> bool {
        self == *other
    }
}

impl Hash for Text {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.to_str().hash(state);
    }
}

impl fmt::Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.to_str())
    }
}

impl fmt::Debug for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.to_str(), f)
    }
}

/// One valid JSON value, byte for byte as it was written. Cloning shares the bytes.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Json(pub(super) Bytes);

impl Json {
    pub const EMPTY_OBJECT: Self = Self(Bytes::from_static(b"{}"));

    /// Validates `bytes` as one JSON value.
    pub fn parse(bytes: impl Into<Bytes>) -> Result<Self, Invalid> {
        Ok(Document::parse(bytes.into())?.root().json())
    }

    /// The value that `write` writes.
    pub fn build(write: impl FnOnce(&mut Writer)) -> Self {
        let mut writer = Writer::for_size(0);
        write(&mut writer);
        Self(writer.into_bytes())
    }

    pub fn bytes(&self) -> &Bytes {
        &self.0
    }

    pub fn as_str(&self) -> &str {
        simdutf8::basic::from_utf8(&self.0).unwrap_or_default()
    }

    /// Indexes the value so that it can be looked into.
    pub fn document(&self) -> Result<Document, Invalid> {
        Document::parse(self.0.clone())
    }

    /// The value if it is a number.
    pub fn to_f64(&self) -> Option<f64> {
        self.as_str().parse().ok()
    }

    /// The same value with no white space between its tokens.
    pub fn compact(&self) -> Self {
        fn write(node: Node<'_>, out: &mut Writer) {
            if node.is_object() {
                out.object(|out| node.children().for_each(|member| write(member, out.key(member.key()))));
            } else if node.is_array() {
                out.array(|out| node.children().for_each(|item| write(item, out)));
            } else {
                out.value(node.json());
            }
        }
        self.document()
            .map_or_else(|_| self.clone(), |document| Self::build(|out| write(document.root(), out)))
    }
}

impl fmt::Debug for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}
