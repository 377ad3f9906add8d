/** The difference between two snapshots, as JSON. Objects that were shared stay shared. */

import { types } from "node:util";

import { encode, MAX_DEPTH, type Shape } from "../values.js";
import { checksumOf, outlineOf } from "./outline.js";
import { inherits } from "./proxies.js";
import {
  classOf,
  isCredentialName,
  isPlain,
  type Kind,
  methodOf,
  type Node,
  place,
  sameItems,
  type Snapshot,
  type Step,
  stepsTo,
} from "./snapshot.js";

export type Path = [how: Step[0], key: Stored][];

export interface NewObject {
  new: Kind;
  number: number;
  /** An object that was there before and has the same class, which no name could find. */
  like?: Path;
  keys: Stored[];
  items: Stored[];
}

export type Stored =
  | null
  | boolean
  | number
  | string
  | { data: unknown; shape: Shape }
  | { same: Path }
  | { again: number }
  | NewObject;

export type Edit =
  // Without a `value` the field or key was deleted. `fresh` says that it was not there before.
  // A `checksum` stands for a `was` that holds objects.
  | { entry: Path[number]; value?: Stored; was?: Stored; checksum?: string; fresh?: true }
  | { toEnd: Path[number] }
  | { at: number; remove: number; insert: Stored[]; length: number; was?: Stored[]; checksum?: string };

/** The `path` leads to an object in the earlier snapshot. */
export type Change = Edit & { path: Path };

/** What the differences of one tool's states, which may hold the same objects, know of each other. */
export interface Neighbours {
  secrets: string[];
  /** The states as they were. A copy of one of their objects would not be the same object. */
  known: Snapshot[];
  /** The objects whose changes an earlier difference holds, so that none is made twice. */
  changed: Set<unknown>;
  /** The new objects that an earlier difference holds. */
  made: Set<unknown>;
}

/** Its message says what the value is, and never quotes it. */
class Unstorable extends Error {}

const URL_WITH_PASSWORD = /:\/\/[^\s/:@]*:[^\s/@]+@/;
const SHARED = "an object that another variable holds too";
const BUILT_IN: unknown[] = [Array.prototype, Map.prototype, Set.prototype, Date.prototype];

export class Difference {
  readonly changes: Change[] = [];
  /** Each change that cannot be stored, in words. */
  readonly lost: string[] = [];
  private numbered = new Map<unknown, number>();
  private examples?: Map<unknown, Node>;

  constructor(
    private readonly name: string,
    private readonly before: Snapshot,
    private readonly after: Snapshot,
    private readonly neighbours: Neighbours,
  ) {
    if (!before.complete || !after.complete) {
      this.lost.push(`${name} (it is too large to compare)`);
      return;
    }
    const changed: unknown[] = [];
    for (const [value, old] of before.nodes) {
      const now = after.nodes.get(value);
      if (!now || neighbours.changed.has(value)) continue;
      const count = this.changes.length + this.lost.length;
      this.compareEntries(old, "field", old.fields, now.fields);
      this.compareEntries(old, "key", old.entries, now.entries);
      if (!sameItems(old.items, now.items)) this.note(old, [], () => this.splice(old, now.items));
      if (old.hidden || now.hidden) this.compareHidden(old, old.hidden ?? new Map(), now.hidden ?? new Map());
      if (this.changes.length + this.lost.length > count) changed.push(value);
    }
    for (const value of changed) neighbours.changed.add(value);
    for (const value of this.numbered.keys()) neighbours.made.add(value);
  }

  private compareHidden(node: Node, was: Node["fields"], now: Node["fields"]): void {
    for (const key of new Set([...was.keys(), ...now.keys()])) {
      if (was.has(key) === now.has(key) && Object.is(was.get(key), now.get(key))) continue;
      const what = typeof key === "string" && key.startsWith("#") ? "a private field" : `a ${classOf(node.value)}`;
      this.lost.push(`${this.place([...stepsTo(node), ["hidden", key]])} (${what})`);
    }
  }

