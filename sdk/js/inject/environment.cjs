// Hides the variables that Retake sets only for other programs, and passes them on to children.
"use strict";

const children = require("node:child_process");
const { existsSync } = require("node:fs");
const path = require("node:path");

const PROXIES = ["HTTP_PROXY", "HTTPS_PROXY"];
const BUNDLES = [
  "SSL_CERT_FILE",
  "REQUESTS_CA_BUNDLE",
  "CURL_CA_BUNDLE",
  "GIT_SSL_CAINFO",
  "AWS_CA_BUNDLE",
  "NODE_EXTRA_CA_CERTS",
];

/** @typedef {NodeJS.ProcessEnv} Env */

const given = { ...process.env };
const proxy = given.RETAKE_PROXY ?? "";
// A parent may have given one of these a value of its own, which must stay.
const implied = (given.RETAKE_IMPLIED ?? "")
  .split(",")
  .filter((name) => given[name]?.includes(`//${new URL(proxy).host}/`));

function install() {
  for (const name of implied) delete process.env[name];
  // A client that saw a proxy would set aside its own agent, and some would never start TLS.
  for (const name of PROXIES.flatMap(spellings)) {
    if (given[name] === proxy) delete process.env[name];
  }
  // gRPC makes its own sockets, and no other client reads this variable.
  process.env.grpc_proxy ??= proxy;

  // Every asynchronous way to start a child ends here.
  const prototype = /** @type {any} */ (children.ChildProcess.prototype);
  const { spawn } = prototype;
  prototype.spawn = function (/** @type {{ file: string, envPairs?: string[] }} */ options) {
    if (!options?.envPairs) return spawn.call(this, options);
    const chosen = Object.fromEntries(options.envPairs.map((pair) => pair.split(/=(.*)/s, 2)));
    const envPairs = Object.entries(forChild(chosen, options.file)).map((pair) => pair.join("="));
    return spawn.call(this, { ...options, envPairs });
  };

  // A launcher such as Codex's replaces itself with its program, from Node.js 22.15 on.
  const self = /** @type {any} */ (process);
  const { execve } = self;
  if (typeof execve === "function") {
    self.execve = (/** @type {string} */ file, /** @type {string[]} */ args, env = process.env) =>
      execve.call(process, file, args, forChild(env, file));
  }

  for (const name of /** @type {const} */ (["spawnSync", "execSync", "execFileSync"])) {
    /** @type {(...args: any[]) => any} */
    const original = children[name];
    children[name] = (/** @type {any} */ command, /** @type {any[]} */ ...rest) => {
      // The list of arguments may be left out, and `execSync` has none.
      const at = name !== "execSync" && (rest[0] == null || Array.isArray(rest[0])) ? 1 : 0;
      const options = rest[at] ?? {};
      if (typeof options === "object") {
        rest[at] = { ...options, env: forChild(options.env || process.env, String(command)) };
      }
      return original(command, ...rest);
    };
  }
}

/** @param {string} name */
function spellings(name) {
  return [name, name.toLowerCase()];
}

/**
 * The environment that the program chose for a child, with what Retake needs in it.
 * @param {Env} chosen
 * @param {string} program
 */
function forChild(chosen, program) {
  // Claude Code sends other requests when it sees a base URL, and the proxy records it without.
  const isClaude = path.parse(program).name === "claude";
  const needed = implied.filter((name) => !(isClaude && name.startsWith("ANTHROPIC_")));
  /** @type {Env} */
  const env = {};
  // Node.js passes on inherited properties too.
  for (const name in chosen) env[name] = chosen[name];
  for (const [name, value] of Object.entries(given)) {
    const isOurs = name.startsWith("RETAKE_") && !name.includes("PASSPHRASE");
    if (isOurs || BUNDLES.includes(name) || needed.includes(name)) env[name] ??= value;
  }
  for (const names of PROXIES.map(spellings)) {
    if (names.some((name) => (env[name] ?? proxy) !== proxy)) continue;
    for (const name of names) env[name] = proxy;
  }
  const sdk = given.PYTHONPATH?.split(path.delimiter).find((entry) =>
    existsSync(path.join(entry, "retake", "_imports.py")),
  );
  if (sdk && !env.PYTHONPATH?.split(path.delimiter).includes(sdk)) {
    env.PYTHONPATH = [sdk, env.PYTHONPATH].filter(Boolean).join(path.delimiter);
  }
  const register = path.join(__dirname, "register.cjs");
  if (!env.NODE_OPTIONS?.includes(register)) {
    env.NODE_OPTIONS = `--require ${JSON.stringify(register)} ${env.NODE_OPTIONS ?? ""}`.trim();
  }
  return env;
}

module.exports = { install };
