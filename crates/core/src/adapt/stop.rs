//! Cuts the answer at the stop sequences that the target cannot be given.

use super::{Fit, Stage};
use crate::json::Text;
use crate::model::{Content, Ending, Reason, Request};
use crate::notes::Notes;
use crate::stream::Event;

pub(super) fn run(request: &mut Request, fit: &mut Fit<'_>) {
    let capabilities = fit.target.capabilities;
    let most = capabilities.max_stop_sequences.unwrap_or(usize::MAX);
    let is_refused = |sequence: &Text| capabilities.refuses_blank_stops && sequence.is_blank();
    let fits = |all: &[Text]| most > 0 && all.len() <= most && !all.iter().any(is_refused);
    if request.settings.stop.as_ref().is_none_or(|stop| fits(&stop.value)) {
        return;
    }
    let settings = request.settings.edit();
    let Some(mut stop) = settings.stop.take() else { return };
    let mut ours: Vec<_> = stop.value.extract_if(.., |sequence| is_refused(sequence)).collect();
    ours.extend(stop.value.drain(most.min(stop.value.len())..));
    let sequences: Vec<_> = ours.iter().filter(|one| !one.is_empty()).map(Text::to_string).collect();
    if !sequences.is_empty() {
        let message = "the answer is cut here, and what the model writes after the sequence is still billed";
        fit.notes.changed("stop_emulated", stop.at, message);
        fit.undo.push(Box::new(Cut { sequences, ..Cut::default() }));
    }
    settings.stop = Some(stop).filter(|stop| !stop.value.is_empty());
}

/// Ends a text block at the first sequence to be completed in it, and passes nothing more but the ending.
#[derive(Default)]
struct Cut {
    sequences: Vec<String>,
    in_text: bool,
    /// The end of the open block's text, which may be the start of a sequence.
    held: String,
    /// How many bytes of the open block have gone on.
    passed: usize,
    found: Option<Text>,
}

impl Stage for Cut {
    fn event(&mut self, event: Event, out: &mut Vec<Event>, _: &mut Notes) {
        match event {
            Event::End(ending, usage) => {
                let cut =
                    self.found.take().map(|sequence| Ending::from(Reason::StopSequence(Some(sequence))));
                out.push(Event::End(cut.unwrap_or(ending), usage));
            }
            Event::Close(Content::Text { mut text, mut citations }) if self.in_text => {
                self.pass(self.held.len(), out);
                if self.found.is_some() {
                    let whole = text.to_str();
                    let kept = whole.get(..self.passed).unwrap_or(&whole);
                    let length = kept.chars().count();
                    citations.retain(|one| one.span.as_ref().is_none_or(|span| span.end <= length));
                    text = kept.into();
                }
                self.in_text = false;
                out.push(Event::Close(Content::Text { text, citations }));
            }
            _ if self.found.is_some() => {}
            Event::Delta(text) if self.in_text => self.scan(&text.to_str(), out),
            event => {
                if let Event::Open(content) = &event {
                    (self.in_text, self.passed) = (matches!(content, Content::Text { .. }), 0);
                }
                out.push(event);
            }
        }
    }
}

impl Cut {
    fn scan(&mut self, more: &str, out: &mut Vec<Event>) {
        self.held.push_str(more);
        let matches = self.sequences.iter().filter_map(|one| Some((self.held.find(one.as_str())?, one)));
        if let Some((start, sequence)) = matches.min_by_key(|(start, one)| (start + one.len(), *start)) {
            self.found = Some(sequence.as_str().into());
            self.held.truncate(start);
            return self.pass(start, out);
        }
        let held = self.held.as_bytes();
        let undecided = self.sequences.iter().filter_map(|sequence| {
            let mut starts = held.len().saturating_sub(sequence.len())..held.len();
            starts.find(|start| sequence.as_bytes().starts_with(&held[*start..]))
        });
        self.pass(undecided.min().unwrap_or(held.len()), out);
    }

    fn pass(&mut self, length: usize, out: &mut Vec<Event>) {
        if length > 0 {
            out.push(Event::Delta(self.held.drain(..length).as_str().into()));
            self.passed += length;
        }
    }
}
