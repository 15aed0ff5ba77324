// The memory timeline: the buffers of one call, stacked over its steps, with its peak and its copies.

const timelines = contents.timelines ?? [];
const MOST_DRAWN = 1500;
const MARGIN = { left: 62, right: 12, top: 20, bottom: 34 };
const SHADES = 6;
const LETTER_WIDTH = 6.4;
let shownTimeline = 0;
let redrawChart = () => {};

function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children.flat().filter(Boolean));
  return made;
}

// The address of a buffer or a copy reads #buffer/0/12: its function's number, and its own.
const itemLink = (kind, number) => `${kind}/${shownTimeline}/${number}`;
function itemAt(link) {
  const [, kind, timeline, number] = /^(buffer|copy)\/(\d+)\/(\d+)$/.exec(link) ?? [];
  const item = timelines[timeline]?.[kind === "copy" ? "copies" : "buffers"][number];
  return item && { ...item, kind, timeline: Number(timeline) };
}

const itemText = ({ size, shape }) => strings[size] + (shape == null ? "" : ` · ${strings[shape]}`);
const placeText = ({ source, op }) => strings[source] ?? (op == null ? "" : `line ${ops[op].line}`);
const fileAndLine = (item) => placeText(item).replace(/^.*[/\\]/, "");
const isAtPeak = ({ steps: [first, last] }, { step }) => step != null && first <= step && step <= last;

// For each buffer, the runs of steps in which it rests at one height. Those that last longest lie lowest.
function stack(buffers, count) {
  const area = (number) => buffers[number].bytes * (buffers[number].steps[1] - buffers[number].steps[0] + 1);
  const numbers = [...buffers.keys()].filter((number) => buffers[number].bytes > 0);
  const drawn = numbers.sort((a, b) => area(b) - area(a)).slice(0, MOST_DRAWN);
  drawn.sort((a, b) => buffers[b].steps[1] - buffers[a].steps[1] || buffers[a].steps[0] - buffers[b].steps[0] || a - b);
  const heights = new Float64Array(count);
  const stacked = drawn.map((number) => {
    const { steps, bytes } = buffers[number];
    const runs = [];
    for (let step = steps[0]; step <= steps[1]; step++) {
      if (runs.at(-1)?.base === heights[step]) runs.at(-1).end++;
      else runs.push({ start: step, end: step + 1, base: heights[step] });
      heights[step] += bytes;
    }
    return { number, runs };
  });
  return { stacked, highest: heights.reduce((a, b) => Math.max(a, b), 0) };
}

