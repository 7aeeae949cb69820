// Sort a table by a column when its header is clicked, or activated from the keyboard.
const collator = new Intl.Collator(undefined, { numeric: true });
for (const header of document.querySelectorAll(".sortable th")) {
  const sort = () => {
    const sign = header.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    for (const other of header.parentElement.children) other.removeAttribute("aria-sort");
    header.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    const number = (text) => (text.startsWith("<") ? 0 : parseFloat(text.replaceAll(",", "")));
    const compare = header.classList.contains("number") ? (a, b) => number(a) - number(b) : collator.compare;
    const body = header.closest("table").tBodies[0];
    const rows = [...body.rows].map((row) => [row.cells[header.cellIndex].textContent, row]);
    rows.sort(([a], [b]) => (a === "") - (b === "") || sign * compare(a, b)); // Blanks stay last.
    body.replaceChildren(...rows.map(([, row]) => row));
  };
  header.tabIndex = 0;
  header.addEventListener("click", sort);
  header.addEventListener("keydown", (event) => event.key === "Enter" && sort());
}
