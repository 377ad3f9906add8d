/** The `writes` of a step, and the clock that puts the batches of all calls in one order. */

import type { Change } from "./changes.js";
import { ours } from "./ours.js";

export interface Batch {
  state: string;
  order: number;
  /** How many times tools had changed the same state before. Older recordings do not say. */
  earlier?: number;
  changes: Change[];
}

export interface Writes {
  javascript: 1;
  batches: Batch[];
  lost: string[];
  /** The tool reaches too much to be watched, so its states are those of a short search. */
  short?: true;
  /** Only in older recordings: the call's own number, and those of the calls inside it. */
  calls?: number[];
  /** Only in older recordings: the concurrent calls whose changes cannot be told from this one's. */
  beside?: number[];
}

let lastOrder = 0;
let madeCount = 0;
const changeCounts = ours(new WeakMap<object, number>());

export function nextOrder(): number {
  madeCount++;
  return ++lastOrder;
}

/** New batches must come after every one that a recording has given. */
export function stayAheadOf(order: number): void {
  lastOrder = Math.max(lastOrder, order);
}

/** How many batches have been made or restored. Orders count from 1, so this says whose turn it is. */
export function countOfMade(): number {
  return madeCount;
}

export function countAsMade(batches: number): void {
  madeCount += batches;
}

export function timesChanged(root: object): number {
  return changeCounts.get(root) ?? 0;
}

export function countAsChanged(root: object): void {
  changeCounts.set(root, timesChanged(root) + 1);
}
