"""One conversation class per client protocol, each using its official SDK as that SDK's docs do."""

import json
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

import anthropic
import openai
from google import genai
from google.genai import _interactions, errors, types
from pydantic import BaseModel

API_ERRORS = (openai.APIError, anthropic.APIError, errors.APIError, _interactions.APIError)

Shape = TypeVar("Shape", bound=BaseModel)
# A function's name, description and parameters.
Tool = dict[str, Any]


def tool(name: str, parameter: str) -> Tool:
    schema = {"type": "object", "properties": {parameter: {"type": "string"}}, "required": [parameter]}
    return {"name": name, "description": f"Takes a {parameter}.", "parameters": schema}


TOOLS = [tool("get_weather", "city"), tool("get_time", "zone")]


@dataclass
class Call:
    id: str | None
    name: str
    arguments: dict[str, Any]


@dataclass
class Turn:
    text: str
    calls: list[Call]
    # As the SDK names it.
    ending: str | None
    # Cached input and reasoning included.
    total_tokens: int


@cache
def openai_sdk(url: str, key: str = "unused") -> openai.OpenAI:
    return openai.OpenAI(base_url=f"{url}/v1", api_key=key, max_retries=0)


@cache
def anthropic_sdk(url: str, key: str = "unused") -> anthropic.Anthropic:
    return anthropic.Anthropic(base_url=url, api_key=key, max_retries=0)


@cache
def google_sdk(url: str, key: str = "unused") -> genai.Client:
    return genai.Client(api_key=key, http_options={"base_url": url, "retry_options": {"attempts": 1}})


class Conversation(ABC):
    # The SDK's words for a finished answer, for a turn of calls, and for an answer cut at its limit.
    STOP: str
    CALLS: str
    LENGTH: str

    def __init__(self, url: str, key: str = "unused") -> None:
        self.url, self.key = url, key
        self.history: list[Any] = []

    def say(self, text: str) -> None:
        self.history.append({"role": "user", "content": text})

    @abstractmethod
    def ask(
        self,
        model: str,
        stream: bool = False,
        tools: Sequence[Tool] = (),
        force: bool = False,
        limit: int = 4096,
    ) -> Turn:
        """Gets the model's turn, and appends it to the history. `force` demands a call."""

    @abstractmethod
    def report(self, results: Sequence[tuple[Call, str]]) -> None:
        """Appends the results of a turn's calls."""

    @abstractmethod
    def parse(self, model: str, shape: type[Shape]) -> Shape | None:
        """Gets an answer through the SDK's structured output."""


class Chat(Conversation):
    STOP, CALLS, LENGTH = "stop", "tool_calls", "length"

    def ask(self, model, stream=False, tools=(), force=False, limit=4096):
        api = openai_sdk(self.url, self.key).chat.completions
        request = {"model": model, "messages": self.history, "max_completion_tokens": limit}
        if tools:
            request["tools"] = [{"type": "function", "function": tool} for tool in tools]
        if force:
            request["tool_choice"] = "required"
        if stream:
            with api.stream(**request, stream_options={"include_usage": True}) as events:
                try:
                    reply = events.get_final_completion()
                except openai.LengthFinishReasonError as cut:
                    reply = cut.completion
        else:
            reply = api.create(**request)
        [choice] = reply.choices
        self.history.append(self.keep(choice.message))
        calls = [
            Call(call.id, call.function.name, json.loads(call.function.arguments))
            for call in choice.message.tool_calls or []
        ]
        return Turn(choice.message.content or "", calls, choice.finish_reason, reply.usage.total_tokens)

    def keep(self, message):
        return message

    def report(self, results):
        self.history += [{"role": "tool", "tool_call_id": call.id, "content": text} for call, text in results]

    def parse(self, model, shape):
        api = openai_sdk(self.url, self.key).chat.completions
        return api.parse(model=model, messages=self.history, response_format=shape).choices[0].message.parsed


