//! Reads a literal into JSON, with placeholders for the user's expressions, and prints JSON back with them.

use std::collections::HashMap;

use interlingua_core::json::{self, Document};
use serde_json::{Map, Value, json};
use tree_sitter::Node;

use crate::code::{Code, Printer, quoted};
use crate::file::{Doubt, File, Outcome};
use crate::syntax::{Form, bare, parts};

/// How every placeholder starts. It is a valid id, tool name and piece of base64.
const MARK: &str = "Zq9hole";

const DEEPEST: usize = 48;

/// Members whose value decides the shape of the translation, so that it has to be known.
const DECISIVE: &[&str] = &[
    "type",
    "role",
    "effort",
    "ttl",
    "display",
    "budget_tokens",
    "service_tier",
    "media_type",
    "stream",
    "strict",
    "is_error",
    "defer_loading",
    "disable_parallel_tool_use",
];

/// Members that hold text in every protocol.
const TEXTS: &[&str] =
    &["text", "name", "description", "id", "tool_use_id", "data", "url", "title", "user_id"];

pub(crate) struct Sketch<'f, 't> {
    file: &'f File<'t>,
    /// The code for JSON that comes out of translation as it went in.
    kept: HashMap<String, Code>,
    /// The expression behind each placeholder.
    holes: Vec<(String, Node<'t>)>,
    /// What the rewrite assumes, and the user has to check.
    pub doubts: Vec<Doubt<'t>>,
}

impl<'f, 't> Sketch<'f, 't> {
    pub fn new(file: &'f File<'t>) -> Self {
        Self { file, kept: HashMap::new(), holes: Vec::new(), doubts: Vec::new() }
    }

    /// A string that stands for `node`.
    pub fn hole(&mut self, node: Node<'t>) -> String {
        let mark = format!("{MARK}{:05}", self.holes.len());
        self.holes.push((mark.clone(), node));
        self.keep(&mark.as_str().into(), node.into());
        mark
    }

    /// Prints `code` wherever `value` comes out.
    pub fn keep(&mut self, value: &Value, code: Code) {
        self.kept.entry(value.to_string()).or_insert(code);
    }

    /// A value that prints as `code`.
    pub fn standing_for(&mut self, code: Code) -> Value {
        let value = json!({ MARK: self.kept.len() });
        self.keep(&value, code);
        value
    }

    /// A schema that stands for one that is made at run time.
    pub fn unknown_schema(&mut self, node: Node<'t>) -> Value {
        let title = self.hole(node);
        json!({"type": "object", "description": title, "properties": {}, "required": [], "additionalProperties": false})
    }

