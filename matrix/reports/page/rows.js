// Which rows the filters leave. There is one for each scenario, backend and combination of params.

const MAX_LISTED_PARAMS = 4; // beyond it, a scenario's combinations fold into one row

const groupKeyOf = (cell) => `${cell.scenario}.${cell.backend}`;
const familyOf = (group) => group.about.name.split("/")[0];
const allSizes = distinct(cells.map((cell) => cell.size)).sort((a, b) => a - b);
const groups = groupsInOrder();

// Changes and surprises come first, and variants stay with their scenario.
function groupsInOrder() {
  const found = [...groupBy(cells, groupKeyOf)].map(([key, members]) => ({
    key,
    about: scenarios[members[0].scenario],
    byParams: descending([...groupBy(members, (cell) => cell.params).values()], (row) => most(row, weightOf)),
    interest: most(members, (cell) => cell.interest),
    urgency: most(members, urgencyOf),
  }));
  for (const same of groupBy(found, (group) => group.about).values()) {
    const best = most(same, (group) => group.interest);
    for (const group of same) group.idle = group.interest < best && !group.urgency;
  }
  const families = [...groupBy(found, familyOf).values()];
  return descending(families, (family) => most(family, (group) => group.urgency)).flat();
}

function most(items, sizeOf) {
  return sizeOf(greatest(items, sizeOf));
}

function descending(items, sizeOf) {
  const sized = items.map((item) => [sizeOf(item), item]);
  return sized.sort(([a], [b]) => b - a).map(([, item]) => item);
}

function currentFilter() {
  const tests = testsFor(view.search);
  const size = Number(view.size);
  // The faults that no job reaches are many, and decide nothing, so only a search brings them out.
  const shows = (cell) =>
    (tests.length > 0 || cell.reach !== "not reached") &&
    (!view.backend || cell.backend === view.backend) &&
    (!size || cell.size === size);
  const counts = (cell) =>
    shows(cell) &&
    (!view.torch || torches[cell.torch].label === view.torch) &&
    (!view.news || cell[byId("news").dataset.key]) &&
    tests.every((test) => test(cell));
  return {
    sizes: size ? [size] : allSizes,
    idle: view.idle || view.backend !== "" || view.verdicts.has("untested") || view.verdicts.has("not-applicable"),
    isASearch: tests.length > 0,
    shows,
    counts,
    matches: (cell) => (!view.verdicts.size || view.verdicts.has(cell.verdict)) && counts(cell),
  };
}

// A row stays whole if one of its cells matches: the neighbours are what it is compared with.
function rowsFor(filter) {
  return (filter.isASearch ? gravestFirst(filter) : groups).flatMap((group) => {
    if (group.idle && !filter.idle) return [];
    const kept = group.byParams.filter((row) => row.some(filter.matches)).map((row) => row.filter(filter.shows));
    const folds = kept.length > MAX_LISTED_PARAMS;
    const own = !folds || view.unfolded.has(group.key) ? kept.map((members) => ({ group, members, inner: folds })) : [];
    return folds ? [{ group, members: kept.flat(), folded: kept.length }, ...own] : own;
  });
}

// What a search found to be wrong must not lie below pages of what is well.
function gravestFirst(filter) {
  const weights = new Map();
  for (const group of groups) {
    const found = group.byParams.flat().filter(filter.matches);
    if (found.length) weights.set(group, most(found, weightOf));
  }
  const families = [...groupBy([...weights.keys()], familyOf).values()];
  return descending(families, (family) => most(family, (group) => weights.get(group))).flat();
}

const indexOfRow = (rows, cell) => rows.findIndex((row) => !row.folded && row.members.includes(cell));
