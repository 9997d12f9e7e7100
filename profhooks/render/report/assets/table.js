// A table that sorts and filters. Rows are indexes into the caller's columns, and only a page of them is drawn.

const TABLE_PAGE_ROWS = 10;

// A column is {title, value(row)}. With `format` it holds numbers; with `cell(row)` it draws its own content.
const textColumn = (title, values) => ({ title, value: (row) => values[row] ?? "" });
const numberColumn = (title, values, format) => ({ title, value: (row) => values[row], format });
const sourceColumn = (source, title = "Source") => ({
  title,
  value: (row) => shortSource(source(row)),
  cell: (row) => source(row) && element("code", { title: source(row) }, shortSource(source(row))),
});

function shareColumn(values, total, colour = () => "--c0") {
  const value = (row) => (total ? values[row] / total : null);
  const bar = (row) => element("i", { style: `width:${100 * Math.min(1, value(row))}%;background:var(${colour(row)})` });
  return { title: "Share", value, format: formatShare, cell: (row) => element("span", { class: "share" }, element("span", {}, bar(row)), formatShare(value(row))) };
}

class DataTable {
  constructor(host, filter = null) {
    Object.assign(this, { host, filter, chosenOrder: null });
    filter?.addEventListener("input", () => this.draw());
  }

  // `rows` come in order of the column `sortTitle`, largest first. An order that the reader chose outlasts them.
  show(columns, rows, sortTitle, isMarked = () => false) {
    const hasValues = (column) => rows.some((row) => (column.value(row) ?? "") !== "");
    const limit = Math.max(TABLE_PAGE_ROWS, rows.findLastIndex(isMarked) + 1);
    Object.assign(this, { columns: columns.filter((column) => column.title === sortTitle || hasValues(column)), rows, isMarked, limit });
    this.order = { title: sortTitle, isDescending: true };
    if (this.columns.some((column) => column.title === this.chosenOrder?.title)) this.sort(this.chosenOrder);
    this.draw();
  }

  sort(order) {
    const { value } = this.columns.find((column) => column.title === order.title), sign = order.isDescending ? -1 : 1;
    this.order = this.chosenOrder = order;
    this.rows.sort((first, second) => {
      const a = value(first), b = value(second);
      return (a === null) - (b === null) || (a < b ? -sign : a > b ? sign : 0);
    });
  }

  heading({ title, format }) {
    const isSorted = title === this.order.title;
    const onclick = () => {
      this.sort({ title, isDescending: isSorted ? !this.order.isDescending : Boolean(format) });
      this.draw();
      this.host.querySelector("[aria-sort] button").focus();
    };
    const direction = this.order.isDescending ? "descending" : "ascending";
    return element("th", { class: format && "number", "aria-sort": isSorted ? direction : undefined }, element("button", { onclick }, title));
  }

  row(row) {
    return element("tr", { class: this.isMarked(row) ? "marked" : undefined }, ...this.columns.map(({ title, value, format, cell }) => {
      const attributes = { class: format && "number", "data-title": title, "data-value": format && (value(row) ?? undefined) };
      return element("td", attributes, cell ? cell(row) : (format ?? String)(value(row)));
    }));
  }

  draw() {
    const wanted = this.filter?.value.trim().toLowerCase(), texts = this.columns.filter((column) => !column.format);
    const rows = wanted ? this.rows.filter((row) => texts.some((column) => column.value(row).toLowerCase().includes(wanted))) : this.rows;
    const body = rows.slice(0, this.limit).map((row) => this.row(row));
    const onclick = () => {
      this.limit += 100;
      this.draw();
      this.host.querySelector(".more button")?.focus({ preventScroll: true });
    };
    const head = element("thead", {}, element("tr", {}, ...this.columns.map((column) => this.heading(column))));
    const hasMore = rows.length > body.length;
    const count = element("p", { class: "more note" }, `${body.length} of ${plural(rows.length, "row")} `, hasMore && element("button", { onclick }, "Show more"));
    this.host.replaceChildren(element("div", { class: "scroll" }, element("table", { class: "data" }, head, element("tbody", {}, ...body))));
    if (hasMore || wanted || !rows.length) this.host.append(count);
  }
}
