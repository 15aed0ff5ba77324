"""Dense analyses against paths, which are followed one op at a time without the control-flow graph."""

import itertools
import random

import pytest

import dfx
from dfx.dialects import Apply
from dfx.explorer import EdgeKind, Point
from dfx.ir import Op, Value
from dfx.solver import ANYTHING, Boolean, BudgetWarning, DecreasingInteger, Dual, ElementError, Flat, Map, SetOf
from tests.explorer.test_dominance import random_region, reach, steps


class Live(dfx.Backward):
    lattice = SetOf(Value)

    def transfer(self, op, after):
        return after - set(op.results) | set(op.operands)


class MayHaveRun(dfx.Forward):
    lattice = SetOf(Op)

    def transfer(self, op, before):
        return before | {op}


class MustHaveRun(MayHaveRun):
    lattice = Dual(SetOf(Op))

    def boundary(self, function):
        return set()


class MayRunLater(dfx.Backward):
    lattice = SetOf(Op)

    def transfer(self, op, after):
        return after | {op}


def names(values):
    return sorted(map(str, values))


@pytest.mark.parametrize("seed", range(60))
def test_states_agree_with_paths(seed):
    rng = random.Random(seed)
    body = random_region(rng, itertools.count(), seed % 3, "return", rng.randint(1, 12 if seed % 3 == 0 else 4))
    program = dfx.parse(f"func.func @f(%c: i1, %n: index) {{\n{body}\n}}")
    function, facts = program.function("@f"), dfx.solve(program)
    edges, entry, ops = steps(function), function.regions[0][0], function.walk()[1:]
    live = reach(edges.get, entry)
    later = {op: set().union(*(reach(edges.get, step) for step in edges[op])) for op in ops}
    for op in ops:
        assert facts[MayRunLater, op] == {op, *(other for other in ops if other in later[op])}
        assert MayHaveRun.is_reached(facts, op) == (op in live)
        assert facts.state(MayHaveRun, op).answer == facts[MayHaveRun, op]
        if op in live:
            assert facts[MayHaveRun, op] == {other for other in ops if other in live and op in later[other]}
            unavoidable = {other for other in ops if op not in reach(edges.get, entry, without=other)}
            assert facts[MustHaveRun, op] == unavoidable - {op}
        for other in ops:
            assert facts.explorer.control_flow.leads_to(op, other) == (other in later[op])


LOOP = """
func.func @f(%n: index, %x: f32) -> f32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %sum = scf.for %i = %c0 to %n step %c1 iter_args(%partial = %x) -> f32 {
    %next = arith.addf %partial, %x : f32
    %unused = arith.negf %next : f32
    scf.yield %next : f32
  }
  return %sum : f32
}"""


def test_liveness_through_a_loop():
    program = dfx.parse(LOOP)
    facts, (loop,), (add,) = dfx.solve(program), program.ops("scf.for"), program.ops("arith.addf")
    assert names(facts[Live, loop]) == ["%c0", "%c1", "%n", "%x"]
    assert names(facts[Live, Point.after(add)]) == ["%next", "%x"]
    assert names(facts[Live, add.block]) == ["%partial", "%x"]
    assert names(facts[Live, Point.after(loop)]) == ["%sum"]


def test_why_leads_to_the_op_that_brings_a_part_about():
    program = dfx.parse(LOOP)
    facts, (negation,) = dfx.solve(program), program.ops("arith.negf")
    explanation = facts.why(Live, Point.after(negation), {program.value("@f", "%x")})
    assert [(step.text, step.at.name) for step in explanation.steps] == [("{%x} is brought about here", "arith.addf")]
    assert "nothing makes it {%n}" in str(facts.why(Live, negation, {program.value("@f", "%n")}))


def test_why_of_the_best_state_names_what_cleared_it():
    program = dfx.parse(LOOP)
    facts, (end,) = dfx.solve(program), program.ops("func.return")
    assert facts.why(Live, Point.after(end)).steps[0].text == "it is {} as the function returns"
    program = dfx.parse(
        "func.func @f() -> i8 { %a = arith.constant 0 : i8\n %b = arith.constant 1 : i8\n return %b : i8 }"
    )
    step = dfx.solve(program).why(Live, program.ops("arith.constant")[0]).steps[0]
    assert (step.text, step.at.result.name) == ("{%b} becomes {} here", "%b")


