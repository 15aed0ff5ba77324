// The address, the toolbar and the keys.

const valueOfLink = new Map(values.map((value, number) => [value.link, number]));
const search = byId("search");
const isNarrow = matchMedia("(max-width: 860px)");
let panelShows;
let clickedRow = null;

// Each entry of the history keeps where the listing stood, for when the reader comes back to it.
function rememberScroll() {
  const row = topRow();
  const place = drawnRows.has(row) ? { row, top: topOf(drawnRows.get(row)), left: listing.scrollLeft } : null;
  history.replaceState(place, "");
}

let scrollTimer;
listing.addEventListener("scroll", () => {
  clearTimeout(scrollTimer);
  scrollTimer = setTimeout(rememberScroll, 150);
});
document.addEventListener("click", (event) => event.target.closest("a") && rememberScroll(), { capture: true });

function go(link, { replace = false, ...options } = {}) {
  const target = address(link, options);
  if (!replace && target !== location.hash) {
    rememberScroll();
    history.pushState(null, "", target);
  } else history.replaceState(null, "", target);
  showAddress();
}

// What a link can mean if it is no value's own: a value or an op by its name, as `dfx why` takes it.
function candidatesFor(link) {
  const [, symbol, name, line] = /^(.*)[/ ]%?([^/:]+)(?::(\d+))?(?::\d+)?$/.exec(link) ?? [];
  const fits = (op, at) => functionOf(op) === symbol && (!line || at === Number(line));
  const isNamed = (value) => value.name === `%${name}` || value.name.startsWith(`%${name}#`);
  const named = values.filter((value) => isNamed(value) && fits(value.op, value.line));
  const sites = ops.filter((op, number) => strings[op.name] === name && op.line && fits(number, op.line));
  return [
    ...named.map(({ link, line, name }) => ({ link, line, text: name })),
    ...sites.map(({ line }) => ({ link: `L${line}`, line, text: name })),
  ];
}

function readAddress() {
  const [link, ...options] = location.hash.slice(1).split("&");
  const { bit, at } = Object.fromEntries(new URLSearchParams(options.join("&")));
  try {
    return { link: decodeURIComponent(link), bit, at };
  } catch {
    return { link };
  }
}

function showAddress() {
  const { link: given, bit, at } = readAddress();
  const candidates = valueOfLink.has(given) ? [] : candidatesFor(given);
  const link = candidates.length === 1 ? candidates[0].link : given;
  const value = valueOfLink.get(link);
  const item = itemAt(link);
  const line = values[value]?.line ?? ops[item?.op]?.line ?? Number(/^L(\d+)$/.exec(link)?.[1]);
  const isSelected = value != null || item != null || rowOfLine.has(line);
  const lookAt = (at) => address(link, { bit, at });
  document.body.classList.toggle("has-details", Boolean(link));
  if (link && isNarrow.matches) byId("summary").open = byId("timeline").open = false;
  if (item && item.timeline !== shownTimeline) showTimeline(item.timeline);
  markItem(link);
  // Following a chain leaves the panel as it is, with its focus and what was unfolded.
  if (panelShows !== address(link, { bit })) {
    panelShows = address(link, { bit });
    const hadFocus = panel.contains(document.activeElement);
    const unnamed = () => (candidates.length ? choicePanel(link, candidates) : helpPanel(link));
    const placed = () => (item ? itemPanel(item, lookAt) : linePanel(line, lookAt));
    const parts = value != null ? valuePanel(value, bit, lookAt) : isSelected ? placed() : unnamed();
    panel.replaceChildren(element("div", {}, parts));
    panel.scrollTop = 0;
    if (hadFocus)
      (panel.querySelector("[aria-current]") ?? (isSelected ? panel : listing)).focus({ preventScroll: true });
    byId("announcement").textContent = value != null ? `${values[value].name} ${values[value].kind ?? ""}` : "";
  }
  // A click on a use should not take the reader away from it.
  const clicked = clickedRow;
  clickedRow = null;
  select(value, isSelected ? (clicked ?? rowOfLine.get(Number(at)) ?? rowOfLine.get(line)) : null);
  if (history.state && clicked == null) {
    scrollRowTo(history.state.row, history.state.top);
    listing.scrollLeft = history.state.left;
  }
}

listing.addEventListener("click", (event) => {
  const link = event.target.closest("a");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  clickedRow = rowOfLine.get(Number(link.closest(".row").dataset.line));
  if (link.hash === location.hash) showAddress();
});

// To the next value with a kind, or op with a remark, that the filter lets through.
function step(direction) {
  const isWanted = ({ kind }) => kind && (!filter.size || filter.has(kind));
  const stops = definitions.map((number) => values[number]).filter(isWanted);
  const lines = new Set(stops.map((stop) => stop.line));
  for (const { line } of [...remarks.filter(isWanted).map(({ op }) => ops[op]), ...ops.filter(isWanted)]) {
    if (!lines.has(line)) stops.push({ line, link: `L${line}` });
    lines.add(line);
  }
  stops.sort((a, b) => a.line - b.line);
  const { link } = readAddress();
  const line = rows[selection.row ?? topRow()][0];
  const place = stops.findIndex((stop) => stop.link === link && stop.line === line);
  const nearest = direction > 0 ? stops.find((stop) => stop.line >= line) : stops.findLast((stop) => stop.line <= line);
  const next = place < 0 ? nearest : stops[place + direction];
  if (next) go(next.link);
}

