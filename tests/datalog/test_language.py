"""What programs mean."""

import math
import re

import pytest

from dfx import datalog


def rows(text, relation="r", **options):
    return datalog.parse(text, infer=True, **options).run()[relation]


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("1 + 2 * 3 - 4", 3),
        ("2147483647 + 1", -(2**31)),
        ("65536 * 65536", 0),
        ("-7 / 2", -3),
        ("-7 % 2", -1),
        ("7 % -2", 1),
        ("-2 ^ 2", -4),
        ("2 ^ 3 ^ 2", 512),
        ("2 ^ -1", 0),
        ("9 ^ 999999999", -(2**31)),
        ("0xff band 0b101 bor 8", 13),
        ("1 bshl 33", 2),
        ("-8 bshr 1", -4),
        ("-1 bshru 28", 15),
        ("bnot 0", -1),
        ("2 land 3", 1),
        ("2 lxor 3", 0),
        ("lnot 0 lor 0", 1),
        ("010", 10),
        ("0u - 1", 2**32 - 1),
        ("0xffffffff / 2", 2**31 - 1),
        ("to_unsigned(-1)", 2**32 - 1),
        ("max(1, min(5, 3), 2)", 3),
        ("min(4 + 1) : { true }", 5),
        ('max("a", "b")', "b"),
        ('cat("a", "b", to_string(-1)) + "c"', "ab-1c"),
        ('strlen("é")', 2),
        ('cat(substr("é", 0, 1), substr("é", 1, 1))', "é"),
        ('substr("hello", 1, 3)', "ell"),
        ('substr("hello", 9, 3)', ""),
        ('substr("hello", 3, -1)', "lo"),
        ('to_number("0x10")', 16),
        ('to_number("12 px")', 12),
        (r'"a\"\\\n"', 'a"\\\n'),
        ("1.0.0.2", 2**24 + 2),
        ("1.5 * 3 - 2.0 ^ -1", 4.0),
        ("16777216.0 + 1", 2.0**24),
        ("0.1 + 0.0", 0.10000000149011612),
        ("-1.0 / 0", -math.inf),
        ("1e38 * 10", math.inf),
        ('to_string(to_float("-nan"))', "-nan"),
        ("to_number(-2.9)", -2),
        ("to_number(1e30)", -(2**31)),
        ("to_float(16777217)", 2.0**24),
        ('to_float(" 2.5e1 px")', 25.0),
        ("to_string(3.14)", "3.140000"),
        ("as(1.0, unsigned)", 0x3F800000),
        ("as(2, float)", 2.0),
        ("ord(-3)", -3),
        ('"nan"', "nan"),
        ('max("é", substr("é", 1, 1))', "é"),
    ],
)
def test_expression(expression, value):
    assert rows(f"r({expression}).") == [(value,)]


def test_words_can_have_64_bits():
    assert rows("r(65536 * 65536). r(0x7fffffffffffffff + 1).", word_size=64) == [(-(2**63),), (2**32,)]


@pytest.mark.parametrize(
    ("condition", "holds"),
    [
        ('match("a.*", "abc")', True),
        ('match("b", "abc")', False),
        (r'match("[{]a{2}\\[", "{aa[")', True),
        ('!match("b", "abc")', True),
        ('contains("b", "abc")', True),
        ('contains("abc", "b")', False),
        ('"B" < "a"', True),
        ('substr("é", 1, 1) < "é"', True),
        ('contains(substr("é", 1, 1), "café")', True),
        ('match("..", "é")', True),
        (r'match("end$\\s*", "end\n")', False),
        (r'match("a.", "a\r")', False),
        (r'match("a[^]", "a\n")', True),
        (r'match("[[:upper:]_]\\u0061\\cJ", "Xa\n")', True),
        ('ord("b") < ord("a"), ord("a") = ord(cat("", "a"))', True),
        ("x = 0.0 / 0, x != x, y = (-8.0) ^ 0.5, y != y", True),
        ("0.0 / 0 = 0.0 / 0", False),
        ("x = -1.0 * 0, x = 0.0, !(x != 0.0)", True),
        ("[1, 2] != [1, 3], [x, 1] = [2, y], x > y", True),
        ("(1 + 1) = 2, (1 = 2; 2 = 2)", True),
        ("!(1 < 2, 2 < 3)", False),
        ("!false, !!true", True),
        ("0 = count : { false }", True),
    ],
)
def test_condition(condition, holds):
    assert rows(f".decl r() r() :- {condition}.") == [()] * holds


