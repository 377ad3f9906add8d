/** One call of a tool: Retake decides whether it runs, and learns what came of it. */

import { post, report, warn } from "./client.js";
import { encodeFailure, type Failure, restoreFailure } from "./errors.js";
import { chain, whereabouts } from "./scope.js";
import { encode, restore, revise, type Shape } from "./values.js";
import { fits } from "./writes/check.js";
import type { Code } from "./writes/inspector.js";
import { locate, restoreWrites } from "./writes/ledger.js";
import type { Writes } from "./writes/order.js";
import type { Shared } from "./writes/reach.js";
import { Watch } from "./writes/watch.js";

type Decision =
  | { action: "run"; step: string; arguments?: unknown }
  | { action: "return"; value: unknown; type?: string; edited?: boolean; writes?: Writes }
  | { action: "raise"; error: Failure; writes?: Writes };

type Replacement = { value?: unknown; type?: string; edited?: boolean; error?: Failure };

type Check = { action: "check"; step: string; writes: Writes };

export interface Call {
  name: string;
  input: unknown;
  callId?: string;
  /** A frozen call changes these objects as the recorded one did. */
  shared: Shared;
  /** The program's function, whose variables are shared too. */
  code: Code;
  execute(input: unknown): unknown;
}

export async function run(call: Call): Promise<unknown> {
  if (isReported(call)) return call.execute(call.input);
  const decision = await start(call);
  if (decision.action !== "run") return recorded(call, decision);
  const scope = { name: call.name, step: decision.step };
  const input = await inputOf(call, decision);
  const watch = new Watch(scope, call.code, call.shared);
  let value: unknown;
  try {
    value = await watch.enter(async () => {
      const result = await lastOf(await call.execute(input));
      // Ending before the turn passes saves one comparison of the state.
      watch.finish();
      return result;
    });
  } catch (error) {
    return fail(watch, error);
  }
  return end(watch, value);
}

/** For a tool that yields its progress. Only its last item, the result, is recorded. */
export async function* stream(call: Call): AsyncGenerator<unknown> {
  if (isReported(call)) return yield* call.execute(call.input) as AsyncIterable<unknown>;
  const decision = await start(call);
  if (decision.action !== "run") return yield await recorded(call, decision);
  const scope = { name: call.name, step: decision.step };
  const items = call.execute(await inputOf(call, decision)) as AsyncGenerator<unknown>;
  const watch = new Watch(scope, call.code, call.shared);
  let last: unknown;
  try {
    for (;;) {
      const next = await watch.enter(() => items.next());
      if (next.done) break;
      yield (last = next.value);
    }
  } catch (error) {
    return yield await fail(watch, error);
  } finally {
    await items.return(undefined);
    // A consumer that stops early never reaches `end`.
    watch.finish();
  }
  const result = await end(watch, last);
  if (!Object.is(result, last)) yield result;
}

/** A plain function may return a stream too, which can only be known after it has run. */
async function lastOf(result: unknown): Promise<unknown> {
  if (Object.prototype.toString.call(result) !== "[object AsyncGenerator]") return result;
  let last: unknown;
  for await (const item of result as AsyncGenerator<unknown>) last = item;
  return last;
}

/** Whether an outer hook, such as `aiTools` around `tool`, has this call. */
function isReported({ name }: Call): boolean {
  const scope = chain().at(-1);
  return scope?.step !== undefined && scope.name === name && !scope.delegated;
}

// Without an answer the tool must not run: this may be a replay.
async function start(call: Call): Promise<Decision> {
  const { name, input, callId, code, shared } = call;
  const fields = { name, arguments: encode(input ?? {}).data, call_id: callId, checks: true };
  const answer = await post<Decision | Check>("tool/start", { ...fields, ...whereabouts() });
  if (answer.action === "check") return check(call, answer);
  if (answer.action !== "run" && answer.writes) {
    await restoreWrites(name, answer.writes, locate(answer.writes, code, shared));
  }
  return answer;
}

async function check({ name, code, shared }: Call, { step, writes }: Check): Promise<Decision> {
  const located = locate(writes, code, shared);
  // In an older recording, calls that overlapped hold each other's changes, so none may run alone.
  const isFrozen = !located.failure && (Boolean(writes.beside?.length) || (await fits(located.placed)));
  // Retake freezes every call that fits. By the time that it says so, the state may have moved on.
  if (isFrozen) await restoreWrites(name, writes, located);
  return post("tool/check", { step, fits: isFrozen });
}

async function inputOf({ name, input }: Call, decision: { arguments?: unknown }): Promise<unknown> {
  return "arguments" in decision ? revise(input, decision.arguments, `an argument of ${name}`) : input;
}

async function recorded({ name }: Call, decision: Exclude<Decision, { action: "run" }>) {
  if (decision.action === "raise") throw await restoreFailure(decision.error, `the error of ${name}`);
  const frozenTool = decision.edited ? undefined : name;
  return restore(decision.value, parseShape(decision.type), `the result of ${name}`, frozenTool);
}

function parseShape(type: string | undefined): Shape | undefined {
  try {
    return type ? (JSON.parse(type) as Shape) : undefined;
  } catch {
    return undefined; // Another SDK recorded it.
  }
}

async function end(watch: Watch, value: unknown): Promise<unknown> {
  const { scope } = watch;
  const { data, shape, lost } = encode(value);
  if (lost) {
    await warn(
      `${scope.name} returned a ${lost}, which is kept only as JSON, so a rerun runs ` +
        "it again if the sandbox makes that safe. Return data to keep it frozen",
    );
  }
  const fields = { value: data, type: JSON.stringify(shape), ...(lost && { unrestorable: true }) };
  const answer = await reportEnd(watch, fields);
  return "value" in answer || "error" in answer ? replaced(scope.name, answer, shape) : value;
}

async function fail(watch: Watch, error: unknown): Promise<unknown> {
  const answer = await reportEnd(watch, { error: encodeFailure(error) });
  if ("value" in answer || "error" in answer) return replaced(watch.scope.name, answer, undefined);
  throw error;
}

/** An edited value takes the `shape` of the one that it replaces. A recorded one has its own. */
async function replaced(name: string, answer: Replacement, shape: Shape | undefined): Promise<unknown> {
  if (answer.error) throw await restoreFailure(answer.error, `the error of ${name}`);
  const what = `the result of ${name}`;
  if (answer.edited) return restore(answer.value, shape, what);
  return restore(answer.value, parseShape(answer.type), what, name);
}

async function reportEnd(watch: Watch, fields: object) {
  const { step, delegated } = watch.scope;
  watch.finish();
  const writes = watch.writes();
  return report("tool/end", { step, delegated, writes, ...fields });
}
