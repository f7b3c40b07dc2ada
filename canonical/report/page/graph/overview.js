// A map of the whole graph beside the viewport. It is stretched to fill its strip, since graphs are
// far taller than wide, and shows the view, the selection and the search results.

const rectPath = ({ x, y, width, height }) => `M${x},${y}h${width}v${height}h${-width}z`;

class Overview {
  constructor(camera) {
    this.layers = Object.fromEntries(
      ["frames", "boxes", "found", "related", "selected", "view"].map((name) => [
        name,
        svg("path", { class: `map-${name}` }),
      ]),
    );
    this.element = svg(
      "svg",
      { class: "overview", preserveAspectRatio: "none", "aria-hidden": true },
      Object.values(this.layers),
    );
    const moveCamera = (event) => {
      const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(
        this.element.getScreenCTM().inverse(),
      );
      const fitsAcross = camera.view.width >= camera.bounds.width;
      camera.moveTo({ x: fitsAcross ? camera.bounds.width / 2 : x, y });
    };
    this.element.onpointerdown = (event) => {
      this.element.setPointerCapture(event.pointerId);
      moveCamera(event);
    };
    this.element.onpointermove = (event) => {
      if (this.element.hasPointerCapture(event.pointerId)) moveCamera(event);
    };
  }

  draw(layout) {
    this.layout = layout;
    this.element.setAttribute("viewBox", `0 0 ${layout.bounds.width} ${layout.bounds.height}`);
    const items = [...layout.rects.keys()];
    this.mark(
      "frames",
      items.filter((item) => item.isOpen),
    );
    this.mark(
      "boxes",
      items.filter((item) => !item.isOpen),
    );
  }

  mark(layer, items) {
    this.layers[layer].setAttribute(
      "d",
      items.map((item) => rectPath(this.layout.rects.get(item))).join(""),
    );
  }

  showView({ x, y, width, height }) {
    const { bounds } = this.layout;
    const [left, right] = [x, x + width].map((edge) => clamp(edge, 0, bounds.width));
    const [top, bottom] = [y, y + height].map((edge) => clamp(edge, 0, bounds.height));
    this.layers.view.setAttribute(
      "d",
      rectPath({ x: left, y: top, width: right - left, height: bottom - top }),
    );
  }
}
