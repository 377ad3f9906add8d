// Tells Retake before the program's own code first changes a file outside its folder. What a
// library keeps there, such as a cache or a saved sign-in, is left as it is.
"use strict";

const fs = require("node:fs");
const { syncBuiltinESMExports } = require("node:module");
const path = require("node:path");
const { fileURLToPath } = require("node:url");

const { reportAndWait } = require("./hooks.cjs");

// For each function, how many of its first arguments are paths that it changes.
const CHANGES = { appendFile: 1, writeFile: 1, open: 1, truncate: 1, unlink: 1, rm: 1, rename: 2 };
// Retake follows no more than this many.
const MOST = 200;

/** @type {Set<string>} */
const told = new Set();

function isAskedByProgram() {
  const frames = (new Error().stack ?? "").split("\n").slice(1);
  const caller = frames.find((line) => !line.includes(__filename) && !/[( ]node:/.test(line));
  return caller !== undefined && !caller.includes("/node_modules/");
}

/**
 * @param {unknown} name
 * @param {string} ownFolder
 */
function tell(name, ownFolder) {
  const given = name instanceof URL ? fileURLToPath(name) : name;
  if (typeof given !== "string" || told.size >= MOST) return;
  const file = path.resolve(given);
  const isKnown = told.has(file) || [ownFolder, "/dev/", "/proc/"].some((it) => file.startsWith(it));
  if (isKnown || !isAskedByProgram()) return;
  told.add(file);
  reportAndWait("write", { path: file });
}

/** @param {unknown} flags */
function opensForWriting(flags) {
  const writing = fs.constants.O_WRONLY | fs.constants.O_RDWR;
  return typeof flags === "number" ? (flags & writing) !== 0 : /^(r.*\+|[wa])/.test(String(flags));
}

/**
 * @param {object} owner
 * @param {string} name
 * @param {number} paths
 * @param {string} ownFolder
 */
function wrap(owner, name, paths, ownFolder) {
  /** @type {ProxyHandler<Function>} */
  const handler = {
    apply(original, self, values) {
      if (!name.startsWith("open") || (typeof values[1] !== "function" && opensForWriting(values[1]))) {
        for (const value of values.slice(0, paths)) tell(value, ownFolder);
      }
      return Reflect.apply(original, self, values);
    },
  };
  Reflect.set(owner, name, new Proxy(Reflect.get(owner, name), handler));
}

function install() {
  const ownFolder = path.join(process.cwd(), "/");
  for (const [name, paths] of Object.entries(CHANGES)) {
    wrap(fs, name, paths, ownFolder);
    wrap(fs, `${name}Sync`, paths, ownFolder);
    wrap(fs.promises, name, paths, ownFolder);
  }
  wrap(fs, "createWriteStream", 1, ownFolder);
  syncBuiltinESMExports();
}

module.exports = { install };
