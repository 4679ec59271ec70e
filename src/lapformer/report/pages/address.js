// The case, plane and slice in the page's address, so that a reload or a link comes back to them.

const ADDRESS_PLANES = PLANE_NAMES.map(name => name.toLowerCase());
const ADDRESS_PAUSE_MS = 120; // browsers refuse more than about ten changes a second
let addressTimer = 0;

function writeAddress() {
  const { scan, axis } = view, fields = new URLSearchParams({ case: view.case.name });
  if (isVolume()) {
    fields.set("plane", ADDRESS_PLANES[axis]);
    fields.set("slice", sliceNumber(scan, axis, view.point[axis]));
  }
  if (addressTimer || location.hash === `#${fields}`) return;
  history.replaceState(null, "", `#${fields}`);
  addressTimer = setTimeout(() => change(addressTimer = 0), ADDRESS_PAUSE_MS);
}

// Returns whether the address names a case of this page.
function followAddress() {
  const fields = new URLSearchParams(location.hash.slice(1));
  const c = review.cases.find(({ name }) => name === fields.get("case"));
  const axis = ADDRESS_PLANES.indexOf(fields.get("plane")), number = parseInt(fields.get("slice"), 10);
  const arrive = () => {
    if (axis >= 0) choosePlane(axis);
    goToWhatIsWrong();
    if (isVolume() && Number.isFinite(number)) view.point[view.axis] = sliceIndex(view.scan, view.axis, number);
  };
  if (c === view.case && view.scan) arrive(); else openCase(c, arrive);
  return Boolean(c);
}
