//! A cursor on one value of a document.

use std::borrow::Cow;
use std::fmt;

use super::document::Span;
use super::slice::unescape;
use super::{At, Document, Fields, Json, Text};

/// Input that cannot be read: where, and what is wrong.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct Invalid {
    /// The path of the value, or empty for the body as a whole.
    pub path: String,
    pub message: String,
}

impl Invalid {
    /// A fault of the body as a whole.
    pub fn whole(message: impl Into<String>) -> Self {
        Self { path: String::new(), message: message.into() }
    }
}

impl fmt::Display for Invalid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.path.as_str() {
            "" => f.write_str(&self.message),
            path => write!(f, "{path}: {}", self.message),
        }
    }
}

/// The type of a JSON value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Null,
    Bool,
    Number,
    String,
    Array,
    Object,
}

/// One value of a [`Document`].
#[derive(Clone, Copy, Debug)]
pub struct Node<'a> {
    document: &'a Document,
    index: u32,
    any_case: bool,
}

impl<'a> Node<'a> {
    pub(super) fn new(document: &'a Document, index: u32) -> Self {
        Self { document, index, any_case: false }
    }

    /// From here down, a camelCase name also finds its snake_case spelling, as in Google's APIs.
    pub fn any_case(self) -> Self {
        Self { any_case: true, ..self }
    }