def test_a_table_of_all_points_needs_one_update_for_a_straight_run():
    lines = [f"%v{n + 1} = arith.addi %v{n}, %v0 : index" for n in range(50)]
    program = dfx.parse("\n".join(["func.func @f(%v0: index) {", *lines, "return }"]))
    facts, budgeted = dfx.solve(program, Live), dfx.solve(program, budget=10_000)
    for op in Live.positions(facts):
        assert Live.describe(facts, op) == Live.describe(budgeted, op)
    assert facts.updates == 1


class Tainted(dfx.Forward):
    lattice = SetOf(Value)

    def boundary(self, function):
        return {function.regions[0][0].arguments[-1]}

    def transfer(self, op, before):
        return before | op.results if not op.regions and any(each in before for each in op.operands) else before

    def along(self, edge, state):
        return state | [flow.target for flow in edge.flows if flow.source in state]


def test_why_follows_a_fact_that_is_made_from_another():
    program = dfx.parse(LOOP)
    facts, (end,) = dfx.solve(program), program.ops("func.return")
    explanation = facts.why(Tainted, end, {program.value("@f", "%unused")})
    assert [step.text for step in explanation.steps][:2] == [
        "{%unused} is made from {%next} here",
        "{%next} is made from {%partial} here",
    ]
    assert explanation.steps[-1].text == "{%x} holds as the function starts"


def test_an_edge_to_one_block_twice_has_its_own_flows():
    program = dfx.parse("""func.func @f(%c: i1, %a: i8, %b: i8) {
      cf.cond_br %c, ^end(%a : i8), ^end(%b : i8)
    ^end(%x: i8):
      return
    }""")
    edges = dfx.solve(program).explorer.control_flow.segments(program.function("@f"))[0].successors
    assert [names(flow.source for flow in edge.flows) for edge in edges] == [["%a"], ["%b"]]
    assert [repr(edge.condition) for edge in edges] == ["<Value %c: i1>", "not(%c)"]


class Known(dfx.ValueElement):
    lattice = Flat(int)

    def initialize(self):
        number = self.explorer.expression(self.value)
        self.join(number if isinstance(number, int) else ANYTHING)


class Pruned(MayHaveRun):
    def along(self, edge, state):
        negated = isinstance(edge.condition, Apply)
        if (
            edge.condition is None
            or (known := self.ask(Known, edge.condition.operands[0] if negated else edge.condition)) is ANYTHING
        ):
            return state
        return state if known == (not negated) else None


class RunsAfterAStore(dfx.OpElement):
    lattice = Boolean(best=False)

    def update(self):
        return any(op.name == "memref.store" for op in self.ask(Pruned, Point.before(self.op)))


@pytest.mark.parametrize("flag", ["true", "false"])
def test_a_dead_edge_carries_nothing_and_other_elements_read_and_are_read(flag):
    program = dfx.parse(f"""func.func @f(%cell: memref<i1>) {{
      %flag = arith.constant {flag}
      scf.if %flag {{ memref.store %flag, %cell[] : memref<i1> }}
      return
    }}""")
    facts = dfx.solve(program)
    assert facts[RunsAfterAStore, program.ops("func.return")[0]] == (flag == "true")
    assert Pruned.is_reached(facts, program.ops("memref.store")[0]) == (flag == "true")


CALLS = """
func.func private @declared()
func.func private @inner() {
  %a = arith.constant 1 : i8
  return
}
func.func @main() {
  %b = arith.constant 2 : i16
  call @inner() : () -> ()
  %c = arith.constant 3 : i32
  return
}
func.func @other() {
  call @declared() : () -> ()
  return
}"""


class Defined(dfx.Forward):
    lattice = SetOf(Value)

    def transfer(self, op, before):
        return before | op.results


class Followed(Defined):
    follows_calls = True


