// Lays out a whole picture. Each open group is arranged on its own, and is one large box to the
// group around it, so opening a group leaves the inside of every other as it was.

const TITLE_HEIGHT = 28;
const FRAME_PADDING = 14;
const ROW_GAP = 22;
const MAX_ROW_GAP = 80;

/** An edge's way out of the groups around its source, across, and into those around its target. */
function legsOf({ from, to }) {
  let [tail, head] = [from, to];
  const [outward, inward] = [[], []];
  while (tail.parent !== head.parent) {
    if (tail.depth >= head.depth) {
      outward.push({ group: tail.parent, tail, head: EXIT });
      tail = tail.parent;
    } else {
      inward.unshift({ group: head.parent, tail: ENTRY, head });
      head = head.parent;
    }
  }
  return [...outward, { group: tail.parent, tail, head }, ...inward];
}

/** The top and bottom of each row. Edges that run far sideways get more room to bend. */
function stackRows(rows, top) {
  let y = top;
  return rows.map((row, rank) => {
    const span = {
      top: y,
      bottom:
        y +
        largest(
          row.map((cell) => cell.height),
          0,
        ),
    };
    const drifts = row.flatMap((cell) =>
      cell.below.map((edge) => Math.abs(edge.cell.x + edge.other - cell.x - edge.own)),
    );
    const isAtBorder = rank === 0 || rank === rows.length - 2;
    y =
      span.bottom +
      Math.min((isAtBorder ? FRAME_PADDING : ROW_GAP) + largest(drifts, 0) / 10, MAX_ROW_GAP);
    return span;
  });
}

/** `rects` has the place of each item that is drawn, and each of `edges` its `stops`. */
class Layout {
  constructor(picture) {
    this.edges = picture.shownEdges();
    this.wires = new Map();
    this.shapes = new Map();
    this.rects = new Map();
    for (const edge of this.edges) {
      edge.legs = legsOf(edge);
      for (const { group, tail, head } of edge.legs) {
        entryOf(this.wiresOf(group), edge.from, () => ({
          source: edge.from,
          tail,
          heads: new Set(),
        })).heads.add(head);
      }
    }
    this.place(picture.root, 0, 0);
    this.bounds = this.rects.get(picture.root);
    this.rects.delete(picture.root);
    for (const edge of this.edges)
      edge.stops = edge.legs.flatMap((leg) => this.stopsOf(edge.from, leg));
  }

  wiresOf(group) {
    return entryOf(this.wires, group, () => new Map());
  }

  shapeOf(item) {
    return entryOf(this.shapes, item, () => (item.isOpen ? this.arrange(item) : boxSize(item)));
  }

  arrange(group) {
    const wires = [...this.wiresOf(group).values()];
    const { rows, cells } = buildRows(group.members, wires, (member) => this.shapeOf(member));
    orderRows(rows);
    const contentWidth = placeColumns(rows);
    const width = Math.max(contentWidth + 2 * FRAME_PADDING, titleWidth(group));
    for (const cell of rows.flat()) cell.x += (width - contentWidth) / 2;
    const spans = stackRows(rows, group.parent ? TITLE_HEIGHT : 0);
    const fromCentre = (wire, end) => [wire.source, wire.trunk.at(end).cell.x - width / 2];
    const entries = new Map(
      wires.filter((wire) => wire.tail === ENTRY).map((wire) => fromCentre(wire, 0)),
    );
    const exits = new Map(
      wires.filter((wire) => wire.heads.has(EXIT)).map((wire) => fromCentre(wire, -1)),
    );
    return { width, height: spans.at(-1).bottom, cells, spans, entries, exits };
  }

  place(item, x, y) {
    const { width, height, cells, spans } = this.shapeOf(item);
    this.rects.set(item, { x, y, width, height });
    for (const [member, cell] of cells ?? [])
      this.place(member, x + cell.x - cell.width / 2, y + spans[cell.rank].top);
  }

  /** The upright stretches of one leg of an edge. Curves join them. */
  stopsOf(source, { group, head }) {
    const origin = this.rects.get(group) ?? this.bounds;
    const { spans } = this.shapeOf(group);
    const { trunk, ports } = this.wiresOf(group).get(source);
    const stop = ({ cell, offset }, top, bottom) => ({
      x: origin.x + cell.x + offset,
      top: origin.y + top,
      bottom: origin.y + bottom,
    });
    const end = ports.get(head);
    const passed = end ? trunk.slice(0, end.cell.rank - trunk[0].cell.rank) : trunk;
    const stops = passed.map((port) =>
      stop(port, spans[port.cell.rank].top + port.cell.height, spans[port.cell.rank].bottom),
    );
    return end ? [...stops, stop(end, spans[end.cell.rank].top, spans[end.cell.rank].top)] : stops;
  }
}
