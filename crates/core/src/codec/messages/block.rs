//! Content blocks, which requests and replies share.

use super::PROTOCOL;
use crate::codec::note_unsent;
use crate::json::{Fields, Invalid, Json, Node, Text, Writer};
use crate::model::{
    Arguments, Block, CacheMark, Citation, Content, Extras, Lifetime, Media, MediaKind, MediaSource, Native,
    Reasoning, State, ToolCall, ToolResult, Weight,
};
use crate::notes::Notes;

/// Reads a `content` or `system` field.
pub(super) fn decode_all(node: Node<'_>) -> Result<Vec<Block>, Invalid> {
    crate::codec::text_or_blocks(node, decode, "a string or an array of content blocks")
}

fn decode(node: Node<'_>) -> Result<Block, Invalid> {
    let mut fields = node.fields()?;
    let content = decode_content(&mut fields)?;
    if let Content::Native(_) = content {
        return Ok(Block::new(content, node.at()));
    }
    let cache = fields.read("cache_control", CacheMark::decode)?;
    Ok(Block {
        content,
        cache,
        extras: Extras::of(fields, &[("caller", Weight::Bookkeeping)]),
        at: node.at(),
    })
}

pub(super) fn decode_content(fields: &mut Fields<'_>) -> Result<Content, Invalid> {
    let tag = fields.require("type")?;
    let state = |value: Text| (!value.is_empty()).then(|| State::new(PROTOCOL, value));
    Ok(match tag.escaped()? {
        b"text" => Content::Text {
            text: fields.require("text")?.text()?,
            citations: fields.read("citations", |list| list.list(decode_citation))?.unwrap_or_default(),
        },
        b"image" => decode_media(MediaKind::Image, tag, fields)?,
        b"document" => decode_media(MediaKind::Document, tag, fields)?,
        b"thinking" => Content::Reasoning(Reasoning {
            text: fields.text("thinking")?.unwrap_or_default(),
            state: fields.text("signature")?.and_then(state),
        }),
        b"redacted_thinking" => Content::Reasoning(Reasoning {
            text: Text::default(),
            state: state(fields.require("data")?.text()?).map(|state| State { redacted: true, ..state }),
        }),
        b"tool_use" => Content::Call(ToolCall::function(
            fields.require("id")?.text()?,
            fields.require("name")?.text()?,
            Arguments::Object(fields.json("input").unwrap_or(Json::EMPTY_OBJECT)),
        )),
        b"tool_result" => Content::Result(ToolResult {
            call_id: fields.require("tool_use_id")?.text()?,
            content: fields.read("content", decode_all)?.unwrap_or_default(),
            is_error: fields.bool("is_error")?.unwrap_or(false),
            ..ToolResult::default()
        }),
        b"tool_reference" => Content::ToolReference(fields.require("tool_name")?.text()?),
        _ => native(tag, fields.node())?,
    })
}

fn native(tag: Node<'_>, node: Node<'_>) -> Result<Content, Invalid> {
    let name = tag.escaped()?;
    let vendor_ran_it = name.ends_with(b"_tool_use") || name.ends_with(b"_tool_result");
    let native =
        Native::new(PROTOCOL, tag.text()?, node, if vendor_ran_it { Weight::Hint } else { Weight::Contract });
    let has_text = matches!(name, b"search_result" | b"compaction" | b"document");
    // Other protocols are offered deferred tools from the start, and need only be told of one.
    let added = node.find(&["tool", "name"]).filter(|_| name == b"tool_addition");
    let added = added
        .filter(|_| node.find(&["tool", "type"]).is_some_and(|tag| tag.bytes() == b"\"tool_reference\""));
    let as_text = match added {
        Some(tool) => Some(format!("The tool {} is available.", tool.str()?).into()),
        None => has_text.then(|| plain_text(node)).flatten(),
    };
    Ok(Content::Native(Native { as_text, ..native }))
}

/// A block's title, source and content as text, if its content is nothing but text.
fn plain_text(node: Node<'_>) -> Option<Text> {
    let content = decode_all(node.get("content").or(node.find(&["source", "content"]))?).ok()?;
    let heading = ["title", "source"].map(|name| node.get(name)?.text().ok());
    let body: Option<Vec<_>> = content.iter().map(Block::as_text).collect();
    Some(Text::join(heading.iter().flatten().chain(body?), "\n"))
}

fn decode_media(kind: MediaKind, tag: Node<'_>, fields: &mut Fields<'_>) -> Result<Content, Invalid> {
    let mut source = fields.require("source")?.fields()?;
    let mime = source.read("media_type", Node::str)?.map(String::from);
    let source = match source.require("type")?.escaped()? {
        b"base64" => MediaSource::Base64(source.require("data")?.text()?),
        b"text" => MediaSource::Text(source.require("data")?.text()?),
        b"url" => MediaSource::Url(source.require("url")?.text()?),
        b"file" => MediaSource::File { id: source.require("file_id")?.text()?, protocol: PROTOCOL },
        _ => return native(tag, fields.node()),
    };
    // A document at an address can only be a PDF here, and other protocols need to be told.
    let is_pdf = kind == MediaKind::Document && matches!(source, MediaSource::Url(_));
    let mime = mime.or(is_pdf.then(|| "application/pdf".into()));
    Ok(Content::Media(Media { name: fields.text("title")?, ..Media::new(kind, source, mime) }))
}

