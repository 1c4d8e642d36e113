// Filters, the keyboard, and opening and closing a cell.

const allSizes = distinct(cells.map((cell) => cell.size)).sort((a, b) => a - b);
const pressed = new Set();

function currentFilter() {
  const words = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  const backend = byId("backend").value;
  const size = Number(byId("size").value);
  const news = byId("news").checked && byId("news").dataset.key;
  return {
    sizes: size ? [size] : allSizes,
    idle: byId("idle").checked || backend !== "" || pressed.has("untested") || pressed.has("not-applicable"),
    shows: (cell) => (!backend || cell.backend === backend) && (!size || cell.size === size),
    // A row stays whole if one of its cells matches: the neighbours are what it is compared with.
    matches: (cell) =>
      (!pressed.size || pressed.has(cell.verdict)) &&
      (!news || cell[news]) &&
      words.every((word) => searchText(cell).includes(word)),
  };
}

function searchText(cell) {
  const { title, tags } = scenarios[cell.scenario];
  return (cell.text ??= [nameOf(cell), title, ...tags, cell.cause].join(" ").toLowerCase());
}

function redraw() {
  drawMap(currentFilter());
}

function refilter() {
  view.pages = 1;
  redraw();
}

function focusOn(node) {
  if (!node) return;
  map.querySelector("[tabindex='0']")?.setAttribute("tabindex", -1);
  node.setAttribute("tabindex", 0);
  node.focus();
}

const findButton = (test) => [...map.querySelectorAll("button")].find((node) => test(targets.get(node)));
const tileOf = (cell) => findButton((target) => target.cell === cell && !target.row.folded);

function openCell(cell) {
  const drawn = view.chosen && tileOf(cell); // going from cell to cell needs no new layout
  view.chosen = cell;
  view.unfolded.add(`${cell.scenario} ${cell.backend}`);
  fillPanel(cell, closeCell);
  if (!drawn) redraw();
  const tile = tileOf(cell);
  map.querySelector("[aria-current]")?.removeAttribute("aria-current");
  tile?.setAttribute("aria-current", true);
  if (tile) focusOn(tile);
  else panel.focus();
  history.replaceState(null, "", `#${encodeURIComponent(cell.id)}`);
}

function closeCell() {
  const cell = view.chosen;
  view.chosen = null;
  panel.hidden = true;
  redraw();
  focusOn(tileOf(cell));
  history.replaceState(null, "", location.href.split("#")[0]);
}

function toggleFold(group) {
  if (!view.unfolded.delete(group.key)) view.unfolded.add(group.key);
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

function openFromAddress() {
  const cell = cells.find((each) => `#${encodeURIComponent(each.id)}` === location.hash);
  if (cell) openCell(cell);
}

function buildFilters() {
  const options = { backend: distinct(cells.map((cell) => cell.backend)), size: allSizes };
  for (const [id, values] of Object.entries(options)) {
    byId(id).append(...values.map((value) => element("option", { value }, id === "size" ? counted(value, "rank") : value)));
    byId(id).hidden = values.length < 2;
  }
  byId("idle").parentNode.hidden = !groups.some((group) => group.idle);
  const having = groupBy(cells, (cell) => cell.verdict);
  for (const verdict of VERDICTS.filter((each) => having.has(each))) {
    const toggle = ({ currentTarget }) => {
      if (!pressed.delete(verdict)) pressed.add(verdict);
      currentTarget.setAttribute("aria-pressed", pressed.has(verdict));
      refilter();
    };
    const sign = element("span", { class: `tile ${verdict}`, "aria-hidden": true }, SIGNS[verdict]);
    const text = `${having.get(verdict).length.toLocaleString("en")} ${verdict}`;
    byId("verdicts").append(button({ "aria-pressed": false, "data-verdict": verdict }, toggle, sign, text));
  }
}

byId("search").addEventListener("input", refilter);
for (const id of ["backend", "size", "news", "idle"]) byId(id).addEventListener("change", refilter);
byId("more").addEventListener("click", () => {
  const drawn = map.tBodies[0].rows.length;
  view.pages += 1;
  redraw();
  focusOn(map.tBodies[0].rows[drawn].querySelector("button"));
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
  if (view.chosen && cell && !row.folded) openCell(cell);
  else focusOn(next);
});
byId("changes")?.addEventListener("click", ({ target }) => {
  const members = cells.filter((cell) => scenarios[cell.scenario].name === target.dataset.scenario);
  if (members.length) openCell(mostTelling(members.reverse())); // reversed: the target wins a tie
});
document.addEventListener("keydown", (event) => {
  if (event.target === byId("search")) return;
  if (event.key === "Escape" && view.chosen) closeCell();
  if (event.key === "/") {
    event.preventDefault();
    byId("search").focus();
  }
});
window.addEventListener("hashchange", openFromAddress);

buildFilters();
byId("filters").hidden = document.querySelector("main").hidden = false;
redraw();
openFromAddress();
