"""Equivalences, choice domains and subsumption."""

import pytest

from dfx import datalog


def run(text, **options):
    return datalog.parse(text, infer=True).run(**options)


def test_equivalence_relation():
    results = run(".decl r(a: number, b: number) eqrel r(1, 2). r(3, 2). r(3, 4). r(7, 7).")
    assert len(results["r"]) == 17
    proof = results.explain("r(4, 1)")
    assert str(proof).startswith("r(4, 1)  [equivalence]")
    assert [premise.row for premise in proof.premises] == [(3, 4), (3, 2), (1, 2)]


def test_a_class_counts_by_its_members_and_not_its_pairs(capsys):
    text = (
        ".decl r(a: number, b: number) eqrel r(x, x + 1) :- x = range(0, 9999). .printsize r s(x) :- r(x, 9999), x < 2."
    )
    results = run(text, max_tuples=10_000)
    results.write()
    assert capsys.readouterr().out == "r\t100000000\n"
    assert results["s"] == [(0,), (1,)]


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("choice-domain a r(1, 5). r(1, 2). r(2, 2).", [(1, 5), (2, 2)]),
        ("choice-domain a, b r(x, y) :- x = range(0, 3), y = range(0, 2).", [(0, 0), (1, 1)]),
        ("choice-domain (a, b) r(x, 0) :- x = range(0, 2).", [(0, 0), (1, 0)]),
        ("choice-domain a r(1, 9) :- true. r(1, 0) :- true.", [(1, 9)]),
        ("choice-domain b r(0, 0). r(a, b) :- r(_, a), b = range(0, 3), b != a.", [(0, 0), (0, 1), (0, 2)]),
    ],
)
def test_choice(text, rows):
    assert run(f".decl r(a: number, b: number) {text}")["r"] == rows


def test_a_choice_among_symbols_takes_the_first_to_appear():
    assert run('.decl r(k: number, s: symbol) choice-domain k s("m"). s("a"). s("z"). r(1, s) :- s(s).')["r"] == [
        (1, "m")
    ]


@pytest.mark.parametrize("declaration", ["r(k: number, v: number) choice-domain k", "r(k: number, v: number<min>)"])
def test_rows_that_lose_do_not_count_against_the_limit(declaration):
    results = run(f".decl {declaration} r(k, v) :- k = range(0, 3), v = range(0, 500).", max_tuples=10)
    assert results["r"] == [(0, 0), (1, 0), (2, 0)]
    assert results.explain("r(1, 0)").location


def test_subsumption_ends_a_recursion_and_its_proofs_use_rows_that_are_gone():
    results = run("""
        e(0, 1, 9). e(0, 2, 1). e(2, 1, 1). e(1, 0, 1). r(0, 0).
        r(y, d + w) :- r(x, d), e(x, y, w). r(x, far) <= r(x, near) :- near < far.
        r(3, 0) :- r(1, 9).""")
    assert results["r"] == [(0, 0), (1, 2), (2, 1), (3, 0)]
    assert results.explain("r(3, 0)").premises[0].text == "r(1, 9)"


def test_of_two_rows_that_subsume_each_other_the_older_stays():
    assert run('r("old", 1). r("new", n) :- r("old", n). r(_, a) <= r(_, b) :- a <= b.')["r"] == [("old", 1)]


def test_subsumption_can_read_a_relation_that_grows_with_it():
    assert run("r(1). r(2). same(x, 2) :- r(x). r(x) <= r(y) :- same(x, y).")["r"] == [(2,)]


def test_a_mutual_recursion_that_passes_columns_along():
    results = run("""
        start(c, c * 7) :- c = range(0, 40). e(p, p + 1) :- p = range(0, 60).
        enters(c, 0, h) :- start(c, h). enters(c, q, h) :- leaves(c, p, h), e(p, q). leaves(c, p, h) :- enters(c, p, h).
        last(c, h) :- leaves(c, p, h), !e(p, _). .output enters""")
    assert results["enters"] == [(c, p, c * 7) for c in range(40) for p in range(61)]
    assert results["last"] == results["start"]
    assert str(results.explain("last(3, 21)")).count("enters(") == 61


@pytest.mark.parametrize(
    ("subsumption", "rows"),
    [
        ("r(k, a) <= r(k, b) :- a > b.", [(1, 1), (2, 2)]),
        ("r(k, a) <= r(k, b) :- b <= a.", [(1, 1), (2, 2)]),
        ("r(k, a) <= r(k, b) :- a < b.", [(1, 3), (2, 3)]),
        ("r(a, v) <= r(b, v) :- b >= a.", [(1, 1), (2, 2), (2, 3)]),
        # These keep more than one row for a key, or fewer, so they are no lattices.
        ("r(1, a) <= r(1, b) :- a > b.", [(1, 1), (2, 2), (2, 3)]),
        ("r(a, a) <= r(a, b) :- a < b.", [(1, 3), (2, 3)]),
        ("r(_, a) <= r(_, b) :- a > b.", [(1, 1)]),
        ("r(k, a) <= r(k, b) :- a > b, k = 2.", [(1, 1), (1, 3), (2, 2)]),
        ("r(k, a) <= r(k, b) :- b < k.", [(1, 1), (1, 3), (2, 2), (2, 3)]),
    ],
)
def test_subsumption_by_an_order(subsumption, rows):
    assert run(f"r(1, 1). r(1, 3). r(2, 2). r(2, 3). {subsumption}")["r"] == rows


def test_subsumption_by_a_minimum_keeps_no_row_that_loses():
    results = run("r(k, v) :- k = range(0, 3), v = range(0, 500). r(k, a) <= r(k, b) :- b < a.", max_tuples=10)
    assert results["r"] == [(0, 0), (1, 0), (2, 0)]
