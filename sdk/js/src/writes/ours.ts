/**
 * The SDK's own functions and state. In a bundle they share the program's file and its scope, so
 * neither tells them apart, and a tool that reached them would be watched watching itself.
 */

const ourValues = new WeakSet<object>();

export function ours<Value extends object>(value: Value): Value {
  ourValues.add(value);
  return value;
}

export function isOurs(value: unknown): boolean {
  return value === ourValues || ourValues.has(value as object);
}
