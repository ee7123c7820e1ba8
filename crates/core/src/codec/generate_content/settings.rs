//! `generationConfig`, and the settings that stand beside it.

use super::{enum_name, note_cache_mark, repeated, schema, tool, usage};
use crate::json::{Fields, Invalid, Node, Writer};
use crate::model::{
    Effort, Located, OutputFormat, OutputSchema, Request, Sampling, Schema, Settings, Thinking, Tier, Weight,
};
use crate::notes::Notes;

const GENERATION: &str = "generationConfig";
const THINKING: &str = "thinkingConfig";

const SAMPLING: &[(Sampling, &str)] = &[
    (Sampling::Temperature, "temperature"),
    (Sampling::TopP, "topP"),
    (Sampling::TopK, "topK"),
    (Sampling::FrequencyPenalty, "frequencyPenalty"),
    (Sampling::PresencePenalty, "presencePenalty"),
    (Sampling::Seed, "seed"),
];

pub(super) fn decode(mut fields: Fields<'_>) -> Result<Settings, Invalid> {
    let mut settings = Settings {
        tier: Located::take_known(&mut fields, "serviceTier", |name| {
            Tier::parse(name).filter(|tier| *tier != Tier::Other)
        }),
        continuation: Located::take(&mut fields, "continuationToken", Node::text)?,
        ..Settings::default()
    };
    fields.read(GENERATION, |config| decode_generation(config, &mut settings))?;
    fields.read("toolConfig", |config| tool::decode_config(config, &mut settings))?;
    let weights = [
        ("cachedContent", Weight::Held),
        ("generationOutputConfig", Weight::Held),
        // Here it turns on the project's logs, from which no conversation can be continued.
        ("store", weight_if(is_on(fields.node(), "store"), Weight::Hint)),
    ];
    settings.extras.keep("", fields, &weights);
    Ok(settings)
}

fn is_on(object: Node<'_>, name: &str) -> bool {
    object.get(name).is_some_and(|flag| flag.bytes() == b"true")
}

fn weight_if(matters: bool, weight: Weight) -> Weight {
    if matters { weight } else { Weight::Bookkeeping }
}

fn decode_generation(node: Node<'_>, settings: &mut Settings) -> Result<(), Invalid> {
    let mut fields = node.fields()?;
    settings.max_output_tokens = Located::take(&mut fields, "maxOutputTokens", Node::u64)?;
    settings.stop =
        Located::take(&mut fields, "stopSequences", tool::texts)?.filter(|stop| !stop.value.is_empty());
    settings.candidates = Located::take(&mut fields, "candidateCount", Node::u64)?;
    settings.take_sampling(&mut fields, SAMPLING)?;
    settings.format = take_format(&mut fields);
    fields.read(THINKING, |config| decode_thinking(config, settings))?;
    let is_text = |modality| enum_name(modality, &["TEXT"]).is_ok_and(|name| name == "TEXT");
    let wants_media = !node.get("responseModalities").into_iter().flat_map(repeated).all(is_text);
    let logprobs = weight_if(is_on(node, "responseLogprobs"), Weight::Contract);
    let is_plain = node.get("responseMimeType").is_none_or(|mime| is_type(mime, "text/plain"));
    let weights = [
        ("responseModalities", weight_if(wants_media, Weight::Contract)),
        ("responseLogprobs", logprobs),
        ("logprobs", logprobs),
        ("responseMimeType", weight_if(!is_plain, Weight::Contract)),
        ("responseSchema", Weight::Contract),
        ("responseJsonSchema", Weight::Contract),
        ("responseFormat", Weight::Contract),
    ];
    settings.extras.keep(GENERATION, fields, &weights);
    Ok(())
}

/// Whether this is the media type `wanted`, which `responseFormat` spells like `APPLICATION_JSON`.
fn is_type(mime: Node<'_>, wanted: &str) -> bool {
    mime.str().is_ok_and(|mime| mime.replace('_', "/").eq_ignore_ascii_case(wanted))
}

/// Takes the fields that ask for JSON. Those that ask for anything else stay unread.
fn take_format(fields: &mut Fields<'_>) -> Option<Located<OutputFormat>> {
    let config = fields.node();
    let by_modality = config.get("responseFormat").and_then(|formats| sole(repeated(formats)));
    let text = by_modality.and_then(|format| sole(format.children())).filter(|only| only.is_named("text"));
    let mime = text.map_or(config.get("responseMimeType"), |text| text.get("mimeType"));
    if mime.is_some_and(|mime| !mime.is_vacant() && !is_type(mime, "application/json")) {
        return None;
    }
    let schema = match text {
        Some(text) => text.get("schema").or(text.get("jsonSchema")).map(schema::decode),
        None => schema::take(fields, "responseJsonSchema", "responseSchema"),
    };
    let format = schema.map(with_schema).or_else(|| {
        mime.filter(|mime| !mime.is_vacant()).map(|mime| Located::new(OutputFormat::Json, mime.at()))
    })?;
    fields.skip(if text.is_some() { &["responseMimeType", "responseFormat"] } else { &["responseMimeType"] });
    Some(format)
}

