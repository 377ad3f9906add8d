/** Looks at an object without setting off the traps of a proxy, which are the program's code. */

import { types } from "node:util";

import { inspector } from "./inspector.js";
import { ours } from "./ours.js";

export const TARGET = "[[Target]]";
export const HANDLER = "[[Handler]]";

const partsByProxy = ours(new WeakMap<object, Map<unknown, unknown> | undefined>());

/** A proxy's target and handler. They never change, so the inspector is asked once. */
export function partsOf(proxy: object): Map<unknown, unknown> | undefined {
  if (!partsByProxy.has(proxy)) partsByProxy.set(proxy, inspector()?.hiddenIn(proxy));
  return partsByProxy.get(proxy);
}

export function behindProxies(value: unknown): unknown {
  return types.isProxy(value) ? behindProxies(partsOf(value as object)?.get(TARGET)) : value;
}

/** The object and its prototypes, with the target in place of each proxy. */
export function lineOf(value: unknown): object[] {
  const line: object[] = [];
  for (let at = behindProxies(value); at; at = behindProxies(Object.getPrototypeOf(at))) {
    // A proxy lets a line of prototypes run in a circle.
    if (line.includes(at)) break;
    line.push(at);
  }
  return line;
}

/** No getter or trap is run. */
export function ownValue(holder: object, name: PropertyKey): unknown {
  return types.isProxy(holder) ? undefined : Object.getOwnPropertyDescriptor(holder, name)?.value;
}

/** It stands for `instanceof`. */
export function inherits(value: object, parent: { prototype: object }): boolean {
  return lineOf(value).includes(parent.prototype, 1);
}