class ForgetfulChat(Chat):
    """Keeps only the text and each call's id, name and arguments, as LangChain does."""

    def keep(self, message):
        kept = {"role": "assistant", "content": message.content}
        for call in message.tool_calls or []:
            function = {"name": call.function.name, "arguments": call.function.arguments}
            kept.setdefault("tool_calls", []).append(
                {"id": call.id, "type": "function", "function": function}
            )
        return kept


class Responses(Conversation):
    STOP, CALLS, LENGTH = "completed", "completed", "incomplete"

    def ask(self, model, stream=False, tools=(), force=False, limit=4096):
        api = openai_sdk(self.url, self.key).responses
        request = {"model": model, "input": self.history, "max_output_tokens": limit, "store": False}
        if tools:
            request["tools"] = [{"type": "function", **tool} for tool in tools]
        if force:
            request["tool_choice"] = "required"
        if stream:
            with api.stream(**request) as events:
                *_, last = events
                reply = last.response if last.type == "response.incomplete" else events.get_final_response()
        else:
            reply = api.create(**request)
        self.history += reply.output
        calls = [
            Call(item.call_id, item.name, json.loads(item.arguments))
            for item in reply.output
            if item.type == "function_call"
        ]
        return Turn(reply.output_text, calls, reply.status, reply.usage.total_tokens)

    def report(self, results):
        for call, text in results:
            self.history.append({"type": "function_call_output", "call_id": call.id, "output": text})

    def parse(self, model, shape):
        api = openai_sdk(self.url, self.key).responses
        return api.parse(model=model, input=self.history, text_format=shape).output_parsed


class Messages(Conversation):
    STOP, CALLS, LENGTH = "end_turn", "tool_use", "max_tokens"

    def ask(self, model, stream=False, tools=(), force=False, limit=4096):
        api = anthropic_sdk(self.url, self.key).messages
        request = {"model": model, "messages": self.history, "max_tokens": limit}
        if tools:
            request["tools"] = [
                {"name": tool["name"], "description": tool["description"], "input_schema": tool["parameters"]}
                for tool in tools
            ]
        if force:
            request["tool_choice"] = {"type": "any"}
        if stream:
            with api.stream(**request) as events:
                reply = events.get_final_message()
        else:
            reply = api.create(**request)
        self.history.append({"role": reply.role, "content": reply.content})
        text = "".join(block.text for block in reply.content if block.type == "text")
        calls = [
            Call(block.id, block.name, block.input) for block in reply.content if block.type == "tool_use"
        ]
        usage = reply.usage
        cached = (usage.cache_read_input_tokens or 0) + (usage.cache_creation_input_tokens or 0)
        return Turn(text, calls, reply.stop_reason, usage.input_tokens + cached + usage.output_tokens)

    def report(self, results):
        blocks = [{"type": "tool_result", "tool_use_id": call.id, "content": text} for call, text in results]
        self.history.append({"role": "user", "content": blocks})

    def parse(self, model, shape):
        api = anthropic_sdk(self.url, self.key).messages
        return api.parse(
            model=model, messages=self.history, max_tokens=4096, output_format=shape
        ).parsed_output


