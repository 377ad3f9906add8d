// A module whose variables a tool changes only through its functions.

const shelf = [];

export function stock(item) {
  shelf.push(item);
}

export const stocked = () => shelf;
