// Moves a pane's selection from box to box, as the arrow keys do.

class Walker {
  constructor(pane) {
    this.pane = pane;
    // The boxes to which the last step along an edge could have gone, from left to right.
    this.fork = [];
  }

  middleOf(item) {
    return middleOf(this.pane.handleOf(item));
  }

  /** Where a walk starts when nothing is selected in this pane. */
  get start() {
    const { cursor, camera, firstInput, landmark } = this.pane;
    return cursor ?? (camera.sees(this.pane.handleOf(firstInput)) ? firstInput : landmark);
  }

  goTo(item) {
    if (!item) return;
    this.pane.pick(item);
    this.pane.bringIntoView([item]);
  }

  /** Goes to the nearest reader if `direction` is 1, and to the nearest source if it is -1. */
  alongEdge(direction) {
    const { cursor, layout, marks } = this.pane;
    if (!marks.selected.length) return this.goTo(this.start);
    if (cursor.isOpen && direction > 0) return this.goTo(boxesIn(cursor)[0]);
    const [near, far] = direction > 0 ? ["from", "to"] : ["to", "from"];
    const own = new Set(boxesIn(cursor));
    const edges = layout.edges.filter((edge) => own.has(edge[near]) && !own.has(edge[far]));
    if (!edges.length) return;
    const here = this.middleOf(cursor);
    const place = (item) => this.middleOf(item);
    this.fork = [...new Set(edges.map((edge) => edge[far]))].sort(
      (a, b) => place(a).x - place(b).x || place(a).y - place(b).y,
    );
    this.goTo(
      cheapest(this.fork, (item) => Math.hypot(place(item).x - here.x, place(item).y - here.y)),
    );
  }

  /** Takes the fork's next edge to the right (1) or left (-1), or else the nearest box that way. */
  sideways(direction) {
    const { cursor, boxes, marks } = this.pane;
    if (!marks.selected.length) return this.goTo(this.start);
    const sibling = this.fork.includes(cursor) && this.fork[this.fork.indexOf(cursor) + direction];
    if (sibling) return this.goTo(shownAs(sibling));
    const here = this.middleOf(cursor);
    const across = (box) => (this.middleOf(box).x - here.x) * direction;
    const beside = boxes.filter(
      (box) => across(box) > 1 && Math.abs(this.middleOf(box).y - here.y) < BOX_HEIGHT,
    );
    this.goTo(cheapest(beside, across));
  }

  toggle() {
    const { cursor, marks } = this.pane;
    if (!marks.selected.length) this.goTo(this.start);
    else if (isGroup(cursor)) this.pane.toggle(cursor);
  }

  closeGroup() {
    const item = this.pane.marks.selected.length ? this.pane.cursor : this.pane.landmark;
    const group = item.isOpen ? item : groupsAround(item)[0];
    if (!group) return;
    this.pane.toggle(group);
    this.pane.bringIntoView([group]);
  }
}
