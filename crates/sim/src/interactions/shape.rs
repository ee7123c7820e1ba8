//! The fields of an Interactions request.

use crate::shape::Shape::{self, *};
use crate::shape::{INTEGER, OBJECT, STRINGS};

const TEXT: (&str, Shape) = ("text", Closed(&[("text!", Text), ("annotations", List(&OBJECT))]));
const MEDIUM: (&str, Shape) = ("image audio video document", Open(&[("data uri mime_type", Text)]));
pub(super) const CONTENT: Shape = Tagged("type", &[TEXT, MEDIUM]);
const CONTENTS: Shape = List(&CONTENT);
const ID: Shape = Length(1, usize::MAX);
const TOOLS: Shape = List(&Tagged(
    "type",
    &[
        (
            "function",
            Closed(&[
                ("name! description short_description", Text),
                ("parameters", OBJECT),
                ("defer_loading", Flag),
            ]),
        ),
        (
            "google_search url_context code_execution file_search google_maps computer_use mcp_server retrieval \
             tool_search",
            OBJECT,
        ),
    ],
));
const STEP: Shape = Tagged(
    "type",
    &[
        ("user_input", Closed(&[("content!", CONTENTS)])),
        ("model_output", Closed(&[("content", CONTENTS), ("error", OBJECT)])),
        ("system_input", Closed(&[("content", CONTENTS), ("added_tools removed_tools", TOOLS)])),
        ("thought", Closed(&[("signature", Text), ("summary", CONTENTS)])),
        ("function_call", Closed(&[("id! name!", ID), ("arguments!", OBJECT)])),
        (
            "function_result",
            Closed(&[("call_id!", ID), ("name", Text), ("result!", Any), ("is_error", Flag)]),
        ),
        (
            "google_search_call google_search_result url_context_call url_context_result code_execution_call \
             code_execution_result file_search_call file_search_result google_maps_call google_maps_result \
             tool_search_call tool_search_result retrieval_call retrieval_result processing_call processing_result \
             mcp_server_tool_call mcp_server_tool_result",
            OBJECT,
        ),
    ],
);
const MODES: &str = "auto any none validated";
const ALLOWED: Shape = Closed(&[("allowed_tools!", Closed(&[("mode", Word(MODES)), ("tools", STRINGS)]))]);
const CONFIG: Shape = Closed(&[
    ("max_output_tokens", Integer(1, i64::MAX)),
    ("seed", INTEGER),
    ("temperature", Number(0.0, 2.0)),
    ("top_p", Number(0.0, 1.0)),
    ("stop_sequences", STRINGS),
    ("thinking_level", Word("minimal low medium high xhigh")),
    ("thinking_summaries", Word("auto none")),
    ("tool_choice", WordOr(MODES, &ALLOWED)),
    ("stream_function_call_arguments", Flag),
    ("audio_config image_config speech_config video_config transcription_config proactivity_config", Any),
]);

pub(super) const REQUEST: Shape = Closed(&[
    ("model agent system_instruction previous_interaction_id continuation_token", Text),
    ("cached_content response_mime_type", Text),
    ("tools", TOOLS),
    ("generation_config", CONFIG),
    ("stream store background", Flag),
    ("service_tier", Word("flex standard priority deferred")),
    ("input input_mode response_format response_modalities cache_control safety_settings labels", Any),
    ("agent_config environment webhook_config", Any),
]);

pub(super) const STEP_INPUT: Shape = Open(&[("input", List(&STEP))]);
pub(super) const CONTENT_INPUT: Shape = Open(&[("input", CONTENTS)]);
