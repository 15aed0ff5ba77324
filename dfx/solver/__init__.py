"""A fixpoint solver that knows nothing of IR.

An element is a state at a position. It starts at its lattice's best value and only gets worse, until
nothing that it depends on changes:

    best  <=  assumed  <=  known  <=  worst
              -------->

    class Reaches(Element):
        lattice = PotentialValues()

        def initialize(self):
            self.join({self.position})
            for successor in self.context[self.position]:
                self.inherit(Reaches, successor)

    Solver({1: [2], 2: [1, 3], 3: []})[Reaches, 1]  # {1, 2, 3}
"""

from dfx.solver._causes import Explanation, Step
from dfx.solver._element import OPTIONAL, REQUIRED, Element, Resolution
from dfx.solver._errors import BudgetWarning, ElementError
from dfx.solver._lattices import (
    ANYTHING,
    BitInteger,
    Boolean,
    DecreasingInteger,
    IncreasingInteger,
    Lattice,
    PotentialValues,
)
from dfx.solver._laws import check_laws
from dfx.solver._solver import Solver
from dfx.solver._state import State

__all__ = [
    "ANYTHING",
    "OPTIONAL",
    "REQUIRED",
    "BitInteger",
    "Boolean",
    "BudgetWarning",
    "DecreasingInteger",
    "Element",
    "ElementError",
    "Explanation",
    "IncreasingInteger",
    "Lattice",
    "PotentialValues",
    "Resolution",
    "Solver",
    "State",
    "Step",
    "check_laws",
]
