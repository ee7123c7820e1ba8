"""Failures reach each SDK as the exception that its own vendor's would be."""

import anthropic
import openai
import pytest
from google.genai import _interactions, errors
from harness import MODELS

SDKS = {"chat": openai, "responses": openai, "messages": anthropic, "interactions": _interactions}
NAMES = {400: "BadRequestError", 401: "AuthenticationError", 404: "NotFoundError", 429: "RateLimitError"}
# What programs look for to know that they must shorten the conversation.
OVERFLOW = {
    "chat": "context_length_exceeded",
    "responses": "context_length_exceeded",
    "messages": "prompt is too long",
    "generate-content": "exceeds the maximum number of tokens",
    "interactions": "exceeds the maximum number of tokens",
}


def wording(error):
    return f"{getattr(error, 'code', '')} {error}"


def raised(client, status, conversation, model, stream):
    conversation.say("Hello")
    with pytest.raises(
        getattr(SDKS[client], NAMES[status]) if client in SDKS else errors.ClientError
    ) as error:
        conversation.ask(model, stream)
    assert error.value.response.status_code == status
    return error.value


def test_an_unknown_model_is_404(client, conversation, stream, sim):
    assert "no-such-model" in str(raised(client, 404, conversation, "no-such-model", stream))
    assert sim.records() == []


def test_a_model_that_the_upstream_lacks_is_404(client, conversation, upstream):
    # On its own protocol a vendor's error passes unchanged, and OpenAI says 400 on Responses.
    status = 400 if client == upstream == "responses" else 404
    assert "missing-1" in str(raised(client, status, conversation, f"{upstream}/missing-1", False))


def test_a_context_overflow_is_worded_as_the_clients_vendor_does(client, conversation, upstream, stream, sim):
    sim.push({"fault": {"kind": "error", "class": "context_overflow"}})
    assert OVERFLOW[client] in wording(raised(client, 400, conversation, MODELS[upstream], stream))


def test_a_key_that_the_upstream_refuses_is_401(client, conversation, upstream, sim):
    sim.push({"fault": {"kind": "error", "class": "authentication"}})
    # Google itself says 400 on generateContent.
    status = 400 if client == upstream == "generate-content" else 401
    raised(client, status, conversation, f"{upstream}/locked-{client}", False)


# The gateway remembers a rate limit, so each case has a model of its own.
def test_a_rate_limit_is_429_with_a_whole_number_of_seconds(client, conversation, upstream, stream, sim):
    sim.push({"fault": {"kind": "error", "class": "rate_limit", "retry_after_ms": 29_500}})
    error = raised(client, 429, conversation, f"{upstream}/limited-{client}-{stream}", stream)
    assert error.response.headers["retry-after"] == "30"
