// `agent.mjs URL CLIENT` is an agent with no hook, whose one tool posts a refund.

import { refund } from "./clients.mjs";

const [url, client] = process.argv.slice(2);
const messages = [{ role: "user", content: "Refund order 8812." }];
const tools = [{ type: "function", function: { name: "refund" } }];

async function ask() {
  const response = await fetch(`${process.env.OPENAI_BASE_URL}/chat/completions`, {
    method: "POST",
    headers: {
      authorization: `Bearer ${process.env.OPENAI_API_KEY}`,
      "content-type": "application/json",
    },
    body: JSON.stringify({ model: "gpt-4o", messages, tools }),
  });
  messages.push((await response.json()).choices[0].message);
  return messages.at(-1);
}

const [call] = (await ask()).tool_calls;
const content = await refund(client, url, JSON.parse(call.function.arguments).order);
messages.push({ role: "tool", tool_call_id: call.id, content });
console.log((await ask()).content);
