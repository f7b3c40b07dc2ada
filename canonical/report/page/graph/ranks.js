// The first half of a layered layout: puts the members of one group in rows, and orders each row.
//
// A wire carries one box's result through the group, from a `tail` member to `heads`. It takes one
// lane in each row that it passes, however many members read it. A cell is a member or a lane.

// A wire's tail if it comes from outside the group, and its head if it goes there.
const ENTRY = Symbol("entry");
const EXIT = Symbol("exit");
const ORDERING_ROUNDS = 3;

/** The row of each member, from 1. Members sit just above their first reader. */
function rankMembers(members, wires) {
  const readers = new Map(members.map((member) => [member, []]));
  for (const { tail, heads } of wires) {
    if (tail !== ENTRY) readers.get(tail).push(...[...heads].filter((head) => head !== EXIT));
  }
  const ranks = new Map(members.map((member) => [member, 1]));
  for (const member of members) {
    for (const reader of readers.get(member)) {
      ranks.set(reader, Math.max(ranks.get(reader), ranks.get(member) + 1));
    }
  }
  for (const member of members.toReversed()) {
    const below = readers.get(member).map((reader) => ranks.get(reader));
    if (below.length) ranks.set(member, smallest(below) - 1);
  }
  return ranks;
}

/**
 * The rows of cells, and each member's cell. The first and last rows hold only the lanes that enter
 * and leave. `shapeOf` gives a member's size, and where wires enter and leave it if it is open.
 */
function buildRows(members, wires, shapeOf) {
  const ranks = rankMembers(members, wires);
  const exitRank = largest([...ranks.values()], 0) + 1;
  const rows = Array.from({ length: exitRank + 1 }, () => []);
  const addCell = (rank, { width, height }, isLane) => {
    const cell = { rank, width, height, isLane, above: [], below: [] };
    rows[rank].push(cell);
    return cell;
  };
  const join = (upper, lower) => {
    upper.cell.below.push({ cell: lower.cell, own: upper.offset, other: lower.offset });
    lower.cell.above.push({ cell: upper.cell, own: lower.offset, other: upper.offset });
  };
  const cells = new Map(
    members.map((member) => [member, addCell(ranks.get(member), shapeOf(member), false)]),
  );

  for (const wire of wires) {
    const port = (member, side) => ({
      cell: cells.get(member),
      offset: shapeOf(member)[side]?.get(wire.source) ?? 0,
    });
    const lane = (rank) => ({ cell: addCell(rank, { width: 0, height: 0 }, true), offset: 0 });
    const readers = [...wire.heads].filter((head) => head !== EXIT);
    const lastRank = wire.heads.has(EXIT)
      ? exitRank
      : largest(readers.map((head) => ranks.get(head))) - 1;
    wire.trunk = [wire.tail === ENTRY ? lane(0) : port(wire.tail, "exits")];
    const firstRank = wire.trunk[0].cell.rank;
    for (let rank = firstRank + 1; rank <= lastRank; rank++) {
      wire.trunk.push(lane(rank));
      join(...wire.trunk.slice(-2));
    }
    wire.ports = new Map(readers.map((head) => [head, port(head, "entries")]));
    for (const end of wire.ports.values()) join(wire.trunk[end.cell.rank - 1 - firstRank], end);
  }
  return { rows, cells };
}

/** Sorts each row by where its cells' neighbours are, which undoes most crossings. */
function orderRows(rows) {
  const number = (row) => row.forEach((cell, place) => (cell.order = (place + 0.5) / row.length));
  const sort = (row, side) => {
    // A wire's port shifts its place by less than a whole cell.
    const place = ({ cell, other }) =>
      cell.order + other / (cell.width + 1) / rows[cell.rank].length;
    const keys = new Map(
      row.map((cell) => [cell, cell[side].length ? mean(cell[side].map(place)) : cell.order]),
    );
    number(row.sort((a, b) => keys.get(a) - keys.get(b)));
  };
  rows.forEach(number);
  for (let round = 0; round < ORDERING_ROUNDS; round++) {
    for (const row of rows.toReversed()) sort(row, "below");
    for (const row of rows) sort(row, "above");
  }
}
