"""The SDKs' own tool runners, chat sessions, media and hosted search, on every upstream."""

import base64

import anthropic
import pytest
from clients import anthropic_sdk, google_sdk, openai_sdk
from google.genai import types
from harness import MODELS

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
)
SOURCE = "https://example.com/simulated"


def get_weather(city: str, days: int = 1) -> str:
    """Gets the weather.

    Args:
        city: Where.
        days: For how long.
    """
    return "sunny"


def test_anthropics_tool_runner(gateway, upstream, stream, sim):
    runner = anthropic_sdk(gateway).beta.messages.tool_runner(
        model=MODELS[upstream],
        max_tokens=4096,
        tools=[anthropic.beta_tool(get_weather)],
        messages=[{"role": "user", "content": "Weather? rounds=2"}],
        stream=stream,
    )
    assert "sunny" in "".join(block.text for block in runner.until_done().content if block.type == "text")
    # The runner asks for a thread first, and goes on without one when the gateway or the vendor declines.
    declined = [400] if upstream == "messages" else []
    assert [record["status"] for record in sim.records()] == declined + [200] * 3


def test_googles_chat_with_automatic_function_calling(gateway, upstream, stream, sim):
    chat = google_sdk(gateway).chats.create(model=MODELS[upstream], config={"tools": [get_weather]})
    for question in ["Weather? rounds=2", "And tomorrow? rounds=2"]:
        chunks = list(chat.send_message_stream(question)) if stream else [chat.send_message(question)]
        assert "sunny" in "".join(chunk.text or "" for chunk in chunks)
    records = sim.records()
    assert [record["status"] for record in records] == [200] * 6
    assert len(records[-1]["received"]) == sum(len(record["issued"]) for record in records[:-1])


def test_an_image_arrives(client, conversation, upstream, sim):
    data = base64.b64encode(PNG).decode()
    url = f"data:image/png;base64,{data}"
    source = {"type": "base64", "media_type": "image/png", "data": data}
    turns = {
        "chat": {"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}}]},
        "responses": {"role": "user", "content": [{"type": "input_image", "image_url": url}]},
        "messages": {"role": "user", "content": [{"type": "image", "source": source}]},
        "generate-content": types.UserContent(types.Part.from_bytes(data=PNG, mime_type="image/png")),
        "interactions": {
            "type": "user_input",
            "content": [{"type": "image", "mime_type": "image/png", "data": data}],
        },
    }
    conversation.history.append(turns[client])
    conversation.ask(MODELS[upstream])
    assert data in sim.records()[0]["body"]


SEARCHING = pytest.mark.parametrize("upstream", [protocol for protocol in MODELS if protocol != "chat"])


def assert_the_search_went_back(sim):
    first, second = sim.records()
    assert second["status"] == 200
    assert len(second["received"]) == len(first["issued"]) > 0


@SEARCHING
def test_web_search_through_openais_sdk(gateway, upstream, sim):
    history = [{"role": "user", "content": "News?"}]
    for _ in range(2):
        api = openai_sdk(gateway).responses
        with api.stream(model=MODELS[upstream], input=history, tools=[{"type": "web_search"}]) as events:
            reply = events.get_final_response()
        [message] = [item for item in reply.output if item.type == "message"]
        assert [note.url for note in message.content[0].annotations] == [SOURCE]
        history += [*reply.output, {"role": "user", "content": "More?"}]
    assert_the_search_went_back(sim)


@SEARCHING
def test_web_search_through_anthropics_sdk(gateway, upstream, sim):
    history = [{"role": "user", "content": "News?"}]
    tools = [{"type": "web_search_20250305", "name": "web_search"}]
    for _ in range(2):
        api = anthropic_sdk(gateway).messages
        with api.stream(model=MODELS[upstream], max_tokens=4096, messages=history, tools=tools) as events:
            reply = events.get_final_message()
        texts = [block for block in reply.content if block.type == "text"]
        assert [citation.url for block in texts for citation in block.citations or []] == [SOURCE]
        history += [{"role": "assistant", "content": reply.content}, {"role": "user", "content": "More?"}]
    assert_the_search_went_back(sim)


@SEARCHING
def test_web_search_through_googles_sdk(gateway, upstream, sim):
    chat = google_sdk(gateway).chats.create(model=MODELS[upstream], config={"tools": [{"google_search": {}}]})
    for question in ["News?", "More?"]:
        found = [chunk.candidates[0].grounding_metadata for chunk in chat.send_message_stream(question)]
        assert [source.web.uri for one in found if one for source in one.grounding_chunks] == [SOURCE]
    assert_the_search_went_back(sim)
