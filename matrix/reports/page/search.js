// Which cells a search finds.

const allTags = new Set(cells.flatMap(tagsOf));

function searchTextOf(cell) {
  const { title, tags } = scenarios[cell.scenario];
  const parts = [nameOf(cell), title, ...tags, ...tagsOf(cell), cell.backend, cell.verdict, lookOf(cell).word];
  const text = [...parts, cell.ending, cell.cause, cell.terms].join(" ");
  // A second time with its humps apart, so that "error" finds RuntimeError.
  return `${text} ${text.replace(/([a-z])(?=[A-Z])/g, "$1 ")}`.toLowerCase();
}

// A term must begin a word: "hang" does not ask for "changed". And line 19 is not line 190.
function testFor(term) {
  if (allTags.has(term)) return (cell) => tagsOf(cell).includes(term);
  const literal = term.replace(/[^a-z0-9]/g, (sign) => `\\u${sign.charCodeAt(0).toString(16).padStart(4, "0")}`);
  const [before, after] = [/^[a-z]/.test(term) ? "(?<![a-z])" : "", /:\d+$/.test(term) ? "(?!\\d)" : ""];
  const pattern = new RegExp(before + literal + after);
  return (cell) => pattern.test((cell.text ??= searchTextOf(cell)));
}

const testsFor = (search) => search.toLowerCase().split(/\s+/).filter(Boolean).map(testFor);
