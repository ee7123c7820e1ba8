//! Requests.

use super::{PROTOCOL, block, tool};
use crate::json::{Fields, Invalid, Node, Writer};
use crate::model::{
    CacheMark, Effort, Extras, Kept, Located, OutputFormat, OutputSchema, Request, Role, Sampling, Schema,
    Settings, Thinking, Tier, Tool, Turn, Weight,
};
use crate::notes::Notes;

const SAMPLING: &[(Sampling, &str)] =
    &[(Sampling::Temperature, "temperature"), (Sampling::TopP, "top_p"), (Sampling::TopK, "top_k")];

const WEIGHTS: &[(&str, Weight)] = &[
    ("container", Weight::Held),
    ("thread", Weight::Held),
    ("mcp_servers", Weight::Contract),
    ("service_tier", Weight::Bookkeeping),
];

pub(super) fn decode(body: Node<'_>) -> Result<Request, Invalid> {
    let mut fields = body.fields()?;
    let model = fields.read("model", Node::str)?.unwrap_or_default().into_owned();
    let stream = fields.bool("stream")?;
    let instructions = fields.read("system", |system| {
        let blocks = if system.bytes() == b"\"\"" { Vec::new() } else { block::decode_all(system)? };
        let turn = Turn::new(Role::System, blocks, system.at());
        Ok(Kept::new(turn, PROTOCOL, system.json()))
    })?;
    let turns = fields.require("messages")?.list(decode_turn)?;
    let tools =
        fields.read("tools", |tools| Ok(Kept::new(tools.list(tool::decode)?, PROTOCOL, tools.json())))?;
    let settings = decode_settings(fields, tools.as_ref().map_or(&[], |tools| tools))?;
    let settings =
        Kept::members(settings, PROTOCOL, body, &["model", "stream", "system", "messages", "tools"]);
    Ok(Request { model, stream, instructions, turns, tools, settings, ..Request::default() })
}

fn decode_turn(node: Node<'_>) -> Result<Kept<Turn>, Invalid> {
    let mut fields = node.fields()?;
    let role = fields.require("role")?;
    let role = match role.escaped()? {
        b"user" => Role::User,
        b"assistant" => Role::Assistant,
        b"system" => Role::System,
        _ => return Err(role.expected("\"user\", \"assistant\" or \"system\"")),
    };
    let blocks = block::decode_all(fields.require("content")?)?;
    let turn = Turn { role, blocks, extras: Extras::of(fields, &[]), at: node.at() };
    Ok(Kept::new(turn, PROTOCOL, node.json()))
}

fn decode_settings(mut fields: Fields<'_>, tools: &[Tool]) -> Result<Settings, Invalid> {
    let mut settings = Settings {
        max_output_tokens: Located::take(&mut fields, "max_tokens", Node::u64)?,
        stop: Located::take(&mut fields, "stop_sequences", |list| list.list(Node::text))?,
        cache: fields.read("cache_control", CacheMark::decode)?,
        tier: Located::take_known(&mut fields, "service_tier", Tier::parse),
        // The beta's name for `output_config.format`.
        format: Located::take(&mut fields, "output_format", decode_format)?,
        ..Settings::default()
    };
    settings.take_sampling(&mut fields, SAMPLING)?;
    fields.read("tool_choice", |choice| tool::decode_choice(choice, tools, &mut settings))?;
    if let Some(mut thinking) = fields.read("thinking", Node::fields)? {
        let budget = thinking.u64("budget_tokens")?;
        let mode = Located::take_known(&mut thinking, "type", |mode| match mode {
            "disabled" => Some(Thinking::Off),
            "between_tools" => Some(Thinking::BetweenTools),
            "adaptive" => Some(Thinking::Adaptive),
            "enabled" => Some(budget.map_or(Thinking::Adaptive, Thinking::Budget)),
            _ => None,
        });
        settings.thinking = mode.map(|mode| Located::new(mode.value, thinking.at()));
        settings.summaries = Located::take_known(&mut thinking, "display", |display| match display {
            "summarized" => Some(true),
            "omitted" => Some(false),
            _ => None,
        });
        settings.extras.keep("thinking", thinking, &[]);
    }
    if let Some(mut config) = fields.read("output_config", Node::fields)? {
        settings.effort = Located::take_known(&mut config, "effort", Effort::parse);
        settings.format = Located::take(&mut config, "format", decode_format)?.or(settings.format);
        settings.extras.keep("output_config", config, &[]);
    }
    if let Some(mut metadata) = fields.read("metadata", Node::fields)? {
        settings.user = Located::take(&mut metadata, "user_id", Node::text)?;
        settings.extras.keep("metadata", metadata, &[]);
    }
    settings.extras.keep("", fields, WEIGHTS);
    Ok(settings)
}

