/**
 * Finds the state that a tool can change without being handed it: the variables that its code
 * names, and those named by the program's own functions that it reaches. A library that it uses is
 * a blind spot, unless that library is known.
 */

import { types } from "node:util";

import { callbacksOf, closureOf, MAX_WRAPPER_VARIABLES } from "./callbacks.js";
import { propertiesOf, settingsOf } from "./clients.js";
import { type Code, inspector, type Variables } from "./inspector.js";
import { isEvaluator, libraryNamed, libraryOf, libraryOfObject } from "./libraries.js";
import { type Member, membersOf } from "./members.js";
import { isGenerated, isOwn } from "./origin.js";
import { isOurs } from "./ours.js";
import { behindProxies } from "./proxies.js";
import { classOf, credentialsOf, isCredentialName, isObject, isState, nameOf, snapshot } from "./snapshot.js";
import { sourceOf } from "./source.js";
import { isStatefulStream } from "./streams.js";

/** The objects that a tool shares with the program, by name. */
export type Shared = Record<string, unknown>;

// These bound the time that a tool call spends here.
const MAX_FUNCTIONS = 500;
const MAX_FUNCTIONS_IF_SHORT = 4;
const MAX_WRAPPERS = 3;

const ANY_LIBRARY = "any library (it runs a text as code)";

export class Reach {
  /** An object may have several names, and a recording may use any of them. */
  readonly states = new Map<string, object>();
  /** The arrow functions whose `this` is known only once they run. */
  readonly arrows: Code[] = [];
  /** Where a change would go unseen, in words. */
  readonly blindSpots = new Set<string>();
  /** The search stopped at its limit of functions. */
  isCutOff = false;

  /** The variables that each of the program's functions names, as they were when it was found. */
  private readonly variables = new Map<Code, Map<string, unknown>>();
  private readonly wrappers = new Set<Code>();
  /** The properties of each client, as they were when it was found. */
  private readonly clients = new Map<object, Map<string, unknown>>();
  /** The libraries' objects that have been searched for callbacks. */
  private readonly searched = new Set<object>();
  /** The clients' properties that hold an object, and that no code has named so far. */
  private unnamedParts: [name: string, part: object][] = [];
  private readonly assigned = new Set<string>();
  private readonly names = new Set<string>();
  private readonly tables = new Set<string>();
  private uncalled: Member[] = [];

  /** A short search is for a tool that is known to reach too much. It finds only the nearest states. */
  constructor(
    tool: Code,
    given: Shared,
    readonly isShort: boolean,
  ) {
    // What the tool is given comes first, so that no variable takes its name.
    for (const [name, value] of Object.entries(given)) {
      if (isObject(value) && typeof value !== "function") this.states.set(name, value);
    }
    if (!inspector()) this.blindSpots.add("its variables (Node's inspector is not available)");
    this.search(() => {
      this.states.forEach((state, name) => this.addMembers(name, state));
      this.visit(tool);
      for (const value of Object.values(given)) if (typeof value === "function") this.visit(value);
    });
  }

  addReceiver(receiver: unknown): void {
    this.search(() => this.take("this", receiver));
  }

  /** The variables that hold another value now. Nothing outside their scope can set them. */
  reassigned(): string[] {
    const names = new Set<string>();
    for (const [code, was] of this.variables) {
      const now = variablesOf(code);
      for (const name of [...was.keys(), ...now.keys()]) {
        if (!Object.is(was.get(name), now.get(name))) names.add(name);
      }
    }
    for (const [client, was] of this.clients) {
      const now = propertiesOf(client);
      for (const name of this.assigned) {
        if (!Object.is(was.get(name), now.get(name))) names.add(`${classOf(client)}.${name}`);
      }
    }
    return [...names];
  }