fn sole<T>(mut items: impl Iterator<Item = T>) -> Option<T> {
    items.next().filter(|_| items.next().is_none())
}

fn with_schema(schema: Schema) -> Located<OutputFormat> {
    let at = schema.at;
    Located::new(
        OutputFormat::Schema(OutputSchema { name: None, description: None, schema, strict: true }),
        at,
    )
}

fn decode_thinking(node: Node<'_>, settings: &mut Settings) -> Result<(), Invalid> {
    let mut fields = node.fields()?;
    settings.summaries = Located::take(&mut fields, "includeThoughts", Node::bool)?;
    settings.effort = Located::take_known(&mut fields, "thinkingLevel", Effort::parse);
    settings.thinking = Located::take(&mut fields, "thinkingBudget", |budget| match budget.i64()? {
        -1 => Ok(Thinking::Adaptive),
        0 => Ok(Thinking::Off),
        tokens @ 1.. => Ok(Thinking::Budget(tokens.unsigned_abs())),
        _ => Err(budget.expected("a number of tokens, 0 for none or -1 for any")),
    })?;
    settings.extras.keep(THINKING, fields, &[]);
    Ok(())
}

pub(super) fn encode(request: &Request, out: &mut Writer, notes: &mut Notes) {
    let settings = &*request.settings;
    out.member(GENERATION).object(|out| {
        out.optional("maxOutputTokens", settings.max_output_tokens.as_ref());
        settings.write_sampling(SAMPLING, out, notes);
        out.optional("stopSequences", settings.stop.as_ref());
        out.optional("candidateCount", settings.candidates.as_ref());
        if let Some(format) = &settings.format {
            encode_format(format, out, notes);
        }
        encode_thinking(settings, out, notes);
        settings.extras.write(GENERATION, out);
    });
    tool::encode_config(request, out, notes);
    out.optional("continuationToken", settings.continuation.as_ref());
    if let Some(tier) = &settings.tier {
        match usage::tier_name(tier.value) {
            Some(name) => out.tag("serviceTier", name),
            None => notes.dropped("tier_dropped", tier.at, "the target has no such service tier"),
        }
    }
    note_cache_mark(settings.cache.as_ref(), notes);
    if let Some(key) = &settings.cache_key {
        notes.dropped("cache_key_dropped", key.at, "the target finds its cache by the prompt alone");
    }
    if let Some(user) = &settings.user {
        notes.dropped("user_dropped", user.at, "the target takes no identifier of the end user");
    }
    if let Some(previous) = &settings.previous {
        notes.blocked(
            "previous_unsupported",
            previous.at,
            "the target stores no exchanges; send the history",
        );
    }
    settings.extras.write("", out);
}

fn encode_format(format: &Located<OutputFormat>, out: &mut Writer, notes: &mut Notes) {
    out.tag("responseMimeType", "application/json");
    let OutputFormat::Schema(output) = &format.value else { return };
    out.field("responseJsonSchema", &output.schema);
    if output.description.is_some() {
        notes.dropped(
            "format_description_dropped",
            format.at,
            "the target takes no description of the format",
        );
    }
}

fn encode_thinking(settings: &Settings, out: &mut Writer, notes: &mut Notes) {
    let mode = settings.thinking.as_ref();
    let mut level = settings.effort.as_ref();
    let is_off = level.take_if(|level| level.value == Effort::None).is_some()
        || mode.is_some_and(|mode| mode.value == Thinking::Off);
    if let Some(level) = level.take_if(|_| is_off) {
        notes.dropped("effort_dropped", level.at, "the target takes no effort with thinking off");
    }
    // The vendor refuses a level and a budget together.
    let budget = match mode.map(|mode| (mode.value, mode.at)) {
        _ if is_off => Some(0),
        Some((Thinking::Adaptive, _)) if level.is_none() => Some(-1),
        Some((Thinking::Budget(tokens), _)) if level.is_none() => Some(tokens.try_into().unwrap_or(i32::MAX)),
        Some((Thinking::Budget(_) | Thinking::BetweenTools, at)) => {
            notes.dropped("thinking_dropped", at, "the target decides when to think, by its level");
            None
        }
        Some((Thinking::Adaptive | Thinking::Off, _)) | None => None,
    };
    if let Some(level) = level.filter(|level| level.value == Effort::Max) {
        notes.changed("effort_changed", level.at, "the target's highest level is xhigh");
    }
    if budget.is_some() || level.is_some() || settings.summaries.is_some() || settings.extras.has(THINKING) {
        out.member(THINKING).object(|out| {
            out.optional("includeThoughts", settings.summaries.as_ref());
            out.optional("thinkingBudget", budget);
            let name = level.map(|level| level.value.min(Effort::Xhigh).name().to_ascii_uppercase());
            out.optional("thinkingLevel", name);
            settings.extras.write(THINKING, out);
        });
    }
}
