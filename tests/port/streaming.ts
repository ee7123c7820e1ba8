import Anthropic from "@anthropic-ai/sdk";

const client = new Anthropic();
const model = "claude-sonnet-5-5";

const stream = client.messages
  .stream({ model, max_tokens: 500, messages: [{ role: "user", content: "one" }] })
  .on("text", (text) => process.stdout.write(text));
const message = await stream.finalMessage();
console.log(`\n${message.usage.output_tokens > 0}`);

const events = await client.messages.create({
  model,
  max_tokens: 500,
  stream: true,
  messages: [{ role: "user", content: "two" }],
});
for await (const event of events) {
  if (event.type === "content_block_delta" && event.delta.type === "text_delta") {
    process.stdout.write(event.delta.text);
  }
}
