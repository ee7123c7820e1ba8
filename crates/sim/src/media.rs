//! Inline media: its encoding, and the types that each vendor takes.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::json::among;

/// The image types that OpenAI and Anthropic take.
pub(crate) const COMMON_IMAGES: &str = "image/jpeg image/png image/gif image/webp";

/// Whether this is standard base64 of at least one byte.
pub(crate) fn is_base64(data: &str) -> bool {
    STANDARD.decode(data).is_ok_and(|bytes| !bytes.is_empty())
}

/// The media type of a well-formed base64 `data:` URL.
pub(crate) fn data_url_type(url: &str) -> Option<&str> {
    let (media_type, data) = url.strip_prefix("data:")?.split_once(";base64,")?;
    is_base64(data).then_some(media_type)
}

pub(crate) fn gemini_takes(media_type: &str) -> bool {
    match media_type.split_once('/') {
        _ if media_type.contains(';') => false,
        Some(("text" | "audio" | "video", _)) => true,
        Some(("image", format)) => among(format, "png jpeg jpg webp heic heif gif bmp tiff avif"),
        Some(("application", format)) => {
            among(format, "pdf json rtf msword x-javascript x-python-code x-typescript")
                || format.starts_with("vnd.")
        }
        _ => false,
    }
}
