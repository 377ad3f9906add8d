/**
 * Repeats the changes of frozen calls, in their recorded order.
 *
 * Concurrent tools are frozen in any order, so a batch that comes late is put in its place by
 * undoing the later ones.
 */

import { warn } from "../client.js";
import { beforeModelCall } from "../scope.js";
import { Application } from "./apply.js";
import type { Code } from "./inspector.js";
import { type Batch, countAsChanged, countAsMade, stayAheadOf, type Writes } from "./order.js";
import { ours } from "./ours.js";
import { Reach, type Shared } from "./reach.js";
import { type Snapshot, snapshot } from "./snapshot.js";
import { whileRestoring } from "./watch.js";

/** A batch, and the state of this run that it changes. */
export interface Placed {
  root: object;
  batch: Batch;
}

interface Restored {
  tool: string;
  batch: Batch;
  application: Application;
}

// Only tools that ran at about the same time can come out of order, so little need be remembered.
const MAX_UNDO = 256;

const ledgers = ours(new WeakMap<object, Ledger>());
const restoredCalls = new Set<number>();
// What `takeDoubts` has yet to look at.
const uncheckedBatches: Restored[] = [];
const uncheckedOverlaps: { tool: string; beside: number[] }[] = [];

class Ledger {
  /** The state as the last batch left it. */
  private left?: Snapshot;
  /** The batches that were restored since anything else changed the state, in their order. */
  private restored: Restored[] = [];

  constructor(private readonly root: object) {}

  restore(tool: string, batch: Batch): void {
    const apply = ({ state, changes }: Batch) => new Application(state, this.root, changes);
    if (snapshot(this.root) !== this.left) this.restored = [];
    const position = this.restored.findLastIndex((other) => other.batch.order <= batch.order) + 1;
    const later = this.restored.splice(position);
    for (const { application } of [...later].reverse()) application.undo();
    const restored = { tool, batch, application: apply(batch) };
    for (const other of later) other.application = apply(other.batch);
    this.restored = [...this.restored, restored, ...later].slice(-MAX_UNDO);
    uncheckedBatches.push(restored);
    this.left = snapshot(this.root);
  }

  after(order: number): Restored[] {
    const later = this.restored.filter(({ batch }) => batch.order > order);
    return later.length > 0 && snapshot(this.root) === this.left ? later : [];
  }
}

function ledgerOf(root: object): Ledger {
  const ledger = ledgers.get(root) ?? new Ledger(root);
  ledgers.set(root, ledger);
  return ledger;
}

/** The batches of a state that came before their turn, and can still be undone. */
export function restoredAfter(root: object, order: number): Restored[] {
  return ledgers.get(root)?.after(order) ?? [];
}

/** The batches up to the first whose state cannot be found, and why it cannot. */
export interface Located {
  placed: Placed[];
  failure?: unknown;
}

export function locate(writes: Writes, code: Code, shared: Shared): Located {
  const placed: Placed[] = [];
  try {
    if (writes.javascript !== 1) throw new Error("another version of the SDK recorded them");
    if (writes.batches.length === 0) return { placed };
    const { states } = new Reach(code, shared, writes.short === true);
    for (const batch of writes.batches) {
      const root = states.get(batch.state);
      if (!root) throw new Error(`it does not reach ${batch.state}`);
      placed.push({ root, batch });
    }
    return { placed };
  } catch (failure) {
    return { placed, failure };
  }
}

/** Makes the changes that a frozen tool made in the recording, before it first waits. */
export async function restoreWrites(tool: string, writes: Writes, { placed, failure }: Located): Promise<void> {
  try {
    for (const { root, batch } of placed) {
      stayAheadOf(batch.order);
      countAsMade(1);
      countAsChanged(root);
      whileRestoring(root, () => ledgerOf(root).restore(tool, batch));
    }
    if (failure) throw failure;
    const { calls = [], beside = [] } = writes;
    for (const call of calls) restoredCalls.add(call);
    uncheckedOverlaps.push({ tool, beside: [...beside] });
    if (writes.lost.length > 0) {
      await warn(advised(tool, `a replay cannot repeat what ${tool} changes in ${listOf(writes.lost)}`), tool);
    }
  } catch (error) {
    const { message } = error as Error;
    await warn(advised(tool, `${tool} is frozen, and its changes to state cannot be restored (${message})`), tool);
  }
}

function listOf(places: string[]): string {
  return places.slice(0, 5).join(", ") + (places.length > 5 ? ` and ${places.length - 5} more` : "");
}

/**
 * The warnings about restored state that may be wrong. Until all the tools of a turn have been
 * answered, what seems wrong may only be out of order. So these wait for the next model call, or for
 * the end of the program.
 */
function takeDoubts(): { tool: string; message: string }[] {
  const doubts: { tool: string; message: string }[] = [];
  const add = (tool: string, doubt: string) =>
    doubts.push({ tool, message: advised(tool, `${tool} is frozen, and ${doubt}`) });
  for (const { tool, application } of uncheckedBatches.splice(0)) {
    for (const problem of application.problems) add(tool, problem);
  }
  for (const { tool, beside } of uncheckedOverlaps.splice(0)) {
    if (beside.every((call) => restoredCalls.has(call))) continue;
    add(tool, "its changes to state may be mixed up with those of a concurrent tool that ran again");
  }
  return doubts;
}

function advised(tool: string, message: string): string {
  return `${message}. If later code relies on that, rerun with --tool ${tool}=run`;
}

export function reportDoubtsInTime(): void {
  const report = async () => {
    for (const { tool, message } of takeDoubts()) await warn(message, tool);
  };
  beforeModelCall.push(report);
  process.on("beforeExit", () => void report());
  // After `process.exit`, no request can be sent.
  process.on("exit", () => takeDoubts().forEach(({ message }) => console.error(`retake: ${message}`)));
}
