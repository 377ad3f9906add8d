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

export function isOfNode(code: Code): boolean {
  return inspector()?.urlOf(code)?.startsWith("node:") === true;
}

/** Whether `eval` or `new Function` made it. It may be the program's or a library's. */
export function isGenerated(code: Code): boolean {
  return inspector() !== undefined && inspector()?.urlOf(code) === undefined && !isNative(code);
}

export function isNative(code: Code): boolean {
  return Function.prototype.toString.call(code).endsWith("{ [native code] }");
}

/** The injected code is never under `node_modules`, and neither is an SDK that is linked. */
function findRetakeFolders(): string[] {
  const injected = Reflect.get(globalThis, Symbol.for("retake.whereabouts")) as Code | undefined;
  // In a bundle this file has the program's name, and its folder must not count.
  const sdk = inspector()?.urlOf(isOwn)?.match(/^(.*[\\/])writes[\\/]origin\.[jt]s$/)?.[1];
  const hooks = injected && inspector()?.urlOf(injected)?.match(/^.*[\\/]/)?.[0];
  return [sdk, hooks].filter((folder) => folder !== undefined);
}
