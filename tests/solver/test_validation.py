"""Validation finds each kind of mistake, and passes what is right."""

import itertools
import math

import pytest
from hypothesis import given, settings

import dfx
from dfx.ir import Value
from dfx.solver import (
    ANYTHING,
    NOTHING,
    Boolean,
    DecreasingInteger,
    Element,
    ElementError,
    Flat,
    Lattice,
    SetOf,
    Solver,
)
from tests.dense.test_dense import LOOP, Counts, Live, MustHaveRun, Tainted
from tests.oracles import naive_solver
from tests.solver.test_solver import Bits


def element(lattice, **methods):
    return type("Tested", (Element,), {"lattice": lattice, **methods})


class Even(Element):
    lattice = Boolean()

    def update(self):
        return self.position % 2 == 0


class Counting(Element):
    """Two positions on a cycle pass through 1 on their way to ANYTHING."""

    lattice = Flat()

    def update(self):
        self.join(1)
        if (other := self.ask(Counting, 1 - self.position)) is not NOTHING:
            self.join(other if other is ANYTHING else other + 1)


class Averages(Lattice):
    best, worst = 0, math.inf

    def join(self, a, b):
        return max(a, b) if {a, b} & {0, math.inf} else (a + b) / 2


def join_two(self):
    self.join(2)
    self.join(4)


def first_comes_first(self):
    """It is stable when it runs again, and reads no element."""
    return self.shared(registry).setdefault("first", self.position) == self.position


def registry(solver):
    return {}


def drifting():
    runs = itertools.count()
    return element(DecreasingInteger(), update=lambda self: next(runs))


WRONG = {
    "not": (element(Boolean(), update=lambda self: not self.ask(Even, self.position)), "not monotone: when Even of"),
    "transfer": (
        element(Boolean(), initialize=lambda self: self.inherit(Even, 1, lambda even: not even)),
        "when Even of 1 worsens from true to false, it goes from false to true",
    ),
    "only between the ends": (
        element(Boolean(), update=lambda self: self.join(self.ask(Counting, self.position) != 1)),
        "when Counting of . worsens from 1 to anything",
    ),
    "only past the answer": (
        element(Boolean(), update=lambda self: not self.ask(Even, 0)),
        "when Even of 0 worsens from true to false",
    ),
    "law": (element(Averages(), update=join_two), "Averages breaks the law"),
    "order": (element(Boolean(), update=first_comes_first), "it is true, but false if the questions are reversed"),
    "side effect": (drifting(), "when it runs again"),
    "shortcut": (
        element(Boolean(), shortcut=classmethod(lambda *_: False)),
        "`shortcut` gives False, but solving it gives True",
    ),
}


@pytest.mark.parametrize(("kind", "message"), WRONG.values(), ids=WRONG)
def test_a_mistake_is_named(kind, message):
    with pytest.raises(ElementError, match=f"in Tested at .*{message}"):
        Solver().validate(kind, [0, 1])


def test_a_mistake_in_a_kind_that_is_read_is_found_too():
    wrong = WRONG["not"][0]
    reader = type("Reader", (Element,), {"lattice": Boolean(), "update": lambda self: self.final(wrong, 0)})
    with pytest.raises(ElementError, match="in Tested at 0"):
        Solver().validate(reader, [0])


def test_final_may_be_negated_and_the_solver_is_left_as_it_was():
    solver = Solver(budget=0)
    tried = solver.validate(element(Boolean(), update=lambda self: not self.final(Even, self.position)), range(3))
    assert tried.startswith("6 elements")
    assert solver.updates == 0


@settings(max_examples=40)
@given(naive_solver.graphs())
def test_monotone_elements_pass(graph):
    assert "5 orders" in Solver(graph).validate(Bits, range(0, len(graph), 2))


def test_widened_answers_are_exempt_from_the_order():
    depth = element(DecreasingInteger(patience=2), update=lambda self: self.ask(type(self), 1 - self.position) + 1)
    assert "2 answers were widened" in Solver().validate(depth, [0, 1])


@pytest.mark.parametrize("kind", [Live, MustHaveRun, Tainted, Counts])
def test_dense_analyses_pass(kind):
    assert "5 orders" in dfx.solve(dfx.parse(LOOP)).validate(kind)


def test_a_dense_transfer_that_is_not_monotone_is_named_with_its_op():
    class Toggled(dfx.Forward):
        lattice = SetOf(Value)

        def transfer(self, op, before):
            return before ^ op.operands | op.results

    program = dfx.parse("func.func @f() { %a = arith.constant 1 : i8\n %b = arith.extsi %a : i8 to i16\n return }")
    with pytest.raises(ElementError, match=r"in Toggled .*`transfer` is not monotone for arith\.extsi at <string>:2"):
        dfx.solve(program).validate(Toggled)
