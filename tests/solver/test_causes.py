"""Each step of an explanation is true, for generated elements over every lattice."""

import re
from functools import reduce

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dfx.solver import Boolean, Dual, Element, SetOf, Solver
from tests.solver.test_lattices import each_lattice


def generated(values, nodes):
    """A node joins its seed, and each input cut down by a mask. Its reasons, if any, quote what it read."""

    lattice = values

    class Node(Element):
        lattice = values

        def initialize(self):
            seed, links, _ = nodes[self.position]
            self.join(seed)
            for source, mask, standing in links:
                if standing:
                    self.inherit(Node, source, lambda value, mask=mask: lattice.clamp(value, mask))

        def update(self):
            _, links, has_reasons = nodes[self.position]
            for source, mask, standing in links:
                if not standing:
                    value = self.ask(Node, source)
                    reason = f"reads this: Node of {source} is {lattice.show(value)}" if has_reasons else ""
                    self.join(lattice.clamp(value, mask), reason)

        answer = property(lambda self: self.assumed)

    return Node


@each_lattice
@settings(max_examples=40)
@given(data=st.data())
def test_each_step_is_true(lattice, values, data):
    values = st.just(lattice.best) | values.map(lambda value: lattice.join(lattice.best, value))
    size = data.draw(st.integers(1, 5))
    link = st.tuples(st.integers(0, size - 1), st.just(lattice.worst) | values, st.booleans())
    nodes = data.draw(
        st.lists(st.tuples(values, st.lists(link, max_size=3), st.booleans()), min_size=size, max_size=size)
    )
    kind, solver = generated(lattice, nodes), Solver()
    final = [solver.state(kind, number).assumed for number in range(size)]

    def on(inputs, number):
        seed, links, _ = nodes[number]
        return reduce(lattice.join, (lattice.clamp(inputs[source], mask) for source, mask, _ in links), seed)

    for start in range(size):
        for part in (None, *list(lattice.parts(final[start]))[:3]):
            explanation = solver.why(kind, start, part)
            assert explanation.headline == f"Node of {start} is {lattice.show(final[start])}"
            assert explanation.steps[0].position == start
            for text, _, number in explanation.steps:
                if found := re.fullmatch(rf"{number} (?:depends on|rests on|reads) this: (.*)", text):
                    for claim in found[1].split(", and "):
                        source = int(claim.split()[2])
                        assert claim == f"Node of {source} is {lattice.show(final[source])}"
                        assert source in [link[0] for link in nodes[number][1]]
                elif text == f"{number} is {lattice.show(final[number or 0])} by itself":
                    assert on([lattice.best] * size, number) == final[number]
                elif found := re.fullmatch(rf"{number} would be (.*) with all its inputs at their best", text):
                    assert found[1] == lattice.show(on([lattice.best] * size, number))
                elif text == f"{number} has {lattice.show(final[start])} by itself":
                    assert lattice.covers(final[start], on([lattice.worst] * size, number))
                else:
                    assert text == "that is the optimistic assumption, and nothing refutes it"
                    assert lattice.covers(lattice.best if part is None else part, final[start])


class Dominators(Element):
    lattice = Dual(SetOf(str))

    def initialize(self):
        for before in self.context[self.position]:
            self.inherit(Dominators, before, lambda others: others | {self.position})
        if not self.context[self.position]:
            self.join({self.position})


DIAMOND = {"a": [], "b": ["a"], "c": ["a"], "d": ["b", "c"]}


@pytest.mark.parametrize(
    ("member", "steps"),
    [
        ("d", ["d has {d} by itself"]),
        (
            "a",
            [
                "d rests on this: Dominators of b is {a, b}, and Dominators of c is {a, c}",
                "b rests on this: Dominators of a is {a}",
                "c rests on this: Dominators of a is {a}",
                "a has {a} by itself",
            ],
        ),
    ],
)
def test_a_member_of_a_must_set_rests_on_every_path(member, steps):
    assert [step.text for step in Solver(DIAMOND).why(Dominators, "d", {member}).steps[:-1]] == steps


def test_a_missing_member_is_traced_along_the_path_that_lacks_it():
    assert [step.position for step in Solver(DIAMOND).why(Dominators, "d", {"b"}).steps] == ["d", "c", "a"]


def test_a_claim_that_stands_shows_only_the_inputs_that_it_needs():
    class Holds(Element):
        lattice = Boolean()

        def update(self):
            for other in self.context[self.position]:
                self.join(self.ask(Holds, other) or other == "ignored")

    solver = Solver({"head": ["start", "step", "ignored"], "step": ["head"], "start": [], "ignored": []})
    assert solver.why(Holds, "head").lines() == [
        "Holds of head is true",
        "  head rests on this: Holds of start is true, and Holds of step is true",
        "  start is true by itself",
        "  step rests on this: Holds of head is true",
        "  that is the optimistic assumption, and nothing refutes it",
    ]
    long = Solver({number: [number + 1] if number < 500 else [] for number in range(501)}).why(Holds, 0)
    assert "is not shown" in long.steps[-2].text
