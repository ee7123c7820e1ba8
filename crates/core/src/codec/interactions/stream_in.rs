//! Reads an upstream's stream.

use std::collections::BTreeMap;

use super::content::tag_of;
use super::reply::{BOOKKEEPING, Outcome, decode_content, decode_head};
use super::{PROTOCOL, annotation, step};
use crate::codec::StreamDecoder;
use crate::failure::Failure;
use crate::json::{Fields, Invalid, Json, Node, Text};
use crate::model::{Arguments, Citation, Content, Native, Reason, Reasoning};
use crate::stream::Assembler;

#[derive(Default)]
pub(super) struct Decoder {
    outcome: Outcome,
    /// The open steps, with the citations that wait for the whole of their text.
    open: BTreeMap<u64, Vec<Citation>>,
    has_steps: bool,
}

impl StreamDecoder for Decoder {
    fn event(&mut self, event: Node<'_>, into: &mut Assembler) -> Result<(), Failure> {
        let mut fields = event.fields()?;
        if fields.take("error").is_some() {
            return Err(Failure::in_reply(PROTOCOL, event));
        }
        if let Some(metadata) = fields.take("metadata") {
            self.outcome.count(metadata.get("total_usage").or(metadata.get("usage")), &mut into.usage);
        }
        let tag = fields.require("event_type")?;
        match tag.escaped()? {
            b"step.delta" => self.delta(fields.require("index")?.u64()?, fields.require("delta")?, into)?,
            b"step.start" => self.start(fields.require("index")?.u64()?, fields.require("step")?, into)?,
            b"step.stop" => {
                self.outcome.count(fields.take("usage"), &mut into.usage);
                self.stop(fields.require("index")?.u64()?, into)?;
            }
            b"interaction.created" => self.interaction(fields.require("interaction")?, false, into)?,
            b"interaction.completed" => self.interaction(fields.require("interaction")?, true, into)?,
            // Whatever status this brings, the usage and the end of the stream are still to come.
            b"interaction.status_update" => self.outcome.update(&mut fields, &mut into.usage)?,
            b"error" => return Err(Failure::in_reply(PROTOCOL, event)),
            _ => {
                into.unread.add(tag.str()?.into_owned());
                return Ok(());
            }
        }
        into.unread.fields(fields, &["event_id", "interaction_id", "status", "step_usage"]);
        Ok(())
    }
}

impl Decoder {
    fn interaction(&mut self, node: Node<'_>, is_last: bool, into: &mut Assembler) -> Result<(), Invalid> {
        let mut fields = node.fields()?;
        self.outcome.update(&mut fields, &mut into.usage)?;
        into.start(decode_head(&mut fields)?);
        let (status, steps) = (fields.text("status")?, fields.take("steps"));
        if is_last {
            while let Some(index) = self.open.keys().next().copied() {
                self.stop(index, into)?;
            }
            // These repeat the steps that were streamed, if any were.
            for step in steps.filter(|_| !self.has_steps).into_iter().flat_map(Node::children) {
                self.outcome.decode_step(step, &mut into.unread)?.into_iter().for_each(|one| into.push(one));
            }
            into.end(status.map_or(Reason::Unknown.into(), |status| self.outcome.ending(status)));
        }
        into.unread.fields(fields, BOOKKEEPING);
        Ok(())
    }

    fn start(&mut self, index: u64, node: Node<'_>, into: &mut Assembler) -> Result<(), Invalid> {
        for mut content in self.outcome.decode_step(node, &mut into.unread)? {
            if let Content::Call(call) = &mut content
                && node.get("arguments").is_none_or(Node::is_vacant)
            {
                // The opening `{}` is a placeholder, not the start of the arguments.
                call.arguments = Arguments::Text(Text::default());
            }
            self.begin(index, content, into)?;
        }
        Ok(())
    }

    /// Opens the next block of a step, which ends the one before it.
    fn begin(&mut self, index: u64, content: Content, into: &mut Assembler) -> Result<(), Invalid> {
        self.stop(index, into)?;
        self.has_steps = true;
        self.open.insert(index, Vec::new());
        into.open(index, content);
        Ok(())
    }

