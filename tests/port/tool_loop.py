import anthropic

MODEL = "claude-sonnet-5-5"
CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
TOOLS = [
    {"name": "weather", "description": "The weather in a city.", "input_schema": CITY},
    # The clock is local to the city.
    {"name": "clock", "description": "The time in a city.", "input_schema": CITY},
]

client = anthropic.Anthropic()


def run_tool(name: str, arguments: dict) -> str:
    return f"{name} of {','.join(arguments)}"


def ask(question: str, limit: int) -> None:
    messages = [{"role": "user", "content": question}]
    while True:
        response = client.messages.create(
            model=MODEL, max_tokens=limit, system="Be brief. rounds=2", tools=TOOLS, messages=messages
        )
        messages.append({"role": "assistant", "content": response.content})
        if response.stop_reason != "tool_use":
            break
        results = []
        for block in response.content:
            if block.type == "text":
                print(block.text)
            elif block.type == "tool_use":
                output = run_tool(block.name, block.input)
                results.append({"type": "tool_result", "tool_use_id": block.id, "content": output})
        messages.append({"role": "user", "content": results})
    print("".join(block.text for block in response.content if block.type == "text"))
    print(response.stop_reason == "end_turn", response.stop_reason == "max_tokens", len(TOOLS))


ask("Oslo?", 2000)
