"""Keep-alives hold a silent stream open, and no SDK trips over them."""

import pytest
from clients import API_ERRORS, CONVERSATIONS, TOOLS
from harness import MODELS, run_gateway


@pytest.fixture(scope="module")
def eager_gateway(tmp_path_factory, simulator):
    with run_gateway(tmp_path_factory.mktemp("eager"), simulator, "[timeouts]\nkeep_alive = 0.01") as url:
        yield url


@pytest.mark.parametrize(
    "silence",
    [
        {"delay_ms": 40},
        {"fault": {"kind": "stall", "after": "opening", "ms": 40}},
        {"fault": {"kind": "stall", "after": "first_content", "ms": 40}},
    ],
    ids=["before-headers", "before-content", "within-content"],
)
def test_p28_keep_alives_change_nothing_that_the_sdk_reads(client, upstream, silence, eager_gateway, sim):
    calls = [{"name": "get_weather", "arguments": {"city": "Oslo"}}]
    sim.push({"reply": {"text": "Let me look that up for you.", "calls": calls}, **silence})
    conversation = CONVERSATIONS[client](eager_gateway)
    conversation.say("Weather?")
    turn = conversation.ask(MODELS[upstream], True, TOOLS)
    assert (turn.text, turn.ending) == ("Let me look that up for you.", conversation.CALLS)
    assert [(call.name, call.arguments) for call in turn.calls] == [("get_weather", {"city": "Oslo"})]

    conversation.report([(turn.calls[0], "rain")])
    assert "rain" in conversation.ask(MODELS[upstream], True, TOOLS).text


def test_a_failure_after_a_keep_alive_still_raises(client, eager_gateway, sim):
    sim.push({"delay_ms": 60, "fault": {"kind": "error", "class": "invalid_request"}})
    conversation = CONVERSATIONS[client](eager_gateway)
    conversation.say("Hello")
    with pytest.raises(API_ERRORS):
        conversation.ask(MODELS["messages"], True)
