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
import { type Batch, stayAheadOf, type Writes } from "./order.js";
import { Reach, type Shared } from "./reach.js";
import { type Snapshot, snapshot } from "./snapshot.js";
import { whileRestoring } from "./watch.js";

interface Restored {
  tool: string;
  batch: Batch;
  application: Application;
}

// Only tools that ran at about the same time can come out of order, so little need be remembered.
const MAX_UNDO = 256;

const ledgers = new WeakMap<object, Ledger>();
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
}

function ledgerOf(root: object): Ledger {
  const ledger = ledgers.get(root) ?? new Ledger(root);
  ledgers.set(root, ledger);
  return ledger;
}

/** Makes the changes that a frozen tool made in the recording. */
export async function restoreWrites(tool: string, writes: Writes, code: Code, shared: Shared): Promise<void> {
  try {
    if (writes.javascript !== 1) throw new Error("another version of the SDK recorded them");
    const { batches, calls = [], beside = [] } = writes;
    for (const { order } of batches) stayAheadOf(order);
    for (const call of calls) restoredCalls.add(call);
    uncheckedOverlaps.push({ tool, beside: [...beside] });
    const states = batches.length > 0 ? new Reach(code, shared).states : undefined;
    for (const batch of batches) {
      const root = states?.get(batch.state);
      if (!root) throw new Error(`it does not reach ${batch.state}`);
      whileRestoring(root, () => ledgerOf(root).restore(tool, batch));
    }
    if (writes.lost.length > 0) {
      await warn(advised(tool, `a replay cannot repeat what ${tool} changes in ${listOf(writes.lost)}`));
    }
  } catch (error) {
    const { message } = error as Error;
    await warn(advised(tool, `${tool} is frozen, and its changes to state cannot be restored (${message})`));
  }
}

export async function warnOfLost(tool: string, lost: string[] = []): Promise<void> {
  if (lost.length === 0) return;
  await warn(
    `what ${tool} changes in ${listOf(lost)} cannot be stored, so a rerun runs it again ` +
      "if the sandbox makes that safe",
  );
}

function listOf(places: string[]): string {
  return places.slice(0, 5).join(", ") + (places.length > 5 ? ` and ${places.length - 5} more` : "");
}

/**
 * The warnings about restored state that may be wrong. Until all the tools of a turn have been
 * answered, what seems wrong may only be out of order. So these wait for the next model call, or for
 * the end of the program.
 */
function takeDoubts(): string[] {
  const doubts: string[] = [];
  const add = (tool: string, doubt: string) => doubts.push(advised(tool, `${tool} is frozen, and ${doubt}`));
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
    for (const doubt of takeDoubts()) await warn(doubt);
  };
  beforeModelCall.push(report);
  process.on("beforeExit", () => void report());
  // After `process.exit`, no request can be sent.
  process.on("exit", () => takeDoubts().forEach((doubt) => console.error(`retake: ${doubt}`)));
}