@pytest.mark.parametrize(
    ("arguments", "values"),
    [("0, 3", [0, 1, 2]), ("3, 1", [2, 3]), ("0, 5, 2", [0, 2, 4]), ("1, 5, 0", [1]), ("1.0, 0, -0.5", [0.5, 1])],
)
def test_range(arguments, values):
    assert rows(f"r(range({arguments})).") == [(value,) for value in values]


@pytest.mark.parametrize(
    ("aggregate", "values"),
    [
        ("count : { a(_, _), b(_) }", [1]),
        ("count : { a(k, _), b(j) }", [4]),
        ("sum x : a(_, x)", [10]),
        ("sum x : { a(_, x), b(_) }", [5]),  # as in Soufflé: past one atom, only named variables tell rows apart
        ("sum x : { a(k, x), b(k) }", [10]),
        ("sum x : a(9, x)", [0]),
        ("min x : a(9, x)", []),
        ("mean x : a(x, _)", [1.5]),
        ("mean x : a(9, x)", []),
        ("mean x : { x = range(0, 100001) }", [50000.0]),
        ("sum 0.25 * to_float(x) : b(x)", [0.75]),
        ("max v : b(v)", [2]),
        ("count : b(v)", [2]),
        ("count : { a(_, x), x > min y : b(y) }", [1]),  # as in Soufflé
        ("max n : { b(k), n = count : { a(j, _), j <= k } }", [2]),
    ],
)
def test_aggregate(aggregate, values):
    assert rows(f"a(1, 5). a(2, 5). b(1). b(2). r(v) :- v = {aggregate}.") == [(value,) for value in values]


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("r(f, t) :- size(f, n), t = sum n : { size(f, n) }.", [("f", 7), ("g", 11), ("h", 10)]),
        ('r(t) :- size("h", k), t = sum x * k : size("f", x).', [(70,)]),
        ('r(t) :- size("h", k), t = sum k : { size("f", x), k = x + 1 }.', [(9,)]),
        ('r(t) :- size("h", k), t = sum k : size(_, k - 9).', [(10,)]),
        ("r(f, most) :- most = max n : size(f, n).", [("g", 10), ("h", 10)]),
        ("r(f, n) :- _ = min n * -1 : { size(f, n), n < 5 }.", [("f", 4)]),
        ("r(f, rows) :- _ = min n : size(f, n), rows = count : size(f, _).", [("g", 2)]),
        ("r(f, rows) :- rows = count : { size(g, x), x > min n : size(f, n) }.", [("g", 4)]),
    ],
)
def test_which_variables_are_an_aggregates_own(rule, expected):
    assert rows(f'size("f", 3). size("f", 4). size("g", 10). size("g", 1). size("h", 10). {rule}') == expected


def test_floats_can_have_64_bits():
    assert rows("r(0.1 + 0.2).", word_size=64) == [(0.1 + 0.2,)]


def test_rows_of_floats_are_the_same_if_their_bits_are():
    text = 'r(to_float("nan")). r(1.0). r(0.0). r(-0.0). r(x * 1) :- r(x). s(x, y) :- r(x), r(y), y = x.'
    results = datalog.parse(text + "zero(x) :- r(x), x = 0.", infer=True).run()
    assert repr(results["s"]) == "[(-0.0, -0.0), (0.0, 0.0), (1.0, 1.0), (nan, nan)]"
    assert results["zero"] == [(0,), (0,)]
    assert results.explain("s", [float("nan")] * 2).premises[0].text == "r(nan)"


def test_an_invalid_pattern_that_is_data_matches_nothing():
    with pytest.warns(UserWarning, match="not a regular expression"):
        assert rows('p("("). p("a"). r(p) :- p(p), (match(p, "a"); !match(p, "a")).') == [("a",)]


