// Finds nodes by name, op, or the name of a constant that they read. "op=Conv" finds exactly that
// op, and "step=FusePad" the nodes that a pass or stage acted on.

/** "^scope/name:0" is how TensorFlow refers to the node "scope/name". */
const nodeName = (text) => text.replace(/^\^/, "").replace(/:\d*$/, "");

const namesOf = (node) => [node.name, ...(node.inputs ?? []).flatMap((input) => input.names ?? [])];

/** The nodes that match, with those of exactly that name first. */
function matching(nodes, query) {
  const [, field, value] = query.match(/^(op|step)=(.*)$/) ?? [];
  if (field === "op") return nodes.filter((node) => node.op === value);
  if (field === "step") return nodes.filter((node) => node.steps?.some(([step]) => step === value));
  const words = query
    .toLowerCase()
    .split(/\s+/)
    .map((word) => nodeName(word) || word);
  const found = nodes.filter((node) => {
    node.searchText ??= [node.op, ...namesOf(node)].join(" ").toLowerCase();
    return words.every((word) => node.searchText.includes(word));
  });
  const isExact = (node) => nodeName(node.name) === nodeName(query);
  return found.sort((a, b) => isExact(b) - isExact(a));
}

class Search {
  /** `actions` can `goTo` a node, `markFound` many, and `focusGraph`. */
  constructor(nodes, actions) {
    Object.assign(this, {
      nodes,
      actions,
      field: byId("search"),
      results: new ResultList(actions.goTo),
    });
    this.field.oninput = () => this.update();
    this.field.onkeydown = (event) => {
      if (event.key === "ArrowDown") this.results.step(1);
      else if (event.key === "ArrowUp") this.results.step(-1);
      else if (event.key === "Enter") this.accept();
      else return;
      event.preventDefault();
    };
  }

  get isActive() {
    return this.field.value !== "";
  }

  focus() {
    this.field.focus();
    this.field.select();
  }

  find(query) {
    this.field.value = query;
    this.update();
  }

  accept() {
    if (!this.results.nodes.length) return;
    this.results.choose(Math.max(this.results.current, 0));
    this.actions.focusGraph();
  }

  update() {
    const query = this.field.value.trim();
    const found = query ? matching(this.nodes, query) : [];
    const sides = [...Map.groupBy(found, sideOf)].map(
      ([side, nodes]) => `${nodes.length.toLocaleString("en")} ${side}`,
    );
    byId("found").hidden = !query;
    byId("result-count").textContent = found.length
      ? `Found ${sides.join(", ")}`
      : "No node matches";
    this.field.setAttribute("aria-expanded", Boolean(query));
    this.results.show(found);
    this.actions.markFound(found);
  }
}
