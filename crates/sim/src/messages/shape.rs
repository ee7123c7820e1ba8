//! The fields of a Messages request.

use crate::media::COMMON_IMAGES;
use crate::shape::Shape::{self, *};
use crate::shape::{OBJECT, STRINGS};

const MARKER: (&str, Shape) =
    ("cache_control", Tagged("type", &[("ephemeral", Closed(&[("ttl", Word("5m 1h"))]))]));
const URL: (&str, Shape) = ("url", Closed(&[("url!", Text)]));
const FILE: (&str, Shape) = ("file", Closed(&[("file_id!", Text)]));
const IMAGE_SOURCE: Shape = Tagged(
    "type",
    &[("base64", Closed(&[("media_type!", Word(COMMON_IMAGES)), ("data!", Text)])), URL, FILE],
);
const DOCUMENT_SOURCE: Shape = Tagged(
    "type",
    &[
        ("base64", Closed(&[("media_type!", Word("application/pdf")), ("data!", Text)])),
        ("text", Closed(&[("media_type!", Word("text/plain")), ("data!", Text)])),
        ("content", Closed(&[("content!", Any)])),
        URL,
        FILE,
    ],
);
const TEXT: (&str, Shape) = ("text", Closed(&[("text!", Text), ("citations", List(&OBJECT)), MARKER]));
const IMAGE: (&str, Shape) =
    ("image", Closed(&[("source!", IMAGE_SOURCE), ("transformations", OBJECT), MARKER]));
const DOCUMENT: (&str, Shape) = (
    "document",
    Closed(&[("source!", DOCUMENT_SOURCE), ("title context", Text), ("citations", OBJECT), MARKER]),
);
const RESULT_BLOCK: Shape =
    Tagged("type", &[TEXT, IMAGE, DOCUMENT, ("search_result tool_reference", OBJECT)]);
const RESULT: Shape = Closed(&[
    ("tool_use_id! toolset_name", Text),
    ("content", TextOr(&List(&RESULT_BLOCK))),
    ("is_error", Flag),
    ("status", Word("running completed failed")),
    MARKER,
]);
const CALL: Shape =
    Closed(&[("id! toolset_name", Text), ("name!", Length(1, 200)), ("input! caller", OBJECT), MARKER]);
const BLOCK: Shape = Tagged(
    "type",
    &[
        TEXT,
        IMAGE,
        DOCUMENT,
        ("thinking", Closed(&[("thinking! signature!", Text)])),
        ("redacted_thinking", Closed(&[("data!", Text)])),
        ("tool_use server_tool_use", CALL),
        ("tool_result", RESULT),
        (
            "search_result web_search_tool_result web_fetch_tool_result advisor_tool_result \
             code_execution_tool_result bash_code_execution_tool_result text_editor_code_execution_tool_result \
             tool_search_tool_result mcp_tool_use mcp_tool_result mcp_tool_listing container_upload compaction \
             tool_addition tool_removal fallback",
            OBJECT,
        ),
    ],
);
const CONTENT: Shape = TextOr(&List(&BLOCK));
const MESSAGE: Shape = Tagged(
    "role",
    &[
        ("user assistant", Closed(&[("content!", CONTENT)])),
        ("system", Closed(&[("content", CONTENT), ("clear_at output_config", Any)])),
    ],
);
const CUSTOM_TOOL: Shape = Closed(&[
    ("name!", Length(1, 64)),
    ("description", Text),
    ("input_schema!", Open(&[("type!", Word("object"))])),
    ("strict defer_loading eager_input_streaming", Flag),
    ("input_examples allowed_callers", List(&Any)),
    MARKER,
]);
const TOOL: Shape = Tagged(
    "type",
    &[
        ("custom _", CUSTOM_TOOL),
        (
            "web_search_20250305 web_search_20260209 web_search_20260318",
            Open(&[("name!", Word("web_search"))]),
        ),
        (
            "web_fetch_20250910 web_fetch_20260209 web_fetch_20260309 web_fetch_20260318",
            Open(&[("name!", Word("web_fetch"))]),
        ),
        (
            "code_execution_20250522 code_execution_20250825 code_execution_20260120 code_execution_20260521",
            Open(&[("name!", Word("code_execution"))]),
        ),
        (
            "advisor_20260301 bash_20241022 bash_20250124 browser_toolset_20260801 computer_20241022 \
             computer_20250124 computer_20251124 computer_toolset_20260801 memory_20250818 memory_toolset_20261030 \
             text_editor_20241022 text_editor_20250124 text_editor_20250429 text_editor_20250728 \
             tool_search_tool_bm25 tool_search_tool_bm25_20251119 tool_search_tool_regex \
             tool_search_tool_regex_20251119 wait_20261101 mcp_toolset",
            OBJECT,
        ),
    ],
);
const SERIAL: (&str, Shape) = ("disable_parallel_tool_use", Flag);
const CHOICE: Shape = Tagged(
    "type",
    &[("auto any", Closed(&[SERIAL])), ("tool", Closed(&[("name!", Text), SERIAL])), ("none", Closed(&[]))],
);
const DISPLAY: (&str, Shape) = ("display", Word("summarized omitted updates titles"));
const BINDING: (&str, Shape) =
    ("block_binding", Closed(&[("prefix_mismatch_behavior", Word("error drop_block"))]));
const THINKING: Shape = Tagged(
    "type",
    &[
        ("enabled", Closed(&[("budget_tokens!", Integer(1024, i64::MAX)), DISPLAY, BINDING])),
        ("adaptive", Closed(&[DISPLAY, BINDING])),
        ("disabled between_tools", Closed(&[])),
    ],
);
const OUTPUT: Shape = Closed(&[
    ("effort", Word("low medium high xhigh max")),
    ("format", Tagged("type", &[("json_schema", Closed(&[("schema!", OBJECT)]))])),
    ("task_budget", OBJECT),
]);

pub(super) const REQUEST: Shape = Closed(&[
    ("model! inference_geo", Text),
    ("messages!", List(&MESSAGE)),
    ("system", TextOr(&List(&Tagged("type", &[TEXT])))),
    ("max_tokens top_k", Integer(0, i64::MAX)),
    ("temperature top_p", Number(0.0, 1.0)),
    ("stop_sequences", STRINGS),
    ("stream", Flag),
    ("tools", List(&TOOL)),
    ("tool_choice", CHOICE),
    ("thinking", THINKING),
    ("output_config", OUTPUT),
    ("metadata", Closed(&[("user_id", Length(0, 512))])),
    ("service_tier", Word("auto standard_only")),
    ("speed", Word("standard fast")),
    MARKER,
    (
        "container context_management compaction mcp_servers billing_policy diagnostics fallbacks \
         fallback_credit_token resumption server_timeout_minutes thread",
        Any,
    ),
]);
