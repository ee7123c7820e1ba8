//! Contents: the text and media inside steps.

use super::{PROTOCOL, annotation, tool};
use crate::json::{Fields, Invalid, Json, Node, Text, Writer};
use crate::model::{Block, Content, Extras, Media, MediaKind, MediaSource, Native, Weight};
use crate::notes::Notes;

/// Raw samples, which cannot be played without their rate.
const SAMPLES: &str = "audio/l16";

const RESOLUTIONS: [&str; 4] = ["low", "medium", "high", "ultra_high"];

/// The `type` of a step or content, or nothing if it has none.
pub(super) fn tag_of(node: Node<'_>) -> &[u8] {
    node.get("type").and_then(|tag| tag.escaped().ok()).unwrap_or_default()
}

pub(super) fn is_content(node: Node<'_>) -> bool {
    matches!(tag_of(node), b"text" | b"image" | b"audio" | b"video" | b"document")
}

/// Reads a string, one content or an array of them, as they stand in a step of type `step`.
pub(super) fn decode_all(node: Node<'_>, step: &'static str) -> Result<Vec<Block>, Invalid> {
    if node.is_string() {
        Ok(vec![Block::text(node.text()?, node.at())])
    } else if node.is_array() {
        node.list(|item| decode_in(item, step))
    } else if node.is_object() {
        Ok(vec![decode_in(node, step)?])
    } else {
        Err(node.expected("a string, a content or an array"))
    }
}

fn decode_in(node: Node<'_>, step: &'static str) -> Result<Block, Invalid> {
    let block = decode_block(node)?;
    Ok(Block { content: in_step(block.content, step), ..block })
}

/// Gives an unknown content its step, so that every native block outside a result is a whole step.
pub(super) fn in_step(mut content: Content, step: &'static str) -> Content {
    if let Content::Native(native) = &mut content {
        native.json = Json::build(|out| {
            out.object(|out| {
                out.tag("type", step);
                out.member("content").array(|out| out.value(&native.json));
            });
        });
    }
    content
}

pub(super) fn decode_block(node: Node<'_>) -> Result<Block, Invalid> {
    if tag_of(node) == b"function" {
        return Ok(Block::new(Content::Tools(vec![tool::decode(node)?]), node.at()));
    }
    let mut fields = node.fields()?;
    let content = decode(&mut fields)?;
    if let Content::Native(_) = content {
        return Ok(Block::new(content, node.at()));
    }
    // An object here can clip a video or choose pages, which decides what the model sees.
    let selects = node.get("processing").is_some_and(Node::is_object);
    let weights = [("processing", if selects { Weight::Contract } else { Weight::Hint })];
    Ok(Block { extras: Extras::of(fields, &weights), ..Block::new(content, node.at()) })
}

pub(super) fn decode(fields: &mut Fields<'_>) -> Result<Content, Invalid> {
    let tag = fields.require("type")?;
    let media = match tag.escaped()? {
        b"text" => {
            let text = fields.text("text")?.unwrap_or_default();
            let citations = fields.read("annotations", |list| list.list(annotation::decode))?;
            let mut citations = citations.unwrap_or_default();
            annotation::count_characters(&mut citations, &text);
            return Ok(Content::Text { text, citations });
        }
        b"image" => decode_media(MediaKind::Image, fields)?,
        b"audio" => decode_media(MediaKind::Audio, fields)?,
        b"video" => decode_media(MediaKind::Video, fields)?,
        b"document" => decode_media(MediaKind::Document, fields)?,
        _ => None,
    };
    Ok(match media {
        Some(media) => Content::Media(media),
        None => Content::Native(Native::new(PROTOCOL, tag.text()?, fields.node(), Weight::Contract)),
    })
}

