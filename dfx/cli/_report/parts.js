// The contents, and the small parts that the listing, the panel and the summary are all made of.
// These files run as one script. Users' text only ever becomes text nodes and attribute values.

const byId = (id) => document.getElementById(id);
const contents = JSON.parse(byId("contents").textContent);
const { version, rows, folds, ops, values, strings, usage, remarks, marks } = contents;

// Each kind has a sign as well as a colour.
const KINDS = new Map(
  Object.entries({
    external: { sign: "E", meaning: "Shared with code outside the module" },
    staging: { sign: "S", meaning: "Read or written by the host" },
    transient: { sign: "T", meaning: "Scratch memory within one call" },
    variable: { sign: "V", meaning: "Kept in a global that changes" },
    constant: { sign: "C", meaning: "Never written once it is made" },
    unsolved: { sign: "?", meaning: "No lifetime was found" },
    ...marks,
    hoisted: { sign: "↑", meaning: "An op that hoisting would move" },
    stays: { sign: "■", meaning: "An op that hoisting would leave, with a reason" },
  }),
);
// The words that the style sheet has a colour for. A plugin's word never becomes a class.
const COLOURED = "external staging transient variable constant unsolved allocation argument global mixed unknown";
const colourOf = (kind) => (`${COLOURED} hoisted stays`.split(" ").includes(kind) ? kind : "marked");
const BATCH = 100;

function element(tag, attributes, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (value != null) made.setAttribute(name, value);
  }
  for (const child of children.flat(3)) {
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

const opsOnLine = indexBy(ops, (op) => op.line);
const valuesOfOp = indexBy(values, (value) => value.op);
const membersOf = indexBy(values, (value) => value.group);
const remarksOn = indexBy(remarks, (remark) => remark.op);
const remarksCausedBy = indexBy(remarks, (remark) => remark.cause);
const marksOn = (op) => [ops[op].kind, ...remarksOn(op).map((remark) => remarks[remark].kind)].filter(Boolean);
const copiesAt = indexBy(usage?.copies ?? [], (copy) => copy.op);

const plural = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

function bytes(digits) {
  if (digits == null) return element("span", { class: "faint" }, "dynamic");
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
  const power = Math.max(
    0,
    units.findLastIndex((_, power) => Number(digits) >= 1024 ** power),
  );
  const text = `${(Number(digits) / 1024 ** power).toFixed(power ? 1 : 0)} ${units[power]}`;
  return element("span", { title: `${BigInt(digits).toLocaleString("en")} bytes` }, text);
}

// The address holds the selection, so that it can be shared and the browser's history steps through it.
// It reads #@main/47, or #L12 for a line; then perhaps &bit=NAME to explain, and &at=LINE to look at.
function address(link, options = {}) {
  const escaped = encodeURIComponent(link).replace(/%(40|2F|3A|3D)/g, decodeURIComponent);
  const given = Object.entries(options).filter(([, value]) => value != null);
  return ["#" + escaped, ...given.map((option) => option.join("="))].join("&");
}

const badge = (kind) =>
  element("span", { class: `badge ${colourOf(kind)}`, "aria-hidden": "true" }, KINDS.get(kind).sign);
const labelled = (kind) => element("span", { class: "labelled" }, badge(kind), kind);
const functionOf = (op) => ops[ops[op].function]?.symbol;

// `count` is for a name that defines several values, as `%a:3` does.
function valueLink(number, text = values[number].name, count = 1) {
  const pack = values.slice(number, number + count);
  const lead = pack.find((value) => value.kind) ?? pack[0];
  const kinds = [...new Set(pack.map((value) => value.kind).filter(Boolean))];
  const attributes = {
    href: address(lead.link),
    class: `value ${lead.kind ? colourOf(lead.kind) : "plain"}`,
    title: kinds.join(", ") || null,
    "data-sign": kinds.map((kind) => KINDS.get(kind).sign).join("") || null,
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
  return [linkTo(number), elsewhere && element("span", { class: "faint" }, ` of ${functionOf(op)}`)];
}

function sourceOf(op) {
  const source = strings[ops[op].source];
  const short = source?.replace(/^.*[/\\]/, "").replace(/(:\d+):\d+$/, "$1");
  return source && element("span", { class: "source", title: source }, short);
}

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
    const label = `Show more (${(items.length - end).toLocaleString("en")} left)`;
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
