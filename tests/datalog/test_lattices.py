"""Lattice columns."""

import enum

import pytest

from dfx import datalog
from dfx._errors import DfxError
from dfx.datalog import Branch
from dfx.solver import ANYTHING, BitInteger, Lattice, PotentialValues, SetOf


class Hull(Lattice):
    """Intervals as records, with nil for the empty one."""

    best, worst, patience = None, (-99, 99), 2

    def join(self, a, b):
        return (min(a[0], b[0]), max(a[1], b[1])) if a and b else a or b

    def widen(self, old, new):
        return old[0] if new[0] == old[0] else -99, old[1] if new[1] == old[1] else 99


class Faulty(Lattice):
    best, worst = (), None

    def join(self, a, b):
        return [*a, *b]


class Access(enum.IntFlag):
    READ = 1
    WRITE = 2


def meet(a, b):
    low, high = max(a[0], b[0]), min(a[1], b[1])
    return (low, high) if low <= high else (0, -1)


ENVIRONMENT = datalog.Environment(
    lattices={"Hull": Hull, "Few": PotentialValues(limit=2), "Uses": BitInteger(Access), "Faulty": Faulty},
    functors={"lub": Hull().join, "glb": meet, "access": lambda name: int(Access[name])},
)
SPAN = ".type Span = [low: number, high: number]\n"


def run(text):
    return ENVIRONMENT.parse(SPAN + text, infer=True).run()


@pytest.mark.parametrize(
    ("column", "values", "joined"),
    [
        ("number<min>", "3; -1; 2", -1),
        ("float<max>", "0.5; 2", 2.0),
        ("float<min>", "0.0 / 0; 2; 3", 2.0),
        ("symbol<min>", '"b"; "ab"', "ab"),
        ("unsigned<bor>", "1; 4", 5),
        ("number<Boolean>", "1; 0", 0),
        ("number<BitInteger>", "1; 4", 5),
        ("number<IncreasingInteger>", "16; 4", 4),
        ("Span<Hull>", "[1, 2]; nil; [5, 6]", (1, 6)),
        ("Few<>", '@singleton("a"); @singleton(1)', {"a", 1}),
        ("Few<>", "@singleton(1); @join(@singleton(2), @singleton(3))", ANYTHING),
        ("Uses<>", '@access("READ"); @access("WRITE")', Access.READ | Access.WRITE),
    ],
)
def test_rows_with_equal_keys_join(column, values, joined):
    facts = "".join(f"r(0, {value})." for value in values.split(";"))
    results = run(f".functor access(symbol): Uses .decl r(key: number, value: {column}) {facts}")
    assert results["r"] == [(0, joined)]
    assert results.explain("r", (0, joined)).row == (0, joined)


def test_given_rows_join_too_and_a_lattice_column_can_stand_anywhere():
    rules = datalog.parse('.decl r(low: number<min>, key: symbol, high: number<max>) r(5, "a", 5).')
    assert rules.run({"r": [(1, "a", 1), (9, "a", 9), (0, "b", 0)]})["r"] == [(0, "b", 0), (1, "a", 9)]


def test_shortest_paths_and_their_proof():
    results = run("""
        .decl r(to: symbol, d: number<min>) r("a", 0). r(y, d + w) :- r(x, d), e(x, y, w).
        e("a", "b", 9). e("a", "c", 1). e("c", "b", 1). e("b", "a", 1). far(x) :- r(x, 2).""")
    assert results["r"] == [("a", 0), ("b", 2), ("c", 1)]
    assert results["far"] == [("b",)]
    assert [premise.text for premise in results.explain('r("b", _)').premises] == ['r("c", 1)', 'e("c", "b", 1)']


def test_a_proof_shows_only_the_rows_that_the_join_needs():
    results = run(".decl r(s: Span<Hull>)\nr([3, 4]). r([1, 2]).\nr([5, 6]) :- r([1, _]).")
    assert str(results.explain("r([1, 6])")).splitlines() == [
        "r([1, 6])  [joined]",
        "  r([1, 2])  [<rules>:3:12]",
        "  r([5, 6])  [<rules>:4:1]",
        "    r([1, 4])  [joined]",
        "      r([3, 4])  [<rules>:3:1]",
        "      r([1, 2])  [<rules>:3:12]",
    ]


def test_widening_ends_an_endless_ascent():
    results = run(".decl r(s: Span<Hull>) r([0, 0]). r([low + 1, min(high + 1, 99)]) :- r([low, high]).")
    proof = results.explain("r(_)")
    assert str(proof).startswith("r([0, 99])  [widened]")
    assert [premise.text for premise in proof.premises] == ["r([0, 1])", "r([1, 2])"]


