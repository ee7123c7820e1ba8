//! The rows for what an unstreamed reply says.

use super::requests::{call, reasoning, text};
use super::{Encoded, Form, Row};
use crate::Protocol;
use crate::codec::ReplyContext;
use crate::json::Writer;
use crate::model::{Content, Reason, Reply, Usage};
use crate::notes::Notes;

pub(super) fn rows() -> Vec<Row> {
    let content = |topic, feature, without: &dyn Fn() -> Vec<Content>, with: &dyn Fn(_) -> Vec<Content>| {
        Row::new(topic, feature, |protocol| {
            encode(&reply(with(protocol), Reason::Stop), protocol)
                .beyond(&encode(&reply(without(), Reason::Stop), protocol))
        })
    };
    let usage = |feature, change: fn(&mut Usage)| {
        Row::new("Usage", feature, |protocol| {
            let base = reply(vec![text()], Reason::Stop);
            let mut counted = base.clone();
            counted.usage.iter_mut().for_each(change);
            encode(&counted, protocol).beyond(&encode(&base, protocol))
        })
    };
    vec![
        content("Replies", "Text", &Vec::new, &|_| vec![text()]),
        content("Replies", "Tool call", &Vec::new, &|_| vec![call()]),
        content("Reasoning", "Reasoning text", &Vec::new, &|_| vec![reasoning(None)]),
        content("State", "Reasoning state", &|| vec![reasoning(None), text()], &|protocol| {
            vec![reasoning(protocol.carries_state().then_some(protocol)), text()]
        }),
        ending("Finished", text(), Reason::Stop),
        ending("Tool use", call(), Reason::ToolUse),
        ending("Stop sequence", text(), Reason::StopSequence(Some("TEXT".into()))),
        ending("Output limit reached", text(), Reason::Length),
        ending("Refusal", Content::Refusal("REFUSAL".into()), Reason::Refusal),
        ending("Content filter", text(), Reason::Filtered),
        usage("100 input tokens", |usage| usage.input = 100),
        usage("100 read from the cache", |usage| usage.cache_read = 100),
        usage("100 written to the cache", |usage| usage.cache_writes[0] = 100),
        usage("100 output tokens", |usage| usage.output = 100),
        usage("100 reasoning tokens", |usage| usage.reasoning = 100),
    ]
}

/// An ending is told from one that no protocol writes alike, since a protocol may have one word for two.
fn ending(feature: &'static str, content: Content, reason: Reason) -> Row {
    Row::new("Stop reasons", feature, |protocol| -> Form {
        let other =
            if matches!(reason, Reason::Length | Reason::Filtered) { Reason::Stop } else { Reason::Length };
        let plain =
            if matches!(content, Content::Refusal(_)) { Content::text("REFUSAL") } else { content.clone() };
        encode(&reply(vec![content.clone()], reason.clone()), protocol)
            .beyond(&encode(&reply(vec![plain], other), protocol))
    })
}

fn reply(contents: Vec<Content>, reason: Reason) -> Reply {
    let blocks = contents.into_iter().map(Into::into).collect();
    Reply { blocks, ending: reason.into(), usage: Some(Usage::default()), ..Reply::default() }
}

pub(super) fn context() -> ReplyContext {
    ReplyContext { id: "ID".into(), model: "MODEL".into(), stream_usage: true, ..ReplyContext::default() }
}

fn encode(reply: &Reply, protocol: Protocol) -> Encoded {
    let (mut out, mut notes) = (Writer::default(), Notes::default());
    protocol.codec().encode_reply(reply, &context(), &mut out, &mut notes);
    Encoded::new(&out.into_bytes(), notes.list())
}
