/**
 * What the language hides, read through V8's inspector. A session inside the process opens no port
 * and answers at once. It is made on first use, so a program outside Retake never has one.
 */

import { executionAsyncId } from "node:async_hooks";
import type { Debugger, Runtime, Session } from "node:inspector";
import { createRequire } from "node:module";
import { types } from "node:util";
import { runInThisContext } from "node:vm";

/** Any function or class. */
export type Code = object;
export type Variables = Record<string, unknown>;

interface Properties {
  internalProperties?: Runtime.InternalPropertyDescriptor[];
  privateProperties?: Runtime.InternalPropertyDescriptor[];
}

interface Trap {
  breakpointId: string;
  listeners: Set<(receiver: unknown) => void>;
}

const GROUP = "retake";
const BOX = "retake.inspector";

export class Inspector {
  /** Async hooks see each of the session's answers as a callback with this id. */
  asyncId = 0;
  private readonly session: Session;
  private readonly urls = new Map<string, string>();
  private readonly urlsByCode = new WeakMap<Code, string | undefined>();
  /** By the place of a function's code, as V8 allows one breakpoint there. */
  private readonly traps = new Map<string, Trap>();
  /** Values pass through it in both directions, because the protocol speaks only of their ids. */
  private readonly box = {
    value: undefined as unknown,
    enter: (place: string, receiver: unknown) => this.traps.get(place)?.listeners.forEach((tell) => tell(receiver)),
  };
  private readonly boxId?: string;

  constructor() {
    // An import would fail the whole program on a build of Node.js that has no inspector.
    const { Session } = createRequire(process.execPath)("node:inspector") as typeof import("node:inspector");
    this.session = new Session();
    this.session.connect();
    this.session.on("Debugger.scriptParsed", ({ params }) => params.url && this.urls.set(params.scriptId, params.url));
    this.post("Debugger.enable", { maxScriptsCacheSize: 0 });
    // Nobody would resume the program after a `debugger` statement.
    this.post("Debugger.setSkipAllPauses", { skip: true });
    // A test runner may give this module a global object that is not the one the inspector sees.
    Object.defineProperty(runInThisContext("globalThis"), Symbol.for(BOX), { value: this.box, configurable: true });
    const expression = `globalThis[Symbol.for("${BOX}")]`;
    this.boxId = this.post<Runtime.EvaluateReturnType>("Runtime.evaluate", { expression }).result.objectId;
    this.session.post("Runtime.getIsolateId", () => (this.asyncId = executionAsyncId()));
  }

  /** The file that holds the code. Built-in, bound and generated functions have none. */
  urlOf(code: Code): string | undefined {
    if (!this.urlsByCode.has(code)) {
      this.urlsByCode.set(code, this.urls.get(this.inspect(code, (found) => locationOf(found)?.scriptId) ?? ""));
    }
    return this.urlsByCode.get(code);
  }

  /** Copies of the scopes around the code, from the innermost one, and what it is bound to. */
  surroundingsOf(code: Code, without?: "Module"): { scopes: Variables[]; bound?: { target: Code; values: unknown[] } } {
    const names = ["Scopes", "TargetFunction", "BoundThis", "BoundArgs"];
    const [list, target, receiver, parameters] = this.inspect(code, (found) =>
      this.values(names.map((name) => internal(found, name))),
    );
    if (target) return { scopes: [], bound: { target, values: [receiver, ...((parameters ?? []) as unknown[])] } };
    const scopes = Array.from((list ?? []) as ArrayLike<{ description: string; object: Variables }>);
    const kept = scopes.filter(({ description }) => description !== "Global" && description !== without);
    return { scopes: kept.map(({ object }) => object) };
  }

