//! What was found in a file, and the ways to show it.

use std::ops::Range;
use std::path::PathBuf;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use serde::Serialize;

/// What a finding is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Subject {
    /// A call site. Each has exactly one such finding.
    Call,
    /// A call's parameters, or one of them.
    Request,
    Model,
    Tool,
    Message,
    Reply,
    Stream,
    Import,
    Client,
    Assistants,
    Syntax,
}

impl Subject {
    pub(crate) fn title(self) -> &'static str {
        match self {
            Self::Call => "a call of Messages",
            Self::Request => "the parameters of a call",
            Self::Model => "the model",
            Self::Tool => "a tool definition",
            Self::Message => "a message, block or tool result",
            Self::Reply => "a read of the reply",
            Self::Stream => "a read of the stream",
            Self::Import => "a name from the SDK",
            Self::Client => "the client",
            Self::Assistants => "the Assistants API",
            Self::Syntax => "a syntax error",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Rewritten,
    /// Someone has to port or check it.
    Manual,
}

/// A way in which rewritten code behaves differently.
#[derive(Clone, Debug, Serialize)]
pub struct Advice {
    pub code: String,
    /// The place within the rewritten value, as Messages names it.
    pub path: String,
    pub message: String,
    /// What to do about it.
    pub advice: Option<String>,
}

impl Advice {
    pub(crate) fn new(code: &str, message: &str) -> Self {
        Self { code: code.into(), path: String::new(), message: message.into(), advice: None }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    /// Lines and columns count from 1.
    pub line: usize,
    pub column: usize,
    pub end_line: usize,
    pub subject: Subject,
    pub status: Status,
    pub message: String,
    pub snippet: String,
    pub rewrite: Option<String>,
    pub traps: Vec<Advice>,
    #[serde(skip)]
    pub(crate) range: Range<usize>,
}

/// A file with findings.
#[derive(Clone, Debug, Serialize)]
pub struct Ported {
    pub path: PathBuf,
    pub findings: Vec<Finding>,
    #[serde(skip)]
    pub(crate) original: String,
    #[serde(skip)]
    pub(crate) patched: String,
}

impl Ported {
    fn name(&self) -> String {
        let path = self.path.strip_prefix(".").unwrap_or(&self.path);
        path.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/")
    }

    /// A unified diff with the rewrites, and with a comment above whatever is left to do.
    pub fn diff(&self) -> String {
        // `patch` takes a name with spaces to end at a tab.
        let name = self.name() + if self.name().contains(' ') { "\t" } else { "" };
        let diff = similar::TextDiff::from_lines(&self.original, &self.patched);
        diff.unified_diff().header(&format!("a/{name}"), &format!("b/{name}")).to_string()
    }

    /// A finding as a compiler would show it.
    pub fn render(&self, finding: &Finding, colour: bool) -> String {
        let level = match finding.status {
            Status::Rewritten => Level::NOTE.with_name("rewritten"),
            Status::Manual => Level::WARNING.with_name("manual"),
        };
        let (text, range) = (&self.original, &finding.range);
        let start = text[..range.start].rfind('\n').map_or(0, |at| at + 1);
        let end = text[range.end..].find('\n').map_or(text.len(), |at| range.end + at);
        let span = AnnotationKind::Primary.span(range.start - start..range.end - start);
        let snippet =
            Snippet::source(&text[start..end]).line_start(finding.line).path(self.name()).annotation(span);
        let mut group = level.primary_title(&finding.message).element(snippet);
        for trap in &finding.traps {
            let place = if trap.path.is_empty() { String::new() } else { format!(" at {}", trap.path) };
            let advice = trap.advice.as_ref().map(|advice| format!("\n{advice}")).unwrap_or_default();
            let text = format!("{}{place}: {}{advice}", trap.code, trap.message);
            group = group.element(Level::NOTE.with_name("trap").message(text));
        }
        if let Some(rewrite) = &finding.rewrite {
            group = group.element(Level::HELP.with_name("becomes").message(rewrite.replace('\r', "")));
        }
        if colour { Renderer::styled() } else { Renderer::plain() }.render(&[group])
    }
}
