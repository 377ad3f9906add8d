/** What counts in a library's client, whose other parts change with each request. */

import { types } from "node:util";

import { ownValue } from "./proxies.js";
import { isObject } from "./snapshot.js";

// axios and got keep headers and cookie jars here, on a function, and cheerio its document.
const SETTINGS = ["defaults", "interceptors", "_root"];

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
