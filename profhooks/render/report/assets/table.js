// A table that sorts and filters. Rows are indexes into the caller's columns, and only a page of them is drawn.

const TABLE_PAGE_ROWS = 12;

class DataTable {
  constructor(host, filter) {
    Object.assign(this, { host, filter });
    filter.addEventListener("input", () => this.draw());
  }

  // A column is {title, value(row)}, with `format` if it holds numbers.
  show(columns, rows, sortTitle) {
    const hasValues = (column) => column.title === sortTitle || rows.some((row) => (column.value(row) ?? "") !== "");
    Object.assign(this, { columns: columns.filter(hasValues), rows, sortTitle, isDescending: true, limit: TABLE_PAGE_ROWS });
    this.draw();
  }

  sortBy(column) {
    this.isDescending = column.title === this.sortTitle ? !this.isDescending : Boolean(column.format);
    this.sortTitle = column.title;
    const sign = this.isDescending ? -1 : 1;
    this.rows.sort((first, second) => {
      const a = column.value(first), b = column.value(second);
      return (a === null) - (b === null) || (a < b ? -sign : a > b ? sign : 0);
    });
    this.draw();
    this.host.querySelector("[aria-sort] button").focus();
  }

  draw() {
    const wanted = this.filter.value.trim().toLowerCase(), texts = this.columns.filter((column) => !column.format);
    const rows = wanted ? this.rows.filter((row) => texts.some((column) => column.value(row).toLowerCase().includes(wanted))) : this.rows;
    const side = (column) => (column.format ? "number" : undefined);
    const head = this.columns.map((column) => {
      const order = column.title === this.sortTitle ? (this.isDescending ? "descending" : "ascending") : undefined;
      return element("th", { class: side(column), "aria-sort": order }, element("button", { onclick: () => this.sortBy(column) }, column.title));
    });
    const body = rows.slice(0, this.limit).map((row) =>
      element("tr", {}, ...this.columns.map((column) => {
        const value = column.value(row);
        return element("td", { class: side(column), "data-value": column.format ? value ?? undefined : undefined }, (column.format ?? String)(value));
      })),
    );
    const onclick = () => {
      this.limit += 100;
      this.draw();
      this.host.querySelector(".more button")?.focus({ preventScroll: true });
    };
    this.host.replaceChildren(
      element("div", { class: "scroll" }, element("table", {}, element("thead", {}, element("tr", {}, ...head)), element("tbody", {}, ...body))),
      element("p", { class: "more note" }, `${body.length} of ${plural(rows.length, "row")} `, rows.length > body.length && element("button", { onclick }, "Show more")),
    );
  }
}
