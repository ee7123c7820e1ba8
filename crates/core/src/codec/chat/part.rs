//! The parts of a message's `content`.

use super::{Dialect, PROTOCOL, SPELLING, cache};
use crate::codec::note_unsent;
use crate::json::{Fields, Invalid, Node, Text, Writer};
use crate::model::{Block, Content, Extras, Media, MediaKind, MediaSource, Native, Reasoning, Weight};
use crate::notes::Notes;

/// The scope of the object that a media part has under the name of its type.
const PAYLOAD: &str = "payload";

/// Reads a `content` field.
pub(super) fn decode_all(node: Node<'_>) -> Result<Vec<Block>, Invalid> {
    if node.is_array() {
        node.list(decode)
    } else if node.is_string() {
        Ok(vec![decode(node)?])
    } else {
        Err(node.expected("a string or an array of content parts"))
    }
}

pub(super) fn decode(node: Node<'_>) -> Result<Block, Invalid> {
    if node.is_string() {
        return Ok(Block::text(node.text()?, node.at()));
    }
    let (mut fields, mut extras) = (node.fields()?, Extras::default());
    let tag = fields.require("type")?;
    let mut media = |kind| decode_media(kind, tag, &mut fields, &mut extras).map(Content::Media);
    let content = match tag.escaped()? {
        b"image_url" => media(MediaKind::Image)?,
        b"input_audio" | b"audio_url" => media(MediaKind::Audio)?,
        b"video_url" => media(MediaKind::Video)?,
        b"file" | b"file_url" | b"document_url" => media(MediaKind::Document)?,
        b"text" => Content::text(fields.require("text")?.text()?),
        b"refusal" => Content::Refusal(fields.require("refusal")?.text()?),
        b"thinking" => {
            let thoughts = fields.read("thinking", decode_all)?.unwrap_or_default();
            fields.skip(&["closed"]);
            let text = Text::join(thoughts.iter().filter_map(Block::as_text), "");
            Content::Reasoning(Reasoning { text, state: None })
        }
        name => {
            let weight = if name == b"reference" { Weight::Hint } else { Weight::Contract };
            let as_text = node.get("text").and_then(|text| text.text().ok());
            let native = Native { as_text, ..Native::new(PROTOCOL, tag.text()?, node, weight) };
            return Ok(Block::new(Content::Native(native), node.at()));
        }
    };
    let cache = cache::decode(&mut fields, &mut extras)?;
    extras.keep("", fields, &[]);
    Ok(Block { content, cache, extras, at: node.at() })
}

fn decode_media(
    kind: MediaKind,
    tag: Node<'_>,
    part: &mut Fields<'_>,
    extras: &mut Extras,
) -> Result<Media, Invalid> {
    let tag = tag.str()?;
    // Mistral puts a file's id beside its type.
    let payload = if tag == "file" && part.node().get("file").is_none() { "file_id" } else { &tag };
    let payload = part.require(payload)?;
    if !payload.is_object() || matches!(&*tag, "file_url" | "document_url" | "audio_url") {
        extras.add(SPELLING, part.node().get("type").unwrap_or(payload), Weight::Bookkeeping);
        extras.add("", payload, Weight::Bookkeeping);
    }
    let uploaded = |id| Media::new(kind, MediaSource::File { id, protocol: PROTOCOL }, None);
    if !payload.is_object() {
        let text = payload.text()?;
        return Ok(if payload.is_named("file_id") { uploaded(text) } else { locate(kind, text) });
    }
    let mut fields = payload.fields()?;
    let mut media = match &*tag {
        "file" => match fields.text("file_id")? {
            Some(id) => uploaded(id),
            None => locate(kind, fields.require("file_data")?.text()?),
        },
        "input_audio" => {
            let format = fields.read("format", Node::str)?;
            let mime = format.map(|name| Media::mime_of(&name).map_or(format!("audio/{name}"), String::from));
            let media = locate(kind, fields.require("data")?.text()?);
            Media { mime: media.mime.or(mime), ..media }
        }
        _ => Media::from_url(kind, fields.require("url")?.text()?),
    };
    if tag == "file_url"
        && let MediaSource::Url(url) = &media.source
    {
        media = locate(kind, url.clone());
    }
    (media.name, media.detail) = (fields.text("filename")?, fields.text("detail")?);
    extras.keep(PAYLOAD, fields, &[]);
    Ok(media)
}

/// Media from a field that takes a URL or bare base64, which has no colon.
fn locate(kind: MediaKind, value: Text) -> Media {
    if value.escaped().iter().take(16).any(|byte| *byte == b':') {
        Media::from_url(kind, value)
    } else {
        Media::new(kind, MediaSource::Base64(value), None)
    }
}

/// The text of a block that has nothing that would need a part of its own.
pub(super) fn plain(block: &Block) -> Option<&Text> {
    block.as_text().filter(|_| block.cache.is_none() && !block.extras.has(""))
}

