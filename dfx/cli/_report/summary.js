// The cards above the IR.

// How many values, or remarks, there are of each kind that occurs.
const kindCounts = (() => {
  const ofKind = indexBy([...definitions.map((value) => values[value]), ...ops, ...remarks], (item) => item.kind);
  return new Map([...KINDS.keys()].map((kind) => [kind, ofKind(kind).length]).filter(([, count]) => count));
})();

// A column whose name starts with "#" holds numbers.
function card(title, columns, items, cellsOf, { wide = false } = {}) {
  const alignment = (place) => ({ class: columns[place].startsWith("#") ? "amount" : null });
  const head = columns.map((column, place) => element("th", alignment(place), column.replace("#", "")));
  const row = (item) =>
    element(
      "tr",
      {},
      cellsOf(item).map((cell, place) => element("td", alignment(place), cell)),
    );
  const holder = (more) => element("tr", {}, element("td", { colspan: columns.length }, more));
  const table = element(
    "table",
    {},
    element("thead", {}, element("tr", {}, head)),
    inBatches(element("tbody", {}), items, row, { holder }),
  );
  const body = element("div", { class: "scroller" }, items.length ? table : nothing("None."));
  return element(
    "section",
    { class: !items.length ? "card empty" : wide ? "card wide" : "card" },
    element("h2", {}, title),
    body,
  );
}

function bar(kind, share) {
  const filled = element("span", { class: colourOf(kind) });
  filled.style.width = `${100 * share}%`;
  return element("span", { class: "bar" }, filled);
}

function usageCards() {
  const { totals, largest, copies } = usage;
  const most = Math.max(1, ...totals.map((total) => Number(total.size)));
  const functions = new Set(values.filter((value) => value.kind).map((value) => ops[value.op].function));
  const named = (number) => (functions.size > 1 ? qualifiedLink(number) : spelledLink(number));
  const total = ({ kind, buffers, size, dynamic }) => [
    labelled(kind),
    buffers.toLocaleString("en"),
    [
      dynamic < buffers && bytes(size),
      dynamic > 0 && element("span", { class: "faint" }, dynamic < buffers ? ` + ${dynamic} dynamic` : "dynamic"),
    ],
    Number(size) > 0 && bar(kind, Number(size) / most),
  ];
  const buffer = (number) => {
    const { size, op } = values[number];
    return [
      named(number),
      bytes(size),
      sourceOf(op) ?? element("code", {}, strings[ops[op].name].replace(/^stream\./, "")),
    ];
  };
  const copy = ({ op, source, target, size, cause }) => [
    element("span", { class: "labelled" }, valueLink(source), "→", named(target)),
    bytes(size),
    [strings[cause], " ", sourceOf(op)],
  ];
  return [
    card("Buffers by lifetime", ["Lifetime", "#Buffers", "#Static size", ""], totals, total),
    card("Largest buffers", ["Value", "#Size", "From"], largest, buffer),
    card(`Copies that will remain: ${copies.length.toLocaleString("en")}`, ["Copy", "#Size", "Cause"], copies, copy, {
      wide: true,
    }),
  ];
}

function markCard() {
  const kinds = Object.keys(marks).filter((kind) => kindCounts.has(kind));
  const most = Math.max(...kinds.map((kind) => kindCounts.get(kind)));
  const total = (kind) => [
    labelled(kind),
    kindCounts.get(kind).toLocaleString("en"),
    bar(kind, kindCounts.get(kind) / most),
  ];
  return kinds.length > 0 && card("Marked in the IR", ["Mark", "#Count", ""], kinds, total);
}

function remarkCard() {
  const remark = ({ op, kind, message, cause }) => [
    labelled(kind),
    [opLink(op), " ", strings[message], cause != null && [": ", opLink(cause)]],
  ];
  const tally = `${kindCounts.get("hoisted") ?? 0} to move, ${kindCounts.get("stays") ?? 0} to stay`;
  return remarks.length > 0 && card(`Hoisting: ${tally}`, ["Decision", "Remark"], remarks, remark, { wide: true });
}
