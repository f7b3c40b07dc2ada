// All that is known of the selected item.

const COUNTERPART_HEADINGS = {
  kept: "It is now in",
  bypassed: "Its readers now read",
  absorbed: "Its result went on to",
  dead: "The nearest node that is left",
};
const GROUP_NOUNS = {
  scope: "A name scope",
  run: "A stretch of the graph",
  region: "A region",
  control: "Control flow",
};

const section = (title, ...children) =>
  children.flat().length ? [html("h3", {}, title), ...children.flat()] : [];
const line = (...children) => html("div", { class: "line" }, ...children);
/** A name that breaks into lines at its slashes. */
const breakable = (name) => name.split(/(?<=\/)/).flatMap((part) => [part, html("wbr", {})]);
const typeText = (type) => html("code", {}, type);

class Details {
  /** `actions` can `goTo` an item and `toggle` a group. */
  constructor(actions) {
    this.actions = actions;
    this.element = byId("details");
    this.show(null);
  }

  show(item) {
    const hadFocus = this.element.contains(document.activeElement);
    const parts = !item
      ? this.advice()
      : isGroup(item)
        ? this.group(item)
        : item.picture
          ? this.node(item)
          : this.leftOut(item);
    this.element.replaceChildren(html("div", {}, parts));
    this.element.scrollTop = 0;
    if (hadFocus) this.element.focus();
  }

  advice() {
    const paragraphs = [
      "Select a node to see its types, and what it became or came from. The other graph follows.",
      "A dashed node is one that the conversion removed.",
      "Drag to pan, and use the wheel to zoom. Press ? for the keys.",
    ];
    return paragraphs.map((text) => html("p", { class: "note" }, text));
  }

  heading(title, side, name) {
    return [
      html("h2", {}, title, " ", html("span", { class: "side" }, side)),
      html("p", { class: "name" }, breakable(name)),
    ];
  }

  linkTo(node) {
    return link(() => this.actions.goTo(node), html("b", {}, node.op), " ", breakable(node.name));
  }

  steps({ steps = [] }) {
    const rows = steps.map(([step, deed]) => html("li", {}, html("b", {}, step), " ", deed));
    return rows.length ? [html("ol", { class: "steps" }, rows)] : [];
  }

  input(node, { type, from, constant, names }) {
    if (from !== undefined) return line(typeText(type), this.linkTo(node.picture.nodes[from]));
    if (constant === undefined) return line(typeText(type));
    const name = names ? [html("div", { class: "note" }, breakable(names[0]))] : [];
    return line(typeText(type), " constant ", typeText(constant), name);
  }

  node(node) {
    const links = (nodes) => nodes.map((other) => this.linkTo(other));
    const counterpartHeading =
      node.picture.id === "after" ? "It came from" : COUNTERPART_HEADINGS[node.fate];
    const attributes = (node.attrs ?? []).map(([name, value]) =>
      html("div", { class: "attribute" }, html("span", {}, name), typeText(value)),
    );
    return [
      ...this.heading(
        node.kind === "variable" ? `Loop ${node.op}` : node.op,
        node.picture.id,
        node.name,
      ),
      ...this.steps(node),
      ...section(counterpartHeading, links(node.counterparts)),
      ...section("Attributes", attributes),
      ...section(
        node.kind === "variable" ? "First value" : "Inputs",
        node.inputs.map((input) => this.input(node, input)),
      ),
      ...section("Next value", node.next ? [this.input(node, node.next)] : []),
      ...section(
        "Outputs",
        node.outputs.map((type) => line(typeText(type))),
      ),
      ...section("Read by", links(node.readers)),
    ];
  }

  group(group) {
    const counts = new Map();
    for (const { kind, op } of nodesIn(group))
      if (kind === "operator") counts.set(op, (counts.get(op) ?? 0) + 1);
    const rows = [...counts]
      .sort((a, b) => b[1] - a[1])
      .map(([op, count]) =>
        html("div", { class: "attribute" }, html("span", {}, op), typeText(String(count))),
      );
    const counterparts = counterpartsOf(group).map((node) => this.linkTo(node));
    return [
      ...this.heading(
        group.label,
        group.picture.id,
        `${GROUP_NOUNS[group.kind]}, with ${counted(group.size, "operator")}`,
      ),
      html(
        "button",
        { onclick: () => this.actions.toggle(group) },
        group.isOpen ? "Close" : "Open",
      ),
      ...section("Operators", rows),
      ...section(
        group.picture.id === "after" ? "It came from" : COUNTERPART_HEADINGS.kept,
        counterparts,
      ),
    ];
  }

  leftOut(node) {
    return [
      ...this.heading(node.op, "not imported", node.name),
      ...this.steps(node),
      ...section(COUNTERPART_HEADINGS[node.fate], node.heir ? [this.linkTo(node.heir)] : []),
    ];
  }
}
