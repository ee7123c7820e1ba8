import anthropic

response = anthropic.Anthropic().messages.create(
    model="claude-sonnet-5-5",
    max_tokens=8000,
    thinking={"type": "adaptive", "display": "summarized"},
    output_config={"effort": "high"},
    messages=[{"role": "user", "content": "Is 91 prime?"}],
)
for block in response.content:
    if block.type == "thinking":
        print("thought:", len(block.thinking) > 0)
    elif block.type == "text":
        print(block.text)
