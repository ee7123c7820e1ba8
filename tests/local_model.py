"""A real model answers every client protocol. `scripts/local-model` runs this; pytest alone leaves it out."""

import os
from pathlib import Path
from typing import Literal

import pytest
from clients import API_ERRORS, CONVERSATIONS, tool
from harness import run_gateway, serving
from pydantic import BaseModel
from test_errors import OVERFLOW, wording

MODEL = "llamacpp/smol"
TEMPLATE = Path(__file__).parent.parent / "scripts/local-model.jinja"
CONTEXT = 2048


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    home = tmp_path_factory.mktemp("local-model")
    command = ["llama-server", "--model", os.environ["INTERLINGUA_GGUF"], "--alias", "smol"]
    command += ["--host", "127.0.0.1", "--port", "0", "--parallel", "1", "--threads", "1", "--temp", "0"]
    command += ["--ctx-size", str(CONTEXT), "--jinja", "--chat-template-file", TEMPLATE]
    with serving(command, home / "llama.log", os.environ) as llama:
        with run_gateway(home, None, f"[providers.llamacpp]\nbase_url = '{llama}/v1'") as url:
            yield url


@pytest.fixture
def conversation(client, gateway):
    return CONVERSATIONS[client](gateway)


def test_it_answers_a_question(conversation, stream):
    conversation.say("What is the capital of France? Answer in one sentence.")
    turn = conversation.ask(MODEL, stream, limit=64)
    assert "Paris" in turn.text
    assert turn.ending == conversation.STOP
    assert turn.total_tokens > 10


def test_it_stops_at_the_output_limit(conversation, stream):
    conversation.say("Write a long story about a dragon.")
    turn = conversation.ask(MODEL, stream, limit=16)
    assert turn.text
    assert turn.ending == conversation.LENGTH


def test_it_makes_a_forced_call_and_takes_the_result(conversation, stream):
    tools = [tool("get_weather", "city")]
    conversation.say("What is the weather in Paris?")
    turn = conversation.ask(MODEL, stream, tools, force=True, limit=128)
    assert turn.ending == conversation.CALLS
    assert [(call.name, list(call.arguments)) for call in turn.calls] == [("get_weather", ["city"])]

    # So small a model tends to repeat its call, so only the history's acceptance is checked.
    conversation.report([(turn.calls[0], "It is sunny.")])
    assert conversation.ask(MODEL, stream, tools, limit=128).total_tokens > turn.total_tokens


class Capital(BaseModel):
    city: Literal["Paris", "Rome"]


def test_its_output_fits_a_schema(conversation):
    conversation.say("What is the capital of France? Answer in JSON.")
    assert isinstance(conversation.parse(MODEL, Capital), Capital)


def test_an_overflow_is_recognised(client, conversation):
    conversation.say("word " * CONTEXT * 2)
    with pytest.raises(API_ERRORS) as error:
        conversation.ask(MODEL, limit=16)
    assert OVERFLOW[client] in wording(error.value)
