// The second half of a layered layout: gives each cell its x. Cells that an edge joins are lined up
// in columns, so that chains and long edges run straight, and then the columns are packed.

const BOX_GAP = 22;
const LANE_GAP = 14;
const SETTLING_ROUNDS = 4;

/**
 * Long edges are straightened first, then edges between two boxes. Among those the oldest column
 * goes on, so that branches join below the box at which they forked, and then the most upright edge.
 */
function byPrecedence(a, b) {
  const kind = ({ cell, upper }) => (cell.isLane !== upper.isLane ? 2 : cell.isLane ? 0 : 1);
  const start = ({ upper }) => upper.column.cells[0].rank;
  const slant = ({ cell, upper }) => Math.abs(cell.order - upper.order);
  return kind(a) - kind(b) || start(a) - start(b) || slant(a) - slant(b);
}

/** Puts each cell in the column of one cell above it, where that crosses no other column. */
function alignColumns(rows) {
  const columns = [];
  for (const row of rows) {
    const edges = row.flatMap((cell) =>
      cell.above.map(({ cell: upper, own, other }) => ({ cell, upper, own, other })),
    );
    const chosen = [];
    for (const edge of edges.sort(byPrecedence)) {
      const isBeside = (other) =>
        (other.cell.order - edge.cell.order) * (other.upper.order - edge.upper.order) > 0;
      if (!chosen.every(isBeside)) continue;
      chosen.push(edge);
      Object.assign(edge.cell, {
        column: edge.upper.column,
        shift: edge.upper.shift + edge.other - edge.own,
      });
    }
    for (const cell of row) {
      if (!cell.column) {
        columns.push({ x: 0, cells: [], left: [], right: [] });
        Object.assign(cell, { column: columns.at(-1), shift: 0 });
      }
      cell.column.cells.push(cell);
    }
  }
  return columns;
}

/** Notes how far each column must keep from those beside it. */
function separateColumns(rows) {
  for (const row of rows) {
    for (let place = 1; place < row.length; place++) {
      const [left, right] = [row[place - 1], row[place]];
      const gap = left.isLane || right.isLane ? LANE_GAP : BOX_GAP;
      const distance = (left.width + right.width) / 2 + gap + left.shift - right.shift;
      left.column.right.push({ column: right.column, distance });
      right.column.left.push({ column: left.column, distance });
    }
  }
}

/** Packs the columns to the left, and returns them from left to right. */
function packColumns(columns) {
  const awaited = new Map(columns.map((column) => [column, column.left.length]));
  const packed = columns.filter((column) => !column.left.length);
  for (const column of packed) {
    for (const { column: next, distance } of column.right) {
      next.x = Math.max(next.x, column.x + distance);
      awaited.set(next, awaited.get(next) - 1);
      if (!awaited.get(next)) packed.push(next);
    }
  }
  return packed;
}

const centreOf = (cell) => cell.column.x + cell.shift;

/** Moves a column towards the other ends of its edges, as far as its neighbours allow. */
function settle(column) {
  const pulls = column.cells.flatMap((cell) =>
    [...cell.above, ...cell.below]
      .filter((edge) => edge.cell.column !== column)
      .map((edge) => centreOf(edge.cell) + edge.other - edge.own - cell.shift),
  );
  const low = largest(column.left.map((one) => one.column.x + one.distance));
  const high = smallest(column.right.map((one) => one.column.x - one.distance));
  if (pulls.length) column.x = clamp(mean(pulls), low, high);
}

/** Sets the x of each cell's centre, from 0 at the left edge, and returns the width. */
function placeColumns(rows) {
  const columns = alignColumns(rows);
  separateColumns(rows);
  const packed = packColumns(columns);
  for (let round = 0; round < SETTLING_ROUNDS; round++) {
    packed.toReversed().forEach(settle);
    packed.forEach(settle);
  }
  const cells = rows.flat();
  const left = smallest(cells.map((cell) => centreOf(cell) - cell.width / 2));
  for (const cell of cells) cell.x = centreOf(cell) - left;
  return largest(
    cells.map((cell) => cell.x + cell.width / 2),
    0,
  );
}
