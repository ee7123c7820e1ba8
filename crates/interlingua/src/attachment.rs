//! Images, audio, video and documents.

use std::io;
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use interlingua_core::model::{Media, MediaKind, MediaSource};
use serde::{Deserialize, Serialize};

/// An image, a sound, a video or a document.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Attachment(pub(crate) Media);

impl Attachment {
    /// Content of a media type such as `image/png`.
    pub fn bytes(media_type: &str, bytes: impl AsRef<[u8]>) -> Self {
        let source = MediaSource::Base64(STANDARD.encode(bytes).into());
        Self(Media::new(MediaKind::Document, source, Some(media_type.into())))
    }

    /// Reads a file, whose extension gives its media type.
    pub fn file(path: impl AsRef<Path>) -> io::Result<Self> {
        let path = path.as_ref();
        let refuse =
            |kind, why: String| io::Error::new(kind, format!("cannot attach {}: {why}", path.display()));
        let bytes = std::fs::read(path).map_err(|error| refuse(error.kind(), error.to_string()))?;
        let media_type = path.extension().and_then(|extension| Media::mime_of(extension.to_str()?));
        let media_type = media_type.ok_or_else(|| {
            let why = "its extension names no known media type; give one to `Attachment::bytes`";
            refuse(io::ErrorKind::InvalidInput, why.into())
        })?;
        Ok(Self::bytes(media_type, bytes).named(&path.file_name().unwrap_or_default().to_string_lossy()))
    }

    /// An address that the vendor fetches, with the media type of what is there. The library never fetches it.
    pub fn url(media_type: &str, url: &str) -> Self {
        let media = Media::from_url(MediaKind::of(media_type), url.into());
        Self(Media { mime: media.mime.or_else(|| Some(media_type.into())), ..media })
    }

    /// With a file name or title that the model sees.
    pub fn named(self, name: &str) -> Self {
        Self(Media { name: Some(name.into()), ..self.0 })
    }

    /// The media type, if it is known.
    pub fn media_type(&self) -> Option<&str> {
        self.0.essence()
    }

    /// The content, unless it is held elsewhere.
    pub fn to_bytes(&self) -> Option<Vec<u8>> {
        match &self.0.source {
            MediaSource::Base64(data) => STANDARD.decode(&*data.to_str()).ok(),
            MediaSource::Text(text) => Some(text.to_string().into()),
            MediaSource::Url(_) | MediaSource::File { .. } => None,
        }
    }
}
