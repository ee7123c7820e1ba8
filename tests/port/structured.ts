import Anthropic from "@anthropic-ai/sdk";
import { zodOutputFormat } from "@anthropic-ai/sdk/helpers/zod";
import { z } from "zod";

const Person = z.object({ name: z.string(), age: z.number() });

const response = await new Anthropic().messages.parse({
  model: "claude-sonnet-5-5",
  max_tokens: 500,
  messages: [{ role: "user", content: "Ada is 36." }],
  output_config: { format: zodOutputFormat(Person) },
});
console.log(Object.keys(response.parsed_output ?? {}).join());
