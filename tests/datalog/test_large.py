"""Relations of many batches, which reach the core's larger hash tables, sorted indexes and threads."""

import random
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import networkx
import pytest

from dfx import datalog
from dfx._errors import DfxError


@pytest.fixture(params=[(32, 1), (32, 3), (64, 1), (64, 2)], ids=lambda each: f"{each[0]} bits, {each[1]} jobs")
def run(request):
    word_size, jobs = request.param
    return lambda text, **facts: datalog.parse(text, infer=True, word_size=word_size).run(facts, jobs=jobs)


def random_rows(seed, count, *columns):
    rng = random.Random(seed)
    return {tuple(map(rng.choice, columns)) for _ in range(count)}


def test_closure_classes_and_distances(run):
    edges = random_rows(0, 1300, range(1500), range(1500), range(1, 9))
    results = run(
        """.decl edge(a: number, b: number, length: number) .decl same(a: number, b: number) eqrel
        path(a, b) :- edge(a, b, _). path(a, c) :- path(a, b), path(b, c).
        same(a, b) :- edge(a, b, _). first(a, n) :- same(a, a), n = min b : same(a, b).
        far(a, a, 0) :- edge(a, _, _). far(a, c, d + length) :- far(a, b, d), edge(b, c, length).
        far(a, b, d) <= far(a, b, e) :- e < d.
        again(a, b, d) :- far(a, b, d); far(a, b, e), d = e + range(1, 3).
        again(a, b, d) <= again(a, b, e) :- e + 1 <= d.""",
        edge=edges,
    )
    graph = networkx.MultiDiGraph((a, b, {"weight": length}) for a, b, length in edges)
    assert results["path"] == sorted(networkx.transitive_closure(networkx.DiGraph(graph)).edges)
    classes = networkx.weakly_connected_components(graph)
    assert results["first"] == sorted((node, min(members)) for members in classes for node in members)
    lengths = networkx.all_pairs_dijkstra_path_length(graph)
    expected = sorted((a, b, d) for a, reached in lengths if graph.out_degree(a) for b, d in reached.items())
    assert results["far"] == results["again"] == expected


@pytest.mark.parametrize(
    ("type", "values"),
    [
        ("number", [*range(-300, 300), -(2**31), 2**31 - 1]),
        ("unsigned", [*range(600), 2**31, 2**32 - 1]),
        ("float", [*(n / 4 for n in range(-300, 300)), float("inf"), float("-inf")]),
    ],
)
def test_ranges(run, type, values):
    spans, places = random_rows(1, 300, range(3), values, values), random_rows(2, 1200, range(3), values)
    results = run(
        f""".decl span(k: number, low: {type}, high: {type}) .decl place(k: number, at: {type})
        inside(low, at) :- span(k, low, high), place(k, at), low <= at, at < high.
        covers(at, n) :- place(k, at), n = count : {{ span(k, low, high), low < at, high >= at }}.""",
        span=spans,
        place=places,
    )
    pairs = [(low, high, at) for k, low, high in spans for key, at in places if key == k]
    assert results["inside"] == sorted({(low, at) for low, high, at in pairs if low <= at < high})
    counts = {(at, sum(key == k and low < at <= high for key, low, high in spans)) for k, at in places}
    assert results["covers"] == sorted(counts)


@pytest.mark.parametrize("fold", [min, max])
@pytest.mark.parametrize("condition", ["y > x", "y >= x", "y < x", "x >= y, y > -90", "y > x, y < 50, y != 7"])
def test_the_extreme_of_a_range(run, fold, condition):
    rows = random_rows(6, 200, range(2), [*range(-100, 100), *[-(2**31), 2**31 - 1] * 9])
    results = run(
        f""".decl a(k: number, x: number)
        best(k, x, n) :- a(k, x), n = {fold.__name__} y : {{ a(k, y), {condition} }}.
        some(k, x) :- a(k, x), a(k, y), {condition}.""",
        a=rows,
    )
    holds = eval(f"lambda x, y: all([{condition}])")
    within = {(k, x): [y for key, y in rows if key == k and holds(x, y)] for k, x in rows}
    assert results["best"] == sorted((*row, fold(values)) for row, values in within.items() if values)
    assert results["some"] == sorted(row for row, values in within.items() if values)


def test_a_range_on_a_relation_that_grows(run):
    steps = random_rows(3, 2000, range(6000))
    results = run(".decl a(x: number) r(0). r(x) :- a(x), r(y), r(z), y < x, x <= y + 25, z <= y, y <= z.", a=steps)
    expected = [0]
    for (step,) in sorted(steps):
        if 0 < step - expected[-1] <= 25:
            expected.append(step)
    assert len(expected) > 100
    assert results["r"] == [(step,) for step in expected]


