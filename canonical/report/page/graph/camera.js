// Which part of a graph is in view: the point at the centre, and the scale.

const MAX_SCALE = 3;
const MIN_SCALE = 0.25;
const READABLE_SCALE = 0.75;
const VIEW_MARGIN = 24;
const GLIDE_MILLISECONDS = 180;

const middleOf = ({ x, y, width, height }) => ({ x: x + width / 2, y: y + height / 2 });

function boundsOf(rects) {
  const [x, y] = [smallest(rects.map((rect) => rect.x)), smallest(rects.map((rect) => rect.y))];
  const right = largest(rects.map((rect) => rect.x + rect.width));
  const bottom = largest(rects.map((rect) => rect.y + rect.height));
  return { x, y, width: right - x, height: bottom - y };
}

class Camera {
  constructor(onMove) {
    Object.assign(this, {
      onMove,
      x: 0,
      y: 0,
      scale: 1,
      width: 0,
      height: 0,
      bounds: null,
      frame: 0,
    });
  }

  /** The part of the graph that is in view. */
  get view() {
    const [width, height] = [this.width / this.scale, this.height / this.scale];
    return { x: this.x - width / 2, y: this.y - height / 2, width, height };
  }

  scaleToFit({ width, height }) {
    return Math.min(
      (this.width - 2 * VIEW_MARGIN) / width,
      (this.height - 2 * VIEW_MARGIN) / height,
    );
  }

  /** Some of the graph always stays in view. */
  moveTo({ x = this.x, y = this.y, scale = this.scale }) {
    cancelAnimationFrame(this.frame);
    const reach = (size) => Math.max(size / 2 - 2 * VIEW_MARGIN, 0) / scale;
    this.scale = scale;
    this.x = clamp(x, -reach(this.width), this.bounds.width + reach(this.width));
    this.y = clamp(y, -reach(this.height), this.bounds.height + reach(this.height));
    this.onMove();
  }

  /** Moves there over a moment, so that the eye can follow. */
  glideTo(goal) {
    if (matchMedia("(prefers-reduced-motion: reduce)").matches || !this.width)
      return this.moveTo(goal);
    const [start, from] = [performance.now(), { x: this.x, y: this.y, scale: this.scale }];
    const advance = () => {
      const time = Math.min((performance.now() - start) / GLIDE_MILLISECONDS, 1);
      const between = (key) =>
        from[key] + ((goal[key] ?? from[key]) - from[key]) * time * (2 - time);
      this.moveTo({ x: between("x"), y: between("y"), scale: between("scale") });
      if (time < 1) this.frame = requestAnimationFrame(advance);
    };
    advance();
  }

  /** Moves the graph by this many pixels of the screen. */
  pan(dx, dy) {
    this.moveTo({ x: this.x - dx / this.scale, y: this.y - dy / this.scale });
  }

  /** The graph's point under a pixel of the viewport. */
  pointAt({ x, y }) {
    return { x: this.view.x + x / this.scale, y: this.view.y + y / this.scale };
  }

  /** Zooms so that a point of the graph keeps its place on the screen. */
  zoom(factor, { x, y } = this) {
    const scale = clamp(
      this.scale * factor,
      Math.min(MIN_SCALE, this.scaleToFit(this.bounds), this.scale),
      MAX_SCALE,
    );
    const kept = this.scale / scale;
    this.moveTo({ x: x + (this.x - x) * kept, y: y + (this.y - y) * kept, scale });
  }

  fit() {
    this.glideTo({ ...middleOf(this.bounds), scale: Math.min(this.scaleToFit(this.bounds), 1) });
  }

  /** The top of the graph, at its whole width if it can be read so, and else around `first`. */
  start(first) {
    const scale = clamp(
      this.scaleToFit({ width: this.bounds.width, height: 1 }),
      READABLE_SCALE,
      1,
    );
    const x = this.xFacing(first, scale);
    const top = first.y + first.height < this.height / scale ? 0 : first.y - VIEW_MARGIN;
    this.moveTo({ x, y: top + this.height / 2 / scale, scale });
  }

  /** The x that centres the rectangle, as far as that shows no empty space beside the graph. */
  xFacing(rect, scale) {
    const halfView = Math.min((this.width - VIEW_MARGIN) / scale, this.bounds.width) / 2;
    return clamp(middleOf(rect).x, halfView, this.bounds.width - halfView);
  }

  /** The y that centres the rectangle, as far as that shows no empty space above or below. */
  yFacing(rect, scale) {
    const halfView = (this.height - VIEW_MARGIN) / scale / 2;
    return clamp(middleOf(rect).y, halfView, Math.max(this.bounds.height - halfView, halfView));
  }

  sees(rect) {
    const [view, middle] = [this.view, middleOf(rect)];
    return (
      Math.abs(middle.x - this.x) < view.width / 2 && Math.abs(middle.y - this.y) < view.height / 2
    );
  }

  /** Centres the rectangle, unless it is wholly in view. */
  bringIntoView(rect, scale = this.scale) {
    const middle = middleOf(rect);
    const isOutside = (axis, size) =>
      scale !== this.scale ||
      Math.abs(middle[axis] - this[axis]) + rect[size] / 2 > (this[size] - VIEW_MARGIN) / 2 / scale;
    const y = isOutside("y", "height") ? this.yFacing(rect, scale) : this.y;
    const x = isOutside("x", "width") || y !== this.y ? this.xFacing(rect, scale) : this.x;
    this.glideTo({ x, y, scale });
  }
}
