//! Reads an upstream's stream.
//!
//! Each text is said up to four times: in deltas, with its part, with its item and in the final response.
//! Servers leave out any of these, so each later telling adds only what the earlier ones did not bring.

use super::reply::{
    check, decode_ending, decode_head, decode_item, decode_part, decode_usage, is_web_search,
};
use super::{PARAGRAPH, PROTOCOL, part};
use crate::codec::StreamDecoder;
use crate::failure::Failure;
use crate::json::{Invalid, Node, Text};
use crate::model::{Content, Reasoning};
use crate::stream::Assembler;

/// The families of events that only report progress, or repeat what an item says when it is done.
#[rustfmt::skip]
const REDUNDANT: &[&str] = &[
    "content_part.", "output_text.done", "refusal.done", "reasoning", "function_call_arguments.",
    "custom_tool_call_input.", "web_search_call.", "file_search_call.", "code_interpreter_call",
    "image_generation_call.", "mcp_", "shell_call", "apply_patch_call", "keepalive", "ping",
];

/// The most items that may be open at once. Each event searches them.
const MOST_OPEN: usize = 1024;

#[derive(Default)]
pub(super) struct Decoder {
    open: Vec<Item>,
    /// How many items of each [`Kind`] have begun.
    begun: [u64; 4],
    searches: u64,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Message,
    Reasoning,
    Call,
    /// An item that is read only when it is whole.
    Other,
}

impl Kind {
    fn of(item: Node<'_>) -> Result<Self, Invalid> {
        Ok(match item.fields()?.require("type")?.escaped()? {
            b"message" => Self::Message,
            b"reasoning" => Self::Reasoning,
            b"function_call" | b"custom_tool_call" => Self::Call,
            _ => Self::Other,
        })
    }
}

/// An item that has begun and is not done.
struct Item {
    kind: Kind,
    /// Its number among the items of its kind.
    ordinal: u64,
    index: Option<u64>,
    /// Its item id and call id, by which servers that give no index name it.
    ids: Vec<Text>,
    /// The number of the part that had the latest delta.
    part: Option<u64>,
}

impl Item {
    /// The key of its open block.
    fn key(&self) -> u64 {
        self.ordinal * 4 + self.kind as u64
    }
}

impl StreamDecoder for Decoder {
    fn event(&mut self, event: Node<'_>, into: &mut Assembler) -> Result<(), Failure> {
        let Some(tag) = event.get("type") else {
            check(event)?;
            return Ok(event.fields()?.require("type").map(drop)?);
        };
        let name = tag.escaped()?;
        match name.strip_prefix(b"response.").unwrap_or(name) {
            b"output_text.delta" => self.part_delta(event, || Content::text(Text::default()), into)?,
            b"refusal.delta" => self.part_delta(event, || Content::Refusal(Text::default()), into)?,
            b"reasoning_summary_text.delta" | b"reasoning_text.delta" | b"reasoning.delta" => {
                self.reasoning_delta(event, into)?;
            }
            b"function_call_arguments.delta" | b"custom_tool_call_input.delta" => {
                let key = self.item(Kind::Call, event)?.key();
                // A call that was not announced has no name yet, and is read when it is done.
                if into.so_far(key).is_some() {
                    into.append(key, member(event, "delta")?.text()?)?;
                }
            }
            b"output_text.annotation.added" => {
                let key = self.item(Kind::Message, event)?.key();
                if let (Some(Content::Text { citations, .. }), Some(new)) =
                    (into.get(key), event.get("annotation"))
                {
                    citations.push(part::decode_citation(new)?);
                }
            }
            b"content_part.done" => self.part_done(event, into)?,
            b"output_item.added" => self.added(event, into)?,
            b"output_item.done" => {
                let node = member(event, "item")?;
                let kind = Kind::of(node)?;
                let item = match self.position(kind, event, &[node.get("id"), node.get("call_id")]) {
                    Some(position) => self.open.remove(position),
                    None => self.begin(kind, event, &[]),
                };
                self.finish(&item, node, into)?;
            }
            b"created" | b"in_progress" | b"queued" => into.start(decode_head(member(event, "response")?)?),
            b"completed" | b"done" => self.end(event, "completed", into)?,
            b"incomplete" => self.end(event, "incomplete", into)?,
            b"failed" => self.end(event, "failed", into)?,
            b"cancelled" => self.end(event, "cancelled", into)?,
            b"error" => return Err(Failure::in_reply(PROTOCOL, event)),
            other if REDUNDANT.iter().any(|family| other.starts_with(family.as_bytes())) => {}
            _ => into.unread.add(tag.str()?.into_owned()),
        }
        Ok(())
    }
}

