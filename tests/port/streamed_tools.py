import anthropic

client = anthropic.Anthropic()
messages = [{"role": "user", "content": "What time is it?"}]

for _ in (1, 2):
    with client.messages.stream(
        model="claude-sonnet-5-5",
        max_tokens=2000,
        tools=[{"name": "clock", "input_schema": {"type": "object", "properties": {}}}],
        messages=messages,
    ) as stream:
        reply = stream.get_final_message()
    messages.append({"role": "assistant", "content": reply.content})
    for call in [block for block in reply.content if block.type == "tool_use"]:
        result = {"type": "tool_result", "tool_use_id": call.id, "content": "noon"}
        messages.append({"role": "user", "content": [result]})
print(reply.content[-1].text)
