// The reader's accept, reject and note for each case: kept by the browser, and saved as a CSV.

class Decisions {
  constructor() {
    this.isKept = true;
    this.load();
  }

  load() {
    this.byCase = new Map(review.cases.map(c => {
      const kept = this.stored(storage => JSON.parse(storage.getItem(Decisions.keyOf(c))));
      return [c, { decision: "", note: "", ...kept }];
    }));
  }

  // A case's key is that of its content, so a new mask does not inherit the old one's verdict.
  static keyOf(c) {
    return `lapformer review ${c.key ?? location.pathname} ${c.name}`;
  }

  // Browsers can be told to refuse all storage.
  stored(use) {
    try {
      return use(localStorage);
    } catch {
      this.isKept = false;
      return null;
    }
  }

  of(c) {
    return this.byCase.get(c);
  }

  set(c, changes) {
    const entry = Object.assign(this.of(c), changes);
    this.stored(storage => storage.setItem(Decisions.keyOf(c), JSON.stringify(entry)));
  }

  get rows() {
    const rows = review.cases.map(c => [c.name, this.of(c).decision, this.of(c).note]);
    return rows.filter(([, decision, note]) => decision || note);
  }

  download() {
    const inert = text => (/^'*[=+\-@\t\r]/.test(text) ? `'${text}` : text); // never a formula
    const quoted = text => (/[",;\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text);
    const lines = [["case", "decision", "note"], ...this.rows].map(row => `${row.map(inert).map(quoted)}\r\n`);
    const href = URL.createObjectURL(new Blob(lines, { type: "text/csv" }));
    element("a", { href, download: "review.csv" }).click();
  }
}
