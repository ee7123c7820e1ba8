//! Checks each image, recording and document against what the target takes.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT;

use super::{Fit, Target, edit};
use crate::json::Text;
use crate::model::{Block, Content, Media, MediaKind, MediaSource, Request};

/// What has to happen to media that cannot be sent as it is.
enum Remedy {
    Retype(String),
    AsText,
    Block(&'static str, String),
}

pub(super) fn run(request: &mut Request, fit: &mut Fit<'_>) {
    let (target, translates, notes) = (fit.target, fit.translates, &mut fit.notes);
    let mut counts = [0; 4];
    for (block, media) in request.blocks().filter_map(|block| Some((block, as_media(block)?))) {
        let count = &mut counts[media.kind as usize];
        if target.capabilities.media.of(media.kind).max_count == Some(*count) {
            let message =
                format!("the model takes {count} {} items in a request; send fewer", media.kind.name());
            notes.blocked("media_too_many", block.at, message);
        }
        *count += 1;
    }
    if counts == [0; 4] {
        return;
    }
    let needs = |block: &Block| remedy(as_media(block)?, target, translates);
    edit::blocks(
        request,
        |block| needs(block).is_some(),
        |block| {
            match (needs(block), &mut block.content) {
                (Some(Remedy::Retype(mime)), Content::Media(media)) => {
                    notes.changed("media_type_changed", block.at, format!("sent as `{mime}`"));
                    media.mime = Some(mime);
                }
                (Some(Remedy::AsText), Content::Media(media)) => {
                    let Some(text) = text_of(media) else {
                        notes.blocked(
                            "media_unreadable",
                            block.at,
                            "the document is not base64 of UTF-8 text",
                        );
                        return false;
                    };
                    notes.changed("document_as_text", block.at, "the document was sent as plain text");
                    if target.capabilities.media.text_documents {
                        media.source = MediaSource::Text(text);
                    } else {
                        block.content = Content::text(labelled(media.name.as_ref(), &text));
                        block.extras.0.clear();
                    }
                }
                (Some(Remedy::Block(code, message)), _) => {
                    notes.blocked(code, block.at, message);
                    return false;
                }
                _ => {}
            }
            true
        },
    );
}

fn as_media(block: &Block) -> Option<&Media> {
    if let Content::Media(media) = &block.content { Some(media) } else { None }
}

fn remedy(media: &Media, target: Target<'_>, translates: bool) -> Option<Remedy> {
    let rules = &target.capabilities.media;
    let (rule, kind) = (rules.of(media.kind), media.kind.name());
    let takes = |mime: &str| rule.types.as_ref().is_none_or(|all| all.iter().any(|one| covers(one, mime)));
    // The extension of an address is only a guess, and counts for nothing where it names another kind.
    let mime = media.essence().filter(|mime| MediaKind::of(mime) == media.kind);
    let is_text = mime.is_some_and(|mime| covers("text/*", mime) || mime == "application/json");
    let unsupported = |message| Some(Remedy::Block("media_unsupported", message));
    match &media.source {
        MediaSource::Text(_) => return (!rules.text_documents).then_some(Remedy::AsText),
        MediaSource::Base64(_) if is_text && !mime.is_some_and(takes) => return Some(Remedy::AsText),
        MediaSource::File { protocol, .. }
            if rules.refuses_files || protocol.vendor() != target.protocol.vendor() =>
        {
            let message = "the file is held by another vendor; send its data instead";
            return Some(Remedy::Block("held_elsewhere", message.into()));
        }
        _ if rule.types.as_ref().is_some_and(Vec::is_empty) => {
            return unsupported(format!(
                "the model takes no {kind} input on this endpoint; change the model"
            ));
        }
        MediaSource::File { .. } => return None,
        MediaSource::Url(url) if rule.refuses_urls || translates && is_private(url, target) => {
            return unsupported(format!("the target cannot fetch this {kind}; send its data instead"));
        }
        MediaSource::Base64(data) if rule.max_bytes.is_some_and(|most| data.escaped().len() > most) => {
            let most = rule.max_bytes.unwrap_or_default();
            let message =
                format!("the model takes {most} bytes of base64 for one {kind}; send a smaller one");
            return Some(Remedy::Block("media_too_large", message));
        }
        MediaSource::Url(_) | MediaSource::Base64(_) => {}
    }
    let (mime, types) = mime.zip(rule.types.as_ref())?;
    if mime == "image/jpg" {
        Some(Remedy::Retype("image/jpeg".into()))
    } else if !takes(mime) {
        unsupported(format!("the model does not take `{mime}`; convert it to one of {}", types.join(", ")))
    } else {
        (is_text && media.mime.as_ref().is_some_and(|given| given != mime))
            .then(|| Remedy::Retype(mime.into()))
    }
}

/// Whether a type such as `image/png` or `text/*` covers `mime`.
fn covers(pattern: &str, mime: &str) -> bool {
    match pattern.strip_suffix('*') {
        Some(start) => mime.get(..start.len()).is_some_and(|own| own.eq_ignore_ascii_case(start)),
        None => pattern.eq_ignore_ascii_case(mime),
    }
}

/// Whether an address is in a scheme, such as a cloud's storage, that the target does not read.
fn is_private(url: &Text, target: Target<'_>) -> bool {
    let url = url.to_str();
    let scheme = url.split_once("://").map(|(scheme, _)| scheme.to_ascii_lowercase());
    scheme.is_some_and(|scheme| {
        !matches!(scheme.as_str(), "http" | "https")
            && !target.capabilities.media.url_schemes.contains(&scheme)
    })
}

fn text_of(media: &Media) -> Option<Text> {
    let MediaSource::Base64(data) = &media.source else {
        return if let MediaSource::Text(text) = &media.source { Some(text.clone()) } else { None };
    };
    // Google's SDK writes the URL-safe alphabet.
    let data = data.to_str().replace('-', "+").replace('_', "/");
    Some(String::from_utf8(STANDARD_PAD_INDIFFERENT.decode(data).ok()?).ok()?.into())
}

fn labelled(name: Option<&Text>, text: &Text) -> Text {
    let label = name.map_or_else(|| "[Document]".into(), |name| format!("[Document: {name}]"));
    Text::join([&label.into(), text, &"[End of document]".into()], "\n")
}
