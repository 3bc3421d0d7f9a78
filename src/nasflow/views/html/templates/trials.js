// The table of trials. Only a page of rows is ever in the document, so a long search stays quick to sort.
const PAGE = 25, SCORE = 4;
const byId = (id) => document.getElementById(id);
let rows = [], start = 0, sorted = SCORE, isReversed = false;

function drawTrials() {
  const wanted = byId("filter").value.trim().toLowerCase();
  const shown = wanted ? rows.filter((row) => row.join(" ").toLowerCase().includes(wanted)) : rows;
  const { tHead, tBodies: [body], dataset: { link } } = byId("trials");
  if (start >= shown.length) start = 0;
  body.replaceChildren();
  for (const [id, stage, strategy, state, , params, seconds, genotype, error, score] of shown.slice(start, start + PAGE)) {
    const line = body.insertRow();
    const number = link ? Object.assign(document.createElement("a"), { href: link + id, textContent: id }) : id;
    [number, stage, strategy, state, score, params?.toLocaleString("en"), seconds?.toFixed(1), genotype].forEach((value, column) => {
      Object.assign(line.insertCell(), { className: tHead.rows[0].cells[column].className }).append(value ?? "-");
    });
    line.title = error ? `${genotype}\n${error}` : genotype;
  }
  const end = Math.min(shown.length, start + PAGE);
  byId("range").textContent = `${Math.min(start + 1, end)} to ${end} of ${shown.length.toLocaleString("en")}`;
  byId("previous").disabled = start === 0;
  byId("next").disabled = end === shown.length;
}

function sortTrials() {
  const isAscending = (sorted !== SCORE || byId("rows").dataset.best === "ascending") !== isReversed;
  const headers = byId("trials").tHead.rows[0].cells, sign = isAscending ? 1 : -1;
  for (const header of headers) header.removeAttribute("aria-sort");
  headers[sorted].setAttribute("aria-sort", isAscending ? "ascending" : "descending");
  rows.sort(({ [sorted]: a }, { [sorted]: b }) => (a === null) - (b === null) || sign * ((a > b) - (a < b)));
  drawTrials();
}

// A live page calls this again when the rows have changed. The filter, the order and the page stay as they are.
function loadTrials() {
  if (!byId("trials")) return;
  rows = JSON.parse(byId("rows").textContent);
  byId("trials").tHead.onclick = ({ target }) => {
    const column = target.closest("th")?.cellIndex ?? sorted;
    [sorted, isReversed, start] = [column, column === sorted && !isReversed, 0];
    sortTrials();
  };
  byId("filter").oninput = () => { start = 0; drawTrials(); };
  byId("previous").onclick = () => { start -= PAGE; drawTrials(); };
  byId("next").onclick = () => { start += PAGE; drawTrials(); };
  sortTrials();
}

loadTrials();
