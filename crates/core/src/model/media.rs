//! Images, audio, video and documents.

use serde::{Deserialize, Serialize};

use crate::Protocol;
use crate::json::{Text, Writer};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Media {
    pub kind: MediaKind,
    pub source: MediaSource,
    /// The media type, where the client gave one.
    pub mime: Option<String>,
    /// A file name or a document's title.
    pub name: Option<Text>,
    /// How closely to look at an image: `low`, `high` and so on.
    pub detail: Option<Text>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum MediaKind {
    Image,
    Audio,
    Video,
    Document,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MediaSource {
    Base64(Text),
    /// A document given as plain text.
    Text(Text),
    /// An address for the vendor to fetch. The gateway never does.
    Url(Text),
    /// A file that was uploaded to the vendor of `protocol`.
    File {
        id: Text,
        protocol: Protocol,
    },
}

const EXTENSIONS: &[(&str, &str)] = &[
    ("png", "image/png"),
    ("jpg", "image/jpeg"),
    ("jpeg", "image/jpeg"),
    ("gif", "image/gif"),
    ("webp", "image/webp"),
    ("heic", "image/heic"),
    ("pdf", "application/pdf"),
    ("txt", "text/plain"),
    ("md", "text/markdown"),
    ("csv", "text/csv"),
    ("html", "text/html"),
    ("json", "application/json"),
    ("wav", "audio/wav"),
    ("mp3", "audio/mpeg"),
    ("mp3", "audio/mp3"),
    ("aac", "audio/aac"),
    ("flac", "audio/flac"),
    ("ogg", "audio/ogg"),
    ("mp4", "video/mp4"),
    ("mov", "video/quicktime"),
    ("webm", "video/webm"),
];

impl MediaKind {
    pub fn of(mime: &str) -> Self {
        match mime.split('/').next() {
            Some("image") => Self::Image,
            Some("audio") => Self::Audio,
            Some("video") => Self::Video,
            _ => Self::Document,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Image => "image",
            Self::Audio => "audio",
            Self::Video => "video",
            Self::Document => "document",
        }
    }
}

impl Media {
    /// Media whose kind follows from its type, or else is `kind`.
    pub fn new(kind: MediaKind, source: MediaSource, mime: Option<String>) -> Self {
        Self { kind: mime.as_deref().map_or(kind, MediaKind::of), source, mime, name: None, detail: None }
    }

    /// Media from a web address or a base64 `data:` URL.
    pub fn from_url(kind: MediaKind, url: Text) -> Self {
        let inline = url.strip_prefix("data:").and_then(|rest| {
            let (header, data) = rest.split_at_comma()?;
            let mime = header.to_str().strip_suffix(";base64")?.to_owned();
            Some(Self::new(kind, MediaSource::Base64(data), Some(mime).filter(|mime| !mime.is_empty())))
        });
        inline.unwrap_or_else(|| Self::new(kind, MediaSource::Url(url), None))
    }

    /// The media type without parameters: as given, or else by the extension of the name or address.
    pub fn essence(&self) -> Option<&str> {
        if let Some(mime) = &self.mime {
            return mime.split(';').next().map(str::trim);
        }
        let address = if let MediaSource::Url(url) = &self.source { Some(url) } else { None };
        let name = self.name.as_ref().or(address)?.to_str();
        Self::mime_of(name.split(['?', '#']).next()?.rsplit_once('.')?.1)
    }

    /// The media type of a file extension.
    pub fn mime_of(extension: &str) -> Option<&'static str> {
        EXTENSIONS.iter().find(|(known, _)| known.eq_ignore_ascii_case(extension)).map(|(_, mime)| *mime)
    }

    /// The usual file extension of this media's type.
    pub fn extension(&self) -> Option<&'static str> {
        let essence = self.essence()?;
        EXTENSIONS.iter().find(|(_, mime)| *mime == essence).map(|(extension, _)| *extension)
    }

    /// Writes `data` as a `data:` URL of this media's type.
    pub fn write_data_url(&self, data: &Text, out: &mut Writer) {
        let header = format!("data:{};base64,", self.essence().unwrap_or("application/octet-stream"));
        out.joined([&header.into(), data]);
    }
}
