// Ties the panes and panels together through the one selection.

class Report {
  constructor(data) {
    const [before, after] = ["before", "after"].map((id) => new Picture(id, data[id]));
    linkPictures(before, after);
    for (const node of data.leftOut) node.heir = before.nodes[node.heir];
    this.nodes = [...after.nodes, ...before.nodes, ...data.leftOut];

    const pane = (picture) => new Pane(picture, (item) => this.select(item));
    this.panes = { before: pane(before), after: pane(after) };
    // The pane that the user was in last.
    this.pane = this.panes.after;
    const actions = {
      goTo: (item) => this.goTo(item),
      toggle: (group) => this.panes[group.picture.id].toggle(group),
      markFound: (nodes) => this.markFound(nodes),
      focusGraph: () => this.focusGraph(),
      find: (query) => this.search.find(query),
      nodeNamed: (name) => this.nodeNamed(name),
    };
    this.details = new Details(actions);
    this.search = new Search(this.nodes, actions);
    showSummary(data, actions);

    Object.values(this.panes).forEach(listenForGraphKeys);
    listenForPageKeys(this);
    byId("show-keys").onclick = () => byId("keys").showModal();
    byId("toggle-summary").onclick = ({ target }) =>
      (target.ariaPressed = target.ariaPressed === "false");
    for (const button of byId("views").children)
      button.onclick = () => this.showView(button.dataset.views.split(" ")[0]);
    this.showView("after");
    onhashchange = () => this.followAddress();
    this.followAddress();
  }

  /** The node of that name, or else the one whose name differs only by a final ":0". */
  nodeNamed(name) {
    // A loop's variables bear its name.
    const named = this.nodes.filter((node) => node.name && node.kind !== "variable");
    return (
      named.find((node) => node.name === name) ??
      named.find((node) => nodeName(node.name) === nodeName(name))
    );
  }

  /** report.html#NAME opens on that node. */
  followAddress() {
    let name = location.hash.slice(1);
    try {
      name = decodeURIComponent(name);
    } catch {
      // A "%" that starts no escape is part of the name.
    }
    const node = this.nodeNamed(name);
    if (node) this.goTo(node);
  }

  /** Picks the part of the page that a window shows if it is too narrow for all. */
  showView(view) {
    document.body.dataset.view = view;
    for (const button of byId("views").children) {
      button.setAttribute("aria-pressed", button.dataset.views.split(" ").includes(view));
    }
    this.pane = this.panes[view] ?? this.pane;
    for (const pane of Object.values(this.panes)) pane.resize();
  }

  /** Marks the item, or none, and shows its counterparts in the other pane. */
  select(item) {
    this.details.show(item);
    for (const pane of Object.values(this.panes)) {
      if (pane.picture === item?.picture) {
        this.pane = pane;
        pane.mark({ selected: [item], related: [] });
      } else {
        const related = item?.picture ? counterpartsOf(item) : [];
        pane.mark({ selected: [], related });
        if (related.length) {
          pane.peek(isGroup(item) ? [] : related);
          pane.bringIntoView(related);
        }
      }
      pane.showView();
    }
  }

  /** Selects an item that may be hidden or far away, and shows it at a size that can be read. */
  goTo(item) {
    const pane = this.panes[item.picture?.id];
    if (!pane) return this.select(item);
    this.showView(item.picture.id);
    pane.peek([item]);
    this.select(item);
    pane.bringIntoView([item], Math.max(pane.camera.scale, READABLE_SCALE));
  }

  markFound(nodes) {
    for (const pane of Object.values(this.panes))
      pane.mark({ found: nodes.filter((node) => node.picture === pane.picture) });
  }

  focusSummary() {
    byId("toggle-summary").ariaPressed = true;
    this.showView("summary");
    byId("summary").focus();
  }

  focusGraph() {
    this.showView(this.pane.picture.id);
    this.pane.focus();
  }

  /** Moves the focus to a pane, and the selection to its counterpart there. */
  crossTo(pane) {
    this.pane = pane;
    this.focusGraph();
    const { cursor } = pane;
    if (!cursor) return;
    pane.pick(cursor);
    pane.bringIntoView([cursor]);
  }

  escape() {
    const isInSearch = document.activeElement === this.search.field;
    const isInGraph = document.activeElement.matches(".viewport");
    if (!isInGraph) this.focusGraph();
    if (isInSearch || (isInGraph && this.search.isActive)) this.search.find("");
    else if (isInGraph) this.select(null);
  }
}

new Report(JSON.parse(byId("data").textContent));
