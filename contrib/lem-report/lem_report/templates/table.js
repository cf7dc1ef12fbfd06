const PAGE_SIZE = 25;
const [RECOMMENDED, FEASIBLE] = [0, 1]; // Indices into table.category_names.
const getElement = (id) => document.getElementById(id);
const table = JSON.parse(getElement("table-data").textContent);
const { columns, row_count: rowCount } = table;
const categories = decodeArray(table.categories, Uint8Array);
const historyRows = decodeArray(table.history_rows, Uint32Array);
const order = Uint32Array.from({ length: rowCount }, (_, row) => row);
let visibleRows = order;
let pageStart = 0;
let isBrushed = () => true;

function decodeArray(base64, ArrayType) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  return new ArrayType(bytes.buffer);
}

function appendElement(parent, tag, text = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { textContent: text }));
}

// Show every cell of a table row. The variables have all their digits, so that the design can be copied.
function renderDesign(row, container) {
  container.replaceChildren();
  for (const group of ["Objectives", "Design", "Constraints", "Outputs", "Evaluation"]) {
    const filledColumns = columns.filter((column) => column.group === group && !Number.isNaN(column.values[row]));
    if (!filledColumns.length) continue;
    appendElement(container, "h3", group);
    const list = appendElement(container, "dl");
    for (const column of filledColumns) {
      appendElement(list, "dt", column.name);
      appendElement(list, "dd", formatCell(column, row, group === "Design" ? 17 : 7));
    }
  }
}

function formatCell({ values, labels }, row, digitCount) {
  const value = values[row];
  return labels[value] ?? (Number.isSafeInteger(value) ? value : Number(value.toPrecision(digitCount)));
}

function openDesign(row) {
  renderDesign(row, getElement("design").lastChild);
  getElement("design").showModal();
}

function showPage(start) {
  pageStart = start;
  const body = getElement("evaluations").tBodies[0];
  body.replaceChildren();
  for (const row of visibleRows.subarray(pageStart, pageStart + PAGE_SIZE)) {
    const tableRow = body.insertRow();
    tableRow.classList.toggle("recommended", categories[row] === RECOMMENDED);
    tableRow.tabIndex = 0;
    tableRow.onclick = () => getSelection().type === "Range" || openDesign(row);
    tableRow.onkeydown = (event) => event.key !== "Enter" || (event.preventDefault(), openDesign(row));
    for (const column of columns) {
      const cell = tableRow.insertCell();
      if (Number.isNaN(column.values[row])) continue;
      cell.title = formatCell(column, row, 17);
      cell.textContent = formatCell(column, row, 7);
      cell.classList.toggle("text", column.labels.length > 0);
    }
  }
  const count = visibleRows.length;
  const [from, to, total] = [pageStart + 1, pageStart + PAGE_SIZE, count].map((number) => Math.min(number, count).toLocaleString("en"));
  getElement("page-range").textContent = `${from}–${to} of ${total}${count < rowCount ? ` selected from ${rowCount.toLocaleString("en")}` : ""}`;
  getElement("previous").disabled = pageStart === 0;
  getElement("next").disabled = pageStart + PAGE_SIZE >= count;
}

function applyFilters() {
  const category = getElement("category").value;
  const query = getElement("search").value.trim().toLowerCase();
  const matches = columns.map(({ labels }) => labels.map((label) => label.toLowerCase().includes(query)));
  const hasCategory = (row) => !category || categories[row] == category || (category == FEASIBLE && categories[row] === RECOMMENDED);
  const hasText = (row) => !query || columns.some(({ values }, index) => matches[index][values[row]]);
  visibleRows = order.filter((row) => hasCategory(row) && hasText(row) && isBrushed(row));
  showPage(0);
}

// Empty cells sort last. An objective sorts feasible rows first, and in its better direction the recommended before those.
function sortBy({ values, sign: betterSign }, heading) {
  const sign = { ascending: -1, descending: 1 }[heading.ariaSort] ?? betterSign ?? 1;
  for (const other of heading.parentNode.children) other.ariaSort = null;
  heading.ariaSort = sign > 0 ? "ascending" : "descending";
  const getTier = (row) => (betterSign ? Math.max(categories[row], sign === betterSign ? RECOMMENDED : FEASIBLE) : 0);
  order.sort((a, b) => Number.isNaN(values[a]) - Number.isNaN(values[b]) || getTier(a) - getTier(b) || sign * (values[a] - values[b]) || a - b);
  applyFilters();
}

for (const column of columns) {
  column.values = decodeArray(column.floats, Float64Array);
  const heading = appendElement(getElement("evaluations").tHead.rows[0], "th");
  heading.classList.toggle("text", column.labels.length > 0);
  appendElement(heading, "button", column.name);
  heading.onclick = () => sortBy(column, heading);
}
table.category_names.forEach((name, category) => categories.includes(category) && getElement("category").add(new Option(name, category)));
getElement("category").onchange = getElement("search").oninput = applyFilters;
getElement("previous").onclick = () => showPage(pageStart - PAGE_SIZE);
getElement("next").onclick = () => showPage(pageStart + PAGE_SIZE);
showPage(0);
