/** Tells the program's own code from a library's, whose variables are not read. */

import { type Code, inspector } from "./inspector.js";
import { isOurs, ours } from "./ours.js";

const LIBRARY = /^(node|wasm):|[\\/]node_modules[\\/]/;

const verdicts = ours(new WeakMap<Code, boolean>());
let retakeFolders: string[] | undefined;

export function isOwn(code: Code): boolean {
  if (isOurs(code)) return false;
  let verdict = verdicts.get(code);
  if (verdict === undefined) {
    const url = inspector()?.urlOf(code);
    retakeFolders ??= findRetakeFolders();
    verdict = url !== undefined && !LIBRARY.test(url) && !retakeFolders.some((folder) => url.startsWith(folder));
    verdicts.set(code, verdict);
  }
  return verdict;
}

/** The injected code is never under `node_modules`, and neither is an SDK that is linked. */
function findRetakeFolders(): string[] {
  const injected = Reflect.get(globalThis, Symbol.for("retake.whereabouts")) as Code | undefined;
  // In a bundle this file has the program's name, and its folder must not count.
  const sdk = inspector()?.urlOf(isOwn)?.match(/^(.*[\\/])writes[\\/]origin\.[jt]s$/)?.[1];
  const hooks = injected && inspector()?.urlOf(injected)?.match(/^.*[\\/]/)?.[0];
  return [sdk, hooks].filter((folder) => folder !== undefined);
}
