/**
 * Carries out recorded changes. They come from a trace, which is not trusted: a path leads only
 * through an object's own data, and no constructor is called.
 */

import { build } from "../values.js";
import type { Change, NewObject, Path, Stored } from "./changes.js";
import { inspector } from "./inspector.js";
import { classOf, type Contents, type Kind, kindOf, place, read, sameItems, setField, write } from "./snapshot.js";

const EMPTY = new Map<Kind, () => object>([
  ["record", () => ({})],
  ["array", () => []],
  ["map", () => new Map()],
  ["set", () => new Set()],
  ["date", () => new Date()],
]);

/** One batch of changes, made to the state `root`. */
export class Application {
  /** What did not go as it did in the recording, in words. */
  readonly problems: string[] = [];
  private readonly made = new Map<number, object>();
  private readonly found = new Map<object, Contents>();

  constructor(
    name: string,
    private readonly root: unknown,
    changes: Change[],
  ) {
    // Paths describe the state before the batch, so all are followed before anything changes.
    const prepared = changes.map((change) => {
      const where = place(name, "entry" in change ? [...change.path, change.entry] : change.path);
      return { where, carryOut: this.attempt(where, () => this.prepare(change, where)) };
    });
    for (const { where, carryOut } of prepared) if (carryOut) this.attempt(where, carryOut);
  }

  undo(): void {
    this.found.forEach((contents, target) => write(target, kindOf(target, this.root), contents));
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
    return read(value as object, kind);
  }

  private follow(path: Path): unknown {
    let value = this.root;
    for (const [how, stored] of path) {
      const { fields, entries, items } = this.contents(value);
      let members = how === "field" ? fields : entries;
      if (how === "index" || how === "member") members = new Map(items.entries());
      if (how === "hidden") members = inspector()?.hiddenIn(value as object) ?? new Map();
      const key = this.build(stored);
      if (!members.has(key)) throw new Error("the program has nothing there");
      value = members.get(key);
    }
    return value;
  }

  private prepare(change: Change, where: string): () => unknown {
    const target = this.follow(change.path) as object;
    const kind = kindOf(target, this.root);
    const contents = this.found.get(target) ?? this.contents(target);
    this.found.set(target, contents);
    const misfit = new Error(`the program has a ${classOf(target)} there`);
    if ("at" in change) {
      if (kind === "record" || kind === "map") throw misfit;
      const items = this.spliced(change, contents.items, where);
      return () => write(target, kind, { ...contents, items });
    }
    const [how, stored] = "entry" in change ? change.entry : change.toEnd;
    if (kind !== (how === "field" ? "record" : "map")) throw misfit;
    const key = this.build(stored);
    const map = target instanceof Map ? target : undefined;
    const set = (value: unknown) => (map ? map.set(key, value) : setField(target, key, value));
    const remove = () => (map ? map.delete(key) : Reflect.deleteProperty(target, String(key)));
    if ("toEnd" in change) {
      return () => {
        const value: unknown = map ? map.get(key) : Object.getOwnPropertyDescriptor(target, String(key))?.value;
        if (remove()) set(value);
      };
    }
    // The tool may have worked the new value out from the old one, as a counter does.
    const present = map ? contents.entries : contents.fields;
    const isOther = change.was !== undefined && !Object.is(this.build(change.was), present.get(key));
    if (isOther || (change.fresh && present.has(key))) this.differs(where);
    if (change.value === undefined) return remove;
    const value = this.build(change.value);
    return () => set(value);
  }

  private spliced(change: Extract<Change, { at: number }>, items: unknown[], where: string): unknown[] {
    const [start, end] = [change.at, change.at + change.remove];
    const inserted = change.insert.map((item) => this.build(item));
    if (start === change.length) {
      if (items.length !== start) this.differs(where);
      return [...items, ...inserted];
    }
    const was = change.was?.map((item) => this.build(item));
    if (items.length !== change.length || (was && !sameItems(was, items.slice(start, end)))) {
      throw new Error("it held something else in the recording");
    }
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
      const example = this.follow(stored.like);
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
