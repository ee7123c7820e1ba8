//! Configuration errors, with the line and the cure.

use std::path::{Path, PathBuf};
use std::{fmt, io};

use toml::Spanned;

/// Why a configuration cannot be used.
#[derive(Debug, thiserror::Error)]
pub struct ConfigError {
    file: Option<PathBuf>,
    /// The line's number and text.
    line: Option<(usize, String)>,
    message: String,
}

impl ConfigError {
    pub(super) fn unreadable(path: &Path, error: &io::Error) -> Self {
        let cure = if error.kind() == io::ErrorKind::InvalidData { "; save it as UTF-8" } else { "" };
        Self { file: Some(path.into()), line: None, message: format!("cannot be read: {error}{cure}") }
    }

    pub(super) fn in_file(self, path: &Path) -> Self {
        Self { file: Some(path.into()), ..self }
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let file = self.file.as_deref().unwrap_or(Path::new("configuration")).display();
        match &self.line {
            Some((number, text)) => {
                write!(f, "{file}, line {number}: {}\n{number:>5} | {text}", self.message)
            }
            None => write!(f, "{file}: {}", self.message),
        }
    }
}

/// A fault at an offset in the file.
#[derive(Debug)]
pub(crate) struct Fault {
    offset: Option<usize>,
    message: String,
}

impl Fault {
    pub fn new(offset: usize, message: impl Into<String>) -> Self {
        Self { offset: Some(offset), message: message.into() }
    }

    pub fn at<T>(value: &Spanned<T>, message: impl Into<String>) -> Self {
        Self::new(value.span().start, message)
    }

    /// A fault of the environment, which has no line.
    pub fn nowhere(message: impl Into<String>) -> Self {
        Self { offset: None, message: message.into() }
    }

    pub(super) fn locate(self, text: &str) -> ConfigError {
        let line = self.offset.and_then(|offset| {
            let index = text.get(..offset)?.matches('\n').count();
            Some((index + 1, without_secret(text.lines().nth(index).unwrap_or_default())))
        });
        // Text that is copied from a web page brings these along, and they look like what TOML wants.
        let is_lookalike =
            |letter: &char| !letter.is_ascii() && letter.is_whitespace() || "“”‘’".contains(*letter);
        let cure = match line
            .as_ref()
            .and_then(|(number, _)| text.lines().nth(number - 1)?.chars().find(is_lookalike))
        {
            Some(letter) => {
                format!("; the line holds U+{:04X}, so type its spaces and quotes again", letter as u32)
            }
            None => String::new(),
        };
        ConfigError { file: None, line, message: self.message + &cure }
    }
}

impl From<toml::de::Error> for Fault {
    fn from(error: toml::de::Error) -> Self {
        Self { offset: error.span().map(|span| span.start), message: error.message().to_owned() }
    }
}

/// People paste a key where the name of its variable belongs, and errors end up in logs.
fn without_secret(line: &str) -> String {
    let lower = line.to_ascii_lowercase();
    let may_hold_one = ["key", "token", "secret", "auth", "://"].iter().any(|word| lower.contains(word));
    match line.split_once('=') {
        Some((name, _)) if may_hold_one => format!("{name}= …"),
        _ => line.to_owned(),
    }
}
