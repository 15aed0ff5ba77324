// The drawing of one chart: buffers stacked over a range of steps, with the peak, the copies and the model's layers.

const MOST_DRAWN = 1500;
const MARGIN = { left: 66, right: 22, top: 18 };
const COPY_ROW = 17;
const BLOCK_ROW = 18;
const SHADES = 8;
const LETTER_WIDTH = 6.4;

function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children.flat(Infinity).filter(Boolean));
  return made;
}

const svgText = (text, attributes) => shape("text", attributes, text);
const placeText = ({ source, op }) => strings[source] ?? (op == null ? "" : `line ${ops[op].line}`);
const fileAndLine = (item) => placeText(item).replace(/^.*[/\\]/, "");
const tooltip = (item) =>
  [[strings[item.size], strings[item.shape]].filter(Boolean).join(" · "), strings[item.layer], placeText(item)]
    .filter(Boolean)
    .join("\n");
const areaOf = ({ bytes, steps: [first, last] }) => (bytes ?? 0) * (last - first + 1);

// A function from a buffer to its class. Buffers share one if they have the same role in their layers, or else come
// from the same line. The shades go out by area, so that those who must share one are small.
function shadesOf({ buffers }) {
  const keyOf = (buffer) => strings[buffer.role] ?? placeText(buffer);
  const areas = new Map();
  for (const buffer of buffers) areas.set(keyOf(buffer), (areas.get(keyOf(buffer)) ?? 0) + areaOf(buffer));
  const ranks = new Map([...areas].sort((a, b) => b[1] - a[1]).map(([key], rank) => [key, rank]));
  return (buffer) => `shade${ranks.get(keyOf(buffer)) % SHADES}`;
}

// For the largest buffers in the range, the runs of steps in which each rests at one height. The last to die lie lowest.
function stack(buffers, { start, end }) {
  const isInRange = ({ bytes, steps: [first, last] }) => bytes > 0 && first < end && last >= start;
  const inRange = [...buffers.keys()].filter((number) => isInRange(buffers[number]));
  const drawn = inRange.sort((a, b) => areaOf(buffers[b]) - areaOf(buffers[a])).slice(0, MOST_DRAWN);
  const order = (a, b) => b.steps[1] - a.steps[1] || a.steps[0] - b.steps[0] || a.family - b.family;
  drawn.sort((a, b) => order(buffers[a], buffers[b]) || a - b);
  const heights = new Float64Array(end);
  const stacked = drawn.map((number) => {
    const { steps, bytes } = buffers[number];
    const runs = [];
    for (let step = Math.max(steps[0], start); step <= Math.min(steps[1], end - 1); step++) {
      if (runs.at(-1)?.base === heights[step]) runs.at(-1).end++;
      else runs.push({ start: step, end: step + 1, base: heights[step] });
      heights[step] += bytes;
    }
    return { number, runs };
  });
  return { stacked, leftOut: inRange.length - drawn.length };
}

// Copies whose triangles would overlap share one, which has their count beside it.
function clusters(copies, { start, end }, x) {
  const widthOf = ({ length }) => 12 + (length > 1 ? 3 + 8 * String(length).length : 0);
  const inRange = [...copies.keys()].filter((number) => copies[number].step >= start && copies[number].step < end);
  const found = [];
  for (const number of inRange.sort((a, b) => copies[a].step - copies[b].step)) {
    const last = found.at(-1);
    if (last && x(copies[number].step) - x(copies[last[0]].step) < widthOf(last)) last.push(number);
    else found.push([number]);
  }
  return found;
}

// Each scale is half of the one before. A part of the chart gets the smallest that holds what is in use there.
function scaleFor({ steps, scales }, shownSteps) {
  const most = shownSteps.reduce((highest, [, inUse]) => Math.max(highest, inUse ?? Infinity), 0);
  return (shownSteps.length < steps.length && most > 0 && scales.findLast(({ top }) => top >= most)) || scales[0];
}