pub(super) fn decode_citation(node: Node<'_>) -> Result<Citation, Invalid> {
    let mut fields = node.fields()?;
    // An empty index marks a citation that came from another vendor, which Anthropic would refuse.
    let is_ours = node.get("encrypted_index").is_some_and(Node::is_vacant);
    Ok(Citation {
        url: fields.text("url")?.or(fields.text("source")?),
        title: fields.text("title")?.or(fields.text("document_title")?),
        quote: fields.text("cited_text")?.filter(|quote| !quote.is_empty()),
        span: None,
        native: (!is_ours).then(|| (PROTOCOL, node.json())),
    })
}

pub(super) fn encode_cache(mark: Option<&CacheMark>, out: &mut Writer) {
    if let Some(mark) = mark {
        out.member("cache_control").object(|out| {
            out.tag("type", "ephemeral");
            out.optional("ttl", mark.lifetime.map(Lifetime::name));
        });
    }
}

/// Writes a request's blocks as an array. A string would save little, and could not take a cache marker later.
pub(super) fn encode_all(blocks: &[Block], out: &mut Writer, notes: &mut Notes) {
    out.array(|out| {
        for block in blocks {
            match &block.content {
                Content::Native(native) if native.protocol == PROTOCOL => out.value(&native.json),
                Content::Native(_) | Content::Tools(_) => note_unsent(block, notes),
                Content::Media(media) if matches!(media.kind, MediaKind::Audio | MediaKind::Video) => {
                    note_unsent(block, notes);
                }
                _ => out.object(|out| {
                    encode_members(block, out, notes);
                    encode_cache(block.cache.as_ref(), out);
                    block.extras.write("", out);
                }),
            }
        }
    });
}

/// Writes the members of a block's object. Callers deal with the content that has no such object.
pub(super) fn encode_members(block: &Block, out: &mut Writer, notes: &mut Notes) {
    match &block.content {
        Content::Text { text, citations } => {
            out.tag("type", "text");
            out.field("text", text);
            if citations.iter().any(can_cite) {
                out.member("citations").array(|out| {
                    citations.iter().filter(|one| can_cite(one)).for_each(|one| encode_citation(one, out));
                });
            }
        }
        Content::Refusal(text) => {
            out.tag("type", "text");
            out.field("text", text);
        }
        Content::Media(media) => encode_media(media, block, out, notes),
        Content::Reasoning(Reasoning { state: Some(state), .. }) if state.redacted => {
            out.tag("type", "redacted_thinking");
            out.field("data", &state.value);
        }
        Content::Reasoning(Reasoning { text, state }) => {
            out.tag("type", "thinking");
            out.field("thinking", text);
            out.field("signature", state.as_ref().map_or(&Text::default(), |state| &state.value));
        }
        Content::Call(call) => {
            out.tag("type", "tool_use");
            out.field("id", &call.id);
            out.field("name", &call.name);
            out.field("input", call.arguments.to_object().unwrap_or(Json::EMPTY_OBJECT));
        }
        Content::Result(result) => {
            out.tag("type", "tool_result");
            out.field("tool_use_id", &result.call_id);
            match &result.content[..] {
                [] => {}
                [Block { content: Content::Text { text, .. }, cache: None, .. }] => {
                    out.field("content", text)
                }
                blocks => encode_all(blocks, out.member("content"), notes),
            }
            out.optional("is_error", result.is_error.then_some(true));
        }
        Content::ToolReference(name) => {
            out.tag("type", "tool_reference");
            out.field("tool_name", name);
        }
        Content::Tools(_) | Content::Native(_) => note_unsent(block, notes),
    }
}

fn encode_media(media: &Media, block: &Block, out: &mut Writer, notes: &mut Notes) {
    out.tag("type", media.kind.name());
    out.member("source").object(|out| match &media.source {
        MediaSource::Base64(data) => {
            out.tag("type", "base64");
            out.field("media_type", media.essence().unwrap_or("application/pdf"));
            out.field("data", data);
        }
        MediaSource::Text(text) => {
            out.tag("type", "text");
            out.tag("media_type", "text/plain");
            out.field("data", text);
        }
        MediaSource::Url(url) => {
            out.tag("type", "url");
            out.field("url", url);
        }
        MediaSource::File { id, .. } => {
            out.tag("type", "file");
            out.field("file_id", id);
        }
    });
    out.optional("title", media.name.as_ref().filter(|_| media.kind == MediaKind::Document));
    if media.detail.as_ref().is_some_and(|detail| detail != "auto") {
        notes.dropped("media_detail_dropped", block.at, "the target has no setting for image detail");
    }
}

pub(super) fn can_cite(citation: &Citation) -> bool {
    citation.url.is_some() || matches!(citation.native, Some((PROTOCOL, _)))
}

pub(super) fn encode_citation(citation: &Citation, out: &mut Writer) {
    if let Some((PROTOCOL, json)) = &citation.native {
        return out.value(json);
    }
    out.object(|out| {
        out.tag("type", "web_search_result_location");
        out.field("url", &citation.url);
        out.field("title", &citation.title);
        out.field("cited_text", citation.quote.clone().unwrap_or_default());
        out.tag("encrypted_index", "");
    });
}
