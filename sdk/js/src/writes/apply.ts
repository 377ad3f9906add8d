/**
 * Carries out recorded changes. They come from a trace, which is not trusted: a path leads only
 * through an object's own data, and no constructor is called.
 */

import { build } from "../values.js";
import type { Change, NewObject, Path, Stored } from "./changes.js";
import { checksumOf, outlineOf } from "./outline.js";
import { behindProxies } from "./proxies.js";
import {
  classOf,
  type Contents,
  hiddenOf,
  type Kind,
  kindOf,
  place,
  read,
  sameItems,
  setField,
  write,
} from "./snapshot.js";

const EMPTY = new Map<Kind, () => object>([
  ["record", () => ({})],
  ["array", () => []],
  ["map", () => new Map()],
  ["set", () => new Set()],
  ["date", () => new Date()],
]);

interface Members {
  get(key: unknown): unknown;
  set(key: unknown, value: unknown): unknown;
  delete(key: unknown): boolean;
}

/** What the objects that a dry run has changed would hold. The objects themselves stay as they are. */
export type Trial = Map<object, Contents>;

/** One batch of changes, made to the state `root`, or only to the `trial`. */
export class Application {
  /** What did not go as it did in the recording, in words. */
  readonly problems: string[] = [];
  private readonly made = new Map<number, object>();
  private readonly found = new Map<object, Contents>();

  constructor(
    name: string,
    private readonly root: unknown,
    changes: Change[],
    private readonly trial?: Trial,
  ) {
    // Paths describe the state before the batch, so all are followed before anything changes.
    const prepared = changes.map((change) => {
      const where = place(name, "entry" in change ? [...change.path, change.entry] : change.path);
      return { where, carryOut: this.attempt(where, () => this.prepare(change, where)) };
    });
    for (const { where, carryOut } of prepared) if (carryOut) this.attempt(where, carryOut);
  }

  undo(trial?: Trial): void {
    for (const [target, contents] of this.found) {
      if (trial) trial.set(target, contents);
      else write(target, kindOf(target, this.root), contents);
    }
  }

  private attempt<Result>(where: string, body: () => Result): Result | undefined {
    try {
      return body();
    } catch (error) {
      this.problems.push(`its change to ${where} cannot be restored (${(error as Error).message})`);
      return undefined;
    }
  }

  private differs(where: string): void {
    this.problems.push(`its change to ${where} was repeated, but that held something else in the recording`);
  }

  private contents(value: unknown): Contents {
    const kind = kindOf(value, this.root);
    if (!EMPTY.has(kind)) throw new Error(`the program has a ${classOf(value)} there`);
    return this.trial?.get(value as object) ?? read(value as object, kind);
  }

  /** Whether the values are not those that the recorded call replaced or removed. */
  private areOthers(values: unknown[], { checksum }: { checksum?: string }): boolean {
    const contentsOf = (value: object) => (EMPTY.has(kindOf(value, this.root)) ? this.contents(value) : undefined);
    return checksum !== undefined && checksum !== checksumOf(outlineOf(values, contentsOf));
  }

  /** The fields or entries that the trial holds for the target, of which this batch has its own copy. */
  private membersInTrial(trial: Trial, target: object, kind: Kind): Contents["fields"] {
    let contents = this.contents(target);
    if (!trial.has(target) || contents === this.found.get(target)) {
      contents = { ...contents, fields: new Map(contents.fields), entries: new Map(contents.entries) };
      trial.set(target, contents);
    }
    return kind === "map" ? contents.entries : contents.fields;
  }

  private members(value: unknown, how: Path[number][0]): Map<unknown, unknown> {
    const { fields, entries, items } = this.contents(value);
    if (how === "index" || how === "member") return new Map(items.entries());
    return how === "field" ? fields : entries;
  }

  private follow(path: Path): unknown {
    let value = this.root;
    for (const [how, stored] of path) {
      // An older recording has no step from a proxy to its target.
      const members = how === "hidden" ? hiddenOf(value as object) : this.members(behindProxies(value), how);
      const key = this.build(stored);
      if (!members?.has(key)) throw new Error("the program has nothing there");
      value = members.get(key);
    }
    return value;
  }

