/** What counts in a library's client, whose other parts change with each request. */

import { types } from "node:util";

import { isObject } from "./snapshot.js";

// axios and got keep headers and cookie jars here, on a function, and cheerio its document.
const SETTINGS = ["defaults", "interceptors", "_root"];
// LangChain keeps the program's functions, and the runnables that hold them, under these names.
const CALLBACKS = ["func", "bound", "first", "middle", "last"];
const MAX_DEPTH = 8;

/** No getter or trap is run. */
function ownValue(holder: object, name: string): unknown {
  return types.isProxy(holder) ? undefined : Object.getOwnPropertyDescriptor(holder, name)?.value;
}

/** The objects in which a client that is a function keeps what the program may change. */
export function settingsOf(client: object): [name: string, settings: object][] {
  const found: [string, object][] = [];
  for (const name of SETTINGS) {
    const settings = ownValue(client, name);
    if (isObject(settings) && typeof settings !== "function") found.push([name, settings]);
  }
  return found;
}

/** The values of a client's own properties, by name. */
export function propertiesOf(client: object): Map<string, unknown> {
  const names = types.isProxy(client) ? [] : Object.keys(client);
  return new Map(names.map((name) => [name, ownValue(client, name)]));
}

/** The functions that a chain, a tool or the like was given to run. */
export function callbacksOf(client: object, depth = 0): object[] {
  const found: object[] = [];
  for (const name of CALLBACKS) {
    const held = ownValue(client, name);
    const members: unknown[] = Array.isArray(held) && !types.isProxy(held) ? held : [held];
    for (const member of members) {
      if (typeof member === "function") found.push(member);
      else if (isObject(member) && depth < MAX_DEPTH) found.push(...callbacksOf(member, depth + 1));
    }
  }
  return found;
}