function chart({ steps, buffers, copies, peak }, width, height) {
  const { stacked, highest } = stack(buffers, steps.length);
  const top = Math.max(1, peak.bytes ?? 0, highest);
  const floor = height - MARGIN.bottom;
  const x = (step) => +(MARGIN.left + ((width - MARGIN.left - MARGIN.right) * step) / steps.length).toFixed(1);
  const y = (amount) => +(floor - ((floor - MARGIN.top) * amount) / top).toFixed(1);
  const box = (start, end, low, high) => `M${x(start)} ${y(low)}H${x(end)}V${y(high)}H${x(start)}Z`;
  const label = (text, attributes) => shape("text", attributes, text);
  const linked = (link, title, drawing) =>
    shape("a", { href: address(link), tabindex: -1, "data-link": link }, shape("title", {}, title), drawing);

  const outline = steps.map(([allocated], step) => `V${y(allocated ?? 0)}H${x(step + 1)}`).join("");
  // The buffers of one line of the model share a shade.
  const places = new Map();
  // The longest of a buffer's names that fits into its longest run.
  const caption = (buffer, runs) => {
    const { start, end, base } = runs.reduce((a, b) => (b.end - b.start > a.end - a.start ? b : a));
    const tensor = strings[buffer.shape] ?? strings[buffer.size];
    const fits = (text) => text.length * LETTER_WIDTH + 12 < x(end) - x(start);
    const text = y(0) - y(buffer.bytes) >= 15 && [`${tensor} · ${fileAndLine(buffer)}`, tensor].find(fits);
    return text && label(text, { x: x(start) + 6, y: y(base + buffer.bytes / 2) + 4, class: "caption" });
  };
  const drawBuffer = ({ number, runs }) => {
    const buffer = buffers[number];
    if (!places.has(placeText(buffer))) places.set(placeText(buffer), places.size % SHADES);
    const lower = runs.map(({ end, base }) => `V${y(base)}H${x(end)}`).join("");
    const upper = runs.toReversed().map(({ start, base }) => `V${y(base + buffer.bytes)}H${x(start)}`);
    const d = `M${x(runs[0].start)} ${y(runs[0].base)}${lower}${upper.join("")}Z`;
    const drawing = shape("path", { d, class: `buffer shade${places.get(placeText(buffer))}` });
    const title = `${itemText(buffer)}\n${placeText(buffer)}`;
    return linked(itemLink("buffer", number), title, [drawing, caption(buffer, runs)]);
  };
  const drawCopy = (copy, number) => {
    const drawing = shape("path", { d: `M${x(copy.step + 0.5)} ${floor + 3}l5 10h-10Z`, class: "copy" });
    return linked(itemLink("copy", number), `A copy of ${itemText(copy)}\n${placeText(copy)}`, drawing);
  };
  const tick = (amount) =>
    label(bytes(String(Math.round(amount))).textContent, { x: MARGIN.left - 6, y: y(amount) + 4, class: "left" });
  const isLate = peak.step > steps.length / 2;
  const peakMark = peak.step != null &&
    peak.bytes != null && [
      shape("path", { d: box(peak.step, peak.step + 1, 0, peak.bytes), class: "peak-step" }),
      shape("path", { d: `M${x(0)} ${y(peak.bytes)}H${x(steps.length)}`, class: "peak" }),
      label(`peak ${strings[peak.size]}`, {
        x: x(peak.step + isLate),
        y: y(peak.bytes) - 6,
        class: isLate ? "peak-label left" : "peak-label",
      }),
    ];
  return shape(
    "svg",
    { width, height, role: "img", "aria-label": "Buffers over the steps of one call. The tables beside it list them." },
    shape("path", { d: `M${x(0)} ${floor}${outline}V${floor}Z`, class: "allocated" }),
    stacked.map(drawBuffer),
    peakMark,
    copies.slice(0, MOST_DRAWN).map(drawCopy),
    [0, top / 2, top].map(tick),
    label(plural(steps.length, "step"), { x: width - MARGIN.right, y: height - 6, class: "left" }),
    shape("rect", { x: MARGIN.left, y: height - 15, width: 10, height: 10, class: "allocated" }),
    label("allocated, not in use", { x: MARGIN.left + 14, y: height - 6 }),
    copies.length > 0 && [
      shape("path", { d: `M${MARGIN.left + 160} ${height - 15}l5 10h-10Z`, class: "copy" }),
      label("copy", { x: MARGIN.left + 169, y: height - 6 }),
    ],
  );
}

function timelineCards({ buffers, copies, peak }) {
  const link = (kind, number, item) => element("a", { href: address(itemLink(kind, number)) }, strings[item.size]);
  const place = (item) => element("span", { class: "source", title: placeText(item) }, fileAndLine(item));
  const tensor = ({ shape }) => element("code", {}, strings[shape] ?? "");
  const live = [...buffers.keys()].filter((number) => isAtPeak(buffers[number], peak));
  const moved = (copy) => (copy.bytes ?? Infinity) * (copy.count ?? 2 ** 10);
  const bufferRow = (number) => [
    link("buffer", number, buffers[number]),
    tensor(buffers[number]),
    place(buffers[number]),
  ];
  const copyRow = (number) => {
    const copy = copies[number];
    return [link("copy", number, copy), strings[copy.times], tensor(copy), place(copy)];
  };
  live.sort((a, b) => buffers[b].bytes - buffers[a].bytes);
  const largest = [...copies.keys()].sort((a, b) => moved(copies[b]) - moved(copies[a]));
  return [
    peak.step != null && card("In use at the peak", ["#Size", "Tensor", "Line"], live, bufferRow),
    card("Copies", ["#Size", "#Times", "Tensor", "Line"], largest, copyRow),
  ];
}

