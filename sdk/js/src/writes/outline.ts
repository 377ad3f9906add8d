/** Tells whether an object that a tool replaced or removed was the one that the program has now. */

import { createHash } from "node:crypto";

import { type Contents, isCredentialName, isObject } from "./snapshot.js";

// This reaches the fields of the items in a list.
const DEPTH = 2;

/** The plain values in and near the top of `values`, other than those named as credentials. */
export function outlineOf(values: unknown[], contentsOf: (value: object) => Contents | undefined): string[] {
  const outline: string[] = [];
  const add = (value: unknown, depth: number) => {
    if (!isObject(value)) return void outline.push(typeof value, String(value));
    const contents = depth < DEPTH ? contentsOf(value) : undefined;
    outline.push("{");
    for (const [key, member] of [...(contents?.fields ?? []), ...(contents?.entries ?? [])]) {
      add(key, DEPTH);
      if (!isCredentialName(key)) add(member, depth + 1);
    }
    for (const item of contents?.items ?? []) add(item, depth + 1);
    outline.push("}");
  };
  for (const value of values) add(value, 0);
  return outline;
}

export function checksumOf(outline: string[]): string {
  return createHash("sha256").update(JSON.stringify(outline)).digest("hex").slice(0, 12);
}
