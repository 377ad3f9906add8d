// Tells Retake before the program's own code first changes a file outside its folder. What a
// library keeps there, such as a cache or a saved sign-in, is left as it is.
"use strict";

const fs = require("node:fs");
const { syncBuiltinESMExports } = require("node:module");
const path = require("node:path");
const { fileURLToPath } = require("node:url");

const { reportAndWait } = require("./hooks.cjs");

// For each function, the positions of the paths that it changes.
const PATHS = {
  appendFile: [0],
  copyFile: [1],
  cp: [1],
  mkdir: [0],
  mkdtemp: [0],
  open: [0],
  rename: [0, 1],
  rm: [0],
  truncate: [0],
  unlink: [0],
  writeFile: [0],
};
// This is more than Retake follows, so that it learns of the excess.
const MOST = 21_000;
// `mkdtemp` adds this many random characters to its prefix.
const RANDOM_LENGTH = 6;

/** @type {Set<string>} */
const told = new Set();
/** @type {Set<string>} */
const randomPrefixes = new Set();
const passedOver = ["/dev/", "/proc/"];

function isAskedByProgram() {
  const frames = (new Error().stack ?? "").split("\n").filter((line) => /[( ](file:)?\//.test(line));
  const caller = frames.find((line) => !line.includes(__filename));
  return caller !== undefined && !caller.includes("/node_modules/");
}

/**
 * Whether it lies in a folder from `mkdtemp`, whose name no rerun will use.
 * @param {string} file
 */
function hasRandomName(file) {
  for (let folder = file; folder !== path.dirname(folder); folder = path.dirname(folder)) {
    if (randomPrefixes.has(folder.slice(0, -RANDOM_LENGTH))) return true;
  }
  return false;
}

/**
 * The outermost folder that making this one would make, with a slash at its end.
 * @param {string} folder
 * @returns {string | undefined}
 */
function firstMissing(folder) {
  return fs.existsSync(folder) ? undefined : (firstMissing(path.dirname(folder)) ?? `${folder}/`);
}

/**
 * @param {string} act
 * @param {unknown} name
 */
function notice(act, name) {
  const given = name instanceof URL ? fileURLToPath(name) : name;
  if (typeof given !== "string" || told.size >= MOST) return;
  if (act === "mkdtemp") {
    randomPrefixes.add(path.resolve(`${given}X`).slice(0, -1));
    return;
  }
  const whole = path.resolve(given);
  if (passedOver.some((folder) => whole.startsWith(folder)) || hasRandomName(whole)) return;
  const file = act === "mkdir" ? firstMissing(whole) : whole;
  if (!file || told.has(file) || !isAskedByProgram()) return;
  told.add(file);
  reportAndWait("write", { path: file });
}

/** @param {unknown} flags */
function opensForWriting(flags) {
  const writing = fs.constants.O_WRONLY | fs.constants.O_RDWR;
  if (typeof flags === "number") return (flags & writing) !== 0;
  return typeof flags === "string" && /[wa+]/.test(flags);
}

/**
 * @param {object} owner
 * @param {string} name
 * @param {number[]} positions
 */
function wrap(owner, name, positions) {
  const act = name.replace(/Sync$/, "");
  /** @type {ProxyHandler<Function>} */
  const handler = {
    apply(original, self, values) {
      try {
        if (act !== "open" || opensForWriting(values[1])) {
          for (const position of positions) notice(act, values[position]);
        }
      } catch {
        // A bad path is for the call itself to report, and `--permission` may forbid a worker.
      }
      return Reflect.apply(original, self, values);
    },
  };
  Reflect.set(owner, name, new Proxy(Reflect.get(owner, name), handler));
}

/** Retake scans the working folder by itself, unless that is too wide to be a project's. */
function isInProject() {
  try {
    const wide = [process.env.HOME ?? "/", process.env.TMPDIR ?? "/tmp", "/"];
    return !wide.some((folder) => fs.existsSync(folder) && fs.realpathSync(folder) === process.cwd());
  } catch {
    return true; // `--permission` may forbid the look.
  }
}

function install() {
  if (isInProject()) passedOver.push(path.join(process.cwd(), "/"));
  for (const [name, positions] of Object.entries(PATHS)) {
    wrap(fs, name, positions);
    wrap(fs, `${name}Sync`, positions);
    wrap(fs.promises, name, positions);
  }
  wrap(fs, "createWriteStream", [0]);
  syncBuiltinESMExports();
}

module.exports = { install };