  /** The past and present values of all that has a credential's name. */
  credentials(): unknown[] {
    const named: Iterable<[string, unknown]>[] = [this.states, Object.entries(process.env)];
    const values: unknown[] = [];
    for (const [code, was] of this.variables) {
      if ([...was.keys()].some(isCredentialName)) named.push(was, variablesOf(code));
      for (const value of was.values()) if (isObject(value) && !isState(value)) values.push(credentialsOf(value));
    }
    // The functions that a short search leaves out may hand the tool a credential.
    for (const code of this.isShort ? this.variables.keys() : []) {
      for (const scope of inspector()?.surroundingsOf(code).scopes ?? []) {
        named.push(Object.entries(scope).filter(([, value]) => typeof value === "string"));
      }
    }
    for (const entries of named) {
      for (const [name, value] of entries) if (isCredentialName(name)) values.push(value);
    }
    return values;
  }

  /** Each function that is found may name members that none before it did. */
  private search(start: () => void): void {
    try {
      start();
      for (;;) {
        const called = this.uncalled.filter((member) => this.isCalled(member));
        const named = this.unnamedParts.filter(([name]) => this.names.has(name));
        if (called.length + named.length === 0) return;
        this.unnamedParts = this.unnamedParts.filter(([name]) => !this.names.has(name));
        this.uncalled = this.uncalled.filter((member) => !this.isCalled(member));
        for (const { code } of called) {
          if (typeof code === "function") this.visit(code);
          else this.visitInstance(code);
        }
        for (const [name, part] of named) this.take(name, part);
      }
    } catch {
      // A proxy of the program's own failed. That must not fail the tool.
      this.blindSpots.add("its variables (they cannot be read)");
    }
  }

  private isCalled({ name, table, isMethod }: Member): boolean {
    if (isMethod && this.tables.has("this")) return true;
    // An emitter may be given the name of its event in a variable.
    if (table === "_events" && this.names.has("emit")) return true;
    return name === undefined || this.names.has(name) || this.tables.has(table ?? "");
  }

  private visit(code: Code, depth = 0): void {
    // What a wrapper has closed over is its own library's business, so only the outermost counts.
    if (depth === 0 && !isOwn(code)) this.visitLibrary(code);
    if (this.variables.has(code) || this.wrappers.has(code)) return;
    if (this.variables.size >= (this.isShort ? MAX_FUNCTIONS_IF_SHORT : MAX_FUNCTIONS)) {
      this.isCutOff = true;
      this.blindSpots.add(`its variables (it reaches over ${MAX_FUNCTIONS} functions)`);
    } else if (isOwn(code) || (depth === 0 && isGenerated(code))) {
      this.visitOwn(code);
    } else if (depth < MAX_WRAPPERS) {
      this.visitWrapper(code, depth);
    }
  }

  private visitLibrary(code: Code): void {
    this.noteLibrary(libraryOf(code));
    if (isEvaluator(code)) this.blindSpots.add(ANY_LIBRARY);
    if (isOurs(code) || this.clients.has(code)) return;
    this.clients.set(code, propertiesOf(code));
    for (const [name, settings] of settingsOf(code)) this.take(name, settings);
    this.visitCallbacks(code);
  }

  /** A library's object may call the program's functions that it holds, as a chain does. */
  private visitInstance(value: object): void {
    this.noteLibrary(libraryOfObject(value));
    this.noteStream(value);
    if (isOurs(value) || this.clients.has(value) || ArrayBuffer.isView(value)) return;
    // The functions that these hold are not a client's.
    if (value === globalThis || value === process) return;
    this.visitCallbacks(value);
    if (isState(value)) return;
    const properties = propertiesOf(value);
    this.clients.set(value, properties);
    for (const [name, part] of properties) {
      if (isObject(part) && typeof part !== "function") this.unnamedParts.push([name, part]);
    }
  }

  private visitCallbacks(held: object): void {
    const value = behindProxies(held);
    if (!isObject(value)) return;
    // A call that uses a library that is not known runs again in any case.
    if (typeof value === "function" ? libraryOf(value) : libraryOfObject(value)) return;
    const { callbacks, isPartial } = callbacksOf(value, this.searched);
    if (isPartial) this.blindSpots.add(`a ${classOf(value)} (it is too large to search for callbacks)`);
    for (const { code, holder } of callbacks) {
      if (sourceOf(code).names.has("this") && typeof holder !== "function") this.take("callbacks", holder);
      this.visit(code);
    }
  }

