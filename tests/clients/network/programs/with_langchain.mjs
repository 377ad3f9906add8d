import { ChatOpenAI } from "@langchain/openai";
import { createAgent, tool } from "langchain";
import { z } from "zod";

import * as clients from "./clients.mjs";

const refund = tool(({ order }) => clients.refund("fetch", process.argv[2], order), {
  name: "refund",
  description: "Refunds an order.",
  schema: z.object({ order: z.string() }),
});
const agent = createAgent({ model: new ChatOpenAI({ model: "gpt-4o" }), tools: [refund] });
const { messages } = await agent.invoke({ messages: "Refund order 8812." });
console.log(messages.at(-1).content);
