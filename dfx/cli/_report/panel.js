// What is known of the selected value or line.

const panel = byId("panel");
const LONGEST_CHAIN = 12;
const CHAIN_ENDS = 5;

const section = (title, ...body) => element("section", {}, element("h3", {}, title), body);
const paragraph = (...text) => element("p", {}, text);
const nothing = (text) => element("p", { class: "faint" }, text);
const list = (kind, items, draw, first = 24) =>
  inBatches(element("ul", { class: kind }), items, (item) => element("li", {}, draw(item)), { first });
const terms = (facts) =>
  element(
    "dl",
    {},
    facts.filter(Boolean).map(([term, text]) => [element("dt", {}, term), element("dd", {}, text)]),
  );
const heading = (...title) =>
  element(
    "div",
    { class: "heading" },
    element("h2", {}, title),
    element("a", { href: "#", class: "close", "aria-label": "Close" }, "✕"),
  );

// `lookAt(line)` is the address that keeps this panel and moves the listing.
function valuePanel(number, bit, lookAt) {
  const value = values[number];
  const site = (op) => opLink(op, lookAt(ops[op].line));
  const siblings = valuesOfOp(value.op).filter((other) => !values[other].argument);
  const facts = [
    functionOf(value.op) && ["Function", element("code", {}, functionOf(value.op))],
    ["Type", element("code", {}, strings[value.type])],
    "group" in value && ["Size", value.size ? bytes(value.size) : element("span", { class: "faint" }, "not static")],
    [value.argument ? "Belongs to" : "Made by", site(value.op)],
    !value.argument && siblings.length > 1 && ["Results", list("inline", siblings, (other) => valueLink(other))],
  ];
  const uses = usesOf[number];
  return [
    heading(element("code", {}, value.name), value.kind && labelled(value.kind)),
    terms(facts),
    "group" in value && usageSections(number, bit, site),
    annotations(value, site),
    !value.argument && opSections(value.op, site),
    uses.length > 0 &&
      section(
        "Used on lines",
        list("inline", uses, (line) => element("a", { href: lookAt(line) }, String(line))),
      ),
  ];
}

function usageSections(number, asked, site) {
  const value = values[number];
  const { bits, deciding, reason } = usage.groups[value.group];
  const bit = bits.includes(asked) ? asked : deciding;
  const members = membersOf(value.group);
  const chip = (name) =>
    element(
      "a",
      { class: "bit", href: address(value.link, { bit: name }), "aria-current": name === bit || null },
      name,
    );
  const why = strings[reason][0].toUpperCase() + strings[reason].slice(1) + ".";
  return [
    section("Usage bits", bits.length ? list("inline", bits, chip) : nothing("None.")),
    bit === deciding
      ? section(`Why ${value.kind}`, paragraph(why), chain(number, bit, site))
      : section(`Why ${bit}`, chain(number, bit, site)),
    section(
      `Storage group of ${members.length.toLocaleString("en")}`,
      members.length > 1
        ? list("inline", members, (member) => qualifiedLink(member, value.op))
        : nothing("No other value must share its lifetime."),
    ),
  ];
}

// Each value knows only its next hop. The middle of a long chain is drawn on demand.
function chain(start, bit, site) {
  const hops = [];
  for (let hop = values[start].hops[bit]; hop; hop = values[hop[4]]?.hops[bit]) hops.push(hop);
  const step = (place) => {
    const [source, verb, target, op] = hops[place];
    const named = (value) => qualifiedLink(value, op, valueLink);
    const sentence = [named(source), ` ${strings[verb]} `, target != null && named(target)];
    return element("li", { "data-step": place + 1 }, element("div", {}, sentence), site(op));
  };
  const steps = (from, to) => Array.from({ length: to - from }, (_, offset) => step(from + offset));
  const middle = (from, to) => {
    const open = () => {
      const end = Math.min(from + BATCH, to);
      const shown = steps(from, end);
      gap.replaceWith(...shown, ...(end < to ? [middle(end, to)] : []));
      shown[0].querySelector("a").focus({ preventScroll: true });
    };
    const gap = element("li", { class: "more" }, button(plural(to - from, "more step"), open));
    return gap;
  };
  const tail = hops.length - CHAIN_ENDS;
  const drawn =
    hops.length > LONGEST_CHAIN
      ? [steps(0, CHAIN_ENDS), middle(CHAIN_ENDS, tail), steps(tail, hops.length)]
      : steps(0, hops.length);
  return hops.length > 0 && element("ol", { class: "chain" }, drawn);
}

