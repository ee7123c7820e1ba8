//! A guess at a request's input tokens, from lengths rather than a tokenizer, so that it costs next to nothing.

use std::sync::LazyLock;

use memchr::memmem::Finder;

use crate::json::Text;
use crate::model::{
    Arguments, Block, Content, Input, Media, MediaKind, MediaSource, OutputFormat, Request, Tool, ToolKind,
};

/// Prose runs at about 4.3 bytes a token, and code and JSON at about 3.
const BYTES_PER_TWO_TOKENS: u64 = 7;
/// Indented or escaped text can run far longer than that.
const MOST_BYTES_PER_TOKEN: u64 = 8;

// The tokens that vendors wrap around things.
const PER_TURN: u64 = 4;
const PER_CALL: u64 = 12;
const PER_TOOL: u64 = 15;
const PER_HOSTED_TOOL: u64 = 500;

// Vendors scale images down, so their size says little.
const IMAGE: u64 = 1100;
const LOW_DETAIL_IMAGE: u64 = 85;
const PAGE: u64 = 1500;
const BYTES_PER_PAGE: u64 = 50_000;
/// 32 tokens for a second at 128 kbit/s.
const AUDIO_BYTES_PER_TOKEN: u64 = 500;
/// 300 tokens for a second at 2 Mbit/s.
const VIDEO_BYTES_PER_TOKEN: u64 = 800;
/// A document, recording or film that is only named, so that its length is unknown.
const UNSEEN: u64 = 5000;

/// The length of an answer is not known beforehand. This is that of a usual one.
const USUAL_OUTPUT: u64 = 500;

/// The size of a prompt.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Estimate {
    /// Bytes of text, schemas and arguments.
    text: u64,
    /// Tokens of everything else.
    other: u64,
}

impl Estimate {
    /// Sizes up instructions, turns, media, tools and the output schema.
    pub fn of(request: &Request) -> Self {
        let mut estimate = Self { text: 0, other: PER_TURN * (request.all_turns().count() as u64 + 1) };
        request.blocks().for_each(|block| estimate.add_block(block));
        request.tools().iter().for_each(|tool| estimate.add_tool(tool));
        if let Some(OutputFormat::Schema(output)) = request.settings.format.as_ref().map(|one| &one.value) {
            estimate.add_bytes(output.schema.value.bytes());
        }
        estimate
    }

    /// The likeliest count. Tokenizers differ, so the true one may be half or twice this.
    pub fn tokens(self) -> u64 {
        text_tokens(self.text) + self.other
    }

    /// A count that the true one is all but sure to reach.
    pub fn at_least(self) -> u64 {
        self.text / MOST_BYTES_PER_TOKEN
    }

    fn add_bytes(&mut self, bytes: &[u8]) {
        self.text += utf8_length(bytes);
    }

    fn add_text(&mut self, text: &Text) {
        self.add_bytes(text.escaped());
    }

    fn add_block(&mut self, block: &Block) {
        match &block.content {
            Content::Text { text, .. } | Content::Refusal(text) | Content::ToolReference(text) => {
                self.add_text(text);
            }
            Content::Media(media) => self.add_media(media),
            // Vendors leave earlier reasoning and the records of their own tools out, or hold them encrypted.
            Content::Reasoning(reasoning) => self.other += text_tokens(utf8_length(reasoning.text.escaped())),
            Content::Native(native) => self.other += text_tokens(utf8_length(native.json.bytes())),
            Content::Call(call) => {
                self.other += PER_CALL;
                self.add_text(&call.name);
                match &call.arguments {
                    Arguments::Object(json) => self.add_bytes(json.bytes()),
                    Arguments::Text(text) => self.add_text(text),
                }
            }
            Content::Result(_) => self.other += PER_CALL,
            Content::Tools(tools) => tools.iter().for_each(|tool| self.add_tool(tool)),
        }
    }

    fn add_tool(&mut self, tool: &Tool) {
        let ToolKind::Function(function) = &tool.kind else { return self.other += PER_HOSTED_TOOL };
        if function.deferred {
            return;
        }
        self.other += PER_TOOL;
        self.add_text(&function.name);
        function.description.iter().for_each(|description| self.add_text(description));
        match &function.input {
            Input::Json(schema) | Input::ToolSearch(schema) => {
                schema.iter().for_each(|schema| self.add_bytes(schema.value.bytes()));
            }
            Input::Freeform(grammar) => grammar.iter().for_each(|grammar| self.add_text(&grammar.definition)),
        }
    }

    fn add_media(&mut self, media: &Media) {
        let size = |data: &Text| data.escaped().len() as u64 / 4 * 3;
        self.other += match (media.kind, &media.source) {
            (_, MediaSource::Text(text)) => return self.add_text(text),
            (MediaKind::Image, _) if media.detail.as_ref().is_some_and(|one| one.escaped() == b"low") => {
                LOW_DETAIL_IMAGE
            }
            (MediaKind::Image, _) => IMAGE,
            (_, MediaSource::Url(_) | MediaSource::File { .. }) => UNSEEN,
            (MediaKind::Audio, MediaSource::Base64(data)) => size(data).div_ceil(AUDIO_BYTES_PER_TOKEN),
            (MediaKind::Video, MediaSource::Base64(data)) => size(data).div_ceil(VIDEO_BYTES_PER_TOKEN),
            (MediaKind::Document, MediaSource::Base64(data)) if is_pdf(data) => {
                size(data).div_ceil(BYTES_PER_PAGE) * PAGE
            }
            (MediaKind::Document, MediaSource::Base64(data)) => text_tokens(size(data)),
        };
    }
}

/// The output tokens to reckon with when costs are compared.
pub fn expected_output(request: &Request) -> u64 {
    request.settings.max_output_tokens.as_ref().map_or(USUAL_OUTPUT, |limit| limit.value.min(USUAL_OUTPUT))
}

/// The likeliest count of tokens in this many bytes of text, such as the output of a stream that was cut.
pub fn text_tokens(bytes: u64) -> u64 {
    (bytes * 2).div_ceil(BYTES_PER_TWO_TOKENS)
}

/// The length of JSON with each `\uXXXX` as its character. Some clients escape all but ASCII, which would make the
/// same text up to three times as long.
fn utf8_length(json: &[u8]) -> u64 {
    static ESCAPE: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new(br"\u"));
    let saved = |at: usize| {
        let code = u32::from_str_radix(str::from_utf8(json.get(at + 2..at + 6)?).ok()?, 16).ok()?;
        // Half of a surrogate pair is no character, and stands for two bytes.
        Some(6 - char::from_u32(code).map_or(2, char::len_utf8))
    };
    (json.len() - ESCAPE.find_iter(json).filter_map(saved).sum::<usize>()) as u64
}

/// Whether base64 data starts with `%PDF`.
fn is_pdf(data: &Text) -> bool {
    data.escaped().starts_with(b"JVBER")
}
