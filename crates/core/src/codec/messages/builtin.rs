//! The tools that the client runs and Claude knows by their type alone. Other models need them spelled out.

use crate::json::{At, Json, Text};
use crate::model::{Function, Input, Schema};

const BASH: &str = r#"{"type":"object","properties":{
"command":{"type":"string","description":"The command to run. Needed unless restarting."},
"restart":{"type":"boolean","description":"Start a new shell."}}}"#;

const EDITOR: &str = r#"{"type":"object","properties":{
"command":{"type":"string","enum":["view","create","str_replace","insert"]},
"path":{"type":"string","description":"The file, or for view also a directory."},
"view_range":{"type":"array","items":{"type":"integer"},"description":"For view: the first and last line, from 1. -1 is the end."},
"file_text":{"type":"string","description":"For create: the whole file."},
"old_str":{"type":"string","description":"For str_replace: text that occurs exactly once."},
"new_str":{"type":"string","description":"For str_replace: what replaces it."},
"insert_line":{"type":"integer","description":"For insert: the line to insert after. 0 is the start."},
"insert_text":{"type":"string","description":"For insert: the text."}},
"required":["command","path"]}"#;

const MEMORY: &str = r#"{"type":"object","properties":{
"command":{"type":"string","enum":["view","create","str_replace","insert","delete","rename"]},
"path":{"type":"string","description":"A file or directory under /memories. Needed except for rename."},
"view_range":{"type":"array","items":{"type":"integer"},"description":"For view: the first and last line, from 1."},
"file_text":{"type":"string","description":"For create: the whole file."},
"old_str":{"type":"string","description":"For str_replace: text that occurs exactly once."},
"new_str":{"type":"string","description":"For str_replace: what replaces it."},
"insert_line":{"type":"integer","description":"For insert: the line to insert after. 0 is the start."},
"insert_text":{"type":"string","description":"For insert: the text."},
"old_path":{"type":"string","description":"For rename: the present path."},
"new_path":{"type":"string","description":"For rename: the new path."}},
"required":["command"]}"#;

/// The function that a versioned type stands for. A version that is not listed may take other arguments.
pub(super) fn function(tag: &Text, name: Text, at: At) -> Option<Function> {
    let (description, schema) = match tag.escaped() {
        b"bash_20241022" | b"bash_20250124" => {
            ("Runs a command in a bash shell that keeps its state between calls.", BASH)
        }
        b"text_editor_20250124" | b"text_editor_20250429" | b"text_editor_20250728" => {
            ("Views, creates and edits text files.", EDITOR)
        }
        b"memory_20250818" => (
            "Keeps notes in files under /memories, which outlast the conversation. View it before you start a task.",
            MEMORY,
        ),
        _ => return None,
    };
    let input = Input::Json(Some(Schema::new(Json::parse(schema).ok()?.compact(), at)));
    Some(Function { name, description: Some(description.into()), input, ..Function::default() })
}
