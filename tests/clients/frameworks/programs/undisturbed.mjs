// Prints each trap, getter and override that runs, so that a test can tell if the SDK set one off.

import * as retake from "retake-sdk";

const say = (what) => console.log(`called ${what}`);

function spyOn(name, target) {
  const handler = {};
  for (const trap of Object.getOwnPropertyNames(Reflect)) {
    handler[trap] = (...given) => (say(`${name}.${trap}`), Reflect[trap](...given));
  }
  return new Proxy(target, handler);
}

class Loud extends Map {
  [Symbol.iterator]() {
    say("iterator");
    return super[Symbol.iterator]();
  }
  keys() {
    say("keys");
    return super.keys();
  }
}

const helper = spyOn("function", () => {});
const state = {
  count: 0,
  list: spyOn("list", []),
  heir: Object.create(spyOn("prototype", {})),
  table: new Loud(),
  get total() {
    return say("getter");
  },
};
const count = retake.tool("count", ({ isHelped }) => (isHelped ? helper() : ++state.count));
console.log(await count({}, spyOn("argument", {})));
