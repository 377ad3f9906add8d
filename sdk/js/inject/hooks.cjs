// The hook API, for what the injected code reports without the SDK.
"use strict";

const { Agent, request } = require("node:http");
const { json } = require("node:stream/consumers");

const RETAKE_URL = (process.env.RETAKE_URL ?? "").replace(/\/+$/, "");

// Unlike the global agent, this has no time limit and never uses an HTTP proxy.
const agent = new Agent();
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

/**
 * Like `report`, and the program does nothing until Retake has answered. Node cannot wait for a
 * request, but it can for a process.
 * @param {string} hook
 * @param {object} fields
 */
function reportAndWait(hook, fields) {
  const script = `require(${JSON.stringify(__filename)}).report(...JSON.parse(process.argv[1]))`;
  const words = ["-e", script, JSON.stringify([hook, fields])];
  require("node:child_process").spawnSync(process.execPath, words, {
    env: { RETAKE_URL },
    stdio: ["ignore", "ignore", "inherit"],
  });
}

module.exports = { report, reportAndWait };
