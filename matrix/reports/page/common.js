"use strict";

const byId = (id) => document.getElementById(id);
const { torches, scenarios, cells, signs } = JSON.parse(byId("index").textContent);
cells.forEach((cell, number) => (cell.number = number));
const cellsById = new Map(cells.map((cell) => [cell.id, cell]));
const VERDICTS = Object.keys(signs); // the gravest first

// The only way that anything enters the page: strings become text nodes, never markup.
function element(tag, attributes, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== undefined) node.setAttribute(name, value);
  }
  node.append(...children.flat().filter(Boolean));
  return node;
}

function button(attributes, action, ...children) {
  const node = element("button", attributes, ...children);
  node.addEventListener("click", action);
  return node;
}

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (groups.has(key)) groups.get(key).push(item);
    else groups.set(key, [item]);
  }
  return groups;
}

const distinct = (items) => [...new Set(items)];
const counted = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

// A cell that ran to its end must not look well if it stands in the upgrade's way.
const IN_THE_WAY = {
  "no-go": { tone: "blocking", sign: "≠", word: "blocks" },
  incomplete: { tone: "untested", sign: "○", word: "not judged" },
};
function lookOf(cell) {
  if (cell.verdict === "passed" && cell.blocks) return IN_THE_WAY[cell.blocks];
  const word = cell.hits ? `flaky ${cell.hits}` : cell.unchecked ? "finished" : cell.verdict;
  return { tone: cell.verdict, sign: signs[cell.verdict], word };
}

const nameOf = (cell) => scenarios[cell.scenario].name + (cell.params ? `[${cell.params}]` : "");
const placeOf = (cell) => `torch ${torches[cell.torch].label}, ${cell.backend}, world size ${cell.size}`;

const tagsOf = (cell) => [scenarios[cell.scenario].role, cell.change, cell.reach].filter(Boolean);

const urgencyOf = (cell) => (cell.blocks ? 4 : 0) + (cell.surprise ? 2 : 0) + (cell.change || cell.reach ? 1 : 0);
const isWorstOfItsVerdict = (cell) => cell.ending === "wrong answer" || (cell.verdict === "passed" && cell.blocks);
const gravityOf = (cell) => -2 * VERDICTS.indexOf(cell.verdict) + (isWorstOfItsVerdict(cell) ? 1 : 0);
const needsAttention = (cell) => cell.blocks || cell.surprise;
// A harmless change must not push a bug out of sight, so only what needs attention outweighs the verdict.
const weightOf = (cell) => (needsAttention(cell) ? 100 * urgencyOf(cell) : 0) + gravityOf(cell);
const greatest = (items, sizeOf) => items.reduce((best, item) => (sizeOf(item) > sizeOf(best) ? item : best));