/// Writes the value of a `content` field: a string where that says it all, since every server takes one.
pub(super) fn encode_all<'a>(
    blocks: impl Iterator<Item = &'a Block> + Clone,
    dialect: Dialect<'_>,
    out: &mut Writer,
    notes: &mut Notes,
) {
    let mut probe = blocks.clone();
    match (probe.next().map(plain), probe.next()) {
        (None, _) => out.value(""),
        (Some(Some(text)), None) => out.value(text),
        _ => out.array(|out| blocks.for_each(|block| encode(block, dialect, out, notes))),
    }
}

fn encode(block: &Block, dialect: Dialect<'_>, out: &mut Writer, notes: &mut Notes) {
    let mut part = |members: &mut dyn FnMut(&mut Writer)| {
        out.object(|out| {
            members(out);
            block.cache.iter().for_each(|mark| cache::encode(mark, &block.extras, out));
            block.extras.write("", out);
        });
    };
    let mut text_part = |tag, text: &Text| {
        part(&mut |out| {
            out.tag("type", tag);
            out.field(tag, text);
        });
    };
    match &block.content {
        Content::Text { text, .. } | Content::Media(Media { source: MediaSource::Text(text), .. }) => {
            text_part("text", text);
        }
        Content::Refusal(text) => text_part("refusal", text),
        Content::Media(media) => match (block.extras.get(SPELLING, "type"), media_tag(media, dialect)) {
            // The payload of a lookalike's own form is among the extras.
            (Some(tag), _) => part(&mut |out| out.field("type", &tag.value)),
            (None, Some(tag)) => {
                if tag != "image_url" && media.detail.as_ref().is_some_and(|detail| detail != "auto") {
                    notes.dropped("media_detail_dropped", block.at, "the target sets detail only on images");
                }
                if tag != "file" && media.name.is_some() {
                    notes.dropped(
                        "media_name_dropped",
                        block.at,
                        "the target takes a name only for a document",
                    );
                }
                part(&mut |out| encode_media(tag, media, &block.extras, dialect, out));
            }
            (None, None) => note_unsent(block, notes),
        },
        Content::Native(native) if native.protocol == PROTOCOL => out.value(&native.json),
        Content::Native(_)
        | Content::Reasoning(_)
        | Content::Call(_)
        | Content::Result(_)
        | Content::Tools(_)
        | Content::ToolReference(_) => note_unsent(block, notes),
    }
}

/// The type of the part that can carry `media`.
fn media_tag(media: &Media, dialect: Dialect<'_>) -> Option<&'static str> {
    Some(match (media.kind, &media.source) {
        (MediaKind::Audio | MediaKind::Document, MediaSource::Url(_)) if !dialect.as_written => return None,
        (MediaKind::Document, _) | (_, MediaSource::File { .. }) => "file",
        (MediaKind::Image, _) => "image_url",
        (MediaKind::Audio, _) => "input_audio",
        (MediaKind::Video, _) => "video_url",
    })
}

fn encode_media(tag: &'static str, media: &Media, extras: &Extras, dialect: Dialect<'_>, out: &mut Writer) {
    out.tag("type", tag);
    out.member(tag).object(|out| {
        match (tag, &media.source) {
            (_, MediaSource::File { id, .. }) => {
                out.field("file_id", id);
                out.optional("filename", media.name.as_ref().filter(|_| dialect.as_written));
            }
            ("file", _) => {
                // OpenAI refuses inline data that has no name.
                let made_up = || format!("document.{}", media.extension().unwrap_or("pdf")).into();
                out.optional("filename", media.name.clone().or_else(|| (!dialect.as_written).then(made_up)));
                write_url(media, out.member("file_data"));
            }
            ("input_audio", MediaSource::Base64(data) | MediaSource::Url(data)) => {
                out.field("data", data);
                let subtype = || Some(media.essence()?.rsplit_once('/')?.1.trim_start_matches("x-"));
                out.optional("format", media.extension().or_else(subtype));
            }
            _ => {
                write_url(media, out.member("url"));
                out.optional("detail", media.detail.as_ref().filter(|_| tag == "image_url"));
            }
        }
        extras.write(PAYLOAD, out);
    });
}

fn write_url(media: &Media, out: &mut Writer) {
    match &media.source {
        MediaSource::Base64(data) => media.write_data_url(data, out),
        MediaSource::Url(text) | MediaSource::Text(text) | MediaSource::File { id: text, .. } => {
            out.value(text)
        }
    }
}

/// The image that a block is, if it can be given by a URL.
pub(super) fn as_image(content: &Content) -> Option<&Media> {
    match content {
        Content::Media(
            media @ Media {
                kind: MediaKind::Image, source: MediaSource::Base64(_) | MediaSource::Url(_), ..
            },
        ) => Some(media),
        _ => None,
    }
}

/// Writes an element of `images`, where lookalike servers put the pictures that a model made.
pub(super) fn encode_image(index: usize, image: &Media, out: &mut Writer) {
    out.object(|out| {
        out.field("index", index);
        out.tag("type", "image_url");
        out.member("image_url").object(|out| write_url(image, out.member("url")));
    });
}
