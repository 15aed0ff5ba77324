import warnings

from dfx.solver import Boolean, Element, Solver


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
