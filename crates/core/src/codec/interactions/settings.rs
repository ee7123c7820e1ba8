//! Everything in a request but the model, the input and the tools.

use super::content::tag_of;
use super::tool;
use crate::json::{Fields, Invalid, Node, Writer};
use crate::model::{
    CacheMark, Effort, Extras, Located, OutputFormat, OutputSchema, Request, Sampling, Schema, Settings,
    Thinking, Tier, Tool, Weight,
};
use crate::notes::Notes;

const CONFIG: &str = "generation_config";

const SAMPLING: &[(Sampling, &str)] =
    &[(Sampling::Temperature, "temperature"), (Sampling::TopP, "top_p"), (Sampling::Seed, "seed")];

const WEIGHTS: &[(&str, Weight)] = &[
    ("agent", Weight::Contract),
    ("agent_config", Weight::Contract),
    ("background", Weight::Contract),
    ("cached_content", Weight::Held),
    ("environment", Weight::Held),
    ("input_mode", Weight::Contract),
    ("response_format", Weight::Contract),
    ("response_mime_type", Weight::Contract),
    ("response_modalities", Weight::Contract),
    ("webhook_config", Weight::Contract),
];

const CONFIG_WEIGHTS: &[(&str, Weight)] = &[
    ("image_config", Weight::Contract),
    ("speech_config", Weight::Contract),
    ("stream_function_call_arguments", Weight::Bookkeeping),
    ("transcription_config", Weight::Contract),
    ("video_config", Weight::Contract),
];

