import asyncio

from anthropic import Anthropic, AsyncAnthropic

with Anthropic().messages.stream(
    model="claude-sonnet-5-5", max_tokens=500, messages=[{"role": "user", "content": "one"}]
) as stream:
    for text in stream.text_stream:
        print(text, end="")
    print(f"\n{stream.get_final_message().usage.output_tokens > 0}")


async def main() -> None:
    events = await AsyncAnthropic().messages.create(
        model="claude-sonnet-5-5", max_tokens=500, stream=True, messages=[{"role": "user", "content": "two"}]
    )
    async for event in events:
        if event.type == "content_block_delta" and event.delta.type == "text_delta":
            print(event.delta.text, end="")


asyncio.run(main())
