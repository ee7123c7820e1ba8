//! The rows for what a request says.

use super::difference::SCHEMA;
use super::{Encoded, Row};
use crate::Protocol;
use crate::adapt::{Target, adapt};
use crate::json::{At, Json, Text, Writer};
use crate::model::{
    Arguments, Block, CacheMark, Content, Effort, Function, Hosted, HostedKind, Input, Lifetime, Media,
    MediaKind, MediaSource, OutputFormat, OutputSchema, Reasoning, Request, Role, Sampling, Settings, State,
    Thinking, Tool, ToolCall, ToolChoice, ToolKind, ToolResult, Turn,
};
use crate::notes::Notes;
use crate::registry::{Capabilities, Registry};

type Change = fn(&mut Request);

const PLAIN: Change = |_| {};

/// The topic, the feature, what the sample has without it, and what adds it.
const SAMPLES: &[(&str, &str, Change, Change)] = &[
    ("System", "System prompt", PLAIN, |it| it.instructions = Some(turn(Role::System, text()).into())),
    ("System", "System text in mid-conversation", PLAIN, |it| say(it, Role::System, text())),
    ("Limits and sampling", "Output limit", PLAIN, |it| set(it).max_output_tokens = Some(4096.into())),
    ("Limits and sampling", "Stop sequences", PLAIN, |it| set(it).stop = Some(vec!["TEXT".into()].into())),
    ("Limits and sampling", "Temperature", PLAIN, |it| sample(it, Sampling::Temperature, "0.5")),
    ("Limits and sampling", "Top-p", PLAIN, |it| sample(it, Sampling::TopP, "0.9")),
    ("Limits and sampling", "Top-k", PLAIN, |it| sample(it, Sampling::TopK, "40")),
    ("Limits and sampling", "Seed", PLAIN, |it| sample(it, Sampling::Seed, "7")),
    ("Tools", "Function", PLAIN, function),
    ("Tools", "Strict function", function, |it| offer(it, ToolKind::Function(definition(Some(true))))),
    ("Tools", "Web search", PLAIN, |it| {
        offer(it, ToolKind::Hosted(Hosted::new(HostedKind::WebSearch, None)))
    }),
    ("Tool results", "Call and result", function, |it| round(it, text(), false)),
    ("Tool results", "Failed result", answered, |it| round(it, text(), true)),
    ("Tool results", "Image in a result", answered, |it| round(it, image(), false)),
    ("Tool choice", "Automatic", function, |it| choose(it, ToolChoice::Auto)),
    ("Tool choice", "No tool", function, |it| choose(it, ToolChoice::None)),
    ("Tool choice", "Any tool", function, |it| choose(it, ToolChoice::Required)),
    ("Tool choice", "This tool", function, |it| {
        choose(it, ToolChoice::Named { name: "NAME".into(), namespace: None });
    }),
    ("Tool choice", "One call at a time", function, |it| set(it).parallel_calls = Some(false.into())),
    ("Structured output", "Output schema", PLAIN, |it| {
        let output =
            OutputSchema { name: None, description: None, schema: json(SCHEMA).into(), strict: true };
        set(it).format = Some(OutputFormat::Schema(output).into());
    }),
    ("Structured output", "Any JSON", PLAIN, |it| set(it).format = Some(OutputFormat::Json.into())),
    ("Reasoning", "Effort", PLAIN, effort),
    ("Reasoning", "Token budget", PLAIN, |it| set(it).thinking = Some(Thinking::Budget(2048).into())),
    ("Reasoning", "Off", PLAIN, |it| set(it).thinking = Some(Thinking::Off.into())),
    ("Reasoning", "Summaries", effort, |it| set(it).summaries = Some(true.into())),
    ("Caching", "Cache the whole prompt", PLAIN, |it| set(it).cache = Some(CacheMark::default())),
    ("Caching", "Cache marker", PLAIN, |it| mark(it, None)),
    ("Caching", "Longest lifetime", PLAIN, |it| mark(it, Some(Lifetime::TwelveHours))),
    ("Caching", "Cache key", PLAIN, |it| set(it).cache_key = Some(Text::from("KEY").into())),
];

