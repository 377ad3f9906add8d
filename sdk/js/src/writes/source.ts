/** What a function's text says. It is not parsed, so a word in a string or a comment counts too. */

import type { Code } from "./inspector.js";
import { setterIn } from "./known.js";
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
  /** It runs a text as code, which may use any variable or library. */
  evaluates: boolean;
  /** The packages and built-in modules that it loads. */
  packages: string[];
  /** The names of the members that it assigns to. */
  assigned: Set<string>;
  /** A function that it calls, and that changes a setting of the whole process. */
  setter?: string;
}

const NAME = /(\.\.\.|\.|Object\.(?:values|entries)\()?(#?[\p{ID_Start}_$][\p{ID_Continue}$]*)((?:\?\.)?\[|\()?/gu;
const ARROW = /^(async\s*)?(\(|[\p{ID_Continue}$]+\s*=>)/u;
// What a variable or a template names may be one of the program's modules too.
const LOAD = /(?<![.\w$])(import|require)\s*\(\s*(["'`][.#/]|`\$|[\w$])/;
const EVALUATION = /(?<![.\w$])(eval\s*[()]|Function\s*\(|global(This)?\.(eval|Function)\b)/;
const PACKAGE = /(?<![.\w$])(?:import|require)\s*\(\s*["'`]([\w@][^"'`]*)/g;
const ASSIGNED = /\.([\p{ID_Continue}$]+)\s*(?:[-+*/|&?]{0,2}=(?![=>])|\+\+|--)/gu;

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
    evaluates: EVALUATION.test(text),
    setter: setterIn(text),
    packages: [...text.matchAll(PACKAGE)].map(([, name = ""]) => name),
    assigned: new Set([...text.matchAll(ASSIGNED)].map(([, name = ""]) => name)),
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
