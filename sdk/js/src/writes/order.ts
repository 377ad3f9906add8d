/** The `writes` of a step, and the clock that puts the batches of all calls in one order. */

import type { Change } from "./changes.js";

export interface Batch {
  state: string;
  order: number;
  changes: Change[];
}

export interface Writes {
  javascript: 1;
  batches: Batch[];
  lost: string[];
  /** Only in older recordings: the call's own number, and those of the calls inside it. */
  calls?: number[];
  /** Only in older recordings: the concurrent calls whose changes cannot be told from this one's. */
  beside?: number[];
}

let clock = 0;

export function nextOrder(): number {
  return ++clock;
}

/** New batches must come after every one that a recording has given. */
export function stayAheadOf(order: number): void {
  clock = Math.max(clock, order);
}
