//! The fields of a Chat Completions request.

use crate::models::ANY_EFFORT;
use crate::openai::{BREAKPOINT, CACHE_OPTIONS};
use crate::shape::Shape::{self, *};
use crate::shape::{INTEGER, Named, OBJECT, STRINGS};

const TEXT_PART: Shape = Open(&[("text!", Text), ("prompt_cache_breakpoint", BREAKPOINT)]);
const TEXT: Shape = TextOr(&List(&Tagged("type", &[("text", TEXT_PART)])));
const USER_PART: Shape = Tagged(
    "type",
    &[
        ("text", TEXT_PART),
        (
            "image_url",
            Open(&[("image_url!", Open(&[("url!", Text), ("detail", Word("auto low high original"))]))]),
        ),
        ("input_audio", Open(&[("input_audio!", Closed(&[("data!", Text), ("format!", Word("wav mp3"))]))])),
        ("file", Open(&[("file!", Closed(&[("file_data file_id filename", Text)]))])),
    ],
);
const ASSISTANT_PART: Shape =
    Tagged("type", &[("text", TEXT_PART), ("refusal", Open(&[("refusal!", Text)]))]);
const CALL: Shape = Tagged(
    "type",
    &[
        ("function", Open(&[("id!", Text), ("function!", Open(&[("name! arguments!", Text)]))])),
        ("custom", Open(&[("id!", Text), ("custom!", Open(&[("name! input!", Text)]))])),
    ],
);
const MESSAGE: Shape = Tagged(
    "role",
    &[
        ("system developer", Open(&[("content!", TEXT)])),
        ("user", Open(&[("content!", TextOr(&List(&USER_PART)))])),
        ("assistant", Open(&[("content", TextOr(&List(&ASSISTANT_PART))), ("tool_calls", List(&CALL))])),
        ("tool", Open(&[("content!", TEXT), ("tool_call_id!", Text)])),
        ("function", Open(&[("name!", Text)])),
    ],
);
const FUNCTION: Shape =
    Open(&[("name!", Length(1, 64)), ("description", Text), ("parameters", OBJECT), ("strict", Flag)]);
const TOOL: Shape = Tagged(
    "type",
    &[
        ("function", Open(&[("function!", FUNCTION)])),
        ("custom", Open(&[("custom!", Open(&[("name!", Text)]))])),
    ],
);
const CHOICE: Shape = Tagged(
    "type",
    &[
        ("function", Closed(&[("function!", Closed(&[("name!", Text)]))])),
        ("custom", Closed(&[("custom!", Closed(&[("name!", Text)]))])),
        (
            "allowed_tools",
            Closed(&[(
                "allowed_tools!",
                Closed(&[("mode!", Word("auto required")), ("tools!", List(&OBJECT))]),
            )]),
        ),
    ],
);
const SCHEMA: Shape =
    Closed(&[("name!", Length(1, 64)), ("description", Text), ("schema", OBJECT), ("strict", Flag)]);
const FORMAT: Shape = Tagged(
    "type",
    &[("text json_object", Closed(&[])), ("json_schema", Closed(&[("json_schema!", SCHEMA)]))],
);

pub(super) const REQUEST: Named = &[
    ("model! user", Text),
    ("messages!", List(&MESSAGE)),
    ("tools", List(&TOOL)),
    ("tool_choice", WordOr("none auto required", &CHOICE)),
    ("response_format", FORMAT),
    ("stream store logprobs parallel_tool_calls", Flag),
    ("stream_options", Closed(&[("include_usage include_obfuscation", Flag)])),
    ("max_tokens max_completion_tokens", Integer(1, i64::MAX)),
    ("n", Integer(1, 128)),
    ("top_logprobs", Integer(0, 20)),
    ("seed", INTEGER),
    ("temperature", Number(0.0, 2.0)),
    ("top_p", Number(0.0, 1.0)),
    ("frequency_penalty presence_penalty", Number(-2.0, 2.0)),
    ("stop", TextOr(&STRINGS)),
    ("reasoning_effort", Word(ANY_EFFORT)),
    ("verbosity", Word("low medium high")),
    ("service_tier", Word("auto default flex scale priority fast")),
    ("prompt_cache_key safety_identifier", Length(0, 64)),
    ("prompt_cache_options", CACHE_OPTIONS),
    ("audio logit_bias metadata moderation prediction web_search_options extra_body", OBJECT),
    ("modalities functions function_call prompt_cache_retention", Any),
];
