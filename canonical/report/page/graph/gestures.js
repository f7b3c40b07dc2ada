// Dragging, pinching, the wheel and clicks on a viewport.

// A press that moves less than this many pixels is a click.
const DRAG_THRESHOLD = 4;
const LINE_PIXELS = 16;

function listenForGestures(viewport, camera, onClick) {
  const pointers = new Map();
  let isDrag = false;
  const pixelOf = (event) => {
    const { left, top } = viewport.getBoundingClientRect();
    return { x: event.clientX - left, y: event.clientY - top };
  };
  const distance = (a, b) => Math.hypot(a.x - b.x, a.y - b.y);

  viewport.onpointerdown = (event) => {
    if (event.button === 2) return;
    if (event.isPrimary) pointers.clear();
    pointers.set(event.pointerId, pixelOf(event));
    isDrag = pointers.size > 1;
  };

  viewport.onpointermove = (event) => {
    const [from, to] = [pointers.get(event.pointerId), pixelOf(event)];
    if (!from || !event.buttons || (!isDrag && distance(from, to) < DRAG_THRESHOLD)) return;
    isDrag = true;
    viewport.setPointerCapture(event.pointerId);
    viewport.classList.add("dragging");
    const other = [...pointers.values()].find((pixel) => pixel !== from);
    // In a pinch, the graph stays put under the finger that has not moved.
    if (other)
      camera.zoom(distance(to, other) / Math.max(distance(from, other), 1), camera.pointAt(other));
    else camera.pan(to.x - from.x, to.y - from.y);
    pointers.set(event.pointerId, to);
  };

  viewport.onpointerup = viewport.onpointercancel = (event) => {
    pointers.delete(event.pointerId);
    viewport.classList.remove("dragging");
  };

  // The second click of a double click would close the group that the first has opened.
  viewport.onclick = (event) => {
    if (!isDrag && event.detail < 2) onClick(event.target);
  };

  const onWheel = (event) => {
    event.preventDefault();
    const unit = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : LINE_PIXELS;
    const [dx, dy] = [event.deltaX * unit, event.deltaY * unit];
    // Some systems turn the wheel's axis while Shift is down.
    if (event.shiftKey) return camera.pan(0, -(dy || dx));
    if (Math.abs(dx) > Math.abs(dy)) return camera.pan(-dx, 0);
    // A pinch on a trackpad arrives as small turns of the wheel with Control down.
    const exponent = clamp(-dy * (event.ctrlKey ? 0.01 : 0.002), -0.5, 0.5);
    camera.zoom(Math.exp(exponent), camera.pointAt(pixelOf(event)));
  };
  viewport.addEventListener("wheel", onWheel, { passive: false });
}
