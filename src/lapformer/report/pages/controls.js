// What is being looked at, and the keys, buttons and pointer that change it.

const MODES = $$("#modes button").map(button => button.dataset.mode);
const view = {
  case: null, scan: null, axis: 0, point: [0, 0, 0], zoom: 1, zoomCentre: [0, 0, 0],
  mode: review.classes.length > 1 ? "beside" : "both",
  outline: false, opacity: 0.45, uncertainty: false, masksHidden: false,
  shown: Uint8Array.from(CLASS_RGB, (_, label) => label > 0),
};
const panes = $$("canvas").map(canvas => ({ canvas, axis: 0, voxelAt: () => null }));
const table = new CaseTable(openCase);
let loading = Promise.resolve(), frame = 0;

function openCase(c) {
  if (!c || c === view.case) return;
  Object.assign(view, { case: c, scan: null, zoom: 1 });
  table.mark(c);
  $("#name").textContent = c.name;
  $("#grid").textContent = $("#readout").textContent = "";
  $("#warnings").replaceChildren(...c.warnings.map(warning => element("li", {}, warning)));
  $("#classes").hidden = Boolean(c.failure);
  $("#message").textContent = c.failure ?? "Loading…";
  change();
  if (c.failure) return;
  listClasses(c, label => change(view.shown[label] ^= 1), label => {
    view.shown[label] = 1;
    goToWorst(only(label));
  });
  // One at a time, passing over cases already left, so that a held key does not pile up volumes.
  loading = loading.then(async () => {
    const scan = view.case === c && await loadScan(c.key);
    if (view.case !== c || !scan) return;
    Object.assign(view, { scan, axis: scan.shape[0] > 1 ? scan.plane : 0 });
    $("#grid").textContent = describeGrid(scan);
    goToWorst();
  }).catch(error => {
    if (view.case === c) $("#message").textContent = `This case cannot be shown. ${error.message}`;
  });
}

// Draw at the next frame, however many changes come before it.
function change() {
  $("main").ariaBusy = "true";
  frame ||= requestAnimationFrame(() => { frame = 0; render(); });
}

function render() {
  const { scan, axis } = view;
  $("#message").hidden = Boolean(scan);
  $("#stage").hidden = $("#position").hidden = !scan;
  if (view.case?.failure) $("main").ariaBusy = "false";
  if (!scan) return;
  const isVolume = scan.shape[0] > 1, mode = scan.truth ? view.mode : "predicted";
  const press = (button, on) => { button.ariaPressed = String(on); };
  $("#small").hidden = $("#planes").hidden = $("#slice").hidden = $("#worst").hidden = !isVolume;
  $("#modes").hidden = !scan.truth;
  $("#uncertainty").hidden = !scan.uncertainty;
  $("#worst span").textContent = `${scan.truth ? "Worst" : scan.uncertainty ? "Least sure" : "Largest"} slice`;
  $("#outline").disabled = mode === "both";
  $("#opacity").disabled = mode === "both" || view.outline;
  $("#opacity").value = view.opacity;
  Object.assign($("#slice"), { max: scan.shape[axis] - 1, value: view.point[axis] });
  press($("#outline"), view.outline || mode === "both");
  press($("#uncertainty"), view.uncertainty);
  $$("#modes button").forEach(button => press(button, button.dataset.mode === mode));
  $$("#planes button").forEach((button, a) => {
    button.textContent = planeName(scan, a);
    press(button, a === axis);
  });
  $$("#classes input").forEach((box, i) => { box.checked = view.shown[i + 1]; });

  const beside = mode === "beside", others = [0, 1, 2].filter(a => a !== axis);
  panes[1].canvas.hidden = !beside;
  const contents = [
    [axis, beside ? "truth" : mode], beside && [axis, "predicted"],
    ...others.map(a => isVolume && [a, beside ? "both" : mode]),
  ];
  panes.forEach((pane, i) => {
    if (!contents[i]) return;
    pane.axis = contents[i][0];
    pane.voxelAt = drawPane(pane.canvas, view, ...contents[i], i < 2);
  });
  $("main").ariaBusy = "false";
}

const only = label => view.shown.map((_, other) => other === label);

function goToWorst(shown = view.shown) {
  if (view.scan) view.zoomCentre = view.point = worstPoint(view.scan, view.axis, shown);
  change();
}

function scroll(axis, step) {
  if (view.scan) view.point[axis] = clamp(view.point[axis] + step, 0, view.scan.shape[axis] - 1);
}

function zoom(factor) {
  view.zoom = clamp(view.zoom * factor, 1, 16);
  view.zoomCentre = view.point;
}

function showAll() {
  view.shown.fill(1, 1);
}

