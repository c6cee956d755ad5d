// A table that can be searched and sorted, and whose rows open.
//
// Its content is `{columns, rows, note, matches, isLive, open}`. A column is `{name, value, show, isNumber}`.

const PAGE_ROWS = 20;

class Table {
  constructor() {
    byId("table-filter").onchange = () => this.select();
    byId("table-more").onclick = () => {
      const rows = this.selected.slice(this.drawn, (this.drawn += 5 * PAGE_ROWS));
      this.body.append(...rows.map((row) => this.row(row)));
      this.count();
    };
  }

  show(content) {
    Object.assign(this, { content, sortedBy: null });
    this.select();
  }

  sort(column) {
    this.descending = this.sortedBy === column ? !this.descending : !!column.isNumber;
    this.sortedBy = column;
    this.select();
    byId("table").querySelector("th[aria-sort] button").focus();
  }

  select() {
    const { columns, rows, matches, isLive } = this.content;
    const [words, when] = [searchedWords(), byId("table-filter").value];
    this.selected = rows.filter((row) => (when === "all" || isLive(row, when)) && words.every((word) => matches(row, word)));
    if (this.sortedBy) {
      const [{ value }, sign] = [this.sortedBy, this.descending ? -1 : 1];
      this.selected.sort((first, second) => sign * ((value(first) > value(second)) - (value(first) < value(second))));
    }
    const heading = (column) => {
      const cell = element(column.isNumber ? "th.number" : "th", button("button", () => this.sort(column), column.name));
      return Object.assign(cell, column === this.sortedBy && { ariaSort: this.descending ? "descending" : "ascending" });
    };
    this.drawn = PAGE_ROWS;
    this.body = element("tbody", this.selected.slice(0, this.drawn).map((row) => this.row(row)));
    byId("table").replaceChildren(element("table", element("thead", element("tr", element("td"), columns.map(heading))), this.body));
    this.count();
  }

  row(row) {
    const { columns, open } = this.content;
    const opener = Object.assign(element("button.opener"), { ariaLabel: "Details", ariaExpanded: false });
    const cells = columns.map(({ value, show = String, isNumber }) => element(isNumber ? "td.number" : "td", show(value(row), row)));
    const line = element("tr.opens", element("td", opener), cells);
    line.onclick = ({ target }) => {
      // A click that selects text, such as an address to copy, does not open the row.
      if (target !== opener && !getSelection().isCollapsed) return;
      opener.ariaExpanded = opener.ariaExpanded !== "true";
      if (opener.ariaExpanded === "false") return line.nextSibling.remove();
      line.after(element("tr.opened", Object.assign(element("td", open(row)), { colSpan: columns.length + 1 })));
    };
    return line;
  }

  count() {
    const found = this.selected.length;
    byId("table-more").hidden = this.drawn >= found;
    const shown = this.drawn < found ? `${number(this.drawn)} of ` : "";
    byId("table-note").textContent = `${shown}${counted(found, "row")}. ${this.content.note}`;
  }
}

