"""Model lists and token counts, through each SDK's own calls."""

import pytest
from clients import anthropic_sdk, google_sdk, openai_sdk
from harness import MODELS

PROMPT = "How many tokens is this sentence? " * 50
COUNTERS = {
    "responses": lambda url, model: (
        openai_sdk(url).responses.input_tokens.count(model=model, input=PROMPT).input_tokens
    ),
    "messages": lambda url, model: (
        anthropic_sdk(url)
        .messages.count_tokens(model=model, messages=[{"role": "user", "content": PROMPT}])
        .input_tokens
    ),
    "generate-content": lambda url, model: (
        google_sdk(url).models.count_tokens(model=model, contents=PROMPT).total_tokens
    ),
}


def test_every_sdk_pages_through_the_same_models(gateway):
    ids = [model.id for model in openai_sdk(gateway).models.list()]
    assert {"gpt-6.1-sol", "claude-sonnet-5-5", "gemini-3.8-flash"} <= set(ids)
    assert [model.id for model in anthropic_sdk(gateway).models.list(limit=20)] == ids
    names = [model.name for model in google_sdk(gateway).models.list(config={"page_size": 20})]
    assert names == [f"models/{id}" for id in ids]


@pytest.mark.parametrize("model", ["claude-sonnet-5-5", "messages/claude-sonnet-5-5"])
def test_every_sdk_reads_a_models_limits(gateway, model):
    assert openai_sdk(gateway).models.retrieve(model).max_output_tokens == 128_000
    assert anthropic_sdk(gateway).models.retrieve(model).max_tokens == 128_000
    assert google_sdk(gateway).models.get(model=model).output_token_limit == 128_000


@pytest.mark.parametrize("client", COUNTERS)
def test_tokens_are_counted_without_generating(client, upstream, gateway, sim):
    assert COUNTERS[client](gateway, MODELS[upstream]) == pytest.approx(len(PROMPT) / 4, rel=0.35)
    assert not any(record["attempt"] for record in sim.records())
