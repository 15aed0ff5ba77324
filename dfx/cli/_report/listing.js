// The IR. Rows are drawn in chunks as they come near the window, so that a long program costs what a short one does.

const listing = byId("listing");
const CHUNK = 40;
const ROW_HEIGHT = 20;
let rowOfLine, usesOf, definitions, isWritten, marksOfRow, foldOfRow;

// The marks whose lines alone are shown, if there are any.
const filter = new Set();
let shownRows = [];
let drawnRows = new Map();
let drawnValues = new Map();
let selection = {};
let pattern = null;
let searchable;

function readListing() {
  rowOfLine = new Map(rows.map(([line], row) => [line, row]));
  usesOf = values.map(() => []);
  definitions = [];
  marksOfRow = rows.map(([line, ...pieces]) => {
    const found = opsOnLine(line).flatMap((op) => marksOf(ops[op]));
    for (const [role, , number, count] of pieces.filter(Array.isArray)) {
      if (role === "use" && usesOf[number].at(-1) !== line) usesOf[number].push(line);
      for (let value = number; role === "def" && value < number + count; value++) {
        definitions.push(value);
        found.push(...marksOf(values[value]));
      }
    }
    return found;
  });
  isWritten = new Set(definitions);
  foldOfRow = new Map();
  for (const [first, last] of folds) {
    const fold = { head: rowOfLine.get(first), hidden: last - first, open: false };
    for (let row = fold.head; rows[row]?.[0] <= last; row++) foldOfRow.set(row, fold);
  }
  filter.clear();
  selection = {};
  searchable = null;
}

const watcher = new IntersectionObserver(
  (entries) => entries.forEach((entry) => entry.isIntersecting && drawChunk(entry.target)),
  { root: listing, rootMargin: "600px" },
);

function passesFilter(row) {
  const isHeading = () => opsOnLine(rows[row][0]).some((op) => ops[op].symbol);
  return !filter.size || marksOfRow[row].some((mark) => filter.has(mark)) || isHeading();
}

function isShown(row) {
  const fold = foldOfRow.get(row);
  return row === selection.row || ((!fold || fold.open || fold.head === row) && passesFilter(row));
}

function layOut() {
  watcher.disconnect();
  shownRows = [...rows.keys()].filter(isShown);
  drawnRows = new Map();
  drawnValues = new Map();
  listing.replaceChildren();
  for (let start = 0; start < shownRows.length; start += CHUNK) {
    const chunk = element("div", { class: "chunk", "data-start": start });
    chunk.style.height = `${Math.min(CHUNK, shownRows.length - start) * ROW_HEIGHT}px`;
    listing.append(chunk);
    watcher.observe(chunk);
  }
}

function drawChunk(chunk) {
  if (!chunk?.isConnected || chunk.firstChild) return;
  const start = Number(chunk.dataset.start);
  chunk.append(...shownRows.slice(start, start + CHUNK).map(drawRow));
  chunk.style.height = "";
  watcher.unobserve(chunk);
}

function drawRow(row) {
  const [line, ...pieces] = rows[row];
  const text = element(
    "span",
    { class: "text" },
    pieces.map((piece) => drawPiece(piece, line)),
  );
  // Wrapped lines hang under their own start, so that the nesting stays visible.
  const indent = typeof pieces[0] === "string" ? pieces[0].search(/[^ ]|$/) : 0;
  text.style.setProperty("--hang", `${Math.min(indent, 24) + 4}ch`);
  const here = opsOnLine(line);
  // A tag leads to its line's details, which open with the reason.
  const toReason = (mark) =>
    element("a", { href: address(`L${line}`), tabindex: -1, title: "Show why" }, labelled(mark));
  const notes = [[...new Set(here.flatMap((op) => marksOf(ops[op])))].map(toReason), here.map(sourceOf).find(Boolean)];
  const drawn = element(
    "div",
    { class: row === selection.row ? "row current" : "row", "data-line": line },
    element("a", {
      class: "number",
      href: address(`L${line}`),
      tabindex: -1,
      "aria-label": `Line ${line}`,
      "data-line": line,
    }),
    text,
    element("span", { class: "notes" }, notes, foldButton(row)),
  );
  drawnRows.set(row, drawn);
  highlightMatches(text);
  return drawn;
}

function drawPiece(piece, line) {
  if (typeof piece === "string") {
    const parts = piece.split(/((?<=^|\s)\/\/ .*|\bloc\([^()]*\))/);
    return parts.map((part, place) => (place % 2 ? element("span", { class: "faint" }, part) : part));
  }
  const [role, text, number, count] = piece;
  if (role === "cut") return element("span", { class: "tag" }, `… ${text} left out`);
  if (role === "op") return element("a", { class: "op", href: address(`L${line}`), tabindex: -1 }, text);
  const link = valueLink(number, text, count);
  link.tabIndex = -1;
  link.classList.add(role);
  for (let value = number; value < number + (count ?? 1); value++) {
    if (!drawnValues.get(value)?.push(link)) drawnValues.set(value, [link]);
    if (value === selection.value) link.classList.add("selected");
  }
  return link;
}

