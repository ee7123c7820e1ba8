//! The content parts of messages and tool outputs.

use super::PROTOCOL;
use crate::codec::note_unsent;
use crate::json::{Fields, Invalid, Node, Text, Writer};
use crate::model::{
    Block, CacheMark, Citation, Content, Extras, Lifetime, Media, MediaKind, MediaSource, Native, Weight,
};
use crate::notes::Notes;

/// The scope of an extra that tells a native part from a native item.
const NATIVE_PART: &str = "part";

/// Reads a `content` or `output` field.
pub(super) fn decode_all(node: Node<'_>) -> Result<Vec<Block>, Invalid> {
    crate::codec::text_or_blocks(node, decode, "a string or an array of content parts")
}

fn decode(node: Node<'_>) -> Result<Block, Invalid> {
    let mut fields = node.fields()?;
    let tag = fields.require("type")?;
    let Some(content) = decode_content(tag, &mut fields)? else {
        let is_held = node.get("file_id").is_some() || node.get("video_id").is_some();
        let weight = if is_held { Weight::Held } else { Weight::Contract };
        let mut block =
            Block::new(Content::Native(Native::new(PROTOCOL, tag.text()?, node, weight)), node.at());
        block.extras.add(NATIVE_PART, tag, Weight::Bookkeeping);
        return Ok(block);
    };
    let cache = fields.read("prompt_cache_breakpoint", CacheMark::decode)?;
    let extras = Extras::of(fields, &[("logprobs", Weight::Bookkeeping), ("parsed", Weight::Bookkeeping)]);
    Ok(Block { content, cache, extras, at: node.at() })
}

/// Reads a part of type `tag`, unless only this protocol understands it.
pub(super) fn decode_content(tag: Node<'_>, fields: &mut Fields<'_>) -> Result<Option<Content>, Invalid> {
    let media = match tag.escaped()? {
        b"input_text" | b"output_text" | b"text" => {
            let citations =
                fields.read("annotations", |list| list.list(decode_citation))?.unwrap_or_default();
            return Ok(Some(Content::Text { text: fields.require("text")?.text()?, citations }));
        }
        b"refusal" => return Ok(Some(Content::Refusal(fields.require("refusal")?.text()?))),
        b"input_image" => decode_media(MediaKind::Image, "image_url", fields)?,
        b"input_file" => decode_file(fields)?,
        b"input_audio" => decode_audio(fields)?,
        _ => None,
    };
    let Some(mut media) = media else { return Ok(None) };
    media.detail = fields.text("detail")?.filter(|detail| detail != "auto");
    Ok(Some(Content::Media(media)))
}

fn decode_media(kind: MediaKind, address: &str, fields: &mut Fields<'_>) -> Result<Option<Media>, Invalid> {
    let uploaded = |id| Media::new(kind, MediaSource::File { id, protocol: PROTOCOL }, None);
    Ok(match fields.text(address)? {
        Some(url) => Some(Media::from_url(kind, url)),
        None => fields.text("file_id")?.map(uploaded),
    })
}

fn decode_file(fields: &mut Fields<'_>) -> Result<Option<Media>, Invalid> {
    let kind = MediaKind::Document;
    let media = match fields.text("file_data")? {
        Some(data) if data.escaped().starts_with(b"data:") => Some(Media::from_url(kind, data)),
        Some(data) => Some(Media::new(kind, MediaSource::Base64(data), None)),
        None => decode_media(kind, "file_url", fields)?,
    };
    let name = fields.text("filename")?;
    Ok(media.map(|media| Media { name, ..media }))
}

fn decode_audio(fields: &mut Fields<'_>) -> Result<Option<Media>, Invalid> {
    let Some(mut audio) = fields.read("input_audio", Node::fields)? else {
        return decode_media(MediaKind::Audio, "audio_url", fields);
    };
    let format = audio.require("format")?.str()?;
    let mime = Media::mime_of(&format).map_or_else(|| format!("audio/{format}"), String::from);
    Ok(Some(Media::new(MediaKind::Audio, MediaSource::Base64(audio.require("data")?.text()?), Some(mime))))
}

