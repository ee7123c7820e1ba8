//! A request as a program for its vendor's official SDK, or as a `curl` command.

use interlingua_core::Protocol;
use interlingua_core::json::{Document, Node};

use crate::Language;
use crate::code::{Code, Layout, Printer, is_identifier, quoted};

/// Members that an API takes and its Python SDK has no keyword for.
const NO_KEYWORD: &[(Protocol, &str)] =
    &[(Protocol::Messages, "temperature"), (Protocol::Messages, "top_p"), (Protocol::Messages, "top_k")];

/// A request that is ready to send.
#[derive(Clone, Copy, Debug)]
pub struct Call<'a> {
    pub protocol: Protocol,
    pub model: &'a str,
    pub stream: bool,
    pub body: &'a Document,
}

/// The SDK's object whose methods make requests of `protocol`.
pub(crate) fn resource(protocol: Protocol) -> &'static str {
    match protocol {
        Protocol::Chat => "chat.completions",
        Protocol::Responses => "responses",
        Protocol::Messages => "messages",
        Protocol::GenerateContent => "models",
        Protocol::Interactions => "interactions",
    }
}

impl Call<'_> {
    /// A whole program that makes the call and prints the reply.
    pub fn program(&self, language: Language) -> String {
        let (import, client) = match (self.protocol.vendor(), language) {
            ("openai", Language::Python) => ("from openai import OpenAI", "OpenAI()"),
            ("openai", _) => ("import OpenAI from \"openai\";", "OpenAI()"),
            // Without a timeout, the SDK refuses an unstreamed request with a high output limit.
            ("anthropic", Language::Python) => ("from anthropic import Anthropic", "Anthropic(timeout=3600)"),
            ("anthropic", _) => {
                ("import Anthropic from \"@anthropic-ai/sdk\";", "Anthropic({ timeout: 3_600_000 })")
            }
            (_, Language::Python) => ("from google import genai", "genai.Client()"),
            _ => ("import { GoogleGenAI } from \"@google/genai\";", "GoogleGenAI({})"),
        };
        let method = match (self.protocol, self.stream) {
            (Protocol::GenerateContent, false) => language.pick("generate_content", "generateContent"),
            (Protocol::GenerateContent, true) => {
                language.pick("generate_content_stream", "generateContentStream")
            }
            _ => "create",
        };
        let callee = format!("client.{}.{method}", resource(self.protocol));
        let (name, use_of_it) = match (self.stream, language) {
            (false, Language::Python) => ("response", "print(response)"),
            (false, _) => ("response", "console.dir(response, { depth: null });"),
            (true, Language::Python) => ("stream", "for event in stream:\n    print(event)"),
            (true, _) => ("stream", "for await (const event of stream) console.dir(event, { depth: null });"),
        };
        let template = match language {
            Language::Python => format!("{import}\n\nclient = {client}\n{name} = {callee}$\n{use_of_it}\n"),
            Language::TypeScript => format!(
                "{import}\n\nconst client = new {client};\nconst {name} = await {callee}($);\n{use_of_it}\n"
            ),
        };
        let printer = Printer { language, known: &|_| None };
        let parameters = printer.parameters(self.parameters(&printer));
        Layout::new(language, "", Vec::new()).text(&Code::fill(&template, parameters))
    }

    fn parameters(&self, printer: &Printer<'_>) -> Vec<(String, Code)> {
        let body = self.body.root();
        let members = printer.members(body).into_iter();
        if self.protocol == Protocol::GenerateContent {
            // The SDK takes the settings and all else but the conversation in one `config`.
            let is_settings = |name: &str| matches!(name, "generationConfig" | "generation_config");
            let (mut own, mut config): (Vec<_>, Vec<_>) = members
                .filter(|(name, _)| !is_settings(name) && name != "model")
                .partition(|(name, _)| name == "contents");
            let settings = body.children().filter(|member| is_settings(&member.name()));
            config.extend(settings.flat_map(|settings: Node<'_>| printer.members(settings)));
            own.insert(0, ("model".into(), Code::Text(quoted(self.model))));
            own.push(("config".into(), printer.object(config)));
            return own;
        }
        let (mut own, extra): (Vec<_>, Vec<_>) = members.partition(|(name, _)| {
            printer.language == Language::TypeScript
                || is_identifier(name) && !NO_KEYWORD.contains(&(self.protocol, name))
        });
        if !extra.is_empty() {
            own.push(("extra_body".into(), printer.object(extra)));
        }
        own
    }

    /// A shell command. It reads the key and the base URL from the variables that the SDK reads.
    pub fn curl(&self) -> String {
        let (base, headers): (_, &[_]) = match self.protocol.vendor() {
            "openai" => {
                ("OPENAI_BASE_URL:-https://api.openai.com/v1", &["authorization: Bearer $OPENAI_API_KEY"])
            }
            "anthropic" => (
                "ANTHROPIC_BASE_URL:-https://api.anthropic.com",
                &["x-api-key: $ANTHROPIC_API_KEY", "anthropic-version: 2023-06-01"],
            ),
            _ => (
                "GOOGLE_GEMINI_BASE_URL:-https://generativelanguage.googleapis.com",
                &["x-goog-api-key: $GEMINI_API_KEY"],
            ),
        };
        let path = match self.protocol {
            Protocol::Chat => "/chat/completions".into(),
            Protocol::Responses => "/responses".into(),
            Protocol::Messages => "/v1/messages".into(),
            Protocol::Interactions => "/v1beta/interactions".into(),
            Protocol::GenerateContent => {
                let method = if self.stream { "streamGenerateContent?alt=sse" } else { "generateContent" };
                let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-._".contains(&byte);
                let encoded =
                    |byte| if is_plain(byte) { char::from(byte).into() } else { format!("%{byte:02X}") };
                format!("/v1beta/models/{}:{method}", self.model.bytes().map(encoded).collect::<String>())
            }
        };
        let headers = headers.iter().chain(&["content-type: application/json"]);
        let headers: String = headers.map(|header| format!("  -H \"{header}\" \\\n")).collect();
        // The shell expands nothing in a quoted here-document, and no line of JSON can be its end.
        let body = String::from_utf8_lossy(self.body.root().bytes());
        format!(
            "curl -sSN --fail-with-body \"${{{base}}}{path}\" \\\n{headers}  --data-binary @- <<'JSON'\n{body}\nJSON\n"
        )
    }
}
