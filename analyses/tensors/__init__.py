"""Facts about linalg on tensors, before IREE forms dispatches: shapes, loop nests and views.

shape_of(facts, tensor)  # (8, Formula(%length), 384)
view_of(facts, mask).repeats
"""

from analyses.tensors._conflicts import shape_conflicts
from analyses.tensors._loops import ATTENTION, LoopNest, is_tensor, loop_nest
from analyses.tensors._shapes import PASSING_ON, Dimension, Size, largest, largest_bytes, number_of, shape_of, size_of
from analyses.tensors._views import View, rearranges, view_of

__all__ = [
    "ATTENTION",
    "PASSING_ON",
    "Dimension",
    "LoopNest",
    "Size",
    "View",
    "is_tensor",
    "largest",
    "largest_bytes",
    "loop_nest",
    "number_of",
    "rearranges",
    "shape_conflicts",
    "shape_of",
    "size_of",
    "view_of",
]
