//! Everything in a request but the model, the messages and the tools.

use super::{Dialect, PROTOCOL, SPELLING, cache, tool};
use crate::codec::openai_tier::tier_name;
use crate::json::{Fields, Invalid, Json, Node, Text, Writer};
use crate::model::{
    Effort, Extras, Located, OutputFormat, OutputSchema, Request, Sampling, Schema, Settings, Thinking, Tier,
    Weight,
};
use crate::notes::Notes;
use crate::registry::Capabilities;

/// The last of these is known only to lookalike servers.
const SAMPLING: &[(Sampling, &str)] = &[
    (Sampling::Temperature, "temperature"),
    (Sampling::TopP, "top_p"),
    (Sampling::FrequencyPenalty, "frequency_penalty"),
    (Sampling::PresencePenalty, "presence_penalty"),
    (Sampling::Seed, "seed"),
    (Sampling::TopK, "top_k"),
];

const WEIGHTS: &[(&str, Weight)] = &[
    ("audio", Weight::Contract),
    ("functions", Weight::Contract),
    ("function_call", Weight::Contract),
    ("logprobs", Weight::Contract),
    ("top_logprobs", Weight::Contract),
    ("modalities", Weight::Contract),
    ("response_format", Weight::Contract),
    // The ways in which local servers constrain an answer, and documents that they put in the prompt.
    ("grammar", Weight::Contract),
    ("json_schema", Weight::Contract),
    ("guided_json", Weight::Contract),
    ("guided_choice", Weight::Contract),
    ("guided_regex", Weight::Contract),
    ("guided_grammar", Weight::Contract),
    ("structured_outputs", Weight::Contract),
    ("documents", Weight::Contract),
];

