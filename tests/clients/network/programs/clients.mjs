// Ways to post a refund. `clients.mjs URL NAME...` tries each, with its name as the order.
// Those with TLS settings of their own read the files that OWN_ROOT and OWN_LEAF name.

import { execFileSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import http from "node:http";
import https from "node:https";
import { json } from "node:stream/consumers";
import { pathToFileURL } from "node:url";

const roots = () => ({ ca: readFileSync(process.env.OWN_ROOT) });
const leaf = () => readFileSync(process.env.OWN_LEAF);
const certificate = () => ({ cert: leaf(), key: leaf() });
const unverified = { rejectUnauthorized: false };

function post(body) {
  const headers = { "content-type": "application/json", "idempotency-key": randomUUID() };
  return { method: "POST", headers, body };
}

function withHttp(url, body, settings) {
  const { Agent, request } = url.startsWith("https") ? https : http;
  const options = { ...post(body), agent: settings && new Agent(settings) };
  return new Promise((resolve, reject) =>
    request(url, options, (response) => resolve(json(response)))
      .on("error", reject)
      .end(body),
  );
}

async function withUndici(url, body, connect) {
  const { Agent, request } = await import("undici");
  return (await request(url, { ...post(body), dispatcher: new Agent({ connect }) })).body.json();
}

const load = async (name) => (await import(name)).default;

const CLIENTS = {
  fetch: async (url, body) => (await fetch(url, post(body))).json(),
  undici: withUndici,
  http: withHttp,
  "http-agent": (url, body) => withHttp(url, body, { keepAlive: true }),
  axios: async (url, body) => (await (await load("axios")).post(url, body, post())).data,
  got: async (url, body) => (await load("got"))(url, post(body)).json(),
  "node-fetch": async (url, body) => (await (await load("node-fetch"))(url, post(body))).json(),
  curl: (url, body) => JSON.parse(execFileSync("curl", ["-sS", "-d", body, url])),
  "unverified-http": (url, body) => withHttp(url, body, unverified),
  "unverified-undici": (url, body) => withUndici(url, body, unverified),
  "roots-http": (url, body) => withHttp(url, body, roots()),
  "roots-undici": (url, body) => withUndici(url, body, roots()),
  "certificate-http": (url, body) => withHttp(url, body, certificate()),
  "certificate-undici": (url, body) => withUndici(url, body, certificate()),
};

export async function refund(client, url, order) {
  return (await CLIENTS[client](`${url}/refunds`, JSON.stringify({ order }))).id;
}

if (import.meta.url === pathToFileURL(process.argv[1]).href) {
  const [url, ...names] = process.argv.slice(2);
  // HOOKED names the SDK, and each refund is then a tool's.
  const sdk = process.env.HOOKED && (await import(process.env.HOOKED));
  const send = (name) => refund(name, url, name);
  const run = sdk ? sdk.tool("refund", send) : send;
  for (const name of names) console.log(name, await run(name));
}
