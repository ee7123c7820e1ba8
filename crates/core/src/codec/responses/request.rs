//! Requests.

use super::{PROTOCOL, choice, input_in, input_out, tool};
use crate::codec::openai_tier::tier_name;
use crate::json::{Fields, Invalid, Node, Text, Writer};
use crate::model::{
    Block, CacheMark, Effort, Kept, Lifetime, Located, OutputFormat, OutputSchema, Request, Role, Sampling,
    Schema, Settings, Thinking, Tier, Turn, Weight,
};
use crate::notes::Notes;
use crate::registry::Capabilities;

const SAMPLING: &[(Sampling, &str)] = &[(Sampling::Temperature, "temperature"), (Sampling::TopP, "top_p")];

const WEIGHTS: &[(&str, Weight)] = &[
    ("conversation", Weight::Held),
    ("prompt", Weight::Held),
    ("background_options", Weight::Held),
    ("background", Weight::Contract),
    ("top_logprobs", Weight::Contract),
    ("stream_options", Weight::Bookkeeping),
    ("client_metadata", Weight::Bookkeeping),
];

/// The values at which members say nothing.
const DEFAULTS: &[(&str, &str)] = &[
    ("background", "false"),
    ("top_logprobs", "0"),
    ("service_tier", "\"auto\""),
    ("truncation", "\"disabled\""),
];

const ENCRYPTED: &str = "reasoning.encrypted_content";
const LOGPROBS: &str = "message.output_text.logprobs";
const CACHE: &str = "prompt_cache_options";

/// The longest user identifier that the vendor takes.
const MOST_IN_USER: usize = 64;

pub(super) fn decode(body: Node<'_>) -> Result<Request, Invalid> {
    let mut fields = body.fields()?;
    let model = fields.read("model", Node::str)?.unwrap_or_default().into_owned();
    let stream = fields.bool("stream")?;
    let instructions = fields.read("instructions", |text| {
        let turn = Turn::new(Role::System, vec![Block::text(text.text()?, text.at())], text.at());
        Ok(Kept::new(turn, PROTOCOL, text.json()))
    })?;
    let continues =
        ["previous_response_id", "conversation", "prompt"].iter().any(|name| body.get(name).is_some());
    let input = if continues { fields.take("input") } else { Some(fields.require("input")?) };
    let turns = input.map(input_in::decode).transpose()?.unwrap_or_default();
    let tools =
        fields.read("tools", |tools| Ok(Kept::new(tool::decode_all(tools)?, PROTOCOL, tools.json())))?;
    let apart = ["model", "stream", "instructions", "input", "tools"];
    let settings = Kept::members(decode_settings(fields)?, PROTOCOL, body, &apart);
    Ok(Request { model, stream, instructions, turns, tools, settings, ..Request::default() })
}

fn decode_settings(mut fields: Fields<'_>) -> Result<Settings, Invalid> {
    let mut settings = Settings {
        max_output_tokens: Located::take(&mut fields, "max_output_tokens", Node::u64)?,
        tool_choice: Located::take(&mut fields, "tool_choice", choice::decode)?,
        parallel_calls: Located::take(&mut fields, "parallel_tool_calls", Node::bool)?,
        cache_key: Located::take(&mut fields, "prompt_cache_key", Node::text)?,
        user: Located::take(&mut fields, "safety_identifier", Node::text)?,
        store: Located::take(&mut fields, "store", Node::bool)?,
        previous: Located::take(&mut fields, "previous_response_id", Node::text)?,
        // A tier that only this vendor has keeps its name among the extras.
        tier: Located::take_known(&mut fields, "service_tier", |name| {
            Tier::parse(name).filter(|tier| *tier != Tier::Other)
        }),
        ..Settings::default()
    };
    if settings.user.is_none() {
        settings.user = Located::take(&mut fields, "user", Node::text)?;
    }
    settings.take_sampling(&mut fields, SAMPLING)?;
    fields.read("reasoning", |reasoning| decode_reasoning(reasoning.fields()?, &mut settings))?;
    fields.read("text", |text| decode_text(text.fields()?, &mut settings))?;
    fields.read(CACHE, |options| decode_cache(options.fields()?, &mut settings))?;
    if let Some(include) = fields.take("include") {
        let names = include.list(Node::str)?;
        let weight = if names.iter().any(|name| name == LOGPROBS) {
            Weight::Contract
        } else if names.iter().any(|name| name != ENCRYPTED) {
            Weight::Hint
        } else {
            Weight::Bookkeeping
        };
        settings.extras.add("include", include, weight);
    }
    settings.extras.keep("", fields, WEIGHTS);
    for extra in &mut settings.extras.0 {
        if DEFAULTS.iter().any(|(name, value)| extra.key == *name && extra.value.as_str() == *value) {
            extra.weight = Weight::Bookkeeping;
        }
    }
    Ok(settings)
}