function foldButton(row) {
  const fold = foldOfRow.get(row);
  if (fold?.head !== row) return null;
  const toggle = () => {
    toggleFold(fold);
    drawnRows.get(row).querySelector(".fold").focus({ preventScroll: true });
  };
  const label = `${fold.open ? "▾" : "▸"} ${plural(fold.hidden, "line")}`;
  // Tab goes from the listing straight to the details; the key f works the folds.
  return button(label, toggle, { class: "fold", tabindex: -1, "aria-expanded": fold.open });
}

function toggleFold(fold) {
  if (!fold) return;
  fold.open = !fold.open;
  layOutAround(fold.head);
}

// The drawn row, or else the next one that is shown. Its neighbours are drawn too, so that it stays where it is put.
function drawNear(row) {
  const place = shownRows.findIndex((shown) => shown >= row);
  const index = place < 0 ? shownRows.length - 1 : place;
  for (const step of [-2, -1, 0, 1, 2]) drawChunk(listing.children[Math.floor(index / CHUNK) + step]);
  return drawnRows.get(shownRows[index]);
}

const topOf = (drawn) => drawn.getBoundingClientRect().top - listing.getBoundingClientRect().top;

const readingHeight = () => Math.floor(listing.clientHeight / 3 / ROW_HEIGHT) * ROW_HEIGHT;

function scrollRowTo(row, top) {
  const drawn = drawNear(row);
  if (drawn) listing.scrollTop += topOf(drawn) - top;
}

function topRow() {
  const visible = [...drawnRows].filter(([, drawn]) => topOf(drawn) >= 0);
  return visible.reduce((first, [row]) => Math.min(first, row), rows.length - 1);
}

function layOutAround(row) {
  const top = drawnRows.has(row) ? topOf(drawnRows.get(row)) : 0;
  layOut();
  scrollRowTo(row, top >= 0 && top < listing.clientHeight ? top : readingHeight());
}

// Marks a value wherever it is named, and brings a row into view.
function select(value, row) {
  const mark = (on) => {
    drawnValues.get(selection.value)?.forEach((link) => link.classList.toggle("selected", on));
    drawnRows.get(selection.row)?.classList.toggle("current", on);
  };
  const earlier = selection.row;
  mark(false);
  selection = { value, row };
  mark(true);
  if (earlier != null && !isShown(earlier)) layOutAround(row ?? earlier); // only being selected let it past the filter
  if (row == null) return;
  if (!shownRows.includes(row)) {
    const fold = foldOfRow.get(row);
    if (fold && fold.head !== row) fold.open = true;
    layOut();
  }
  const drawn = drawNear(row);
  if (topOf(drawn) < 0 || topOf(drawn) + drawn.offsetHeight > listing.clientHeight) {
    scrollRowTo(row, readingHeight());
  }
}

// Without wrapping, a match may lie beyond the edge of the listing.
function showMatchOn(row) {
  const drawn = drawnRows.get(row);
  const found = [...(CSS.highlights?.get("match") ?? [])].find((range) => drawn?.contains(range.startContainer));
  if (!found) return;
  const range = new Range();
  range.setStart(found.startContainer, found.startOffset);
  range.setEnd(found.endContainer, found.endOffset);
  const [match, frame] = [range, listing].map((box) => box.getBoundingClientRect());
  if (match.left < frame.left || match.right > frame.left + listing.clientWidth) {
    listing.scrollLeft += match.left - frame.left - listing.clientWidth / 3;
  }
}

// Whether an op comes from this line, such as model.py:14. A source may have a folder before that, and a column after.
const isSourceLine = (text) =>
  /:\d+$/.test(text) && ops.some(({ source }) => `${strings[source]}:`.includes(`${text}:`));

// The rows that hold `query`, in their text or in the model's line. A value's name and a line's number match whole.
function findRows(query) {
  const escaped = query.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
  const isName = values.some((value) => value.name.startsWith("%") && value.name.split("#")[0] === query);
  const ending = isName ? "(?![\\w$.-])" : isSourceLine(query) ? "(?!\\d)" : "";
  pattern = query ? new RegExp(escaped + ending, "gi") : null;
  CSS.highlights?.get("match")?.clear();
  drawnRows.forEach((drawn) => highlightMatches(drawn.querySelector(".text")));
  if (!pattern) return [];
  searchable ??= rows.map(([line, ...pieces]) => {
    const text = pieces.map((piece) => (typeof piece === "string" ? piece : piece[0] === "cut" ? "…" : piece[1]));
    return [text.join(""), ...opsOnLine(line).map((op) => strings[ops[op].source])].join("\n");
  });
  return [...rows.keys()].filter((row) => searchable[row].search(pattern) >= 0);
}

function highlightMatches(text) {
  if (!pattern || !CSS.highlights) return;
  if (!CSS.highlights.has("match")) CSS.highlights.set("match", new Highlight());
  const walker = document.createTreeWalker(text, NodeFilter.SHOW_TEXT);
  let node = walker.nextNode();
  let passed = 0;
  const place = (offset) => {
    for (; passed + node.length < offset; node = walker.nextNode()) passed += node.length;
    return [node, offset - passed];
  };
  for (const match of text.textContent.matchAll(pattern)) {
    const [startContainer, startOffset] = place(match.index);
    const [endContainer, endOffset] = place(match.index + match[0].length);
    CSS.highlights.get("match").add(new StaticRange({ startContainer, startOffset, endContainer, endOffset }));
  }
}
