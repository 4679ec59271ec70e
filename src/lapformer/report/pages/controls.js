// Keys and buttons, and the page's start.

// At the pointer or, when that is elsewhere, at the last point that was clicked or gone to.
function zoom(factor) {
  const { scan, pointer } = view;
  if (!scan) return;
  zoomAt(pointer?.pane.isLarge ? pointer.pane.placeAt(view, pointer.x, pointer.y) : placeOf(scan, view.point), factor);
}

function showNextAlone() {
  const present = view.shown.map((_, index) => index).filter(index => view.case && isPresent(view.case, index));
  const alone = view.shown.filter(Boolean).length === 1 ? view.shown.indexOf(true) : -1;
  const next = present.find(index => index > alone);
  if (next === undefined) view.shown.fill(true); else view.shown = only(next);
  goToWorst();
}

function record(changes) {
  decisions.set(view.case, changes);
  table.fill(view.case);
  change();
}

function decide(verdict) {
  if (view.case) record({ decision: verdictOf(view.case) === verdict ? "" : verdict });
}

const stepCase = step => openCase(table.neighbour(view.case, step));
const fade = step => { view.opacity = clamp(view.opacity + step, 0, 1); };
const flip = setting => { view[setting] = !view[setting]; };
const KEYS = {
  arrowright: () => stepCase(1), j: () => stepCase(1),
  arrowleft: () => stepCase(-1), k: () => stepCase(-1),
  y: () => decide("accept"), n: () => decide("reject"),
  arrowup: () => scroll(view.axis, 1), arrowdown: () => scroll(view.axis, -1),
  pageup: () => scroll(view.axis, 10), pagedown: () => scroll(view.axis, -10),
  1: () => choosePlane(0), 2: () => choosePlane(1), 3: () => choosePlane(2),
  w: () => goToWorst(), c: showNextAlone, a: () => view.shown.fill(true),
  t: () => { view.mode = MODES[(MODES.indexOf(view.mode) + 1) % MODES.length]; },
  o: () => flip(view.scan && showsDoubt(view) ? "outlineUnderDoubt" : "outline"),
  h: () => flip("masksHidden"), u: () => flip("uncertainty"),
  "[": () => fade(-0.1), "]": () => fade(0.1),
  "+": () => zoom(1.4), "=": () => zoom(1.4), "-": () => zoom(1 / 1.4), 0: () => zoom(0),
  "/": () => $("#filter").select(), escape: () => table.clearFilter(), "?": () => $("#help").showModal(),
};
const KEY_OF_BUTTON = {
  accept: "y", reject: "n", outline: "o", uncertainty: "u", worst: "w", "zoom-in": "+", "zoom-out": "-", "zoom-fit": "0",
};

addEventListener("keydown", event => {
  const { target, key } = event, action = KEYS[key.toLowerCase()];
  if (target === $("#filter") && key === "Enter") openCase(table.listed[0]);
  if (target === $("#filter") && key === "Escape") table.clearFilter();
  if (target === $("#filter") || target === $("#note")) {
    if (key === "Enter" || key === "Escape") target.blur();
    return;
  }
  const isShortcut = (event.ctrlKey || event.metaKey || event.altKey) && !event.getModifierState("AltGraph");
  const movesSlider = target.type === "range" && key.startsWith("Arrow");
  if (!action || isShortcut || movesSlider || $("dialog[open]")) return;
  event.preventDefault();
  change(action());
});

for (const [id, key] of Object.entries(KEY_OF_BUTTON)) $(`#${id}`).onclick = () => change(KEYS[key]());
$$("[data-opens]").forEach(b => { b.onclick = () => $(`#${b.dataset.opens}`).showModal(); });
$$("#modes button").forEach(b => { b.onclick = () => change(view.mode = b.dataset.mode); });
$$("#planes button").forEach((b, axis) => { b.onclick = () => change(choosePlane(axis)); });
$("#save").onclick = () => decisions.download();
$("#note").oninput = ({ target }) => record({ note: target.value });
$("#opacity").oninput = ({ target }) => change(view.opacity = target.valueAsNumber);
$("#slice").oninput = ({ target }) => change(view.point[view.axis] = target.valueAsNumber);
// A slider dragged with the mouse gives the arrow keys back.
$$("[type=range]").forEach(slider => { slider.onpointerup = () => slider.blur(); });
addEventListener("resize", change);
addEventListener("hashchange", followAddress);
// The same page in another tab.
addEventListener("storage", () => {
  decisions.load();
  review.cases.forEach(c => table.fill(c));
  change();
});

if (!followAddress()) openCase(table.listed[0]);
if (!view.case) change($("#message").textContent = "There are no cases.");