/// Members that can be given their default, and that default.
const DEFAULTS: [(&str, &str); 4] = [
    ("background", "false"),
    ("input_mode", r#""immediate""#),
    ("response_mime_type", r#""text/plain""#),
    ("response_modalities", r#"["text"]"#),
];

/// Reads the settings. The tool choice can make `tools` strict.
pub(super) fn decode(mut fields: Fields<'_>, tools: &mut [Tool]) -> Result<Settings, Invalid> {
    let tier = |name: &str| Tier::parse(name).filter(|tier| *tier != Tier::Other);
    let mut settings = Settings {
        store: Located::take(&mut fields, "store", Node::bool)?,
        previous: Located::take(&mut fields, "previous_interaction_id", Node::text)?
            .filter(|id| !id.value.is_empty()),
        continuation: Located::take(&mut fields, "continuation_token", Node::text)?,
        tier: Located::take_known(&mut fields, "service_tier", tier),
        ..Settings::default()
    };
    settings.format = decode_format(&mut fields, &mut settings.extras)?;
    if let Some(mut config) = fields.read(CONFIG, Node::fields)? {
        settings.max_output_tokens = Located::take(&mut config, "max_output_tokens", Node::u64)?;
        settings.stop = Located::take(&mut config, "stop_sequences", |list| list.list(Node::text))?;
        settings.take_sampling(&mut config, SAMPLING)?;
        settings.effort = Located::take_known(&mut config, "thinking_level", Effort::parse);
        settings.summaries = Located::take_known(&mut config, "thinking_summaries", |wanted| match wanted {
            "auto" => Some(true),
            "none" => Some(false),
            _ => None,
        });
        settings.tool_choice =
            Located::take(&mut config, "tool_choice", |node| tool::decode_choice(node, tools))?;
        settings.extras.keep(CONFIG, config, CONFIG_WEIGHTS);
    }
    for (name, default) in DEFAULTS {
        let is_default = |node: &Node<'_>| node.json().compact().as_str().eq_ignore_ascii_case(default);
        if let Some(member) = fields.node().get(name).filter(is_default) {
            fields.take(name);
            settings.extras.add("", member, Weight::Bookkeeping);
        }
    }
    settings.extras.keep("", fields, WEIGHTS);
    Ok(settings)
}

/// Takes a format of text. One that asks for other media stays unread.
fn decode_format(
    fields: &mut Fields<'_>,
    extras: &mut Extras,
) -> Result<Option<Located<OutputFormat>>, Invalid> {
    let json = |mime: &str| (mime == "application/json").then_some(OutputFormat::Json);
    let any_json = Located::take_known(fields, "response_mime_type", json);
    let Some(mut node) = fields.node().get("response_format") else { return Ok(any_json) };
    if node.is_array() && node.children().count() == 1 {
        node = node.children().next().unwrap_or(node);
    }
    let (schema, any_json) = match &tag_of(node).to_ascii_lowercase()[..] {
        b"text" => {
            let mut format = node.fields()?;
            format.take("type");
            let any_json = Located::take_known(&mut format, "mime_type", json).or(any_json);
            Located::take_known(&mut format, "mime_type", |mime| (mime == "text/plain").then_some(()));
            let schema = format.take("schema");
            extras.keep("response_format", format, &[("mime_type", Weight::Contract)]);
            (schema, any_json)
        }
        // The older form is the schema itself.
        b"" | b"object" | b"array" | b"string" | b"number" | b"integer" | b"boolean"
            if node.is_object() && !node.is_vacant() =>
        {
            (Some(node), any_json)
        }
        _ => return Ok(any_json),
    };
    fields.take("response_format");
    let Some(schema) = schema.map(Schema::decode).transpose()? else { return Ok(any_json) };
    let output = OutputSchema { name: None, description: None, schema, strict: true };
    Ok(Some(Located::new(OutputFormat::Schema(output), node.at())))
}

pub(super) fn encode(request: &Request, out: &mut Writer, notes: &mut Notes) {
    let settings = &*request.settings;
    out.optional("store", settings.store.as_ref());
    out.optional("previous_interaction_id", settings.previous.as_ref());
    out.optional("continuation_token", settings.continuation.as_ref());
    if let Some(tier) = &settings.tier {
        match tier.value {
            Tier::Flex => out.tag("service_tier", "flex"),
            Tier::Standard => out.tag("service_tier", "standard"),
            Tier::Priority => out.tag("service_tier", "priority"),
            Tier::Other => notes.dropped("tier_dropped", tier.at, "the target has no such service tier"),
        }
    }
    if let Some(format) = &settings.format {
        encode_format(format, &settings.extras, out, notes);
    }
    // An agent takes no such member, even an empty one.
    if settings.extras.get("", "agent").is_none() {
        out.member(CONFIG).object(|out| encode_config(request, out, notes));
    }
    note_unsupported(request, notes);
    settings.extras.write("", out);
}

fn encode_config(request: &Request, out: &mut Writer, notes: &mut Notes) {
    let settings = &*request.settings;
    out.optional("max_output_tokens", settings.max_output_tokens.as_ref());
    out.optional("stop_sequences", settings.stop.as_ref());
    settings.write_sampling(SAMPLING, out, notes);
    if let Some(effort) = &settings.effort {
        let level = effort.value.clamp(Effort::Minimal, Effort::Xhigh);
        if level != effort.value {
            notes.changed("effort_changed", effort.at, format!("the nearest level is `{}`", level.name()));
        }
        out.tag("thinking_level", level.name());
    }
    let summaries = settings.summaries.as_ref().map(|wanted| if wanted.value { "auto" } else { "none" });
    out.optional("thinking_summaries", summaries);
    tool::encode_choice(request, out, notes);
    settings.extras.write(CONFIG, out);
}

fn encode_format(format: &Located<OutputFormat>, extras: &Extras, out: &mut Writer, notes: &mut Notes) {
    if extras.get("", "response_format").is_some() {
        return out.tag("response_mime_type", "application/json");
    }
    out.member("response_format").object(|out| {
        out.tag("type", "text");
        if extras.get("response_format", "mime_type").is_none() {
            out.tag("mime_type", "application/json");
        }
        if let OutputFormat::Schema(output) = &format.value {
            out.field("schema", &output.schema);
            if output.description.is_some() {
                let message = "the target takes no description of the format";
                notes.dropped("format_description_dropped", format.at, message);
            }
        }
        extras.write("response_format", out);
    });
}

fn note_unsupported(request: &Request, notes: &mut Notes) {
    let settings = &*request.settings;
    note_cache(settings.cache, notes);
    if let Some(key) = &settings.cache_key {
        notes.dropped("cache_key_dropped", key.at, "the target finds its cache by the prompt alone");
    }
    if let Some(user) = &settings.user {
        notes.dropped("user_dropped", user.at, "the target takes no identifier of the end user");
    }
    if let Some(thinking) = settings.thinking.as_ref().filter(|mode| mode.value != Thinking::Adaptive) {
        notes.dropped("thinking_dropped", thinking.at, "the target takes only a level of thinking");
    }
    if let Some(candidates) = settings.candidates.as_ref().filter(|count| count.value > 1) {
        notes.blocked("candidates_unsupported", candidates.at, "the target gives one answer; ask for one");
    }
}

pub(super) fn note_cache(mark: Option<CacheMark>, notes: &mut Notes) {
    if let Some(mark) = mark {
        notes.dropped("cache_mark_dropped", mark.at, "the target chooses by itself what to cache");
    }
}
