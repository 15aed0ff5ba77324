// The memory pane: the switches of plan and chart, the chart with its zoom, the tables beside it, and its items' details.

const frame = byId("chart");
const FEWEST_STEPS = 6;
const LEAST_DRAG = 6;
// What the pane shows: a plan, one of its charts, and of that a range of steps, a table and a selected item.
const onView = {};

// The address of a buffer or a copy reads #buffer/0/12: its chart's number, and its own.
// That of the copies under one triangle reads #copies/0/3-5, with their first and last step.
const ITEM_LINK = /^(buffer|copy|copies)\/(\d+)\/(\d+)(?:-(\d+))?$/;
const itemLink = (kind, number) => `${kind}/${onView.plan.charts.indexOf(onView.chart)}/${number}`;
const itemsOf = (kind) => (kind === "buffer" ? onView.chart.buffers : onView.chart.copies);

function itemAt(link) {
  const [, kind, chart, first, last = first] = ITEM_LINK.exec(link) ?? [];
  if (!onView.chart || onView.plan.charts[chart] !== onView.chart) return null;
  if (kind === "copies") {
    const { copies } = onView.chart;
    const numbers = [...copies.keys()].filter((each) => copies[each].step >= +first && copies[each].step <= +last);
    return numbers.length ? { kind, numbers, op: copies[numbers[0]].op, steps: [+first, +last] } : null;
  }
  const item = itemsOf(kind)[first];
  return item ? { steps: [item.step, item.step], ...item, kind, numbers: [+first] } : null;
}

// The numbers of the items that differ from this one only in their layer and their steps, and its own.
const familyOf = ({ kind, family }) =>
  [...itemsOf(kind).keys()].filter((each) => itemsOf(kind)[each].family === family);

function showTimeline(plan, chart) {
  if (plan === onView.plan && chart === onView.chart) return;
  Object.assign(onView, { plan, chart, item: null, range: { start: 0, end: chart?.steps.length ?? 0 } });
  onView.shadeOf = chart && shadesOf(chart);
  const setting = [plan.label, strings[chart?.shapes], contents.settings].filter(Boolean).join(" · ");
  const headline = chart ? `${strings[chart.name]}: ${strings[chart.headline]}` : "The memory is unknown";
  byId("headline").textContent = headline;
  byId("setting").textContent = setting;
  byId("caption").title = `${headline}\n${setting}`;
  const warnings = chart?.warnings.length
    ? [", ", element("span", { class: "warning" }, plural(chart.warnings.length, "warning"))]
    : [];
  byId("brief").replaceChildren(chart ? briefPeak(chart, strings) : "unknown", ...warnings);
  keepingFocus(byId("switches"), showSwitches);
  byId("tables").hidden = !chart;
  byId("tables").classList.toggle("layered", Boolean(chart) && hasLayers(chart));
  if (chart) showTables(chart.warnings.length ? "Notes" : onView.tab);
  drawChart();
}

const hasLayers = ({ buffers }) => buffers.some((buffer) => buffer.layer != null);
const briefPeak = ({ peak }, texts) => (peak.bytes == null ? "unknown" : texts[peak.size]);

function showSwitches() {
  // An item is one plan's and one chart's. A value or a line is one program's.
  const switchTo = (options, keepsProgram) => {
    const { link, bit, at } = readAddress();
    if (keepsProgram && !ITEM_LINK.test(link)) go(link, { bit, at, ...options });
    else go("", options);
  };
  const planButton = (plan) => {
    const texts = contents.programs[plan.program]?.strings;
    const same = plan.charts.find((chart) => texts[chart.name] === strings[onView.chart?.name]);
    const peak = plan.failure ? "unknown" : same && briefPeak(same, texts);
    const choose = () => switchTo({ plan: plan.name === contents.first_plan ? null : plan.name }, !contents.is_model);
    const attributes = { "aria-pressed": plan === onView.plan, "data-key": `plan ${plan.name}` };
    return button([plan.label, peak && [" ", faint(peak)]], choose, attributes);
  };
  const chartButton = (chart, number) => {
    const name = strings[chart.name];
    const choose = () => switchTo({ chart: number ? name : null }, true);
    return button(name, choose, { "aria-pressed": chart === onView.chart, "data-key": `chart ${name}` });
  };
  const { charts } = onView.plan;
  const group = (id, label, buttons) => element("div", { id, role: "group", "aria-label": label }, buttons);
  byId("switches").replaceChildren(
    group("plan-switch", "Whose plan", contents.plans.map(planButton)),
    group("chart-switch", "Which call", charts.length > 1 && charts.map(chartButton)),
  );
  byId("chart-switch").querySelector('[aria-pressed="true"]')?.scrollIntoView({ block: "nearest", inline: "nearest" });
}

