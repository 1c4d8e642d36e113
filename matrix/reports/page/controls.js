// The filters' controls, the keyboard, and opening and closing a cell.

const verdictButtons = [...byId("verdicts").querySelectorAll("button")];
const openers = [...document.querySelectorAll("[data-opens]")];
const findButton = (test) => [...map.querySelectorAll("button")].find((node) => test(targets.get(node)));
const tileOf = (cell) => findButton((target) => target.cell === cell && !target.row.folded);

function redraw(wanted) {
  const filter = currentFilter();
  for (const name of FIELDS) if (byId(name).value !== view[name]) byId(name).value = view[name];
  for (const name of BOXES) byId(name).checked = view[name];
  const having = groupBy(cells.filter(filter.counts), (cell) => cell.verdict);
  for (const node of verdictButtons) {
    node.setAttribute("aria-pressed", view.verdicts.has(node.dataset.verdict));
    node.querySelector(".count").textContent = (having.get(node.dataset.verdict)?.length ?? 0).toLocaleString("en");
  }
  drawMap(filter, wanted);
}

function refilter() {
  pages.first = pages.last = 0;
  writeAddress(false);
  redraw();
}

function focusOn(node) {
  if (!node) return;
  map.querySelector("[tabindex='0']")?.setAttribute("tabindex", -1);
  node.setAttribute("tabindex", 0);
  node.focus({ preventScroll: true });
  node.scrollIntoView({ block: "nearest", inline: "nearest" });
}

function markChosen() {
  const tile = tileOf(view.chosen);
  map.querySelector("[aria-current]")?.removeAttribute("aria-current");
  tile?.setAttribute("aria-current", true);
  byId("sides").scrollIntoView({ block: "nearest" });
  if (tile) focusOn(tile);
  else panel.focus();
}

// Each step of the history keeps where the reader was when they left it.
function notePlace() {
  const { scrollTop, scrollLeft } = byId("scroller");
  const focus = openers.indexOf(document.activeElement);
  history.replaceState({ top: scrollY, scrollTop, scrollLeft, focus, pages: { ...pages } }, "");
}

function returnTo(place) {
  const { scrollTop, scrollLeft } = place;
  Object.assign(byId("scroller"), { scrollTop, scrollLeft });
  openers[place.focus]?.focus({ preventScroll: true });
  scrollTo(0, place.top);
}

function openCell(cell, isAStep = true, entry = undefined) {
  if (isAStep) notePlace();
  const isDrawn = view.chosen && tileOf(cell); // going from cell to cell needs no new layout
  view.chosen = cell;
  view.entry = entry;
  fillPanel(cell, closeCell);
  if (!isDrawn) {
    makeRoomFor(cell);
    redraw(cell);
  }
  writeAddress(isAStep);
  markChosen();
}

function makeRoomFor(cell) {
  const isHidden = () => indexOfRow(rowsFor(currentFilter()), cell) < 0;
  if (isHidden()) view.unfolded.add(groupKeyOf(cell));
  if (isHidden()) clearFilters();
  if (isHidden()) view.idle = true;
}

function closeCell() {
  const { chosen: cell, entry } = view;
  notePlace();
  view.chosen = null;
  panel.hidden = true;
  writeAddress(true);
  redraw();
  if (entry) entry.querySelector("button").focus();
  else focusOn(tileOf(cell));
}

function followAddress(place) {
  readAddress();
  Object.assign(pages, place?.pages ?? { first: 0, last: 0 });
  panel.hidden = true;
  if (view.chosen) fillPanel(view.chosen, closeCell);
  redraw(view.chosen);
  if (view.chosen) markChosen();
  if (place) returnTo(place);
}

function toggle(set, member) {
  if (!set.delete(member)) set.add(member);
}

function toggleFold(group) {
  toggle(view.unfolded, group.key);
  writeAddress(false);
  redraw();
  focusOn(findButton((target) => target.row.group === group && !target.cell));
}

function neighbour(node, key) {
  const row = node.closest("tr");
  const buttons = [...row.querySelectorAll("button")];
  const at = buttons.indexOf(node);
  const sideways = { ArrowLeft: at - 1, ArrowRight: at + 1, Home: 0, End: buttons.length - 1 };
  if (key in sideways) return buttons[sideways[key]] ?? node;
  const step = { ArrowUp: -1, ArrowDown: 1, PageUp: -15, PageDown: 15 }[key];
  if (!step) return null;
  const rows = row.parentNode.rows;
  const next = rows[Math.min(Math.max(row.sectionRowIndex + step, 0), rows.length - 1)];
  return next.cells[node.parentNode.cellIndex].querySelector("button") ?? next.querySelector("button");
}

function fillChoices() {
  const choices = {
    torch: torches.map(({ label }) => [label, `On torch ${label}`]),
    backend: distinct(cells.map((cell) => cell.backend)).map((name) => [name, name]),
    size: allSizes.map((size) => [size, counted(size, "rank")]),
  };
  for (const [id, options] of Object.entries(choices)) {
    byId(id).append(...options.map(([value, text]) => element("option", { value }, text)));
    byId(id).hidden = options.length < 2;
  }
  byId("idle").parentNode.hidden = !groups.some((group) => group.idle);
}

for (const name of [...FIELDS, ...BOXES]) {
  byId(name).addEventListener(name === "search" ? "input" : "change", ({ target }) => {
    view[name] = BOXES.includes(name) ? target.checked : target.value;
    refilter();
  });
}
for (const node of verdictButtons) {
  node.addEventListener("click", () => {
    toggle(view.verdicts, node.dataset.verdict);
    refilter();
  });
}
byId("more").addEventListener("click", () => {
  const drawn = map.tBodies[0].rows.length;
  pages.last += 1;
  redraw();
  focusOn(map.tBodies[0].rows[drawn].querySelector("button"));
});
byId("earlier").addEventListener("click", () => {
  const drawn = map.tBodies[0].rows.length;
  pages.first -= 1;
  redraw();
  focusOn([...map.tBodies[0].rows].at(-drawn - 1).querySelector("button"));
});
map.addEventListener("click", (event) => {
  const target = targets.get(event.target.closest("button"));
  if (target?.cell) openCell(target.cell);
  else if (target) toggleFold(target.row.group);
});
map.addEventListener("keydown", (event) => {
  const next = targets.has(event.target) && !event.altKey && neighbour(event.target, event.key);
  if (!next) return;
  event.preventDefault();
  const { row, cell } = targets.get(next);
  if (view.chosen && cell && !row.folded) openCell(cell, !event.repeat);
  else focusOn(next);
});
document.addEventListener("click", (event) => {
  const opener = event.target.closest("[data-opens]");
  const cell = cellsById.get(opener?.dataset.opens);
  if (cell) openCell(cell, true, opener.matches(".name") ? opener.closest("li") : undefined);
});
document.addEventListener("keydown", (event) => {
  if (event.target === byId("search")) return;
  if (event.key === "Escape" && view.chosen) closeCell();
  if (event.key === "/") {
    event.preventDefault();
    byId("search").focus();
  }
});
window.addEventListener("popstate", (event) => followAddress(event.state));

// The browser would otherwise scroll the chosen cell out of sight again.
history.scrollRestoration = "manual";
fillChoices();
byId("explorer").hidden = false;
followAddress();
// Where not all releases fit, begin with the newest: most scenarios rule out the oldest, which look empty.
if (!view.chosen) byId("scroller").scrollLeft = byId("scroller").scrollWidth;