    fn span(self) -> &'a Span {
        &self.document.spans[self.index as usize]
    }

    /// The value's bytes as they were received.
    pub fn bytes(self) -> &'a [u8] {
        let span = self.span();
        &self.document.bytes[span.start as usize..span.end as usize]
    }

    pub fn at(self) -> At {
        At(self.index)
    }

    pub fn path(self) -> String {
        self.document.path(self.at())
    }

    pub fn kind(self) -> Kind {
        match self.document.bytes[self.span().start as usize] {
            b'"' => Kind::String,
            b'{' => Kind::Object,
            b'[' => Kind::Array,
            b't' | b'f' => Kind::Bool,
            b'n' => Kind::Null,
            _ => Kind::Number,
        }
    }

    pub fn is_string(self) -> bool {
        self.kind() == Kind::String
    }

    pub fn is_array(self) -> bool {
        self.kind() == Kind::Array
    }

    pub fn is_object(self) -> bool {
        self.kind() == Kind::Object
    }

    /// Whether the value says nothing: `null`, `""`, `[]` or `{}`.
    pub fn is_vacant(self) -> bool {
        match self.kind() {
            Kind::Null => true,
            Kind::String => self.bytes().len() == 2,
            Kind::Array | Kind::Object => self.span().after == self.index + 1,
            Kind::Bool | Kind::Number => false,
        }
    }

    /// An error at this value.
    pub fn invalid(self, message: impl Into<String>) -> Invalid {
        Invalid { path: self.path(), message: message.into() }
    }

    /// An error saying that `wanted` should stand here.
    #[cold]
    pub fn expected(self, wanted: &str) -> Invalid {
        let found = match self.kind() {
            Kind::Array => "an array".into(),
            Kind::Object => "an object".into(),
            _ if self.bytes().len() <= 40 => String::from_utf8_lossy(self.bytes()),
            _ => "a long value".into(),
        };
        self.invalid(format!("expected {wanted}, found {found}"))
    }

    /// The whole value as a slice of the body.
    pub fn json(self) -> Json {
        let span = self.span();
        Json(self.document.bytes.slice(span.start as usize..span.end as usize))
    }

    /// A string as a slice of the body, still escaped.
    pub fn text(self) -> Result<Text, Invalid> {
        Ok(Text(self.document.bytes.slice_ref(self.escaped()?)))
    }

    /// A string's bytes between the quotes. The cheapest way to match on a tag.
    pub fn escaped(self) -> Result<&'a [u8], Invalid> {
        match self.bytes() {
            [b'"', inner @ .., b'"'] => Ok(inner),
            _ => Err(self.expected("a string")),
        }
    }

    /// A string, unescaped.
    pub fn str(self) -> Result<Cow<'a, str>, Invalid> {
        self.escaped().map(unescape)
    }

    pub fn bool(self) -> Result<bool, Invalid> {
        match self.bytes() {
            b"true" => Ok(true),
            b"false" => Ok(false),
            _ => Err(self.expected("true or false")),
        }
    }

    /// A number with its digits unchanged.
    pub fn number(self) -> Result<Json, Invalid> {
        if self.kind() == Kind::Number { Ok(self.json()) } else { Err(self.expected("a number")) }
    }

    /// A whole number, which clients in some languages write as `5.0`.
    pub fn i64(self) -> Result<i64, Invalid> {
        let digits = str::from_utf8(self.bytes()).unwrap_or_default();
        let whole = digits.parse().ok().or_else(|| {
            let float = digits.parse::<f64>().ok()?;
            (float.fract() == 0.0).then_some(float as i64)
        });
        whole.ok_or_else(|| self.expected("a whole number"))
    }

    pub fn u64(self) -> Result<u64, Invalid> {
        u64::try_from(self.i64()?).map_err(|_| self.expected("a number that is not negative"))
    }

    /// The elements of an array.
    pub fn items(self) -> Result<impl Iterator<Item = Node<'a>> + Clone, Invalid> {
        if self.is_array() { Ok(self.children()) } else { Err(self.expected("an array")) }
    }

    /// Reads each element of an array.
    pub fn list<T>(self, read: impl FnMut(Node<'a>) -> Result<T, Invalid>) -> Result<Vec<T>, Invalid> {
        self.items()?.map(read).collect()
    }

    /// An object, to be read member by member so that the unread ones are known.
    pub fn fields(self) -> Result<Fields<'a>, Invalid> {
        if self.is_object() { Ok(Fields::new(self)) } else { Err(self.expected("an object")) }
    }

    /// The elements or members, in order. A scalar has none.
    pub fn children(self) -> impl Iterator<Item = Node<'a>> + Clone {
        let (mut index, after) = (self.index + 1, self.span().after);
        std::iter::from_fn(move || {
            let child = (index < after).then_some(Node { index, ..self })?;
            index = child.span().after;
            Some(child)
        })
    }

    /// A member of an object, unless it is absent or null. Of two with one name the later counts.
    pub fn get(self, name: &str) -> Option<Node<'a>> {
        if !self.is_object() {
            return None;
        }
        self.children().filter(|member| member.is_named(name)).last().filter(|node| node.kind() != Kind::Null)
    }

    /// The value at the end of a chain of member names.
    pub fn find(self, names: &[&str]) -> Option<Node<'a>> {
        names.iter().try_fold(self, |node, name| node.get(name))
    }

    /// The count at the end of a chain of member names.
    pub fn count(self, names: &[&str]) -> Option<u64> {
        self.find(names)?.u64().ok()
    }

    /// A copy of this object in which `members` replace those of the same name, or else come last.
    pub fn with_members(self, members: &[(&str, Json)]) -> Json {
        Json::build(|out| {
            out.object(|out| {
                for old in self.children() {
                    let new = members.iter().find(|(name, _)| old.is_named(name));
                    out.key(old.key()).value(new.map_or_else(|| old.json(), |(_, value)| value.clone()));
                }
                let added = members.iter().filter(|(name, _)| !self.children().any(|old| old.is_named(name)));
                added.for_each(|(name, value)| out.key(name).value(value));
            });
        })
    }

    fn key_bytes(self) -> &'a [u8] {
        let span = self.span();
        self.document.bytes.get(span.key as usize..(span.key + span.key_len) as usize).unwrap_or_default()
    }

    /// The name of this member.
    pub fn key(self) -> Text {
        Text(self.document.bytes.slice_ref(self.key_bytes()))
    }

    /// The name of this member, unescaped.
    pub fn name(self) -> Cow<'a, str> {
        unescape(self.key_bytes())
    }

    /// Whether this is the member called `name`.
    #[inline]
    pub fn is_named(self, name: &str) -> bool {
        let same_length = self.span().key_len as usize == name.len();
        same_length && self.key_bytes() == name.as_bytes()
            || (self.any_case || self.document.has_escaped_keys) && self.is_spelled_otherwise(name)
    }

    fn is_spelled_otherwise(self, name: &str) -> bool {
        let matches = |key: &[u8]| key == name.as_bytes() || self.any_case && is_snake_case_of(key, name);
        if self.document.has_escaped_keys {
            matches(unescape(self.key_bytes()).as_bytes())
        } else {
            self.key_bytes().len() > name.len() && matches(self.key_bytes())
        }
    }
}

fn is_snake_case_of(key: &[u8], camel: &str) -> bool {
    let mut key = key.iter().copied();
    camel.bytes().all(|letter| {
        (!letter.is_ascii_uppercase() || key.next() == Some(b'_'))
            && key.next() == Some(letter.to_ascii_lowercase())
    }) && key.next().is_none()
}
