//! Items other than messages, which requests and replies share.

use super::{PARAGRAPH, PROTOCOL, part, tool};
use crate::json::{Fields, Invalid, Json, Node, Text, Writer};
use crate::model::{
    Arguments, Block, CallKind, Content, Media, MediaKind, MediaSource, Native, Reasoning, State, ToolCall,
    ToolResult, Weight,
};

/// The items that record what the vendor did on its own side.
const VENDOR_RECORDS: &[&str] = &[
    "web_search_call",
    "x_search_call",
    "file_search_call",
    "code_interpreter_call",
    "image_generation_call",
    "mcp_call",
    "mcp_list_tools",
    "tool_search_call",
    "tool_search_output",
    "clock_call",
    "clock_call_output",
    "current_time_reminder",
    "reasoning_deadline",
];

/// Reads an item of type `tag`.
pub(super) fn decode(tag: Node<'_>, fields: &mut Fields<'_>) -> Result<Content, Invalid> {
    let node = fields.node();
    Ok(match tag.escaped()? {
        b"function_call" => decode_call(CallKind::Function, "arguments", fields)?,
        b"custom_tool_call" => decode_call(CallKind::Freeform, "input", fields)?,
        b"function_call_output" => decode_result(CallKind::Function, fields)?,
        b"custom_tool_call_output" => decode_result(CallKind::Freeform, fields)?,
        b"tool_search_call" if client_searches(fields) => {
            decode_call(CallKind::ToolSearch, "arguments", fields)?
        }
        b"tool_search_output" if client_searches(fields) => decode_result(CallKind::ToolSearch, fields)?,
        b"reasoning" => Content::Reasoning(decode_reasoning(fields)?),
        b"additional_tools" => Content::Tools(tool::decode_all(fields.require("tools")?)?),
        b"image_generation_call" if node.get("result").is_some_and(|image| !image.is_vacant()) => {
            let mime = match fields.read("output_format", Node::str)?.as_deref() {
                Some("svg") => "image/svg+xml".into(),
                format => format!("image/{}", format.unwrap_or("png")),
            };
            let data = MediaSource::Base64(fields.require("result")?.text()?);
            fields.skip(&["action", "background", "quality", "size"]);
            Content::Media(Media::new(MediaKind::Image, data, Some(mime)))
        }
        _ => Content::Native(Native::new(PROTOCOL, tag.text()?, node, weight(&tag.str()?, node))),
    })
}

fn weight(tag: &str, item: Node<'_>) -> Weight {
    if tag == "item_reference" {
        Weight::Held
    } else if VENDOR_RECORDS.contains(&tag) || item.find(&["environment", "container_id"]).is_some() {
        Weight::Hint
    } else {
        Weight::Contract
    }
}

fn client_searches(fields: &mut Fields<'_>) -> bool {
    match fields.take("execution") {
        Some(execution) => execution.bytes() == b"\"client\"",
        None => fields.node().get("call_id").is_some(),
    }
}

fn decode_call(kind: CallKind, member: &str, fields: &mut Fields<'_>) -> Result<Content, Invalid> {
    let name = match kind {
        CallKind::ToolSearch => tool::SEARCH.into(),
        _ => fields.require("name")?.text()?,
    };
    let arguments = match fields.take(member) {
        Some(object) if object.is_object() => Arguments::Object(object.json()),
        text => Arguments::Text(text.map(Node::text).transpose()?.unwrap_or_default()),
    };
    let id = fields.text("call_id")?.unwrap_or_default();
    let namespace = fields.text("namespace")?.filter(|namespace| !namespace.is_empty());
    Ok(Content::Call(ToolCall { id, name, namespace, kind, arguments }))
}

fn decode_result(kind: CallKind, fields: &mut Fields<'_>) -> Result<Content, Invalid> {
    let content = if kind == CallKind::ToolSearch {
        let tools = fields.require("tools")?;
        vec![Block::new(Content::Tools(tool::decode_all(tools)?), tools.at())]
    } else {
        fields.read("output", part::decode_all)?.unwrap_or_default()
    };
    let call_id = fields.text("call_id")?.unwrap_or_default();
    Ok(Content::Result(ToolResult { call_id, kind, content, ..ToolResult::default() }))
}

fn decode_reasoning(fields: &mut Fields<'_>) -> Result<Reasoning, Invalid> {
    let lists = [fields.take("summary"), fields.take("content")];
    let parts = lists.into_iter().flatten().flat_map(Node::children);
    let mut texts =
        parts.map(|part| part.get("text").unwrap_or(part).text()).collect::<Result<Vec<_>, _>>()?;
    texts.retain(|text| !text.is_empty());
    let value = fields.text("encrypted_content")?.filter(|value| !value.is_empty());
    Ok(Reasoning {
        text: Text::join(&texts, PARAGRAPH),
        state: value.map(|value| State::new(PROTOCOL, value)),
    })
}

/// Writes the members of a call's item, but for its item id and status.
pub(super) fn encode_call(call: &ToolCall, out: &mut Writer) {
    let (tag, member) = match call.kind {
        CallKind::Function => ("function_call", "arguments"),
        CallKind::Freeform => ("custom_tool_call", "input"),
        CallKind::ToolSearch => ("tool_search_call", "arguments"),
    };
    out.tag("type", tag);
    out.field("call_id", &call.id);
    if call.kind == CallKind::ToolSearch {
        out.tag("execution", "client");
        out.field(member, call.arguments.to_object().unwrap_or(Json::EMPTY_OBJECT));
    } else {
        out.field("name", &call.name);
        out.optional("namespace", call.namespace.as_ref());
        out.field(member, call.arguments.to_text());
    }
}

/// Writes the members of a reasoning item, but for its id.
pub(super) fn encode_reasoning(reasoning: &Reasoning, out: &mut Writer) {
    out.tag("type", "reasoning");
    out.member("summary").array(|out| {
        if !reasoning.text.is_empty() {
            encode_thought("summary_text", &reasoning.text, out);
        }
    });
    out.optional("encrypted_content", reasoning.state.as_ref().map(|state| &state.value));
}

pub(super) fn encode_thought(tag: &'static str, text: &Text, out: &mut Writer) {
    out.object(|out| {
        out.tag("type", tag);
        out.field("text", text);
    });
}
