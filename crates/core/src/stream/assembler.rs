//! Gives every decoder's output the same grammar.

use std::collections::VecDeque;

use super::{Event, MAX_EVENT_SIZE};
use crate::json::{Invalid, Text};
use crate::model::{CallKind, Content, Ending, Head, Reason, Reply, Unread, Usage};

/// Takes blocks as an upstream sends them, even interleaved, and gives [`Event`]s in which they follow one
/// another. The oldest open block streams at once, and the others wait for it.
///
/// A decoder names each open block by a key of its choice, which is free again once the block is closed.
#[derive(Debug, Default)]
pub struct Assembler {
    /// Usage so far. The latest value of each field wins.
    pub usage: Option<Usage>,
    pub unread: Unread,
    pub(super) events: Vec<Event>,
    queue: VecDeque<Pending>,
    started: bool,
    /// What a plain stop means, given the blocks so far.
    plain_stop: Reason,
    ending: Option<Ending>,
    done: bool,
}

#[derive(Debug)]
struct Pending {
    /// `None` once the block is closed.
    key: Option<u64>,
    content: Content,
    escaped: Vec<u8>,
}

impl Assembler {
    /// Begins the reply. Calls after the first are ignored.
    pub fn start(&mut self, head: Head) {
        if !std::mem::replace(&mut self.started, true) {
            let detach = |text: Option<Text>| text.as_ref().map(Text::detached);
            let head = Head { id: detach(head.id), model: detach(head.model) };
            self.events.push(Event::Start(head, self.usage.unwrap_or_default()));
        }
    }

    pub fn has_started(&self) -> bool {
        self.started
    }

    /// Opens a block, which may already hold text. A block that is open under the same key is closed first.
    pub fn open(&mut self, key: u64, content: Content) {
        self.close(key);
        self.enqueue(Some(key), content);
    }

    /// Adds a block that arrived whole.
    pub fn push(&mut self, content: Content) {
        self.enqueue(None, content);
    }

    fn enqueue(&mut self, key: Option<u64>, mut content: Content) {
        self.start(Head::default());
        self.plain_stop = std::mem::take(&mut self.plain_stop).after(&content);
        let escaped = content.take_streamed().map(|text| text.escaped().to_vec()).unwrap_or_default();
        // Nearly always there is one open block, and a waiting stream should hold no room for more.
        self.queue.reserve_exact(usize::from(self.queue.is_empty()));
        self.queue.push_back(Pending { key, content, escaped });
        if self.queue.len() == 1 {
            self.announce();
            self.advance();
        }
    }

    fn position(&self, key: u64) -> Option<usize> {
        if self.queue.back()?.key == Some(key) {
            return Some(self.queue.len() - 1);
        }
        self.queue.iter().position(|pending| pending.key == Some(key))
    }

    /// An open block, to add its citations or state to. Its streamed text is not in it.
    pub fn get(&mut self, key: u64) -> Option<&mut Content> {
        self.position(key).map(|position| &mut self.queue[position].content)
    }

    /// The text that an open block has been given so far, still escaped.
    pub fn so_far(&self, key: u64) -> Option<&[u8]> {
        self.position(key).map(|position| &self.queue[position].escaped[..])
    }

    /// A copy of [`Self::so_far`] that can be unescaped.
    pub fn text_so_far(&self, key: u64) -> Option<Text> {
        self.so_far(key).map(|escaped| Text::from_escaped(escaped.to_vec()))
    }

    /// Adds to an open block's text, reasoning, refusal or arguments. For a native block it is only collected.
    pub fn append(&mut self, key: u64, text: Text) -> Result<(), Invalid> {
        let Some(position) = self.position(key) else {
            return if text.is_blank() { Ok(()) } else { Err(Invalid::whole("a delta names no open block")) };
        };
        let Pending { content, escaped, .. } = &mut self.queue[position];
        if escaped.len() > MAX_EVENT_SIZE {
            return Err(Invalid::whole(format!("a block is larger than {} MiB", MAX_EVENT_SIZE >> 20)));
        }
        escaped.extend_from_slice(text.escaped());
        if position == 0 && !text.is_empty() && !matches!(content, Content::Native(_)) {
            self.events.push(Event::Delta(text));
        }
        Ok(())
    }

    /// Closes a block, if it is open.
    pub fn close(&mut self, key: u64) {
        if let Some(position) = self.position(key) {
            self.queue[position].key = None;
            self.advance();
        }
    }

    /// Emits the block at the front of the queue as far as it has come.
    fn announce(&mut self) {
        if let Some(front) = self.queue.front() {
            self.events.push(Event::Open(front.content.clone()));
            if !front.escaped.is_empty() && !matches!(front.content, Content::Native(_)) {
                self.events.push(Event::Delta(Text::from_escaped(front.escaped.clone())));
            }
        }
    }

    fn advance(&mut self) {
        while let Some(Pending { mut content, escaped, .. }) =
            self.queue.pop_front_if(|front| front.key.is_none())
        {
            let mut text = Text::from_escaped(escaped);
            if matches!(&content, Content::Call(call) if call.kind != CallKind::Freeform) && text.is_empty() {
                text = "{}".into();
                self.events.push(Event::Delta(text.clone()));
            }
            if let Some(streamed) = content.streamed_mut() {
                *streamed = text;
            }
            self.events.push(Event::Close(content));
            self.announce();
        }
    }

    /// Records why the model stopped. From here on the stream is a success, though usage may still follow.
    pub fn end(&mut self, ending: Ending) {
        self.ending = Some(ending);
    }

    pub fn has_ending(&self) -> bool {
        self.ending.is_some()
    }

    /// The protocol's last event has come, so nothing more need be read.
    pub fn done(&mut self) {
        self.done = true;
    }

    pub(super) fn is_done(&self) -> bool {
        self.done
    }

    /// The fold of everything so far, for a protocol whose unstreamed reply reads like a stream.
    pub(crate) fn into_reply(mut self) -> Reply {
        self.ending.get_or_insert(Reason::Unknown.into());
        self.finish();
        let mut reply = Reply { unread: self.unread, ..Reply::default() };
        self.events.iter().for_each(|event| reply.fold(event));
        reply
    }

    /// Closes what is open and emits the terminal event. Returns `false` if the stream had no ending.
    pub(super) fn finish(&mut self) -> bool {
        let Some(mut ending) = self.ending.take() else { return false };
        self.start(Head::default());
        self.queue.iter_mut().for_each(|pending| pending.key = None);
        self.advance();
        if ending.reason == Reason::Stop {
            ending.reason = std::mem::take(&mut self.plain_stop);
        }
        self.events.push(Event::End(ending, self.usage));
        true
    }
}