  private compareEntries(node: Node, how: Step[0], was: Node["fields"], now: Node["fields"]): void {
    if (was.size + now.size === 0) return;
    for (const key of new Set([...was.keys(), ...now.keys()])) {
      if (was.has(key) === now.has(key) && Object.is(was.get(key), now.get(key))) continue;
      this.note(node, [[how, key]], () => ({
        entry: [how, this.value(key)],
        ...(now.has(key) && { value: this.member(key, now.get(key), 0) }),
        ...(!was.has(key) && { fresh: true }),
        ...(was.has(key) &&
          !isCredentialName(key) &&
          (this.isShowable(was.get(key)) ? { was: this.value(was.get(key)) } : this.checksum([was.get(key)]))),
      }));
    }
    for (const key of movedKeys(was, now, how)) this.note(node, [], () => ({ toEnd: [how, this.value(key)] }));
  }

  private note(node: Node, last: Step[], build: () => Edit): void {
    const count = this.numbered.size;
    try {
      if (node.secret || isCredentialName(this.name)) throw new Unstorable("a credential");
      const edit = build();
      this.changes.push({ path: this.path(node), ...edit });
    } catch (error) {
      if (!(error instanceof Unstorable)) throw error;
      this.lost.push(`${this.place([...stepsTo(node), ...last])} (${error.message})`);
      // Later changes cannot refer to objects that this one would have made.
      this.numbered = new Map([...this.numbered].slice(0, count));
    }
  }

  private splice({ value, kind, items: was }: Node, now: unknown[]): Edit {
    if (kind === "foreign") throw new Unstorable(`a ${classOf(value)}`);
    const shorter = Math.min(was.length, now.length);
    let [at, end] = [0, 0];
    while (at < shorter && Object.is(was[at], now[at])) at++;
    while (end < shorter - at && Object.is(was.at(-1 - end), now.at(-1 - end))) end++;
    const removed = was.slice(at, was.length - end);
    const insert = now.slice(at, now.length - end).map((item) => this.encode(item, 0));
    const isKnown = removed.every((item) => this.isShowable(item));
    const known = isKnown ? { was: removed.map((item) => this.value(item)) } : this.checksum(removed);
    return { at, remove: removed.length, insert, length: was.length, ...(removed.length > 0 && known) };
  }

  /** There is none for what holds a credential, as it would let someone guess a short one. */
  private checksum(values: unknown[]): { checksum?: string } {
    let isTelling = true;
    const outline = outlineOf(values, (value) => {
      const node = this.before.nodes.get(value);
      // An earlier difference is applied first, so a rerun finds what it changes already changed.
      if (node?.secret || this.neighbours.changed.has(value)) isTelling = false;
      return node?.kind === "foreign" || node?.kind === "proxy" ? undefined : node;
    });
    return isTelling && !outline.some((text) => this.isSecret(text)) ? { checksum: checksumOf(outline) } : {};
  }

  private path(node: Node): Path {
    // An earlier difference is applied first, so a path through what it changes may lead elsewhere.
    for (let at = node.from; at; at = at.parent.from) {
      if (this.neighbours.changed.has(at.parent.value)) throw new Unstorable(SHARED);
    }
    return stepsTo(node).map(([how, key]) => [how, this.value(key)]);
  }

  private place(steps: Step[]): string {
    const end = steps.findIndex(([, key]) => isCredentialName(key)) + 1 || steps.length;
    const shown = steps.slice(0, end).map(([how, key]): Step => [how, this.isShowable(key) ? key : "..."]);
    return place(this.name, shown);
  }

  private isShowable(value: unknown): boolean {
    return Object(value) !== value && typeof value !== "symbol" && !this.isSecret(String(value));
  }

