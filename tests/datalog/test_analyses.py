"""An analysis written as rules over a lattice equals the same analysis written as an element."""

import math
from pathlib import Path

import pytest

import dfx
from analyses.ranges import IntegerRange, Range
from analyses.relations import query
from dfx.datalog import Branch, Environment
from dfx.solver import ANYTHING, IncreasingInteger, PotentialValues

MODEL = Path(__file__).parents[2] / "examples" / "kv_decode.mlir"
COUNTERS = """
func.func private @next(%x: index) -> index {
  %c1 = arith.constant 1 : index
  %y = arith.addi %x, %c1 : index
  return %y : index
}
func.func @main(%n: index, %flag: i1) -> (index, index, index) {
  %c2 = arith.constant 2 : index
  %c5 = arith.constant 5 : index
  %three = func.call @next(%c2) : (index) -> index
  %either = arith.select %flag, %three, %c5 : index
  %sum = arith.addi %either, %three : index
  %same, %grown = scf.for %i = %c2 to %n step %c2 iter_args(%a = %three, %b = %c2) -> (index, index) {
    %more = arith.addi %b, %a : index
    scf.yield %a, %more : index, index
  }
  return %sum, %same, %grown : index, index, index
}
"""
SOURCES = """
add(r, a, b) :- op(o, "arith.addi"), result(o, 0, r), operand(o, 0, a), operand(o, 1, b).
opaque(v) :- flow_entry(v, _, _); value(v, _), !constant(v, _), !add(v, _, _), !flow(_, v, _, _).
"""


@pytest.fixture(params=["model", "counters"])
def facts(request):
    return dfx.Facts(dfx.load(MODEL) if request.param == "model" else dfx.parse(COUNTERS))


class Propagation(dfx.ValueElement):
    """A constant gives `of(number)`, an addition gives `add(a, b)`, and any other source gives `unknown`."""

    def update(self):
        op, flows, kind = self.defining_op, self.explorer.flows_to(self.value), type(self)
        if op and op.name == "arith.constant" and isinstance(op.attribute("value"), int):
            self.join(self.of(op.attribute("value")))
        elif op and op.name == "arith.addi":
            terms = [self.ask(kind, operand) for operand in op.operands]
            if self.lattice.best not in terms:
                self.join(self.add(*terms))
        elif not flows or self.explorer.entries_at(self.value):
            self.join(self.unknown)
        for flow in flows:
            self.join(self.ask(kind, flow.source))


def states(facts, kind):
    found = {value: facts.state(kind, value).assumed for value in facts.program.values()}
    return {value: state for value, state in found.items() if state != kind.lattice.best}


def of_values(rows):
    return {value: state for value, state in rows if isinstance(value, dfx.ir.Value)}


def test_shortest_paths(facts):
    class Hops(dfx.ValueElement):
        lattice = IncreasingInteger()

        def update(self):
            op, sources = self.defining_op, [flow.source for flow in self.explorer.flows_to(self.value)]
            if op and op.name == "arith.constant":
                self.join(0)
            self.join(
                min((self.ask(Hops, each) + 1 for each in [*sources, *(op.operands if op else ())]), default=math.inf)
            )

    rules = """
        .decl hops(value: Value, n: number<min>)
        hops(v, 0) :- op(o, "arith.constant"), result(o, _, v).
        hops(t, n + 1) :- hops(s, n), (flow(s, t, _, _); operand(o, _, s), result(o, _, t))."""
    found = of_values(query(facts, rules))
    assert found == states(facts, Hops)
    assert max(found.values()) >= 2


def test_constant_propagation(facts):
    class Constant(Propagation):
        lattice, unknown = PotentialValues(limit=1), ANYTHING

        def of(self, number):
            return {number}

        def add(self, a, b):
            return ANYTHING if ANYTHING in (a, b) else {sum([*a, *b])}

    rules = """
        .type Constant = Is {n: number} | Varies {} .lattice Constant<> { Top -> $Varies() }
        .decl holds(value: Value, constant: Constant<>)
        holds(v, $Is(n)) :- constant(v, n).
        holds(v, $Varies()) :- opaque(v).
        holds(v, $Varies()) :- add(v, a, b), (holds(a, $Varies()), holds(b, _); holds(a, _), holds(b, $Varies())).
        holds(v, $Is(x + y)) :- add(v, a, b), holds(a, $Is(x)), holds(b, $Is(y)).
        holds(t, c) :- holds(s, c), flow(s, t, _, _)."""
    found = of_values(query(facts, SOURCES + rules)["holds"])
    expected = states(facts, Constant)
    assert found == {v: Branch("Varies") if c is ANYTHING else Branch("Is", tuple(c)) for v, c in expected.items()}
    assert {constant.name for constant in found.values()} == {"Is", "Varies"}


def exactly(number: int) -> Range:
    return Range.of(64, (number, number))


def plus(a: Range, b: Range) -> Range:
    return Range.of(64, *((x[0] + y[0], x[1] + y[1]) for x in a.spans() for y in b.spans()))


def anything() -> Range:
    return Range.full(64)


def test_intervals(facts):
    class Interval(Propagation):
        lattice, unknown, of, add = IntegerRange.lattice, anything(), staticmethod(exactly), staticmethod(plus)

    rules = """
        .decl within(value: Value, interval: Interval<>)
        within(v, @exactly(n)) :- constant(v, n).
        within(v, @anything()) :- opaque(v).
        within(v, @plus(x, y)) :- add(v, a, b), within(a, x), within(b, y).
        within(t, x) :- within(s, x), flow(s, t, _, _)."""
    functors = {each.__name__: each for each in (exactly, plus, anything)}
    environment = Environment(functors=functors, lattices={"Interval": IntegerRange.lattice})
    answers = query(facts, SOURCES + rules, environment)
    assert of_values(answers["within"]) == states(facts, Interval)
    is_widened = any("[widened]" in str(answers.explain("within", row)) for row in answers["within"])
    assert is_widened == (facts.program.name != str(MODEL))