fn decode_format(node: Node<'_>) -> Result<OutputFormat, Invalid> {
    let schema = Schema::decode(node.fields()?.require("schema")?)?;
    Ok(OutputFormat::Schema(OutputSchema { name: None, description: None, schema, strict: true }))
}

pub(super) fn encode(request: &Request, out: &mut Writer, notes: &mut Notes) {
    out.object(|out| {
        out.field("model", &request.model);
        out.optional("stream", request.stream);
        request.settings.write(PROTOCOL, out, |settings, out| encode_settings(settings, out, notes));
        if let Some(tools) = &request.tools {
            tools.write(PROTOCOL, out.member("tools"), |tools, out| {
                out.array(|out| tools.iter().for_each(|one| tool::encode(one, out, notes)));
            });
        }
        if let Some(system) = &request.instructions {
            system.write(PROTOCOL, out.member("system"), |turn, out| {
                block::encode_all(&turn.blocks, out, notes)
            });
        }
        out.member("messages").array(|out| {
            for turn in &request.turns {
                turn.write(PROTOCOL, out, |turn, out| encode_turn(turn, out, notes));
            }
        });
    });
}

fn encode_turn(turn: &Turn, out: &mut Writer, notes: &mut Notes) {
    out.object(|out| {
        let role = match turn.role {
            Role::System | Role::Developer => "system",
            Role::User => "user",
            Role::Assistant => "assistant",
        };
        out.tag("role", role);
        block::encode_all(&turn.blocks, out.member("content"), notes);
        turn.extras.write("", out);
    });
}

fn encode_settings(settings: &Settings, out: &mut Writer, notes: &mut Notes) {
    let extras = &settings.extras;
    out.optional("max_tokens", settings.max_output_tokens.as_ref());
    settings.write_sampling(SAMPLING, out, notes);
    out.optional("stop_sequences", settings.stop.as_ref());
    tool::encode_choice(settings, out, notes);
    encode_thinking(settings, out, notes);
    if settings.effort.is_some() || settings.format.is_some() || extras.has("output_config") {
        out.member("output_config").object(|out| {
            out.optional("effort", settings.effort.as_ref().map(|effort| effort.value.name()));
            if let Some(format) = &settings.format {
                encode_format(format, out, notes);
            }
            extras.write("output_config", out);
        });
    }
    block::encode_cache(settings.cache.as_ref(), out);
    if settings.user.is_some() || extras.has("metadata") {
        out.member("metadata").object(|out| {
            out.optional("user_id", settings.user.as_ref());
            extras.write("metadata", out);
        });
    }
    match &settings.tier {
        Some(Located { value: Tier::Standard, .. }) => out.tag("service_tier", "standard_only"),
        Some(tier) => notes.dropped("tier_dropped", tier.at, "the target has no such service tier"),
        None => {}
    }
    if let Some(key) = &settings.cache_key {
        notes.dropped("cache_key_dropped", key.at, "the target finds its cache by the prompt alone");
    }
    if let Some(candidates) = settings.candidates.as_ref().filter(|count| count.value > 1) {
        notes.blocked("candidates_unsupported", candidates.at, "the target gives one answer; ask for one");
    }
    extras.write("", out);
}

fn encode_thinking(settings: &Settings, out: &mut Writer, notes: &mut Notes) {
    let mode = settings.thinking.as_ref().map(|thinking| thinking.value);
    let thinks = mode.is_some_and(|mode| mode != Thinking::Off);
    if let Some(summaries) = settings.summaries.as_ref().filter(|summaries| summaries.value && !thinks) {
        notes.dropped("summaries_dropped", summaries.at, "the target gives summaries only with thinking on");
    }
    if mode.is_none() && !settings.extras.has("thinking") {
        return;
    }
    out.member("thinking").object(|out| {
        match mode {
            Some(Thinking::Off) => out.tag("type", "disabled"),
            Some(Thinking::BetweenTools) => out.tag("type", "between_tools"),
            Some(Thinking::Adaptive) => out.tag("type", "adaptive"),
            Some(Thinking::Budget(tokens)) => {
                out.tag("type", "enabled");
                out.field("budget_tokens", tokens);
            }
            None => {}
        }
        let summaries = settings.summaries.as_ref().filter(|_| thinks);
        out.optional("display", summaries.map(|wanted| if wanted.value { "summarized" } else { "omitted" }));
        settings.extras.write("thinking", out);
    });
}

fn encode_format(format: &Located<OutputFormat>, out: &mut Writer, notes: &mut Notes) {
    let OutputFormat::Schema(output) = &format.value else {
        return notes.blocked("format_unsupported", format.at, "the target needs a schema for JSON output");
    };
    if output.description.is_some() {
        notes.dropped(
            "format_description_dropped",
            format.at,
            "the target takes no description of the format",
        );
    }
    out.member("format").object(|out| {
        out.tag("type", "json_schema");
        out.field("schema", &output.schema);
    });
}