fn member<'a>(event: Node<'a>, name: &str) -> Result<Node<'a>, Invalid> {
    event.get(name).map_or_else(|| event.fields()?.require(name), Ok)
}

impl Decoder {
    /// The open item that an event is about: by its index, by one of `ids`, or else the latest of its kind.
    fn position(&self, kind: Kind, event: Node<'_>, ids: &[Option<Node<'_>>]) -> Option<usize> {
        let mut candidates = self.open.iter().enumerate().rev().filter(|(_, item)| item.kind == kind);
        let found = match event.count(&["output_index"]) {
            Some(index) => candidates.find(|(_, item)| item.index.is_none_or(|own| own == index)),
            None => {
                let given = ids.iter().copied().chain([event.get("item_id")]).flatten();
                let is_given = |id: &Text| given.clone().any(|one| one.escaped() == Ok(id.escaped()));
                candidates.clone().find(|(_, item)| item.ids.iter().any(is_given)).or(candidates.next())
            }
        };
        found.map(|(position, _)| position)
    }

    fn begin(&mut self, kind: Kind, event: Node<'_>, ids: &[Option<Node<'_>>]) -> Item {
        let ordinal = self.begun[kind as usize];
        self.begun[kind as usize] += 1;
        let ids = ids.iter().flatten().filter_map(|id| Some(id.text().ok()?.detached())).collect();
        Item { kind, ordinal, index: event.count(&["output_index"]), ids, part: None }
    }

    fn hold(&mut self, item: Item) -> Result<usize, Invalid> {
        if self.open.len() == MOST_OPEN {
            return Err(Invalid::whole(format!("more than {MOST_OPEN} items are open at once")));
        }
        self.open.push(item);
        Ok(self.open.len() - 1)
    }

    /// The item that a delta is for, which begins now if it was not announced.
    fn item(&mut self, kind: Kind, event: Node<'_>) -> Result<&mut Item, Invalid> {
        let position = match self.position(kind, event, &[]) {
            Some(position) => position,
            None => {
                let item = self.begin(kind, event, &[event.get("item_id")]);
                self.hold(item)?
            }
        };
        Ok(&mut self.open[position])
    }

    fn added(&mut self, event: Node<'_>, into: &mut Assembler) -> Result<(), Invalid> {
        let Some(node) = event.get("item") else { return Ok(()) };
        let item = self.begin(Kind::of(node)?, event, &[node.get("id"), node.get("call_id")]);
        if item.kind == Kind::Reasoning {
            // Encrypted content is not whole until the item is done.
            into.open(item.key(), Content::Reasoning(Reasoning::default()));
        } else if item.kind == Kind::Call && node.get("name").is_some_and(|name| !name.is_vacant()) {
            for mut call in decode_item(node, &mut into.unread)?.into_iter().flatten() {
                // Opening arguments may be a placeholder.
                call.take_streamed();
                into.open(item.key(), call);
            }
        }
        self.hold(item).map(drop)
    }

    fn part_delta(
        &mut self,
        event: Node<'_>,
        empty: fn() -> Content,
        into: &mut Assembler,
    ) -> Result<(), Invalid> {
        let item = self.item(Kind::Message, event)?;
        let part = Some(event.count(&["content_index"]).unwrap_or(0));
        if item.part < part {
            item.part = part;
            into.open(item.key(), empty());
        }
        into.append(item.key(), member(event, "delta")?.text()?)
    }

    fn reasoning_delta(&mut self, event: Node<'_>, into: &mut Assembler) -> Result<(), Invalid> {
        let text = member(event, "delta")?.text()?;
        let item = self.item(Kind::Reasoning, event)?;
        // The parts of the summary and of the full text are numbered apart.
        let summary = event.count(&["summary_index"]);
        let part = summary.or_else(|| Some(!event.count(&["content_index"])?)).unwrap_or(0);
        if into.so_far(item.key()).is_none() {
            into.open(item.key(), Content::Reasoning(Reasoning::default()));
        }
        if !text.is_empty() && item.part.replace(part).is_some_and(|before| before != part) {
            into.append(item.key(), PARAGRAPH.into())?;
        }
        into.append(item.key(), text)
    }

    fn part_done(&mut self, event: Node<'_>, into: &mut Assembler) -> Result<(), Invalid> {
        let node = member(event, "part")?;
        let is_thought = node.get("type").is_some_and(|tag| tag.bytes() == b"\"reasoning_text\"");
        let Some(position) = self.position(Kind::Message, event, &[]).filter(|_| !is_thought) else {
            return Ok(());
        };
        let Some(content) = decode_part(node, &mut into.unread)? else { return Ok(()) };
        let (item, part) = (&mut self.open[position], event.count(&["content_index"]).unwrap_or(0));
        complete_part(item, part, content, into)?;
        item.part = item.part.max(Some(part));
        Ok(())
    }

    fn finish(&mut self, item: &Item, node: Node<'_>, into: &mut Assembler) -> Result<(), Invalid> {
        self.searches += u64::from(is_web_search(node));
        for (part, content) in (0..).zip(decode_item(node, &mut into.unread)?) {
            match content {
                Some(content) if item.kind == Kind::Message => complete_part(item, part, content, into)?,
                Some(content) => complete(item.key(), content, into)?,
                None => {}
            }
        }
        into.close(item.key());
        Ok(())
    }

    fn end(&mut self, event: Node<'_>, implied: &str, into: &mut Assembler) -> Result<(), Failure> {
        let response = member(event, "response")?;
        if let Err(failure) = check(response) {
            into.usage = decode_usage(response, self.searches, &mut into.unread);
            return Err(failure);
        }
        into.start(decode_head(response)?);
        let mut listed = [0; 4];
        for node in response.get("output").into_iter().flat_map(Node::children) {
            let kind = Kind::of(node)?;
            let ordinal = listed[kind as usize];
            listed[kind as usize] += 1;
            let item = match self.open.iter().position(|item| item.kind == kind && item.ordinal == ordinal) {
                Some(position) => self.open.remove(position),
                None if ordinal >= self.begun[kind as usize] => self.begin(kind, event, &[]),
                None => continue,
            };
            self.finish(&item, node, into)?;
        }
        if self.open.iter().any(|item| item.kind != Kind::Message && into.so_far(item.key()).is_none()) {
            into.unread.add("response.output_item.added".into());
        }
        into.usage = decode_usage(response, self.searches, &mut into.unread);
        let ending = decode_ending(response, implied, &mut into.unread)?;
        into.end(ending);
        into.done();
        Ok(())
    }
}

