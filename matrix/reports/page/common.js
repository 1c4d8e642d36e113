"use strict";

const byId = (id) => document.getElementById(id);
const { torches, scenarios, cells } = JSON.parse(byId("index").textContent);
cells.forEach((cell, number) => (cell.number = number));

// Each verdict has a sign as well as a colour. A folded row shows the earliest here that it holds.
const SIGNS = {
  "other-failure": "?",
  "infra-error": "⚠",
  reproduced: "✕",
  flaky: "≈",
  unsupported: "⊘",
  passed: "✓",
  untested: "○",
  "not-applicable": "–",
};
const VERDICTS = Object.keys(SIGNS);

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
const wordOf = (cell) => (cell.hits ? `flaky ${cell.hits}` : cell.unchecked ? "finished" : cell.verdict);
const nameOf = (cell) => scenarios[cell.scenario].name + (cell.params ? `[${cell.params}]` : "");
const placeOf = (cell) => `torch ${torches[cell.torch].label}, ${cell.backend}, world size ${cell.size}`;

const urgencyOf = (cell) => (cell.blocks ? 4 : 0) + (cell.change ? 2 : 0) + (cell.surprise ? 1 : 0);
const weightOf = (cell) => urgencyOf(cell) * VERDICTS.length - VERDICTS.indexOf(cell.verdict);
const mostTelling = (members) => members.reduce((best, cell) => (weightOf(cell) > weightOf(best) ? cell : best));