  private isSecret(text: string): boolean {
    return URL_WITH_PASSWORD.test(text) || this.neighbours.secrets.some((secret) => text.includes(secret));
  }

  private value(value: unknown): Stored {
    if (Object(value) === value || typeof value === "symbol") throw new Unstorable("an object as a key");
    return this.scalar(value);
  }

  private scalar(value: unknown): Stored {
    if (this.isSecret(String(value))) throw new Unstorable("a credential");
    const { data, shape } = encode(value);
    return shape ? { data, shape } : (data as Stored);
  }

  private member(name: unknown, value: unknown, depth: number): Stored {
    const isFlag = value === null || value === undefined || typeof value === "boolean";
    if (isCredentialName(name) && !isFlag && !this.before.nodes.has(value)) {
      throw new Unstorable("a credential");
    }
    return this.encode(value, depth);
  }

  private encode(value: unknown, depth: number): Stored {
    const [old, node] = [this.before.nodes.get(value), this.after.nodes.get(value)];
    if (typeof value === "symbol") throw new Unstorable("a symbol");
    if (!node) return this.value(value);
    if (old) return { same: this.path(old) };
    const again = this.numbered.get(value);
    if (again !== undefined) return { again };
    if (node.kind === "proxy") throw new Unstorable("a Proxy");
    if (types.isUint8Array(value) || inherits(node.value, URL)) return this.scalar(value);
    if (node.kind === "foreign") throw new Unstorable(`a ${classOf(value)}`);
    const { known, made } = this.neighbours;
    if (node.hidden?.size) throw new Unstorable(`a ${classOf(value)} with hidden properties`);
    if (made.has(value) || known.some(({ nodes }) => nodes.has(value))) throw new Unstorable(SHARED);
    if (depth > MAX_DEPTH) throw new Unstorable("nested too deeply");
    const number = this.numbered.size;
    this.numbered.set(value, number);
    const entries = [...node.fields, ...node.entries];
    return {
      new: node.kind,
      number,
      like: this.like(node.value),
      keys: entries.map(([key]) => this.value(key)),
      items: [
        ...entries.map(([key, member]) => this.member(key, member, depth + 1)),
        ...node.items.map((item) => this.encode(item, depth + 1)),
      ],
    };
  }

  private like(value: object): Path | undefined {
    const prototype: unknown = Object.getPrototypeOf(value);
    if (isPlain(value) || BUILT_IN.includes(prototype)) return undefined;
    this.examples ??= new Map(
      [...this.before.nodes.values()]
        .filter(({ kind }) => kind === "record")
        .map((node) => [Object.getPrototypeOf(node.value), node]),
    );
    const example = this.examples.get(prototype);
    if (!example || hasHiddenState(value)) throw new Unstorable(`a ${classOf(value)}`);
    return this.path(example);
  }
}

/** Private fields, and the insides of a built-in class, exist only on what a constructor has made. */
function hasHiddenState(value: object): boolean {
  const prototype = Object.getPrototypeOf(value) as object | null;
  if (prototype === null || prototype === Object.prototype) return false;
  if (types.isProxy(prototype)) return true;
  const text = Function.prototype.toString.call(methodOf(prototype, "constructor") ?? Object);
  return /#[\p{ID_Start}_$]|\[native code\]/u.test(text) || hasHiddenState(prototype);
}

/** The keys to move to the end, once new ones are added, to give the order of `now`. */
function movedKeys(was: Node["fields"], now: Node["fields"], how: Step[0]): unknown[] {
  // An object keeps its whole-number keys in order by itself.
  const keys = [...now.keys()].filter((key) => how !== "field" || !/^(0|[1-9]\d*)$/.test(String(key)));
  const unmoved = [...new Set([...was.keys(), ...keys])];
  let position = 0;
  const first = keys.findIndex((key) => (position = unmoved.indexOf(key, position) + 1) === 0);
  return first < 0 ? [] : keys.slice(first);
}
