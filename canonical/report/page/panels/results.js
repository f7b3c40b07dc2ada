// The list of search results. Only the rows near the view exist, so it may be of any length.

const RESULT_HEIGHT = 40;
const SPARE_ROWS = 10;

const sideOf = (node) => node.picture?.id ?? "not imported";

class ResultList {
  constructor(onChoose) {
    Object.assign(this, {
      onChoose,
      nodes: [],
      current: -1,
      element: byId("results"),
      sheet: html("div", {}),
    });
    this.element.append(this.sheet);
    this.element.onscroll = () => this.drawRows();
    // The search field keeps the focus, so that the arrow keys go on from a clicked result.
    this.sheet.onmousedown = (event) => event.preventDefault();
  }

  show(nodes) {
    Object.assign(this, { nodes, current: -1 });
    this.sheet.style.height = `${nodes.length * RESULT_HEIGHT}px`;
    this.element.scrollTop = 0;
    this.drawRows();
  }

  /** Goes to the next result or the one before, and from either end round to the other. */
  step(direction) {
    const count = this.nodes.length;
    if (count)
      this.choose((Math.max(this.current, direction > 0 ? -1 : 0) + direction + count) % count);
  }

  choose(index) {
    this.current = index;
    this.onChoose(this.nodes[index]);
    const top = index * RESULT_HEIGHT;
    this.element.scrollTop = clamp(
      this.element.scrollTop,
      top + RESULT_HEIGHT - this.element.clientHeight,
      top,
    );
    this.drawRows();
  }

  drawRows() {
    const first = Math.max(Math.floor(this.element.scrollTop / RESULT_HEIGHT) - SPARE_ROWS, 0);
    const count = Math.ceil(innerHeight / RESULT_HEIGHT) + 2 * SPARE_ROWS;
    this.sheet.replaceChildren(
      ...this.nodes.slice(first, first + count).map((node, n) => this.row(node, first + n)),
    );
    byId("search").setAttribute(
      "aria-activedescendant",
      this.current < 0 ? "" : `result-${this.current}`,
    );
  }

  row(node, index) {
    const attributes = {
      id: `result-${index}`,
      role: "option",
      title: node.name,
      style: `top: ${index * RESULT_HEIGHT}px; height: ${RESULT_HEIGHT}px`,
      "aria-selected": index === this.current,
      onclick: () => this.choose(index),
    };
    return html(
      "div",
      attributes,
      html("b", {}, node.op),
      html("span", { class: "side" }, sideOf(node)),
      html("div", { class: "result-name" }, html("bdi", {}, node.name)),
    );
  }
}
