import Anthropic from "@anthropic-ai/sdk";

const response = await new Anthropic().messages.create({
  model: "claude-sonnet-5-5",
  max_tokens: 8000,
  thinking: { type: "adaptive", display: "summarized" },
  output_config: { effort: "high" },
  messages: [{ role: "user", content: "Is 91 prime?" }],
});
for (const block of response.content) {
  if (block.type === "thinking") console.log("thought:", block.thinking.length > 0);
  else if (block.type === "text") console.log(block.text);
}
