//! Seeded conversations and replies, in no protocol's shape.
//!
//! Every long string holds a mark, into which each request writes its own serial number. So no string
//! repeats between requests, and the mock can tell that all of them arrived.

use std::collections::HashSet;

use anyhow::{Context, Result, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use fastrand::Rng;
use memchr::memmem;
use serde_json::{Map, Value, json};

/// With its serial number, a mark is also valid base64.
pub const MARK: &str = "zQx7Kp";
pub const SERIAL_DIGITS: usize = 10;
pub const SIGNATURE_MARK: &str = "Eq4CsGn9Xw";
/// The tool that the mock calls, which is the first of every list.
pub const TOOL: &str = "read_0";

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

impl Conversation {
    /// Writes a serial number into the newest string: the last result, or else the question.
    pub fn stamp(&mut self, serial: u64) {
        let newest = self.rounds.last_mut().map_or(&mut self.question, |round| &mut round.result);
        newest.replace_range(..MARK.len() + SERIAL_DIGITS, &mark(serial));
    }
}

pub fn mark(serial: u64) -> String {
    format!("{MARK}{serial:0SERIAL_DIGITS$}")
}

/// The reasoning signature of a reply: 800 characters of base64, which its serial number decides.
pub fn signature(serial: u64) -> String {
    let mut random = Rng::with_seed(serial);
    let mut signature = format!("{SIGNATURE_MARK}{serial:0SERIAL_DIGITS$}");
    signature.extend((signature.len()..800).map(|_| random.alphanumeric()));
    signature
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
    pub signatures: usize,
}

impl Content {
    /// The newest serial number in a request, provided that no part of the conversation is missing.
    pub fn check(self, body: &[u8]) -> Result<u64> {
        let marks: Vec<_> = numbered(body, MARK).map(|(_, serial)| serial).collect();
        ensure!(
            marks.len() >= self.marks,
            "only {} of the request's {} strings arrived",
            marks.len(),
            self.marks
        );
        ensure!(
            body.len() >= self.bytes,
            "only {} of the request's {} bytes arrived",
            body.len(),
            self.bytes
        );
        if self.signatures > 0 {
            let intact = numbered(body, SIGNATURE_MARK)
                .filter(|&(start, serial)| body[start..].starts_with(signature(serial).as_bytes()));
            let returned = intact.map(|(_, serial)| serial).collect::<HashSet<_>>().len();
            ensure!(
                returned >= self.signatures,
                "only {returned} of {} signatures came back",
                self.signatures
            );
        }
        marks.into_iter().max().context("the request has no mark")
    }
}

/// The places of a mark, each with the serial number that follows it.
fn numbered(body: &[u8], mark: &'static str) -> impl Iterator<Item = (usize, u64)> {
    memmem::find_iter(body, mark).filter_map(move |start| {
        let digits = body[start + mark.len()..].get(..SERIAL_DIGITS)?;
        Some((start, str::from_utf8(digits).ok()?.parse().ok()?))
    })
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
        let tools = self.tools(30);
        let rounds = tools.iter().cycle().step_by(7).take(60 * scale).map(|tool| self.round(tool)).collect();
        Conversation { system: self.prose(12_000), question: self.prose(600), tools, image: None, rounds }
    }

    /// About 400 KB: 100 rounds whose calls are yet to be made by the mock.
    pub fn session(&mut self, scale: usize) -> Conversation {
        let round = |_| {
            let length = self.random.usize(500..5500);
            let (id, arguments) =
                (format!("call_{:024x}", self.random.u64(..)), json!({"path": self.reply(40, 1).concat()}));
            Round { remark: String::new(), id, tool: TOOL.into(), arguments, result: self.code(length) }
        };
        let rounds = (0..100 * scale).map(round).collect();
        Conversation {
            system: self.prose(12_000),
            question: self.prose(600),
            tools: self.tools(30),
            image: None,
            rounds,
        }
    }

    /// A question, with one tool.
    pub fn errand(&mut self, scale: usize) -> Conversation {
        Conversation { tools: self.tools(1), ..self.question(scale) }
    }

    /// About 350 KB: 200 tools whose schemas are unions of references, which no vendor takes as they are.
    pub fn toolbox(&mut self, scale: usize) -> Conversation {
        let mut tools = self.tools(200 * scale);
        for tool in &mut tools {
            let range = json!({
                "type": "object", "title": "Range", "required": ["from"],
                "properties": {
                    "from": {"type": "integer", "exclusiveMinimum": self.random.u32(..900)},
                    "until": {"anyOf": [{"type": "string", "format": "date-time"}, {"type": "null"}], "default": null},
                    "kind": {"const": self.name()},
                },
            });
            tool.schema = json!({
                "$schema": "https://json-schema.org/draft/2020-12/schema",
                "$defs": {"Place": tool.schema, "Range": range},
                "oneOf": [{"$ref": "#/$defs/Place"}, {"$ref": "#/$defs/Range"}],
            });
        }
        Conversation { tools, ..self.question(1) }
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

    fn tools(&mut self, count: usize) -> Vec<Tool> {
        let verbs = VERBS.split(' ').cycle();
        (0..count).zip(verbs).map(|(index, verb)| self.tool(format!("{verb}_{index}"))).collect()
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
        self.content.marks += 1;
        self.content.bytes += bytes;
        mark(0)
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
