/** What counts as state, and a shallow copy of each object in one. No getter is ever run. */

import { createHash } from "node:crypto";
import { types } from "node:util";

/** A `foreign` object, such as a function or a client, is never stored and never written to. */
export type Kind = "value" | "record" | "array" | "map" | "set" | "date" | "foreign";

/** How an object holds a member, and under which name, key or position. */
export type Step = [how: "field" | "key" | "index" | "member", key: unknown];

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
  from?: { parent: Node; step: Step };
  /** It lies under a name that suggests a credential. */
  secret: boolean;
}

export interface Snapshot {
  nodes: Map<unknown, Node>;
  /** The text of the credentials, so that a copy of one under another name is known too. */
  secrets: Set<string>;
  complete: boolean;
}

// This bounds the time that a tool call spends here.
export const MAX_OBJECTS = 100_000;
// A shorter secret would be found in other text by chance.
const MIN_SECRET_LENGTH = 6;
const CREDENTIAL =
  /(api|access|private|secret)[_-]?key|secret|passw|credential|authorization|(token|jwt|dsn)$|(^|[_-])(auth|cookie)$/i;
const CONNECTION_METHODS = ["close", "connect", "$connect", "destroy", "request", "end", "then"];

export function isCredentialName(name: unknown): boolean {
  return typeof name === "string" && CREDENTIAL.test(name);
}

/** The state itself is read even if it looks like a client, as a session with `close` does. */
export function kindOf(value: unknown, root: unknown): Kind {
  if (typeof value === "function" || typeof value === "symbol") return "foreign";
  if (typeof value !== "object" || value === null) return "value";
  if (Array.isArray(value)) return "array";
  if (types.isMap(value)) return "map";
  if (types.isSet(value)) return "set";
  if (types.isDate(value)) return "date";
  if (isPlain(value)) return "record";
  if (ArrayBuffer.isView(value) || types.isAnyArrayBuffer(value)) return "foreign";
  if (value instanceof URL || value instanceof URLSearchParams) return "foreign";
  return value !== root && CONNECTION_METHODS.some((name) => hasMethod(value, name))
    ? "foreign"
    : "record";
}

export function isPlain(value: object): boolean {
  const prototype: unknown = Object.getPrototypeOf(value);
  return prototype === Object.prototype || prototype === null;
}

function hasMethod(value: object, name: string): boolean {
  for (let at: object | null = value; at; at = Object.getPrototypeOf(at) as object | null) {
    if (typeof Object.getOwnPropertyDescriptor(at, name)?.value === "function") return true;
  }
  return false;
}

export function classOf(value: unknown): string {
  if (typeof value !== "object" || value === null) return typeof value;
  return (Object.getPrototypeOf(value) as object | null)?.constructor?.name ?? "Object";
}

export function read(value: object, kind: Kind): Contents {
  const contents: Contents = { fields: new Map(), entries: new Map(), items: [] };
  if (kind === "map") contents.entries = new Map(value as Map<unknown, unknown>);
  if (kind === "array" || kind === "set") contents.items = [...(value as unknown[])];
  if (kind === "date") contents.items = [(value as Date).getTime()];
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
  if (value instanceof URL || value instanceof URLSearchParams) return String(value);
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
  } else if (target instanceof Map) {
    target.clear();
    entries.forEach((value, key) => target.set(key, value));
  } else if (target instanceof Set) {
    target.clear();
    items.forEach((item) => target.add(item));
  } else if (Array.isArray(target)) {
    target.length = 0;
    items.forEach((item) => target.push(item));
  } else if (target instanceof Date) {
    target.setTime(Number(items[0]));
  }
}

export function snapshot(root: unknown): Snapshot {
  const taken: Snapshot = { nodes: new Map(), secrets: new Set(), complete: true };
  const add = (value: unknown, secret: boolean, from?: Node["from"]) => {
    const kind = kindOf(value, root);
    if (kind === "value") {
      if (secret && typeof value === "string" && value.length >= MIN_SECRET_LENGTH) taken.secrets.add(value);
    } else if (!taken.nodes.has(value)) {
      taken.complete &&= taken.nodes.size < MAX_OBJECTS;
      const object = value as object;
      if (taken.complete) taken.nodes.set(value, { value: object, kind, from, secret, ...read(object, kind) });
    }
  };
  add(root, false);
  // A map's iterator also visits what is added on the way.
  for (const parent of taken.nodes.values()) {
    const holding = (how: Step[0]) => (member: unknown, key: unknown) =>
      add(member, parent.secret || isCredentialName(key), { parent, step: [how, key] });
    parent.fields.forEach(holding("field"));
    parent.entries.forEach(holding("key"));
    parent.items.forEach(holding(parent.kind === "set" ? "member" : "index"));
  }
  return taken;
}

export function stepsTo(node: Node): Step[] {
  const steps: Step[] = [];
  for (let at = node; at.from; at = at.from.parent) steps.push(at.from.step);
  return steps.reverse();
}

/** A path as JavaScript spells it, such as `context.orders[0]`. */
export function place(name: string, steps: readonly Step[]): string {
  const spell = ([how, key]: Step) => (how === "field" ? `.${String(key)}` : `[${String(key)}]`);
  return name + steps.map(spell).join("");
}
