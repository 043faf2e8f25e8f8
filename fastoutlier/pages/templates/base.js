"use strict";
// A button in a header sorts by the cells' data-key, or else their text. An empty key comes last.
const collator = new Intl.Collator(undefined, { numeric: true });
for (const button of document.querySelectorAll("table.sortable th button")) {
  const header = button.closest("th"), body = header.closest("table").tBodies[0];
  button.addEventListener("click", () => {
    const sign = header.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    for (const other of header.parentNode.cells) other.removeAttribute("aria-sort");
    header.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    const entries = Array.from(body.rows, (row) => {
      const cell = row.cells[header.cellIndex];
      return { row, key: cell.dataset.key ?? cell.textContent, isText: !("key" in cell.dataset) };
    });
    entries.sort((a, b) => (a.key === "") - (b.key === "")
      || sign * (a.isText ? collator.compare(a.key, b.key) : a.key - b.key));
    body.replaceChildren(...entries.map((entry) => entry.row));
  });
}

// A select keeps the rows of its table whose data-group is its value. A link can choose for it.
for (const select of document.querySelectorAll("select[data-table]")) {
  const rows = document.getElementById(select.dataset.table).tBodies[0].rows;
  const filter = () => {
    let shown = 0;
    for (const row of rows) {
      row.hidden = select.value !== "" && row.dataset.group !== select.value;
      shown += !row.hidden;
    }
    const total = select.selectedOptions[0].dataset.total;
    document.querySelector(`output[for="${select.id}"]`).value =
      `Showing ${shown.toLocaleString("en")} of ${total}.`;
  };
  select.addEventListener("change", filter);
  addEventListener("pageshow", filter);
  for (const link of document.querySelectorAll(`a[data-select="${select.id}"]`)) {
    link.addEventListener("click", () => {
      select.value = link.dataset.group;
      filter();
    });
  }
}
