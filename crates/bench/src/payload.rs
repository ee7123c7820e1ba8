//! Seeded conversations and replies, in no protocol's shape.
//!
//! Every long string holds a mark, into which each request writes its own serial number. So no string
//! repeats between requests, and the mock can tell that all of them arrived.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use fastrand::Rng;
use serde_json::{Map, Value, json};

/// With its serial number, a mark is also valid base64.
pub const MARK: &str = "zQx7Kp";
pub const SERIAL_DIGITS: usize = 10;

const WORDS: &str = "the of and to in is that for it with as on be this are from or by not when which each request \
    function returns value error file test module buffer should before after because change between without first \
    check result server client configuration connection timeout parser index cache naïve größer 日本語 данные — ✓ 🙂";
const NAMES: &str = "path query limit offset pattern content recursive timeout branch format encoding target";
const VERBS: &str = "read write search list run fetch";
const PNG_HEAD: &[u8] = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\x04\0\0\0\x04\0\x08\x02\0\0\0";

pub struct Conversation {
    pub system: String,
    pub tools: Vec<Tool>,
    pub question: String,
    /// A PNG in base64, shown with the question.
    pub image: Option<String>,
    pub rounds: Vec<Round>,
}

pub struct Tool {
    pub name: String,
    pub description: String,
    pub schema: Value,
}

/// The model says something and calls a tool, and the tool answers.
pub struct Round {
    pub remark: String,
    pub id: String,
    pub tool: String,
    pub arguments: Value,
    pub result: String,
}

pub struct Writer {
    random: Rng,
    words: Vec<&'static str>,
    names: Vec<&'static str>,
    /// What has been written so far.
    pub content: Content,
}

/// What must reach the upstream, whatever the protocol.
#[derive(Clone, Copy, Default)]
pub struct Content {
    pub marks: usize,
    pub bytes: usize,
}

impl Writer {
    pub fn new(seed: u64) -> Self {
        let (words, names) = (WORDS.split(' ').collect(), NAMES.split(' ').collect());
        Self { random: Rng::with_seed(seed), words, names, content: Content::default() }
    }

    /// About 1 KB.
    pub fn question(&mut self, scale: usize) -> Conversation {
        let (system, question) = (self.prose(250), self.prose(600 * scale));
        Conversation { system, question, tools: Vec::new(), image: None, rounds: Vec::new() }
    }

    /// About 400 KB: a coding agent with 30 tools, 60 rounds in.
    pub fn agent(&mut self, scale: usize) -> Conversation {
        let verbs = VERBS.split(' ').cycle();
        let tools: Vec<_> =
            (0..30).zip(verbs).map(|(index, verb)| self.tool(format!("{verb}_{index}"))).collect();
        let rounds = tools.iter().cycle().step_by(7).take(60 * scale).map(|tool| self.round(tool)).collect();
        Conversation { system: self.prose(12_000), question: self.prose(600), tools, image: None, rounds }
    }

    /// 5 MB of base64.
    pub fn picture(&mut self, scale: usize) -> Conversation {
        let mut png = vec![0; 3_750_000 * scale];
        self.random.fill(&mut png);
        png[..PNG_HEAD.len()].copy_from_slice(PNG_HEAD);
        let mut image = BASE64_STANDARD.encode(png);
        let mark = self.mark(image.len());
        image.replace_range(64..64 + mark.len(), &mark);
        Conversation { image: Some(image), ..self.question(1) }
    }

    /// The deltas of a reply.
    pub fn reply(&mut self, deltas: usize, words_per_delta: usize) -> Vec<String> {
        (0..deltas).map(|_| (0..words_per_delta).flat_map(|_| self.spaced_word()).collect()).collect()
    }

    fn tool(&mut self, name: String) -> Tool {
        let mut properties = Map::new();
        for (index, name) in self.names.clone().into_iter().take(self.random.usize(3..9)).enumerate() {
            let mut property = match index % 6 {
                2 => json!({"type": "integer", "minimum": 1, "maximum": 2000}),
                3 => json!({"type": "string", "enum": ["start", "cursor", "end"]}),
                4 => json!({"type": "array", "items": {"type": "string"}}),
                5 => {
                    json!({"type": "object", "properties": {"old": {"type": "string"}, "all": {"type": "boolean"}}})
                }
                _ => json!({"type": "string"}),
            };
            property["description"] = (0..12).flat_map(|_| self.spaced_word()).collect::<String>().into();
            properties.insert(name.to_owned(), property);
        }
        let schema = json!({"type": "object", "properties": properties, "required": ["path"], "additionalProperties": false});
        Tool { name, description: self.prose(500), schema }
    }

    fn round(&mut self, tool: &Tool) -> Round {
        let id: String = (0..24).map(|_| self.random.alphanumeric()).collect();
        let path = format!("src/{}/{}.rs", self.name(), self.name());
        let length = self.random.usize(1000..8400);
        Round {
            remark: self.prose(160),
            id: format!("call_{id}"),
            tool: tool.name.clone(),
            arguments: json!({"path": path, "query": self.code(120), "limit": self.random.u32(1..2000)}),
            result: self.code(length),
        }
    }

    fn prose(&mut self, length: usize) -> String {
        self.marked(length, |writer, text| text.extend(writer.spaced_word()))
    }

    /// Source lines, dense with characters that JSON escapes.
    fn code(&mut self, length: usize) -> String {
        self.marked(length, |writer, text| {
            let (a, b, word, number) =
                (writer.name(), writer.name(), writer.word(), writer.random.u32(..900));
            text.push_str(&match writer.random.u8(..4) {
                0 => format!("\n{number}\t    let {a} = self.{b}.get(\"{word}\").map(|{b}| {b}.len())?;"),
                1 => format!("\n{number}\t    // {word} {} {a} {} {b}", writer.word(), writer.word()),
                2 => format!(
                    "\n{number}\t    if {a}.is_empty() {{ return write!(out, \"{word}: {{{b}}}\\n\"); }}"
                ),
                _ => format!("\n{number}\tpub fn {a}_{b}(&mut self, {b}: &[u8]) -> Result<usize, Error> {{"),
            });
        })
    }

    fn marked(&mut self, length: usize, extend: impl Fn(&mut Self, &mut String)) -> String {
        let mut text = self.mark(length);
        while text.len() < length {
            extend(self, &mut text);
        }
        text
    }

    fn mark(&mut self, bytes: usize) -> String {
        self.content = Content { marks: self.content.marks + 1, bytes: self.content.bytes + bytes };
        format!("{MARK}{:0SERIAL_DIGITS$}", 0)
    }

    fn spaced_word(&mut self) -> [&'static str; 2] {
        let space = match self.random.u8(..40) {
            0 => ".\n\n",
            1 => " \"",
            2..5 => ", ",
            _ => " ",
        };
        [space, self.word()]
    }

    fn word(&mut self) -> &'static str {
        // The lesser of two draws makes the early, plain words the common ones.
        self.words[self.random.usize(..self.words.len()).min(self.random.usize(..self.words.len()))]
    }

    fn name(&mut self) -> &'static str {
        self.names[self.random.usize(..self.names.len())]
    }
}
