import Anthropic from "@anthropic-ai/sdk";

const book = "Call me Ishmael. ".repeat(2000);
const client = new Anthropic();

for (const number of [1, 2]) {
  const response = await client.messages.create({
    model: "claude-sonnet-5-5",
    max_tokens: 500,
    system: [{ type: "text", text: book, cache_control: { type: "ephemeral" } }],
    messages: [{ role: "user", content: `Question ${number}` }],
  });
  console.log((response.usage.cache_read_input_tokens ?? 0) > 5000, response.usage.input_tokens < 500);
}
