// The table of cases and the table of classes. Names only ever become text nodes.

const $ = selector => document.querySelector(selector);
const $$ = selector => [...document.querySelectorAll(selector)];
const fixed = (value, digits) => value?.toFixed(digits) ?? "–";
const lengthText = value => (value && value < 0.1 ? value.toPrecision(2) : fixed(value, 1)); // microscopes
const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

const decisions = new Decisions();
const isLost = outcome => outcome === "missed" || outcome === "invented";
const hasStandIn = c => Boolean(c.scores?.some(({ outcome }) => isLost(outcome)));
const isPresent = (c, index) => Boolean(c.predicted?.[index] || c.truth?.[index]);
const verdictOf = c => decisions.of(c).decision || (decisions.of(c).note ? "note" : null);
const VERDICT_SIGNS = { accept: "✓", reject: "✗", note: "✎" };

// `worst` is the direction that puts the cases to look at first: 1 ascending, -1 descending.
const SCORE_COLUMNS = [
  { title: "Dice", value: c => c.dice, text: c => fixed(c.dice, 3), worst: 1 },
  {
    title: "HD95", hint: review.distanceUnit, value: c => c.hd95, worst: -1,
    text: c => lengthText(c.hd95) + (hasStandIn(c) ? "*" : ""), style: c => (hasStandIn(c) ? "flagged" : ""),
  },
  // Once the truth is known, the model's own guess at its Dice is left to the case's details.
  !review.distanceUnit && { title: "Confidence", value: c => c.confidence, text: c => fixed(c.confidence, 3), worst: 1 },
  {
    title: "!", hint: "Warnings", value: c => c.warnings.length || null, worst: -1,
    text: c => c.warnings.length || "", style: () => "flagged",
  },
].filter(column => column && review.cases.some(c => column.value(c) != null));
const COLUMNS = [
  { title: "Case", value: c => c.name, worst: 1 },
  ...SCORE_COLUMNS,
  { title: "✓", hint: "Your decisions", value: verdictOf, text: c => VERDICT_SIGNS[verdictOf(c)] ?? "", style: verdictOf, worst: -1 },
];

// People paste file names and paths, so what surrounds a case's name is forgiven.
function matching(typed) {
  const wanted = typed.trim().toLowerCase().normalize(), nameOf = c => c.name.toLowerCase().normalize();
  const stem = wanted.split(/[\\/]/).at(-1).replace(/(\.[a-z][a-z\d]*)*\.?$/, "");
  const tests = [
    name => name.includes(wanted),
    name => name === stem,
    name => stem && name.includes(stem),
    name => stem.startsWith(name) && /[-_ .]/.test(stem[name.length]),
  ];
  return tests.map(test => review.cases.filter(c => test(nameOf(c)))).find(found => found.length) ?? [];
}

class CaseTable {
  constructor(open) {
    this.rows = new Map(review.cases.map(c => [c, element("tr", { onclick: () => open(c) })]));
    for (const c of review.cases) this.fill(c);
    this.headers = COLUMNS.map(column => element("th", { title: column.hint ?? "" },
      element("button", { onclick: () => this.sortBy(column) }, column.title)));
    $("#cases thead").append(element("tr", {}, ...this.headers));
    $("#stand-ins").hidden = !review.cases.some(hasStandIn);
    $("#filter").oninput = () => this.list();
    this.sortBy(SCORE_COLUMNS[0] ?? COLUMNS[0]);
  }

  fill(c) {
    const name = element("td", { className: c.failure ? "flagged" : "" }, c.failure ? `Failed: ${c.name}` : c.name);
    if (c.trainedOn) name.append(" ", element("span", { className: "tag" }, "trained on"));
    const cells = COLUMNS.slice(1).map(({ text, style }) => element("td", { className: style?.(c) ?? "" }, text(c)));
    this.rows.get(c).replaceChildren(name, ...cells);
  }

  sortBy(column) {
    this.direction = column === this.column ? -this.direction : column.worst;
    this.column = column;
    this.headers.forEach((header, i) => {
      header.ariaSort = COLUMNS[i] !== column ? null : this.direction > 0 ? "ascending" : "descending";
    });
    this.list();
  }

  // Failures always lead, and cases without a value come last.
  list() {
    const { value } = this.column, byName = new Intl.Collator(undefined, { numeric: true }).compare;
    const order = (a, b) => (typeof a === "string" ? byName(a, b) : a - b);
    this.listed = matching($("#filter").value).sort((a, b) =>
      !a.failure - !b.failure || (value(a) == null) - (value(b) == null)
      || this.direction * order(value(a), value(b)));
    const rows = document.createDocumentFragment();
    for (const c of this.listed) rows.append(this.rows.get(c));
    $("#cases tbody").replaceChildren(rows);
    $("#unmatched").hidden = this.listed.length > 0 || !review.cases.length;
    this.reveal();
  }