/// Takes the whole of a message's part, unless a later part has begun.
fn complete_part(item: &Item, part: u64, whole: Content, into: &mut Assembler) -> Result<(), Invalid> {
    if item.part < Some(part) {
        into.close(item.key());
    }
    if item.part <= Some(part) { complete(item.key(), whole, into) } else { Ok(()) }
}

/// Gives the block at `key` whatever of `whole` it lacks, and opens it if need be.
fn complete(key: u64, mut whole: Content, into: &mut Assembler) -> Result<(), Invalid> {
    let Some(so_far) = into.so_far(key) else {
        into.open(key, whole);
        return Ok(());
    };
    let text = whole.take_streamed().unwrap_or_default();
    if !text.is_empty() && text.escaped() != so_far {
        let so_far = Text::from_escaped(so_far.to_vec());
        match text.to_str().strip_prefix(&*so_far.to_str()) {
            Some(rest) => into.append(key, rest.into())?,
            // The deltas have gone out, and cannot be taken back.
            None => into.unread.add("response.output_item.done".into()),
        }
    }
    match (into.get(key), whole) {
        (Some(Content::Text { citations, .. }), Content::Text { citations: all, .. }) if !all.is_empty() => {
            *citations = all;
        }
        (Some(Content::Reasoning(open)), Content::Reasoning(whole)) => open.state = whole.state,
        (Some(Content::Call(open)), Content::Call(whole)) if open.id.is_empty() => open.id = whole.id,
        _ => {}
    }
    Ok(())
}