class Summarized(Defined):
    def transfer(self, op, before):
        return before | (self.summary(op) if op.name == "func.call" else op.results)


class DefinedLater(MayRunLater):
    follows_calls = True


def test_calls_are_stepped_over_followed_or_summarized():
    program = dfx.parse(CALLS)
    facts, (inner, main, other) = dfx.solve(program), program.ops("func.return")
    assert [names(facts[kind, main]) for kind in (Defined, Followed, Summarized)] == [
        ["%b", "%c"],
        ["%a", "%b", "%c"],
        ["%a", "%b", "%c"],
    ]
    assert [names(facts[kind, inner]) for kind in (Followed, Summarized)] == [["%a", "%b"], ["%a"]]
    assert facts[Summarized, other] == Summarized.lattice.worst
    assert main in facts[DefinedLater, inner]
    assert inner in facts[DefinedLater, program.function("@main").regions[0][0]]
    call = program.ops("func.call")[0]
    assert [edge.kind for edge in facts.explorer.control_flow.call_edges(call)] == [EdgeKind.CALL, EdgeKind.RETURN]


class Counts(dfx.Forward):
    """How often each kind of op may have run, where a constant's count is capped."""

    lattice = Map(str, DecreasingInteger(patience=2))

    def transfer(self, op, before):
        return before.set(op.name, min(before[op.name] + 1, 40) if op.name == "arith.negf" else before[op.name] + 1)


def test_an_infinite_lattice_widens_and_then_narrows():
    program = dfx.parse(LOOP)
    counts = dfx.solve(program)[Counts, program.ops("func.return")[0]]
    assert (counts["arith.constant"], counts["arith.addf"], counts["arith.negf"]) == (2, float("inf"), 40)


@pytest.mark.parametrize("shape", ["straight", "nest", "branches"])
def test_work_is_linear(shape):
    count = 300
    lines = {
        "straight": [f"%v{n} = arith.addi %n, %n : index" for n in range(count)],
        "nest": [*(f"scf.for %i{n} = %n to %n step %n {{" for n in range(count)), "}" * count],
        "branches": [f"cf.br ^b{n}\n^b{n}:\ncf.cond_br %c, ^b{n}, ^e{n}\n^e{n}:" for n in range(count)],
    }[shape]
    program = dfx.parse("\n".join(["func.func @f(%c: i1, %n: index) {", *lines, "return }"]))
    facts = dfx.solve(program)
    assert names(facts[Live, program.function("@f").regions[0][0]]) == ["%c" if shape == "branches" else "%n"]
    assert facts.updates < 10 * count


def test_a_budget_gives_the_worst_state():
    program = dfx.parse(LOOP)
    with pytest.warns(BudgetWarning):
        live = dfx.solve(program, budget=2)[Live, program.ops("scf.for")[0]]
    assert all(value in live for value in program.values())


def test_a_fault_in_the_transfer_function_names_the_op():
    class Forgetful(dfx.Forward):
        lattice = SetOf(Value)

        def transfer(self, op, before):
            return None if op.name == "arith.negf" else before

    program = dfx.parse(LOOP)
    with pytest.raises(ElementError, match=r"in Forgetful at arith\.negf at .*:7.*must return a state"):
        dfx.solve(program)[Forgetful, program.ops("func.return")[0]]


def test_why_of_what_holds_on_all_paths_names_the_op_that_adds_it():
    class Seen(dfx.Forward):
        lattice = Dual(SetOf(str))

        def boundary(self, function):
            return self.lattice.worst

        def transfer(self, op, before):
            return before | {op.name}

    program = dfx.parse("func.func @f() { %c = arith.constant 1 : i32\n cf.br ^next\n ^next: return }")
    steps = dfx.solve(program).why(Seen, program.op("@f", "func.return")).steps
    assert sorted(step.at.name for step in steps) == ["arith.constant", "cf.br"]


def test_the_top_module_stands_for_its_body():
    program = dfx.parse("func.func @f() { return }")
    assert not dfx.solve(program)[Live, Point.after(program.module)]
