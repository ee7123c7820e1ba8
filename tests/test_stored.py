"""Conversations that the SDK continues by id, with a change of upstream at each link."""

import openai
import pytest
from clients import TOOLS, google_sdk, openai_sdk
from google.genai import _interactions
from harness import MODELS

FUNCTIONS = [{"type": "function", **tool} for tool in TOOLS]


def test_previous_response_id(gateway, upstream, sim):
    api = openai_sdk(gateway).responses
    with api.stream(model=MODELS[upstream], input="I am Amir.", tools=FUNCTIONS) as events:
        first = events.get_final_response()
    calls = [item for item in first.output if item.type == "function_call"]
    results = [{"type": "function_call_output", "call_id": call.call_id, "output": "fine"} for call in calls]
    second = api.create(
        model=MODELS["messages"], previous_response_id=first.id, input=results, tools=FUNCTIONS
    )
    assert "fine | fine" in second.output_text
    third = api.create(model=MODELS[upstream], previous_response_id=second.id, input="Bye.", tools=FUNCTIONS)

    records = sim.records()
    assert "I am Amir." in records[-1]["body"]
    assert set(records[0]["issued"]) <= set(records[-1]["received"])
    assert api.retrieve(second.id).output_text == second.output_text
    assert [item.type for item in api.input_items.list(third.id)][0] == "message"
    api.delete(third.id)
    with pytest.raises(openai.NotFoundError):
        api.retrieve(third.id)


def test_previous_interaction_id(gateway, upstream, sim):
    api = google_sdk(gateway).interactions
    first = api.create(model=MODELS[upstream], input="I am Amir.", tools=FUNCTIONS)
    calls = [step for step in first.steps if step.type == "function_call"]
    results = [{"type": "function_result", "name": c.name, "call_id": c.id, "result": "fine"} for c in calls]
    second = api.create(
        model=MODELS["messages"], previous_interaction_id=first.id, input=results, tools=FUNCTIONS
    )
    assert "fine | fine" in second.output_text
    third = api.create(
        model=MODELS[upstream], previous_interaction_id=second.id, input="Bye.", tools=FUNCTIONS
    )

    records = sim.records()
    assert "I am Amir." in records[-1]["body"]
    assert set(records[0]["issued"]) <= set(records[-1]["received"])
    assert api.get(second.id).output_text == second.output_text
    api.delete(third.id)
    with pytest.raises(_interactions.NotFoundError):
        api.get(third.id)
