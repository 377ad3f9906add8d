/** The functions that a state holds: its objects' methods and accessors, and plain members. */

import { Stream } from "node:stream";

import type { Code } from "./inspector.js";
import { libraryOfObject } from "./libraries.js";
import { isNative, isOfNode, isOwn } from "./origin.js";
import { ours } from "./ours.js";
import { HANDLER, inherits, lineOf, ownValue } from "./proxies.js";
import { isPlain, isPlainArray, type Node, type Snapshot } from "./snapshot.js";
import { sourceOf } from "./source.js";

export interface Member {
  /** A function, or an object that a library made. */
  code: Code;
  /** Code that calls it must use this name. A member of a collection needs none. */
  name?: string;
  /** The name of the object that holds it, unless that is the state itself. */
  table?: string;
  /** Its class may call it as `this[name]`. */
  isMethod?: boolean;
}

// The language calls these itself, as it does a method whose key is a symbol.
const IMPLIED = ["then", "toJSON", "toString", "valueOf"];

const found = ours(new WeakMap<Snapshot, Member[]>());

export function membersOf(state: Snapshot): Member[] {
  const known = found.get(state);
  if (known) return known;
  const members: Member[] = [];
  const prototypes = new Set<object>();
  // A long list of a library's messages holds no code, and need not be searched for any.
  const mayHoldCode = [...state.nodes.values()].some(({ kind }) => kind === "foreign");
  for (const node of state.nodes.values()) {
    const { value, kind, from, items, entries, hidden } = node;
    const isInstance = typeof value === "object" && kind !== "proxy" && !isPlain(value) && !isPlainArray(value);
    if (isInstance && (kind === "foreign" || libraryOfObject(value) || (mayHoldCode && isOfLibrary(value)))) {
      members.push({ code: value, ...holderOf(node) });
    }
    if (kind === "foreign") continue;
    const addUnnamed = (code: unknown) => typeof code === "function" && members.push({ code });
    items.forEach(addUnnamed);
    entries.forEach(addUnnamed);
    hidden?.forEach((code, key) => (kind !== "record" || !isPublicName(key)) && addUnnamed(code));
    if (kind === "proxy") {
      // No code names a trap, and any use of the proxy may call one.
      const traps: Member[] = [];
      for (const holder of lineOf(hidden?.get(HANDLER))) if (holder !== Object.prototype) addProperties(traps, holder, {});
      for (const { code } of traps) members.push({ code });
      continue;
    }
    if (kind === "record") addProperties(members, value, { table: from && tableName(from.step[1]) });
    if (isPlain(value) || isPlainArray(value)) continue;
    for (const at of lineOf(value).slice(1)) {
      if (prototypes.has(at)) break;
      prototypes.add(at);
      addMethods(members, at);
    }
  }
  found.set(state, members);
  return members;
}

/** The listeners of Node's own emitter are left out here, since they go by their events' names. */
function isOfLibrary(instance: object): boolean {
  if (inherits(instance, Stream)) return true;
  const code = ownValue(lineOf(instance)[1] ?? Object.prototype, "constructor");
  return typeof code === "function" && !isOwn(code) && !isOfNode(code) && !isNative(code);
}

function isPublicName(key: unknown): boolean {
  return typeof key === "string" && !key.startsWith("#");
}

/** Tools often share one context, and only those that name a field use what it holds. */
function holderOf(node: Node): Omit<Member, "code"> {
  for (let at = node; at.from && !at.isShared; at = at.from.parent) {
    const [how, key] = at.from.step;
    const { from } = at.from.parent;
    if (how === "field") return { name: wordIn(key), table: from && tableName(from.step[1]), isMethod: true };
  }
  return {};
}

/** The listener of an event such as `cart:added` goes by the first word, as the text has words. */
function wordIn(key: unknown): string | undefined {
  if (typeof key !== "string" || IMPLIED.includes(key)) return undefined;
  return /[\p{ID_Start}_$][\p{ID_Continue}$]*/u.exec(key)?.[0];
}

function tableName(key: unknown): string {
  return typeof key === "string" ? key : "";
}

function addMethods(members: Member[], prototype: object): void {
  const code: unknown = Object.getOwnPropertyDescriptor(prototype, "constructor")?.value;
  if (typeof code === "function" && !isOwn(code)) return;
  addProperties(members, prototype, { isMethod: true });
  if (typeof code !== "function") return;
  // A private method is no property, but its text is a part of its class's.
  for (const name of sourceOf(code).privateMethods) members.push({ code, name });
}

function addProperties(members: Member[], holder: object, where: Omit<Member, "code">): void {
  for (const key of Reflect.ownKeys(holder)) {
    const { value, get, set } = Object.getOwnPropertyDescriptor(holder, key) ?? {};
    if (key === "constructor" || (typeof value !== "function" && !get && !set)) continue;
    const name = wordIn(key);
    for (const code of [value, get, set]) if (typeof code === "function") members.push({ code, name, ...where });
  }
}
