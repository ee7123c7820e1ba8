"""What Claude Code's documentation asks of a gateway. Claude Code itself is not run."""

import json

import anthropic
import pytest
from harness import MODELS, http, run_gateway

BETAS = [
    "claude-code-20250219",
    "interleaved-thinking-2025-05-14",
    "context-management-2025-06-27",
]
HEADERS = {
    "authorization": "Bearer unused",
    "anthropic-version": "2023-06-01",
    "anthropic-beta": ",".join(BETAS),
}
CACHE = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
CONFIG = """
[timeouts]
keep_alive = 0.01
[routes.claude-gpt]
targets = ["responses/gpt-6.1-sol"]
"""


def tool(name, **more):
    schema = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "type": "object",
        "properties": {
            "path": {"type": "string", "format": "uri"},
            "limit": {"type": "integer", "exclusiveMinimum": 0, "default": 2000},
            "labels": {"type": "object", "propertyNames": {"type": "string"}, "additionalProperties": {}},
        },
        "required": ["path"],
        "additionalProperties": False,
    }
    return {"name": name, "description": f"The {name} tool.", "input_schema": schema, **more}


def request(model):
    return {
        "model": model,
        "max_tokens": 128_000,
        "stream": True,
        "system": [
            {"type": "text", "text": "x-anthropic-billing-header: cc_version=0; cc_entrypoint=cli;"},
            {"type": "text", "text": "You are a coding agent.", **CACHE},
        ],
        "messages": [
            {"role": "user", "content": [{"type": "text", "text": "Fix the bug.", **CACHE}]},
            {"role": "system", "content": "Plan mode is off."},
        ],
        "tools": [tool("Read"), tool("mcp__files__list"), tool("NotebookEdit", defer_loading=True)],
        "thinking": {"type": "adaptive"},
        "output_config": {"effort": "high"},
        "context_management": {"edits": [{"type": "clear_thinking_20251015", "keep": "all"}]},
        "metadata": {"user_id": json.dumps({"device_id": "d" * 64, "session_id": "s" * 36})},
    }


def post(gateway, body):
    return http(f"{gateway}/v1/messages?beta=true", body, HEADERS)


@pytest.fixture(scope="module")
def gateway(tmp_path_factory, simulator):
    with run_gateway(tmp_path_factory.mktemp("claude-code"), simulator, CONFIG) as url:
        yield url


def test_its_tool_loop_runs_on_every_upstream(gateway, upstream, sim):
    body = request(MODELS[upstream])
    with anthropic.Anthropic(base_url=gateway, auth_token="unused", max_retries=0) as sdk:
        del body["stream"]
        with sdk.beta.messages.stream(**body, betas=BETAS) as events:
            turn = events.get_final_message()
        calls = [block for block in turn.content if block.type == "tool_use"]
        assert [call.name for call in calls] == ["Read", "mcp__files__list"]
        results = [{"type": "tool_result", "tool_use_id": call.id, "content": "42 lines"} for call in calls]
        body["messages"] += [
            {"role": "assistant", "content": turn.content},
            {"role": "user", "content": results},
            {"role": "system", "content": "The file has changed."},
        ]
        sim.push({"reply": {"text": "Fixed."}})
        with sdk.beta.messages.stream(**body, betas=BETAS) as events:
            assert events.get_final_text() == "Fixed."

    first, second = sim.records()
    assert second["received"] == first["issued"]
    for text in ["You are a coding agent.", "Plan mode is off.", "42 lines", "The file has changed."]:
        assert text in second["body"]
    assert ("anthropic-beta" in second["headers"]) == (upstream == "messages")


def test_anthropic_gets_its_headers_system_and_unknown_fields_unchanged(gateway, sim):
    body = {**request(MODELS["messages"]), "new_field": {"a": [1]}}
    betas = HEADERS["anthropic-beta"] + ",new-flag-2027-01-01"
    sim.push({"raw": {"status": 400, "chunks": ["{}"]}})
    http(f"{gateway}/v1/messages?beta=true", body, {**HEADERS, "anthropic-beta": betas})
    [sent] = sim.records()
    assert json.loads(sent["body"]) == {**body, "model": "claude-sonnet-5-5"}
    assert (sent["headers"]["anthropic-beta"], sent["headers"]["anthropic-version"]) == (betas, "2023-06-01")


def test_tokens_are_counted_on_every_upstream(gateway, upstream, sim):
    body = {key: request(MODELS[upstream])[key] for key in ["model", "system", "messages", "tools"]}
    count = http(f"{gateway}/v1/messages/count_tokens?beta=true", body, HEADERS)
    assert count.status == 200, count.text
    assert count.json()["input_tokens"] > len(json.dumps(body)) / 20


def test_discovery_lists_a_route_named_after_claude(gateway):
    listing = http(f"{gateway}/v1/models?limit=1000", headers=HEADERS).json()
    assert not listing["has_more"]
    assert "claude-gpt" in [model["id"] for model in listing["data"]]


def test_a_silent_stream_is_pinged_and_ends_with_message_delta(gateway, upstream, sim):
    sim.push({"fault": {"kind": "stall", "after": "opening", "ms": 200}})
    kinds = [event["type"] for event in post(gateway, request(MODELS[upstream])).events()]
    assert "ping" in kinds[: kinds.index("content_block_delta")]
    assert kinds.count("message_start") == 1
    assert [kind for kind in kinds if kind != "ping"][-2:] == ["message_delta", "message_stop"]


def test_an_overflow_has_the_wording_that_starts_compaction(gateway, upstream, sim):
    sim.push({"fault": {"kind": "error", "class": "context_overflow"}})
    response = post(gateway, {**request(MODELS[upstream]), "stream": False})
    assert (response.status, response.json()["error"]["type"]) == (400, "invalid_request_error")
    assert response.json()["error"]["message"].startswith("prompt is too long")


def test_retry_after_is_a_whole_number(gateway, upstream, sim):
    sim.push({"fault": {"kind": "error", "class": "rate_limit", "retry_after_ms": 20_250}})
    response = post(gateway, {**request(f"{upstream}/limited"), "stream": False, "max_tokens": 1024})
    assert (response.status, response.headers["retry-after"]) == (429, "21")