// The chart

function drawChart() {
  const { plan, chart, range } = onView;
  if (!plan || !frame.clientWidth) return;
  const problem = plan.failure ?? strings[chart.problem];
  onView.drawing = problem
    ? null
    : chartDrawing(chart, range, onView.shadeOf, itemLink, frame.clientWidth, frame.clientHeight);
  frame.replaceChildren(onView.drawing?.svg ?? nothing(problem));
  keepingFocus(byId("chart-foot"), () => byId("chart-foot").replaceChildren(...(problem ? [] : chartFoot())));
  outlineItem();
}
new ResizeObserver(drawChart).observe(frame);

function chartFoot() {
  const { leftOut, hasUnsized } = onView.drawing;
  const { start, end } = onView.range;
  const count = onView.chart.steps.length;
  const entry = (kind, text) => element("span", {}, element("span", { class: `swatch ${kind}` }), text);
  const key = [
    hasUnsized && entry("unsized", "size unknown"),
    leftOut > 0 && entry("small", `${grouped(leftOut)} smaller buffers`),
    entry("idle", "not in use"),
    onView.chart.copies.length > 0 && element("span", {}, element("b", {}, "▲"), " copy"),
  ];
  const isWhole = end - start === count;
  const control = (sign, label, action) =>
    button(sign, action, { title: label, "aria-label": label, "data-key": label });
  const controls = [
    control("‹", "Earlier steps", () => pan(-1)),
    control("›", "Later steps", () => pan(1)),
    control("−", "Zoom out", () => zoom(2)),
    control("+", "Zoom in, or drag across the chart", () => zoom(1 / 2)),
    control("All", "All steps", () => showRange(0, count)),
  ];
  const steps = isWhole ? plural(count, "step") : `steps ${grouped(start + 1)} to ${grouped(end)} of ${grouped(count)}`;
  return [
    element("span", { id: "chart-key" }, key),
    element("span", { id: "range" }, steps),
    ...(count > FEWEST_STEPS ? controls : []),
  ];
}

// Moves or widens the range as far as it must to lie in the chart.
function showRange(from, to) {
  const count = onView.chart?.steps.length ?? 0;
  const length = Math.min(count, Math.max(FEWEST_STEPS, Math.round(to - from)));
  const start = Math.max(0, Math.min(count - length, Math.round((from + to - length) / 2)));
  onView.range = { start, end: start + length };
  drawChart();
}

// Around the selection, or else the peak, or else the middle, whichever is first in the range.
function zoom(factor) {
  const { start, end } = onView.range;
  const wanted = [onView.item?.steps[0], onView.chart?.peak.step].find(
    (step) => step != null && step >= start && step < end,
  );
  const middle = wanted == null ? (start + end) / 2 : wanted + 0.5;
  const half = ((end - start) * factor) / 2;
  showRange(middle - half, middle + half);
}

function pan(direction) {
  const { start, end } = onView.range;
  const distance = direction * Math.ceil((end - start) / 2);
  showRange(start + distance, end + distance);
}