def test_a_cast_can_bind_its_argument():
    assert rows('.type T <: symbol .decl t(x: T) t("a"). r(x) :- t(as(x, T)).') == [("a",)]


def test_autoinc_numbers_each_solution_once():
    results = datalog.parse('a("y", 1). a("x", 1). a("x", 2). r(s, autoinc()) :- a(s, _). r("z", $).', infer=True).run()
    assert results["r"] == [("x", 1), ("x", 2), ("y", 0), ("z", 3)]
    assert results.explain('r("x", 2)').premises[0].row == ("x", 2)


def test_limitsize_ends_a_recursion():
    assert rows("r(1). r(x + 1) :- r(x). .limitsize r(n=3)") == [(1,), (2,), (3,)]


def test_rounds_are_souffles():
    text = ".decl a(x: number) .decl r = debug_delta(a) a(5). a(x + 1) :- a(x), recursive_iteration_cnt() < 3."
    results = datalog.parse(text).run()
    assert results["r"] == [(5, 0), (6, 1), (7, 2)]
    assert [line.split()[0] for line in str(results.explain("r(6, 1)")).splitlines()] == ["r(6,", "a(6)", "a(5)", "1"]


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("r(y) :- a(x), size(x, y).", [1, 2, 3]),
        ("r(x) :- a(x), !size(x, 2).", [1, 3]),
        ("r(x) :- a(x), !small(x).", [-2, 3]),
        ("r(n) :- n = sum y : { a(x), twice(x, y) }.", [4]),
        ("r(1). r(y) :- r(x), twice(x, y), y < 9.", [1, 2, 4, 8]),
    ],
)
def test_inline_relations_that_only_their_callers_ground(rule, expected):
    text = """.decl size, twice(x: number, y: number) inline .decl small(x: number) inline
        a(1). a(-2). a(3).
        size(x, x) :- x >= 0. size(x, -x) :- x < 0. twice(x, x * 2). small(x) :- size(x, y), y < 2."""
    assert rows(f"{text} {rule}") == [(value,) for value in expected]


def test_an_inline_product_is_never_built():
    text = ".decl pair(x: number, y: number) inline n(range(0, 100)). pair(x, y) :- n(x), n(y). r(x) :- pair(x, x)."
    rules = datalog.parse(text, infer=True)
    assert len(rules.run(max_tuples=200)["r"]) == 100
    assert len(rules.run({"pair": [(-1, -1)]})["r"]) == 101
    assert rules.unused == ["r"]


def test_a_division_waits_for_its_guards():
    assert rows("a(0). a(2). safe(2, 1). r(y) :- a(x), y = 4 / x, safe(x, _).") == [(2,)]
    assert rows("a(0). a(2). r(4 / x) :- a(x), x != 0.") == [(2,)]


def test_a_part_that_shares_no_variable_is_only_tested():
    text = "a(range(0, 1000)). r(x) :- a(x), x < 2, a(p), a(q), a(s), a(t), p > {}, q > 0, s > 0, t > 0."
    assert rows(text.format(0)) == [(0,), (1,)]
    assert rows(text.format(1000)) == []


def test_hints_change_nothing():
    text = '.pragma "magic-transform" "*" .decl r(a: number) brie inline '
    text += '@[doc = "]"] r(1). r(2) :- @![x] r(1). .plan 0:(1)'
    assert rows(text) == [(1,), (2,)]


def test_text_never_becomes_code():
    symbol = "{0}'); raise SystemExit #"
    text = f'exec("{symbol}"). r(out, delta) :- exec(out), delta = cat(out, "{{at}}"), exec("{symbol}").'
    assert rows(text) == [(symbol, symbol + "{at}")]


def test_a_rule_can_be_longer_than_python_can_nest():
    chain = ", ".join(f"e(x{step}, x{step + 1})" for step in range(100))
    results = datalog.parse(f"e(x, x + 1) :- x = range(0, 101). r(x0, x100) :- {chain}.", infer=True).run()
    assert results["r"] == [(0, 100), (1, 101)]
    assert len(results.explain("r(0, 100)").premises) == 100


