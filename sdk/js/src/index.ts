/** Tells Retake about an agent's tools, state and sub-agents. Outside Retake it does nothing. */

import { types } from "node:util";

import { markExportsAsOurs } from "./bundled.js";
import { report, retakeUrl } from "./client.js";
import { chain, conversations, inside, labelRequests, whereabouts } from "./scope.js";
import { run, stream } from "./tools.js";
import { encode, revise } from "./values.js";
import { reportDoubtsInTime } from "./writes/ledger.js";
import { ours } from "./writes/ours.js";
import { behindProxies } from "./writes/proxies.js";
import type { Shared } from "./writes/reach.js";

export { Blocked } from "./errors.js";

if (retakeUrl) {
  markExportsAsOurs({ tool, aiTools, state, agent, conversation, retrieval });
  labelRequests();
  reportDoubtsInTime();
}

/**
 * Marks a function as the tool `name`, so that a replay does not run it again. Its first parameter
 * is the tool's arguments. Any others are passed on, and only what the tool changes in them is
 * recorded. The result is always async.
 */
export function tool<Parameters extends unknown[], Result>(
  name: string,
  body: (...parameters: Parameters) => Result,
): (...parameters: Parameters) => Promise<Awaited<Result>> {
  return ours(async function (this: unknown, ...parameters): Promise<Awaited<Result>> {
    if (!retakeUrl) return await body.apply(this, parameters);
    const [input, ...rest] = parameters;
    const execute = (input: unknown) => body.apply(this, [input, ...rest] as Parameters);
    const shared: Shared = this === globalThis ? {} : { this: this };
    parameters.forEach((parameter, index) => {
      // The AI SDK makes new options for each call, and only the context in them is shared.
      const context = contextIn(parameter);
      shared[context ? "context" : `arguments[${index}]`] = context ?? parameter;
    });
    return (await run({ name, input, shared, code: body, execute })) as Awaited<Result>;
  });
}

type Options = { toolCallId?: string; experimental_context?: unknown };
type Execute = (input: unknown, options?: Options) => unknown;

/** Reading the property would set off a getter or a trap of whatever else a tool is given. */
function contextIn(parameter: unknown): unknown {
  return Object.getOwnPropertyDescriptor(behindProxies(parameter) ?? {}, "experimental_context")?.value;
}

/** Does what `tool` does for each of a set of Vercel AI SDK tools. */
export function aiTools<Tools extends Record<string, object>>(tools: Tools): Tools {
  if (!retakeUrl) return tools;
  const entries = Object.entries(tools).map(([name, definition]) => {
    const original = (definition as { execute?: Execute }).execute;
    if (!original) return [name, definition];
    const execute: Execute = (input, options) =>
      (types.isGeneratorFunction(original) ? stream : run)({
        name,
        input,
        callId: options?.toolCallId,
        shared: { context: options?.experimental_context, this: definition },
        code: original,
        execute: (input) => original.call(definition, input, options),
      });
    return [name, { ...definition, execute: ours(execute) }];
  });
  return Object.fromEntries(entries) as Tools;
}

// By conversation, agent and name: the last value reported, and Retake's answer to it.
const reported = ours(new Map<string, { json: string; answer: Promise<{ value?: unknown }> }>());

/** Records a value and returns it. In a fork that edits it, returns the edited value. */
export async function state<Value>(name: string, value: Value): Promise<Value> {
  if (!retakeUrl) return value;
  const where = whereabouts();
  const { data } = encode(value);
  const key = JSON.stringify([where.conversation, where.agent, name]);
  const json = JSON.stringify(data);
  // While the program reports the same value, it gets the same answer, so an edit sticks.
  let last = reported.get(key);
  if (last?.json !== json) {
    last = { json, answer: report("state", { name, value: data, editable: true, ...where }) };
    reported.set(key, last);
  }
  const answer = await last.answer;
  if (!("value" in answer)) return value;
  return (await revise(value, structuredClone(answer.value), `the state ${name}`)) as Value;
}

/** Runs `body` as the agent `name`. Inside another agent or a tool, it is a sub-agent. */
export function agent<Result>(name: string, body: () => Result): Result {
  const isCurrent = chain().findLast(({ step }) => step === undefined)?.name === name;
  return retakeUrl && !isCurrent ? inside([...chain(), { name }], body) : body();
}

/** Runs `body` as part of the conversation `name`, which is its id, such as a chat's. */
export function conversation<Result>(name: string | number, body: () => Result): Result {
  const text = String(name ?? "");
  return retakeUrl && text ? conversations.run(text, body) : body();
}

/** Records what a search found. */
export async function retrieval(
  query: string,
  documents: readonly { id?: string | number; text: string; score?: number }[],
  options: { indexVersion?: string } = {},
): Promise<void> {
  if (!retakeUrl) return;
  const { data } = encode({ query, documents, index_version: options.indexVersion });
  await report("event", { name: "retrieval", value: data, ...whereabouts() });
}
