// Tools that change what a library keeps, and tools that only use one. The test installs `notebook`.
// Each line of output names a tool, says whether it ran, and gives what the program found after it.

import { execSync } from "node:child_process";
import { createHash, createSecretKey, randomUUID } from "node:crypto";
import { EventEmitter } from "node:events";
import { existsSync } from "node:fs";
import process, { env } from "node:process";

import axios from "axios";
import { Notebook, read, write } from "notebook";
import * as retake from "retake-sdk";
import { z } from "zod";

async function call(name, body, look = () => null, context = undefined) {
  const tool = retake.tool(name, async (_, given) => {
    process.stdout.write("ran ");
    await body(given);
  });
  await tool({}, context);
  console.log(name, JSON.stringify(await look()));
}

// Its function `next` adds one to a global of the module, and returns that.
const COUNTER = "AGFzbQEAAAABBQFgAAF/AwIBAAYGAX8BQQALBwgBBG5leHQAAAoNAQsAIwBBAWokACMACw==";

async function changing() {
  const [key, context] = [Symbol(), { notes: new Notebook() }];
  const shop = Object.defineProperty({ [key]: [] }, "visits", { value: 0, writable: true });
  const [headers, hash, list] = [new Headers(), createHash("sha256"), []];
  const { next } = new WebAssembly.Instance(new WebAssembly.Module(Buffer.from(COUNTER, "base64"))).exports;
  await call("function", () => write("tea"), read);
  await call("object", ({ notes }) => notes.add("figs"), read, context);
  await call("imported", async () => (await import("notebook")).write("jam"), read);
  await call("native", () => next(), next);
  await call("symbol", () => shop[key].push("tea"), () => shop[key]);
  await call("unlisted", () => shop.visits++, () => shop.visits);
  await call("beside", () => (list.total = 1), () => list.total);
  await call("headers", () => headers.set("x-user", "ann"), () => headers.get("x-user"));
  await call("hash", () => hash.update("tea"), () => hash.digest("hex"));
}

async function ordinary() {
  const [api, schema] = [axios.create({ baseURL: env.SHOP }), z.object({ item: z.string() })];
  const [headers, stop, key] = [new Headers({ a: "b" }), new AbortController(), createSecretKey("ab", "hex")];
  const [heard, event] = [[], "sold"];
  const bus = new EventEmitter().on("sold", () => heard.push("tea"));
  await call("compute", () => [schema.parse({ item: "tea" }), randomUUID(), existsSync("."), execSync("true"), key.type]);
  await call("fetch", () => Promise.all([fetch(env.SHOP, { headers, signal: stop.signal }), api.post("/orders")]));
  await call("field", ({ user }) => user, undefined, { notes: new Notebook(), user: "ann" });
  await call("defaults", () => (api.defaults.headers.common.user = "ann"), () => api.defaults.headers.common.user);
  await call("listener", () => bus.emit(event), () => heard);
}

for (const group of process.argv.slice(2)) await { changing, ordinary }[group]();
