/** Keeps the search for a tool's state out of the SDK, where a bundler has joined it to the program. */

import * as client from "./client.js";
import * as errors from "./errors.js";
import * as scope from "./scope.js";
import * as tools from "./tools.js";
import * as values from "./values.js";
import * as check from "./writes/check.js";
import * as inspector from "./writes/inspector.js";
import * as ledger from "./writes/ledger.js";
import * as order from "./writes/order.js";
import { ours } from "./writes/ours.js";
import * as reach from "./writes/reach.js";
import * as snapshot from "./writes/snapshot.js";
import * as watch from "./writes/watch.js";

/** What these modules do not export leads nowhere but to what they do, or to state that is marked. */
export function markExportsAsOurs(api: object): void {
  for (const module of [api, client, errors, scope, tools, values, check, inspector, ledger, order, reach, snapshot, watch]) {
    for (const value of Object.values(module)) if (snapshot.isObject(value)) ours(value);
  }
}
