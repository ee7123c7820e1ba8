//! Reads what a request or a reply says from its wire JSON.

use interlingua_core::Protocol::{self, Chat, GenerateContent, Interactions, Messages, Responses};
use serde_json::{Value, json};

use super::{is_vacant, list, word};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Speaker {
    System,
    User,
    Model,
    /// The result of the call with this number, where the call is in sight.
    Tool(Option<usize>),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Said {
    Text(String),
    /// A tool's result that is an object rather than text.
    Data(Value),
    Refusal(String),
    Thought(String),
    Call {
        name: String,
        arguments: Value,
    },
    /// Base64 in the standard alphabet without padding, an address or a file's id.
    Media(String),
    Citation(String),
    Tool(String),
    /// Something that only its own protocol has.
    Other(String),
}

#[derive(Clone, Debug)]
pub struct Piece {
    pub path: String,
    pub speaker: Speaker,
    pub said: Said,
}

/// A value with its path.
#[derive(Clone)]
pub struct Place<'a> {
    value: &'a Value,
    path: String,
}

impl<'a> Place<'a> {
    pub fn root(value: &'a Value) -> Self {
        Self { value, path: String::new() }
    }

    /// A member, under its camelCase or its snake_case name.
    pub fn get(&self, name: &str) -> Self {
        let is_it = |key: &str| key.replace('_', "").eq_ignore_ascii_case(name);
        let members = self.value.as_object();
        let found = members
            .and_then(|all| all.get_key_value(name).or_else(|| all.iter().find(|(key, _)| is_it(key))));
        let (name, value) = found.map_or((name, &Value::Null), |(name, value)| (name, value));
        Self { value, path: if self.path.is_empty() { name.into() } else { format!("{}.{name}", self.path) } }
    }

    /// The elements of an array, or else the one value that is there.
    pub fn each(&self) -> Vec<Self> {
        let element = |(index, value)| Self { value, path: format!("{}[{index}]", self.path) };
        match self.value {
            Value::Array(items) => items.iter().enumerate().map(element).collect(),
            Value::Null => Vec::new(),
            _ => vec![self.clone()],
        }
    }

    fn has(&self, name: &str) -> bool {
        !self.get(name).value.is_null()
    }

    fn word(&self, name: &str) -> &'a str {
        word(self.get(name).value)
    }

    /// The first of these members that is a string with something in it.
    fn first(&self, names: &[&str]) -> &'a str {
        names.iter().map(|name| self.word(name)).find(|found| !found.is_empty()).unwrap_or_default()
    }
}

#[derive(Default)]
pub struct Reader {
    pub pieces: Vec<Piece>,
    /// Each call's id and name, and whether it has been answered.
    calls: Vec<(String, String, bool)>,
}

pub fn request(protocol: Protocol, body: &Value) -> Vec<Piece> {
    let (root, mut reader) = (Place::root(body), Reader::default());
    let (system, turns) = match protocol {
        Chat => ("", "messages"),
        Responses => ("instructions", "input"),
        Messages => ("system", "messages"),
        GenerateContent => ("systemInstruction", "contents"),
        Interactions => ("system_instruction", "input"),
    };
    reader.tools(&root.get("tools"));
    reader.tools(&root.get("functions"));
    root.get(system).each().iter().for_each(|one| reader.turn(protocol, one, Speaker::System));
    root.get(turns).each().iter().for_each(|turn| reader.turn(protocol, turn, Speaker::User));
    reader.pieces
}

impl Reader {
    fn add(&mut self, place: &Place<'_>, speaker: Speaker, said: Said) {
        if !matches!(&said, Said::Text(text) | Said::Thought(text) | Said::Refusal(text) if text.is_empty()) {
            self.pieces.push(Piece { path: place.path.clone(), speaker, said });
        }
    }

    fn tools(&mut self, tools: &Place<'_>) {
        for tool in tools.each() {
            self.tools(&tool.get("functionDeclarations"));
            self.tools(&tool.get("tools"));
            let body = ["function", "custom"].into_iter().find(|name| tool.has(name));
            let name = body.map_or(tool.word("name"), |body| tool.get(body).word("name"));
            if matches!(tool.word("type"), "" | "function" | "custom") && !name.is_empty() {
                self.add(&tool, Speaker::System, Said::Tool(name.into()));
            }
        }
    }

