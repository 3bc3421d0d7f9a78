// Only a page of rows is ever in the document, so a long search stays quick to sort.
const PAGE = 25, SCORE = 4;
const byId = (id) => document.getElementById(id);
const rows = JSON.parse(byId("rows").textContent);
const headers = [...byId("trials").tHead.rows[0].cells];
let start = 0;

function draw() {
  const wanted = byId("filter").value.trim().toLowerCase();
  const shown = wanted ? rows.filter((row) => row.join(" ").toLowerCase().includes(wanted)) : rows;
  const body = byId("trials").tBodies[0];
  body.replaceChildren();
  for (const [id, stage, strategy, state, , params, seconds, genotype, error, score] of shown.slice(start, start + PAGE)) {
    const line = body.insertRow();
    [id, stage, strategy, state, score, params?.toLocaleString("en"), seconds?.toFixed(1), genotype].forEach((value, column) => {
      Object.assign(line.insertCell(), { textContent: value ?? "-", className: headers[column].className });
    });
    line.title = error ? `${genotype}\n${error}` : genotype;
  }
  const end = Math.min(shown.length, start + PAGE);
  byId("range").textContent = `${Math.min(start + 1, end)} to ${end} of ${shown.length.toLocaleString("en")}`;
  byId("previous").disabled = start === 0;
  byId("next").disabled = end === shown.length;
}

function sortBy(column) {
  const first = column === SCORE ? byId("rows").dataset.best : "ascending";
  const reversed = first === "ascending" ? "descending" : "ascending";
  const order = headers[column].getAttribute("aria-sort") === first ? reversed : first;
  headers.forEach((header) => header.removeAttribute("aria-sort"));
  headers[column].setAttribute("aria-sort", order);
  const sign = order === "ascending" ? 1 : -1;
  rows.sort(({ [column]: a }, { [column]: b }) => (a === null) - (b === null) || sign * ((a > b) - (a < b)));
  start = 0;
  draw();
}

headers.forEach((header, column) => header.addEventListener("click", () => sortBy(column)));
byId("filter").addEventListener("input", () => { start = 0; draw(); });
byId("previous").addEventListener("click", () => { start -= PAGE; draw(); });
byId("next").addEventListener("click", () => { start += PAGE; draw(); });
sortBy(SCORE);
