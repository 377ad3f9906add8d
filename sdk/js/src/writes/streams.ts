/** Which streams a call may change. A stream passes its data on, so no comparison shows that. */

import { WriteStream } from "node:fs";
import { IncomingMessage } from "node:http";
import { Stream } from "node:stream";

import { isObserver } from "./libraries.js";
import { inherits, lineOf, ownValue } from "./proxies.js";

// Node.js loads its web streams on first use, so their classes are known here by name.
const WEB_STREAM = /^(Readable|Writable|Transform)(Byte)?Stream(Default|BYOB)?(Controller|Reader|Writer)?$/;

export function isStatefulStream(value: object): boolean {
  if (!inherits(value, Stream)) return isWebStream(value);
  return !isStandard(value) && !isLogger(value) && !isSpentRequest(value);
}

export function isWebStream(value: object): boolean {
  return lineOf(value).some((at) => {
    const tag = ownValue(at, Symbol.toStringTag);
    return typeof tag === "string" && WEB_STREAM.test(tag);
  });
}

/** Asking for `process.stdin` would open it. */
function isStandard(stream: object): boolean {
  return ownValue(stream, "fd") === 0 || stream === process.stdout || stream === process.stderr;
}

/** What is appended to a file is kept with the run's files. */
function isLogger(stream: object): boolean {
  const flags = ownValue(stream, "flags");
  if (inherits(stream, WriteStream) && typeof flags === "string" && flags.startsWith("a")) return true;
  return isObserver(stream);
}

/** A tool of a service often reads the fields of a request whose body is gone. */
function isSpentRequest(stream: object): boolean {
  if (!inherits(stream, IncomingMessage) || ownValue(stream, "complete") !== true) return false;
  return (stream as IncomingMessage).readableLength === 0;
}
