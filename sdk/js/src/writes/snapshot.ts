/** What counts as state, and a shallow copy of each object in one. No getter or trap is run. */

import { createHash, KeyObject } from "node:crypto";
import { inspect, types } from "node:util";

import { type Code, inspector } from "./inspector.js";
import { isOwn } from "./origin.js";
import { isOurs, ours } from "./ours.js";
import { inherits, lineOf, partsOf, TARGET } from "./proxies.js";
import { sourceOf } from "./source.js";
import { isWebStream } from "./streams.js";

/**
 * A `foreign` object, such as a function or a client, is never stored and never written to. Nor is
 * a `proxy`, but it leads to its target and its handler.
 */
export type Kind = "value" | "record" | "array" | "map" | "set" | "date" | "proxy" | "foreign";

/** How an object holds a member, and under which name, key or position. */
export type Step = [how: "field" | "key" | "index" | "member" | "hidden", key: unknown];

export interface Contents {
  fields: Map<unknown, unknown>;
  /** A map's entries. */
  entries: Map<unknown, unknown>;
  /** The members of an array or a set, a date's time, or what shows that a foreign object changed. */
  items: unknown[];
}

export interface Node extends Contents {
  value: object;
  kind: Kind;
  /**
   * Its private fields, the properties that are no fields, a weak collection's entries, or a proxy's
   * parts. These are read, but never set.
   */
  hidden?: Map<unknown, unknown>;
  from?: { parent: Node; step: Step };
  /** It lies under a name that suggests a credential. */
  secret: boolean;
  /** There is another way to it too. */
  isShared?: boolean;
}

export interface Snapshot {
  nodes: Map<unknown, Node>;
  /** The text of the credentials, so that a copy of one under another name is known too. */
  secrets: Set<string>;
  complete: boolean;
  /** About how many members it takes to read it again. */
  cost: number;
}