function showTimeline(number) {
  shownTimeline = number;
  const timeline = timelines[number];
  const notes = timeline.notes.map((note) => nothing(strings[note]));
  const warnings = timeline.warnings.map((text) => element("p", { class: "warning" }, `Warning: ${strings[text]}`));
  const tab = (each, other) =>
    button(strings[each.function], () => showTimeline(other), { "aria-pressed": other === number });
  const frame = element("div", { id: "chart" });
  byId("headline").textContent = strings[timeline.headline];
  byId("charts").replaceChildren(
    element(
      "section",
      { class: "card" },
      timelines.length > 1 && element("div", { class: "inline" }, timelines.map(tab)),
      frame,
      warnings,
      notes,
    ),
    element("div", { class: "tables" }, timelineCards(timeline)),
  );
  redrawChart = () => {
    if (!frame.clientWidth) return;
    const drawing = timeline.steps.length ? chart(timeline, frame.clientWidth, frame.clientHeight) : null;
    frame.replaceChildren(drawing ?? nothing("It runs nothing on a device."));
    markItem(readAddress().link);
  };
  redrawChart();
}

function markItem(link) {
  for (const drawn of byId("charts").querySelectorAll("[data-link]")) {
    drawn.classList.toggle("selected", drawn.dataset.link === link);
  }
}

function itemPanel(item, lookAt) {
  const { kind, op, device, source, shape, size, times, cause, remedy } = item;
  const { steps, peak } = timelines[item.timeline];
  const site = (op) => opLink(op, lookAt(ops[op].line));
  const during = (step) => [`step ${step + 1}`, steps[step][1] != null && [", ", site(steps[step][1])]];
  const findLine = () => searchFor(`${fileAndLine(item)}:`);
  const facts = [
    ["Size", strings[size]],
    shape != null && ["Tensor", element("code", {}, strings[shape])],
    device != null && ["Device", element("code", {}, strings[device])],
    kind === "copy" && ["Times", strings[times]],
    source != null && ["Model", [element("code", {}, strings[source]), " ", button("Find its ops", findLine)]],
    op != null && [kind === "copy" ? "IR" : "Written by", site(op)],
    kind === "buffer" && ["Last used", during(item.steps[1])],
    kind === "buffer" && ["At the peak", isAtPeak(item, peak) ? "in use" : "not in use"],
  ];
  const withCode = (text) => text.split("`").map((part, place) => (place % 2 ? element("code", {}, part) : part));
  const sentence = (text) => paragraph(withCode(text[0].toUpperCase() + text.slice(1) + "."));
  return [
    heading(kind === "copy" ? "A copy" : "A buffer"),
    terms(facts),
    cause != null && section("Cause", sentence(strings[cause])),
    remedy != null && section("Remedy", sentence(strings[remedy])),
  ];
}

function setUpTimeline() {
  const holder = byId("timeline");
  holder.hidden = !timelines.length && !contents.no_timeline;
  if (contents.no_timeline) {
    byId("headline").textContent = "unknown";
    byId("charts").append(nothing(contents.no_timeline));
  }
  // For a model the timeline is the point. Beside the summary of IR, it starts open only where both fit.
  holder.open = timelines.length > 0 && (contents.is_model || innerHeight >= 1000);
  byId("summary").open = !contents.is_model;
  if (!timelines.length) return;
  showTimeline(0);
  new ResizeObserver(() => redrawChart()).observe(byId("charts"));
}