// What analyses have declared about a value or an op. A piece of a line is a string's number, a value or an op.
function annotations({ sections = [] }, site) {
  const piece = (each) => {
    if (typeof each === "number") return strings[each];
    if ("value" in each) return valueLink(each.value);
    const { global, line } = ops[each.op];
    return global ? element("a", { href: address(`L${line}`) }, element("code", {}, global)) : site(each.op);
  };
  return sections.map(([title, ...lines]) =>
    section(
      strings[title],
      list("lines", lines, (line) => line.map(piece)),
    ),
  );
}

function opSections(op, site) {
  const copy = (number) => {
    const { source, target, size, cause } = usage.copies[number];
    return [valueLink(source), " → ", valueLink(target), ", ", bytes(size), `: ${strings[cause]}.`];
  };
  const remark = (number) => {
    const { kind, message, cause, rewrite } = remarks[number];
    const isOwn = remarks[number].op === op;
    const about = isOwn ? ["This ", element("code", {}, strings[ops[op].name])] : site(remarks[number].op);
    return [
      element("div", {}, labelled(kind), " ", element("code", { class: "faint" }, `--${rewrite}`)),
      element("div", {}, about, ` ${strings[message]}`, cause != null && cause !== op ? [": ", site(cause)] : "."),
    ];
  };
  const decided = remarksCausedBy(op).filter((number) => remarks[number].op !== op);
  return [
    copiesAt(op).length > 0 && section("Copy that will remain", list("lines", copiesAt(op), copy)),
    remarksOn(op).length > 0 && section("Hoisting", list("lines", remarksOn(op), remark)),
    annotations(ops[op], site),
    decided.length > 0 && section("Hoisting that it decides", list("lines", decided, remark)),
  ];
}

function linePanel(line, lookAt) {
  const describe = (op) => {
    // The body of a named op of linalg has arguments that the text does not show.
    const defined = valuesOfOp(op).filter((value) => isWritten.has(value) || !values[value].argument);
    return element(
      "article",
      {},
      paragraph(element("code", {}, strings[ops[op].name], ops[op].symbol && ` ${ops[op].symbol}`), " ", sourceOf(op)),
      opSections(op, (other) => opLink(other, lookAt(ops[other].line))),
      defined.length > 0 &&
        section(
          "Defines",
          list("inline", defined, (value) => valueLink(value)),
        ),
    );
  };
  const written = rows[rowOfLine.get(line)].filter((piece) => piece[0] === "op" && Array.isArray(piece));
  const here = written.length ? written.map((piece) => piece[2]) : opsOnLine(line);
  return [
    heading(`Line ${line}`),
    here.length ? list("lines", here, describe) : nothing("No op that was analysed starts here."),
  ];
}

function choicePanel(link, candidates) {
  const choice = ({ link, line, text }) =>
    element("a", { href: address(link) }, element("code", {}, text), ` line ${line}`);
  return [
    heading(`This link could mean ${candidates.length.toLocaleString("en")} things`),
    paragraph(element("code", {}, link)),
    list("lines", candidates, choice),
  ];
}

function helpPanel(isStale) {
  const keys = [
    [["j", "k"], "Next and previous value"],
    [["n", "N"], "Next and previous match"],
    [["/"], "Search, then Enter for the next match"],
    [["1", "9"], "Filter by an entry of the legend", " to "],
    [["d"], "Go to the details, then Tab through their links"],
    [["f"], "Open or close the nearest fold"],
    [["Esc"], "Close"],
  ];
  const key = ([names, meaning, between = " "]) => [
    element(
      "dt",
      {},
      names.map((name, place) => [place > 0 && between, element("kbd", {}, name)]),
    ),
    element("dd", {}, meaning),
  ];
  const meaning = (kind) => [element("dt", {}, labelled(kind)), element("dd", {}, KINDS.get(kind).meaning)];
  return [
    isStale ? heading("This link names nothing here") : element("h2", {}, "Pick a value"),
    paragraph(
      usage
        ? "Click a value to see how it is used, and why it has its lifetime."
        : "Click a value to see where it points, or an op for its effects.",
    ),
    section("Legend", element("dl", {}, [...kindCounts.keys()].map(meaning))),
    section("Keys", element("dl", {}, keys.map(key))),
    nothing(`dfx ${version}`),
  ];
}
