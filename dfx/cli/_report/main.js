// The address, the toolbar and the keys.

const search = byId("search");
const isNarrow = matchMedia("(max-width: 700px)");
let shownProgram, markCounts, panelShows;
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
  if (!replace && target !== (location.hash || "#")) {
    rememberScroll();
    history.pushState(null, "", target);
  } else history.replaceState(null, "", target);
  showAddress();
}

// Memory and the summary share the space above the listing, so at most one is open. `pane` is null for neither.
const PANES = ["timeline", "summary"];
function openPane(pane) {
  for (const each of PANES) {
    byId(each).hidden = each !== pane;
    byId(`show-${each}`).setAttribute("aria-expanded", each === pane);
  }
  drawChart();
}

for (const pane of PANES) {
  byId(`show-${pane}`).addEventListener("click", () => openPane(byId(pane).hidden ? pane : null));
}

// For the keys: into a pane, or if the focus is there, out of it and back to the listing.
function visitPane(pane) {
  if (byId(`show-${pane}`).hidden) return;
  const isThere = byId(pane).contains(document.activeElement);
  openPane(isThere ? null : pane);
  (isThere ? listing : (byId(pane).querySelector("#chart") ?? byId(pane))).focus({ preventScroll: true });
}

function showProgram(number) {
  shownProgram = number;
  readProgram(contents.programs[number]);
  readListing();
  const counts = marks.map(() => 0);
  for (const each of [...definitions.map((value) => values[value]), ...ops]) {
    for (const mark of marksOf(each)) counts[mark]++;
  }
  markCounts = new Map([...counts.entries()].filter(([, count]) => count));
  const functions = ops.filter((op) => op.symbol && op.line);
  const sizes = [plural(functions.length, "function"), plural(ops.length, "op"), plural(rows.at(-1)[0], "line")];
  byId("counts").textContent = sizes.join(" · ");
  byId("cards").replaceChildren(...summaryTables.map(summaryCard));
  byId("show-summary").hidden = !summaryTables.length;
  showLegend();
  showFunctions(functions);
  layOut();
  runSearch();
  // A lowered model starts with its executables, which nobody came for.
  scrollRowTo(Math.max(0, rowOfLine.get(functions[0]?.line) - 2 || 0), 0);
  panelShows = null;
}

