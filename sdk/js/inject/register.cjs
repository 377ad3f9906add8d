// Records a program's HTTP, in both directions. Retake names this file in NODE_OPTIONS.
"use strict";

const INSTALLED = Symbol.for("retake.injected");
const { RETAKE_URL, RETAKE_PROXY } = process.env;

if (RETAKE_URL && !(INSTALLED in globalThis)) {
  Object.defineProperty(globalThis, INSTALLED, { value: true });
  try {
    require("./labels.cjs").install();
    require("./clients.cjs").install();
    require("./inbound.cjs").install();
    // A program that `retake record --listen` serves has base URLs, and no proxy.
    if (RETAKE_PROXY) {
      require("./environment.cjs").install();
      require("./outside.cjs").install();
    }
  } catch (error) {
    process.stderr.write(`retake: the Node.js hooks did not load: ${error}\n`);
  }
}
