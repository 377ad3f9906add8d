// Tools that change what a library keeps, and tools that only use one. The test installs
// `notebook` and `winston`.
// Each line of output names a tool, says whether it ran, and gives what the program found after it.

import { execSync } from "node:child_process";
import { createHash, createSecretKey, randomUUID } from "node:crypto";
import { EventEmitter } from "node:events";
import { createWriteStream, existsSync } from "node:fs";
import { IncomingMessage } from "node:http";
import process, { env } from "node:process";
import { PassThrough, Readable, Writable } from "node:stream";

import axios from "axios";
import { Notebook, read, write } from "notebook";
import OpenAI from "openai";
import * as retake from "retake-sdk";
import { Logger } from "winston";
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
  const long = Array(1001).fill(0);
  await call("besideMany", () => (long.total = 1), () => long.total);
  const [heard, fields] = [[], Array.from({ length: 2000 }, (_, index) => [`f${index}`, z.string().optional()])];
  const wide = z.object({ ...Object.fromEntries(fields), item: z.string().refine((item) => heard.push(item)) });
  await call("farCallback", () => wide.parse({ item: "tea" }), () => heard);
  await inStreams();
  await inTexts();
}

async function inStreams() {
  const [pipe, source, written] = [new PassThrough(), Readable.from(["tea", "figs"]), []];
  const sink = new Writable({ write: (chunk, _, done) => done(null, written.push(String(chunk))) });
  await call("pipe", () => pipe.write("tea"), () => String(pipe.read()));
  await call("source", () => source.read(), () => source.read());
  await call("sink", ({ sink }) => sink.write("tea"), () => written, { sink });
  let controller;
  const web = new ReadableStream({ start: (given) => (controller = given) });
  await call("web", () => controller.enqueue("tea"), () => controller.desiredSize);
  await call("cancel", () => web.cancel(), () => controller.desiredSize);
  const { createUIMessageStream } = await import("ai");
  const execute = ({ writer }) => call("writer", () => writer.write({ type: "data-tea" }));
  for await (const { type } of createUIMessageStream({ execute })) console.log(type);
}

async function inTexts() {
  globalThis.notebook = { write };
  const [text, evaluate] = ["notebook.write('text')", eval];
  const compiled = new Function(text);
  await call("eval", () => eval(text), read);
  await call("alias", () => evaluate(text), read);
  await call("constructor", () => new Function(text)(), read);
  await call("compiled", () => compiled(), read);
}

/** Only a known library holds these callbacks, and a frozen call repeats what they change. */
async function inCallbacks() {
  const [heard, api] = [[], axios.create({ baseURL: env.SHOP })];
  const hear = (name) => (value) => heard.push(name) && value;
  api.interceptors.response.use(hear("interceptor"));
  await call("interceptor", () => api.get("/"), () => heard);
  for (const method of ["refine", "superRefine", "transform"]) {
    const schema = z.object({ item: z.string()[method](hear(method)) });
    await call(method, () => schema.parse({ item: "tea" }), () => heard);
  }
  const { RunnableLambda } = await import("@langchain/core/runnables");
  const { BaseCallbackHandler } = await import("@langchain/core/callbacks/base");
  class Counter extends BaseCallbackHandler {
    name = "counter";
    awaitHandlers = true;
    ends = 0;
    handleChainEnd() {
      this.ends++;
    }
  }
  const handler = new Counter();
  const chain = RunnableLambda.from((item) => item).withConfig({ callbacks: [handler] });
  await call("handler", () => chain.invoke("tea"), () => handler.ends);
  const counting = () => heard.push("fetch") && Response.json({ data: [] });
  const models = new OpenAI({ baseURL: env.SHOP, fetch: counting });
  await call("option", () => models.models.list(), () => heard);
  const { createOpenAI } = await import("@ai-sdk/openai");
  const provider = createOpenAI({ baseURL: env.SHOP, fetch: counting });
  await call("provider", () => provider.embedding("m").doEmbed({ values: [] }).catch(String), () => heard);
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
  const [log, numbers] = [createWriteStream("tools.log", { flags: "a" }), Array(1001).fill(0)];
  const [output, request] = [process.stderr, Object.assign(new IncomingMessage(), { complete: true, cart: [] })];
  await call("log", () => [log.write("tea"), output.write(""), numbers.at(-1), "evaluate(isFunction())"]);
  const logger = new Logger();
  await call("logger", () => logger.info("tea"));
  await call("request", () => request.cart.push(request.method), () => request.cart);
  const fields = Array.from({ length: 40 }, (_, index) => [`f${index}`, z.string().min(1).optional()]);
  const form = z.object(Object.fromEntries(fields));
  await call("form", () => form.parse({}));
  await inCallbacks();
}

for (const group of process.argv.slice(2)) await { changing, ordinary }[group]();