// Shows the plan and the chart that an address names, and with them the plan's program.
function showView({ link, plan: planName, chart: chartName }) {
  const named = (name) => contents.plans.find((each) => each.name === name);
  const first = named(contents.first_plan);
  const plan = named(planName) ?? first;
  const program = plan?.program ?? first?.program ?? 0;
  const nameOf = (chart) => contents.programs[program].strings[chart.name];
  const charts = plan?.charts ?? [];
  const byName = charts.find((each) => nameOf(each) === chartName);
  const chart = charts[ITEM_LINK.exec(link)?.[2]] ?? byName ?? charts[0];
  const before = address("");
  view.plan = plan === first ? null : plan.name;
  view.chart = chart === charts[0] ? null : nameOf(chart);
  if (program !== shownProgram) showProgram(program);
  if (plan) showTimeline(plan, chart);
  if (address("") === before) return;
  for (const anchor of document.querySelectorAll('a[href^="#"]')) {
    const { link, bit, at } = readAddress(anchor.getAttribute("href"));
    anchor.setAttribute("href", address(link, { bit, at }));
  }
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

function showAddress() {
  const read = readAddress();
  const { link: given, bit, at } = read;
  showView(read);
  const candidates = valueOfLink.has(given) ? [] : candidatesFor(given);
  const link = candidates.length === 1 ? candidates[0].link : given;
  const value = valueOfLink.get(link);
  const item = itemAt(link);
  const line = values[value]?.line ?? ops[item?.op]?.line ?? Number(/^L(\d+)$/.exec(link)?.[1]);
  const isSelected = value != null || item != null || rowOfLine.has(line);
  const lookAt = (at) => address(link, { bit, at });
  document.body.classList.toggle("has-details", Boolean(link));
  // Following a chain leaves the panel as it is, with its focus and what was unfolded.
  if (panelShows !== address(link, { bit })) {
    panelShows = address(link, { bit });
    // A narrow window needs the room for the details, unless the reader is working in the pane.
    const isInPane = PANES.some((pane) => byId(pane).contains(document.activeElement));
    if (item) openPane("timeline");
    else if (link && isNarrow.matches && !isInPane) openPane(null);
    markItem(item);
    const hadFocus = panel.contains(document.activeElement);
    const unnamed = () => (candidates.length ? choicePanel(link, candidates) : helpPanel(link));
    const placed = () => (item ? itemPanel(item, lookAt) : linePanel(line, bit, lookAt));
    const parts = value != null ? valuePanel(value, bit, lookAt) : isSelected ? placed() : unnamed();
    panel.replaceChildren(element("div", {}, parts));
    panel.scrollTop = 0;
    if (hadFocus)
      (panel.querySelector("[aria-current]") ?? (isSelected ? panel : listing)).focus({ preventScroll: true });
    byId("announcement").textContent = isSelected ? panel.querySelector("h2").textContent : "";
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

// To the next marked value or op that the filter lets through.
function step(direction) {
  const isWanted = (each) => marksOf(each).some((mark) => !filter.size || filter.has(mark));
  const stops = definitions.map((number) => values[number]).filter(isWanted);
  const lines = new Set(stops.map((stop) => stop.line));
  for (const { line } of ops.filter(isWanted)) {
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
  const hidden = hiddenMatches ? `; the filter hides ${grouped(hiddenMatches)}` : "";
  byId("found").textContent = text + hidden;
}

// With no direction, the current row will do.
function nextMatch(direction, { replace = false } = {}) {
  if (!matches.length) return;
  const from = selection.row ?? topRow();
  const after = matches.findIndex((row) => row >= from + direction);
  const before = matches.findLastIndex((row) => row < from);
  const place = direction < 0 ? (before + matches.length) % matches.length : Math.max(after, 0);
  const row = matches[place];
  const defined = rows[row].find((piece) => Array.isArray(piece) && piece[0] === "def" && !values[piece[2]].argument);
  const pack = defined ? values.slice(defined[2], defined[2] + defined[3]) : [];
  const value = pack.find((each) => each.marks) ?? pack[0];
  clickedRow = row;
  go(value?.link ?? `L${rows[row][0]}`, { replace });
  showMatchOn(row);
  showCount(`${grouped(place + 1)} of ${grouped(matches.length)}`);
}

function searchFor(text, options) {
  search.value = text;
  runSearch();
  nextMatch(0, options);
}

// One search makes one entry in the history: later keys, and Enter, replace the entry that an earlier key added.
let typedAddress = null;
function withinSearch(move) {
  const before = location.hash;
  move({ replace: before === typedAddress });
  if (location.hash !== before) typedAddress = location.hash;
}

search.addEventListener("input", () => withinSearch((options) => searchFor(search.value, options)));
search.addEventListener("blur", () => (typedAddress = null));
addEventListener("hashchange", () => (typedAddress = null));

const press = (pressed, on = pressed.getAttribute("aria-pressed") !== "true") => {
  pressed.setAttribute("aria-pressed", on);
  return on;
};

function showLegend() {
  const entry = ([mark, count]) => {
    const toggle = (pressed) => {
      const anchor = selection.row ?? topRow();
      if (press(pressed)) filter.add(mark);
      else filter.delete(mark);
      layOutAround(anchor);
      runSearch();
    };
    const title = `${marks[mark].meaning}. Press to show only the lines of these ${grouped(count)}.`;
    const attributes = { "aria-pressed": false, "data-kind": marks[mark].word, title };
    return button([labelled(mark), faint(grouped(count))], toggle, attributes);
  };
  byId("legend").replaceChildren(...[...markCounts].map(entry));
}

// The menu is a list of links, since a closed <select> acts on each arrow key. Arrows move in it, and Enter goes.
const functionButton = byId("functions");
const functionMenu = byId("function-menu");

function showFunctions(functions) {
  const entry = ({ line, symbol }) => element("li", {}, element("a", { href: address(`L${line}`) }, symbol));
  functionButton.hidden = functions.length < 2;
  functionMenu.replaceChildren(inBatches(element("ul", {}), functions, entry));
}

functionMenu.addEventListener("beforetoggle", ({ newState }) => {
  const { bottom, right } = functionButton.getBoundingClientRect();
  functionButton.setAttribute("aria-expanded", newState === "open");
  Object.assign(functionMenu.style, { top: `${bottom + 2}px`, right: `${innerWidth - right}px` });
  functionMenu.style.maxHeight = `${innerHeight - bottom - 10}px`;
});
functionMenu.addEventListener("click", (event) => {
  if (!event.target.closest("a")) return;
  functionMenu.hidePopover();
  listing.focus({ preventScroll: true });
});

function moveInMenu(direction) {
  functionMenu.togglePopover(true);
  const entries = [...functionMenu.querySelectorAll("a, button")];
  const place = entries.indexOf(document.activeElement);
  entries.at(place < 0 ? Math.min(direction, 0) : (place + direction) % entries.length).focus();
}

function closeMenu() {
  functionMenu.hidePopover();
  functionButton.focus();
}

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
  m: () => visitPane("timeline"),
  s: () => visitPane("summary"),
  "/": () => search.select(),
  Escape: () => readAddress().link && go(""),
};
const MENU_KEYS = { ArrowDown: () => moveInMenu(1), ArrowUp: () => moveInMenu(-1) };

function actionOf({ key, shiftKey, target }) {
  if (target === search) {
    const next = () => withinSearch((options) => nextMatch(shiftKey ? -1 : 1, options));
    return { Enter: next, Escape: () => listing.focus({ preventScroll: true }) }[key];
  }
  if (functionMenu.matches(":popover-open")) return { ...MENU_KEYS, Escape: closeMenu }[key];
  const filterButton = /^[1-9]$/.test(key) && byId("legend").children[key - 1];
  if (filterButton) return () => filterButton.click();
  const local = target === functionButton ? MENU_KEYS : byId("drawing").contains(target) ? CHART_KEYS : {};
  return local[key] ?? KEYS[key];
}

document.addEventListener("keydown", (event) => {
  const action = !(event.ctrlKey || event.metaKey || event.altKey) && actionOf(event);
  if (!action) return;
  event.preventDefault();
  action();
});

// For a model the chart is the point, and for IR the summary. An address can ask for the chart.
const start = readAddress();
byId("show-timeline").hidden = !contents.plans.length;
showView(start);
const wantsChart = contents.plans.length > 0 && (contents.is_model || start.plan != null || start.chart != null);
openPane(wantsChart ? "timeline" : summaryTables.length ? "summary" : null);
addEventListener("hashchange", showAddress);
showAddress();