    fn call(&mut self, place: &Place<'_>, id: &str, name: &str, arguments: &Value) {
        let arguments = match arguments {
            _ if is_vacant(arguments) => json!({}),
            Value::String(text) => serde_json::from_str(text).unwrap_or_else(|_| arguments.clone()),
            _ => arguments.clone(),
        };
        self.calls.push((id.into(), name.into(), false));
        self.add(place, Speaker::Model, Said::Call { name: name.into(), arguments });
    }

    fn answer(&mut self, id: &str, name: &str) -> Speaker {
        let fits = |(own, called, answered): &(String, String, bool)| {
            !answered && if id.is_empty() || own.is_empty() { called == name } else { own == id }
        };
        Speaker::Tool(self.calls.iter().position(fits).inspect(|number| self.calls[*number].2 = true))
    }

    /// Reads a message, an item or a step. Without a role it is the `usual` speaker's.
    pub fn turn(&mut self, protocol: Protocol, turn: &Place<'_>, usual: Speaker) {
        let speaker = match turn.first(&["role", "type"]) {
            _ if usual == Speaker::System => usual,
            "system" | "developer" | "system_input" => Speaker::System,
            "assistant" | "model" | "model_output" => Speaker::Model,
            "tool" | "function" if protocol == Chat => {
                self.answer(turn.word("tool_call_id"), turn.word("name"))
            }
            _ => usual,
        };
        let is_message =
            matches!(turn.word("type"), "" | "message" | "user_input" | "model_output" | "system_input");
        if turn.value.is_string() || !is_message {
            return self.part(turn, speaker);
        }
        if protocol == GenerateContent {
            return turn.get("parts").each().iter().for_each(|part| self.gemini_part(part, speaker));
        }
        let thought = ["reasoning_content", "reasoning"].into_iter().find(|name| !turn.word(name).is_empty());
        thought
            .into_iter()
            .for_each(|name| self.add(&turn.get(name), speaker, Said::Thought(turn.word(name).into())));
        self.parts(&turn.get("content"), speaker);
        self.add(&turn.get("refusal"), speaker, Said::Refusal(turn.word("refusal").into()));
        self.parts(&turn.get("images"), speaker);
        let audio = turn.get("audio");
        self.add(&audio, speaker, Said::Text(audio.word("transcript").into()));
        self.media(&audio, speaker, audio.word("data"));
        self.citations(&turn.get("annotations"));
        for entry in turn.get("tool_calls").each().into_iter().chain(turn.get("function_call").each()) {
            let body = ["function", "custom"].into_iter().find(|name| entry.has(name));
            let body = body.map_or(entry.clone(), |name| entry.get(name));
            let arguments = body.get(if body.has("input") { "input" } else { "arguments" });
            self.call(&entry, entry.word("id"), body.word("name"), arguments.value);
        }
    }

    fn parts(&mut self, parts: &Place<'_>, speaker: Speaker) {
        parts.each().iter().for_each(|part| self.part(part, speaker));
    }

