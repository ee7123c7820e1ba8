//! Ids of things that a vendor holds: those that a request names, and those that a reply issues.

use crate::json::{At, Json, Node, Text};
use crate::model::{Content, Extras, Located, MediaSource, Native, Request, Tool, ToolKind, Weight};

/// Members that hold such an id, or a list of them, wherever they stand.
const IDS: [&str; 12] = [
    "fileId",
    "fileIds",
    "fileUri",
    "videoId",
    "container",
    "containerId",
    "skillId",
    "vectorStoreIds",
    "fileSearchStoreNames",
    "datastore",
    "ragCorpus",
    "ragCorpora",
];
/// Members whose content the application or the model makes up, so that any name may occur in it.
const FREE_FORM: [&str; 8] =
    ["input", "args", "arguments", "parameters", "inputSchema", "inputExamples", "metadata", "filters"];

/// The members through which a reply is searched. None leads to what a model or a caller's server wrote, or
/// a caller could have any id repeated to it.
const VENDORS_OWN: [&str; 19] = [
    "message",
    "delta",
    "content_block",
    "content",
    "response",
    "interaction",
    "output",
    "item",
    "annotations",
    "annotation",
    "results",
    "environment",
    "candidates",
    "parts",
    "fileData",
    "choices",
    "audio",
    "container",
    "conversation",
];
const ISSUED_IDS: [&str; 4] = ["file_id", "fileUri", "container_id", "environment_id"];
/// Objects that a later request names by their `id`.
const ISSUED_OBJECTS: [&str; 3] = ["audio", "container", "conversation"];

/// The ids in a request, but for the stored exchange that it continues. An empty one stands for something held
/// whose id cannot be told.
pub fn named(request: &Request) -> Vec<Located<Text>> {
    let mut found = Found(Vec::new());
    found.extras(&request.settings.extras);
    request.tools().iter().for_each(|tool| found.tool(tool));
    request.all_turns().for_each(|turn| found.extras(&turn.extras));
    for block in request.blocks() {
        found.extras(&block.extras);
        match &block.content {
            Content::Media(media) => {
                if let MediaSource::File { id, .. } = &media.source {
                    found.0.push(Located::new(id.clone(), block.at));
                }
            }
            Content::Native(native) => found.native(native, block.at),
            Content::Tools(tools) => tools.iter().for_each(|tool| found.tool(tool)),
            _ => {}
        }
    }
    found.0
}

/// Adds the ids in a reply, or in one event of a stream.
pub fn issued(node: Node<'_>, ids: &mut Vec<Text>) {
    let is_object_with_id = || ISSUED_OBJECTS.iter().any(|name| node.is_named(name));
    for child in node.children() {
        let is_one_of = |names: &[&str]| names.iter().any(|name| child.is_named(name));
        if !child.is_string() {
            if node.is_array() || is_one_of(&VENDORS_OWN) {
                issued(child, ids);
            }
        } else if node.is_object() && (is_one_of(&ISSUED_IDS) || child.is_named("id") && is_object_with_id())
        {
            ids.extend(child.text().ok().filter(|id| ids.last() != Some(id)).map(|id| id.detached()));
        }
    }
}

struct Found(Vec<Located<Text>>);

impl Found {
    fn tool(&mut self, tool: &Tool) {
        self.extras(&tool.extras);
        match &tool.kind {
            ToolKind::Native(native) => self.native(native, tool.at),
            ToolKind::Hosted(hosted) => hosted.native.iter().for_each(|native| self.native(native, tool.at)),
            ToolKind::Function(_) => {}
        }
    }

    fn native(&mut self, native: &Native, at: At) {
        self.value(&native.json, native.weight == Weight::Held, at);
    }

    fn extras(&mut self, extras: &Extras) {
        for extra in &extras.0 {
            let is_id = extra.value.bytes().starts_with(b"\"") && is_spelling_of(&extra.key, &IDS);
            if extra.weight == Weight::Held || is_id {
                self.value(&extra.value, true, extra.at);
            } else if extra.value.bytes().starts_with(b"{") && !is_spelling_of(&extra.key, &FREE_FORM) {
                self.value(&extra.value, false, extra.at);
            }
        }
    }

    fn value(&mut self, json: &Json, is_held: bool, at: At) {
        let before = self.0.len();
        if let Ok(document) = json.document() {
            self.search(document.root().any_case(), is_held, at);
        }
        if is_held && self.0.len() == before {
            self.0.push(Located::new(Text::default(), at));
        }
    }

    /// `is_id` says that the node is an id, a list of ids, or an object with an `id`.
    fn search(&mut self, node: Node<'_>, is_id: bool, at: At) {
        if is_id && node.is_string() {
            self.0.extend(node.text().map(|id| Located::new(id, at)));
        }
        for child in node.children() {
            let is_one_of = |names: &[&str]| names.iter().any(|name| child.is_named(name));
            if node.is_array() {
                self.search(child, is_id, at);
            } else if !is_one_of(&FREE_FORM) {
                self.search(child, is_one_of(&IDS) || is_id && child.is_named("id"), at);
            }
        }
    }
}

fn is_spelling_of(key: &Text, names: &[&str]) -> bool {
    let key = key.to_str().replace('_', "");
    names.iter().any(|name| name.eq_ignore_ascii_case(&key))
}