def test_a_rule_can_be_wider_than_python_can_nest():
    atoms, names = ", ".join(f"a(x{n})" for n in range(40)), ", ".join(f"x{n}" for n in range(40))
    assert rows(f"a(1). r({names}) :- {atoms}.") == [(1,) * 40]


def test_thousands_of_strata():
    assert rows("r0(1)." + "".join(f"r{n + 1}(x) :- r{n}(x)." for n in range(1500)), "r1500") == [(1,)]


def test_a_large_recursion_survives_replanning():
    text = "e(x, x + 1) :- x = range(0, 150). r(x, y) :- e(x, y). r(x, z) :- r(x, y), r(y, z)."
    assert rows(text) == [(x, y) for x in range(151) for y in range(x + 1, 151)]


def test_a_proof_keeps_the_patterns_of_what_does_not_match():
    rules = datalog.parse(".type P = [a: number, b: number] .decl s(p: P) .decl q() s([1, 2]). q() :- !s([4, _]).")
    assert "no match in s([4, _])" in str(rules.run().explain("q()"))


ZEROS = """.type Box = [x: float] .decl a(k: symbol, x: float) .decl boxed(k: symbol, box: Box)
    a("plus", 0). a("minus", -0). a("half", 0.5). boxed(k, [x]) :- a(k, x)."""


@pytest.mark.parametrize(
    ("rule", "values"),
    [
        ("r(to_string(x)) :- a(_, x).", ["-0.000000", "0.000000", "0.500000"]),
        ("r(k) :- a(k, 0.0).", ["minus", "plus"]),
        ("r(k) :- a(k, -0.0).", ["minus", "plus"]),
        ("r(k) :- boxed(k, [0.0]).", ["minus", "plus"]),
        ("r(k) :- a(k, _), !a(k, 0.0).", ["half", "minus"]),
        ("r(n) :- n = count : a(_, 0.0).", [1]),
        ("r(n) :- n = count : { a(k, 0.0), boxed(k, _) }.", [2]),
        ("r(-0). r(0).", [0]),
    ],
)
def test_the_two_zeros_match_as_in_souffle(rule, values):
    assert rows(f"{ZEROS} {rule}") == [(value,) for value in values]


def test_nil_and_the_branches_of_an_enum_have_souffles_ordinals():
    types = ".type List = [rest: List] .type Colour = Red {} | Green {} | Blue {} .decl a(list: List) a([nil]). a(nil)."
    assert rows(f"{types} r(ord(x), ord($Red()), ord($Green()), ord($Blue())) :- a(x), x = nil.") == [(0, 2, 1, 0)]


def test_an_inline_relation_with_many_rules_or_an_input_is_computed(tmp_path):
    (tmp_path / "b.facts").write_text("7\n")
    facts = " ".join(f"a({number})." for number in range(20))
    text = f".decl a, b(x: number) inline .input b b(8). {facts} r(x) :- a(x), a(x + 1), a(x + 2), a(x + 3), b(x)."
    assert datalog.parse(text, infer=True).run(fact_directory=tmp_path)["r"] == [(7,), (8,)]


@pytest.mark.parametrize(
    ("rule", "order"),
    [
        ("r(x, z) :- big(y, z), small(x, y).", "small big"),
        ("r(x, z) :- big(y, z), small(x, y). .plan 0: (1, 2)", "big small"),
        ("r(x, z) :- big(y, z), small(x, y). .plan 0: (1, 1)", "small big"),
        ("r(y, z) :- r(x, _), big(x, y), small(x, z).", "new small big"),
        ("r(y, z) :- r(x, _), big(x, y), small(x, z). .plan 0: (1, 2, 3)", "new big small"),
    ],
)
def test_a_plan_orders_the_atoms(rule, order):
    text = f"small(0, 1). big(x, y) :- x = range(0, 9), y = range(0, 9). r(0, 0). .output r\n{rule}"
    profile = datalog.parse(text, infer=True).run(profile=True).profile
    (ran,) = [each.order for each in profile if each.location.line == 2]
    assert " ".join(re.match(r"\w+", atom)[0] for atom in ran) == order