    fn delta(&mut self, index: u64, node: Node<'_>, into: &mut Assembler) -> Result<(), Invalid> {
        let mut fields = node.fields()?;
        let tag = fields.require("type")?;
        match (tag.escaped()?, into.get(index)) {
            (b"text", Some(Content::Text { .. } | Content::Reasoning(_))) => {
                into.append(index, fields.text("text")?.unwrap_or_default())?;
                self.cite(index, &mut fields)?;
            }
            (b"text" | b"image" | b"audio" | b"video" | b"document", _) => {
                let content = decode_content(node, &mut into.unread)?;
                return self.begin(index, content, into);
            }
            (b"arguments_delta", _) => into.append(index, fields.text("arguments")?.unwrap_or_default())?,
            (b"thought_summary", Some(Content::Reasoning(_))) => match fields.take("content") {
                Some(part) if tag_of(part) == b"text" => {
                    into.append(index, part.fields()?.text("text")?.unwrap_or_default())?;
                }
                Some(part) => into.unread.node(part),
                None => {}
            },
            // A signature comes whole, though empty ones may come before it.
            (b"thought_signature", Some(Content::Reasoning(reasoning))) => {
                reasoning.state = fields.text("signature")?.and_then(step::state).or(reasoning.state.take());
            }
            (b"thought_summary" | b"thought_signature", None) => {
                self.begin(index, Content::Reasoning(Reasoning::default()), into)?;
                return self.delta(index, node, into);
            }
            (b"text_annotation_delta", Some(Content::Text { .. })) => self.cite(index, &mut fields)?,
            (name, Some(Content::Native(native))) if name == native.tag.escaped() => {
                return fields.unread().try_for_each(|member| extend(native, member));
            }
            _ => {
                into.unread.add(tag.str()?.into_owned());
                return Ok(());
            }
        }
        into.unread.fields(fields, &[]);
        Ok(())
    }

    fn cite(&mut self, index: u64, fields: &mut Fields<'_>) -> Result<(), Invalid> {
        if let Some(citations) = fields.read("annotations", |list| list.list(annotation::decode))? {
            self.open.entry(index).or_default().extend(citations);
        }
        Ok(())
    }

    fn stop(&mut self, index: u64, into: &mut Assembler) -> Result<(), Invalid> {
        let Some(mut waiting) = self.open.remove(&index) else { return Ok(()) };
        let needs_text = !waiting.is_empty() || matches!(into.get(index), Some(Content::Native(_)));
        let text = needs_text.then(|| into.text_so_far(index)).flatten().unwrap_or_default();
        match into.get(index) {
            Some(Content::Text { citations, .. }) => {
                annotation::count_characters(&mut waiting, &text);
                citations.append(&mut waiting);
            }
            Some(Content::Native(native)) if !text.is_empty() => {
                if let Some(arguments) = Arguments::Text(text).to_object() {
                    native.json = native.json.document()?.root().with_members(&[("arguments", arguments)]);
                }
            }
            _ => {}
        }
        into.close(index);
        Ok(())
    }
}

/// Adds a delta's member to the step of a tool that the vendor runs, which must be whole when it is sent back.
fn extend(native: &mut Native, member: Node<'_>) -> Result<(), Invalid> {
    let (step, name) = (native.json.document()?, member.key().to_string());
    let value = match step.root().get(&name) {
        Some(_) if member.is_vacant() => return Ok(()),
        Some(before) if before.is_array() && member.is_array() => Json::build(|out| {
            out.array(|out| {
                before.children().chain(member.children()).for_each(|item| out.value(item.json()))
            });
        }),
        Some(before) if name == "result" && before.is_string() && member.is_string() => {
            let parts = [before.text()?, member.text()?];
            Json::build(|out| out.joined(&parts))
        }
        _ => member.json(),
    };
    native.json = step.root().with_members(&[(&name, value)]);
    Ok(())
}
