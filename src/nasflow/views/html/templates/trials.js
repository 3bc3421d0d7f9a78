// The table of trials. Only a page of rows is ever in the document, so a long search stays quick to sort.
// The filter, the order and the page are kept in the address, so that they survive Back and a reload.
const PAGE = 25, SCORE = 4;
const byId = (id) => document.getElementById(id);
const searchable = (text) => text.toLowerCase().replaceAll(",", "");
let rows = [], view;

function readView() {
  const kept = new URLSearchParams(location.hash.slice(1));
  const sorted = Number(kept.get("sort") ?? SCORE), columns = byId("trials").tHead.rows[0].cells;
  view = {
    filter: kept.get("filter") ?? "",
    sort: columns[sorted] ? sorted : SCORE,
    reversed: kept.get("reversed") === "true",
    page: Math.max(0, parseInt(kept.get("page")) || 0),
  };
  byId("filter").value = view.filter;
}

function changeView(changes) {
  Object.assign(view, changes);
  history.replaceState(null, "", `#${new URLSearchParams(view)}`);
  drawTrials();
}

function drawTrials() {
  const { tHead, tBodies: [body], dataset: { link } } = byId("trials"), headers = [...tHead.rows[0].cells];
  const isAscending = (view.sort !== SCORE || byId("rows").dataset.best === "ascending") !== view.reversed;
  for (const header of headers) header.removeAttribute("aria-sort");
  headers[view.sort].setAttribute("aria-sort", isAscending ? "ascending" : "descending");
  const words = searchable(view.filter).split(/\s+/).filter(Boolean), sign = isAscending ? 1 : -1;
  const shown = rows.filter((row) => words.every((word) => row.text.includes(word))).sort((first, second) => {
    const a = first.values[view.sort], b = second.values[view.sort];
    return (a === null) - (b === null) || sign * ((a > b) - (a < b));
  });
  const start = view.page * PAGE < shown.length ? view.page * PAGE : 0, end = Math.min(shown.length, start + PAGE);
  const focused = body.contains(document.activeElement) && document.activeElement.textContent;
  body.replaceChildren();
  for (const { cells: [id, ...cells], error } of shown.slice(start, end)) {
    const line = body.insertRow();
    const number = link ? Object.assign(document.createElement("a"), { href: link + id, textContent: id }) : id;
    [number, ...cells].forEach((value, at) => Object.assign(line.insertCell(), { className: headers[at].className }).append(value));
    line.title = error ? `${cells.at(-1)}\n${error}` : cells.at(-1);
    if (id === focused) number.focus({ preventScroll: true });
  }
  byId("range").textContent = `${Math.min(start + 1, end)} to ${end} of ${shown.length.toLocaleString("en")}`;
  byId("previous").disabled = start === 0;
  byId("next").disabled = end === shown.length;
}

// A live page calls this again when the rows have changed.
function loadTrials() {
  if (!byId("trials")) return;
  // A cell is its text, or else the value that it is sorted by and its text. The last entry of a row is its error.
  rows = JSON.parse(byId("rows").textContent).map((row) => {
    const error = row.pop(), cells = row.map((cell) => Array.isArray(cell) ? cell[1] : String(cell));
    const values = row.map((cell) => Array.isArray(cell) ? cell[0] : cell);
    return { cells, values, error, text: searchable([...cells, error ?? ""].join(" ")) };
  });
  if (!view) readView();
  byId("trials").tHead.onclick = ({ target }) => {
    const sort = target.closest("th")?.cellIndex ?? view.sort;
    changeView({ sort, reversed: sort === view.sort && !view.reversed, page: 0 });
  };
  byId("filter").oninput = ({ target }) => changeView({ filter: target.value, page: 0 });
  byId("previous").onclick = () => changeView({ page: view.page - 1 });
  byId("next").onclick = () => changeView({ page: view.page + 1 });
  drawTrials();
}

addEventListener("hashchange", () => byId("trials") && (readView(), drawTrials()));
loadTrials();
