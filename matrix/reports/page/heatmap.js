// The rows as a table, with a column for each torch and world size.

const MAX_WORDY_COLUMNS = 6;
const TILES_A_PAGE = 1500; // layout is what costs time, so only this many are drawn at once

const map = byId("map");
const pages = { first: 0, last: 0 };
const targets = new WeakMap(); // a button to its row and cell

// Where a cell is given, the pages that are drawn hold its row.
function drawMap(filter, wanted) {
  const rows = rowsFor(filter);
  const sizes = filter.sizes;
  const columns = Math.max(1, torches.length * sizes.length);
  const rowsAPage = Math.ceil(TILES_A_PAGE / Math.max(columns, 10));
  const page = Math.floor(indexOfRow(rows, wanted) / rowsAPage);
  if (page >= 0 && (page < pages.first || page > pages.last)) pages.first = pages.last = page;
  if (pages.first * rowsAPage >= rows.length) pages.first = pages.last = 0;
  const end = (pages.last + 1) * rowsAPage;
  const drawn = rows.slice(pages.first * rowsAPage, end);
  map.className = columns <= (view.chosen ? 2 : MAX_WORDY_COLUMNS) ? "roomy" : "";
  const body = drawn.map((row, at) => drawRow(row, drawn[at - 1], sizes));
  map.replaceChildren(heading(sizes), element("tbody", {}, body));
  // Keeps a focused tile from scrolling under the names, which stay put.
  byId("scroller").style.setProperty("--names", `${map.rows[0].cells[0].offsetWidth}px`);
  (map.querySelector("[aria-current]") ?? map.querySelector("button"))?.setAttribute("tabindex", 0);
  const part = drawn.length < rows.length ? `${drawn.length.toLocaleString("en")} of ` : "";
  byId("count").textContent = rows.length ? `${part}${counted(rows.length, "row")}.` : "No row matches.";
  byId("sideways").hidden = byId("scroller").scrollWidth <= byId("scroller").clientWidth;
  byId("earlier").hidden = !pages.first;
  byId("more").hidden = end >= rows.length;
}

function heading(sizes) {
  const top = torches.map(({ label, version }) =>
    element(
      "th",
      { class: "torch first", colspan: sizes.length, scope: "colgroup" },
      label,
      version && !version.startsWith(label) && element("small", {}, version),
    ),
  );
  const under = torches.flatMap(() =>
    sizes.map((size, at) =>
      element("th", { class: at ? undefined : "first", scope: "col", title: `World size ${size}` }, `${size}`),
    ),
  );
  const line = (name, middle) =>
    element("tr", {}, element("th", { class: "name" }, name), middle, element("td", { class: "about" }));
  return element("thead", {}, line("torch", top), line("ranks", under));
}

function drawRow(row, above, sizes) {
  const { about } = row.group;
  const places = groupBy(row.members, (cell) => `${cell.torch} ${cell.size}`);
  const tiles = torches.flatMap((_, torch) =>
    sizes.map((size, at) => {
      const members = places.get(`${torch} ${size}`);
      return element("td", { class: at ? undefined : "first" }, members && drawTile(row, members));
    }),
  );
  const [first] = row.members;
  const family = familyOf(row.group);
  const isInAFold = row.inner && above;
  const indented = isInAFold || (about.name !== family && above && familyOf(above.group) === family);
  const name = row.folded ? about.name : nameOf(first);
  const text = isInAFold ? first.params : name.slice(indented ? family.length : 0);
  const label = row.folded ? drawFold(row, text) : element("span", {}, text);
  const backend = !isInAFold && element("span", { class: "backend" }, first.backend);
  return element(
    "tr",
    {},
    element("th", { class: indented ? "name inner" : "name", scope: "row" }, label, " ", backend, drawTags(row)),
    tiles,
    element("td", { class: "about" }, !view.chosen && !indented && about.title),
  );
}

function drawTags(row) {
  const blocking = new Set(row.members.filter((cell) => cell.blocks).map((cell) => cell.change));
  const tags = distinct(row.members.flatMap(tagsOf)).map((tag) =>
    element("span", { class: "tag", "data-tone": blocking.has(tag) ? "blocks" : tag }, tag),
  );
  if (row.folded) tags.unshift(element("span", { class: "tag" }, counted(row.folded, "combination")));
  return tags.flatMap((tag) => [" ", tag]);
}

function drawFold(row, text) {
  const open = view.unfolded.has(row.group.key);
  const node = element("button", { class: "fold", tabindex: -1, "aria-expanded": open }, text);
  targets.set(node, { row });
  return node;
}

// A fold shows its gravest verdict, so that what it hides is never worse than what it shows.
function drawTile(row, members) {
  const { tone, sign } = lookOf(greatest(members, gravityOf));
  const alike = members.filter((other) => lookOf(other).tone === tone);
  const cell = greatest(alike, weightOf);
  const isSurprising = members.some((each) => each.surprise);
  const [name, words] = row.folded ? [row.group.about.name, nounFor(alike)] : [nameOf(cell), lookOf(cell).word];
  const count = row.folded ? ` ${alike.length.toLocaleString("en")}` : "";
  const more = row.folded ? `of ${tallyOf(members)}` : cell.change;
  const label = [`${name}, ${placeOf(cell)}:${count} ${words}`, more, isSurprising && "a surprise"];
  const title = label.filter(Boolean).join(", ");
  const node = element(
    "button",
    {
      class: `tile ${tone}`,
      tabindex: -1,
      title,
      "aria-label": title,
      "aria-current": (!row.folded && cell === view.chosen) || undefined,
      "data-cell": row.folded ? undefined : cell.id,
    },
    sign,
    count,
    tone !== "not-applicable" && element("span", { class: "words" }, ` ${words}`),
    isSurprising && element("b", { class: "mark" }, "!"),
  );
  targets.set(node, { row, cell });
  return node;
}

function nounFor(alike) {
  const areWrong = alike.every((cell) => cell.ending === "wrong answer");
  if (areWrong) return `wrong answer${alike.length > 1 ? "s" : ""}`;
  return alike[0].verdict === "passed" && alike[0].blocks ? lookOf(alike[0]).word : alike[0].verdict;
}

function tallyOf(members) {
  const having = groupBy(members, (cell) => cell.verdict);
  const parts = VERDICTS.filter((verdict) => having.has(verdict));
  return parts.map((verdict) => `${having.get(verdict).length.toLocaleString("en")} ${verdict}`).join(", ");
}
