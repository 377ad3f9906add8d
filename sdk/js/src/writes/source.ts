/** What a function's text says. It is not parsed, so a word in a string or a comment counts too. */

import type { Code } from "./inspector.js";
import { ours } from "./ours.js";

export interface Source {
  /** Every name, whether of a variable or of a member. */
  names: Set<string>;
  /** The names that do not follow a dot. */
  variables: Set<string>;
  /** The names of objects of which it may use any member, as in `handlers[kind]`. */
  tables: Set<string>;
  privateMethods: Set<string>;
  /** It is a class whose text has a private name. */
  declaresPrivate: boolean;
  /** It is an arrow function that uses the `this` of the code around it. */
  borrowsThis: boolean;
  /** It loads one of the program's modules, whose variables no scope leads to. */
  loadsModule: boolean;
}

const NAME = /(\.\.\.|\.|Object\.(?:values|entries)\()?(#?[\p{ID_Start}_$][\p{ID_Continue}$]*)((?:\?\.)?\[|\()?/gu;
const ARROW = /^(async\s*)?(\(|[\p{ID_Continue}$]+\s*=>)/u;
const LOAD = /\b(import|require)\s*\(\s*["'`][.#]/;

const sources = ours(new WeakMap<Code, Source>());

export function sourceOf(code: Code): Source {
  const known = sources.get(code);
  if (known) return known;
  const text = Function.prototype.toString.call(code);
  const source: Source = {
    names: new Set(),
    variables: new Set(),
    tables: new Set(),
    privateMethods: new Set(),
    declaresPrivate: text.startsWith("class") && /\.#/.test(text),
    borrowsThis: ARROW.test(text) && /\bthis\b/.test(text),
    loadsModule: LOAD.test(text),
  };
  for (const [, before, name = "", after] of text.matchAll(NAME)) {
    source.names.add(name);
    if (before !== ".") source.variables.add(name);
    if (after?.endsWith("[") || before?.startsWith("Object")) source.tables.add(name);
    if (after === "(" && name.startsWith("#")) source.privateMethods.add(name);
  }
  sources.set(code, source);
  return source;
}