  /** An object's private fields by name, the entries of a weak collection, or a proxy's parts. */
  hiddenIn(value: object): Map<unknown, unknown> {
    return this.inspect(value, (found) => {
      if (types.isWeakMap(value) || types.isWeakSet(value)) {
        const [list] = this.values([internal(found, "Entries")]);
        const entries = Array.from((list ?? []) as ArrayLike<{ key?: unknown; value: unknown }>);
        return new Map(entries.map((entry) => [entry.key ?? entry.value, entry.value]));
      }
      const all = types.isProxy(value) ? found.internalProperties : found.privateProperties;
      const fields = (all ?? []).filter((field) => field.value);
      const values = this.values(fields.map((field) => field.value));
      return new Map(fields.map(({ name }, index) => [name, values[index]]));
    });
  }

  /**
   * Tells the listener what `this` is each time the code starts, until the result is called. The
   * scopes of an arrow function leave it out, but a breakpoint's condition can read it.
   */
  onEntry(code: Code, listener: (receiver: unknown) => void): () => void {
    return this.inspect(code, (found, objectId) => {
      const place = JSON.stringify(locationOf(found));
      const condition = `void globalThis[Symbol.for("${BOX}")].enter(${JSON.stringify(place)}, this)`;
      const trap = this.traps.get(place) ?? {
        ...this.post<{ breakpointId: string }>("Debugger.setBreakpointOnFunctionCall", { objectId, condition }),
        listeners: new Set(),
      };
      this.traps.set(place, trap);
      trap.listeners.add(listener);
      return () => {
        if (!trap.listeners.delete(listener) || trap.listeners.size > 0) return;
        this.traps.delete(place);
        this.post("Debugger.removeBreakpoint", { breakpointId: trap.breakpointId });
      };
    });
  }

  private inspect<Result>(value: object, use: (found: Properties, objectId?: string) => Result): Result {
    try {
      this.box.value = value;
      const { objectId } = this.callOnBox("function () { return this.value; }", []);
      return use(this.post<Properties>("Runtime.getProperties", { objectId, ownProperties: true }), objectId);
    } finally {
      this.box.value = undefined;
      this.post("Runtime.releaseObjectGroup", { objectGroup: GROUP });
    }
  }

  private values(remotes: (Runtime.RemoteObject | undefined)[]): unknown[] {
    if (!remotes.some(Boolean)) return [];
    const given = remotes.map((it) => ({
      objectId: it?.objectId,
      value: it?.value as unknown,
      unserializableValue: it?.unserializableValue,
    }));
    this.callOnBox("function (...values) { this.value = values; }", given);
    return this.box.value as unknown[];
  }

  private callOnBox(functionDeclaration: string, given: Runtime.CallArgument[]): Runtime.RemoteObject {
    const call = { objectId: this.boxId, functionDeclaration, arguments: given, objectGroup: GROUP };
    return this.post<Runtime.CallFunctionOnReturnType>("Runtime.callFunctionOn", call).result;
  }

  private post<Answer>(method: string, parameters: object): Answer {
    let outcome: { error: Error | null; answer?: object } = { error: new Error("it did not answer at once") };
    this.session.post(method, parameters, (error, answer) => (outcome = { error, answer }));
    if (outcome.error) throw outcome.error;
    return outcome.answer as Answer;
  }
}

function internal(found: Properties, name: string): Runtime.RemoteObject | undefined {
  return found.internalProperties?.find((property) => property.name === `[[${name}]]`)?.value;
}

function locationOf(found: Properties): Debugger.Location | undefined {
  return internal(found, "FunctionLocation")?.value as Debugger.Location | undefined;
}

let connection: { inspector?: Inspector } | undefined;

/** There is none in another runtime, or under Node's permission model. */
export function inspector(): Inspector | undefined {
  if (connection) return connection.inspector;
  connection = {};
  try {
    const made = new Inspector();
    // Another runtime may answer every request and still show nothing.
    if (made.surroundingsOf(() => made).scopes.some((scope) => Object.values(scope).includes(made))) {
      connection.inspector = made;
    }
  } catch {
    // Each call then reports that its changes are unknown.
  }
  return connection.inspector;
}
