//! Gives the client its arguments and its answer in the shape of its own schema.

use crate::adapt::Stage;
use crate::json::{Document, Text};
use crate::model::{Arguments, Content};
use crate::notes::Notes;
use crate::schema::{Padding, WRAPPER};
use crate::stream::Event;

/// How what the model writes differs from what the client wants.
#[derive(Debug, Default)]
pub(super) struct Shape {
    pub wrapped: bool,
    pub padding: Option<Padding>,
    /// The model was only asked for JSON, so it may put a code fence round it.
    pub fenced: bool,
}

impl Shape {
    pub fn differs(&self) -> bool {
        self.wrapped || self.padding.is_some() || self.fenced
    }

    /// The client's value. Text that is not JSON, such as an answer that was cut short, has none.
    fn restore(&self, text: &Text) -> Option<Text> {
        let text = text.to_str();
        let bare = unfenced(&text).filter(|_| self.fenced).unwrap_or(&text);
        let mut document = Document::parse(bare.to_owned().into()).ok()?;
        if let Some(padding) = &self.padding {
            document = padding.remove(document.root()).document().ok()?;
        }
        let root = document.root();
        let mut members = root.children().filter(|_| self.wrapped && root.is_object());
        let inner = members.next().filter(|only| only.is_named(WRAPPER) && members.next().is_none());
        Some(inner.unwrap_or(root).json().as_str().into())
    }
}

/// What is inside a code fence that holds the whole of `text`.
fn unfenced(text: &str) -> Option<&str> {
    let inside = text.trim().strip_prefix("```")?.strip_suffix("```")?;
    Some(inside.strip_prefix("json").or(inside.strip_prefix("JSON")).unwrap_or(inside))
}

/// Holds back the deltas of each block that must be restored, and sends it whole when it closes.
#[derive(Debug, Default)]
pub(super) struct Restore {
    /// Shapes by the namespace and name of their tool.
    pub tools: Vec<(Option<Text>, Text, Shape)>,
    pub answer: Option<Shape>,
    is_holding: bool,
}

impl Restore {
    pub fn shape(&self, content: &Content) -> Option<&Shape> {
        match content {
            Content::Text { .. } => self.answer.as_ref(),
            Content::Call(call) => {
                let own = self
                    .tools
                    .iter()
                    .rfind(|(namespace, name, _)| *name == call.name && *namespace == call.namespace);
                own.map(|(.., shape)| shape)
            }
            _ => None,
        }
    }
}

impl Stage for Restore {
    fn event(&mut self, mut event: Event, out: &mut Vec<Event>, _: &mut Notes) {
        match &mut event {
            Event::Open(content) => self.is_holding = self.shape(content).is_some(),
            Event::Delta(_) if self.is_holding => return,
            Event::Close(content) if self.is_holding => {
                let shape = self.shape(content);
                let written = content.take_streamed().unwrap_or_default();
                let restored = shape.and_then(|shape| shape.restore(&written)).filter(|new| *new != written);
                let text = match content {
                    Content::Call(call) => {
                        let object =
                            restored.filter(|new| new.escaped().starts_with(b"{")).unwrap_or(written);
                        call.arguments = Arguments::Text(object.clone());
                        object
                    }
                    Content::Text { text, citations } => {
                        if restored.is_some() {
                            citations.iter_mut().for_each(|citation| citation.span = None);
                        }
                        *text = restored.unwrap_or(written);
                        text.clone()
                    }
                    _ => written,
                };
                out.extend((!text.is_empty()).then_some(Event::Delta(text)));
            }
            _ => {}
        }
        out.push(event);
    }
}