function showNextAlone() {
  const isAlone = view.shown.indexOf(1) === view.shown.lastIndexOf(1);
  const next = isAlone ? Math.max(1, view.shown.indexOf(1) + 1) : 1;
  if (next < view.shown.length) view.shown = only(next); else showAll();
  goToWorst();
}

function choosePlane(axis) {
  if (view.scan?.shape[0] > 1) view.axis = axis;
}

const stepCase = step => openCase(table.neighbour(view.case, step));
const fade = step => { view.opacity = clamp(view.opacity + step, 0, 1); };
const flip = setting => { view[setting] = !view[setting]; };
const KEYS = {
  arrowright: () => stepCase(1), j: () => stepCase(1),
  arrowleft: () => stepCase(-1), k: () => stepCase(-1),
  arrowup: () => scroll(view.axis, 1), arrowdown: () => scroll(view.axis, -1),
  pageup: () => scroll(view.axis, 10), pagedown: () => scroll(view.axis, -10),
  1: () => choosePlane(0), 2: () => choosePlane(1), 3: () => choosePlane(2),
  w: () => goToWorst(), c: showNextAlone, a: showAll,
  t: () => { view.mode = MODES[(MODES.indexOf(view.mode) + 1) % MODES.length]; },
  o: () => flip("outline"), h: () => flip("masksHidden"), u: () => flip("uncertainty"),
  "[": () => fade(-0.1), "]": () => fade(0.1),
  "+": () => zoom(1.4), "=": () => zoom(1.4), "-": () => zoom(1 / 1.4), 0: () => zoom(0),
  "/": () => $("#filter").focus(), "?": () => $("#help").showModal(),
};

addEventListener("keydown", event => {
  const { target, key } = event, action = KEYS[key.toLowerCase()];
  if (target === $("#filter")) {
    if (key === "Enter") openCase(table.listed[0]);
    if (key === "Enter" || key === "Escape") target.blur();
    return;
  }
  const isShortcut = (event.ctrlKey || event.metaKey || event.altKey) && !event.getModifierState("AltGraph");
  const movesSlider = target.type === "range" && key.startsWith("Arrow");
  if (!action || isShortcut || movesSlider || $("dialog[open]")) return;
  event.preventDefault();
  change(action());
});

$$("[data-opens]").forEach(b => { b.onclick = () => $(`#${b.dataset.opens}`).showModal(); });
$$("#modes button").forEach(b => { b.onclick = () => change(view.mode = b.dataset.mode); });
$$("#planes button").forEach((b, axis) => { b.onclick = () => change(choosePlane(axis)); });
for (const setting of ["outline", "uncertainty"]) $(`#${setting}`).onclick = () => change(flip(setting));
$("#worst").onclick = () => goToWorst();
$("#opacity").oninput = ({ target }) => change(view.opacity = target.valueAsNumber);
$("#slice").oninput = ({ target }) => change(view.point[view.axis] = target.valueAsNumber);
// A slider dragged with the mouse gives the arrow keys back.
$$("[type=range]").forEach(slider => { slider.onpointerup = () => slider.blur(); });

for (const pane of panes) {
  let wheeled = 0;
  pane.canvas.addEventListener("wheel", event => {
    event.preventDefault();
    if (event.ctrlKey || view.scan?.shape[0] === 1) return change(zoom(1.002 ** -event.deltaY));
    // A touchpad sends many small steps where a wheel sends one.
    wheeled += event.deltaMode ? 40 * event.deltaY : event.deltaY;
    if (Math.abs(wheeled) < 30) return;
    change(scroll(pane.axis, -Math.sign(wheeled)));
    wheeled = 0;
  }, { passive: false });
  pane.canvas.ondblclick = () => change(choosePlane(pane.axis));
  pane.canvas.onpointerdown = pane.canvas.onpointermove = event => {
    const { scan } = view, point = scan && pane.voxelAt(event.offsetX, event.offsetY);
    if (!point) return;
    if (event.buttons === 1) change(view.point = point);
    const voxel = point.reduce((sum, index, a) => sum + index * scan.strides[a], 0);
    const [said, meant] = [scan.predicted, scan.truth ?? scan.predicted]
      .map(labels => review.classes[labels[voxel] - 1]?.name ?? "background");
    $("#readout").textContent = said === meant ? said : `${said}; truth: ${meant}`;
  };
}
addEventListener("resize", change);

const tally = (test, words) => {
  const count = review.cases.filter(test).length;
  return count ? [`${count} ${words}`] : [];
};
$("#overview").textContent = [
  counted(review.cases.length, "case"),
  ...tally(c => c.failure, "failed"), ...tally(c => c.warnings.length, "with warnings"),
].join(" · ");
if (table.listed.length) openCase(table.listed[0]);
else change($("#message").textContent = "There are no cases.");