  clearFilter() {
    $("#filter").value = "";
    this.list();
  }

  mark(current) {
    this.current?.removeAttribute("aria-current");
    this.current = Object.assign(this.rows.get(current), { ariaCurrent: "true" });
    this.reveal();
  }

  // Only the list scrolls: on a phone, `scrollIntoView` would take the picture off the screen.
  reveal() {
    if (!this.current?.isConnected) return;
    const box = $("nav .scrolls"), { offsetTop, offsetHeight } = this.current;
    const latest = offsetTop - $("#cases thead").offsetHeight;
    box.scrollTop = clamp(box.scrollTop, offsetTop + offsetHeight + 1 - box.clientHeight, latest);
  }

  neighbour(current, step) {
    return this.listed[clamp(this.listed.indexOf(current) + step, 0, this.listed.length - 1)];
  }
}

function listWarnings(c, goTo) {
  $("#warnings").replaceChildren(...c.warnings.map(warning => {
    const index = classNamedIn(c, warning);
    return element("li", {}, index === undefined ? warning : element("button", { onclick: () => goTo(index) }, warning));
  }));
  const notes = [
    c.trainedOn && "The model was trained on this case.",
    c.confidence != null && `Confidence ${fixed(c.confidence, 3)}: the Dice that the model expects of itself.`,
    c.cut?.length && "≥ marks a class that the scan's edge cuts.",
    ...c.notes ?? [],
  ];
  $("#notes").replaceChildren(...notes.filter(Boolean).map(note => element("li", {}, note)));
}

// The first class that a text names as whole words, among those that the case has.
function classNamedIn(c, text) {
  const mentions = review.classes.map(({ name }, index) => {
    const escaped = name.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
    const at = text.search(new RegExp(`(?<![\\p{L}\\d_])${escaped}(?![\\p{L}\\d_])`, "iu"));
    return { index, at, length: name.length };
  });
  const named = mentions.filter(({ index, at }) => at >= 0 && isPresent(c, index));
  return named.sort((a, b) => a.at - b.at || b.length - a.length)[0]?.index;
}

function listClasses(c, toggle, goTo) {
  const isWhole = value => c.sizeUnit !== "mL" || value === 0 || value >= 100;
  const size = value => (isWhole(value) ? fixed(value, 0) : value.toPrecision(value < 1 ? 2 : 3));
  const distance = ({ outcome, hd95 }) => (isLost(outcome) ? outcome : outcome === "absent" ? "–" : lengthText(hd95));
  const columns = [
    c.scores && ["Dice", i => fixed(c.scores[i].dice, 3)],
    c.scores && [`HD95\n${review.distanceUnit}`, i => distance(c.scores[i])],
    [`${c.truth ? "Pred." : "Size"}\n${c.sizeUnit}`, i => (c.cut.includes(i) ? "≥" : "") + size(c.predicted[i])],
    c.truth && [`Truth\n${c.sizeUnit}`, i => size(c.truth[i])],
  ].filter(Boolean);
  const titles = ["Class", ...columns.map(([title]) => title)];
  $("#classes thead").replaceChildren(element("tr", {}, ...titles.map(t => element("th", {}, t))));
  $("#classes tbody").replaceChildren(...review.classes.map(({ name, colour }, i) => {
    const disabled = !isPresent(c, i), title = disabled ? "Not in this case" : "";
    const box = element("input", { type: "checkbox", ariaLabel: name, onchange: () => toggle(i) });
    box.style.accentColor = colour;
    const label = element("div", {}, box, element("button", { onclick: () => goTo(i), disabled, title }, name));
    const className = disabled ? "quiet" : c.scores?.[i].failed ? "flagged" : "";
    return element("tr", { className }, element("td", {}, label), ...columns.map(([, cell]) => element("td", {}, cell(i))));
  }));
}

function describeGrid({ shape, fullShape, extent, hasSpacing, image }) {
  const axes = fullShape[0] > 1 ? [2, 1, 0] : [2, 1], join = values => axes.map(values).join(" × ");
  const facts = [join(a => fullShape[a])];
  if (hasSpacing) facts.push(`${join(a => +(extent[a] / fullShape[a]).toPrecision(3))} mm`);
  else if (axes.length === 3) facts.push("no spacing or orientation in the file");
  if (axes.some(a => shape[a] !== fullShape[a])) facts.push(`shown at ${join(a => shape[a])}`);
  if (!image) facts.push("masks only");
  return facts.join(" · ");
}
