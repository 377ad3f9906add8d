/** Which conversation, agent and tool the running code is inside. */

import { AsyncLocalStorage } from "node:async_hooks";

import { retakeUrl, whole } from "./client.js";
import { ours } from "./writes/ours.js";

const ROOT_AGENT = "main";
// A tool that only asks for embeddings, or posts to a chat service's `/messages`, is no sub-agent.
const MODEL_CALL =
  /(\/completions|\/responses|\/v1\/messages|\/api\/chat|[gG]enerateContent)(\?|$)/;

/** An agent, or with a `step` a running tool. */
export interface Scope {
  name: string;
  step?: string;
  /** The tool has called a model. */
  delegated?: boolean;
}

const storage = ours(new AsyncLocalStorage<readonly Scope[]>());
export const conversations = new AsyncLocalStorage<string>();
export const beforeModelCall: (() => Promise<void>)[] = [];

/** From the outermost scope to the current one. */
export function chain(): readonly Scope[] {
  return storage.getStore() ?? [];
}

export function inside<T>(scopes: readonly Scope[], body: () => T): T {
  return storage.run(scopes, body);
}

interface Whereabouts {
  conversation?: string;
  /** The HTTP request that is being served. */
  inbound?: string;
  agent?: string;
  parent?: string;
}

/** The code that Retake injects also knows the frameworks' threads, so it has the last word. */
function outsideAgents(): Whereabouts {
  const injected = Reflect.get(globalThis, Symbol.for("retake.whereabouts"));
  if (injected) return injected() as Whereabouts;
  const conversation = process.env.RETAKE_CONVERSATION || conversations.getStore();
  return conversation ? { conversation } : {};
}

/** The fields of a hook that say where it comes from. */
export function whereabouts(): Whereabouts {
  const path: string[] = [];
  let parent: string | undefined;
  chain().forEach((scope, index, scopes) => {
    if (scope.step === undefined) {
      path.push(scope.name);
      return;
    }
    parent = scope.step;
    const inner = scopes[index + 1];
    const named = inner !== undefined && inner.step === undefined;
    if (path.length === 0 && (named || scope.delegated)) path.push(ROOT_AGENT);
    // A tool that talks to a model is a sub-agent, even if nothing named it.
    if (scope.delegated && !named) path.push(scope.name);
  });
  const agent = path.map((name) => name.trim().replace(/\s+/g, " ").replaceAll("/", "-")).join("/");
  return { ...outsideAgents(), ...(agent && { agent }), ...(parent !== undefined && { parent }) };
}

/** The headers that say where a request comes from. Notes it if it is a model call. */
function labels(url: string): [string, string][] {
  if (MODEL_CALL.test(url)) chain().forEach((scope) => (scope.delegated = true));
  return Object.entries(whereabouts()).map(([name, value]) => [
    `x-retake-${name}`,
    encodeURIComponent(whole(value)),
  ]);
}

/** Makes each request that Retake reads, and no other, say where it comes from. */
export function labelRequests(): void {
  // Only the code that Retake injects knows which requests to other servers the proxy reads.
  Object.assign(globalThis, {
    [Symbol.for("retake.labels")]: labels,
    [Symbol.for("retake.conversation")]: () => conversations.getStore(),
  });
  const isInjected = Symbol.for("retake.whereabouts") in globalThis;
  const original = globalThis.fetch;
  globalThis.fetch = async (input, init) => {
    const request = input instanceof Request ? input : undefined;
    const url = String(request?.url ?? input);
    if (MODEL_CALL.test(url)) for (const callback of beforeModelCall) await callback();
    if (isInjected || !url.startsWith(`${retakeUrl}/`)) return original(input, init);
    const headers = new Headers(init?.headers ?? request?.headers);
    for (const [name, value] of labels(url)) headers.set(name, value);
    return original(input, { ...init, headers });
  };
  ours(globalThis.fetch);
}
