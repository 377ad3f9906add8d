/**
 * Which tool made each change to a state.
 *
 * Only one piece of code runs at a time, so the states are compared whenever the turn passes to a
 * tool or from it. What has changed is a numbered batch of the tool that had the turn, and of the
 * tools that this one runs inside. What other code changes while a tool waits is never its batch.
 */

import { createHook } from "node:async_hooks";

import { chain, inside, type Scope } from "../scope.js";
import { Difference, type Neighbours } from "./changes.js";
import { type Code, inspector } from "./inspector.js";
import { countAsChanged, nextOrder, timesChanged, type Writes } from "./order.js";
import { ours } from "./ours.js";
import { Reach, type Shared } from "./reach.js";
import { secretsIn, type Snapshot, snapshot } from "./snapshot.js";

/** A state that running tools share. */
interface Watched {
  root: object;
  seen: Snapshot;
  watches: Set<Watch>;
  /** How much more of it may be read before a tool starts or ends. Below zero, turns were missed. */
  allowance: number;
}

// These bound the time that a tool call spends here.
const MAX_READS_BETWEEN_TURNS = 2_000_000;
const MAX_ARROW_CALLS = 200;

const watched = ours(new Map<object, Watched>());
const running = ours(new Map<Scope, Watch>());
/** The names of the tools that reach too many functions. Finding that out can take seconds. */
const farReachingTools = ours(new Set<string>());
/** The tool that has the turn, after those that it runs inside. */
let currentWatches: Watch[] = [];

const turnHook = createHook({
  before(asyncId) {
    if (running.size === 0 || asyncId === inspector()?.asyncId) return;
    const next = watchesHere();
    if (next.at(-1) !== currentWatches.at(-1)) passTurn(next, "if affordable");
  },
});

/** Collects the writes of one running tool. */
export class Watch {
  readonly lost = new Set<string>();
  /** Each state, under the first of its names. */
  readonly states = new Map<Watched, string>();

  private readonly batches: Writes["batches"] = [];
  private readonly scopes: readonly Scope[];
  private readonly reach: Reach;
  /** The states as they were at the start, except the arguments, of which a copy is as good. */
  private readonly originals: Snapshot[] = [];
  /** The states that a frozen call can find, which are those known before the tool runs. */
  private readonly findable: Set<string>;
  private readonly traps = new Map<Code, () => void>();
  private arrowCalls = 0;

  constructor(
    readonly scope: Scope,
    code: Code,
    shared: Shared,
  ) {
    this.scopes = [...chain(), scope];
    this.reach = reachOf(scope.name, code, shared);
    this.findable = new Set(this.reach.states.keys());
    turnHook.enable();
    this.addStates();
    running.set(scope, this);
  }

  /** Runs a piece of the tool. */
  enter<Result>(body: () => Result): Result {
    return inside(this.scopes, () => {
      const next = watchesHere();
      if (next.at(-1) !== currentWatches.at(-1)) passTurn(next, "always");
      return body();
    });
  }

  /** Stops watching. */
  finish(): void {
    if (!running.has(this.scope)) return;
    const outer = watchesHere().filter((watch) => watch !== this);
    passTurn(outer, "always", this.states.keys());
    running.delete(this.scope);
    for (const state of this.states.keys()) {
      state.watches.delete(this);
      if (state.watches.size === 0) watched.delete(state.root);
    }
    this.attempt("its variables", () => {
      this.traps.forEach((remove) => remove());
      for (const name of this.reach.reassigned()) this.lost.add(`${name} (a variable that is assigned to)`);
    });
    this.reach.blindSpots.forEach((place) => this.lost.add(place));
  }

  /** The `writes` of `tool/end`, if there are any. */
  writes(): Writes | undefined {
    const { batches, lost } = this;
    if (batches.length + lost.size === 0) return undefined;
    return { javascript: 1, batches, lost: [...lost], ...(this.reach.isShort && { short: true }) };
  }

  /** Takes as its own what has changed in its states since they were `earlier`, and adds those to `stored`. */
  record(earlier: Map<Watched, Snapshot>, stored: Set<object>): void {
    const changed = [...this.states].filter(([state]) => earlier.has(state));
    if (changed.length === 0) return;
    const known = [...this.originals];
    const secrets = [...secretsIn(this.reach.credentials())];
    for (const [state, name] of this.states) {
      const before = earlier.get(state) ?? state.seen;
      if (name !== "arguments[0]") known.push(before);
      for (const secret of [...before.secrets, ...state.seen.secrets]) secrets.push(secret);
    }
    const neighbours: Neighbours = { secrets, known, changed: new Set(), made: new Set() };
    for (const [state, name] of changed) {
      const { changes, lost } = new Difference(name, earlier.get(state) ?? state.seen, state.seen, neighbours);
      lost.forEach((place) => this.lost.add(place));
      if (changes.length === 0) continue;
      if (this.findable.has(name)) {
        this.batches.push({ state: name, order: nextOrder(), earlier: timesChanged(state.root), changes });
        stored.add(state.root);
      } else {
        this.lost.add(`${name} (found through an arrow function's \`this\`)`);
      }
    }
  }

