//! Cuts the answer at the stop sequences that the target cannot be given.

use std::collections::VecDeque;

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

/// Ends the answer at the first sequence to be completed in its text, and passes nothing more but the ending.
/// Text blocks that follow one another are one text.
#[derive(Default)]
struct Cut {
    sequences: Vec<String>,
    /// The upstream's open block is text. Once a sequence is found: the client's is, and waits for its end.
    in_text: bool,
    /// The end of the text, which may be the start of a sequence.
    held: String,
    /// The ends and starts of blocks that lie in `held`, each with the bytes of text before it.
    edges: VecDeque<(usize, Event)>,
    /// How many bytes of text have gone on, and how many of them before the client's open block.
    passed: usize,
    block_start: usize,
    found: Option<Text>,
}

impl Stage for Cut {
    fn event(&mut self, event: Event, out: &mut Vec<Event>, _: &mut Notes) {
        match event {
            Event::End(ending, usage) => {
                self.pass(self.held.len(), out);
                let cut =
                    self.found.take().map(|sequence| Ending::from(Reason::StopSequence(Some(sequence))));
                out.push(Event::End(cut.unwrap_or(ending), usage));
            }
            event if self.found.is_some() => self.close(event, out),
            Event::Delta(text) if self.in_text => self.scan(&text.to_str(), out),
            edge @ (Event::Open(Content::Text { .. }) | Event::Close(Content::Text { .. })) => {
                self.in_text = matches!(edge, Event::Open(_));
                self.edges.push_back((self.passed + self.held.len(), edge));
                self.pass(0, out);
            }
            event => {
                self.pass(self.held.len(), out);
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
            self.pass(start, out);
            self.held.clear();
            return std::mem::take(&mut self.edges).into_iter().for_each(|(_, edge)| self.close(edge, out));
        }
        let held = self.held.as_bytes();
        let undecided = self.sequences.iter().filter_map(|sequence| {
            let mut starts = held.len().saturating_sub(sequence.len())..held.len();
            starts.find(|start| sequence.as_bytes().starts_with(&held[*start..]))
        });
        self.pass(undecided.min().unwrap_or(held.len()), out);
    }

    /// Lets `length` bytes of the held text go on, with the edges among and directly after them.
    fn pass(&mut self, length: usize, out: &mut Vec<Event>) {
        let end = self.passed + length;
        loop {
            let edge = self.edges.pop_front_if(|(offset, _)| *offset <= end);
            let until = edge.as_ref().map_or(end, |(offset, _)| *offset);
            if until > self.passed {
                out.push(Event::Delta(self.held.drain(..until - self.passed).as_str().into()));
                self.passed = until;
            }
            let Some((_, edge)) = edge else { return };
            self.block_start = until;
            out.push(edge);
        }
    }

    /// Passes `event` on, cut short, if it ends the block in which the sequence began.
    fn close(&mut self, event: Event, out: &mut Vec<Event>) {
        if let Event::Close(Content::Text { text, mut citations }) = event
            && std::mem::take(&mut self.in_text)
        {
            let whole = text.to_str();
            let kept = whole.get(..self.passed - self.block_start).unwrap_or(&whole);
            let length = kept.chars().count();
            citations.retain(|one| one.span.as_ref().is_none_or(|span| span.end <= length));
            out.push(Event::Close(Content::Text { text: kept.into(), citations }));
        }
    }
}