@pytest.mark.parametrize(("starts", "is_shared"), [([0], True), ([0, 40], False)])
def test_contexts_that_start_alike_share_one_recursion(starts, is_shared):
    rules = datalog.parse(
        """.decl start(context: number, step: number, at: number) .output r
        r(c, step, at) :- start(c, step, at).
        r(c, step, at + step) :- r(c, step, at), at < 90.
        missed(c) :- start(c, step, _), !r(c, step, 91).""",
        infer=True,
    )
    seeds = [(context, 1 + context % 3, at) for context in range(300) for at in starts]
    results = rules.run({"start": seeds}, profile=True)
    expected = {(c, step, at) for c, step, first in seeds for at in range(first, 90 + step, step)}
    assert results["r"] == sorted(expected)
    assert (sum(rule.rows for rule in results.profile) < 1000) == is_shared
    assert results["missed"] == [(c,) for c in range(300) if (c, 1 + c % 3, 91) not in expected]
    assert str(results.explain("r(299, 3, 9)")).count("r(299") == 4
    with pytest.raises(datalog.LimitError, match=r"<rules>:3:9: .* 5,000 tuples"):
        rules.run({"start": seeds}, max_tuples=5000)


def test_symbols_records_and_aggregates(run):
    rows = random_rows(4, 5000, [f"name{n}" for n in range(900)], range(-50, 50))
    results = run(
        """.decl a(name: symbol, n: number)
        boxed([cat(name, "/", to_string(n)), n % 7]) :- a(name, n).
        texts(substr(text, 4, 9)) :- boxed([text, 3]).
        totals(name, s, m) :- a(name, _), s = sum n : a(name, n), m = max k : { a(name, k), a(_, -k) }.""",
        a=rows,
    )
    assert results["texts"] == sorted((f"{name}/{n}"[4:],) for name, n in rows if n > 0 and n % 7 == 3)
    groups, numbers = defaultdict(list), {n for _, n in rows}
    for name, n in rows:
        groups[name].append(n)
    mirrored = {name: [n for n in group if -n in numbers] for name, group in groups.items()}
    assert results["totals"] == sorted((name, sum(groups[name]), max(each)) for name, each in mirrored.items() if each)


def test_threads_change_no_choice_counter_or_ordinal():
    rules = datalog.parse(
        """.decl a(x: number, y: number) .decl pick(x: number, text: symbol) choice-domain x, text
        pick(x, to_string(z)) :- a(x, y), a(y, z).
        r(text, ord(text), ord([x, text]), autoinc()) :- pick(x, text).""",
        infer=True,
    )
    facts = {"a": sorted(random_rows(5, 9000, range(3000), range(3000)))}
    alone = rules.run(facts)["r"]
    assert len(alone) > 2000
    assert rules.run(facts, jobs=4)["r"] == alone


def test_several_python_threads_can_read_one_result():
    text = "".join(f"r{n}([to_string(x)]) :- x = range(0, {3000 + n})." for n in range(8))
    results = datalog.parse(f".type Box = [text: symbol] .decl r0, r1, r2, r3, r4, r5, r6, r7(box: Box) {text}").run()
    with ThreadPoolExecutor(4) as pool:
        sizes = list(pool.map(lambda n: len(set(results[f"r{n}"])), range(8)))
    assert sizes == list(range(3000, 3008))


def test_an_error_in_a_thread_names_its_place(run):
    with pytest.raises(DfxError, match=r"<rules>:1:\d+: error: division of 7 by zero"):
        run("a(range(0, 9000)). r(7 / (x - 8000)) :- a(x).")["r"]


@pytest.mark.parametrize(
    "rules",
    [
        "r(x) :- a(x), y = x + offset, offset = to_number(to_string(x % 2)), a(y).",
        "r(x) :- a(x), a(y), x <= y, y < x + 2.",
        "r(x) :- a(x), a(y), y > x.",
        "r(y) :- a(x), y = min z : { a(z), z > x }.",
        "r(y) :- a(x), y = max z : { a(z), z < x }.",
        "r(x) :- a(x), n = count : { a(y), y = x + 1 }, n < 2.",
        '.decl both(s: symbol, x: number, y: number) inline both(cat(to_string(x), "-", to_string(y)), x, y) :- '
        "a(x), a(y). r(x) :- a(x), both(_, x, x).",
        ".decl like(x: number, y: number) inline like(x, y) :- a(x), a(y), x % 2 = y % 2. r(x) :- a(x), !like(x, -1).",
    ],
)
def test_no_plan_tests_every_pair(rules):
    results = datalog.parse(f"a(range(0, 20000)). {rules}", infer=True).run(max_tuples=20000)
    assert len(results["r"]) >= 19999
    assert results._database.runtime.engine.struct.work < 20000 * 200
