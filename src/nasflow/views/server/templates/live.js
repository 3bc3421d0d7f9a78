
// Keeps a page up to date: it fetches its own address again, and changes only the elements that differ.
const PAUSE_MS = 1500, LATE_MS = 10000;
const IDLE_FACTOR = 4; // A slow refresh is followed by a pause this many times as long.

const keyOf = (element) => `${element.nodeName} ${element.id || element.dataset.key || ""}`;
const textOf = (element) => [...element.childNodes].map((node) => node.data ?? "\0").join("");

// Makes `old` look like `fresh`. The elements that stay keep their scroll position, their zoom and their focus.
function update(old, fresh) {
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  if (fresh.hasAttribute("data-own")) return;
  for (const name of old.getAttributeNames()) if (name !== "open" && !fresh.hasAttribute(name)) old.removeAttribute(name);
  const unused = Map.groupBy(old.children, keyOf), children = [...fresh.childNodes];
  const kept = children.map((child) => child instanceof Element && unused.get(keyOf(child))?.shift());
  const keptElements = kept.filter(Boolean);
  const isSame = textOf(old) === textOf(fresh) && [...old.children].every((child, at) => child === keptElements[at]);
  children.forEach((child, at) => kept[at] && update(kept[at], child));
  if (isSame) return;
  for (const child of [...old.childNodes]) if (!kept.includes(child)) child.remove();
  let next = old.firstChild;
  children.forEach((child, at) => {
    if (kept[at] === next) next = next.nextSibling;
    else old.insertBefore(kept[at] || child, next);
  });
}

// Returns the element that the reader is looking at, which must not move when sections above it grow.
function inView() {
  const isShown = (element) => element.getBoundingClientRect().bottom > 0 && element.getBoundingClientRect().top < innerHeight;
  const cards = scrollY ? [...document.querySelectorAll("main .card")].filter(isShown) : [];
  const isUsed = (card) => card.matches(":hover") || card.contains(document.activeElement);
  return cards.find(isUsed) ?? cards.find((card) => card.getBoundingClientRect().bottom > innerHeight / 2);
}

function warn(reason) {
  byId("stale").textContent = reason ? `This page is out of date: ${reason}` : "";
}

async function refresh() {
  const version = byId("results")?.dataset.version ?? "";
  const response = await fetch(location.href, { headers: { "Nasflow-Results": version } });
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!response.ok && !byId("problem")) return warn(fresh.getElementById("problem")?.textContent ?? `error ${response.status}`);
  const atEnd = [...document.querySelectorAll(".log")].filter((log) => log.scrollTop + log.clientHeight >= log.scrollHeight - 2);
  const focused = document.activeElement, anchor = inView(), top = anchor?.getBoundingClientRect().top;
  update(document.querySelector("main"), fresh.querySelector("main"));
  for (const log of atEnd) log.scrollTop = log.scrollHeight;
  document.title = fresh.title;
  if (byId("results")?.dataset.version !== version) loadTrials();
  if (focused.isConnected && focused !== document.activeElement) focused.focus({ preventScroll: true });
  if (anchor?.isConnected) scrollBy(0, anchor.getBoundingClientRect().top - top);
  warn("");
}

async function follow() {
  const started = performance.now(), late = setTimeout(warn, LATE_MS, "the server is waiting for the store");
  if (!document.hidden) await refresh().catch(() => warn("the server does not answer"));
  clearTimeout(late);
  setTimeout(follow, Math.min(LATE_MS, Math.max(PAUSE_MS, IDLE_FACTOR * (performance.now() - started))));
}

for (const log of document.querySelectorAll(".log")) log.scrollTop = log.scrollHeight;
setTimeout(follow, PAUSE_MS);
