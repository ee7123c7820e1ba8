//! Inline data and files.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::PROTOCOL;
use crate::json::{Fields, Invalid, Node, Text, Writer};
use crate::model::{Block, Extras, Media, MediaKind, MediaSource, Weight};
use crate::notes::Notes;

const SCOPE: &str = "media";

/// Takes a part's `inlineData` or `fileData`.
pub(super) fn decode(part: &mut Fields<'_>, extras: &mut Extras) -> Result<Option<Media>, Invalid> {
    let (source, mut fields) = if let Some(mut blob) = part.read("inlineData", Node::fields)? {
        (MediaSource::Base64(standard_base64(blob.require("data")?.text()?)), blob)
    } else if let Some(mut file) = part.read("fileData", Node::fields)? {
        let id = file.require("fileUri")?.text()?;
        let is_public = host(&id).is_some() && !is_held(&id);
        (if is_public { MediaSource::Url(id) } else { MediaSource::File { id, protocol: PROTOCOL } }, file)
    } else {
        return Ok(None);
    };
    let mime = fields.read("mimeType", Node::str)?.filter(|mime| !mime.is_empty()).map(String::from);
    let mut media = Media::new(MediaKind::Document, source, mime);
    media.name = fields.node().get("displayName").map(Node::text).transpose()?;
    media.kind = match (media.essence(), &media.source) {
        (Some(mime), _) => MediaKind::of(mime),
        (None, MediaSource::Url(url)) if is_video_site(url) => MediaKind::Video,
        (None, _) => MediaKind::Document,
    };
    extras.keep(SCOPE, fields, &[("displayName", Weight::Bookkeeping)]);
    Ok(Some(media))
}

/// Google's SDKs write the URL-safe alphabet, which other vendors refuse.
fn standard_base64(data: Text) -> Text {
    if memchr::memchr2(b'-', b'_', data.escaped()).is_none() {
        return data;
    }
    let standard = |byte: &u8| match byte {
        b'-' => b'+',
        b'_' => b'/',
        other => *other,
    };
    let mut bytes: Vec<_> = data.escaped().iter().map(standard).collect();
    if memchr::memchr(b'\\', &bytes).is_none() {
        bytes.resize(bytes.len().next_multiple_of(4), b'=');
    }
    Text::from_escaped(bytes)
}

/// The host of a web address.
fn host(uri: &Text) -> Option<String> {
    let uri = uri.to_str().to_ascii_lowercase();
    let rest = uri.strip_prefix("https://").or(uri.strip_prefix("http://"))?;
    let authority = rest.split(['/', '\\', '?', '#']).next()?.rsplit('@').next()?;
    Some(authority.split(':').next()?.trim_end_matches('.').to_owned())
}

/// Whether this names a file that only Google can read.
fn is_held(uri: &Text) -> bool {
    uri.to_str().starts_with("gs://")
        || host(uri).is_some_and(|host| host == "generativelanguage.googleapis.com")
}

fn is_video_site(url: &Text) -> bool {
    host(url)
        .is_some_and(|host| host == "youtu.be" || host == "youtube.com" || host.ends_with(".youtube.com"))
}

pub(super) fn can_write(media: &Media) -> bool {
    !matches!(&media.source, MediaSource::File { id, protocol } if *protocol != PROTOCOL && !is_held(id))
}

/// Writes the member of a part that holds `media`.
pub(super) fn encode(media: &Media, block: &Block, out: &mut Writer, notes: &mut Notes) {
    let encoded;
    let (member, key, value) = match &media.source {
        MediaSource::Base64(data) => ("inlineData", "data", data),
        MediaSource::Text(text) => {
            encoded = Text::from_escaped(STANDARD.encode(&*text.to_str()));
            ("inlineData", "data", &encoded)
        }
        MediaSource::Url(uri) | MediaSource::File { id: uri, .. } => ("fileData", "fileUri", uri),
    };
    out.member(member).object(|out| {
        out.optional("mimeType", mime(media));
        out.field(key, value);
        block.extras.write(SCOPE, out);
    });
    if media.name.is_some() && !block.extras.has(SCOPE) {
        notes.dropped("media_name_dropped", block.at, "the target takes no name for a file");
    }
    if media.detail.as_ref().is_some_and(|detail| detail != "auto") {
        notes.dropped("media_detail_dropped", block.at, "the target has no setting for image detail");
    }
}

/// The vendor needs a type for all but its own files. It refuses parameters, except those of raw audio.
fn mime(media: &Media) -> Option<&str> {
    let usual = match (&media.source, media.kind) {
        (MediaSource::File { .. }, _) => None,
        (MediaSource::Text(_), _) => Some("text/plain"),
        (_, MediaKind::Image) => Some("image/jpeg"),
        (_, MediaKind::Audio) => Some("audio/mpeg"),
        (_, MediaKind::Video) => Some("video/mp4"),
        (_, MediaKind::Document) => Some("application/pdf"),
    };
    let whole = media.mime.as_deref().filter(|mime| mime.contains("rate="));
    whole.or(media.essence()).or(usual)
}