/// Members, with the compact value at which they ask for nothing.
const DEFAULTS: &[(&str, &str)] = &[
    ("logprobs", "false"),
    ("top_logprobs", "0"),
    ("modalities", r#"["text"]"#),
    ("response_format", r#"{"type":"text"}"#),
    ("service_tier", r#""auto""#),
];

pub(super) fn decode(mut fields: Fields<'_>) -> Result<Settings, Invalid> {
    let body = fields.node();
    let older_limit = Located::take(&mut fields, "max_tokens", Node::i64)?;
    // Local servers take a negative limit for none.
    let older_limit =
        older_limit.and_then(|limit| Some(Located::new(limit.value.try_into().ok()?, limit.at)));
    let choice = if tool::has_legacy_functions(body) { "function_call" } else { "tool_choice" };
    let stops =
        |stop: Node<'_>| if stop.is_string() { Ok(vec![stop.text()?]) } else { stop.list(Node::text) };
    let tier = |name: &str| Tier::parse(name).filter(|tier| name == "fast" || tier_name(*tier) == Some(name));
    let mut settings = Settings {
        max_output_tokens: Located::take(&mut fields, "max_completion_tokens", Node::u64)?.or(older_limit),
        stop: Located::take(&mut fields, "stop", stops)?.filter(|stop| !stop.value.is_empty()),
        candidates: Located::take(&mut fields, "n", Node::u64)?,
        tool_choice: Located::take(&mut fields, choice, tool::decode_choice)?,
        parallel_calls: Located::take(&mut fields, "parallel_tool_calls", Node::bool)?,
        effort: Located::take_known(&mut fields, "reasoning_effort", Effort::parse),
        cache_key: Located::take(&mut fields, "prompt_cache_key", Node::text)?,
        tier: Located::take_known(&mut fields, "service_tier", tier),
        user: Located::take(&mut fields, "user", Node::text)?,
        store: Located::take(&mut fields, "store", Node::bool)?,
        ..Settings::default()
    };
    if let (Some(older), None) = (body.get("max_tokens"), body.get("max_completion_tokens")) {
        settings.extras.add(SPELLING, older, Weight::Bookkeeping);
    }
    settings.take_sampling(&mut fields, SAMPLING)?;
    settings.cache = cache::decode(&mut fields, &mut settings.extras)?;
    if settings.user.is_none()
        && let Some(user) = fields.take("safety_identifier")
    {
        settings.user = Some(Located::new(user.text()?, user.at()));
        settings.extras.add(SPELLING, user, Weight::Bookkeeping);
    }
    if let Some(mut options) = fields.read("stream_options", Node::fields)? {
        settings.stream_usage = options.bool("include_usage")?;
        settings.extras.keep("stream_options", options, &[("include_obfuscation", Weight::Bookkeeping)]);
    }
    if let Some(format) = body.get("response_format") {
        let known = decode_format(format, &mut settings.extras)?;
        settings.format = known
            .map(|known| Located::new(known, format.at()))
            .inspect(|_| fields.skip(&["response_format"]));
    }
    for (name, default) in DEFAULTS {
        if let Some(member) = body.get(name).filter(|member| member.json().compact().as_str() == *default) {
            fields.take(name);
            settings.extras.add("", member, Weight::Bookkeeping);
        }
    }
    settings.extras.keep("", fields, WEIGHTS);
    Ok(settings)
}

/// `None` for a format that the model has no name for.
fn decode_format(node: Node<'_>, extras: &mut Extras) -> Result<Option<OutputFormat>, Invalid> {
    let mut fields = node.fields()?;
    let format = match fields.require("type")?.escaped()? {
        b"json_object" => OutputFormat::Json,
        b"json_schema" => {
            let mut inner = fields.require("json_schema")?.fields()?;
            let Some(schema) = inner.read("schema", Schema::decode)? else { return Ok(None) };
            let (name, description) = (inner.text("name")?, inner.text("description")?);
            let strict = inner.bool("strict")?.unwrap_or(false);
            extras.keep("json_schema", inner, &[]);
            OutputFormat::Schema(OutputSchema { name, description, schema, strict })
        }
        _ => return Ok(None),
    };
    extras.keep("response_format", fields, &[("schema", Weight::Contract)]);
    Ok(Some(format))
}

pub(super) fn encode(request: &Request, dialect: Dialect<'_>, out: &mut Writer, notes: &mut Notes) {
    let Dialect { target, as_written, .. } = dialect;
    if let Some(members) = request.settings.source(PROTOCOL) {
        return encode_kept(members, &request.settings, target, out, notes);
    }
    let (settings, extras) = (&*request.settings, &request.settings.extras);
    let keeps_older = extras.get(SPELLING, "max_tokens").is_some()
        && !target.refused_limit_fields.iter().any(|name| name == "max_tokens");
    let limit = if target.legacy_limit_field || keeps_older { "max_tokens" } else { "max_completion_tokens" };
    out.optional(limit, settings.max_output_tokens.as_ref());
    settings.write_sampling(&SAMPLING[..SAMPLING.len() - usize::from(!as_written)], out, notes);
    out.optional("stop", settings.stop.as_ref().filter(|stop| !stop.value.is_empty()));
    out.optional("n", settings.candidates.as_ref().filter(|count| as_written || count.value > 1));
    if let Some(choice) = &settings.tool_choice {
        tool::encode_choice(choice, request.tools(), dialect, out, notes);
    }
    let matters =
        |parallel: &&Located<bool>| as_written || !parallel.value && tool::any_listed(request.tools());
    out.optional("parallel_tool_calls", settings.parallel_calls.as_ref().filter(matters));
    if let Some(format) = &settings.format {
        encode_format(&format.value, extras, dialect, out.member("response_format"));
    }
    out.optional("reasoning_effort", settings.effort.as_ref().map(|effort| effort.value.name()));
    if let Some(mark) = settings.cache.as_ref().filter(|_| cache::was_control(extras)) {
        cache::encode(mark, extras, out);
    }
    out.optional("prompt_cache_key", settings.cache_key.as_ref());
    if let Some(tier) = &settings.tier {
        match tier_name(tier.value) {
            Some(name) => out.tag("service_tier", name),
            None => notes.dropped("tier_dropped", tier.at, "the target has no such service tier"),
        }
    }
    let user = if extras.get(SPELLING, "safety_identifier").is_some() { "safety_identifier" } else { "user" };
    out.optional(user, settings.user.as_ref());
    // Nothing is stored unless asked for, and many servers refuse the field.
    out.optional("store", settings.store.as_ref().filter(|_| as_written));
    let usage = if as_written { settings.stream_usage } else { Some(true) };
    if request.streams()
        && !target.refuses_stream_options
        && (usage.is_some() || extras.has("stream_options"))
    {
        out.member("stream_options").object(|out| {
            out.optional("include_usage", usage);
            extras.write("stream_options", out);
        });
    }
    extras.write("", out);
    note_unsayable(settings, dialect, notes);
}

/// Writes the client's own members, but for those that the target does not know.
fn encode_kept(
    members: &[(Text, Json)],
    settings: &Settings,
    target: &Capabilities,
    out: &mut Writer,
    notes: &mut Notes,
) {
    let renames = target.legacy_limit_field && members.iter().any(|(key, _)| key == "max_completion_tokens");
    for (key, value) in members {
        match key.escaped() {
            b"stream_options" if target.refuses_stream_options => {}
            b"max_completion_tokens" | b"max_tokens" if renames => {}
            _ => out.key(key).value(value),
        }
    }
    if let Some(limit) = settings.max_output_tokens.as_ref().filter(|_| renames) {
        notes.changed("limit_renamed", limit.at, "the target reads its output limit from `max_tokens`");
        out.field("max_tokens", limit);
    }
}

fn encode_format(format: &OutputFormat, extras: &Extras, dialect: Dialect<'_>, out: &mut Writer) {
    out.object(|out| {
        match format {
            OutputFormat::Json => out.tag("type", "json_object"),
            OutputFormat::Schema(output) => {
                out.tag("type", "json_schema");
                out.member("json_schema").object(|out| {
                    out.optional(
                        "name",
                        output.name.clone().or_else(|| (!dialect.as_written).then(|| "response".into())),
                    );
                    out.optional("description", output.description.as_ref());
                    out.field("schema", &output.schema);
                    out.optional("strict", output.strict.then_some(true));
                    extras.write("json_schema", out);
                });
            }
        }
        extras.write("response_format", out);
    });
}

fn note_unsayable(settings: &Settings, dialect: Dialect<'_>, notes: &mut Notes) {
    let effort = settings.effort.as_ref().map(|effort| effort.value);
    let is_said = |mode| mode == Thinking::Adaptive || mode == Thinking::Off && effort == Some(Effort::None);
    if let Some(thinking) = settings.thinking.as_ref().filter(|thinking| !is_said(thinking.value)) {
        notes.dropped("thinking_dropped", thinking.at, "the target's reasoning is set by effort alone");
    }
    let shows_reasoning = dialect.target.reasoning_field.is_some();
    if let Some(summaries) = settings.summaries.as_ref().filter(|wanted| wanted.value && !shows_reasoning) {
        notes.dropped(
            "summaries_dropped",
            summaries.at,
            "the target cannot be asked for reasoning summaries",
        );
    }
    if let Some(mark) =
        settings.cache.filter(|mark| mark.lifetime.is_some() && !cache::was_control(&settings.extras))
    {
        notes.dropped("cache_mark_dropped", mark.at, "the target caches by itself, for a time of its own");
    }
    if let Some(previous) = &settings.previous {
        notes.blocked("previous_unsupported", previous.at, "the target keeps no history; send all of it");
    }
    if let Some(token) = &settings.continuation {
        notes.blocked("continuation_unsupported", token.at, "the target cannot carry on an earlier answer");
    }
}