    /// Reads the value of the member `key`.
    pub fn read(&mut self, key: &str, node: Node<'t>) -> Outcome<'t, Value> {
        self.read_within(key, node, 0)
    }

    fn read_within(&mut self, key: &str, node: Node<'t>, depth: usize) -> Outcome<'t, Value> {
        let (source, language) = (self.file.source, self.file.source.language);
        if depth > DEEPEST {
            return Err(Doubt::new(node, "this is nested too deeply to read"));
        }
        if matches!(key, "input_schema" | "schema") {
            let Some(schema) = self.plain(node, depth) else { return Ok(self.unknown_schema(node)) };
            self.keep(&schema, node.into());
            return Ok(schema);
        }
        if key == "input" {
            let arguments = json!({ self.hole(node): 0 });
            let serialised = Code::fill(language.pick("json.dumps($)", "JSON.stringify($)"), node);
            self.keep(&arguments.to_string().into(), serialised);
            return Ok(arguments);
        }
        Ok(match source.form(node) {
            Form::Literal(value) if !source.of(node).contains(MARK) => value,
            Form::List(items) => {
                let items = items.into_iter().map(|item| self.read_within("", item, depth + 1));
                Value::Array(items.collect::<Result<_, _>>()?)
            }
            Form::Object => {
                let mut members = Map::new();
                for part in parts(bare(node)) {
                    let (name, value) = source.entry(part).ok_or_else(|| Doubt::unseen(part))?;
                    let value = self.read_within(&name, value, depth + 1)?;
                    members.insert(name, value);
                }
                let is_strict = members.get("strict") == Some(&true.into()) || members.contains_key("schema");
                let schema = members.get("schema").or(members.get("input_schema"));
                if is_strict && schema.is_some_and(|schema| schema.to_string().contains(MARK)) {
                    let message = "this schema is made at run time: check that every object in it requires all \
                                   its properties and sets `additionalProperties` to false";
                    self.doubts.push(Doubt::new(node, message));
                }
                Value::Object(members)
            }
            _ if TEXTS.contains(&key) => self.hole(node).into(),
            _ if matches!(key, "content" | "system") => {
                if !self.file.is_text(node, 0) {
                    let message =
                        "this is taken for a string; if it can be a list of blocks, port those by hand";
                    self.doubts.push(Doubt::new(node, message));
                }
                self.hole(node).into()
            }
            Form::Text => self.hole(node).into(),
            // Numbers that no model's limits change, and that are unlikely to be written in the same call.
            _ if let Some(number) = match key {
                "max_tokens" => Some(json!(4093)),
                "temperature" => Some(json!(0.4093)),
                "top_p" => Some(json!(0.9409)),
                "top_k" => Some(json!(409)),
                _ => None,
            } =>
            {
                self.holes.push((number.to_string(), node));
                self.keep(&number, node.into());
                number
            }
            _ => self.plain(node, depth).ok_or_else(|| match DECISIVE.contains(&key) {
                true => Doubt::new(
                    node,
                    format!("the translation depends on `{key}`, which is only known at run time"),
                ),
                false => Doubt::unseen(node),
            })?,
        })
    }

    /// The value of an expression that is made of literals and constants alone.
    fn plain(&self, node: Node<'t>, depth: usize) -> Option<Value> {
        let source = self.file.source;
        let inner = |node| self.plain(node, depth + 1);
        match source.form(node) {
            _ if depth > DEEPEST => None,
            Form::Literal(value) => Some(value),
            Form::List(items) => items.into_iter().map(inner).collect(),
            Form::Object => {
                let member = |part| source.entry(part).and_then(|(name, value)| Some((name, inner(value)?)));
                parts(bare(node)).into_iter().map(member).collect::<Option<_>>().map(Value::Object)
            }
            _ => inner(self.file.names.constant(node)?),
        }
    }

    /// The first of the user's expressions that `translated` has no place for.
    pub fn lost(&self, translated: &Value) -> Option<Node<'t>> {
        let text = translated.to_string();
        self.holes.iter().find(|(mark, _)| !text.contains(mark)).map(|(_, node)| *node)
    }

    pub fn print(&self, value: &Value) -> Code {
        let known = |node: json::Node<'_>| self.known(node);
        let printer = Printer { language: self.file.source.language, known: &known };
        match Document::parse(value.to_string().into()) {
            Ok(document) => printer.value(document.root()),
            Err(_) => Code::Text(value.to_string()),
        }
    }

    fn known(&self, node: json::Node<'_>) -> Option<Code> {
        if let Some(code) = self.kept.get(str::from_utf8(node.bytes()).ok()?) {
            return Some(code.clone());
        }
        let hole = |text: &str| self.holes.iter().find(|(mark, _)| text.starts_with(mark.as_str()));
        if node.get("properties").is_some() {
            return hole(&node.get("description")?.str().ok()?).map(|(_, schema)| (*schema).into());
        }
        // The codec put the user's text inside its own.
        let text = node.str().ok().filter(|text| text.contains(MARK))?;
        let (mut rest, mut terms) = (&*text, Vec::new());
        while let Some(start) = rest.find(MARK) {
            let (mark, expression) = hole(&rest[start..])?;
            terms.extend((start > 0).then(|| Code::Text(quoted(&rest[..start]))));
            terms.push(self.file.operand(*expression));
            rest = &rest[start + mark.len()..];
        }
        terms.extend((!rest.is_empty()).then(|| Code::Text(quoted(rest))));
        Some(Code::Joined(terms.into_iter().flat_map(|term| [" + ".into(), term]).skip(1).collect()))
    }
}
