import itertools
import json
import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dfx
from analyses.alias import Alias, PointsTo, Window, alias, same_elements
from analyses.alias._windows import compare, is_inside
from dfx.cli import main
from dfx.solver import ANYTHING, BudgetWarning, check_laws

CASES = Path(__file__).parents[1] / "cases" / "alias"
QUERY = re.compile(r"^// ALIAS: (\S+) (\S+) (\S+) (\S+)", re.MULTILINE)
FILES = sorted(CASES.glob("*.mlir"))


def answers(path, **options):
    program = dfx.load(path)
    facts = dfx.solve(program, **options)
    for function, a, b, expected in QUERY.findall(path.read_text()):
        first, second = program.value(function, a), program.value(function, b)
        for pair in ((first, second), (second, first)):
            yield (function, a, b), alias(facts, *pair).kind, expected.split("|")[0]


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_each_case_gets_its_most_precise_answer(path):
    found = list(answers(path))
    assert found
    assert [row for row in found if row[1] != row[2]] == []


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_a_budget_only_turns_answers_into_may(path):
    with pytest.warns(BudgetWarning):
        found = [row for budget in range(0, 120, 7) for row in answers(path, budget=budget)]
    assert [row for row in found if row[1] not in (row[2], "may")] == []


windows = st.builds(
    lambda start, axes, width: Window(0, start, tuple(n for n, _ in axes), tuple(step for _, step in axes), width),
    st.integers(0, 12),
    st.lists(st.tuples(st.integers(0, 4), st.integers(-8, 12)), max_size=3),
    st.sampled_from([1, 2, 4]),
)


def covered(window):
    indices = itertools.product(*map(range, window.sizes))
    starts = {window.start + sum(map(int.__mul__, index, window.strides)) for index in indices}
    return {start + byte for start in starts for byte in range(window.width)}


@settings(max_examples=1500)
@given(windows, windows)
def test_windows_compare_as_their_bytes_do(a, b):
    left, right = covered(a), covered(b)
    holds = {
        Alias.NO: not left & right,
        Alias.MUST: left == right,
        Alias.PARTIAL: left & right and left != right,
        Alias.MAY: left & right,  # small disjoint windows are always told apart
    }
    assert holds[compare(a, b)]
    assert left <= right or not is_inside(a, b)


def test_the_lattice_keeps_the_laws():
    facts = dfx.solve(dfx.load(CASES / "windows.mlir"))
    check_laws(PointsTo.lattice, [state.assumed for state in facts.states(PointsTo)][2:14])


def test_same_elements_needs_the_same_order():
    program = dfx.parse("""func.func @f(%m: memref<3x3xf32>) {
      %t = memref.transpose %m (i, j) -> (j, i) : memref<3x3xf32> to memref<3x3xf32, strided<[1, 3]>>
      %back = memref.transpose %t (i, j) -> (j, i) : memref<3x3xf32, strided<[1, 3]>> to memref<3x3xf32>
      %p = "enzymexla.memref2pointer"(%m) : (memref<3x3xf32>) -> !llvm.ptr
      %again = "enzymexla.pointer2memref"(%p) : (!llvm.ptr) -> memref<3x3xf32>
      %integers = "enzymexla.pointer2memref"(%p) : (!llvm.ptr) -> memref<3x3xi32>
      return }""")
    facts, matrix = dfx.solve(program), program.value("@f", "%m")
    names = ["%t", "%back", "%again", "%integers"]
    assert {alias(facts, matrix, program.value("@f", name)).kind for name in names} == {Alias.MUST}
    assert [same_elements(facts, matrix, program.value("@f", name)) for name in names] == [False, True, True, False]


def test_past_the_cap_a_value_may_point_anywhere():
    steps = "".join(
        f"%a{i} = memref.alloc() : memref<f32>\n%v{i + 1} = arith.select %p, %v{i}, %a{i} : memref<f32>\n"
        for i in range(20)
    )
    program = dfx.parse(f"func.func @f(%v0: memref<f32>, %p: i1) {{ {steps} return }}")
    facts, last = dfx.solve(program), program.value("@f", "%v20")
    assert facts[PointsTo, last] is ANYTHING
    assert alias(facts, last, program.value("@f", "%a0")).kind is Alias.MAY
    assert "%v16 has more than 16 bases" in str(facts.why(PointsTo, last))


def test_the_commands(capsys):
    path = str(CASES / "call-returns-argument.mlir")
    assert main(["alias", path, "@caller", "%r", "%b"]) == 0
    printed = capsys.readouterr().out
    assert printed.split()[0] == "must"
    assert "%b comes back from the callee as %r" in printed
    assert main(["analyze", "alias", path, "--json"]) == 0
    rows = {row["value"]: row["points_to"] for row in json.loads(capsys.readouterr().out)}
    assert rows["%s"] == ["allocation %a at byte 0, sizes [8], byte strides [4]"]


def test_a_value_that_is_no_pointer_is_refused(capsys):
    assert main(["alias", str(CASES / "select.mlir"), "@choose", "%p", "%a"]) == 1
    assert "error: alias is about memrefs and LLVM pointers, and %p is neither" in capsys.readouterr().err
