// One picture on the screen, with its toolbar, breadcrumbs and map.

const ZOOM_STEP = 1.4;
// More nodes than this are marked on their closed groups, which stay closed.
const MAX_PEEKED_NODES = 40;
// Below this scale, text is too small to read and only slows the drawing.
const TEXT_SCALE = 0.25;

class Pane {
  /** `onSelect` is told of each item that the user picks here, or null for none. */
  constructor(picture, onSelect) {
    this.picture = picture;
    this.onSelect = onSelect;
    this.marks = { selected: [], related: [], found: [] };
    this.hasStarted = false;
    this.camera = new Camera(() => this.showView());
    this.overview = new Overview(this.camera);
    this.breadcrumbs = new Breadcrumbs((group) => (this.focus(), this.toggle(group)));
    this.canvas = svg("svg", {});
    this.viewport = html(
      "div",
      {
        class: "viewport",
        tabindex: 0,
        role: "application",
        "aria-label": `The graph ${picture.id}`,
      },
      this.canvas,
    );
    byId(picture.id).append(
      this.toolbar(),
      this.breadcrumbs.element,
      this.viewport,
      this.overview.element,
    );
    this.draw();
    listenForGestures(this.viewport, this.camera, (target) => this.click(target));
    new ResizeObserver(() => this.resize()).observe(this.viewport);
  }

  toolbar() {
    const button = (text, title, onclick) =>
      html("button", { title, "aria-label": title, onclick }, text);
    return html(
      "div",
      { class: "tools" },
      button("Open all", "Open all groups (O)", () => this.setAllOpen(true)),
      button("Close all", "Close all groups (C)", () => this.setAllOpen(false)),
      button("−", "Zoom out (−)", () => this.zoom(1 / ZOOM_STEP)),
      button("+", "Zoom in (+)", () => this.zoom(ZOOM_STEP)),
      button("Fit", "Fit to the window (F)", () => this.camera.fit()),
    );
  }

  focus() {
    this.viewport.focus();
  }

  /** What is drawn for the selection, or for its counterpart here. */
  get cursor() {
    const item = this.marks.selected[0] ?? this.marks.related.at(-1);
    return item && shownAs(item);
  }

  /** The box by which the user knows where they are: the cursor, or the one in the middle. */
  get landmark() {
    const { cursor, camera } = this;
    if (cursor && camera.sees(this.handleOf(cursor))) return cursor;
    return cheapest(this.boxes, (box) => {
      const { x, y } = middleOf(this.layout.rects.get(box));
      return Math.hypot(x - camera.x, y - camera.y);
    });
  }

  get firstInput() {
    return shownAs(this.picture.nodes[0]);
  }

  /** The rectangle that takes an item's clicks: its box, or the title of its frame. */
  handleOf(item) {
    const rect = this.layout.rects.get(item);
    return item.isOpen ? { ...rect, height: TITLE_HEIGHT } : rect;
  }

  resize() {
    const { clientWidth: width, clientHeight: height } = this.viewport;
    if (!width) return;
    Object.assign(this.camera, { width, height });
    if (!this.hasStarted) this.camera.start(this.handleOf(this.firstInput));
    if (!this.hasStarted && this.cursor) this.bringIntoView([this.cursor]);
    this.hasStarted = true;
    this.showView();
  }

  draw() {
    this.layout = new Layout(this.picture);
    this.boxes = boxesIn(this.picture.root);
    this.drawing = new Drawing(this.layout, this.picture.id);
    this.canvas.replaceChildren(this.drawing.root);
    this.camera.bounds = this.layout.bounds;
    this.overview.draw(this.layout);
    this.mark(this.marks);
  }

  /** `change` opens or closes groups, or returns false. `anchor` keeps its place on the screen. */
  redrawAround(anchor, change) {
    const from = middleOf(this.handleOf(anchor));
    if (change() === false) return;
    this.draw();
    const to = middleOf(this.handleOf(shownAs(anchor)));
    this.camera.moveTo({ x: this.camera.x + to.x - from.x, y: this.camera.y + to.y - from.y });
  }

  showView() {
    const { view, scale } = this.camera;
    this.drawing.root.setAttribute("transform", `scale(${scale}) translate(${-view.x},${-view.y})`);
    this.canvas.classList.toggle("far", scale < TEXT_SCALE);
    this.drawing.keepTitlesInView(view.x);
    this.overview.showView(view);
    this.breadcrumbs.show(this.landmark);
  }

  /** Changes some of the marks: which items are selected, related to the selection, or found. */
  mark(marks) {
    Object.assign(this.marks, marks);
    for (const [name, items] of Object.entries(marks)) {
      const shown = [...new Set(items.map(shownAs))];
      this.drawing.mark(name, shown);
      this.overview.mark(name, shown);
    }
    const [selected] = this.marks.selected.map(shownAs);
    const edges = this.layout.edges.filter(({ from, to }) => from === selected || to === selected);
    this.drawing.selectedEdges.replaceChildren(...drawEdges(edges));
    this.viewport.setAttribute(
      "aria-activedescendant",
      this.drawing.elements.get(selected)?.id ?? "",
    );
  }

  /** Opens the groups around the items for now. */
  peek(items) {
    this.redrawAround(this.landmark, () =>
      this.picture.peek(items.length > MAX_PEEKED_NODES ? [] : items),
    );
  }

  /** Shows all the items if they fit, and else the last. */
  bringIntoView(items, scale = this.camera.scale) {
    const rects = items.map((item) => this.handleOf(shownAs(item)));
    const all = boundsOf(rects);
    this.camera.bringIntoView(this.camera.scaleToFit(all) >= scale ? all : rects.at(-1), scale);
  }

  /** Selects an item that is drawn here. */
  pick(item) {
    this.picture.keepOpen();
    this.onSelect(item);
  }

  click(target) {
    const item = this.drawing.itemAt(target);
    if (item && isGroup(item)) this.toggle(item);
    else this.pick(item ?? null);
  }

  toggle(group) {
    // A frame whose title is out of sight closes around the place that the user is looking at.
    const anchor = this.camera.sees(this.handleOf(group)) ? group : this.landmark;
    this.redrawAround(anchor, () => {
      group.isOpen = !group.isOpen;
    });
    this.pick(group);
  }

  setAllOpen(isOpen) {
    this.picture.keepOpen();
    this.redrawAround(this.landmark, () => {
      for (const group of this.picture.groups) group.isOpen = isOpen || opensWithParent(group);
    });
  }

  /** Zooms about the cursor if it is in view, and else about the middle. */
  zoom(factor) {
    const { cursor, camera } = this;
    camera.zoom(factor, cursor === this.landmark ? middleOf(this.handleOf(cursor)) : camera);
  }
}
