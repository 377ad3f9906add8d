/**
 * Whether a call's recorded changes fit the state as it is now. If not, Retake runs it again.
 *
 * Concurrent calls arrive in another order on each run. So a call waits a little for the batches
 * that came before its own, and is tried together with the other calls that wait.
 */

import { clearInterval, setInterval } from "node:timers";

import { Application, type Trial } from "./apply.js";
import { type Placed, restoredAfter } from "./ledger.js";
import { countAsMade, countOfMade, timesChanged } from "./order.js";
import { ours } from "./ours.js";

interface Waiting {
  batches: Placed[];
  /** The orders of its first batch and of its last. */
  first: number;
  last: number;
  pollsLeft: number;
  hasTurn?: boolean;
  answer(fits: boolean): void;
}

// Together these make a second. Polls are counted because a test may have stopped the clock.
const POLL_MILLISECONDS = 10;
const MAX_POLLS = 100;

/** In their recorded order. */
const waitingCalls = ours<Waiting[]>([]);
const statesWithGaps = ours(new WeakSet<object>());
let pollTimer: NodeJS.Timeout | undefined;

/** Calls that fit together are answered together, and must be restored at once. */
export function fits(batches: Placed[]): Promise<boolean> {
  if (batches.length === 0) return Promise.resolve(true);
  const orders = batches.map(({ batch }) => batch.order).sort((a, b) => a - b);
  return new Promise((answer) => {
    waitingCalls.push({ batches, first: orders[0] ?? 0, last: orders.at(-1) ?? 0, pollsLeft: MAX_POLLS, answer });
    waitingCalls.sort((a, b) => a.first - b.first);
    settle();
  });
}

function poll(): void {
  for (const call of waitingCalls) call.pollsLeft--;
  settle();
}

function settle(): void {
  const [earliest] = waitingCalls;
  if (earliest && !earliest.hasTurn) giveTurnIfDue(earliest);
  const fitting = fittingTogether(waitingCalls);
  for (const call of fitting) release(call, true);
  // Only the earliest call may run, as later requests may depend on the recorded order.
  if (fitting.length === 0 && earliest?.hasTurn) release(earliest, false);
  if (waitingCalls.length > 0) {
    pollTimer ??= setInterval(poll, POLL_MILLISECONDS);
  } else {
    clearInterval(pollTimer);
    pollTimer = undefined;
  }
}

/** A call's turn comes when every batch before its last is made or waits here, or when time is up. */
function giveTurnIfDue(call: Waiting): void {
  const between = waitingCalls.flatMap(({ batches }) => batches).filter(({ batch }) => batch.order < call.last);
  if (countOfMade() + between.length < call.last - 1) {
    if (waitingCalls.every(({ pollsLeft }) => pollsLeft > 0)) return;
    // Waiting again for the batches that did not come would only slow each call down.
    countAsMade(Math.max(0, call.first - 1 - countOfMade()));
    for (const { root } of call.batches) statesWithGaps.add(root);
  }
  call.hasTurn = true;
  for (const other of waitingCalls) other.pollsLeft = MAX_POLLS;
}

function release(call: Waiting, fits: boolean): void {
  waitingCalls.splice(waitingCalls.indexOf(call), 1);
  call.answer(fits);
}

/** A call may have seemed to fit only after the changes of one that does not, so this tries again. */
function fittingTogether(calls: Waiting[]): Waiting[] {
  let left = [...calls];
  try {
    for (let misfits = misfitsAmong(left); misfits.size > 0; misfits = misfitsAmong(left)) {
      left = left.filter((call) => !misfits.has(call));
    }
  } catch {
    // Changes that cannot be read cannot be restored either.
    return [];
  }
  return left;
}

function misfitsAmong(calls: Waiting[]): Set<Waiting> {
  const trial: Trial = new Map();
  const queue: (Placed & { call?: Waiting })[] = [];
  for (const call of calls) for (const placed of call.batches) queue.push({ ...placed, call });
  // The ledger would put these batches before those that came ahead of their turn.
  for (const root of new Set(queue.map(({ root }) => root))) {
    for (const { batch, application } of restoredAfter(root, calls[0]?.first ?? 0).reverse()) {
      application.undo(trial);
      queue.push({ root, batch });
    }
  }
  const misfits = new Set<Waiting>();
  const counts = new Map<object, number>();
  for (const { root, batch, call } of queue.sort((a, b) => a.batch.order - b.batch.order)) {
    if (call && misfits.has(call)) continue;
    const application = new Application(batch.state, root, batch.changes, trial);
    if (!call) continue;
    // Before its turn a batch may fit by chance, as an append does if the list began one item longer.
    const count = counts.get(root) ?? timesChanged(root);
    const isEarly = count < (batch.earlier ?? 0) && !call.hasTurn && !statesWithGaps.has(root);
    if (isEarly || application.problems.length > 0) {
      application.undo(trial);
      misfits.add(call);
    } else {
      counts.set(root, count + 1);
    }
  }
  return misfits;
}
