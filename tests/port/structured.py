import json

import anthropic
from pydantic import BaseModel


class Person(BaseModel):
    name: str
    age: int


client = anthropic.Anthropic()
messages = [{"role": "user", "content": "Ada is 36."}]
parsed = client.messages.parse(
    model="claude-sonnet-5-5", max_tokens=500, messages=messages, output_format=Person
)
print(type(parsed.parsed_output).__name__)

SCHEMA = {
    "type": "object",
    "properties": {"name": {"type": "string"}},
    "required": ["name"],
    "additionalProperties": False,
}
reply = client.messages.create(
    model="claude-sonnet-5-5",
    max_tokens=500,
    messages=messages,
    output_config={"format": {"type": "json_schema", "schema": SCHEMA}},
)
print(list(json.loads(reply.content[-1].text)))