// `linkTo(kind, number)` is the link of a buffer or a copy. The result has the drawing, what its key must explain,
// and a function from a distance from the left edge to a step.
function chartDrawing(chart, range, shadeOf, linkTo, width, height) {
  const { steps, buffers, copies, blocks, peak } = chart;
  const { start, end } = range;
  const shownSteps = steps.slice(start, end);
  const { top, ticks } = scaleFor(chart, shownSteps);
  const floor = height - (copies.length ? COPY_ROW : 7) - (blocks.length ? BLOCK_ROW : 0);
  const stepWidth = (width - MARGIN.left - MARGIN.right) / (end - start);
  const x = (step) => +(MARGIN.left + stepWidth * (step - start)).toFixed(2);
  const y = (amount) => +(floor - (floor - MARGIN.top) * Math.min(1, amount / (top || 1))).toFixed(1);
  const linked = (link, title, ...parts) =>
    shape("a", { href: address(link), tabindex: -1, "data-link": link }, shape("title", {}, title), parts);
  const area = (kind, heightOf) => {
    const outline = shownSteps.map((step, place) => `V${y(heightOf(step))}H${x(start + place + 1)}`).join("");
    return shape("path", { d: `M${x(start)} ${floor}${outline}V${floor}Z`, class: `area ${kind}` });
  };

  // The longest of a buffer's names that fits into its longest run.
  const caption = (buffer, run) => {
    const tensor = strings[buffer.shape] ?? strings[buffer.size];
    const role = strings[buffer.layer]?.split(".").at(-1);
    const names = [
      `${tensor} · ${strings[buffer.layer] ?? fileAndLine(buffer)}`,
      role && `${tensor} · ${role}`,
      role ?? tensor,
    ];
    const fits = (text) => text && text.length * LETTER_WIDTH + 8 < x(run.end) - x(run.start);
    const text = y(0) - y(buffer.bytes) >= 14 && names.find(fits);
    return text && svgText(text, { x: x(run.start) + 4, y: y(run.base + buffer.bytes / 2) + 4, class: "caption" });
  };
  const drawBuffer = ({ number, runs }) => {
    const buffer = buffers[number];
    const lower = runs.map(({ end, base }) => `V${y(base)}H${x(end)}`).join("");
    const upper = runs.toReversed().map(({ start, base }) => `V${y(base + buffer.bytes)}H${x(start)}`);
    const d = `M${x(runs[0].start)} ${y(runs[0].base)}${lower}${upper.join("")}Z`;
    // A border would be all that shows of a thin one.
    const isRoomy = x(runs.at(-1).end) - x(runs[0].start) >= 5 && y(0) - y(buffer.bytes) >= 2.5;
    const path = shape("path", { d, class: `buffer ${shadeOf(buffer)}${isRoomy ? " roomy" : ""}` });
    const longest = runs.reduce((a, b) => (b.end - b.start > a.end - a.start ? b : a));
    return linked(linkTo("buffer", number), tooltip(buffer), path, caption(buffer, longest));
  };
  const drawCopies = (numbers) => {
    const [first, last] = [copies[numbers[0]], copies[numbers.at(-1)]];
    const middle = x(first.step + 0.5);
    const triangle = shape("path", { d: `M${middle} ${floor + 3}l5 10h-10Z`, class: "copy" });
    const count = String(numbers.length);
    const marker =
      numbers.length === 1
        ? linked(linkTo("copy", numbers[0]), `A copy of ${tooltip(first)}`, triangle)
        : linked(
            linkTo("copies", `${first.step}-${last.step}`),
            `${count} copies`,
            shape("rect", { x: middle - 5, y: floor + 2, width: 12 + 8 * count.length, height: 12, class: "target" }),
            triangle,
            svgText(count, { x: middle + 6, y: floor + 13, class: "copy-count" }),
          );
    marker.dataset.copies = numbers.join(" ");
    return marker;
  };
  // Where blocks are narrow, a number is left out if it would run into the last one.
  let labelEnd = -Infinity;
  const drawBlock = ([first, after, label, name]) => {
    const [left, right] = [x(Math.max(first, start)), x(Math.min(after, end))];
    const box = { x: left, y: height - BLOCK_ROW + 2, width: right - left, height: BLOCK_ROW - 3 };
    const half = (label.length * LETTER_WIDTH) / 2 + 1;
    const isLabelled = (left + right) / 2 - half >= labelEnd && right - left >= 4;
    if (isLabelled) labelEnd = (left + right) / 2 + half;
    const title = shape("title", {}, `${strings[name]}. Click to zoom in.`);
    return {
      box: shape("rect", { ...box, class: "block", "data-start": first, "data-end": after }, title),
      label: isLabelled && svgText(label, { x: (left + right) / 2, y: height - 5, class: "middle" }),
    };
  };
  const drawTick = ([amount, text]) => [
    shape("path", { d: `M${x(start) - 3} ${y(amount)}H${x(end)}`, class: "grid" }),
    svgText(text, { x: MARGIN.left - 6, y: y(amount) + 4, class: "left tick" }),
  ];
  const drawPeak = () => {
    const isInRange = peak.step != null && peak.step >= start && peak.step < end;
    const at = isInRange ? x(peak.step + 0.5) : x(start);
    const isLate = at > width / 2;
    if (peak.bytes > top)
      return svgText(`↑ peak ${strings[peak.size]}`, { x: x(start), y: y(top) - 5, class: "peak-label" });
    // The line would hide the buffers of a narrow step.
    const foot = isInRange && stepWidth < 8 ? y(steps[peak.step][1] ?? 0) : floor;
    return [
      shape("path", { d: `M${x(start)} ${y(peak.bytes)}H${x(end)}`, class: "peak" }),
      isInRange && shape("path", { d: `M${at} ${y(peak.bytes) - 14}V${foot}`, class: "peak" }),
      svgText(`peak ${strings[peak.size]}`, {
        x: at + (isLate ? -4 : 4),
        y: y(peak.bytes) - 5,
        class: isLate ? "peak-label left" : "peak-label",
      }),
    ];
  };

  const { stacked, leftOut } = stack(buffers, range);
  const hasUnsized = shownSteps.some(([allocated]) => allocated == null);
  const shownBlocks = blocks.filter(([first, after]) => first < end && after > start).map(drawBlock);
  const svg = shape(
    "svg",
    { width, height, "aria-hidden": "true" },
    hasUnsized && area("unsized", ([allocated]) => (allocated == null ? top || 1 : 0)),
    area("idle", ([allocated]) => allocated ?? 0),
    (hasUnsized && !top ? [] : ticks).map(drawTick),
    leftOut > 0 && area("small", ([, inUse]) => inUse ?? 0),
    stacked.map(drawBuffer),
    peak.bytes != null && drawPeak(),
    clusters(copies, range, x).map(drawCopies),
    blocks.length > 0 && svgText("layer", { x: MARGIN.left - 6, y: height - 5, class: "left" }),
    shownBlocks.map((block) => block.box),
    shownBlocks.map((block) => block.label),
    shape("g", { id: "outlines" }),
    shape("rect", { id: "brush", y: 0, height: floor, width: 0 }),
  );
  return { svg, leftOut, hasUnsized, stepAt: (left) => start + (left - MARGIN.left) / stepWidth };
}
