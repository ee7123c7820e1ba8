//! The fields of a Responses request.

use crate::models::ANY_EFFORT;
use crate::openai::{BREAKPOINT, CACHE_OPTIONS};
use crate::shape::Shape::{self, *};
use crate::shape::{INTEGER, OBJECT, STRINGS};

const ID: Shape = Length(1, 64);
const NAME: Shape = Length(1, 128);
const MARKER: (&str, Shape) = ("prompt_cache_breakpoint", BREAKPOINT);
const PART: Shape = Tagged(
    "type",
    &[
        ("input_text", Closed(&[("text!", Length(0, 10 << 20)), MARKER])),
        (
            "input_image",
            Closed(&[("image_url file_id", Text), ("detail", Word("auto low high original")), MARKER]),
        ),
        ("input_file", Closed(&[("file_data file_id file_url filename detail", Text), MARKER])),
        ("input_audio", Closed(&[("input_audio!", OBJECT)])),
        ("input_video_reference", OBJECT),
        ("output_text", Closed(&[("text!", Text), ("annotations logprobs", List(&OBJECT))])),
        ("refusal", Closed(&[("refusal!", Text)])),
    ],
);
const CONTENT: Shape = TextOr(&List(&PART));
const FUNCTION: Shape = Closed(&[
    ("name!", NAME),
    ("description", Text),
    ("parameters output_schema", OBJECT),
    ("strict defer_loading async", Flag),
    ("allowed_callers", STRINGS),
]);
const CUSTOM: Shape = Closed(&[
    ("name!", NAME),
    ("description", Text),
    ("format", OBJECT),
    ("defer_loading async", Flag),
    ("allowed_callers", STRINGS),
]);
const MEMBERS: Shape = List(&Tagged("type", &[("function", FUNCTION), ("custom", CUSTOM)]));
const TOOLS: Shape = List(&Tagged(
    "type",
    &[
        ("function", FUNCTION),
        ("custom", CUSTOM),
        ("namespace", Closed(&[("name!", NAME), ("description", Text), ("tools!", MEMBERS)])),
        ("file_search", Open(&[("vector_store_ids!", STRINGS)])),
        ("code_interpreter", Open(&[("container!", Any)])),
        (
            "web_search web_search_2025_08_26 web_search_preview web_search_preview_2025_03_11 image_generation mcp \
             computer computer_use_preview shell local_shell apply_patch tool_search programmatic_tool_calling \
             clock video_read",
            OBJECT,
        ),
    ],
));
/// Undocumented, but Codex puts it on the items that it sends to OpenAI.
const CODEX_METADATA: (&str, Shape) = ("internal_chat_message_metadata_passthrough", OBJECT);
const MESSAGE: Shape = Closed(&[
    ("role!", Word("system developer user assistant")),
    ("content!", CONTENT),
    ("id", ID),
    ("status", Text),
    ("phase", Word("commentary final_answer")),
    CODEX_METADATA,
]);
const SUMMARY: Shape = List(&Tagged("type", &[("summary_text", Closed(&[("text!", Text)]))]));
const CALL_IDS: (&str, Shape) = ("call_id! id", ID);
const CALL_EXTRAS: (&str, Shape) = ("namespace status caller async", Any);
const ITEM: Shape = Tagged(
    "type",
    &[
        ("message _", MESSAGE),
        (
            "function_call",
            Closed(&[CALL_IDS, ("name!", NAME), ("arguments!", Text), CALL_EXTRAS, CODEX_METADATA]),
        ),
        (
            "custom_tool_call",
            Closed(&[CALL_IDS, ("name!", NAME), ("input!", Text), CALL_EXTRAS, CODEX_METADATA]),
        ),
        (
            "function_call_output custom_tool_call_output",
            Closed(&[CALL_IDS, ("output!", CONTENT), ("name", Text), CALL_EXTRAS, CODEX_METADATA]),
        ),
        (
            "reasoning",
            Closed(&[
                ("id", ID),
                ("summary!", SUMMARY),
                ("content", List(&OBJECT)),
                ("encrypted_content status", Text),
                CODEX_METADATA,
            ]),
        ),
        ("compaction", Open(&[("encrypted_content!", Text)])),
        ("item_reference", Closed(&[("id!", Text)])),
        ("additional_tools tool_search_output", Open(&[("tools!", TOOLS)])),
        (
            "web_search_call file_search_call code_interpreter_call image_generation_call tool_search_call \
             computer_call computer_call_output shell_call shell_call_output local_shell_call \
             local_shell_call_output apply_patch_call apply_patch_call_output mcp_call mcp_list_tools \
             mcp_approval_request mcp_approval_response program program_output compaction_trigger \
             configuration_update clock_call clock_call_output video_read_call video_read_call_output \
             video_metadata_call video_metadata_call_output",
            OBJECT,
        ),
    ],
);
const SCHEMA: Shape = Closed(&[("name!", ID), ("schema!", OBJECT), ("description", Text), ("strict", Flag)]);
const FORMAT: Shape = Tagged("type", &[("text json_object", Closed(&[])), ("json_schema", SCHEMA)]);
const REASONING: Shape = Closed(&[
    ("effort", Word(ANY_EFFORT)),
    ("summary generate_summary", Word("auto concise detailed")),
    ("context", Word("auto current_turn all_turns")),
    ("mode experimental", Any),
]);

pub(super) const REQUEST: Shape = Closed(&[
    ("model! instructions previous_response_id user prompt_cache_retention", Text),
    ("input", TextOr(&List(&ITEM))),
    ("tools", TOOLS),
    ("tool_choice", WordOr("none auto required", &Open(&[("type!", Text)]))),
    ("text", Closed(&[("format", FORMAT), ("verbosity", Word("low medium high"))])),
    ("reasoning", REASONING),
    ("stream store background parallel_tool_calls", Flag),
    ("stream_options", Closed(&[("include_obfuscation", Flag)])),
    ("max_output_tokens", Integer(16, i64::MAX)),
    ("max_tool_calls", INTEGER),
    ("top_logprobs", Integer(0, 20)),
    ("temperature", Number(0.0, 2.0)),
    ("top_p", Number(0.0, 1.0)),
    ("include", STRINGS),
    ("truncation", Word("auto disabled")),
    ("service_tier", Word("auto default flex scale priority fast ultrafast")),
    ("prompt_cache_key safety_identifier", Length(0, 64)),
    ("prompt_cache_options", CACHE_OPTIONS),
    ("metadata client_metadata moderation image background_options", OBJECT),
    ("conversation context_management access_programs storage_routing personality", Any),
]);