  /** A proxy or an iterator of the program's own may fail. That must not fail the tool. */
  attempt(name: string, body: () => void): void {
    try {
      body();
    } catch {
      this.lost.add(`${name} (it cannot be read)`);
    }
  }

  private addStates(): void {
    const added = [...this.reach.states].filter(([, root]) => !watched.get(root)?.watches.has(this));
    // What has changed so far is not this tool's doing.
    passTurn(currentWatches, "always", added.flatMap(([, root]) => watched.get(root) ?? []));
    for (const [name, root] of added) this.attempt(name, () => this.addState(name, root));
    for (const arrow of this.reach.arrows) {
      if (this.traps.has(arrow)) continue;
      this.attempt("this", () => {
        const remove = inspector()?.onEntry(arrow, (receiver) => this.addReceiver(receiver));
        if (remove) this.traps.set(arrow, remove);
      });
    }
  }

  private addState(name: string, root: object): void {
    const allowance = MAX_READS_BETWEEN_TURNS;
    const state = watched.get(root) ?? { root, seen: snapshot(root), watches: new Set(), allowance };
    if (this.states.has(state)) return;
    watched.set(root, state);
    state.watches.add(this);
    this.states.set(state, name);
    if (name !== "arguments[0]") this.originals.push(state.seen);
    if (!state.seen.complete) this.lost.add(`${name} (it is too large to compare)`);
  }

  private addReceiver(receiver: unknown): void {
    this.attempt("this", () => {
      if (++this.arrowCalls > MAX_ARROW_CALLS) {
        this.lost.add(`this (its arrow functions ran over ${MAX_ARROW_CALLS} times)`);
        this.traps.forEach((remove) => remove());
      } else if (currentWatches.includes(this) && !watched.get(receiver as object)?.watches.has(this)) {
        this.reach.addReceiver(receiver);
        this.addStates();
      }
    });
  }
}

function reachOf(tool: string, code: Code, shared: Shared): Reach {
  if (!farReachingTools.has(tool)) {
    const reach = new Reach(code, shared, false);
    if (!reach.isCutOff) return reach;
    farReachingTools.add(tool);
  }
  return new Reach(code, shared, true);
}

function watchesHere(): Watch[] {
  return chain().flatMap((scope) => running.get(scope) ?? []);
}

/** Settles who changed the states of the tools that give and take the turn, and the `others`. */
function passTurn(next: Watch[], when: "always" | "if affordable", others: Iterable<Watched> = []): void {
  const authors = currentWatches;
  currentWatches = next;
  const earlier = new Map<Watched, Snapshot>();
  for (const state of new Set([...others, ...[...authors, ...next].flatMap(({ states }) => [...states.keys()])])) {
    const hasMissedTurns = state.allowance < 0;
    state.allowance = when === "always" ? MAX_READS_BETWEEN_TURNS : state.allowance - state.seen.cost;
    if (state.allowance < 0 || !state.seen.complete) continue;
    const before = state.seen;
    if (!look(state)) continue;
    earlier.set(state, before);
    if (hasMissedTurns) loseAll(state, "it is too large to tell who changed it");
    // The change may still be the tool's, made in a callback that a library ran for it.
    else if (!authors.some((watch) => state.watches.has(watch))) loseAll(state, "other code changed it meanwhile");
  }
  // A tool and those that it runs inside each have a batch, but the state has changed only once.
  const stored = new Set<object>();
  for (const watch of authors) watch.attempt("its state", () => watch.record(earlier, stored));
  for (const root of stored) countAsChanged(root);
}

/** Whether the state has changed. */
function look(state: Watched): boolean {
  const before = state.seen;
  try {
    state.seen = snapshot(state.root);
  } catch {
    loseAll(state, "it cannot be read");
  }
  return state.seen !== before;
}

function loseAll(state: Watched, reason: string): void {
  for (const watch of state.watches) watch.lost.add(`${watch.states.get(state)} (${reason})`);
}

/** Runs `body`, which repeats a frozen call's changes to `root`. No waiting tool has made those. */
export function whileRestoring(root: object, body: () => void): void {
  const state = watched.get(root);
  if (state) passTurn(currentWatches, "always", [state]);
  body();
  if (state && !currentWatches.some((watch) => state.watches.has(watch))) look(state);
}
