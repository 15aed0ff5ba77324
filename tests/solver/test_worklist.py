"""The order, the widening points and the narrowing that the solver chooses, and the types of its answers."""

import math
import subprocess
import sys

from dfx.solver import ANYTHING, NOTHING, DecreasingInteger, Element, Flat, Solver


class Most(Element):
    """The context gives a node's inputs, and a function of their values."""

    lattice = DecreasingInteger()

    def update(self):
        inputs, function = self.context[self.position]
        return function(*(self.ask(Most, each) for each in inputs))


def test_a_ladder_with_no_cycle_stays_exact_in_linear_work():
    size = 2000
    graph = {node: (range(max(0, node - 3), node), lambda *inputs: max(inputs, default=0) + 1) for node in range(size)}
    solver = Solver(graph)
    assert solver[Most, size - 1] == size
    assert solver.updates < 4 * size


def test_narrowing_wins_back_the_bound_of_a_loop():
    graph = {"head": (["next"], lambda next: next), "next": (["head"], lambda head: min(head, 99) + 1)}
    graph["after"] = (["head"], lambda head: 2 * head)
    assert Solver(graph)[Most, "after"] == 200
    graph["next"] = (["head"], lambda head: head + 1)
    assert Solver(graph)[Most, "after"] == math.inf


def test_why_follows_the_inputs_that_made_a_constant():
    class Folded(Element):
        lattice = Flat(int)

        def update(self):
            if isinstance(self.position, int):
                self.join(self.position, "is written down")
                return
            terms = [self.ask(Folded, term) for term in self.context[self.position]]
            if NOTHING not in terms:
                self.join(ANYTHING if ANYTHING in terms else sum(terms), "is a sum")

    steps = Solver({"x": ["y", 3], "y": [1, 2]}).why(Folded, "x").steps
    assert [step.text for step in steps[:2]] == ["x is a sum", "y is a sum"]
    assert steps[2].text.endswith("is written down")


def test_an_answer_has_its_lattices_type(tmp_path):
    (tmp_path / "typed.py").write_text("""
from typing import assert_type
import dfx
from dfx.ir import Op, Value
from dfx.solver import Boolean, PersistentSet, SetOf

class Flag(dfx.ValueElement):
    lattice = Boolean()

class Live(dfx.Backward[PersistentSet[Value]]):
    lattice = SetOf(Value)

    def transfer(self, op: Op, after: PersistentSet[Value]) -> PersistentSet[Value]:
        assert_type(self.ask(Flag, op.result), bool)
        return after

def use(facts: dfx.Facts, op: Op) -> None:
    assert_type(facts[Flag, op.result], bool)
    assert_type(facts[Live, op], PersistentSet[Value])
""")
    command = [sys.executable, "-m", "mypy", "--allow-any-generics", tmp_path / "typed.py"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout
