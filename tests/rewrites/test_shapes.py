"""The rewrites of dynamic shapes, the facts behind them, and the stacking of dynamic slices."""

import operator
import random
from itertools import combinations

import pytest

import dfx
from analyses.formulas import Formula
from analyses.tensors import largest, shape_of, size_of
from dfx.cli import main
from rewrites import equate_dimensions, fix_shapes, hoist_shape_checks, simplify_shapes
from rewrites._stream.stacking import Slice, evaluated, lowest_stack
from tests.oracles.streams import messages


def text(body):
    """A function of a matrix `%x` of `%n` by `%m`, a row `%y` of `%k`, and a number `%data`."""
    return f"""
    !row = tensor<?xf32>
    !matrix = tensor<?x?xf32>
    util.global private mutable @state : f32
    util.func public @main(%first: !hal.buffer_view, %second: !hal.buffer_view, %data: index, %one: f32) {{
      %n = hal.buffer_view.dim<%first : !hal.buffer_view>[0] : index
      %m = hal.buffer_view.dim<%first : !hal.buffer_view>[1] : index
      %x = hal.tensor.import %first : !hal.buffer_view -> !matrix{{%n, %m}}
      %k = hal.buffer_view.dim<%second : !hal.buffer_view>[0] : index
      %y = hal.tensor.import %second : !hal.buffer_view -> !row{{%k}}
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c12 = arith.constant 12 : index
      {body}
      util.return
    }}"""


def program(body):
    return dfx.parse(text(body))


def kept(value, type):
    return f"util.optimization_barrier {value} : {type}"


def added(size):
    """Adds `%y` to a row of that size."""
    return f"%row = tensor.splat %one[{size}] : !row\n %sum = arith.addf %row, %y : !row\n {kept('%sum', '!row')}"


def test_a_dimension_that_must_equal_an_earlier_one_is_checked_by_its_import():
    edited = program(added("%m"))
    assert messages(equate_dimensions(edited)) == ["dim is only checked from now on, since arg1[0] must equal arg0[1]"]
    first, second = edited.ops("hal.tensor.import")
    assert second.operand(1) is first.operand(2)
    assert not edited.ops("cf.assert")


def test_a_computed_dimension_is_checked_by_an_assert_which_then_bounds_it():
    edited = program(f"%least = arith.minsi %k, %c12 : index\n {added('%least')}")
    equate_dimensions(edited)
    assert [op.attribute("msg") for op in edited.ops("cf.assert")] == ["min(arg1[0], 12) must equal arg1[0]"]
    facts = dfx.Facts(edited)
    assert largest(facts, *shape_of(facts, edited.ops("tensor.splat")[0].result)) == 12


def test_an_assert_that_two_dimensions_are_equal_is_not_lost():
    edited = program('%same = arith.cmpi eq, %k, %m : index\n cf.assert %same, "differ"\n' + added("%k"))
    equate_dimensions(edited)
    simplify_shapes(edited)
    assert [op.attribute("msg") for op in edited.ops("cf.assert")] == ["arg1[0] must equal arg0[1]"]


@pytest.mark.parametrize(
    "body",
    [
        f"%some = arith.cmpi sgt, %data, %c0 : index\n scf.if %some {{ {added('%m')} }}",
        f"util.global.store %one, @state : f32\n {added('%m')}",
        added("%data"),
    ],
    ids=["in a branch", "after an effect", "with data"],
)
def test_dimensions_stay_apart(body):
    assert equate_dimensions(program(body)) == []


def test_sizes_with_one_formula_become_one_value():
    edited = program(
        """%wide = arith.muli %n, %c12 : index
        %back = arith.divsi %wide, %c12 : index
        %most = arith.maxui %back, %n : index
        %narrow = arith.index_cast %most : index to i32
        %again = arith.index_cast %narrow : i32 to index
        %clamped = arith.maxsi %data, %c0 : index
        %new = tensor.empty(%again, %clamped) : !matrix"""
    )
    simplify_shapes(edited)
    assert [each.home.name for each in edited.ops("tensor.empty")[0].operands] == ["hal.buffer_view.dim", "arith.maxsi"]


def reshaped(*sizes):
    shape, result = f"tensor<{len(sizes)}xindex>", f"tensor<{'?x' * len(sizes)}f32>"
    return program(
        f"""%all = arith.muli %n, %m : index
        %shape = tensor.from_elements {", ".join(sizes)} : {shape}
        %new = tensor.reshape %x(%shape) : (!matrix, {shape}) -> {result}
        {kept("%new", result)}"""
    )


