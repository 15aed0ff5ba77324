"""A rule that asks about one value does not compute the whole relation."""

import pytest

from dfx import datalog

LENGTH = 400  # the closure of the chain has 80,200 rows
LIMIT = 2000
CHAIN = f"e(x, x + 1) :- x = range(0, {LENGTH}). path(x, y) :- e(x, y).\n"
RECURSIONS = {
    "left": "path(x, z) :- path(x, y), e(y, z).",
    "right": "path(x, z) :- e(x, y), path(y, z).",
    "both": "path(x, z) :- path(x, y), path(y, z).",
}
QUESTIONS = {
    "r(y) :- path(10, y).": range(11, LENGTH + 1),
    "r(x) :- path(x, 390).": range(390),
    "r(0) :- path(10, 390).": [0],
    "seed(395). seed(398). r(y) :- path(x, y), seed(x).": range(396, LENGTH + 1),
    "r(x) :- e(x, _), !path(x, 390).": range(390, LENGTH),
    "r(n) :- n = count : path(_, 390).": [390],
    "near(x, y) :- path(x, y), y < x + 3. r(y) :- near(10, y).": [11, 12],
}


def run(text):
    return datalog.parse(text, infer=True).run(max_tuples=LIMIT)


def rules_of(proof):
    """Each row of the proof, with the number of its premises that are rows."""
    found, waiting = {}, [proof]
    while waiting:
        node = waiting.pop()
        if node.relation and node.text not in found:
            found[node.text] = [premise for premise in node.premises if premise.relation]
            waiting += node.premises
    return found


@pytest.mark.parametrize("question", QUESTIONS)
@pytest.mark.parametrize("recursion", RECURSIONS)
def test_one_value(recursion, question):
    assert run(CHAIN + RECURSIONS[recursion] + question)["r"] == [(value,) for value in QUESTIONS[question]]


@pytest.mark.parametrize("fact", ["r(0)", "path(_, 390)", "path(0, _)"])
@pytest.mark.parametrize("recursion", RECURSIONS)
def test_a_proof_follows_the_rules_as_written(recursion, fact):
    proof = run(CHAIN + RECURSIONS[recursion] + "r(x) :- path(x, 390).").explain(fact)
    shapes = {"left": ["path", "e"], "right": ["e", "path"], "both": ["path", "path"]}
    steps = {text: premises for text, premises in rules_of(proof).items() if text.startswith("path")}
    assert steps
    for text, premises in steps.items():
        assert [premise.relation for premise in premises] in (["e"], shapes[recursion])
        assert text == f"path({premises[0].row[0]}, {premises[-1].row[1]})"


def test_the_whole_relation_is_still_there_when_asked_for():
    results = run(CHAIN + RECURSIONS["left"] + "r(y) :- path(399, y).")
    assert results["r"] == [(400,)]
    with pytest.raises(datalog.LimitError, match="`path` grew"):
        results["path"]


def test_shortest_paths_from_one_node():
    text = ".decl d(a: number, b: number, n: number<min>) d(x, y, 1) :- e(x, y). d(x, z, n + 1) :- d(x, y, n), e(y, z)."
    assert run(f"{CHAIN} e(0, 300). {text} r(n) :- d(0, 400, n).")["r"] == [(101,)]


def test_demand_that_was_given_up_is_tried_again_if_the_whole_is_too_large(monkeypatch):
    monkeypatch.setattr("dfx.datalog._evaluation.demand.FEW_KEYS", 0)
    monkeypatch.setattr("dfx.datalog._evaluation.demand.INPUT_PER_KEY", 10**9)
    assert len(run(CHAIN + RECURSIONS["left"] + "r(y) :- path(10, y).")["r"]) == LENGTH - 10


def test_demand_that_grows_larger_than_the_whole_is_given_up():
    """Every seed leads back through the whole chain, but only two rows start anywhere."""
    text = f"""e(x, x + 1) :- x = range(0, {LENGTH}). seed(range(390, 400)). start("source", 0). start("late", 395).
        from(s, x) :- start(s, x). from(s, y) :- from(s, x), e(x, y). r(s) :- seed(x), from(s, x)."""
    assert run(text)["r"] == [("late",), ("source",)]


def test_demand_adds_no_division_by_zero():
    text = "a(0). a(2). b(1). p(4 / x, x) :- a(x), b(y), x > y. p(x, y) :- p(y, x). r(x) :- p(2, x)."
    assert run(text)["r"] == [(2,)]


def test_a_large_part_is_computed_long_before_the_whole_fills_memory(monkeypatch):
    monkeypatch.setattr("dfx.datalog._evaluation.demand.WHOLE_ALLOWANCE", 50_000)
    text = """e(x, x + 1) :- x = range(0, 3000). key(range(0, 10)). .output r
        path(x, y) :- e(x, y). path(x, z) :- path(x, y), e(y, z). r(x, y) :- key(x), path(x, y)."""
    results = datalog.parse(text, infer=True).run(profile=True)
    assert len(results["r"]) == sum(3000 - key for key in range(10))
    assert sum(rule.rows for rule in results.profile) < 300_000  # the whole has 4.5 million
