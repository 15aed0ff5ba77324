"""The one model of memory: what memrefs and LLVM pointers may point into, and which of that may be the same memory.

    alias(facts, low, high).kind      # Alias.NO
    same_elements(facts, matrix, transposed)  # False
    facts[PointsTo, low]              # a set of targets, or ANYTHING

It is a flow-insensitive, inclusion-based points-to analysis (Andersen's), with one summary for each function. Memory is
named by its base, such as an allocation site, and a window gives the bytes within a base. The contents of memory are
not tracked: a loaded pointer may point into anything that was captured.

`bases_of` leaves out the windows, which is much cheaper. Effects and activity are built on it.

The results of `memref.distinct_objects` share no memory, and a `byval` parameter is the callee's own copy. A memref
that is made from a pointer has dynamic sizes that depend only on the address and the type. If that pointer comes
straight from a memref of the same type, the new memref is a cast of that one, as in Enzyme. The width of an index, a
vector or a struct is left to the target.
"""

from analyses._pointers import is_pointer
from analyses.alias._points_to import PointerTarget, PointsTo, bases_of, root_of
from analyses.alias._query import Verdict, alias, same_elements
from analyses.alias._sources import Base, BaseKind
from analyses.alias._windows import Alias, Window

__all__ = [
    "Alias",
    "Base",
    "BaseKind",
    "PointerTarget",
    "PointsTo",
    "Verdict",
    "Window",
    "alias",
    "bases_of",
    "is_pointer",
    "root_of",
    "same_elements",
]
