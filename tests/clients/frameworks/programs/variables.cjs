// A cart in a CommonJS module's variable.

const cart = [];

import("retake-sdk").then(async (retake) => {
  const add = retake.tool("add", ({ item }) => {
    console.log("ran add");
    cart.push(item);
  });
  await add({ item: "tea" });
  console.log(`cart ${JSON.stringify(cart)}`);
});
