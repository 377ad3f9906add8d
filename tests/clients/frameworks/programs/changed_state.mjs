// Tools whose state in a rerun is not the recorded one, as the environment says. Needs no model.

import { setTimeout as sleep } from "node:timers/promises";

import * as retake from "retake-sdk";

const { TOTAL = "0", NAMES = "a b", LOG = "", CART = "", ITEMS } = process.env;
const desk = { total: Number(TOTAL), names: NAMES.split(" "), log: [...LOG] };
const cart = [...CART];

const tool = (name, body) =>
  retake.tool(name, (input) => {
    console.log(`${name} ran`);
    return body(input);
  });

async function values() {
  await tool("add_five", () => (desk.total += 5))();
  await tool("remove_a", () => desk.names.splice(desk.names.indexOf("a"), 1))();
  await tool("extend_log", () => (desk.log = [...desk.log, "z"]))();
  return desk;
}

/** The recording has the calls one by one. A rerun starts them in the order of `ITEMS`. */
async function reordered() {
  const put = tool("put", ({ item }) => cart.push(item));
  const calls = [];
  for (const item of (ITEMS ?? "tea figs jam").split(" ")) {
    calls.push(put({ item }));
    await (ITEMS ? sleep(30) : calls.at(-1));
  }
  await Promise.all(calls);
  return cart;
}

/** One call changes the cart both before the other does and after, so neither fits alone. */
async function interleaved() {
  const [opened, filled] = [latch(), latch()];
  const wrap = tool("wrap", async () => {
    cart.push("(");
    opened.resolve();
    await filled.promise;
    cart.push(")");
  });
  const fill = tool("fill", async () => {
    await opened.promise;
    cart.push("tea");
  });
  await Promise.all([wrap(), fill().then(filled.resolve)]);
  return cart;
}

function latch() {
  let resolve;
  const promise = new Promise((given) => (resolve = given));
  return { promise, resolve };
}

console.log(JSON.stringify(await { values, reordered, interleaved }[process.argv[2]]()));
