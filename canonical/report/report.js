"use strict";
// Names from the model reach the page only as text nodes.

const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
const MAX_BOXES_AT_FIRST = 60;
const MAX_LINKS = 40;
const MAX_LABEL_LENGTH = 34;

function html(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

const BRIEFLY = { notation: "compact", maximumSignificantDigits: 4 };
const cell = (value) =>
  html("td", { title: value.toLocaleString("en") }, value.toLocaleString("en", value >= 1e6 ? BRIEFLY : {}));
const row = (values, title = "") => html("tr", {}, html("td", { title }, values[0]), ...values.slice(1).map(cell));
const link = (text, onclick) => html("button", { className: "link", onclick }, text);
const clipped = (text) =>
  text.length > MAX_LABEL_LENGTH ? text.slice(0, MAX_LABEL_LENGTH - 1) + "…" : text;

/** One graph, drawn with some of its scopes open. An item is a node or a scope. */
class Pane {
  constructor(id) {
    this.nodes = data[id].nodes;
    this.root = this.scope({ members: data[id].tree }, null);
    this.zoom = 1;
    this.viewport = html("div", { className: "viewport" });
    const button = (text, title, onclick) => html("button", { title, onclick }, text);
    const tools = html("nav", {},
      button("−", "Zoom out", () => this.scale(this.zoom / 1.4)),
      button("+", "Zoom in", () => this.scale(this.zoom * 1.4)),
      button("Reset", "Close the scopes", () => this.reset()));
    byId(id).append(tools, this.viewport);
    this.reset();
  }

  scope({ label, members }, parent) {
    const scope = { label, parent, open: false };
    scope.members = members.map((member) =>
      typeof member === "number"
        ? Object.assign(this.nodes[member], { parent: scope, pane: this, size: 1 })
        : this.scope(member, scope));
    scope.size = scope.members.reduce((sum, member) => sum + member.size, 0);
    const [first, last] = [scope.members[0], scope.members.at(-1)];
    const layer = (node) => node.name.split("/").slice(-2)[0] || node.op;
    scope.first = label ?? first.first ?? layer(first);
    scope.last = label ?? last.last ?? layer(last);
    return scope;
  }

  /** Opens scopes level by level, for as long as the picture stays small. */
  reset() {
    const close = (item) => item.members && ((item.open = false), item.members.forEach(close));
    close(this.root);
    let level = [this.root];
    let boxes = 1;
    while (level.length) {
      boxes += level.reduce((sum, scope) => sum + scope.members.length - 1, 0);
      if (boxes > MAX_BOXES_AT_FIRST) break;
      level.forEach((scope) => (scope.open = true));
      level = level.flatMap((scope) => scope.members.filter((member) => member.members));
    }
    this.zoom = 1;
    this.draw();
    this.centre(this.nodes[0]);
  }

  /** The item that stands for a node or scope: its outermost closed scope, or itself. */
  shownAs(item) {
    let shown = item;
    for (let scope = item.parent; scope; scope = scope.parent) if (!scope.open) shown = scope;
    return shown;
  }

  draw() {
    const layout = new dagre.graphlib.Graph().setGraph({ ranksep: 22, nodesep: 18, marginx: 16, marginy: 12 });
    const ids = new Map();
    for (const node of this.nodes) {
      const item = this.shownAs(node);
      if (ids.has(item)) continue;
      ids.set(item, String(ids.size));
      const lines = this.caption(item).map(clipped);
      const width = 22 + Math.max(7.6 * lines[0].length, 6.4 * lines[1].length);
      layout.setNode(ids.get(item), { width, height: 38, lines });
    }
    for (const node of this.nodes) {
      for (const source of node.reads) {
        const [from, to] = [this.nodes[source], node].map((end) => ids.get(this.shownAs(end)));
        if (from !== to) layout.setEdge(from, to, {});
      }
    }
    dagre.layout(layout);
    const edges = layout.edges().map((edge) =>
      svg("polyline", { class: "edge", points: layout.edge(edge).points.map((p) => `${p.x},${p.y}`).join(" ") }));
    this.boxes = new Map([...ids].map(([item, id]) => [item, this.box(item, layout.node(id))]));
    this.extent = layout.graph();
    const viewBox = `0 0 ${this.extent.width} ${this.extent.height}`;
    this.canvas = svg("svg", { viewBox }, ...edges, ...this.boxes.values());
    this.viewport.replaceChildren(this.canvas);
    this.scale(this.zoom);
  }

  caption(item) {
    if (!item.members) {
      const terminal = item.inputs === undefined;
      return [terminal ? item.name : item.op, item.outputs[0] ?? ""];
    }
    return item.label === null
      ? [item.first + " …", `${item.size} nodes, to ${item.last}`]
      : [item.label, `${item.size} nodes`];
  }

  box(item, { x, y, width, height, lines }) {
    const kind = item.members ? "scope" : item.inputs ? "" : "terminal";
    const box = svg("g", { class: `box ${kind}`, transform: `translate(${x},${y})`, tabindex: 0, role: "button" },
      svg("title", {}, item.name ?? this.caption(item).join("\n")),
      svg("rect", { x: -width / 2, y: -height / 2, width, height }),
      svg("text", { y: -2 }, lines[0]),
      svg("text", { y: 12 }, lines[1]));
    box.onclick = () => (item.members ? this.toggle(item) : select(item));
    box.onkeydown = (event) => event.key === "Enter" && box.onclick();
    return box;
  }

  toggle(scope) {
    scope.open = !scope.open;
    this.draw();
    let first = scope;
    while (first.members) first = first.members[0];
    this.centre(first);
  }

  scale(zoom) {
    this.zoom = zoom;
    this.canvas.setAttribute("width", this.extent.width * zoom);
    this.canvas.setAttribute("height", this.extent.height * zoom);
  }

  centre(node) {
    this.boxes.get(this.shownAs(node)).scrollIntoView({ block: "center", inline: "center" });
  }

  /** Opens the scopes around the nodes, and marks them. */
  reveal(nodes, mark) {
    const hidden = nodes.some((node) => this.shownAs(node) !== node);
    for (const node of nodes) for (let s = node.parent; s; s = s.parent) s.open = true;
    if (hidden) this.draw();
    for (const box of this.boxes.values()) box.classList.remove("selected", "related");
    for (const node of nodes) this.boxes.get(node).classList.add(mark);
    if (nodes.length && (hidden || mark === "related")) this.centre(nodes.at(-1));
  }
}

const before = new Pane("before");
const after = new Pane("after");

function relatives(node) {
  if (node.pane === after) {
    const origins = new Set(node.origins);
    return before.nodes.filter((other) => origins.has(other.name));
  }
  return after.nodes.filter((other) => other.origins?.includes(node.name));
}

function nodeLinks(nodes) {
  const more = nodes.length > MAX_LINKS ? [`and ${nodes.length - MAX_LINKS} more`] : [];
  const go = (node) => () => (select(node), node.pane.centre(node));
  return [...nodes.slice(0, MAX_LINKS).map((node) => link(`${node.op} ${node.name}`, go(node))), ...more];
}

function select(node) {
  const related = relatives(node);
  node.pane.reveal([node], "selected");
  (node.pane === after ? before : after).reveal(related.slice(-MAX_LINKS), "related");
  const part = (title, children) => (children.length ? [html("h2", {}, title), ...children] : []);
  const lines = (texts = []) => texts.map((text) => html("div", {}, text));
  const closer = node.parent.parent ? [link("Close its scope", () => node.pane.toggle(node.parent))] : [];
  byId("details").replaceChildren(
    ...part(node.op, lines([node.name])), ...closer,
    ...part("Inputs", lines(node.inputs)),
    ...part("Outputs", lines(node.outputs)),
    ...part("Attributes", lines(node.attrs?.map((pair) => pair.join(" = ")))),
    ...part(node.pane === after ? "Came from" : "Became", nodeLinks(related)));
}

function search(text) {
  const wanted = text.trim().toLowerCase();
  const lists = [["after", after], ["before", before]].flatMap(([title, pane]) => {
    const found = pane.nodes.filter((node) => `${node.op} ${node.name}`.toLowerCase().includes(wanted));
    return [html("h2", {}, `${found.length} found ${title}`), ...nodeLinks(found)];
  });
  byId("matches").replaceChildren(...(wanted ? lists : []));
}

document.title = `${data.title} – moco report`;
byId("title").textContent = data.title;
byId("totals").append(...data.totals.map((values) => row(values)));
byId("passes").append(...data.passes.map(([name, count, help]) => row([name, count], help)));
for (const id of ["before", "after"]) byId(`${id}-ops`).append(...data[id].ops.map((pair) => row(pair)));
const [matches, verification] = data.verification ?? [null, "Convert with --verify to compare with TensorFlow."];
byId("verification").textContent = verification;
byId("calibrated").hidden = data.calibration === null;
byId("calibration").textContent = data.calibration;
byId("verdict").textContent = matches === null ? "not verified" : matches ? "matches TensorFlow" : "differs from TensorFlow";
byId("verdict").className = matches === null ? "" : matches ? "good" : "bad";
byId("search").oninput = (event) => search(event.target.value);

// report.html#NAME opens on that node.
const linked = [...after.nodes, ...before.nodes].find((node) => "#" + encodeURI(node.name) === location.hash);
if (linked) (select(linked), linked.pane.centre(linked));