fn decode_reasoning(mut fields: Fields<'_>, settings: &mut Settings) -> Result<(), Invalid> {
    settings.effort = Located::take_known(&mut fields, "effort", Effort::parse);
    if let Some(summary) = fields.take("summary").or_else(|| fields.take("generate_summary")) {
        settings.summaries = Some(Located::new(summary.str()? != "none", summary.at()));
        settings.extras.add("summary", summary, Weight::Bookkeeping);
    }
    settings.extras.keep("reasoning", fields, &[("generate_summary", Weight::Bookkeeping)]);
    Ok(())
}

fn decode_text(mut fields: Fields<'_>, settings: &mut Settings) -> Result<(), Invalid> {
    if let Some(node) = fields.take("format") {
        let mut format = node.fields()?;
        let known = match format.require("type")?.escaped()? {
            b"json_object" => Some(OutputFormat::Json),
            b"json_schema" => Some(OutputFormat::Schema(OutputSchema {
                name: format.text("name")?,
                description: format.text("description")?,
                schema: Schema::decode(format.require("schema")?)?,
                strict: format.bool("strict")?.unwrap_or(false),
            })),
            other => {
                settings.extras.add(
                    "text",
                    node,
                    if other == b"text" { Weight::Bookkeeping } else { Weight::Contract },
                );
                None
            }
        };
        if let Some(known) = known {
            settings.format = Some(Located::new(known, node.at()));
            settings.extras.keep("format", format, &[]);
        }
    }
    settings.extras.keep("text", fields, &[]);
    Ok(())
}

/// In explicit mode nothing is cached but at the breakpoints.
fn decode_cache(mut fields: Fields<'_>, settings: &mut Settings) -> Result<(), Invalid> {
    if fields.node().get("mode").is_none_or(|mode| mode.bytes() != b"\"explicit\"") {
        let named = |name: &str| Lifetime::ALL.into_iter().find(|lifetime| lifetime.name() == name);
        let lifetime = Located::take_known(&mut fields, "ttl", named).map(|lifetime| lifetime.value);
        settings.cache = Some(CacheMark { lifetime, at: fields.at() });
    }
    settings.extras.keep(CACHE, fields, &[("mode", Weight::Bookkeeping), ("prewarm", Weight::Contract)]);
    Ok(())
}

pub(super) fn encode(request: &Request, target: &Capabilities, out: &mut Writer, notes: &mut Notes) {
    let is_own = request.protocol == Some(PROTOCOL);
    // `instructions` is a bare string, and the vendor looks for the word "JSON" in `input` alone.
    let wants_json = matches!(request.settings.format, Some(Located { value: OutputFormat::Json, .. }));
    let is_plain =
        |turn: &Turn| turn.blocks.iter().all(|block| block.as_text().is_some() && block.cache.is_none());
    let lead = request.instructions.as_deref().filter(|turn| !is_plain(turn) || wants_json && !is_own);
    out.object(|out| {
        out.field("model", &request.model);
        out.optional("stream", request.stream);
        request.settings.write(PROTOCOL, out, |settings, out| {
            encode_settings(settings, is_own, target, out, notes);
            choice::encode(request, out, notes);
        });
        if let Some(tools) = &request.tools {
            tools.write(PROTOCOL, out.member("tools"), |tools, out| {
                tool::encode_listed(tools, is_own, out, notes)
            });
        }
        if let Some(instructions) = request.instructions.as_ref().filter(|_| lead.is_none()) {
            instructions.write(PROTOCOL, out.member("instructions"), input_out::encode_text);
        }
        input_out::encode(request, lead, target, out, notes);
    });
}