// A drag across the chart zooms to its steps. The frame takes the focus, because it outlasts each drawing.
frame.addEventListener("mousedown", (down) => {
  if (down.button || !onView.drawing) return;
  down.preventDefault();
  frame.focus({ preventScroll: true });
  const edges = (event) =>
    [down, event].map(({ clientX }) => clientX - frame.getBoundingClientRect().left).sort((a, b) => a - b);
  const move = (event) => {
    const [left, right] = edges(event);
    byId("brush").setAttribute("x", left);
    byId("brush").setAttribute("width", right - left < LEAST_DRAG ? 0 : right - left);
  };
  const finish = (event) => {
    removeEventListener("mousemove", move);
    const [left, right] = edges(event);
    if (right - left >= LEAST_DRAG) showRange(onView.drawing.stepAt(left), onView.drawing.stepAt(right));
  };
  addEventListener("mousemove", move);
  addEventListener("mouseup", finish, { once: true });
});
frame.addEventListener("click", ({ target }) => {
  if (target.matches(".block")) showRange(Number(target.dataset.start) - 1, Number(target.dataset.end) + 1);
});

// Selects the buffer or copy that is made next after the selected one, or before it.
function stepInChart(direction) {
  if (!onView.drawing) return;
  const { buffers, copies } = onView.chart;
  const items = [
    ...copies.map(({ step }, number) => ({ step, link: itemLink("copy", number) })),
    ...buffers.map(({ steps: [step] }, number) => ({ step, link: itemLink("buffer", number) })),
  ].sort((a, b) => a.step - b.step);
  const current = onView.item && itemLink(onView.item.kind === "buffer" ? "buffer" : "copy", onView.item.numbers[0]);
  const place = items.findIndex(({ link }) => link === current);
  const { start, end } = onView.range;
  const nearest = direction > 0 ? items.find(({ step }) => step >= start) : items.findLast(({ step }) => step < end);
  const next = place < 0 ? nearest : items[place + direction];
  if (next) go(next.link);
}

const CHART_KEYS = {
  ArrowRight: () => stepInChart(1),
  ArrowLeft: () => stepInChart(-1),
  "+": () => zoom(1 / 2),
  "=": () => zoom(1 / 2),
  "-": () => zoom(2),
};

function markItem(item) {
  onView.item = item;
  const { start, end } = onView.range ?? {};
  if (item && (item.steps[0] >= end || item.steps[1] < start)) {
    showRange(item.steps[0] - (end - start) / 2, item.steps[0] + (end - start) / 2);
  } else outlineItem();
  markRow();
}

// The outlines of the selected buffer and of its family lie on top, where no neighbour covers them.
function outlineItem() {
  if (!onView.drawing) return;
  const { kind, numbers = [] } = onView.item ?? {};
  const family = new Set(kind === "buffer" ? familyOf(onView.item).map((each) => itemLink(kind, each)) : []);
  const outlines = [];
  for (const each of frame.querySelectorAll("[data-link]")) {
    const { link, copies } = each.dataset;
    const hasCopy = () => copies?.split(" ").some((number) => numbers.includes(Number(number))) ?? false;
    const isSelected = kind === "buffer" ? link === itemLink(kind, numbers[0]) : hasCopy();
    each.classList.toggle("selected", isSelected);
    if (family.has(link)) {
      outlines.push(
        shape("path", { d: each.querySelector("path").getAttribute("d"), class: isSelected ? "" : "alike" }),
      );
    }
  }
  byId("outlines").replaceChildren(...outlines);
}

// The tables

// The rows of a table, with the largest first. Items of one family and size share a row, as in `dfx memory`.
function foldedRows(kind, entries, weightOf = ({ bytes }, count) => (bytes ?? Infinity) * count) {
  const found = new Map();
  for (const { number, size, bytes } of entries) {
    const item = itemsOf(kind)[number];
    const key = `${item.family} ${size}`;
    if (!found.has(key)) found.set(key, { kind, number, item, size, bytes, members: [] });
    found.get(key).members.push(item);
  }
  const weight = (row) => weightOf(row, row.members.length);
  return [...found.values()].sort((a, b) => weight(b) - weight(a) || 0);
}

