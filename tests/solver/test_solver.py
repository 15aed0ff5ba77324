import contextlib
import math
import warnings
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dfx.solver import (
    OPTIONAL,
    REQUIRED,
    BitInteger,
    Boolean,
    BudgetWarning,
    DecreasingInteger,
    Element,
    ElementError,
    Solver,
)
from tests.oracles import naive_solver


class Bits(Element):
    """A node of a naive_solver graph. Odd and even nodes are different kinds."""

    lattice = BitInteger(4)

    def initialize(self):
        node = self.context[self.position]
        self.know(node.known)
        self.join(node.seed)
        for link in node.links:
            if link.standing:
                self.inherit(kind(link.source), link.source, link.transfer, REQUIRED if link.required else OPTIONAL)

    def update(self):
        for link in self.context[self.position].links:
            if not link.standing:
                self.join(
                    link.transfer(self.ask(kind(link.source), link.source, REQUIRED if link.required else OPTIONAL))
                )


class OddBits(Bits):
    pass


def kind(number):
    return OddBits if number % 2 else Bits


@given(naive_solver.graphs(), st.none() | st.integers(), st.randoms(use_true_random=False))
def test_any_order_gives_the_naive_answer(graph, shuffle, random):
    solver = Solver(graph, shuffle=shuffle)
    found = {number: solver[kind(number), number] for number in random.sample(range(len(graph)), len(graph))}
    assert found == dict(enumerate(naive_solver.solve(graph)))


@given(naive_solver.graphs(), st.integers(0, 20))
def test_a_budget_gives_sound_answers_and_exact_ones_where_it_sufficed(graph, budget):
    solver = Solver(graph, budget=budget)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        states = [solver.state(kind(number), number) for number in range(len(graph))]
    for state, exact in zip(states, naive_solver.solve(graph), strict=True):
        assert state.assumed & exact == exact
        assert state.cut_short or state.assumed == exact
    assert [warning.category for warning in caught] == (
        [BudgetWarning] if any(state.cut_short for state in states) else []
    )


@given(naive_solver.graphs())
def test_every_bit_has_a_chain_along_real_links(graph):
    solver = Solver(graph)
    for number in range(len(graph)):
        for bit in Bits.lattice.parts(solver[kind(number), number]):
            chain = [step.position for step in solver.why(kind(number), number, bit).steps]
            assert chain[0] == number
            assert graph[chain[-1]].seed
            for here, there in pairwise(chain):
                assert there in [link.source for link in graph[here].links]


class Asking(Element):
    lattice = Boolean()

    def update(self):
        return self.position > 0 and self.ask(Asking, self.position - 1)


class Inheriting(Element):
    lattice = Boolean()

    def initialize(self):
        if self.position == 0:
            self.indicate_pessimistic_fixpoint("is the end")
        for other in self.context(self.position):
            self.inherit(Inheriting, other, because="follows")


def test_long_chains_need_no_recursion_and_linear_work():
    for element in (Asking, Inheriting):
        solver = Solver(lambda number: [number - 1] if number else [])
        assert solver[element, 20_000] is False
        assert solver.updates <= 2 * 20_001


def test_elements_that_are_asked_for_after_their_inputs_run_once():
    solver = Solver()
    assert [state.assumed for state in solver.states(Asking, range(0, 1000, 5))] == [False] * 200
    assert solver.updates == 996


def test_an_element_cannot_hide_the_error_of_one_that_it_asks():
    class Broken(Element):
        lattice = Boolean()

        def update(self):
            return 1 // 0

    class Catching(Element):
        lattice = Boolean()

        def update(self):
            with contextlib.suppress(Exception):
                return self.ask(Broken, 0)

    with pytest.raises(ElementError, match="in Broken at 0"):
        Solver()[Catching, 0]


def test_what_is_known_limits_an_element_before_any_other_reads_it():
    class Late(Element):
        lattice = BitInteger(2)

        def initialize(self):
            if self.position == "limited":
                self.join(0b11)
                self.inherit(Late, "heir")
                self.know(0b01)
            else:
                self.inherit(Late, "limited")

    assert [state.assumed for state in Solver().states(Late, ["limited", "heir"])] == [0b01, 0b01]


