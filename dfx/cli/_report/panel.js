// What is known of the selected value or line.

const panel = byId("panel");
const LONGEST_CHAIN = 12;
const CHAIN_ENDS = 5;

const section = (title, ...body) => element("section", {}, element("h3", {}, title), body);
const paragraph = (...text) => element("p", {}, text);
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
    element("a", { href: address(""), class: "close", "aria-label": "Close" }, "✕"),
  );

// `lookAt(line)` is the address that keeps this panel and moves the listing.
function valuePanel(number, bit, lookAt) {
  const value = values[number];
  const site = (op) => opLink(op, lookAt(ops[op].line));
  const siblings = valuesOfOp(value.op).filter((other) => !values[other].argument);
  const facts = [
    functionOf(value.op) && ["Function", element("code", {}, functionOf(value.op))],
    ["Type", element("code", {}, strings[value.type])],
    [value.argument ? "Belongs to" : "Made by", site(value.op)],
    !value.argument && siblings.length > 1 && ["Results", list("inline", siblings, (other) => valueLink(other))],
  ];
  const uses = usesOf[number];
  const own = sectionsOf(value, value.op, value.link, bit, site);
  const ofOp = () => sectionsOf(ops[value.op], value.op, value.link, bit, site);
  return [
    heading(element("code", {}, value.name), marksOf(value).map(labelled)),
    terms(facts),
    // What a mark on the op is about comes first, as it is rarer.
    value.argument ? own : ops[value.op].marks ? [ofOp(), own] : [own, ofOp()],
    uses.length > 0 &&
      section(
        "Used on lines",
        list("inline", uses, (line) => element("a", { href: lookAt(line) }, String(line))),
      ),
  ];
}

// What the analyses say of a value or an op. Of the sections that share a row of buttons, only the `chosen` one shows.
function sectionsOf({ sections = [] }, op, link, chosen, site) {
  const line = (pieces) => {
    const isList = pieces.length > 1 && pieces.every((piece) => piece[0] === "value");
    if (isList) return list("inline", pieces, (piece) => pieceOf(piece, op));
    return pieces.map((piece) => pieceOf(piece, op, site, valueLink));
  };
  const draw = ([title, body, first]) =>
    section(strings[title], bodies[body].length > 0 && list("lines", bodies[body], line), chain(first, site));
  return sections.map((each) => {
    const row = each[3];
    if (row == null) return draw(each);
    const rivals = sections.filter((other) => other[3] === row);
    if (each !== rivals[0]) return null;
    const labelOf = (rival) => strings[rival[4]];
    const current = rivals.find((rival) => labelOf(rival) === chosen) ?? each;
    const chip = (rival) =>
      element(
        "a",
        { class: "bit", href: address(link, { bit: labelOf(rival) }), "aria-current": rival === current || null },
        labelOf(rival),
      );
    const offered = rivals.filter(labelOf);
    return [section(strings[row], offered.length ? list("inline", offered, chip) : nothing("None.")), draw(current)];
  });
}

// Each step knows only the next. The middle of a long chain is drawn on demand.
function chain(first, site) {
  const hops = [];
  for (let hop = chainSteps[first]; hop; hop = chainSteps[hop[2]]) hops.push(hop);
  const step = (place) => {
    const [pieces, op] = hops[place];
    const sentence = pieces.map((piece) => pieceOf(piece, op, site, valueLink));
    return element("li", { "data-step": place + 1 }, element("div", {}, sentence), op != null && site(op));
  };
  const steps = (from, to) => Array.from({ length: to - from }, (_, offset) => step(from + offset));
  const middle = (from, to) => {
    const open = () => {
      const end = Math.min(from + BATCH, to);
      const shown = steps(from, end);
      gap.replaceWith(...shown, ...(end < to ? [middle(end, to)] : []));
      shown[0].querySelector("a")?.focus({ preventScroll: true });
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

function linePanel(line, bit, lookAt) {
  const describe = (op) => {
    // The body of a named op of linalg has arguments that the text does not show.
    const defined = valuesOfOp(op).filter((value) => isWritten.has(value) || !values[value].argument);
    return element(
      "article",
      {},
      paragraph(element("code", {}, strings[ops[op].name], ops[op].symbol && ` ${ops[op].symbol}`), " ", sourceOf(op)),
      sectionsOf(ops[op], op, `L${line}`, bit, (other) => opLink(other, lookAt(ops[other].line))),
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
    heading(`This link could mean ${grouped(candidates.length)} things`),
    paragraph(element("code", {}, link)),
    list("lines", candidates, choice),
  ];
}

function helpPanel(isStale) {
  const keys = [
    [["j", "k"], "Next and previous marked value or op"],
    [["n", "N"], "Next and previous match"],
    [["/"], "Search, then Enter for the next match"],
    [["1", "9"], "Filter by an entry of the legend", " to "],
    [["d"], "Go to the details, then Tab through their links"],
    [["f"], "Open or close the nearest fold"],
    contents.plans.length > 0 && [["m"], "Go to the memory chart, or close it"],
    contents.plans.length > 0 && [["←", "→"], "In the chart: previous and next buffer or copy"],
    contents.plans.length > 0 && [["+", "-"], "In the chart: zoom"],
    summaryTables.length > 0 && [["s"], "Go to the summary, or close it"],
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
  const meaning = (mark) => [element("dt", {}, labelled(mark)), element("dd", {}, marks[mark].meaning)];
  return [
    isStale ? heading("This link names nothing here") : element("h2", {}, "Pick a value"),
    paragraph("Click a value or the name of an op to see what is known of it, and why."),
    markCounts.size > 0 && section("Legend", element("dl", {}, [...markCounts.keys()].map(meaning))),
    section("Keys", element("dl", {}, keys.filter(Boolean).map(key))),
    nothing(`dfx ${contents.version}`),
  ];
}
