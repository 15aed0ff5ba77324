"""Facts about linalg on tensors, before IREE forms dispatches: shapes, loop nests, views and axes.

shape_of(facts, tensor)                   # (8, Formula(%length), 384)
view_of(facts, mask).repeats              # whether it is a broadcast of something smaller
facts[Independence, Axis(tensor, 0, 8)]   # the op that ends the batch axis
"""

from analyses.tensors._axes import Axis, Kind, Split, axes_of, split_along
from analyses.tensors._conflicts import shape_conflicts
from analyses.tensors._control import Carried, always_runs, carried, leading_ops
from analyses.tensors._independence import Independence
from analyses.tensors._loops import ATTENTION, LoopNest, is_tensor, loop_nest
from analyses.tensors._recompute import is_cheap, is_splat
from analyses.tensors._shapes import (
    DYNAMIC,
    PASSING_ON,
    RESHAPES,
    Dimension,
    Size,
    equal_sizes,
    is_from_dimensions,
    largest,
    largest_bytes,
    number_of,
    shape_of,
    size_of,
    slice_lists,
)
from analyses.tensors._views import View, rearranges, view_of

__all__ = [
    "ATTENTION",
    "DYNAMIC",
    "PASSING_ON",
    "RESHAPES",
    "Axis",
    "Carried",
    "Dimension",
    "Independence",
    "Kind",
    "LoopNest",
    "Size",
    "Split",
    "View",
    "always_runs",
    "axes_of",
    "carried",
    "equal_sizes",
    "is_cheap",
    "is_from_dimensions",
    "is_splat",
    "is_tensor",
    "largest",
    "largest_bytes",
    "leading_ops",
    "loop_nest",
    "number_of",
    "rearranges",
    "shape_conflicts",
    "shape_of",
    "size_of",
    "slice_lists",
    "split_along",
    "view_of",
]
