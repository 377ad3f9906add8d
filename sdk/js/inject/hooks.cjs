// The hook API, for what the injected code reports without the SDK.
"use strict";

const { Agent, request } = require("node:http");
const { json } = require("node:stream/consumers");

const RETAKE_URL = (process.env.RETAKE_URL ?? "").replace(/\/+$/, "");

// Unlike the global agent, this has no time limit and never uses an HTTP proxy.
const agent = new Agent();
const LONGEST_WAIT_MS = 30_000;
let hasWarned = false;

/**
 * The program carries on without an answer, so a failure gives an empty one.
 * @param {string} hook
 * @param {object} fields
 * @returns {Promise<Record<string, unknown>>}
 */
async function report(hook, fields) {
  try {
    /** @type {import("node:http").IncomingMessage} */
    const response = await new Promise((resolve, reject) => {
      const headers = { "content-type": "application/json" };
      request(`${RETAKE_URL}/hook/${hook}`, { method: "POST", headers, agent }, resolve)
        .on("error", reject)
        .end(JSON.stringify(fields));
    });
    const answer = /** @type {Record<string, unknown>} */ (await json(response));
    if (response.statusCode !== 200) throw new Error(JSON.stringify(answer));
    return answer;
  } catch (error) {
    if (!hasWarned) process.stderr.write(`retake: Retake did not answer the ${hook} hook: ${error}\n`);
    hasWarned = true;
    return {};
  }
}

/** @type {import("node:worker_threads").Worker | undefined} */
let reporter;

/**
 * Like `report`, and the program does nothing until Retake has answered. A thread cannot wait for
 * its own request, so another one sends it.
 * @param {string} hook
 * @param {object} fields
 */
function reportAndWait(hook, fields) {
  const script = `require("node:worker_threads").parentPort.on("message", async (asked) => {
    await require(${JSON.stringify(__filename)}).report(asked.hook, asked.fields);
    Atomics.store(asked.done, 0, 1);
    Atomics.notify(asked.done, 0);
  });`;
  const { Worker } = require("node:worker_threads");
  reporter ??= new Worker(script, { eval: true, env: { RETAKE_URL }, execArgv: [] });
  reporter.unref();
  const done = new Int32Array(new SharedArrayBuffer(4));
  reporter.postMessage({ hook, fields, done });
  Atomics.wait(done, 0, 0, LONGEST_WAIT_MS);
}

module.exports = { report, reportAndWait };
