// Draws a layout as SVG: frames, then edges, then boxes and the frames' titles.

const BOX_HEIGHT = 40;
const BAND_HEIGHT = 21;
const MAX_LABEL_LENGTH = 38;

// An operator's colour, by its name in either dialect.
const FAMILIES = Object.entries({
  layer: /Conv(?!ert)|MatMul|Einsum|LSTM|GRU|RNN/,
  activation: /Relu|^Elu|Selu|Gelu|Sigmoid|Tanh|Soft|Swish|Mish|Clamp/,
  pool: /Pool|^Reduce|^(Mean|Sum|Max|Min|Prod)$|Resize/,
  norm: /Norm|^LRN/,
  quantization: /[Qq]uant/,
  control: /(If|While|Case)$/,
  shape: /[Ss]hape|SizeOf|[Ss]queeze|ExpandDims|Transpose|Space|Broadcast|Tile|Fill|Reverse|Pad/,
  indexing: /Concat|Split|Slice|[Pp]ack|Gather|Scatter|TensorList|TensorArray/,
});

const familyOf = (node) => FAMILIES.find(([, pattern]) => pattern.test(node.op))?.[0] ?? "plain";

const ruler = document.createElement("canvas").getContext("2d");
const measured = new Map();

/** The fonts are those of graph.css. */
function textWidth(text, isBold) {
  return entryOf(measured, `${isBold} ${text}`, () => {
    ruler.font = `${isBold ? "600 12px" : "11px"} system-ui, sans-serif`;
    return Math.ceil(ruler.measureText(text).width);
  });
}

/** Cuts from the middle, since names differ at their ends. */
function clipped(text) {
  const half = MAX_LABEL_LENGTH / 2;
  return text.length > MAX_LABEL_LENGTH ? `${text.slice(0, half)}…${text.slice(1 - half)}` : text;
}

function captionOf(item) {
  if (isGroup(item))
    return [`${item.isOpen ? "−" : "+"} ${clipped(item.label)}`, counted(item.size, "operator")];
  return [
    clipped(["input", "output"].includes(item.kind) ? item.name : item.op),
    clipped(item.outputs[item.firstRead ?? 0]),
  ];
}

function boxSize(item) {
  const [title, note] = captionOf(item);
  return {
    width: Math.max(textWidth(title, true), textWidth(note, false)) + 20,
    height: BOX_HEIGHT,
  };
}

const titleWidth = (group) => textWidth(captionOf(group)[0], true) + 24;

function pathOf(stops) {
  let path = `M${stops[0].x},${stops[0].top}`;
  let last = stops[0];
  for (const stop of stops.slice(1)) {
    if (Math.abs(stop.x - last.x) > 0.01) {
      const middle = (last.bottom + stop.top) / 2;
      path += `V${last.bottom}C${last.x},${middle} ${stop.x},${middle - 3} ${stop.x},${stop.top - 3}`;
    }
    last = stop;
  }
  return `${path}V${last.top}m-3.5,-5.5l3.5,5.5l3.5,-5.5`;
}

const drawEdges = (edges) =>
  edges.map((edge) => svg("path", { class: "edge", d: pathOf(edge.stops) }));

function drawBox(item, { width, height }) {
  const [title, note] = captionOf(item);
  const band =
    item.kind === "operator"
      ? [svg("path", { class: "band", d: bandPath(width, BAND_HEIGHT, 5) })]
      : [];
  return [
    svg("rect", { class: "body", width, height }),
    ...band,
    svg("text", { class: "title", x: width / 2, y: band.length ? 15 : 17 }, title),
    svg("text", { class: "note", x: width / 2, y: band.length ? 34 : 32 }, note),
    svg("rect", { class: "ring", x: -3, y: -3, width: width + 6, height: height + 6 }),
  ];
}

function drawTitle(group, { width, height }) {
  return [
    svg("path", { class: "band", d: bandPath(width, TITLE_HEIGHT, 8) }),
    svg("text", { class: "title", x: 12, y: 18 }, captionOf(group)[0]),
    svg("rect", { class: "ring", x: -3, y: -3, width: width + 6, height: height + 6 }),
  ];
}

/** The top of a rounded rectangle. */
const bandPath = (width, height, r) =>
  `M0,${height}V${r}q0,-${r} ${r},-${r}H${width - r}q${r},0 ${r},${r}V${height}z`;

function classesOf(item) {
  if (isGroup(item)) return `${item.isOpen ? "frame-title" : "box group"} ${item.kind}`;
  if (item.kind !== "operator") return `box terminal ${item.kind}`;
  return `box operator ${familyOf(item)}${(item.fate ?? "kept") === "kept" ? "" : " removed"}`;
}

class Drawing {
  constructor(layout, prefix) {
    this.elements = new Map();
    this.items = new Map();
    this.titles = [];
    const frames = [];
    for (const [item, rect] of layout.rects) {
      const name = item.name ?? item.label;
      const attributes = {
        id: `${prefix}-${this.items.size}`,
        class: classesOf(item),
        transform: `translate(${rect.x},${rect.y})`,
        role: "button",
      };
      if (isGroup(item)) attributes["aria-expanded"] = item.isOpen;
      const element = svg(
        "g",
        attributes,
        svg("title", {}, name),
        (item.isOpen ? drawTitle : drawBox)(item, rect),
      );
      if (item.isOpen) {
        frames.push(svg("rect", { class: `frame ${item.kind}`, ...rect }));
        this.titles.push({
          text: element.querySelector("text"),
          left: rect.x,
          slack: rect.width - titleWidth(item),
          shift: 0,
        });
      }
      this.elements.set(item, element);
      this.items.set(element, item);
    }
    this.selectedEdges = svg("g", { class: "selected" });
    this.root = svg("g", {}, frames, drawEdges(layout.edges), this.selectedEdges, [
      ...this.elements.values(),
    ]);
  }

  /** Slides each frame's title along its band, to keep it right of `left`. */
  keepTitlesInView(left) {
    for (const title of this.titles) {
      const shift = clamp(left - title.left, 0, title.slack);
      if (shift !== title.shift) title.text.setAttribute("dx", shift);
      title.shift = shift;
    }
  }

  itemAt(target) {
    return this.items.get(target.closest(".box, .frame-title"));
  }

  /** Gives the class to these items, and takes it from all others. */
  mark(name, items) {
    for (const element of this.root.querySelectorAll(`[role].${name}`))
      element.classList.remove(name);
    for (const item of items) this.elements.get(item).classList.add(name);
  }
}