@pytest.mark.parametrize(
    ("sizes", "ops"),
    [
        (["%all"], ["collapse_shape"]),
        (["%m", "%n"], ["collapse_shape", "expand_shape"]),
        (["%n", "%c1", "%m"], ["expand_shape", "cast"]),
        (["%n", "%k"], ["from_elements", "reshape"]),
    ],
)
def test_a_reshape_only_merges_and_splits_if_its_sizes_fit(sizes, ops):
    simplify_shapes(edited := reshaped(*sizes))
    assert [op.name.removeprefix("tensor.") for op in edited.ops() if op.dialect == "tensor"] == ops


@pytest.mark.parametrize(("columns", "extracts"), [("%k", 0), ("%m", 1)])
def test_a_broadcast_gets_an_indexing_map_unless_its_source_may_have_one_element(columns, extracts):
    edited = program(
        f"""%is_one = arith.cmpi eq, %k, %c1 : index
        %empty = tensor.empty(%n, {columns}) : !matrix
        %new = linalg.generic {{indexing_maps = [affine_map<(i, j) -> (i, j)>],
            iterator_types = ["parallel", "parallel"]}} outs(%empty : !matrix) {{
          ^body(%old: f32):
            %j = linalg.index 1 : index
            %at = arith.select %is_one, %c0, %j : index
            %element = tensor.extract %y[%at] : !row
            linalg.yield %element : f32
        }} -> !matrix
        {kept("%new", "!matrix")}"""
    )
    simplify_shapes(edited)
    assert len(edited.ops("tensor.extract")) == extracts
    assert ("(d0, d1) -> (d1)" in edited.text()) != extracts


CONTROL = {
    "for": "%r = scf.for %i = %c0 to %data step %c1 iter_args(%a = %y) -> !row { STEP\n scf.yield %b : !row }",
    "while": """%r = scf.while (%s = %y) : (!row) -> !row { scf.condition(%some) %s : !row }
        do { ^body(%a: !row): STEP\n scf.yield %b : !row }""",
    "if": """%a = arith.negf %y : !row
        %r = scf.if %some -> !row { STEP\n scf.yield %b : !row } else { scf.yield %y : !row }""",
}


@pytest.mark.parametrize("kind", CONTROL)
@pytest.mark.parametrize(
    ("step", "shape"),
    [("%b = arith.addf %a, %y : !row", (5,)), ("%b = tensor.concat dim(0) %a, %y : (!row, !row) -> !row", (None,))],
)
def test_control_flow_gets_static_types_unless_the_shape_varies(kind, step, shape):
    edited = program("%some = arith.cmpi sgt, %data, %c0 : index\n" + CONTROL[kind].replace("STEP", step))
    fix_shapes(edited, shapes="1:5")
    simplify_shapes(edited)
    assert edited.ops(f"scf.{kind}")[0].result.type.shape == shape


def check(setup=""):
    return f"""%work = arith.negf %y : !row
        {setup or "%size = arith.divsi %n, %c12 : index"}
        %some = arith.cmpi sgt, %size, %c0 : index
        cf.assert %some, "empty"
        cf.assert %some, "again" """


def test_a_check_comes_once_and_before_the_work():
    hoist_shape_checks(edited := program(check()))
    assert [op.name for op in edited.ops("cf.assert", "arith.negf")] == ["cf.assert", "arith.negf"]


@pytest.mark.parametrize(
    "setup",
    [
        "%size = arith.divsi %n, %m : index",
        "util.global.store %one, @state : f32\n %size = arith.addi %n, %m : index",
        "%read = tensor.extract %work[%c0] : !row\n %whole = arith.fptosi %read : f32 to i32\n"
        "%size = arith.index_cast %whole : i32 to index",
    ],
    ids=["a division", "an effect", "data"],
)
def test_a_check_stays_behind(setup):
    hoist_shape_checks(edited := program(check(setup)))
    assert edited.ops("arith.negf")[0].index < edited.ops("cf.assert")[0].index


def test_each_is_a_flag_of_dfx_opt(tmp_path, capsys):
    (path := tmp_path / "model.mlir").write_text(text(added("%m")))
    flags = ["--fix-shapes=shapes=0:3x7", "--equate-dimensions", "--simplify-shapes", "--hoist-shape-checks"]
    assert main(["opt", *flags, str(path)]) == 0
    assert "!hal.buffer_view -> tensor<7xf32>" in capsys.readouterr().out


def _truncated(a, b):
    return abs(a) // b * (1 if a >= 0 else -1)


