// Has tools change state that they are not handed, and prints which ran and what came of it.

import { EventEmitter } from "node:events";
import process from "node:process";
import { promisify } from "node:util";

import * as retake from "retake-sdk";

import * as pantry from "./pantry.mjs";

/** Each case is a tool's body, and a function that describes the state. */
function repeatable() {
  const cart = [];
  const shop = { cart, total: 0 };
  const closed = [];
  const handlers = { close: (item) => closed.push(item) };
  const heard = [];
  const bus = new EventEmitter().on("item:sold", (item) => heard.push(item));
  const wrapped = [];
  const [audit, flags] = [[], []];
  class Ticket {
    static all = [];
    #notes = [];
    isOpen = true;
    close() {
      this.isOpen = false;
    }
    act(verb) {
      this[verb]();
    }
    flag() {
      flags.push("tea");
    }
    note(text) {
      this.#notes.push(text);
      this.#log(text);
    }
    #log(text) {
      audit.push(text);
    }
    get notes() {
      return this.#notes;
    }
  }
  const tickets = [new Ticket()];
  const makeList = () => {
    const items = [];
    return { put: (item) => items.push(item), items: () => items };
  };
  const [left, right] = [makeList(), makeList()];
  const bound = { items: [] };
  function put({ item }) {
    this.items.push(item);
  }
  globalThis.visits = [];
  const [raw, trapped, stored] = [[], [], []];
  const proxy = new Proxy(raw, { set: (...given) => trapped.push(given[1]) && Reflect.set(...given) });
  class Shelf extends Map {
    set(key, value) {
      stored.push(key);
      return super.set(key, value);
    }
  }
  const shelf = new Shelf();
  return {
    closure: [({ item }) => cart.push(item), () => cart],
    alias: [({ item }) => (shop.total = cart.push(item)), () => shop],
    module: [({ item }) => pantry.stock(item), pantry.stocked],
    table: [({ item }) => handlers["cl" + "ose"](item), () => closed],
    listener: [({ item }) => bus.emit("item:sold", item), () => heard],
    wrapper: [promisify(({ item }, done) => done(null, wrapped.push(item))), () => wrapped],
    method: [() => tickets[0].close(), () => tickets],
    computed: [() => tickets[0].act("fl" + "ag"), () => flags],
    inPrivate: [({ item }) => tickets[0].note(item), () => [tickets[0].notes, audit]],
    static: [({ item }) => Ticket.all.push(item), () => Ticket.all],
    sameName: [({ item }) => left.put(item) + right.put(`${item}!`), () => [left.items(), right.items()]],
    bound: [put.bind(bound), () => bound],
    global: [({ item }) => globalThis.visits.push(item), () => globalThis.visits],
    proxy: [({ item }) => proxy.push(item) + raw.length, () => [raw, trapped]],
    override: [({ item }) => shelf.set(item, 1).size, () => [[...shelf], stored]],
  };
}

function unrepeatable() {
  let count = 0;
  class Purse {
    #coins = 0;
    add() {
      this.#coins++;
    }
    count() {
      return this.#coins;
    }
  }
  const purse = new Purse();
  class Till {
    sales = [];
    sell = ({ item }) => this.sales.push(item);
  }
  const till = new Till();
  const weights = new WeakMap();
  class Cache extends Map {
    hits = 0;
  }
  const cache = new Cache();
  const [products, chosen] = [[{ name: "tea" }], []];
  return {
    assigned: [() => count++, () => count],
    private: [() => purse.add(), () => purse.count()],
    arrow: [till.sell, () => till.sales],
    weak: [() => weights.set(purse, 3) && null, () => weights.get(purse)],
    besideEntries: [() => cache.hits++, () => cache.hits],
    identity: [() => chosen.push(products[0]), () => chosen[0] === products[0]],
    loaded: [async ({ item }) => (await import("./pantry.mjs")).stock(item), pantry.stocked],
    environment: [({ item }) => (process.env.ITEM = item), () => process.env.ITEM],
  };
}

async function libraries() {
  const { default: OpenAI } = await import("openai");
  const { z } = await import("zod");
  const client = new OpenAI();
  const schema = z.object({ item: z.string() });
  const found = [];
  class Finder {
    client = client;
    find = async () => (await this.client.models.list().catch(() => null)) && null;
  }
  async function search(input) {
    await client.models.list().catch(() => null);
    await fetch(`${client.baseURL}/models`);
    process.stderr.write("");
    found.push(schema.parse(input).item);
  }
  return { search: [search, () => found], arrow: [new Finder().find, () => null] };
}

function credentials() {
  const apiKey = "hunter2-key";
  const [headers, auth, copies] = [{}, {}, []];
  let token;
  const login = () => {
    token = "hunter2-token";
    auth.value = "hunter2-auth";
    headers.greeting = `Bearer ${apiKey}`;
    copies.push(token);
  };
  return { login: [login, () => [headers.greeting?.length, auth.value?.length, copies.length]] };
}

/** The program changes a list while a tool that names it waits. */
function meanwhile() {
  const log = [];
  let start;
  const logged = new Promise((resolve) => (start = resolve)).then(() => log.push("program"));
  async function wait() {
    start();
    await logged;
    log.push("tool");
  }
  async function describe() {
    start();
    await logged;
    return log;
  }
  return { wait: [wait, describe] };
}

const cases = await { repeatable, unrepeatable, libraries, credentials, meanwhile }[process.argv[2]]();
for (const [name, [body]] of Object.entries(cases)) {
  const tool = retake.tool(name, (input) => {
    console.log(`ran ${name}`);
    return body(input);
  });
  await tool({ item: "tea" });
}
for (const [name, [, describe]] of Object.entries(cases)) {
  console.log(`${name} ${JSON.stringify(await describe())}`);
}
