import Anthropic from "@anthropic-ai/sdk";

const client = new Anthropic();
const messages: Anthropic.MessageParam[] = [{ role: "user", content: "What time is it?" }];

for (const _ of [1, 2]) {
  const stream = client.messages.stream({
    model: "claude-sonnet-5-5",
    max_tokens: 2000,
    tools: [{ name: "clock", input_schema: { type: "object", properties: {} } }],
    messages,
  });
  const reply = await stream.finalMessage();
  messages.push({ role: "assistant", content: reply.content });
  for (const block of reply.content) {
    if (block.type === "text") console.log(block.text);
    if (block.type !== "tool_use") continue;
    messages.push({
      role: "user",
      content: [{ type: "tool_result", tool_use_id: block.id, content: "noon" }],
    });
  }
}