pub(super) fn rows(registry: &Registry) -> Vec<Row> {
    let row = |&(topic, feature, without, with): &(_, _, Change, Change)| {
        Row::new(topic, feature, |protocol| {
            let mut request = Request::default();
            say(&mut request, Role::User, Content::text("PROMPT"));
            without(&mut request);
            let base = encode(&request, protocol, registry);
            with(&mut request);
            encode(&request, protocol, registry).beyond(&base)
        })
    };
    let retention = Row::new("State", "Keep the vendor from storing", |protocol| {
        let mut encoded = encode(&Request::default(), protocol, registry);
        let mut base = Encoded { body: encoded.body.clone(), notes: std::mem::take(&mut encoded.notes) };
        if let Some(members) = base.body.as_object_mut() {
            members.retain(|_, value| *value != false);
        }
        encoded.beyond(&base)
    });
    // An id means nothing to another vendor, so adaptation would block it.
    let previous = Row::new("State", "Continue a stored reply", |protocol| {
        let encode = |previous: Option<&str>| {
            let (mut request, mut out, mut notes) = (Request::default(), Writer::default(), Notes::default());
            set(&mut request).previous = previous.map(|id| Text::from(id).into());
            protocol.codec().encode_request(&request, &Capabilities::default(), &mut out, &mut notes);
            Encoded::new(&out.into_bytes(), notes.list())
        };
        encode(Some("REPLY_ID")).beyond(&encode(None))
    });
    SAMPLES.iter().map(row).chain([retention, previous]).collect()
}

/// For the protocol at its vendor, with no model's limits, and with only the markers that the sample asks for.
fn encode(request: &Request, protocol: Protocol, registry: &Registry) -> Encoded {
    let known = registry.capabilities("", protocol, Some(protocol.vendor()));
    let mut capabilities = Capabilities { assumed: None, ..Capabilities::clone(&known) };
    capabilities.cache = known.when(true).cache.clone();
    capabilities.cache.needs_markers = false;
    let target = Target { protocol, model: "MODEL", capabilities: &capabilities, issuer: None };
    let mut adapted = adapt(request, target);
    let body = adapted.encode(target).into_bytes();
    Encoded::new(&body, adapted.notes.list())
}

fn set(request: &mut Request) -> &mut Settings {
    request.settings.edit()
}

fn json(text: &'static str) -> Json {
    Json::parse(text).unwrap_or(Json::EMPTY_OBJECT)
}

pub(super) fn text() -> Content {
    Content::text("TEXT")
}

pub(super) fn call() -> Content {
    Content::Call(ToolCall::function(
        "CALL_ID".into(),
        "NAME".into(),
        Arguments::Object(json(r#"{"a":"A"}"#)),
    ))
}

pub(super) fn reasoning(state: Option<Protocol>) -> Content {
    let state = state.map(|protocol| State::new(protocol, "STATE".into()));
    Content::Reasoning(Reasoning { text: "THOUGHT".into(), state })
}

fn image() -> Content {
    Content::Media(Media::new(MediaKind::Image, MediaSource::Base64("DATA".into()), Some("image/png".into())))
}

fn turn(role: Role, content: Content) -> Turn {
    Turn::new(role, vec![content.into()], At::default())
}

fn say(request: &mut Request, role: Role, content: Content) {
    request.turns.push(turn(role, content).into());
}

fn sample(request: &mut Request, setting: Sampling, digits: &'static str) {
    set(request).sampling.push((setting, json(digits).into()));
}

fn definition(strict: Option<bool>) -> Function {
    Function {
        name: "NAME".into(),
        input: Input::Json(Some(json(SCHEMA).into())),
        strict,
        ..Function::default()
    }
}

fn offer(request: &mut Request, kind: ToolKind) {
    request.tools = Some(vec![Tool::new(kind, At::default())].into());
}

fn function(request: &mut Request) {
    offer(request, ToolKind::Function(definition(None)));
}

fn round(request: &mut Request, content: Content, is_error: bool) {
    let result = ToolResult {
        call_id: "CALL_ID".into(),
        content: vec![content.into()],
        is_error,
        ..Default::default()
    };
    request.turns.truncate(1);
    say(request, Role::Assistant, call());
    say(request, Role::User, Content::Result(result));
}

fn answered(request: &mut Request) {
    function(request);
    round(request, text(), false);
}

fn choose(request: &mut Request, choice: ToolChoice) {
    set(request).tool_choice = Some(choice.into());
}

fn effort(request: &mut Request) {
    set(request).effort = Some(Effort::High.into());
}

fn mark(request: &mut Request, lifetime: Option<Lifetime>) {
    let block =
        Block { cache: Some(CacheMark { lifetime, at: At::default() }), ..Content::text("PROMPT").into() };
    request.turns = vec![Turn::new(Role::User, vec![block], At::default()).into()];
}
