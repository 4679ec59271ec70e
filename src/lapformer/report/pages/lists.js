// The table of cases and the table of classes. Names only ever become text nodes.

const $ = selector => document.querySelector(selector);
const $$ = selector => [...document.querySelectorAll(selector)];
const fixed = (value, digits) => value?.toFixed(digits) ?? "–";
const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

// `worst` is the direction that puts the cases to look at first: 1 ascending, -1 descending.
const COLUMNS = [
  { title: "Case", value: c => c.name, worst: 1 },
  { title: "Dice", value: c => c.dice, digits: 3, worst: 1 },
  { title: "HD95", value: c => c.hd95, digits: 1, worst: -1, hint: review.distanceUnit },
  { title: "Confidence", value: c => c.confidence, digits: 3, worst: 1 },
  { title: "!", value: c => c.warnings.length || null, digits: 0, worst: -1, hint: "Warnings" },
].filter((column, i) => i === 0 || review.cases.some(c => column.value(c) != null));

class CaseTable {
  constructor(open) {
    this.rows = new Map(review.cases.map(c => {
      const cells = COLUMNS.slice(1).map(({ title, value, digits }) => title === "!"
        ? element("td", { className: "flagged" }, value(c) ?? "")
        : element("td", {}, fixed(value(c), digits)));
      const name = element("td", { title: c.name, className: c.failure ? "flagged" : "" },
        c.failure ? `Failed: ${c.name}` : c.name);
      return [c, element("tr", { onclick: () => open(c) }, name, ...cells)];
    }));
    this.headers = COLUMNS.map(column => element("th", { title: column.hint ?? "" },
      element("button", { onclick: () => this.sortBy(column) }, column.title)));
    $("#cases thead").append(element("tr", {}, ...this.headers));
    $("#filter").oninput = () => this.list();
    this.sortBy(COLUMNS[1] ?? COLUMNS[0]);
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
    const { value } = this.column, wanted = $("#filter").value.toLowerCase();
    const byName = new Intl.Collator(undefined, { numeric: true }).compare;
    const order = (a, b) => (typeof a === "string" ? byName(a, b) : a - b);
    this.listed = review.cases.filter(c => c.name.toLowerCase().includes(wanted)).sort((a, b) =>
      !a.failure - !b.failure || (value(a) == null) - (value(b) == null)
      || this.direction * order(value(a), value(b)));
    const rows = document.createDocumentFragment();
    for (const c of this.listed) rows.append(this.rows.get(c));
    $("#cases tbody").replaceChildren(rows);
  }

  mark(current) {
    for (const [c, row] of this.rows) row.ariaCurrent = c === current ? "true" : null;
    this.rows.get(current).scrollIntoView({ block: "nearest" });
  }

  neighbour(current, step) {
    return this.listed[clamp(this.listed.indexOf(current) + step, 0, this.listed.length - 1)];
  }
}

function listClasses(c, toggle, goTo) {
  const size = value => fixed(value, c.sizeUnit === "mL" ? (value && value < 10 ? 2 : 1) : 0);
  const columns = [
    c.scores && ["Dice", i => fixed(c.scores[i][0], 3)],
    c.scores && [`HD95\n${review.distanceUnit}`, i => fixed(c.scores[i][1], 1)],
    [`${c.truth ? "Pred." : "Size"}\n${c.sizeUnit}`, i => size(c.predicted[i])],
    c.truth && [`Truth\n${c.sizeUnit}`, i => size(c.truth[i])],
  ].filter(Boolean);
  const titles = ["Class", ...columns.map(([title]) => title)];
  $("#classes thead").replaceChildren(element("tr", {}, ...titles.map(t => element("th", {}, t))));
  $("#classes tbody").replaceChildren(...review.classes.map(({ name, colour }, i) => {
    const box = element("input", { type: "checkbox", ariaLabel: name, onchange: () => toggle(i + 1) });
    box.style.accentColor = colour;
    const label = element("td", { title: name }, box, element("button", { onclick: () => goTo(i + 1) }, name));
    const className = c.predicted[i] || c.truth?.[i] ? "" : "quiet";
    return element("tr", { className }, label, ...columns.map(([, cell]) => element("td", {}, cell(i))));
  }));
}

function describeGrid({ shape, fullShape, extent, sides, image }) {
  const axes = fullShape[0] > 1 ? [2, 1, 0] : [2, 1], join = values => axes.map(values).join(" × ");
  const facts = [join(a => fullShape[a])];
  if (sides) facts.push(`${join(a => +(extent[a] / fullShape[a]).toFixed(2))} mm`);
  else if (axes.length === 3) facts.push("no spacing or orientation in the file");
  if (axes.some(a => shape[a] !== fullShape[a])) facts.push(`shown at ${join(a => shape[a])}`);
  if (!image) facts.push("masks only");
  return facts.join(" · ");
}
