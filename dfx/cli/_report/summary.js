// The tables that the analyses give for the summary.

// A last column with more letters than this holds sentences, which wrap.
const LONGEST_LABEL = 28;

// `columns` has a heading for each column. One that starts with "#" is of numbers. `footer` is a row that stays in view.
function table(columns, items, cellsOf, footer) {
  const alignment = (place) => ({ class: columns[place]?.startsWith("#") ? "amount" : null });
  const row = (tag, cells) =>
    element(
      "tr",
      {},
      cells.map((cell, place) => element(tag, alignment(place), cell)),
    );
  const headings = columns.map((column) => column.replace(/^#/, "").trim());
  const holder = (more) => element("tr", {}, element("td", { colspan: columns.length }, more));
  return element(
    "table",
    {},
    headings.some(Boolean) && element("thead", {}, row("th", headings)),
    inBatches(element("tbody", {}), items, (item) => row("td", cellsOf(item)), { holder }),
    footer && element("tfoot", {}, row("td", footer)),
  );
}

const kindOf = (piece) => (typeof piece === "number" ? "text" : piece?.[0]);
// The kind of a cell is that of its first piece.
const leading = (cell) => (kindOf(cell) === "group" ? leading(cell[1]) : cell);

// A table whose rows each have a mark and a size gets a bar for each, in the mark's colour.
function barsFor(lines) {
  const find = (line, kind) => line.map(leading).find((cell) => kindOf(cell) === kind);
  if (!lines.every((line) => find(line, "mark") && find(line, "size"))) return null;
  const sizeOf = (line) => Number(find(line, "size")[2] ?? 0);
  const most = lines.reduce((largest, line) => Math.max(largest, sizeOf(line)), 1);
  return (line) => {
    const filled = element("span", { class: marks[find(line, "mark")[1]].colour });
    filled.style.width = `${(100 * sizeOf(line)) / most}%`;
    return sizeOf(line) > 0 && element("span", { class: "bar" }, filled);
  };
}

function summaryCard({ title, columns, rows: lines }) {
  const heading = element("h2", {}, strings[title], lines.length > 3 && [" ", faint(plural(lines.length, "row"))]);
  if (!lines.length) return element("section", { class: "card empty" }, heading, nothing("None."));
  const isAmount = (place) => lines.every((line) => ["size", "number"].includes(kindOf(leading(line[place]))));
  const width = lines.reduce((most, line) => Math.max(most, line.length), columns.length);
  const headings = Array.from({ length: width }, (_, at) => (isAmount(at) ? "#" : " ") + (strings[columns[at]] ?? ""));
  // Values are named with their function, unless all are of one.
  const named = lines.flat(Infinity).flatMap((each, at, all) => (each === "value" ? [values[all[at + 1]].op] : []));
  const seenFrom = new Set(named.map(functionOf)).size === 1 ? named[0] : null;
  const bar = barsFor(lines);
  const cellsOf = (line) => [...line.map((cell) => pieceOf(cell, seenFrom)), ...(bar ? [bar(line)] : [])];
  const drawn = table(bar ? [...headings, ""] : headings, lines, cellsOf);
  const isWide = [...drawn.tBodies[0].rows].some((row) => row.lastChild.textContent.length > LONGEST_LABEL);
  return element(
    "section",
    { class: isWide ? "card wide" : "card" },
    heading,
    element("div", { class: "scroller" }, drawn),
  );
}
