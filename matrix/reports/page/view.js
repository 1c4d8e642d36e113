// What the reader has chosen. It is all in the address, so a reload, a link and Back give the same view.

const view = {};
const entries = [...document.querySelectorAll(".entries li")];
const FIELDS = ["search", "torch", "backend", "size"];
const BOXES = ["news", "idle"];

function readAddress() {
  const text = location.hash.slice(1);
  const keys = new URLSearchParams(text.includes("=") ? text : `cell=${text}`);
  for (const name of FIELDS) view[name] = keys.get(name) ?? "";
  for (const name of BOXES) view[name] = keys.has(name);
  view.verdicts = new Set(keys.getAll("verdict"));
  view.unfolded = new Set(keys.getAll("open"));
  view.chosen = cellsById.get(keys.get("cell")) ?? null;
  view.entry = keys.has("entry") ? entries[keys.get("entry")] : undefined;
  if (view.chosen && !text.includes("=")) view.unfolded.add(groupKeyOf(view.chosen));
}

function writeAddress(isAStep) {
  const keys = new URLSearchParams([
    ...FIELDS.filter((name) => view[name]).map((name) => [name, view[name]]),
    ...BOXES.filter((name) => view[name]).map((name) => [name, "1"]),
    ...[...view.verdicts].map((verdict) => ["verdict", verdict]),
    ...[...view.unfolded].map((key) => ["open", key]),
    ...(view.chosen ? [["cell", view.chosen.id]] : []),
    ...(view.chosen && view.entry ? [["entry", entries.indexOf(view.entry)]] : []),
  ]).toString();
  const address = location.href.split("#")[0] + (keys && `#${keys}`);
  if (address !== location.href) history[isAStep ? "pushState" : "replaceState"](null, "", address);
}

function clearFilters() {
  for (const name of FIELDS) view[name] = "";
  view.news = false;
  view.verdicts.clear();
}
