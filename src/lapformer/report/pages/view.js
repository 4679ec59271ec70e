// What is being looked at, and putting it on the screen.

const MODES = $$("#modes button").map(button => button.dataset.mode);
const MASK_TITLES = { predicted: "Prediction", truth: "Truth", both: "Both" };
const PLANE_NAMES = ["Axial", "Coronal", "Sagittal"];
const MAX_ZOOM = 32;
const planeName = (scan, axis) => (scan.sides ? PLANE_NAMES[axis] : `Axis ${axis + 1}`);
const isVolume = () => view.scan?.shape[0] > 1;

// `point` is a voxel. `centre` is the place in the middle of the large panes, in shares of each axis.
// `pointer` is {pane, x, y} while the pointer is over a pane.
const view = {
  case: null, scan: null, axis: 0, point: [0, 0, 0], zoom: 1, centre: [0.5, 0.5, 0.5], pointer: null,
  mode: review.classes.length > 1 ? "beside" : "both", opacity: USUAL_OPACITY,
  outline: false, uncertainty: false, outlineUnderDoubt: true, masksHidden: false,
  shown: review.classes.map(() => true),
};
const panes = $$("figure").map((figure, i) => new Pane(figure, i < 2));
const table = new CaseTable(openCase);
let loading = Promise.resolve(), frame = 0;

// `arrive` moves to a slice once the scan is there.
function openCase(c, arrive = goToWhatIsWrong) {
  if (!c || c === view.case) return;
  Object.assign(view, { case: c, scan: null, zoom: 1, isLoading: !c.failure });
  table.mark(c);
  $("#name").textContent = c.name;
  $("#grid").textContent = "";
  $("#note").value = decisions.of(c).note;
  $("#classes").hidden = Boolean(c.failure);
  $("#message").textContent = c.failure ?? "Loading…";
  listWarnings(c, goToClass);
  change();
  if (c.failure) return;
  listClasses(c, index => change(view.shown[index] = !view.shown[index]), goToClass);
  // One at a time, passing over cases already left, so that a held key does not pile up volumes.
  loading = loading.then(async () => {
    if (view.case !== c || !view.isLoading) return;
    const loaded = await loadScan(c.key).catch(error => error);
    if (view.case !== c) return;
    change(view.isLoading = false);
    if (loaded instanceof Error) {
      $("#message").textContent = `This case cannot be shown. ${loaded.message}`;
      return;
    }
    Object.assign(view, { scan: loaded, axis: loaded.shape[0] > 1 ? loaded.plane : 0 });
    $("#grid").textContent = describeGrid(loaded);
    goTo(loaded.shape.map(size => size >> 1));
    arrive();
  });
}

const only = index => view.shown.map((_, other) => other === index);

function goTo(point) {
  if (!point) return;
  view.point = point;
  centreOn(placeOf(view.scan, point));
}

function goToWorst(shown = view.shown) {
  if (view.scan) goTo(worstPoint(view.scan, view.axis, shown));
  change();
}

function goToClass(index) {
  view.shown[index] = true;
  goToWorst(only(index));
}

function goToWhatIsWrong() {
  const named = view.case.warnings.map(warning => classNamedIn(view.case, warning)).find(index => index >= 0);
  if (named === undefined) goToWorst(); else goToClass(named);
}

// The limit lets every edge come as far in as it is at zoom 1, and so recentres on the way out.
function centreOn(place) {
  const reach = (1 - 1 / view.zoom) / 2;
  view.centre = place.map(share => clamp(share, 0.5 - reach, 0.5 + reach));
}

// `place` stays where it is on the screen.
function zoomAt(place, factor) {
  const before = view.zoom;
  view.zoom = clamp(before * factor, 1, MAX_ZOOM);
  centreOn(place.map((share, axis) => share + (view.centre[axis] - share) * before / view.zoom));
}

function scroll(axis, step) {
  if (view.scan) view.point[axis] = clamp(view.point[axis] + step, 0, view.scan.shape[axis] - 1);
}

function choosePlane(axis) {
  if (!isVolume()) return;
  view.axis = axis;
  goTo(view.point);
}

// Draw at the next frame, however many changes come before it.
function change() {
  $("main").ariaBusy = "true";
  frame ||= requestAnimationFrame(() => {
    frame = 0;
    render();
  });
}

const press = (button, on) => { button.ariaPressed = String(on); };

function render() {
  $("#message").hidden = Boolean(view.scan);
  $("#stage").hidden = $("#position").hidden = !view.scan;
  $("#tools").style.visibility = view.scan || view.isLoading ? "" : "hidden";
  renderDecisions();
  if (view.scan) {
    const mode = view.scan.truth ? view.mode : "predicted";
    renderControls(mode);
    renderKey(mode);
    renderPanes(mode);
    renderReadout();
  }
  if (view.case && !view.isLoading) writeAddress();
  $("main").ariaBusy = String(Boolean(view.isLoading));
}