pub(super) fn decode_citation(node: Node<'_>) -> Result<Citation, Invalid> {
    let mut fields = node.fields()?;
    let index = |name| usize::try_from(node.count(&[name])?).ok();
    Ok(Citation {
        url: fields.text("url")?,
        title: fields.text("title")?.or(fields.text("filename")?),
        quote: None,
        span: index("start_index").zip(index("end_index")).map(|(start, end)| start..end),
        native: Some((PROTOCOL, node.json())),
    })
}

/// Whether a block is written as a part, rather than as an item of its own.
pub(super) fn is_part(block: &Block) -> bool {
    match &block.content {
        Content::Text { .. } | Content::Refusal(_) | Content::Media(_) => true,
        Content::Native(_) => block.extras.has(NATIVE_PART),
        _ => false,
    }
}

/// Writes a part that the model is given, with `cache` as its breakpoint.
pub(super) fn encode_input(block: &Block, cache: Option<CacheMark>, out: &mut Writer, notes: &mut Notes) {
    let rest = |out: &mut Writer| {
        if let Some(mark) = cache {
            out.member("prompt_cache_breakpoint").object(|out| {
                out.tag("mode", "explicit");
                out.optional("ttl", mark.lifetime.map(Lifetime::name));
            });
        }
        block.extras.write("", out);
    };
    match &block.content {
        Content::Text { text, .. }
        | Content::Refusal(text)
        | Content::Media(Media { source: MediaSource::Text(text), .. }) => out.object(|out| {
            out.tag("type", "input_text");
            out.field("text", text);
            rest(out);
        }),
        Content::Media(media) if media.kind != MediaKind::Video => out.object(|out| {
            encode_media(media, out);
            rest(out);
        }),
        Content::Native(native) if native.protocol == PROTOCOL => out.value(&native.json),
        _ => note_unsent(block, notes),
    }
}

fn encode_media(media: &Media, out: &mut Writer) {
    let (tag, address, inline) = match media.kind {
        MediaKind::Image => ("input_image", "image_url", "image_url"),
        MediaKind::Audio => ("input_audio", "audio_url", "audio_url"),
        MediaKind::Document | MediaKind::Video => ("input_file", "file_url", "file_data"),
    };
    out.tag("type", tag);
    match &media.source {
        MediaSource::Base64(data) | MediaSource::Text(data) => {
            media.write_data_url(data, out.member(inline));
            // The vendor wants a name for inline data, and refuses one beside an address or an id.
            if media.kind == MediaKind::Document {
                let unnamed = || format!("document.{}", media.extension().unwrap_or("pdf")).into();
                out.field("filename", media.name.clone().unwrap_or_else(unnamed));
            }
        }
        MediaSource::Url(url) => out.field(address, url),
        MediaSource::File { id, .. } => out.field("file_id", id),
    }
    match &media.detail {
        Some(detail) if media.kind != MediaKind::Audio => out.field("detail", detail),
        _ if media.kind == MediaKind::Image => out.tag("detail", "auto"),
        _ => {}
    }
}

/// Writes the members of a part that the model wrote: text or a refusal.
pub(super) fn encode_output(content: &Content, out: &mut Writer) {
    if let Content::Refusal(text) = content {
        out.tag("type", "refusal");
        out.field("refusal", text);
    } else if let Content::Text { text, citations } = content {
        out.tag("type", "output_text");
        out.field("text", text);
        out.member("annotations").array(|out| {
            citations.iter().filter(|one| can_cite(one)).for_each(|one| encode_citation(one, text, out));
        });
    }
}

pub(super) fn can_cite(citation: &Citation) -> bool {
    citation.url.is_some() || matches!(citation.native, Some((PROTOCOL, _)))
}

pub(super) fn encode_citation(citation: &Citation, cited: &Text, out: &mut Writer) {
    if let Some((PROTOCOL, json)) = &citation.native {
        return out.value(json);
    }
    let span = citation.span.clone().unwrap_or_else(|| 0..cited.to_str().chars().count());
    out.object(|out| {
        out.tag("type", "url_citation");
        out.field("url", &citation.url);
        out.field("title", citation.title.clone().unwrap_or_default());
        out.field("start_index", span.start);
        out.field("end_index", span.end);
    });
}
