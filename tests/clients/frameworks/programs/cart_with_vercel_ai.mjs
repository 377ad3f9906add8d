import { appendFileSync, writeFileSync } from "node:fs";

import { openai } from "@ai-sdk/openai";
import { generateText, stepCountIs, tool } from "ai";
import * as retake from "retake-sdk";
import { z } from "zod";

const mode = process.argv[2];
let addFigs;
const figsAdded = new Promise((resolve) => (addFigs = resolve));

function put(cart, item) {
  appendFileSync("ran.txt", `add ${item}\n`);
  cart.lines.push({ item });
  cart.total += item.length;
  return "added";
}

async function plain({ item }, { experimental_context: cart }) {
  // The call that starts first ends last.
  if (["overlap", "marked"].includes(mode) && item === "tea") await figsAdded;
  addFigs();
  return put(cart, item);
}

async function* withProgress({ item }, { experimental_context: cart }) {
  yield "working";
  yield put(cart, item);
}

const basket = { lines: [], total: 0 };
const inVariable = ({ item }) => put(basket, item);

const add = tool({
  inputSchema: z.object({ item: z.string() }),
  execute: { async: withProgress, marked: retake.tool("add", plain), variable: inVariable }[mode] ?? plain,
});
const checkout = tool({
  inputSchema: z.object({}),
  execute: (_, { experimental_context: cart = basket }) => {
    appendFileSync("ran.txt", "checkout\n");
    return `${cart.lines.map(({ item }) => item).join("+")} for ${cart.total}`;
  },
});

const { text } = await generateText({
  model: openai("gpt-4o"),
  prompt: "Shop.",
  tools: mode === "marked" ? { add, checkout } : retake.aiTools({ add, checkout }),
  experimental_context: mode === "variable" ? undefined : { lines: [], total: 0 },
  stopWhen: stepCountIs(9),
});
writeFileSync("out.json", JSON.stringify({ answer: text }));