let matches = [];
let hiddenMatches = 0;
function runSearch() {
  const found = findRows(search.value.trim());
  matches = found.filter(passesFilter);
  hiddenMatches = found.length - matches.length;
  showCount(search.value.trim() && plural(matches.length, "line"));
}

function showCount(text) {
  const hidden = hiddenMatches ? `; the filter hides ${hiddenMatches.toLocaleString("en")}` : "";
  byId("found").textContent = text + hidden;
}

// With no direction, the current row will do.
function nextMatch(direction) {
  if (!matches.length) return;
  const from = selection.row ?? topRow();
  const after = matches.findIndex((row) => row >= from + direction);
  const before = matches.findLastIndex((row) => row < from);
  const place = direction < 0 ? (before + matches.length) % matches.length : Math.max(after, 0);
  const row = matches[place];
  const defined = rows[row].find((piece) => Array.isArray(piece) && piece[0] === "def" && !values[piece[2]].argument);
  const pack = defined ? values.slice(defined[2], defined[2] + defined[3]) : [];
  const value = pack.find((each) => each.kind) ?? pack[0];
  clickedRow = row;
  go(value?.link ?? `L${rows[row][0]}`, { replace: !direction });
  showMatchOn(row);
  showCount(`${(place + 1).toLocaleString("en")} of ${matches.length.toLocaleString("en")}`);
}

function searchFor(text) {
  search.value = text;
  runSearch();
  nextMatch(0);
}

search.addEventListener("input", () => searchFor(search.value));

const press = (pressed, on = pressed.getAttribute("aria-pressed") !== "true") => {
  pressed.setAttribute("aria-pressed", on);
  return on;
};

for (const [kind, count] of kindCounts) {
  const toggle = (pressed) => {
    const anchor = selection.row ?? topRow();
    if (press(pressed)) filter.add(kind);
    else filter.delete(kind);
    layOutAround(anchor);
    runSearch();
  };
  const label = [labelled(kind), element("span", { class: "faint" }, count.toLocaleString("en"))];
  const title = `${KINDS.get(kind).meaning}. Press to show only the lines of these ${count.toLocaleString("en")}.`;
  byId("legend").append(button(label, toggle, { "aria-pressed": false, "data-kind": kind, title }));
}

const functionOps = ops.filter((op) => op.symbol && op.line);
const functionMenu = byId("functions");
functionMenu.append(element("option", { value: "" }, "Go to function"));
for (const { line, symbol } of functionOps) functionMenu.append(element("option", { value: line }, symbol));
functionMenu.hidden = functionOps.length < 2;
functionMenu.addEventListener("change", () => {
  if (functionMenu.value) go(`L${functionMenu.value}`);
  listing.focus({ preventScroll: true });
});
functionMenu.addEventListener("blur", () => (functionMenu.value = ""));

byId("wrap").addEventListener("click", () => {
  const anchor = topRow();
  listing.classList.toggle("wrapped", press(byId("wrap")));
  scrollRowTo(anchor, 0);
});

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
prefersDark.addEventListener(
  "change",
  () => document.documentElement.dataset.theme || press(byId("theme"), prefersDark.matches),
);
// A browser may refuse storage to a file. The choice then lasts until the page is left.
function stored(use) {
  try {
    return use(localStorage);
  } catch {
    return null;
  }
}
const storedTheme = stored((storage) => storage.getItem("dfx-theme"));
if (storedTheme) document.documentElement.dataset.theme = storedTheme;
press(byId("theme"), storedTheme ? storedTheme === "dark" : prefersDark.matches);
byId("theme").addEventListener("click", () => {
  const theme = (document.documentElement.dataset.theme = press(byId("theme")) ? "dark" : "light");
  stored((storage) => storage.setItem("dfx-theme", theme));
});

function nearestFold() {
  const from = selection.row ?? topRow();
  return foldOfRow.get(shownRows.find((row) => row >= from && foldOfRow.has(row) && drawnRows.has(row)));
}

const KEYS = {
  j: () => step(1),
  k: () => step(-1),
  n: () => nextMatch(1),
  N: () => nextMatch(-1),
  d: () => panel.focus(),
  f: () => toggleFold(nearestFold()),
  "/": () => search.select(),
  Escape: () => location.hash && go(""),
};
document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target === functionMenu) return;
  const filterButton = /^[1-9]$/.test(event.key) && byId("legend").children[event.key - 1];
  const inSearch = {
    Enter: () => nextMatch(event.shiftKey ? -1 : 1),
    Escape: () => listing.focus({ preventScroll: true }),
  };
  const action =
    event.target === search ? inSearch[event.key] : filterButton ? () => filterButton.click() : KEYS[event.key];
  if (!action) return;
  event.preventDefault();
  action();
});

byId("counts").textContent = [
  plural(functionOps.length, "function"),
  plural(ops.length, "op"),
  plural(rows.at(-1)[0], "line"),
].join(" · ");
byId("cards").append(...(usage ? usageCards() : []), ...[markCard(), remarkCard()].filter(Boolean));
setUpTimeline();
layOut();
// A lowered model starts with its executables, which nobody came for.
scrollRowTo(Math.max(0, rowOfLine.get(functionOps[0]?.line) - 2 || 0), 0);
addEventListener("hashchange", showAddress);
showAddress();