    /// The four protocols whose parts have a `type` do not disagree on what one means.
    fn part(&mut self, part: &Place<'_>, speaker: Speaker) {
        let texts =
            |name| list(part.get(name).value).iter().map(|one| word(&one["text"])).collect::<String>();
        match part.word("type") {
            _ if part.value.is_string() => self.add(part, speaker, Said::Text(word(part.value).into())),
            "text" | "input_text" | "output_text" => {
                self.add(part, speaker, Said::Text(part.word("text").into()));
                self.citations(&part.get("annotations"));
                self.citations(&part.get("citations"));
            }
            "refusal" => self.add(part, speaker, Said::Refusal(part.word("refusal").into())),
            "thinking" | "redacted_thinking" | "reasoning" | "thought" => {
                let text =
                    [texts("summary"), texts("content"), texts("thinking")].concat() + part.word("thinking");
                self.add(part, Speaker::Model, Said::Thought(text));
            }
            "tool_use" | "function_call" | "custom_tool_call" => {
                let arguments = part.get(if part.has("input") { "input" } else { "arguments" });
                self.call(part, part.first(&["call_id", "id"]), part.word("name"), arguments.value);
            }
            "tool_search_call" if part.word("execution") == "client" => {
                self.call(part, part.word("call_id"), "tool_search", part.get("arguments").value);
            }
            "tool_search_output" if part.word("execution") == "client" => self.tools(&part.get("tools")),
            "additional_tools" => self.tools(&part.get("tools")),
            "tool_result" | "function_call_output" | "custom_tool_call_output" | "function_result" => {
                let tool = self.answer(part.first(&["tool_use_id", "call_id"]), part.word("name"));
                for content in ["content", "output", "result"].map(|name| part.get(name)) {
                    match content.value {
                        Value::Object(_) => self.add(&content, tool, Said::Data(content.value.clone())),
                        _ => self.parts(&content, tool),
                    }
                }
            }
            "tool_reference" => self.add(part, Speaker::System, Said::Tool(part.word("tool_name").into())),
            "document" if part.get("source").word("type") == "text" => {
                self.add(part, speaker, Said::Text(part.get("source").word("data").into()));
            }
            tag => {
                let holder =
                    ["source", tag].map(|name| part.get(name)).into_iter().find(|one| one.value.is_object());
                let is_media =
                    ["image", "audio", "video", "file", "document"].iter().any(|kind| tag.contains(kind));
                let names = [
                    "file_id",
                    "data",
                    "file_data",
                    "url",
                    "uri",
                    "image_url",
                    "audio_url",
                    "file_url",
                    "result",
                    tag,
                ];
                match holder.unwrap_or(part.clone()).first(&names) {
                    source if is_media && !source.is_empty() => self.media(part, speaker, source),
                    _ => self.add(part, speaker, Said::Other(tag.into())),
                }
            }
        }
    }

    fn media(&mut self, place: &Place<'_>, speaker: Speaker, source: &str) {
        let data = source
            .strip_prefix("data:")
            .and_then(|rest| rest.split_once(','))
            .map_or(source, |(_, data)| data);
        if !data.is_empty() {
            self.add(
                place,
                speaker,
                Said::Media(data.trim_end_matches('=').replace('-', "+").replace('_', "/")),
            );
        }
    }

    pub fn citations(&mut self, citations: &Place<'_>) {
        for citation in citations.each() {
            let inner = ["url_citation", "web", "retrievedContext", "maps"]
                .into_iter()
                .find(|name| citation.has(name));
            let source = inner.map_or(citation.clone(), |name| citation.get(name));
            let address = source.value.as_str().unwrap_or(source.first(&["url", "uri"]));
            self.add(&citation, Speaker::Model, Said::Citation(address.into()));
        }
    }

    fn gemini_part(&mut self, part: &Place<'_>, speaker: Speaker) {
        let (call, result) = (part.get("functionCall"), part.get("functionResponse"));
        let file = part.get(if part.has("inlineData") { "inlineData" } else { "fileData" });
        if call.value.is_object() {
            self.call(part, call.word("id"), call.word("name"), call.get("args").value);
        } else if result.value.is_object() {
            let tool = self.answer(result.word("id"), result.word("name"));
            self.add(part, tool, Said::Data(result.get("response").value.clone()));
            result.get("parts").each().iter().for_each(|inner| self.gemini_part(inner, tool));
        } else if file.value.is_object() {
            self.media(part, speaker, file.first(&["data", "fileUri"]));
        } else if part.get("thought").value == true {
            self.add(part, speaker, Said::Thought(part.word("text").into()));
        } else if part.has("text") {
            self.add(part, speaker, Said::Text(part.word("text").into()));
        } else if let Some(name) =
            part.value.as_object().and_then(|all| all.keys().find(|key| !key.starts_with("thought")))
        {
            self.add(part, speaker, Said::Other(name.clone()));
        }
    }
}