fn encode_settings(
    settings: &Settings,
    is_own: bool,
    target: &Capabilities,
    out: &mut Writer,
    notes: &mut Notes,
) {
    // The vendor stores by default, which a client of another protocol has not agreed to.
    let store = settings.store.as_ref().map(|store| store.value).or((!is_own).then_some(false));
    out.optional("store", store);
    // A model that does not reason refuses to be asked for encrypted content.
    let reasons = target.reasoning.efforts.as_ref().is_none_or(|levels| !levels.is_empty());
    encode_include(settings, reasons && store == Some(false), out);
    out.optional("previous_response_id", settings.previous.as_ref());
    out.optional("max_output_tokens", settings.max_output_tokens.as_ref());
    settings.write_sampling(SAMPLING, out, notes);
    out.optional("parallel_tool_calls", settings.parallel_calls.as_ref());
    encode_reasoning(settings, out, notes);
    encode_text(settings, out);
    let lifetime = settings.cache.and_then(|mark| mark.lifetime);
    if lifetime.is_some() || settings.extras.has(CACHE) {
        out.member(CACHE).object(|out| {
            out.optional("ttl", lifetime.map(Lifetime::name));
            settings.extras.write(CACHE, out);
        });
    }
    out.optional("prompt_cache_key", settings.cache_key.as_ref());
    out.optional("safety_identifier", settings.user.as_ref().map(|user| shortened(user, notes)));
    if let Some(tier) = &settings.tier {
        match tier_name(tier.value) {
            Some(name) => out.tag("service_tier", name),
            None => notes.dropped("tier_dropped", tier.at, "the target has no such service tier"),
        }
    }
    if let Some(stop) = settings.stop.as_ref().filter(|stop| !stop.value.is_empty()) {
        notes.blocked("stop_unsupported", stop.at, "the target has no stop sequences");
    }
    if let Some(candidates) = settings.candidates.as_ref().filter(|count| count.value > 1) {
        notes.blocked("candidates_unsupported", candidates.at, "the target gives one answer; ask for one");
    }
    if let Some(token) = &settings.continuation {
        notes.blocked("continuation_unsupported", token.at, "the target cannot carry on another's answer");
    }
    settings.extras.write("", out);
}

/// Reasoning that the vendor does not store can come back only as encrypted content.
fn encode_include(settings: &Settings, needs_encrypted: bool, out: &mut Writer) {
    if !needs_encrypted {
        return settings.extras.write("include", out);
    }
    let asked = settings.extras.get("include", "include").and_then(|extra| extra.value.document().ok());
    let names = asked.iter().flat_map(|list| list.root().children());
    out.member("include").array(|out| {
        names.clone().for_each(|name| out.value(name.json()));
        if !names.clone().any(|name| name.str().is_ok_and(|name| name == ENCRYPTED)) {
            out.value(ENCRYPTED);
        }
    });
}

fn shortened(key: &Located<Text>, notes: &mut Notes) -> Text {
    let plain = key.value.to_str();
    if plain.chars().count() <= MOST_IN_USER {
        return key.value.clone();
    }
    notes.changed("identifier_shortened", key.at, "the target takes 64 characters, so it was sent a digest");
    blake3::hash(plain.as_bytes()).to_hex().as_str().into()
}

fn encode_reasoning(settings: &Settings, out: &mut Writer, notes: &mut Notes) {
    let effort = settings.effort.as_ref().map(|effort| effort.value);
    if let Some(thinking) = &settings.thinking
        && !matches!((thinking.value, effort), (Thinking::Adaptive, _) | (Thinking::Off, Some(Effort::None)))
    {
        notes.dropped("thinking_dropped", thinking.at, "the target's thinking is set by effort alone");
    }
    let summarises = settings.summaries.as_ref().is_some_and(|wanted| wanted.value);
    if effort.is_none() && !summarises && !settings.extras.has("reasoning") {
        return;
    }
    out.member("reasoning").object(|out| {
        out.optional("effort", effort.map(Effort::name));
        if summarises && settings.extras.has("summary") {
            settings.extras.write("summary", out);
        } else if summarises {
            out.tag("summary", "auto");
        }
        settings.extras.write("reasoning", out);
    });
}

fn encode_text(settings: &Settings, out: &mut Writer) {
    if settings.format.is_none() && !settings.extras.has("text") {
        return;
    }
    out.member("text").object(|out| {
        if let Some(format) = &settings.format {
            out.member("format").object(|out| {
                match &format.value {
                    OutputFormat::Json => out.tag("type", "json_object"),
                    OutputFormat::Schema(output) => {
                        out.tag("type", "json_schema");
                        out.field("name", output.name.clone().unwrap_or_else(|| "response".into()));
                        out.optional("description", output.description.as_ref());
                        out.field("schema", &output.schema);
                        out.field("strict", output.strict);
                    }
                }
                settings.extras.write("format", out);
            });
        }
        settings.extras.write("text", out);
    });
}