  private noteStream(value: object): void {
    if (isStatefulStream(value)) this.blindSpots.add(`a ${classOf(value)} (a stream)`);
  }

  private noteLibrary(library: string | undefined): void {
    if (library) this.blindSpots.add(`${library} (its state cannot be watched)`);
  }

  private visitOwn(code: Code): void {
    const { names, tables, borrowsThis, loadsModule, evaluates, packages, assigned, setter } = sourceOf(code);
    assigned.forEach((name) => this.assigned.add(name));
    packages.forEach((name) => this.noteLibrary(libraryNamed(name)));
    names.forEach((name) => this.names.add(name));
    tables.forEach((name) => this.tables.add(name));
    if (setter) this.blindSpots.add(`a setting (with ${setter})`);
    if (borrowsThis) this.arrows.push(code);
    if (loadsModule) this.blindSpots.add("a module (it is loaded inside a function)");
    if (evaluates) this.blindSpots.add(ANY_LIBRARY);
    const variables = variablesOf(code);
    this.variables.set(code, variables);
    variables.forEach((value, name) => this.take(name, value));
    const parent = behindProxies(Object.getPrototypeOf(code));
    if (typeof parent !== "function") return;
    if (isOwn(parent)) this.take(nameOf(parent) ?? "", parent);
    else this.noteLibrary(libraryOf(parent));
  }

  /** A library's wrapper leads to the program's function only through what it has closed over. */
  private visitWrapper(code: Code, depth: number): void {
    this.wrappers.add(code);
    // A library may hand out a function that writes to its stream.
    for (const value of closureOf(code)) this.noteStream(value);
    const { scopes = [], bound } = inspector()?.surroundingsOf(code) ?? {};
    if (bound) {
      bound.values.forEach((value) => this.take("bound", value));
      this.visit(bound.target, depth);
    }
    for (const values of scopes.map((scope) => Object.values(scope))) {
      if (values.length > MAX_WRAPPER_VARIABLES) return;
      for (const value of values) if (typeof value === "function") this.visit(value, depth + 1);
    }
  }

  private take(name: string, value: unknown): void {
    if (types.isGeneratorObject(value)) this.blindSpots.add(`${name} (a generator)`);
    if (isState(value)) {
      // Variables of different scopes may have the same name.
      let label = name;
      for (let count = 2; (this.states.get(label) ?? value) !== value; count++) label = `scope${count}_${name}`;
      if (!this.states.has(label)) {
        this.states.set(label, value);
        this.addMembers(name, value);
      }
    }
    if (typeof value === "function") this.visit(value);
    else if (isObject(value) && !isState(value)) this.visitInstance(value);
  }

  private addMembers(name: string, state: object): void {
    for (const member of membersOf(snapshot(state))) this.uncalled.push({ ...member, table: member.table ?? name });
  }
}

function variablesOf(code: Code): Map<string, unknown> {
  const scopes = inspector()?.surroundingsOf(code).scopes ?? [];
  const { names, variables } = sourceOf(code);
  const values = new Map<string, unknown>();
  for (const name of names) {
    const scope: Variables | undefined = scopes.find((scope) => Object.hasOwn(scope, name));
    if (scope && variables.has(name)) {
      values.set(name, scope[name]);
    } else if (variables.has(name) || names.has("globalThis") || names.has("global")) {
      // The runtime's own globals are getters, functions or hidden from a loop.
      const property = Object.getOwnPropertyDescriptor(globalThis, name);
      if (property?.enumerable && "value" in property && name !== "fetch") values.set(name, property.value);
    }
  }
  if (names.has("env")) values.set("process.env", JSON.stringify(process.env));
  return values;
}