def test_many_inputs_cost_one_push_each():
    solver = Solver(lambda number: range(5000) if number < 0 else [number - 1] if number else [])
    assert solver[Inheriting, -1] is False
    assert solver.updates <= 2 * 5001


def test_why_gives_the_shortest_chain_and_folds_a_long_one():
    solver = Solver(lambda number: [number - 1, number // 2] if 0 < number < 100 else [number - 1] if number else [])
    assert [step.position for step in solver.why(Inheriting, 9).steps] in ([9, 4, 2, 1, 0], [9, 4, 3, 1, 0])
    assert str(solver.why(Inheriting, 1)) == "Inheriting of 1 is false\n  1 follows\n  0 is the end"
    long = solver.why(Inheriting, 200)
    assert len(long.lines()) == 12
    assert long.lines()[6] == f"  ... {len(long.steps) - 10} more steps ..."


def test_an_infinite_lattice_widens_on_a_cycle():
    class Depth(Element):
        lattice = DecreasingInteger(patience=5)

        def update(self):
            return max((self.ask(Depth, callee) + 1 for callee in self.context[self.position]), default=0)

    solver = Solver({"main": ["f", "leaf"], "f": ["g"], "g": ["f"], "leaf": [], "top": ["leaf"]})
    assert [solver[Depth, name] for name in ("main", "top")] == [math.inf, 1]
    assert solver.why(Depth, "main").steps[0].position == "main"


def test_final_sees_only_finished_answers():
    class Opposite(Element):
        lattice = Boolean()

        def update(self):
            return not self.final(Asking, self.position)

    assert Solver()[Opposite, 500] is True


class First(Element):
    lattice = Boolean()

    def update(self):
        return self.final(Second, self.position)


class Second(Element):
    lattice = Boolean()

    def update(self):
        return self.ask(First, self.position + 1)


@pytest.mark.parametrize("start", [First, Second])
def test_a_cycle_through_final_is_an_error(start):
    with pytest.raises(ElementError, match="a cycle through `final`: First needs the final Second"):
        Solver()[start, 0]


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        ({"update": lambda self: int(self.ask(Asking, 300))}, "moved the wrong way, from 0b1 to 0b0"),
        ({"update": lambda self: self.indicate_optimistic_fixpoint()}, "known is fixed"),
        ({"update": lambda self: setattr(self, "known", 0)}, "known is fixed"),
        ({"update": lambda self: self.inherit(Asking, 1)}, "declared in `initialize`"),
        ({"initialize": lambda self: self.ask(Asking, 1)}, "cannot `ask`"),
        ({"update": lambda self: 1 // 0}, "ZeroDivisionError"),
        ({"initialize": lambda self: self.inherit(Asking, 0, lambda value: value or 1 // 0)}, "ZeroDivisionError"),
    ],
)
def test_a_faulty_element_is_named_with_its_position(methods, message):
    faulty = type("Faulty", (Element,), {"lattice": BitInteger(2), **methods})
    solver = Solver()
    with pytest.raises(ElementError, match=f"in Faulty at here: .*{message}"):
        solver[faulty, "here"]
    with pytest.raises(ElementError, match="stopped half way"):
        solver[Asking, 0]


class Other(Element):
    lattice = Boolean()


class Holds(Element):
    """Everything inherits from `root`, which does not hold, through a transfer that asks for a final answer."""

    lattice = Boolean()

    def initialize(self):
        if self.position == "root":
            self.join(False)
        else:
            self.inherit(Holds, "root", lambda holds: holds or not self.final(Other, self.position))


def test_a_budget_that_ends_within_a_transfer_leaves_no_heir_optimistic():
    for budget in range(12):
        with warnings.catch_warnings(action="ignore"):
            states = Solver(budget=budget).states(Holds, range(3))
        assert [state.assumed for state in states] == [False] * 3
