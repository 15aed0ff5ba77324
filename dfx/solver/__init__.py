"""A fixpoint solver that knows nothing of IR.

An element is a state at a position. It starts at its lattice's best value and only gets worse, until
nothing that it depends on changes:

    best  <=  assumed  <=  known  <=  worst
              -------->

It is a worklist algorithm in the style of LLVM's Attributor. Elements are made and run when they are first asked for.
They run again in weak topological order, widen at the heads of cycles, and are narrowed afterwards.

    class Reaches(Element):
        lattice = PotentialValues()

        def initialize(self):
            self.join({self.position})
            for successor in self.context[self.position]:
                self.inherit(Reaches, successor)

    Solver({1: [2], 2: [1, 3], 3: []})[Reaches, 1]  # {1, 2, 3}
"""

from dfx.solver._collections import PersistentMap, PersistentSet
from dfx.solver._element import (
    OPTIONAL,
    REQUIRED,
    BudgetWarning,
    Element,
    ElementError,
    Explanation,
    Resolution,
    Step,
)
from dfx.solver._lattices import (
    ANYTHING,
    NOTHING,
    BitInteger,
    Boolean,
    DecreasingInteger,
    Dual,
    Flat,
    IncreasingInteger,
    Lattice,
    Map,
    PotentialValues,
    Product,
    SetOf,
    check_laws,
)
from dfx.solver._solver import Solver

__all__ = [
    "ANYTHING",
    "NOTHING",
    "OPTIONAL",
    "REQUIRED",
    "BitInteger",
    "Boolean",
    "BudgetWarning",
    "DecreasingInteger",
    "Dual",
    "Element",
    "ElementError",
    "Explanation",
    "Flat",
    "IncreasingInteger",
    "Lattice",
    "Map",
    "PersistentMap",
    "PersistentSet",
    "PotentialValues",
    "Product",
    "Resolution",
    "SetOf",
    "Solver",
    "Step",
    "check_laws",
]
