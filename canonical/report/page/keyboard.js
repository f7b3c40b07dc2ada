// The keys, which report.html lists. Any other key, such as Tab, is left to the browser.

const PAN_PIXELS = 80;

/** Runs the action for the event's key, if there is one. */
function dispatch(event, actions) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const isArrow = event.key.startsWith("Arrow");
  const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
  const action = actions[event.shiftKey && isArrow ? `Shift+${key}` : key];
  if (!action) return;
  event.preventDefault();
  action();
}

function listenForGraphKeys(pane) {
  const { camera, picture } = pane;
  const walker = new Walker(pane);
  const actions = {
    ArrowDown: () => walker.alongEdge(1),
    ArrowUp: () => walker.alongEdge(-1),
    ArrowRight: () => walker.sideways(1),
    ArrowLeft: () => walker.sideways(-1),
    Home: () => walker.goTo(pane.firstInput),
    End: () => walker.goTo(shownAs(picture.nodes.at(-1))),
    Enter: () => walker.toggle(),
    " ": () => walker.toggle(),
    Backspace: () => walker.closeGroup(),
    o: () => pane.setAllOpen(true),
    c: () => pane.setAllOpen(false),
    "+": () => pane.zoom(ZOOM_STEP),
    "=": () => pane.zoom(ZOOM_STEP),
    "-": () => pane.zoom(1 / ZOOM_STEP),
    0: () => pane.zoom(1 / camera.scale),
    f: () => camera.fit(),
    "Shift+ArrowDown": () => camera.pan(0, -PAN_PIXELS),
    "Shift+ArrowUp": () => camera.pan(0, PAN_PIXELS),
    "Shift+ArrowRight": () => camera.pan(-PAN_PIXELS, 0),
    "Shift+ArrowLeft": () => camera.pan(PAN_PIXELS, 0),
    PageDown: () => camera.pan(0, PAN_PIXELS - camera.height),
    PageUp: () => camera.pan(0, camera.height - PAN_PIXELS),
  };
  pane.viewport.onkeydown = (event) => dispatch(event, actions);
}

function listenForPageKeys(report) {
  const escape = { Escape: () => report.escape() };
  const actions = {
    ...escape,
    "/": () => report.search.focus(),
    "?": () => byId("keys").showModal(),
    b: () => report.crossTo(report.panes.before),
    a: () => report.crossTo(report.panes.after),
    d: () => byId("details").focus(),
    s: () => report.focusSummary(),
  };
  document.onkeydown = (event) => {
    if (!byId("keys").open)
      dispatch(event, event.target === report.search.field ? escape : actions);
  };
}
