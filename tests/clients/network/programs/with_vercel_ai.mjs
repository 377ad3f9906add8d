import { openai } from "@ai-sdk/openai";
import { generateText, stepCountIs, tool } from "ai";
import { z } from "zod";

import * as clients from "./clients.mjs";

const refund = tool({
  inputSchema: z.object({ order: z.string() }),
  execute: ({ order }) => clients.refund("fetch", process.argv[2], order),
});
const options = { model: openai("gpt-4o"), tools: { refund }, stopWhen: stepCountIs(3) };
console.log((await generateText({ ...options, prompt: "Refund order 8812." })).text);