function rowCells({ kind, number, item, size, members }) {
  const attributes = { href: address(itemLink(kind, number)), "data-family": `${kind} ${item.family}` };
  const layer = strings[members.every((each) => each.layer === item.layer) ? item.layer : item.role];
  const isOneLine = members.every((each) => placeText(each) === placeText(item));
  const place = isOneLine && element("span", { class: "source", title: placeText(item) }, fileAndLine(item));
  const swatch = kind === "buffer" && element("span", { class: `swatch ${onView.shadeOf(item)}` });
  return [
    element("a", attributes, members.length > 1 && `${grouped(members.length)} x `, strings[size]),
    ...(kind === "copy" ? [strings[item.times]] : []),
    [swatch, element("code", {}, strings[item.shape] ?? "-")],
    [
      layer && [element("code", {}, withBreaks(layer)), " "],
      item.device != null && [faint(strings[item.device]), " "],
      item.note != null && [faint(strings[item.note]), " "],
      item.library != null && [sourceLabel(strings[item.library]), " "],
      place,
    ],
  ];
}

// A long name may wrap after any of its dots.
const withBreaks = (name) => name.split(/(?<=\.)/).map((part) => [part, element("wbr", {})]);

// Each has a name, the count of what it lists, and a function that draws it.
function tabsOf({ buffers, copies, live, idle, whole, layers, notes, warnings, peak }) {
  const numbered = (items) => items.map(({ size, bytes }, number) => ({ number, size, bytes }));
  const where = hasLayers({ buffers }) ? "Layer and line" : "Line";
  const ofBuffers = (found, footer) => table(["#Size", "Tensor", where], found, rowCells, footer);
  const atPeak = () => {
    const shares = live.map((share) => ({ ...share, number: share.buffer }));
    if (!live.length && idle == null) return nothing(peak.bytes === 0 ? "Nothing is allocated." : "Unknown.");
    return ofBuffers(foldedRows("buffer", shares), idle != null && [strings[idle], "not in use", ""]);
  };
  const largest = () => ofBuffers(foldedRows("buffer", numbered(buffers), ({ bytes }) => bytes ?? Infinity));
  const moved = ({ bytes, item }, count) => (bytes ?? Infinity) * (item.count ?? 2 ** 10) * count;
  const allCopies = () =>
    table(["#Size", "#Times", "Tensor", where], foldedRows("copy", numbered(copies), moved), rowCells);
  const process = () => terms(whole.map((part) => part.map((text) => strings[text])));
  const layerCells = (row) => [
    ...row.slice(0, -1).map((text) => strings[text]),
    element("code", {}, withBreaks(strings[row.at(-1)])),
  ];
  const byLayer = () => table(["#Total", "#Parameters", "#Derived", "#At peak", "Layer"], layers, layerCells);
  const remarks = [
    ...warnings.map((text) => element("span", { class: "warning" }, `Warning: ${strings[text]}`)),
    ...notes.map((text) => strings[text]),
  ];
  return [
    { name: "At the peak", count: live.length || null, draw: atPeak },
    buffers.length > 0 && { name: "Buffers", count: buffers.length, draw: largest },
    copies.length > 0 && { name: "Copies", count: copies.length, draw: allCopies },
    layers.length > 0 && { name: "Layers", draw: byLayer },
    whole.length > 0 && { name: "Total", draw: process },
    remarks.length > 0 && { name: "Notes", count: remarks.length, draw: () => list("lines", remarks, (each) => each) },
  ].filter(Boolean);
}

function showTables(name) {
  const tabs = tabsOf(onView.chart);
  const current = tabs.find((tab) => tab.name === name) ?? tabs[0];
  const tabButton = (tab) => {
    const isWarning = tab.name === "Notes" && onView.chart.warnings.length > 0;
    const attributes = { "aria-pressed": tab === current, "data-key": tab.name, class: isWarning ? "warning" : null };
    const label = [tab.name, tab.count != null && [" ", faint(grouped(tab.count))]];
    return button(label, () => showTables((onView.tab = tab.name)), attributes);
  };
  keepingFocus(byId("tables"), () =>
    byId("tables").replaceChildren(
      element("div", { class: "tabs", role: "group", "aria-label": "Tables" }, tabs.map(tabButton)),
      element("div", { class: "scroller" }, current.draw()),
    ),
  );
  markRow();
}

