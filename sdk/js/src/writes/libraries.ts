/** Which code belongs to a library that may keep state where no snapshot shows it. */

import { KeyObject } from "node:crypto";
import { isBuiltin } from "node:module";

import { type Code, inspector } from "./inspector.js";
import { isObserverAt, isStatefulBuiltIn, unknownPackageAt, unknownPackageIn } from "./known.js";
import { isNative } from "./origin.js";
import { isOurs, ours } from "./ours.js";
import { behindProxies, inherits, lineOf, ownValue } from "./proxies.js";

// The classes in these files of Node.js keep state elsewhere, as a shell that stays open does.
const STATEFUL_CLASSES = /^node:internal\/(child_process|worker|crypto\/(cipher|hash|sig))$/;

const verdicts = ours(new WeakMap<object, string | undefined>());
const verdictsOnPrototypes = ours(new WeakMap<object, string | undefined>());

/** The name of the function's library, if that is not known. */
export function libraryOf(given: Code): string | undefined {
  const code = behindProxies(given) as Code | undefined;
  if (!code || isOurs(code)) return undefined;
  if (!verdicts.has(code)) {
    const url = inspector()?.urlOf(code);
    verdicts.set(code, url === undefined ? nativeName(code) : unknownPackageAt(url));
  }
  return verdicts.get(code);
}

/** The same for an object, by its classes. */
export function libraryOfObject(value: object): string | undefined {
  // These are native too, but a key never changes, and the environment is compared.
  if (inherits(value, KeyObject) || value === process.env) return undefined;
  for (const prototype of lineOf(value).slice(1)) {
    if (!verdictsOnPrototypes.has(prototype)) verdictsOnPrototypes.set(prototype, libraryOfClass(prototype));
    const library = verdictsOnPrototypes.get(prototype);
    // A logger may extend a class of a package that is not known, as winston's does.
    if (library) return isObserver(value) ? undefined : library;
  }
  return undefined;
}

/** Whether one of its classes is of a package for logging or tracing. */
export function isObserver(value: object): boolean {
  return lineOf(value).some((at) => {
    const code = ownValue(at, "constructor");
    return typeof code === "function" && isObserverAt(inspector()?.urlOf(code) ?? "");
  });
}

function libraryOfClass(prototype: object): string | undefined {
  const code: unknown = Object.getOwnPropertyDescriptor(prototype, "constructor")?.value;
  if (typeof code !== "function") return undefined;
  return STATEFUL_CLASSES.test(inspector()?.urlOf(code) ?? "") ? `a ${nameIn(code)}` : libraryOf(code);
}

function nameIn(code: Code): string {
  return String(Object.getOwnPropertyDescriptor(code, "name")?.value ?? "");
}

/** The same for what an `import` or a `require` names. */
export function libraryNamed(specifier: string): string | undefined {
  if (isStatefulBuiltIn(specifier)) return specifier;
  return isBuiltin(specifier) ? undefined : unknownPackageIn(specifier);
}

/** Whether it is `eval`, `Function` or the like for async functions and generators. */
export function isEvaluator(given: Code): boolean {
  const code = behindProxies(given);
  return typeof code === "function" && isNative(code) && /^(eval|(Async)?(Generator)?Function)$/.test(nameIn(code));
}

/** A function of an addon has a prototype. Of the language's own functions, only classes have one. */
function nativeName(code: Code): string | undefined {
  if (!isNative(code)) return undefined;
  const name = nameIn(code);
  if (!Object.hasOwn(code, "prototype") || isOfTheLanguage(name)) return undefined;
  return `the native ${name || "function"}`;
}

function isOfTheLanguage(name: string): boolean {
  // Some classes, such as that of async functions, have no global name.
  return name in globalThis || name in Intl || /^(TypedArray|(Async)?(Generator)?Function|Iterator|process)$/.test(name);
}
