//! The neutral stream, and its equivalence to an unstreamed reply.

use crate::json::Text;
use crate::model::{Arguments, Content, Ending, Head, Reply, Usage};

/// One step of a reply. The order is `Start (Open Delta* Close)* End`: blocks never overlap.
#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    /// The reply begins, with its usage so far.
    Start(Head, Usage),
    /// A block begins. Its text or arguments are empty; media and native blocks are whole.
    Open(Content),
    /// More of the open block's text, reasoning, refusal or arguments. Never empty.
    Delta(Text),
    /// The whole block, with its citations or reasoning state.
    Close(Content),
    End(Ending, Option<Usage>),
}

impl Event {
    /// The events that stream one whole block.
    pub fn of_block(content: Content) -> impl Iterator<Item = Self> {
        let mut opening = content.clone();
        let text = opening.take_streamed().filter(|text| !text.is_empty());
        [Some(Self::Open(opening)), text.map(Self::Delta), Some(Self::Close(content))].into_iter().flatten()
    }
}

impl Content {
    /// The part of a block that arrives in deltas.
    pub(crate) fn streamed_mut(&mut self) -> Option<&mut Text> {
        match self {
            Self::Text { text, .. } | Self::Refusal(text) => Some(text),
            Self::Reasoning(reasoning) => Some(&mut reasoning.text),
            Self::Call(call) => {
                call.arguments = Arguments::Text(call.arguments.to_text());
                if let Arguments::Text(text) = &mut call.arguments { Some(text) } else { None }
            }
            Self::Media(_) | Self::Result(_) | Self::Tools(_) | Self::ToolReference(_) | Self::Native(_) => {
                None
            }
        }
    }

    pub(crate) fn take_streamed(&mut self) -> Option<Text> {
        self.streamed_mut().map(std::mem::take)
    }
}

impl Reply {
    /// The stream that gives this reply's first answer.
    pub fn events(&self) -> impl Iterator<Item = Event> {
        let so_far = Usage { output: 0, reasoning: 0, ..self.usage.unwrap_or_default() };
        let blocks = self.blocks.iter().flat_map(|block| Event::of_block(block.content.clone()));
        let end = Event::End(self.ending.clone(), self.usage);
        [Event::Start(self.head.clone(), so_far)].into_iter().chain(blocks).chain([end])
    }

    /// Takes in the next event of a stream.
    pub fn fold(&mut self, event: &Event) {
        match event {
            Event::Start(head, _) => self.head = head.clone(),
            Event::Open(_) | Event::Delta(_) => {}
            Event::Close(content) => self.blocks.push(content.clone().into()),
            Event::End(ending, usage) => (self.ending, self.usage) = (ending.clone(), *usage),
        }
    }
}