function markRow() {
  for (const link of byId("tables").querySelectorAll("[data-family]")) {
    if (link.dataset.family === `${onView.item?.kind} ${onView.item?.family}`)
      link.setAttribute("aria-current", "true");
    else link.removeAttribute("aria-current");
  }
}

// The details

function itemPanel(item, lookAt) {
  if (item.kind === "copies") return copiesPanel(item);
  const { kind, op, device, source, library, shape, note, layer, size, times, cause, remedy } = item;
  const { steps, live, peak } = onView.chart;
  const site = (op) => opLink(op, lookAt(ops[op].line));
  const during = (step) => [`step ${grouped(step + 1)}`, steps[step][2] != null && [", ", site(steps[step][2])]];
  const findLine = () => searchFor(fileAndLine(item));
  const isInIr = isSourceLine(fileAndLine(item));
  const isAtPeak = live.some(({ buffer }) => buffer === item.numbers[0]);
  const facts = [
    ["Size", strings[size]],
    shape != null && ["Tensor", element("code", {}, strings[shape])],
    note != null && ["It is a", strings[note]],
    layer != null && ["Layer", element("code", {}, withBreaks(strings[layer]))],
    device != null && ["Device", element("code", {}, strings[device])],
    kind === "copy" && ["Times", strings[times]],
    source != null && [
      "Model",
      [element("code", {}, strings[source]), isInIr && [" ", button("Find its ops", findLine)]],
    ],
    library != null && ["Library", sourceLabel(strings[library])],
    op != null && [kind === "copy" ? "IR" : "Written by", site(op)],
    kind === "buffer" && ["Last used", during(item.steps[1])],
    kind === "buffer" && peak.step != null && live.length > 0 && ["At the peak", isAtPeak ? "in use" : "not in use"],
  ];
  const withCode = (text) => text.split("`").map((part, place) => (place % 2 ? element("code", {}, part) : part));
  const sentence = (text) => paragraph(withCode(text[0].toUpperCase() + text.slice(1) + "."));
  const stepOf = (number) => itemsOf(kind)[number].step ?? itemsOf(kind)[number].steps[0];
  const family = familyOf(item).sort((a, b) => stepOf(a) - stepOf(b));
  const numbersOf = (number) => strings[itemsOf(kind)[number].layer]?.match(/(?<![^./])\d+(?![^./ ])/g);
  const isByLayer = family.every(numbersOf);
  const relative = (number) => {
    const label = isByLayer ? numbersOf(number).join(".") : grouped(stepOf(number) + 1);
    const attributes = { href: address(itemLink(kind, number)), "aria-current": number === item.numbers[0] || null };
    return element("a", { class: "bit", ...attributes }, label);
  };
  return [
    heading(kind === "copy" ? "A copy" : "A buffer"),
    terms(facts),
    cause != null && section("Cause", sentence(strings[cause])),
    remedy != null && section("Remedy", sentence(strings[remedy])),
    family.length > 1 &&
      section(
        `${grouped(family.length)} alike, by ${isByLayer ? "layer" : "step"}`,
        list("inline", family, relative, BATCH),
      ),
  ];
}

function copiesPanel({ numbers, steps: [first, last] }) {
  const entry = (number) => {
    const copy = onView.chart.copies[number];
    const link = element("a", { href: address(itemLink("copy", number)) }, strings[copy.size]);
    const tensor = copy.shape != null && [" ", element("code", {}, strings[copy.shape])];
    return [link, tensor, " ", element("span", { class: "source" }, fileAndLine(copy)), nothing(strings[copy.cause])];
  };
  const where = first === last ? `step ${grouped(first + 1)}` : `steps ${grouped(first + 1)} to ${grouped(last + 1)}`;
  const count = numbers.length === 1 ? "1 copy" : `${grouped(numbers.length)} copies`;
  return [heading(`${count} at ${where}`), list("lines", numbers, entry)];
}