  private prepare(change: Change, where: string): () => unknown {
    const { trial } = this;
    const target = behindProxies(this.follow(change.path)) as object;
    const kind = kindOf(target, this.root);
    const contents = this.found.get(target) ?? this.contents(target);
    this.found.set(target, contents);
    const misfit = new Error(`the program has a ${classOf(target)} there`);
    if ("at" in change) {
      if (kind === "record" || kind === "map") throw misfit;
      const items = this.spliced(change, contents.items, where);
      return () => (trial ? trial.set(target, { ...contents, items }) : write(target, kind, { ...contents, items }));
    }
    const [how, stored] = "entry" in change ? change.entry : change.toEnd;
    if (kind !== (how === "field" ? "record" : "map")) throw misfit;
    const key = this.build(stored);
    // It is looked up only when the change is carried out, as a trial then makes its copy.
    const members = (): Members => {
      if (trial) return this.membersInTrial(trial, target, kind);
      return kind === "map" ? entriesOf(target) : fieldsOf(target);
    };
    if ("toEnd" in change) {
      return () => {
        const value = members().get(key);
        if (members().delete(key)) members().set(key, value);
      };
    }
    // The tool may have worked the new value out from the old one, as a counter does.
    const present = kind === "map" ? contents.entries : contents.fields;
    const isOther = change.was !== undefined && !Object.is(this.build(change.was), present.get(key));
    if (isOther || (change.fresh && present.has(key)) || this.areOthers([present.get(key)], change)) this.differs(where);
    if (change.value === undefined) return () => members().delete(key);
    const value = this.build(change.value);
    return () => members().set(key, value);
  }

  private spliced(change: Extract<Change, { at: number }>, items: unknown[], where: string): unknown[] {
    const [start, end] = [change.at, change.at + change.remove];
    const inserted = change.insert.map((item) => this.build(item));
    if (start === change.length) {
      if (items.length !== start) this.differs(where);
      return [...items, ...inserted];
    }
    const was = change.was?.map((item) => this.build(item));
    const removed = items.slice(start, end);
    if (items.length !== change.length || (was && !sameItems(was, removed))) {
      throw new Error("it held something else in the recording");
    }
    // The objects may differ only in a time or an id, so leaving the change out would be worse.
    if (this.areOthers(removed, change)) this.differs(where);
    return [...items.slice(0, start), ...inserted, ...items.slice(end)];
  }

  private build(stored: Stored): unknown {
    if (typeof stored !== "object" || stored === null) return stored;
    if ("same" in stored) return this.follow(stored.same);
    if ("new" in stored) return this.create(stored);
    if ("again" in stored) {
      if (!this.made.has(stored.again)) throw new Error("an object that it shares was not restored");
      return this.made.get(stored.again);
    }
    const misfits = new Set<string>();
    const value = build(stored.data, stored.shape, misfits);
    if (misfits.size > 0) throw new Error(`it is no ${[...misfits].join()}`);
    return value;
  }

  private create(stored: NewObject): object {
    let value = EMPTY.get(stored.new)?.();
    if (!value) throw new Error(`a ${stored.new} is not data`);
    if (stored.like) {
      const example = behindProxies(this.follow(stored.like));
      if (kindOf(example, undefined) !== "record") throw new Error(`a ${classOf(example)} is not data`);
      value = Object.create(Object.getPrototypeOf(example) as object | null) as object;
    }
    this.made.set(stored.number, value);
    const items = stored.items.map((item) => this.build(item));
    const entries = new Map(stored.keys.map((key, index) => [this.build(key), items[index]]));
    write(value, stored.new, { fields: entries, entries, items });
    return value;
  }
}

/** What a subclass does in its own `set` is among the recorded changes, and must not be done twice. */
function entriesOf(target: object): Members {
  const { get, set, delete: remove } = Map.prototype;
  return { get: get.bind(target), set: set.bind(target), delete: remove.bind(target) };
}

function fieldsOf(target: object): Members {
  return {
    get: (name): unknown => Object.getOwnPropertyDescriptor(target, String(name))?.value,
    set: (name, value) => setField(target, name, value),
    delete: (name) => Reflect.deleteProperty(target, String(name)),
  };
}
