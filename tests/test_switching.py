"""A tool loop that changes upstream after every round."""

import base64
from itertools import permutations

import pytest
from clients import CONVERSATIONS, TOOLS, ForgetfulChat
from harness import MODELS, PROTOCOLS

CLIENTS = {**CONVERSATIONS, "forgetful-chat": ForgetfulChat}
# GPT gives out no reasoning state on Chat, so Gemini's compatible endpoint stands for that protocol.
SIGNING = {**MODELS, "chat": "chat/gemini-3.8-flash"}
# What Google documents for a call whose signature is foreign or lost.
PLACEHOLDER = "skip_thought_signature_validator"
PLACEHOLDERS = {PLACEHOLDER, base64.b64encode(PLACEHOLDER.encode()).decode()}
URL_SAFE = str.maketrans("+/", "-_")


def run_loop(conversation, models, stream):
    """Three rounds of parallel calls and an answer, each from the next of `models`."""
    conversation.say("Weather and time, please. rounds=3")
    for number, model in enumerate(models[:3]):
        turn = conversation.ask(model, stream, TOOLS)
        assert [call.name for call in turn.calls] == ["get_weather", "get_time"]
        conversation.report([(call, f"{call.name} {number}") for call in turn.calls])
    assert "get_time 2" in conversation.ask(models[3], stream, TOOLS).text


def assert_state_went_home(client, records):
    """Each request holds exactly the signatures that its account has issued so far, and no other."""
    assert [(record["status"], record["error"]) for record in records] == [(200, None)] * 4
    for number, record in enumerate(records):
        own, foreign = [], []
        for earlier in records[:number]:
            (own if earlier["account"] == record["account"] else foreign).extend(earlier["issued"])
        received = [value for value in record["received"] if value not in PLACEHOLDERS]
        if client == record["protocol"] == "generate-content":
            # Google's SDK itself returns the bytes in the URL-safe alphabet, and they pass as they came.
            own = [value.translate(URL_SAFE) for value in own]
        assert received == own
        body = record["body"].translate(URL_SAFE)
        assert not [value for value in foreign if value.translate(URL_SAFE) in body]


@pytest.mark.parametrize(("first", "second"), list(permutations(PROTOCOLS, 2)))
@pytest.mark.parametrize("client", CLIENTS)
def test_each_signature_returns_to_its_issuer_alone(client, first, second, stream, gateway, sim):
    run_loop(CLIENTS[client](gateway), [SIGNING[first], SIGNING[second]] * 2, stream)
    records = sim.records()
    assert_state_went_home(client, records)
    assert all(record["issued"] for record in records[:3])


@pytest.mark.parametrize("client", CLIENTS)
def test_every_signature_returns_when_the_upstream_stays(client, upstream, stream, gateway, sim):
    run_loop(CLIENTS[client](gateway), [SIGNING[upstream]] * 4, stream)
    records = sim.records()
    assert_state_went_home(client, records)
    assert len(records[-1]["received"]) == 3


@pytest.mark.parametrize("client", CLIENTS)
def test_a_loop_passes_through_a_model_that_does_not_reason(client, stream, gateway, sim):
    upstreams = ["messages", "chat", "generate-content", "messages"]
    run_loop(CLIENTS[client](gateway), [MODELS[upstream] for upstream in upstreams], stream)
    assert_state_went_home(client, sim.records())
