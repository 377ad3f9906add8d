/** The program's functions that a library's object holds, and may call when a tool uses it. */

import { Stream } from "node:stream";
import { types } from "node:util";

import { type Code, inspector } from "./inspector.js";
import { isOfNode, isOwn } from "./origin.js";
import { isOurs, ours } from "./ours.js";
import { behindProxies, inherits, lineOf, ownValue } from "./proxies.js";
import { isObject, isPlain } from "./snapshot.js";
import { sourceOf } from "./source.js";

export interface Callback {
  code: Code;
  /** The object of which it is a method or a property. */
  holder: object;
}

// This bounds the time that a tool call spends here. The nearest parts come first.
const MAX_PARTS = 2_000;
// A wrapper closes over a few variables. A larger scope is a library's whole module.
export const MAX_WRAPPER_VARIABLES = 24;

const closures = ours(new WeakMap<Code, object[]>());

export interface FoundCallbacks {
  callbacks: Callback[];
  /** The object has more parts than were searched. */
  isPartial: boolean;
}

/** It leaves out the objects that have been `searched`, and adds to them. */
export function callbacksOf(root: object, searched: Set<object>): FoundCallbacks {
  const callbacks: Callback[] = [];
  const parts = new Set([root]);
  // A set's iterator also visits what is added on the way.
  for (const holder of parts) {
    if (searched.has(holder) && typeof holder !== "function") continue;
    searched.add(holder);
    for (const held of heldBy(holder, holder === root)) {
      const member = behindProxies(held);
      if (!isObject(member) || isOurs(member)) continue;
      if (typeof member === "function" && isOwn(member)) callbacks.push({ code: member, holder });
      else if (parts.size < MAX_PARTS) parts.add(member);
    }
  }
  return { callbacks, isPartial: parts.size === MAX_PARTS };
}

function heldBy(holder: object, isRoot: boolean): unknown[] {
  if (typeof holder === "function") return [...closureOf(holder), ...(isRoot ? propertyValues(holder) : [])];
  if (Array.isArray(holder)) {
    return Array.from({ length: Math.min(holder.length, MAX_PARTS) }, (_, index) => ownValue(holder, index));
  }
  if (types.isMap(holder)) return [...Map.prototype.values.call(holder)];
  if (types.isSet(holder)) return [...Set.prototype.values.call(holder)];
  if (holder === globalThis || holder === process || holder === console || ArrayBuffer.isView(holder)) return [];
  if (isPlain(holder)) return propertyValues(holder);
  const prototypes = lineOf(holder).slice(1);
  // A socket or a timer leads to the server, and from there to the whole program.
  if (inherits(holder, Stream) || isMadeBy(prototypes[0], isOfNode)) return [];
  return [holder, ...prototypes.filter((at) => isMadeBy(at, isOwn))].flatMap(propertyValues);
}

function isMadeBy(prototype: object | undefined, isMaker: (code: Code) => boolean): boolean {
  const code = prototype && ownValue(prototype, "constructor");
  return typeof code === "function" && isMaker(code);
}

/** A getter stands for its value, which it may have closed over. */
function propertyValues(holder: object): unknown[] {
  const values: unknown[] = [];
  for (const key of Reflect.ownKeys(holder)) {
    // Reading an error's stack may run the program's code.
    if (key === "constructor" || key === "prototype" || key === "stack") continue;
    const { value, get } = Object.getOwnPropertyDescriptor(holder, key) ?? {};
    if (!isBoundMethod(holder, key, value)) values.push(value ?? get);
  }
  return values;
}

/** Some libraries bind each of their methods to each object, and those lead nowhere new. */
function isBoundMethod(holder: object, key: PropertyKey, value: unknown): boolean {
  if (typeof value !== "function" || typeof key !== "string" || ownValue(value, "name") !== `bound ${key}`) return false;
  return lineOf(holder).slice(1).some((prototype) => Object.hasOwn(prototype, key));
}

/** The objects that a library's function has closed over and names. The inspector is slow, so it is asked once. */
export function closureOf(code: Code): object[] {
  const known = closures.get(code);
  if (known) return known;
  const held: unknown[] = [];
  if (!isOfNode(code)) {
    const { scopes = [], bound } = inspector()?.surroundingsOf(code, "Module") ?? {};
    if (bound) held.push(bound.target, ...bound.values);
    for (const scope of scopes) {
      const names = Object.keys(scope);
      if (names.length > MAX_WRAPPER_VARIABLES) break;
      for (const name of names) if (sourceOf(code).variables.has(name)) held.push(scope[name]);
    }
  }
  const found = held.filter(isObject);
  closures.set(code, found);
  return found;
}