class GenerateContent(Conversation):
    STOP, CALLS, LENGTH = "STOP", "STOP", "MAX_TOKENS"

    def say(self, text):
        self.history.append(types.UserContent(text))

    def ask(self, model, stream=False, tools=(), force=False, limit=4096):
        api = google_sdk(self.url, self.key).models
        config = {"max_output_tokens": limit, "automatic_function_calling": {"disable": True}}
        if tools:
            declarations = [
                {
                    "name": t["name"],
                    "description": t["description"],
                    "parameters_json_schema": t["parameters"],
                }
                for t in tools
            ]
            config["tools"] = [{"function_declarations": declarations}]
        if force:
            config["tool_config"] = {"function_calling_config": {"mode": "ANY"}}
        request = {"model": model, "contents": self.history, "config": config}
        chunks = list(api.generate_content_stream(**request)) if stream else [api.generate_content(**request)]
        # The SDK's own chat sessions keep each chunk as a turn of its own.
        contents = [c.candidates[0].content for c in chunks if c.candidates and c.candidates[0].content]
        self.history += contents
        parts = [part for content in contents for part in content.parts or []]
        text = "".join(part.text for part in parts if part.text and not part.thought)
        calls = [
            Call(call.id, call.name, call.args) for chunk in chunks for call in chunk.function_calls or []
        ]
        last = chunks[-1]
        return Turn(text, calls, last.candidates[0].finish_reason, last.usage_metadata.total_token_count)

    def report(self, results):
        parts = [
            types.Part(function_response={"id": call.id, "name": call.name, "response": {"output": text}})
            for call, text in results
        ]
        self.history.append(types.UserContent(parts))

    def parse(self, model, shape):
        config = {"response_mime_type": "application/json", "response_schema": shape}
        api = google_sdk(self.url, self.key).models
        return api.generate_content(model=model, contents=self.history, config=config).parsed


class Interactions(Conversation):
    STOP, CALLS, LENGTH = "completed", "requires_action", "incomplete"

    def say(self, text):
        self.history.append({"type": "user_input", "content": [{"type": "text", "text": text}]})

    def ask(self, model, stream=False, tools=(), force=False, limit=4096):
        config = {"max_output_tokens": limit}
        request = {"model": model, "input": self.history, "store": False, "generation_config": config}
        if tools:
            request["tools"] = [{"type": "function", **tool} for tool in tools]
        if force:
            config["tool_choice"] = "any"
        reply = google_sdk(self.url, self.key).interactions.create(**request, stream=stream)
        if stream:
            events = list(reply)
            steps, reply = fold_steps(events), events[-1].interaction
        else:
            steps = [step.model_dump() for step in reply.steps]
        self.history += steps
        text = "".join(part["text"] for s in steps if s["type"] == "model_output" for part in s["content"])
        calls = [Call(s["id"], s["name"], s["arguments"]) for s in steps if s["type"] == "function_call"]
        return Turn(text, calls, reply.status, reply.usage.total_tokens)

    def report(self, results):
        for call, text in results:
            self.history.append(
                {"type": "function_result", "name": call.name, "call_id": call.id, "result": text}
            )

    def parse(self, model, shape):
        output = {"type": "text", "mime_type": "application/json", "schema": shape.model_json_schema()}
        api = google_sdk(self.url, self.key).interactions
        reply = api.create(model=model, input=self.history, response_format=output)
        return shape.model_validate_json(reply.output_text)


def fold_steps(events: Sequence[Any]) -> list[dict[str, Any]]:
    """The steps of an Interactions stream, for which the SDK has no accumulator."""
    steps: dict[int, dict[str, Any]] = {}
    arguments: dict[int, str] = {}
    for event in events:
        if event.event_type == "step.start":
            steps[event.index] = event.step.model_dump()
        elif event.event_type == "step.delta":
            step, delta = steps[event.index], event.delta
            match delta.type:
                case "text":
                    step.setdefault("content", []).append(delta.model_dump())
                case "thought_summary":
                    step.setdefault("summary", []).append(delta.content.model_dump())
                case "thought_signature":
                    step["signature"] = delta.signature
                case "arguments_delta":
                    arguments[event.index] = arguments.get(event.index, "") + delta.arguments
                case other:
                    raise AssertionError(f"unexpected delta {other}")
    for index, text in arguments.items():
        steps[index]["arguments"] = json.loads(text)
    return list(steps.values())


CONVERSATIONS: dict[str, type[Conversation]] = {
    "chat": Chat,
    "responses": Responses,
    "messages": Messages,
    "generate-content": GenerateContent,
    "interactions": Interactions,
}
