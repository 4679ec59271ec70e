// Mouse, wheel and touch on a pane.

const DRAG_FROM_PIXELS = 4; // a click with an unsteady hand is still a click

function listenTo(pane) {
  const { canvas } = pane, pressed = new Map();
  let wheeled = 0, travelled = 0;
  const positionOf = event => {
    const { left, top } = canvas.getBoundingClientRect();
    return { x: event.clientX - left, y: event.clientY - top };
  };
  const placeAt = ({ x, y }) => pane.placeAt(view, x, y);
  const pick = ({ x, y }) => change(view.point = pane.voxelAt(view, x, y) ?? view.point);
  const drag = (from, to) => {
    const [start, end] = [from, to].map(placeAt);
    change(centreOn(view.centre.map((share, axis) => share + start[axis] - end[axis])));
  };
  const pinch = (still, from, to) => {
    const middle = ({ x, y }) => ({ x: (x + still.x) / 2, y: (y + still.y) / 2 });
    const span = ({ x, y }) => Math.max(1, Math.hypot(x - still.x, y - still.y));
    zoomAt(placeAt(middle(from)), span(to) / span(from));
    drag(middle(from), middle(to));
  };

  canvas.onpointerdown = event => {
    if (event.button !== 0 || !view.scan) return;
    canvas.setPointerCapture(event.pointerId);
    pressed.set(event.pointerId, positionOf(event));
    travelled = pressed.size > 1 ? Infinity : 0;
    view.pointer = { pane, ...positionOf(event) };
  };
  canvas.onpointermove = event => {
    const from = pressed.get(event.pointerId), to = positionOf(event);
    view.pointer = { pane, ...to };
    if (!from || !view.scan) return renderReadout();
    const other = [...pressed.values()].find(position => position !== from);
    pressed.set(event.pointerId, to);
    travelled += Math.hypot(to.x - from.x, to.y - from.y);
    if (pane.isLarge && other) pinch(other, from, to);
    else if (pane.isLarge && view.zoom > 1) drag(from, to);
    else pick(to);
  };
  canvas.onpointerup = event => {
    if (pressed.delete(event.pointerId) && travelled < DRAG_FROM_PIXELS && view.scan) pick(positionOf(event));
  };
  canvas.onpointercancel = event => pressed.delete(event.pointerId);
  canvas.onpointerleave = event => {
    if (event.pointerType !== "touch") renderReadout(view.pointer = null); // a finger's reading stays
  };
  canvas.ondblclick = event => change(pane.isLarge ? zoomAt(placeAt(positionOf(event)), 2) : choosePlane(pane.axis));
  canvas.addEventListener("wheel", event => {
    event.preventDefault();
    if (!view.scan) return;
    const pixels = event.deltaMode ? 40 * event.deltaY : event.deltaY;
    if (event.ctrlKey || !isVolume()) return change(zoomAt(placeAt(positionOf(event)), 1.003 ** -pixels));
    // A touchpad sends many small steps where a wheel sends one.
    wheeled += pixels;
    if (Math.abs(wheeled) < 30) return;
    change(scroll(pane.axis, -Math.sign(wheeled)));
    wheeled = 0;
  }, { passive: false });
}

panes.forEach(listenTo);
