/**
 * Values as readable JSON, with a separate "shape" that says how to restore them. The data stays
 * free of tags so that people can edit it, and an edit takes the shape of what it replaces.
 */

import { warn, whole } from "./client.js";

/** Plain JSON has none. Members share `each`, or have their own in `members`. */
export interface Shape {
  kind: string;
  class?: string;
  each?: Shape;
  members?: Record<string, Shape>;
}

export interface Encoded {
  data: unknown;
  shape?: Shape;
  /** The class of a part that cannot be restored. */
  lost?: string;
}

// Twice this, for the shape, stays within what JSON parsers accept.
export const MAX_DEPTH = 48;

const SCALARS: Record<string, (data: string) => unknown> = {
  bigint: BigInt,
  Buffer: (data) => Buffer.from(data, "base64"),
  Date: (data) => new Date(data),
  number: Number,
  string: (data) => JSON.parse(data),
  Uint8Array: (data) => new Uint8Array(Buffer.from(data, "base64")),
  undefined: (data) => data ?? undefined,
  URL: (data) => new URL(data),
};

export function encode(value: unknown, outer: readonly unknown[] = []): Encoded {
  const scalar = (kind: string, data: unknown) => ({ data, shape: { kind } });
  switch (typeof value) {
    case "undefined":
      return scalar("undefined", null);
    case "bigint":
      return scalar("bigint", String(value));
    case "number":
      return Number.isFinite(value) ? { data: value } : scalar("number", String(value));
    case "string":
      return whole(value) === value ? { data: value } : scalar("string", JSON.stringify(value));
    case "boolean":
      return { data: value };
  }
  if (value === null) return { data: null };
  if (typeof value !== "object") return opaque(typeof value);
  if (outer.includes(value) || outer.length > MAX_DEPTH) return opaque("circular structure");
  if (value instanceof Date) return scalar("Date", value.toJSON());
  if (value instanceof URL) return scalar("URL", value.href);
  if (value instanceof Uint8Array) {
    return scalar(Buffer.isBuffer(value) ? "Buffer" : "Uint8Array", Buffer.from(value).toString("base64"));
  }
  const inner = [...outer, value];
  if (Array.isArray(value)) return members("Array", [...value], inner);
  if (value instanceof Set) return members("Set", [...value], inner);
  if (value instanceof Map) return members("Map", [...value], inner);
  const prototype: unknown = Object.getPrototypeOf(value);
  if (prototype === Object.prototype || prototype === null) return members("Object", value, inner);
  // A model sees an instance as its JSON, so that much of it is kept.
  const name = value.constructor.name;
  try {
    return opaque(name, JSON.parse(JSON.stringify(value)));
  } catch {
    return opaque(name);
  }
}

function opaque(name: string, data: unknown = `<${name}>`): Encoded {
  return { data, shape: { kind: "opaque", class: name }, lost: name };
}

function members(kind: string, value: object, outer: readonly unknown[]): Encoded {
  const parts = Object.entries(value).map(([key, member]) => ({ key, ...encode(member, outer) }));
  const shapes = parts.flatMap(({ key, shape }) => (shape ? [[key, shape] as const] : []));
  const isList = Array.isArray(value);
  const isUniform = isList && new Set(parts.map(({ shape }) => JSON.stringify(shape))).size === 1;
  const inner = isUniform ? { each: shapes[0]?.[1] } : { members: Object.fromEntries(shapes) };
  const isPlain = shapes.length === 0 && (kind === "Array" || kind === "Object");
  return {
    data: isList
      ? parts.map(({ data }) => data)
      : Object.fromEntries(parts.map(({ key, data }) => [key, data])),
    shape: isPlain ? undefined : { kind, ...inner },
    lost: parts.find(({ lost }) => lost)?.lost,
  };
}

/** The value that `encode` was given. A part that does not fit stays data, with a warning. */
export async function restore(
  data: unknown,
  shape: Shape | undefined,
  what: string,
  frozenTool?: string,
): Promise<unknown> {
  const misfits = new Set<string>();
  const value = build(data, shape, misfits);
  for (const kind of misfits) {
    await warn(`${what} cannot be restored as ${kind}: the program gets plain data`, frozenTool);
  }
  return value;
}

/** Like `restore`, but it adds the kind of each part that does not fit to `misfits`. */
export function build(data: unknown, shape: Shape | undefined, misfits: Set<string>): unknown {
  if (!shape || (data === null && shape.kind !== "undefined")) return data;
  const member = (item: unknown, key: string | number) =>
    build(item, shape.each ?? own(shape.members, key), misfits);
  try {
    const scalar = own(SCALARS, shape.kind);
    if (scalar) return scalar(data as string);
    if (Array.isArray(data)) {
      if (shape.kind === "Array") return data.map(member);
      if (shape.kind === "Set") return new Set(data.map(member));
      if (shape.kind === "Map") return new Map(data.map(member) as [unknown, unknown][]);
    } else if (shape.kind === "Object" && isRecord(data)) {
      return Object.fromEntries(Object.entries(data).map(([key, item]) => [key, member(item, key)]));
    }
  } catch {
    // Reported below, like any other misfit.
  }
  misfits.add(shape.class ?? shape.kind);
  return data;
}

function own<T>(record: Record<string, T> | undefined, key: string | number): T | undefined {
  return record && Object.hasOwn(record, key) ? record[key] : undefined;
}

function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && Object.getPrototypeOf(value) === Object.prototype;
}

/** `edited`, as the type of `original`. Members that were not edited stay the same objects. */
export async function revise(original: unknown, edited: unknown, what: string): Promise<unknown> {
  const { data, shape } = encode(original);
  if (JSON.stringify(data) === JSON.stringify(edited)) return original;
  if (!isRecord(original) || !isRecord(edited)) return restore(edited, shape, what);
  const entries = Object.entries(edited).map(async ([key, item]) => {
    return [key, await revise(own(original, key), item, what)] as const;
  });
  return Object.fromEntries(await Promise.all(entries));
}
