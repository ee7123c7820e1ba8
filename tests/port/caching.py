import anthropic

BOOK: str = "Call me Ishmael. " * 2000
SYSTEM = [{"type": "text", "text": BOOK, "cache_control": {"type": "ephemeral"}}]

client = anthropic.Anthropic()
for number in (1, 2):
    response = client.messages.create(
        model="claude-sonnet-5-5",
        max_tokens=500,
        system=SYSTEM,
        messages=[{"role": "user", "content": f"Question {number}"}],
    )
    usage = response.usage
    print(usage.cache_read_input_tokens > 5000, usage.cache_creation_input_tokens > 5000)
    print(usage.input_tokens < 500)
