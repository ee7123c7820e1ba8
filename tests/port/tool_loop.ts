import Anthropic from "@anthropic-ai/sdk";

const client = new Anthropic({ apiKey: process.env.ANTHROPIC_API_KEY });
const tools: Anthropic.Tool[] = [
  {
    name: "weather",
    description: "The weather in a city.",
    input_schema: { type: "object", properties: { city: { type: "string" } }, required: ["city"] },
  },
];
const messages: Anthropic.MessageParam[] = [{ role: "user", content: "Oslo? rounds=2" }];

function runTool(name: string, input: unknown): string {
  return `${name} of ${Object.keys(input as object)}`;
}

while (true) {
  const response = await client.messages.create({
    model: "claude-sonnet-5-5",
    max_tokens: 2000,
    system: "Be brief.",
    tools,
    messages,
  });
  messages.push({ role: "assistant", content: response.content });
  if (response.stop_reason === "end_turn") {
    const answer = response.content.find((block) => block.type === "text");
    console.log(answer?.text);
    break;
  }
  const calls = response.content.filter((block) => block.type === "tool_use");
  messages.push({
    role: "user",
    content: calls.map((call) => ({
      type: "tool_result",
      tool_use_id: call.id,
      content: runTool(call.name, call.input),
    })),
  });
}
