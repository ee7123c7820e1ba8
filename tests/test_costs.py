"""Our bills for real replies, against those of the genai-prices package."""

import json
import os
from collections import Counter
from collections.abc import Iterator
from decimal import Decimal
from email.message import Message
from pathlib import Path
from typing import Any

import genai_prices
import pytest
from harness import Response, Simulator, http

RECORDINGS = Path(__file__).parent.parent.parent / "shared/recordings"

# The package's provider and flavour for each protocol. It cannot read Interactions.
READERS = {
    "chat": ("openai", "chat"),
    "responses": ("openai", "responses"),
    "messages": ("anthropic", "default"),
    "generate-content": ("google", "default"),
}


def replies(protocol: str) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
    """The vendor's own successes, each with its model and final usage as in an unstreamed reply."""
    file = RECORDINGS / f"{protocol}.jsonl"
    if not file.exists():
        assert "INTERLINGUA_NO_SKIP" not in os.environ, f"{file} is missing"
        pytest.skip("no recordings")
    for recording in map(json.loads, file.read_bytes().splitlines()):
        if (
            recording["vendor"] != READERS[protocol][0]
            or "error" in recording["tags"]
            or "method" in recording
        ):
            continue
        reply = fold(recording["stream"]) if recording.get("stream") else recording["response"]
        if isinstance(reply, dict) and (reply.get("usage") or reply.get("usageMetadata")) and model_of(reply):
            yield recording, reply


def fold(stream: str) -> dict[str, Any]:
    reply: dict[str, Any] = {}
    for event in Response(200, Message(), stream.replace("\r", "")).events():
        event = event.get("response") or event.get("message") or event
        for name, value in event.items():
            if name == "usage" and value:
                reply[name] = {**reply.get(name, {}), **{key: n for key, n in value.items() if n is not None}}
            elif value:
                reply[name] = value
    return reply


def model_of(reply: dict[str, Any]) -> str:
    return str(reply.get("model") or reply.get("modelVersion") or "").removeprefix("models/")


def our_attempt(gateway: str, sim: Simulator, recording: dict[str, Any], model: str) -> dict[str, Any]:
    """Has the simulator replay a recording, and gives its row in the ledger."""
    protocol, stream = recording["protocol"], recording.get("stream")
    sim.push({"raw": {"chunks": [stream or json.dumps(recording["response"])]}})
    asked = {
        "model": f"{protocol}/{model}",
        "messages": [{"role": "user", "content": "Hi"}],
        "stream": bool(stream),
    }
    request_id = http(f"{gateway}/v1/chat/completions", asked).headers["x-interlingua-request-id"]
    attempts = http(f"{gateway}/interlingua/requests/{request_id}").json()["attempts"]
    return dict(attempts[0])


def their_cost(protocol: str, reply: dict[str, Any], model: str) -> Decimal:
    provider, flavour = READERS[protocol]
    named = {**reply, "model": model, "modelVersion": model}
    usage = genai_prices.extract_usage(named, provider_id=provider, api_flavor=flavour).usage
    reported = {**reply, **reply.get("usage", {})}
    context = {name: reported[name] for name in ("service_tier", "speed") if reported.get(name)}
    return genai_prices.calc_price(usage, model, provider_id=provider, price_context=context).total_price


def explanation(attempt: dict[str, Any], reply: dict[str, Any], theirs: Decimal) -> str | None:
    """Why the totals differ, if the reason accounts for the whole difference."""
    lines = {line["item"]: line["usd"] and Decimal(line["usd"]) for line in attempt["bill"]["lines"]}
    difference = sum(usd for usd in lines.values() if usd) - theirs
    hides_prompt = "usageMetadata" in reply and "promptTokenCount" not in reply["usageMetadata"]
    match attempt["bill"]["unknown"]:
        case None if difference == 0:
            return "equal"
        case None if difference == lines.get("web_search") and attempt["endpoint"] != "messages":
            return "the package reads searches only from Anthropic's usage"
        case None if difference == lines.get("compaction"):
            return "the package leaves out compaction, which is not in the top-level usage"
        case None if difference == lines.get("input") and hides_prompt:
            return "the package leaves out a prompt that Gemini counts only in the total"
        case "other_model" if difference == 0:
            return "the package leaves out the advisor's model, and we say unknown"
        case "rate" if [item for item, usd in lines.items() if usd is None] == ["output_audio"]:
            return "the package bills audio from a text model as text, and we say unknown"
    return None


@pytest.mark.parametrize("protocol", READERS)
def test_our_total_is_the_packages_or_the_difference_is_explained(
    protocol: str, gateway: str, sim: Simulator
) -> None:
    reasons: Counter[str] = Counter()
    unexplained = []
    for recording, reply in replies(protocol):
        model = model_of(reply)
        attempt = our_attempt(gateway, sim, recording, model)
        if attempt["bill"]["unknown"] == "price":
            reasons["the model has no built-in price"] += 1
        elif reason := explanation(attempt, reply, theirs := their_cost(protocol, reply, model)):
            reasons[reason] += 1
        else:
            unexplained.append(f"{recording['id']} {model}: {theirs} against {attempt['bill']}")
    print(protocol, dict(reasons))
    assert not unexplained, "\n".join(unexplained)
    assert reasons["equal"] > 250