def test_infinity_is_the_last_number():
    assert run(".decl r(depth: number<DecreasingInteger>) r(0). r(d + 1) :- r(d).")["r"] == [(2**31 - 1,)]


def test_nothing_is_widened_outside_a_recursion():
    assert run(".decl r(s: Span<Hull>) r([0, 0]). r([x, x]) :- x = range(0, 9). r([9, 9]) :- true.")["r"] == [((0, 9),)]


def test_a_lattice_with_only_a_top_is_flat():
    results = run("""
        .type Constant = Unset {} | Is {n: number} | Varies {}
        .lattice Constant<> { Bottom -> $Unset(), Top -> $Varies() }
        .decl r(key: number, c: Constant<>)
        r(0, $Is(1)). r(0, $Unset()). r(1, $Is(1)). r(1, $Is(2)). r(2, $Unset()).""")
    assert results["r"] == [(0, Branch("Is", (1,))), (1, Branch("Varies")), (2, Branch("Unset"))]


def test_rules_can_read_any_lattices_values():
    results = run("""
        .decl s(key: number, set: Few<>)
        s(0, @singleton("a")). s(0, @singleton("b")). s(1, @worst()). s(2, @singleton("c")).
        has(k) :- s(k, set), @covers(set, @singleton("a")) = 1. part(to_string(@parts(set))) :- s(0, set).""")
    assert results["has"] == [(0,), (1,)]
    assert results["part"] == [("{a}",), ("{b}",)]
    assert results.explain('s(0, "{a, b}")').text == "s(0, {a, b})"


@pytest.mark.parametrize(
    ("rule", "rows"),
    [
        ("r(k, s) :- a(k, s).", [(0, (0, 10)), (1, (20, 30))]),
        ("r(k) :- a(k, [2, 3]).", [(0,)]),
        ("r(k, s) :- a(k, s), b(s).", [(0, (5, 10))]),
        ("r(k, s) :- a(k, s), s = [25, 26].", [(1, (25, 26))]),
        ("r(k) :- k = range(0, 3), !a(k, [8, 15]).", [(1,), (2,)]),
        ("r(k) :- k = range(0, 3), !a(k, _).", [(2,)]),
        ("r(high) :- a(0, [_, high]).", [(10,)]),
        ("r(n) :- n = count : a(_, [21, 22]).", [(1,)]),
    ],
)
def test_a_lattice_with_a_glb_is_matched_as_souffle_does(rule, rows):
    text = """.functor lub(Span, Span): Span stateful .functor glb(Span, Span): Span stateful
        .lattice Span<> { Bottom -> [0, -1], Lub -> @lub(_, _), Glb -> @glb(_, _) }
        .decl a(key: number, s: Span<>) .decl b(s: Span<>) a(0, [0, 1]). a(0, [9, 10]). a(1, [20, 30]). b([5, 15])."""
    assert run(text + rule)["r"] == rows


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (".decl r(s: Faulty<>) r(@singleton(1)).", "in the lattice Faulty: .*must be hashable"),
        (".decl r(n: number<Hull>) r(1). r(2).", "2:19: error: in the lattice Hull: TypeError"),
        (".decl r(n: number<Few>) r(1).", "in the lattice Few"),
        (".decl r(s: Few<Uses>)", "joins values of Uses"),
        (".decl r(s: Few<>) .decl u(s: Uses<>) r(s) :- u(s).", "takes a value of Few"),
        ("r(@worst()).", "nothing says what type"),
    ],
)
def test_misuse(text, message):
    with pytest.raises(DfxError, match=message):
        run(text)["r"]


@pytest.mark.parametrize("rules", [".decl a(d: number<min>)", ".decl a(d: number) a(d) <= a(e) :- e < d."])
def test_a_row_that_is_replaced_for_ever_soon_uses_up_the_work(rules):
    seen = set()
    environment = datalog.Environment(functors={"less": lambda d: seen.add(d) or d - 1})
    program = environment.parse(f".functor less(number): number {rules} a(0). a(@less(d)) :- a(d).")
    with pytest.raises(datalog.LimitError, match="still grows"):
        program.run(max_work=50_000)["a"]
    assert len(seen) <= 100


def test_a_singleton_is_a_value_of_its_lattice_before_any_join():
    text = ".decl a(s: Set<>) a(@singleton(2)). a(@singleton(3))."
    results = datalog.Environment(lattices={"Set": SetOf(int)}).parse(text).run()
    assert [premise.text for premise in results.explain("a(_)").premises] == ["a({2})", "a({3})"]