function renderDecisions() {
  const tally = (test, words) => {
    const count = review.cases.filter(test).length;
    return count ? [`${count} ${words}`] : [];
  };
  $("#overview").textContent = [
    counted(review.cases.length, "case"),
    ...tally(c => c.failure, "failed"),
    ...tally(c => c.warnings.length, "with warnings"),
    ...tally(c => verdictOf(c) === "accept", "accepted"),
    ...tally(c => verdictOf(c) === "reject", "rejected"),
  ].join(" · ");
  $("#save").disabled = !decisions.rows.length;
  $("#unkept").hidden = decisions.isKept;
  $("#decision").hidden = !view.case;
  for (const verdict of ["accept", "reject"]) press($(`#${verdict}`), view.case && verdictOf(view.case) === verdict);
}

function renderControls(mode) {
  const { scan, axis } = view;
  $("#small").hidden = $("#planes").hidden = $("#slice").hidden = $("#worst").hidden = !isVolume();
  $("#modes").hidden = !scan.truth;
  $("#uncertainty").hidden = !scan.uncertainty;
  $("#worst span").textContent = `${scan.truth ? "Worst" : scan.uncertainty ? "Least sure" : "Largest"} slice`;
  $("#opacity").value = view.opacity;
  $("#zoom-out").disabled = $("#zoom-fit").disabled = view.zoom === 1;
  $("#large").classList.toggle("zoomed", view.zoom > 1);
  Object.assign($("#slice"), { max: scan.shape[axis] - 1, value: view.point[axis] });
  press($("#outline"), showsDoubt(view) ? view.outlineUnderDoubt : view.outline);
  press($("#uncertainty"), view.uncertainty);
  $$("#modes button").forEach(button => press(button, button.dataset.mode === mode));
  $$("#planes button").forEach((button, a) => {
    button.textContent = planeName(scan, a);
    press(button, a === axis);
  });
  $$("#classes input").forEach((box, index) => { box.checked = view.shown[index]; });
}

function renderKey(mode) {
  const swatch = (background, className = "swatch") => element("i", { className, style: `background: ${background}` });
  const entries = [];
  if (view.masksHidden) entries.push(["Masks hidden (H)"]);
  else if (mode === "both" || (mode === "beside" && isVolume())) {
    if (mode === "beside") entries.push(["Small views:"]);
    entries.push([swatch(review.colours.truth), "Truth"], [swatch(review.colours.predicted), "Prediction"]);
    if (review.classes.length > 1) entries.push([swatch(review.colours.wrongClass), "Wrong class"]);
  }
  if (showsDoubt(view)) {
    entries.push(["95% sure", swatch(`linear-gradient(to right, ${DOUBT_COLOURS})`, "swatch ramp"), "50% or less"]);
  }
  $("#key").replaceChildren(...entries.map(parts => element("span", {}, ...parts)));
}

function renderPanes(mode) {
  const { scan, axis } = view, beside = mode === "beside", large = $("#large");
  const modes = beside ? ["truth", "predicted", "both", "both"] : panes.map(() => mode);
  const axes = [axis, axis, ...[0, 1, 2].filter(a => a !== axis)];
  panes[1].figure.hidden = !beside;
  // Two pictures go above each other where that makes them larger.
  const [height, width] = SCREEN_AXES[axis].map(a => scan.extent[a]);
  const scale = (columns, rows) => Math.min(large.clientWidth / columns / width, large.clientHeight / rows / height);
  large.style.flexDirection = scale(1, 2) > 1.2 * scale(2, 1) ? "column" : "row";

  panes.forEach((pane, i) => {
    pane.axis = axes[i];
    const number = sliceNumber(scan, pane.axis, view.point[pane.axis]);
    const titles = [
      isVolume() && `${planeName(scan, pane.axis)} ${number} / ${scan.fullShape[pane.axis]}`,
      pane.isLarge && MASK_TITLES[modes[i]],
    ];
    pane.caption.textContent = pane.canvas.ariaLabel = titles.filter(Boolean).join(", ");
  });
  panes.forEach((pane, i) => pane.canvas.clientWidth && pane.draw(view, modes[i]));
}

function renderReadout() {
  const { scan, pointer } = view, point = scan && pointer?.pane.voxelAt(view, pointer.x, pointer.y);
  $("#readout").textContent = point ? describeVoxel(scan, point) : "";
}

function describeVoxel(scan, point) {
  const voxel = point.reduce((sum, index, axis) => sum + index * scan.strides[axis], 0);
  const nameIn = mask => scan.members[mask[voxel]].map(index => review.classes[index].name).join(" + ") || "background";
  const said = nameIn(scan.predicted), meant = scan.truth ? nameIn(scan.truth) : said;
  const sureness = showsDoubt(view) ? ` (${Math.round(100 - scan.uncertainty[voxel] / 2.55)}% sure)` : "";
  return said === meant ? said + sureness : `${said}${sureness}; truth: ${meant}`;
}
