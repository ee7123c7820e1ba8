//! The most that a request can use, whatever the tokenizer.

use interlingua_core::model::{Content, HostedKind, MediaKind, MediaSource, Request, Tool, ToolKind, Weight};
use interlingua_core::pricing::Bound;

use crate::routing::Prepared;

/// For a model whose limits the registry does not have.
const WINDOW: u64 = 1 << 20;
/// The markers around a prompt, and the instructions that vendors add for tools or an output format.
const PREAMBLE: u64 = 100;
const TOOL_PREAMBLE: u64 = 1000;
/// gpt-4o-mini counts up to 48,169 tokens for one image, and other models far fewer.
const IMAGE: u64 = 50_000;
/// For a search tool without `max_uses`. Vendors state no limit.
const SEARCHES: u64 = 30;

/// The bound of a prepared request, but for its output. No text token is shorter than a byte. What the body only
/// names or compresses, and what the vendor's own tools read, is bounded by the model's window.
pub(super) fn of(prepared: &Prepared) -> Bound {
    let (request, capabilities) = (&prepared.request, &prepared.target.capabilities);
    let settings = &request.settings;
    let is_instructed = tools(request).next().is_some() || settings.format.is_some();
    let body: u64 = prepared.body.iter().map(|chunk| chunk.len() as u64).sum();
    let mut input = body + if is_instructed { TOOL_PREAMBLE } else { PREAMBLE };
    let mut is_open = settings.previous.is_some()
        || settings.continuation.is_some()
        || settings.extras.0.iter().any(|extra| extra.weight == Weight::Held)
        || tools(request).any(|tool| tool.as_function().is_none());
    let mut audio = false;
    for block in request.blocks() {
        match &block.content {
            Content::Media(media) => {
                audio |= matches!(media.kind, MediaKind::Audio | MediaKind::Video);
                match (media.kind, &media.source) {
                    (_, MediaSource::Text(_)) | (MediaKind::Audio, MediaSource::Base64(_)) => {}
                    (MediaKind::Image, MediaSource::Base64(data)) => {
                        input = input.saturating_sub(data.escaped().len() as u64) + IMAGE;
                    }
                    _ => is_open = true,
                }
            }
            Content::Native(native) => is_open |= matches!(native.weight, Weight::Held | Weight::Contract),
            _ => {}
        }
    }
    let window = capabilities.context_window.or(capabilities.max_input_tokens);
    let marks =
        request.blocks().filter_map(|block| block.cache).chain(tools(request).filter_map(|tool| tool.cache));
    Bound {
        input: if is_open { window.unwrap_or(input.max(WINDOW)) } else { input.min(window.unwrap_or(input)) },
        output: 0,
        web_searches: tools(request).map(searches).fold(0, u64::saturating_add),
        tier: settings.tier.as_ref().map(|tier| tier.value),
        cache: marks.chain(settings.cache).filter_map(|mark| mark.lifetime).max(),
        audio,
    }
}

/// The request's tools, with those that its turns add.
pub(super) fn tools(request: &Request) -> impl Iterator<Item = &Tool> {
    let added = request.blocks().flat_map(|block| match &block.content {
        Content::Tools(tools) => tools.as_slice(),
        _ => &[],
    });
    request.tools().iter().chain(added)
}

fn searches(tool: &Tool) -> u64 {
    match &tool.kind {
        ToolKind::Hosted(hosted) if hosted.kind == HostedKind::WebSearch => {
            hosted.max_uses.as_ref().map_or(SEARCHES, |uses| uses.value)
        }
        _ => 0,
    }
}
