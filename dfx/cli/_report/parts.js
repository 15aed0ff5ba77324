// The contents, and the small parts that the listing, the panel and the summary are all made of.
// These files run as one script. Users' text only ever becomes text nodes and attribute values.

const byId = (id) => document.getElementById(id);
const contents = JSON.parse(byId("contents").textContent);

// The program that is listed. A model has one for each memory plan.
let rows, folds, ops, values, strings, marks, bodies, chainSteps, summaryTables;
let opsOnLine, valuesOfOp, valueOfLink;

function readProgram(program) {
  ({ rows, folds, ops, values, strings, marks, bodies, steps: chainSteps, tables: summaryTables } = program);
  opsOnLine = indexBy(ops, (op) => op.line);
  valuesOfOp = indexBy(values, (value) => value.op);
  valueOfLink = new Map(values.map((value, number) => [value.link, number]));
}

const BATCH = 100;

function element(tag, attributes, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (value != null) made.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) {
    if (child != null && child !== false) made.append(child);
  }
  return made;
}

function button(label, action, attributes = {}) {
  const made = element("button", { type: "button", ...attributes }, label);
  made.addEventListener("click", () => action(made));
  return made;
}

// A function from a key to the numbers of the items that have it.
function indexBy(items, keyOf) {
  const index = new Map();
  items.forEach((item, number) => {
    const key = keyOf(item);
    if (!index.get(key)?.push(number)) index.set(key, [number]);
  });
  return (key) => index.get(key) ?? [];
}

const marksOf = (subject) => subject.marks ?? [];
const grouped = (number) => number.toLocaleString("en");
const plural = (count, noun) => `${grouped(count)} ${noun}${count === 1 ? "" : "s"}`;
const faint = (...text) => element("span", { class: "faint" }, text);
const nothing = (text) => element("p", { class: "faint" }, text);

// Redraws `holder`, and gives the focus back to the part that had it, or to the new part of the same `data-key`.
function keepingFocus(holder, redraw) {
  const key = holder.contains(document.activeElement) && document.activeElement.dataset.key;
  redraw();
  const same = key && [...holder.querySelectorAll("[data-key]")].find((each) => each.dataset.key === key);
  if (same) same.focus({ preventScroll: true });
}

// The address holds all that the reader has chosen, so that it can be shared and the browser's history steps through it.
// It reads #@main/47, or #L12 for a line; then perhaps &bit=LABEL for a section, and &at=LINE to look at.
// The `view` is part of every address: &plan=NAME and &chart=NAME, unless they are the page's first.
const view = { plan: null, chart: null };

function address(link, options = {}) {
  const escaped = (text) => encodeURIComponent(text).replace(/%(40|2F|3A|24)/g, decodeURIComponent);
  const given = Object.entries({ bit: null, at: null, ...view, ...options }).filter(([, value]) => value != null);
  const parts = [
    escaped(link).replace(/(?<=\/\w+)%3D/, "="),
    ...given.map(([name, value]) => `${name}=${escaped(value)}`),
  ];
  return "#" + parts.filter(Boolean).join("&");
}

function readAddress(hash = location.hash) {
  const read = { link: "" };
  const unescaped = (text) => {
    try {
      return decodeURIComponent(text);
    } catch {
      return text;
    }
  };
  for (const part of hash.slice(1).split("&")) {
    const [, name, value] = /^(bit|at|plan|chart)=(.*)$/.exec(part) ?? [];
    if (name) read[name] = unescaped(value);
    else read.link ||= unescaped(part);
  }
  return read;
}

const badge = (mark) =>
  element("span", { class: `badge ${marks[mark].colour}`, "aria-hidden": "true" }, marks[mark].sign);
const labelled = (mark) => element("span", { class: "labelled" }, badge(mark), marks[mark].word);
const functionOf = (op) => ops[ops[op].function]?.symbol;

// `count` is for a name that defines several values, as `%a:3` does.
function valueLink(number, text = values[number].name, count = 1) {
  const pack = values.slice(number, number + count);
  const lead = pack.find((value) => value.marks) ?? pack[0];
  const own = [...new Set(pack.flatMap(marksOf))].map((mark) => marks[mark]);
  const attributes = {
    href: address(lead.link),
    class: `value ${own[0]?.colour ?? "plain"}`,
    title: own.map((mark) => mark.word).join(", ") || null,
    "data-sign": own.map((mark) => mark.sign).join("") || null,
  };
  return element("a", attributes, text);
}

// For a list, in which equal names could not be told apart: `%24:179`, as `dfx why` takes it.
function spelledLink(number) {
  const { name, link } = values[number];
  return valueLink(number, name + (name.startsWith("%") ? /(:\d+)*$/.exec(link)[0] : ""));
}

// With its function, where that is not the function of the op `seenFrom`.
function qualifiedLink(number, seenFrom, linkTo = spelledLink) {
  const { name, op } = values[number];
  const elsewhere = name.startsWith("%") && functionOf(op) && ops[op].function !== ops[seenFrom]?.function;
  return [linkTo(number), elsewhere && faint(` of ${functionOf(op)}`)];
}

function sourceLabel(source) {
  const short = source.replace(/^.*[/\\]/, "").replace(/(:\d+):\d+$/, "$1");
  return element("span", { class: "source", title: source }, short);
}

const sourceOf = (op) => (ops[op].source == null ? null : sourceLabel(strings[ops[op].source]));

function opLink(op, href = address(`L${ops[op].line}`)) {
  const { name, line } = ops[op];
  const text = [element("code", {}, strings[name]), line > 0 && ` line ${line}`];
  return element(
    "span",
    { class: "site" },
    element(line ? "a" : "span", { href: line ? href : null }, text),
    sourceOf(op) && [" ", sourceOf(op)],
  );
}

// A piece of an annotation: the number of a string, or a list that starts with its kind. `site` draws an op.
function pieceOf(piece, seenFrom, site = opLink, linkTo = spelledLink) {
  if (typeof piece === "number") return strings[piece];
  const [kind, first, second] = piece;
  switch (kind) {
    case "value":
      return qualifiedLink(first, seenFrom, linkTo);
    case "op":
      if (!ops[first].global) return site(first);
      return element("a", { href: address(`L${ops[first].line}`) }, element("code", {}, ops[first].global));
    case "mark":
      return labelled(first);
    case "size":
      return first ? element("span", { title: `${grouped(BigInt(second))} bytes` }, first) : faint("dynamic");
    case "number":
      return grouped(BigInt(first));
    case "source":
      return sourceLabel(strings[first]);
    default:
      return piece.slice(1).map((each) => pieceOf(each, seenFrom, site, linkTo));
  }
}

// Fills `parent` with the first items, and a button for the next ones: a list may have 100,000.
function inBatches(
  parent,
  items,
  draw,
  { first = BATCH, holder = (more) => element("li", { class: "more" }, more) } = {},
) {
  const add = (start, end) => {
    parent.append(...items.slice(start, end).map(draw));
    if (end >= items.length) return;
    const label = `Show more (${grouped(items.length - end)} left)`;
    const more = holder(
      button(label, () => {
        more.remove();
        add(end, end + BATCH);
        parent.children[end].querySelector("a")?.focus({ preventScroll: true });
      }),
    );
    parent.append(more);
  };
  add(0, first);
  return parent;
}
