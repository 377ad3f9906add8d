// Has a tool change many kinds of state, and describes the state afterwards. Needs no model.

import { appendFileSync, writeFileSync } from "node:fs";
import { Agent } from "node:http";
import { inspect } from "node:util";

import * as retake from "retake-sdk";

class Line {
  constructor(item) {
    this.item = item;
    this.tags = new Set();
  }
}

class Unseen {}

class Purse {
  #coins = 1;
  count() {
    return this.#coins;
  }
}

const desk = () => ({
  count: Number(process.env.COUNT ?? 0),
  names: (process.env.NAMES ?? "a b c").split(" "),
  stale: "to be deleted",
  lines: [new Line("tea"), new Line("figs"), new Line("jam")],
  table: new Map([["a", { b: [1, 2, 3] }], ["gone", 1], [7, "seven"]]),
  seen: new Set([1, 2]),
  due: new Date(0),
});

function changeData(desk) {
  desk.count += 1;
  desk.names.splice(desk.names.indexOf("b"), 1);
  delete desk.stale;
  desk.lines[2].tags.add("sweet");
  desk.current = desk.lines[2];
  desk.lines.reverse().pop();
  desk.lines.push(new Line("oats"));
  desk.table.get("a").b[1] = 2n ** 80n;
  desk.table.delete("gone");
  const moved = desk.table.get("a");
  desk.table.delete("a");
  desk.table.set("a", moved);
  desk.seen.delete(2);
  desk.seen.add(NaN);
  desk.due.setUTCFullYear(2031);
  desk.account = desk.twin = JSON.parse('{"__proto__": {"admin": true}}');
  desk.account.history = [desk.account, undefined, new Map([[1, new Date(5)]]), Buffer.from("a")];
}

function describeData(desk) {
  const { current, lines, account, twin } = desk;
  const shared = [current === lines[0], account === twin, account.history[0] === account];
  return { state: inspect(desk, { depth: 9 }), shared };
}

const services = () => ({
  client: Object.assign(new Agent(), { label: "hunter2-label" }),
  apiKey: "hunter2-key",
  pixels: new Uint8Array(4),
  purse: new Purse(),
  calls: 0,
});

function useServices(services) {
  services.client.setMaxListeners(20);
  services.calls += 1;
  services.active = { client: services.client, passwordChecked: true };
}

function changeSecrets(services) {
  services.calls += 1;
  services.accessToken = "hunter2-token";
  services.greeting = `Bearer ${services.apiKey}`;
  services.login = { user: "ann", password: "hunter2-password" };
  services.address = "postgres://ann:hunter2-url@localhost/shop";
  services.other = Object.assign(new Agent(), { label: "hunter2-other" });
}

function changeForeign(services) {
  services.calls += 1;
  services.pixels[0] = 1;
  services.report = new Unseen();
  services.purse = new Purse();
  services.jobs = () => {};
}

const [make, body, describe] = {
  data: [desk, changeData, describeData],
  services: [
    services,
    useServices,
    ({ calls, active, client }) => [calls, active.client === client, active.passwordChecked],
  ],
  secrets: [services, changeSecrets, ({ calls }) => calls],
  foreign: [services, changeForeign, ({ calls }) => calls],
}[process.argv[2]];

const change = retake.tool("change", (_, state) => {
  appendFileSync("ran.txt", "change\n");
  body(state);
});

const state = make();
await change({}, state);
writeFileSync("out.json", JSON.stringify({ held: describe(state) }));