// These bound the time that a tool call spends here.
const MAX_OBJECTS = 100_000;
const MAX_COST = 5_000_000;
// Asking the inspector takes about as long as reading this many members.
const COST_OF_HIDDEN = 5_000;
// The names of an array's other properties come only with a text for each of its positions.
const MAX_LISTED_ITEMS = 1_000;
const WITHOUT_ITEMS = { maxArrayLength: 0, depth: 0, showHidden: true, showProxy: true, customInspect: false };
const ONLY_ITEMS = /^\[\s*\.\.\. \d+ more items,\s*\[length\]: \d+\s*\]$/;
// A shorter secret would be found in other text by chance.
const MIN_SECRET_LENGTH = 6;
const CREDENTIAL =
  /(api|access|private|secret)[_-]?key|secret|passw|credential|authorization|(token|jwt|dsn)$|(^|[#_-])(auth|cookie)$/i;
const FUNCTION_PARTS = ["arguments", "caller", "length", "name", "prototype"];
const CONNECTION_METHODS = ["close", "connect", "$connect", "destroy", "request", "end", "then"];
// A library's model, chain, schema, logger or module loader holds only its own bookkeeping.
const SERVICE_METHODS = ["doEmbed", "doGenerate", "invoke", "require", "safeParse", "warn"];

const snapshots = ours(new WeakMap<object, Snapshot>());
const connectionPrototypes = ours(new WeakMap<object, boolean>());

export function isCredentialName(name: unknown): boolean {
  return typeof name === "string" && CREDENTIAL.test(name);
}

/** The state itself is read even if it looks like a client, as a session with `close` does. */
export function kindOf(value: unknown, root: unknown): Kind {
  if (types.isProxy(value)) return "proxy";
  // A class may keep state in its static fields.
  if (typeof value === "function") return value === root ? "record" : "foreign";
  if (typeof value === "symbol" || value === process || value === globalThis) return "foreign";
  if (typeof value !== "object" || value === null) return "value";
  if (isOurs(value)) return "foreign";
  if (Array.isArray(value)) return "array";
  if (types.isMap(value)) return "map";
  if (types.isSet(value)) return "set";
  if (types.isDate(value)) return "date";
  if (isPlain(value)) return "record";
  if (ArrayBuffer.isView(value) || types.isAnyArrayBuffer(value)) return "foreign";
  if (inherits(value, KeyObject)) return "foreign";
  if (isAddress(value) || isPartOfRequest(value) || isWebStream(value)) return "foreign";
  return value !== root && isService(value) ? "foreign" : "record";
}

function isAddress(value: object): boolean {
  return inherits(value, URL) || inherits(value, URLSearchParams);
}

/** Node.js changes the insides of these whenever a request reads them. */
function isPartOfRequest(value: object): boolean {
  return inherits(value, AbortSignal) || inherits(value, AbortController) || isHeaders(value);
}

function isHeaders(value: object): value is Headers {
  const prototype = lineOf(value)[1];
  return prototype !== undefined && Object.getOwnPropertyDescriptor(prototype, Symbol.toStringTag)?.value === "Headers";
}

export function isObject(value: unknown): value is object {
  return typeof value === "function" || (typeof value === "object" && value !== null);
}

/** Whether what a variable holds is worth comparing, which a library's client or function is not. */
export function isState(value: unknown): value is object {
  if (types.isProxy(value)) return true;
  if (typeof value === "function") return isOwn(value);
  return isObject(value) && (kindOf(value, undefined) !== "foreign" || fingerprint(value) !== undefined);
}

/** A class of the program's own is data even if it has such methods, as a ticket with `close` is. */
function isService(value: object): boolean {
  const prototype = Object.getPrototypeOf(value) as object;
  let isConnection = connectionPrototypes.get(prototype);
  isConnection ??= CONNECTION_METHODS.some((name) => isLibrarys(methodOf(prototype, name)));
  connectionPrototypes.set(prototype, isConnection);
  if (isConnection) return true;
  if (!isLibrarys(methodOf(prototype, "constructor"))) return false;
  // Some libraries put the methods on each instance, or make them on first use.
  const has = (name: string) => lineOf(value).some((at) => Object.hasOwn(at, name));
  return SERVICE_METHODS.some(has) || CONNECTION_METHODS.some((name) => methodOf(value, name));
}

function isLibrarys(code: Code | undefined): boolean {
  return code !== undefined && !isOwn(code);
}

export function isPlain(value: object): boolean {
  const prototype: unknown = Object.getPrototypeOf(value);
  return prototype === Object.prototype || prototype === null;
}

export function isPlainArray(value: object): boolean {
  return Array.isArray(value) && Object.getPrototypeOf(value) === Array.prototype;
}

export function methodOf(value: object, name: string): Code | undefined {
  for (const at of lineOf(value)) {
    const member: unknown = Object.getOwnPropertyDescriptor(at, name)?.value;
    if (typeof member === "function") return member;
  }
  return undefined;
}

export function hiddenOf(value: object): Node["hidden"] {
  if (types.isProxy(value)) return partsOf(value);
  let hidden = hasHidden(value) ? inspector()?.hiddenIn(value) : undefined;
  for (const key of keysBesideContents(value)) {
    const property = Object.getOwnPropertyDescriptor(value, key);
    if (property && "value" in property) (hidden ??= new Map()).set(key, property.value);
  }
  return hidden;
}

/** Symbols, names that are not enumerable, and whatever a collection has beside its members. */
function keysBesideContents(value: object): PropertyKey[] {
  if (Array.isArray(value)) {
    // Only Node.js itself can skip the positions, so this asks it whether there is anything else.
    if (value.length > MAX_LISTED_ITEMS && ONLY_ITEMS.test(inspect(value, WITHOUT_ITEMS))) return [];
    const keys = Reflect.ownKeys(value);
    return keys.slice(keys.lastIndexOf("length") + 1);
  }
  const keys = Reflect.ownKeys(value);
  if (!isPlain(value) && (types.isMap(value) || types.isSet(value) || types.isDate(value))) return keys;
  const fields = Object.keys(value);
  if (keys.length === fields.length) return [];
  // Reading an error's stack may run the program's code.
  const skipped = new Set<PropertyKey>([...fields, ...(typeof value === "function" ? FUNCTION_PARTS : ["stack"])]);
  return keys.filter((key) => !skipped.has(key));
}

/** The inspector is slow, so it is asked only where the text of a class shows a private name. */
function hasHidden(value: object): boolean {
  if (isPlain(value) || isPlainArray(value)) return false;
  if (types.isWeakMap(value) || types.isWeakSet(value)) return true;
  if (typeof value === "function") return sourceOf(value).declaresPrivate;
  for (const at of lineOf(value).slice(1)) {
    const code = methodOf(at, "constructor");
    if (code && sourceOf(code).declaresPrivate) return true;
  }
  return false;
}

export function classOf(value: unknown): string {
  if (typeof value !== "object" || value === null) return typeof value;
  const code = methodOf(lineOf(value)[1] ?? Object.prototype, "constructor");
  return (code && nameOf(code)) ?? "Object";
}

export function nameOf(code: Code): string | undefined {
  const name: unknown = Object.getOwnPropertyDescriptor(lineOf(code)[0] ?? {}, "name")?.value;
  return typeof name === "string" ? name : undefined;
}

export function read(value: object, kind: Kind): Contents {
  const contents: Contents = { fields: new Map(), entries: new Map(), items: [] };
  // A subclass may have its own iterator, and that of a cache may even drop entries.
  if (kind === "map") contents.entries = new Map(Map.prototype.entries.call(value));
  if (kind === "set") contents.items = [...Set.prototype.values.call(value)];
  if (kind === "array") contents.items = [...Array.prototype.values.call(value)];
  if (kind === "date") contents.items = [Date.prototype.getTime.call(value)];
  if (kind === "foreign") contents.items = [fingerprint(value)];
  if (kind === "record") {
    for (const name of Object.keys(value)) {
      const property = Object.getOwnPropertyDescriptor(value, name);
      if (property && "value" in property) contents.fields.set(name, property.value);
    }
  }
  return contents;
}

/** A client changes with each request, and that is no loss, so it has none. */
function fingerprint(value: object): string | undefined {
  if (isAddress(value)) return String(value);
  if (isHeaders(value)) return JSON.stringify([...value]);
  if (inherits(value, AbortController)) return String((value as AbortController).signal.aborted);
  if (inherits(value, AbortSignal)) return String((value as AbortSignal).aborted);
  let bytes: Uint8Array | undefined;
  if (types.isAnyArrayBuffer(value)) bytes = new Uint8Array(value);
  if (ArrayBuffer.isView(value)) bytes = new Uint8Array(value.buffer, value.byteOffset, value.byteLength);
  return bytes && createHash("sha256").update(bytes).digest("hex");
}

/** Unlike an assignment, this runs no setter, and takes `__proto__` for an ordinary name. */
export function setField(target: object, name: unknown, value: unknown): void {
  const property = { value, writable: true, enumerable: true, configurable: true };
  const key = String(name);
  Object.defineProperty(target, key, Object.hasOwn(target, key) ? { value } : property);
}

/** The reverse of `read`. */
export function write(target: object, kind: Kind, { fields, entries, items }: Contents): void {
  if (kind === "record") {
    for (const name of read(target, kind).fields.keys()) Reflect.deleteProperty(target, String(name));
    fields.forEach((value, name) => setField(target, name, value));
  } else if (kind === "map") {
    Map.prototype.clear.call(target);
    entries.forEach((value, key) => Map.prototype.set.call(target, key, value));
  } else if (kind === "set") {
    Set.prototype.clear.call(target);
    items.forEach((item) => Set.prototype.add.call(target, item));
  } else if (Array.isArray(target)) {
    target.length = 0;
    items.forEach((item) => Array.prototype.push.call(target, item));
  } else if (target instanceof Date) {
    target.setTime(Number(items[0]));
  }
}

/** Gives the same snapshot for as long as nothing has changed, since checking is quicker than copying. */
export function snapshot(root: object): Snapshot {
  const last = snapshots.get(root);
  if (last && isCurrent(last)) return last;
  const taken = copy(root, false);
  snapshots.set(root, taken);
  return taken;
}

/** All the text in some values that are credentials. */
export function secretsIn(credentials: unknown[]): Set<string> {
  return copy(credentials, true).secrets;
}

function copy(root: object, isSecret: boolean): Snapshot {
  const taken: Snapshot = { nodes: new Map(), secrets: new Set(), complete: true, cost: 0 };
  const addSecret = (value: unknown) => {
    if (typeof value === "string" && value.length >= MIN_SECRET_LENGTH) taken.secrets.add(value);
  };
  const add = (value: object, secret: boolean, from?: Node["from"]) => {
    const kind = kindOf(value, root);
    // A sparse array may be far too long to copy.
    const length = kind === "array" ? (value as unknown[]).length : 0;
    taken.complete &&= taken.nodes.size < MAX_OBJECTS && taken.cost + length < MAX_COST;
    if (!taken.complete) return;
    const { fields, entries, items } = read(value, kind);
    const hidden = kind === "foreign" ? undefined : hiddenOf(value);
    taken.nodes.set(value, { value, kind, from, secret, fields, entries, items, hidden });
    taken.cost += 1 + fields.size + entries.size + items.length + (hidden && kind !== "proxy" && hasHidden(value) ? COST_OF_HIDDEN : 0);
    if (ArrayBuffer.isView(value) || types.isAnyArrayBuffer(value)) taken.cost += value.byteLength / 32;
    else if (kind === "foreign" && typeof value === "object") credentialsOf(value).forEach(addSecret);
  };
  add(root, isSecret);
  // A map's iterator also visits what is added on the way.
  for (const parent of taken.nodes.values()) {
    const holding = (how: Step[0]) => (member: unknown, key: unknown) => {
      if (typeof member === "number") return;
      const secret = parent.secret || isCredentialName(key);
      if (!isObject(member)) return secret && addSecret(member);
      const known = taken.nodes.get(member);
      if (known) known.isShared = true;
      else add(member, secret, { parent, step: [how, key] });
    };
    parent.fields.forEach(holding("field"));
    parent.entries.forEach(holding("key"));
    parent.items.forEach(holding(parent.kind === "set" ? "member" : "index"));
    parent.hidden?.forEach(holding("hidden"));
  }
  return taken;
}

/** What a client keeps under a name such as `apiKey`, which a tool may copy. */
export function credentialsOf(client: object): unknown[] {
  const names = Object.keys(client).filter(isCredentialName);
  return names.map((name): unknown => Object.getOwnPropertyDescriptor(client, name)?.value);
}

function isCurrent({ nodes }: Snapshot): boolean {
  // Its root was too long, and may have shrunk.
  if (nodes.size === 0) return false;
  for (const { value, kind, fields, entries, items, hidden } of nodes.values()) {
    const now = kind === "foreign" ? undefined : hiddenOf(value);
    if ((hidden || now) && !sameEntries(hidden ?? new Map(), now ?? new Map())) return false;
    if (kind === "record") {
      if (!hasFields(value, fields)) return false;
    } else if (kind === "map") {
      if (!sameEntries(entries, value as Map<unknown, unknown>)) return false;
    } else if (!sameItems(items, kind === "array" ? (value as unknown[]) : read(value, kind).items)) {
      return false;
    }
  }
  return true;
}

function hasFields(value: object, fields: Contents["fields"]): boolean {
  const names = fields.keys();
  for (const name of Object.keys(value)) {
    const property = Object.getOwnPropertyDescriptor(value, name);
    if (!property || !("value" in property)) continue;
    if (names.next().value !== name || !Object.is(fields.get(name), property.value)) return false;
  }
  return names.next().done === true;
}

function sameEntries(was: Contents["entries"], now: Contents["entries"]): boolean {
  const { keys, values } = Map.prototype;
  return sameItems([...was.keys()], [...keys.call(now)]) && sameItems([...was.values()], [...values.call(now)]);
}

export function sameItems(was: unknown[], now: unknown[]): boolean {
  return was.length === now.length && was.every((item, index) => Object.is(item, now[index]));
}

export function stepsTo(node: Node): Step[] {
  const steps: Step[] = [];
  for (let at = node; at.from; at = at.from.parent) steps.push(at.from.step);
  return steps.reverse();
}

/** A path as JavaScript spells it, such as `context.orders[0]`. */
export function place(name: string, steps: readonly Step[]): string {
  const spell = ([how, key]: Step) => {
    if (how === "hidden" && key === TARGET) return "";
    const isName = how === "field" || (how === "hidden" && String(key).startsWith("#"));
    return isName ? `.${String(key)}` : `[${String(key)}]`;
  };
  return name + steps.map(spell).join("");
}