fn decode_media(kind: MediaKind, fields: &mut Fields<'_>) -> Result<Option<Media>, Invalid> {
    let source = match fields.text("data")?.filter(|data| !data.is_empty()) {
        Some(data) => MediaSource::Base64(data),
        None => match fields.text("uri")? {
            Some(id) if is_upload(&id.to_str()) => MediaSource::File { id, protocol: PROTOCOL },
            Some(url) => MediaSource::Url(url),
            None => return Ok(None),
        },
    };
    let mut mime = fields.read("mime_type", Node::str)?.map(String::from);
    if mime.as_deref() == Some(SAMPLES)
        && let Some(rate) = fields.u64("sample_rate")?.or(fields.u64("rate")?)
    {
        mime = Some(format!("{SAMPLES};rate={rate}"));
    }
    let (name, detail) = (fields.text("name")?, fields.text("resolution")?);
    Ok(Some(Media { name, detail, ..Media::new(kind, source, mime) }))
}

fn is_upload(uri: &str) -> bool {
    ["https://generativelanguage.googleapis.com/", "files/", "gs://"]
        .iter()
        .any(|start| uri.starts_with(start))
}

/// Whether a block is a content rather than a step of its own.
pub(super) fn fits(content: &Content) -> bool {
    matches!(content, Content::Text { .. } | Content::Refusal(_) | Content::Media(_))
}

/// Writes a request's block that [`fits`].
pub(super) fn encode_block(block: &Block, out: &mut Writer, notes: &mut Notes) {
    if let Content::Media(media) = &block.content {
        if media.detail.as_ref().is_some_and(|detail| detail != "auto") && resolution(media).is_none() {
            notes.dropped("media_detail_dropped", block.at, "the target has no such level of detail");
        }
        if media.name.is_some() && media.kind != MediaKind::Video {
            notes.dropped("media_name_dropped", block.at, "the target takes no name for a file");
        }
    }
    out.object(|out| {
        encode_members(&block.content, out);
        block.extras.write("", out);
    });
}

/// Writes the members of a content that [`fits`], which are also those of its delta.
pub(super) fn encode_members(content: &Content, out: &mut Writer) {
    match content {
        Content::Text { text, citations } => {
            encode_text(text, out);
            annotation::encode(citations, text, out);
        }
        Content::Refusal(text) | Content::Media(Media { source: MediaSource::Text(text), .. }) => {
            encode_text(text, out);
        }
        Content::Media(media @ Media { source: MediaSource::Base64(data), .. }) => {
            encode_media(media, "data", data, out);
        }
        Content::Media(
            media @ Media { source: MediaSource::Url(uri) | MediaSource::File { id: uri, .. }, .. },
        ) => {
            encode_media(media, "uri", uri, out);
        }
        _ => {}
    }
}

pub(super) fn encode_text(text: &Text, out: &mut Writer) {
    out.tag("type", "text");
    out.field("text", text);
}

fn encode_media(media: &Media, member: &'static str, source: &Text, out: &mut Writer) {
    out.tag("type", media.kind.name());
    out.field(member, source);
    // Inline data needs a type, and a document that has none is a PDF to the other protocols.
    let usual = (member == "data" && media.kind == MediaKind::Document).then_some("application/pdf");
    out.optional("mime_type", media.essence().or(usual).map(str::to_ascii_lowercase));
    let rate =
        |mime: &str| mime.split(';').find_map(|part| part.trim().strip_prefix("rate=")?.parse::<u64>().ok());
    out.optional(
        "sample_rate",
        media.mime.as_deref().filter(|_| media.kind == MediaKind::Audio).and_then(rate),
    );
    out.optional("resolution", resolution(media));
    out.optional("name", media.name.as_ref().filter(|_| media.kind == MediaKind::Video));
}

fn resolution(media: &Media) -> Option<&Text> {
    let is_known = |detail: &&Text| RESOLUTIONS.iter().any(|known| *detail == known);
    media.detail.as_ref().filter(is_known).filter(|_| media.kind != MediaKind::Audio)
}