_UNSIGNED = 1 << 64
_BINARY = {
    "addi": operator.add,
    "subi": operator.sub,
    "muli": operator.mul,
    "minsi": min,
    "maxsi": max,
    "minui": lambda *both: min(both, key=lambda each: each % _UNSIGNED),
    "maxui": lambda *both: max(both, key=lambda each: each % _UNSIGNED),
}
_DIVISIONS = {
    "divsi": _truncated,
    "floordivsi": operator.floordiv,
    "ceildivsi": lambda a, b: -(-a // b),
    "remsi": lambda a, b: a - b * _truncated(a, b),
    "remui": lambda a, b: a % _UNSIGNED % b,
}
_TESTS = {"eq": operator.eq, "ne": operator.ne, "slt": operator.lt, "sge": operator.ge, "sgt": operator.gt}
_TESTS["ule"] = lambda a, b: a % _UNSIGNED <= b % _UNSIGNED


def test_the_formula_of_an_integer_gives_its_value():
    simplified = 0
    for seed in range(40):
        choose = random.Random(seed).choice
        numbers = {"%c0": 0, "%c1": 1, "%c12": 12, "%data": choose([-7, 0, 300])}
        numbers |= {name: choose([0, 1, 5, 24]) for name in ("%n", "%m")}
        lines = []
        for name in (f"%v{index}" for index in range(14)):
            a, b, kind = choose(list(numbers)), choose(list(numbers)), choose([*_BINARY, *_DIVISIONS, "select", "cast"])
            if kind == "select":
                test, c = choose(list(_TESTS)), choose(list(numbers))
                lines += [f"{name}_if = arith.cmpi {test}, {a}, {b} : index"]
                lines += [f"{name} = arith.select {name}_if, {a}, {c} : index"]
                numbers[name] = numbers[a if _TESTS[test](numbers[a], numbers[b]) else c]
            elif kind == "cast":
                lines += [f"{name}_byte = arith.index_cast {a} : index to i8"]
                lines += [f"{name} = arith.index_cast {name}_byte : i8 to index"]
                numbers[name] = (numbers[a] + 128) % 256 - 128
            else:
                b = "%c12" if kind in _DIVISIONS else b
                lines += [f"{name} = arith.{kind} {a}, {b} : index"]
                numbers[name] = (_BINARY | _DIVISIONS)[kind](numbers[a], numbers[b])
        facts = dfx.Facts(parsed := program("\n".join(lines)))
        held = {each: numbers.get(each.name.removesuffix("_byte")) for each in parsed.values()}
        known = {value: Formula(number) for value, number in held.items() if number is not None}
        for value, number in known.items():
            assert size_of(facts, value).substitute(known) == number, (seed, value)
            simplified += value.home.name[6:9] in ("min", "max", "div", "sel") and size_of(facts, value) != Formula(
                value
            )
    assert simplified > 40


def test_stacked_slices_never_overlap_and_need_no_more_than_apart():
    gains = 0
    for seed in range(30):
        generator, slices, apart = random.Random(seed), [], [0, 0, 0]
        for _ in range(12):
            unit, count, first = generator.randrange(3), generator.randint(1, 4), generator.randrange(12)
            slices.append(Slice(unit, count, apart[unit], [(first, first + generator.randrange(5))]))
            apart[unit] += count
        stack = lowest_stack(slices, tuple(apart), [(1, 4, 16), (1, 100, 10000)])
        for units in ([generator.choice([0, 1, 7, 1000]) for _ in apart] for _ in range(5)):
            starts = [evaluated(stack.offsets[n], units) for n in range(len(slices))]
            ends = [start + each.size * units[each.unit] for start, each in zip(starts, slices, strict=True)]
            top, limit = evaluated(stack.top, units), sum(map(operator.mul, apart, units))
            assert max(ends) <= top <= limit
            gains += top < limit
            for a, b in combinations(range(len(slices)), 2):
                ((a_first, a_last),), ((b_first, b_last),) = slices[a].times, slices[b].times
                if a_first <= b_last and b_first <= a_last:
                    assert min(ends[a], ends[b]) <= max(starts[a], starts[b])
    assert gains > 100


def test_a_shape_that_is_stated_after_a_barrier_becomes_static():
    program = dfx.parse("""func.func @main(%x: tensor<?xf32>) -> tensor<?xf32> {
      %size = arith.constant 8 : index
      %hidden = util.optimization_barrier %x : tensor<?xf32>
      %tied = flow.tensor.tie_shape %hidden : tensor<?xf32>{%size}
      return %tied : tensor<?xf32>
    }""")
    simplify_shapes(program)
    assert program.ops("flow.tensor.tie_shape")[0].result.type.shape == (8,)
