"""Every client protocol against every upstream protocol, as the official SDKs see it."""

import pytest
from clients import API_ERRORS, TOOLS
from harness import MODELS
from pydantic import BaseModel

TEXT = 'Grüße, 世界 🌍\n"quoted" \\ and enough for several events.'


def billed(record):
    return sum(tokens for bucket, tokens in record["usage"].items() if bucket != "web_searches")


def test_text_and_token_totals_arrive(conversation, upstream, stream, sim):
    conversation.say("Hello")
    sim.push({"reply": {"text": TEXT}})
    first = conversation.ask(MODELS[upstream], stream)
    assert (first.text, first.calls, first.ending) == (TEXT, [], conversation.STOP)

    conversation.say(TEXT)
    second = conversation.ask(MODELS[upstream], stream)
    assert second.text.endswith(f"You said: {TEXT}")

    records = sim.records()
    assert [(record["protocol"], record["stream"]) for record in records] == [(upstream, stream)] * 2
    assert [first.total_tokens, second.total_tokens] == [billed(record) for record in records]


def test_two_rounds_of_parallel_calls(conversation, upstream, stream, sim):
    conversation.say("Weather and time, please. rounds=2")
    ids = []
    for place in ["Zürich", "東京"]:
        wanted = [("get_weather", {"city": place}), ("get_time", {"zone": place})]
        sim.push({"reply": {"calls": [{"name": name, "arguments": values} for name, values in wanted]}})
        turn = conversation.ask(MODELS[upstream], stream, TOOLS)
        assert [(call.name, call.arguments) for call in turn.calls] == wanted
        assert turn.ending == conversation.CALLS
        conversation.report([(call, f"{call.name} of {place}") for call in turn.calls])
        ids += [call.id for call in turn.calls]

    answer = conversation.ask(MODELS[upstream], stream, TOOLS)
    assert (answer.calls, answer.ending) == ([], conversation.STOP)
    assert 0 < answer.text.index("get_weather of 東京") < answer.text.index("get_time of 東京")
    assert len(set(ids)) == 4


@pytest.mark.parametrize("fault", ["cut", "reset", "error_event"])
def test_p27_the_sdk_raises_on_a_broken_stream(conversation, upstream, fault, sim):
    details = {"class": "server"} if fault == "error_event" else {}
    sim.push({"reply": {"text": TEXT}, "fault": {"kind": fault, "after": "first_content", **details}})
    conversation.say("Hello")
    with pytest.raises(API_ERRORS):
        conversation.ask(MODELS[upstream], stream=True)
    assert [record["outcome"] for record in sim.records()] == ["faulted"]


def test_p29_an_answer_cut_at_its_limit_says_so(conversation, upstream, stream, sim):
    sim.push({"reply": {"text": TEXT, "ending": "length"}})
    conversation.say("Hello")
    turn = conversation.ask(MODELS[upstream], stream)
    assert (turn.text, turn.ending) == (TEXT, conversation.LENGTH)


class Ingredient(BaseModel):
    name: str
    grams: int


class Recipe(BaseModel):
    title: str
    ingredients: list[Ingredient]
    tip: str | None


def test_structured_output_is_parsed(conversation, upstream, sim):
    conversation.say("A recipe, please.")
    assert isinstance(conversation.parse(MODELS[upstream], Recipe), Recipe)
