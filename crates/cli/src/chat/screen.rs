//! What the user sees. Answers go to standard output, and all else to standard error.
//!
//! Text from a model, a tool or a vendor reaches the terminal only through [`inert`].

use std::io::{self, Write};

use clap::builder::styling::Style;
use interlingua::{Decimal, Event};

const DIM: Style = Style::new().dimmed();

/// `text` with its control characters spelled out, so that it cannot steer the terminal.
pub fn inert(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for character in text.chars().filter(|character| *character != '\r') {
        match character {
            '\n' | '\t' => safe.push(character),
            _ if character.is_control() => safe.extend(character.escape_default()),
            _ => safe.push(character),
        }
    }
    safe
}

/// A line that is no part of an answer.
pub fn remark(text: &str) -> io::Result<()> {
    aside(text)?;
    writeln!(io::stderr())
}

fn aside(text: &str) -> io::Result<()> {
    write!(anstream::stderr(), "{DIM}{}{DIM:#}", inert(text))
}

pub fn dollars(cost: Option<Decimal>) -> String {
    cost.map_or_else(|| "unknown".into(), |cost| format!("${cost}"))
}

/// Shows a stream's events as they come.
#[derive(Default)]
pub struct Screen {
    /// What the cursor's line holds, if it has been begun.
    line: Option<Line>,
}

#[derive(Clone, Copy, PartialEq)]
enum Line {
    Answer,
    Aside,
}

impl Screen {
    pub fn show(&mut self, event: &Event) -> io::Result<()> {
        match event {
            Event::TextDelta { text } => self.write(Line::Answer, text),
            Event::ReasoningSummary { text } | Event::ToolCallArgs { delta: text, .. } => {
                self.write(Line::Aside, text)
            }
            Event::ToolCallStart { name, .. } => {
                self.end_line()?;
                self.write(Line::Aside, &format!("-> {name} "))
            }
            Event::ToolResult { name, output, is_error, .. } => {
                self.end_line()?;
                remark(&format!("<- {name}{}: {output}", if *is_error { " failed" } else { "" }))
            }
            Event::Usage { .. } | Event::Completed(_) | Event::Error(_) => self.end_line(),
        }
    }

    pub fn end_line(&mut self) -> io::Result<()> {
        match self.line.take() {
            Some(Line::Answer) => writeln!(io::stdout()),
            Some(Line::Aside) => writeln!(io::stderr()),
            None => Ok(()),
        }
    }

    fn write(&mut self, line: Line, text: &str) -> io::Result<()> {
        if self.line != Some(line) {
            self.end_line()?;
        }
        self.line = (!text.ends_with('\n')).then_some(line);
        match line {
            Line::Answer => write!(io::stdout(), "{}", inert(text)).and_then(|()| io::stdout().flush()),
            Line::Aside => aside(text),
        }
    }
}
