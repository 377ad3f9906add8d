/** The hook API, over HTTP. */

import { Agent, request } from "node:http";
import { text } from "node:stream/consumers";

import { ours } from "./writes/ours.js";

export const retakeUrl = (process.env.RETAKE_URL ?? "").replace(/\/+$/, "");

type Fields = Record<string, unknown>;

// Unlike `fetch` and the global agent, this has no time limit and never uses an HTTP proxy.
const direct = new Agent();
const warned = ours(new Set<string>());

/** Waits without limit, as a breakpoint may hold the call. */
export function post<Answer>(hook: string, fields: Fields): Promise<Answer> {
  const headers = { "content-type": "application/json" };
  return new Promise((resolve, reject) => {
    const fail = (error: Error) =>
      reject(new Error(`Retake did not answer the ${hook} hook: ${error.message}`));
    request(`${retakeUrl}/hook/${hook}`, { method: "POST", headers, agent: direct }, (response) => {
      text(response)
        .then((body) => {
          if (response.statusCode !== 200) throw new Error(`${response.statusCode} ${body}`);
          resolve(JSON.parse(body) as Answer);
        })
        .catch(fail);
    })
      .on("error", fail)
      .end(JSON.stringify(fields, (_, value) => (typeof value === "string" ? whole(value) : value)));
  });
}

/** `text` without halves of surrogate pairs, which are not valid in UTF-8. */
export function whole(text: string): string {
  return text.replace(/\p{Surrogate}/gu, "\uFFFD");
}

/** Like `post`, for what the agent can carry on without. */
export async function report(hook: string, fields: Fields): Promise<{ value?: unknown }> {
  try {
    return await post(hook, fields);
  } catch (error) {
    const { message } = error as Error;
    if (isNew(message)) console.error(`retake: ${message}`);
    return {};
  }
}

/**
 * Has Retake keep and print a warning, once. With `frozenTool`, the program's state lacks something
 * that a call of that tool did.
 */
export async function warn(message: string, frozenTool?: string): Promise<void> {
  if (!isNew(message)) return;
  await post("event", { name: "warning", value: { message, frozen_tool: frozenTool } }).catch(() =>
    console.error(`retake: ${message}`),
  );
}

function isNew(message: string): boolean {
  return warned.size < warned.add(message).size;
}
