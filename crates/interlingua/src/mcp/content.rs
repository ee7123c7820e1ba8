//! A server's result, as the model is told of it.

use interlingua_core::model::{Media, MediaKind, MediaSource};
use rmcp::model::{CallToolResult, ContentBlock, ResourceContents};

use crate::Attachment;
use crate::tools::Output;

pub(super) fn output(result: CallToolResult) -> Output {
    let (mut texts, mut attachments) = (Vec::new(), Vec::new());
    let mut attach = |media_type: String, base64: String| {
        let source = MediaSource::Base64(base64.into());
        attachments.push(Attachment(Media::new(MediaKind::of(&media_type), source, Some(media_type))));
    };
    for block in result.content {
        match block {
            ContentBlock::Text(block) => texts.push(block.text),
            ContentBlock::Image(image) => attach(image.mime_type, image.data),
            ContentBlock::Audio(audio) => attach(audio.mime_type, audio.data),
            ContentBlock::Resource(embedded) => match embedded.resource {
                ResourceContents::BlobResourceContents { mime_type: Some(media_type), blob, .. } => {
                    attach(media_type, blob);
                }
                other => texts.push(serde_json::json!(other).to_string()),
            },
            other => texts.push(serde_json::json!(other).to_string()),
        }
    }
    // A server that has both says the same in each.
    if texts.is_empty() {
        texts.extend(result.structured_content.map(|value| value.to_string()));
    }
    Output { text: texts.join("\n"), attachments, is_error: result.is_error == Some(true) }
}
