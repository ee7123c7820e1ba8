//! Moves Python and TypeScript code from Anthropic's SDK to OpenAI's, and prints requests as SDK calls.
//!
//! A call's literal structure is read into JSON, with placeholders for the user's expressions. The codecs translate
//! that, and it is printed back with the expressions in place. No source is run, and no file is written.

mod calls;
mod code;
mod counterparts;
mod emit;
mod file;
mod imports;
mod kinds;
mod leftovers;
mod lists;
mod names;
mod replies;
mod report;
mod sketch;
mod streams;
mod syntax;
mod wire;

use std::path::Path;
use std::sync::mpsc;

use ignore::{WalkBuilder, WalkState};
use interlingua_core::Protocol;
use interlingua_core::registry::Registry;
use serde::Serialize;

use crate::counterparts::Counterparts;
pub use crate::emit::Call;
pub use crate::report::{Advice, Finding, Ported, Status, Subject};

/// The largest file that is parsed. Longer ones are bundles or data.
const MOST_BYTES: usize = 1 << 20;

/// Words that are worth parsing a file for, besides the names of the SDK's methods.
const SIGNS: &[&str] = &[
    "import anthropic",
    "from anthropic",
    ", anthropic",
    "@anthropic-ai/",
    "tool_use_id",
    ".assistants",
    ".threads",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    Python,
    TypeScript,
}

impl Language {
    fn pick<T>(self, python: T, typescript: T) -> T {
        if self == Self::Python { python } else { typescript }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Grammar {
    Python,
    TypeScript,
    Tsx,
    JavaScript,
}

impl Grammar {
    fn of(path: &Path) -> Option<Self> {
        match path.extension()?.to_ascii_lowercase().to_str()? {
            "py" => Some(Self::Python),
            "ts" | "mts" | "cts" => Some(Self::TypeScript),
            "tsx" => Some(Self::Tsx),
            "js" | "mjs" | "cjs" | "jsx" => Some(Self::JavaScript),
            _ => None,
        }
    }
}

/// Where code is moved to.
#[derive(Clone, Copy)]
pub struct Options<'a> {
    /// Responses or Chat Completions.
    pub to: Protocol,
    pub model: &'a str,
    pub registry: &'a Registry,
    /// The time whose prices the traps go by.
    pub time: jiff::Timestamp,
}

/// The outcome for a file or folder.
#[derive(Debug, Default, Serialize)]
pub struct Report {
    /// How many source files were read.
    pub read: usize,
    /// Those with findings, by path.
    pub files: Vec<Ported>,
    /// Each file that could not be read or ported, with the reason.
    pub errors: Vec<String>,
}

fn names_the_vendor(text: &str) -> bool {
    ["anthropic", "Anthropic", "claude", "Claude"].iter().any(|name| text.contains(name))
}

/// A quick look that spares most files the parser.
fn may_have_findings(text: &str) -> bool {
    let names_method = |after: &str| {
        let member = after.trim_start().trim_start_matches(['?', '!']).strip_prefix('.').map(str::trim_start);
        member.is_some_and(|member| calls::methods().any(|method| member.starts_with(method)))
    };
    SIGNS.iter().any(|sign| text.contains(sign))
        || text.contains("input_schema") && names_the_vendor(text)
        || text.contains("messages") && text.split("messages").skip(1).any(names_method)
}

/// Ports the sources at `path`, other than those that are hidden, ignored or installed.
pub fn port(path: &Path, options: &Options<'_>) -> Report {
    let counterparts = Counterparts::new(options.to);
    let (sender, outcomes) = mpsc::channel();
    let is_installed = |entry: &ignore::DirEntry| {
        entry.depth() > 0 && matches!(entry.file_name().to_str(), Some("node_modules" | "site-packages"))
    };
    let walk = WalkBuilder::new(path)
        .require_git(false)
        .filter_entry(move |entry| !is_installed(entry))
        .build_parallel();
    walk.run(|| {
        let (sender, counterparts) = (sender.clone(), &counterparts);
        Box::new(move |entry| {
            let outcome = match entry {
                Err(error) => Err(error.to_string()),
                Ok(entry) if entry.file_type().is_none_or(|kind| !kind.is_file()) => {
                    return WalkState::Continue;
                }
                Ok(entry) => match Grammar::of(entry.path()) {
                    Some(grammar) => port_file(entry.path(), grammar, options, counterparts),
                    None if entry.depth() == 0 => {
                        Err("its name is not that of a Python, TypeScript or JavaScript file".into())
                    }
                    None => return WalkState::Continue,
                }
                .map_err(|reason| format!("{}: {reason}", entry.path().display())),
            };
            sender.send(outcome).map_or(WalkState::Quit, |()| WalkState::Continue)
        })
    });
    let mut report = Report::default();
    for outcome in outcomes.try_iter() {
        report.read += usize::from(outcome.is_ok());
        match outcome {
            Ok(ported) => report.files.extend(ported),
            Err(error) => report.errors.push(error),
        }
    }
    report.files.sort_by(|one, other| one.path.cmp(&other.path));
    report.errors.sort();
    report
}

fn port_file(
    path: &Path,
    grammar: Grammar,
    options: &Options<'_>,
    counterparts: &Counterparts,
) -> Result<Option<Ported>, String> {
    let original = std::fs::read_to_string(path).map_err(|error| error.to_string())?;
    if original.starts_with('\0') || original.get(1..2) == Some("\0") {
        return Err("it is not UTF-8 text; save it as that".into());
    }
    if !may_have_findings(&original) {
        return Ok(None);
    }
    if original.len() > MOST_BYTES {
        return Err("it is longer than 1 MiB; if it is generated, list it in `.ignore`".into());
    }
    let (findings, patched) = file::port(&original, grammar, options, counterparts)?;
    Ok((!findings.is_empty()).then(|| Ported { path: path.to_owned(), findings, original, patched }))
}
