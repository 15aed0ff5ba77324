"""What memrefs and LLVM pointers may point into, and whether two of them are the same memory.

alias(facts, low, high).kind      # Alias.NO
same_elements(facts, matrix, transposed)  # False
facts[PointsTo, low]              # a set of Targets, or ANYTHING
"""

from analyses._pointers import is_pointer
from analyses.alias._points_to import PointsTo
from analyses.alias._query import Verdict, alias, same_elements
from analyses.alias._targets import Base, BaseKind, Target
from analyses.alias._windows import Alias, Window

__all__ = [
    "Alias",
    "Base",
    "BaseKind",
    "PointsTo",
    "Target",
    "Verdict",
    "Window",
    "alias",
    "is_pointer",
    "same_elements",
]
