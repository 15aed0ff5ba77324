"""The built-in rewrites. Each edits a program and returns its remarks.

    for remark in refine_usage(program):
        print(remark)

A rewrite has no analysis of its own. It reads facts, states in its module why the edit is legal, and gives a plan.
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rewrites._enzyme.hoist_enzyme_regions import hoist_enzyme_regions
    from rewrites._enzyme.hoist_loop_allocations import hoist_loop_allocations
    from rewrites._enzyme.simplify_wrappers import simplify_wrappers
    from rewrites._scalar.fold_constants import fold_constants
    from rewrites._stream.annotate_affinities import annotate_affinities
    from rewrites._stream.coalesce_copies import coalesce_copies
    from rewrites._stream.drop_copies import drop_copies
    from rewrites._stream.elide_timepoints import elide_timepoints
    from rewrites._stream.form_waves import form_waves
    from rewrites._stream.free_buffers import free_buffers
    from rewrites._stream.hoist_reads import hoist_reads
    from rewrites._stream.merge_initializers import merge_initializers
    from rewrites._stream.order_overwrites import order_overwrites
    from rewrites._stream.pack_scratch import pack_scratch
    from rewrites._stream.place_copies import place_copies
    from rewrites._stream.refine_usage import refine_usage
    from rewrites._stream.reuse_buffers import reuse_buffers
    from rewrites._stream.separate_reads import separate_reads
    from rewrites._stream.set_aside_reads import set_aside_reads
    from rewrites._stream.signal_after_results import signal_after_results
    from rewrites._stream.sink_allocations import sink_allocations
    from rewrites._stream.split_allocations import split_allocations
    from rewrites._tensor.chunk_tensors import chunk_tensors
    from rewrites._tensor.equate_dimensions import equate_dimensions
    from rewrites._tensor.fix_shapes import fix_shapes
    from rewrites._tensor.flatten_slices import flatten_slices
    from rewrites._tensor.fold_views import fold_views
    from rewrites._tensor.hoist_shape_checks import hoist_shape_checks
    from rewrites._tensor.join_in_place import join_in_place
    from rewrites._tensor.narrow_selects import narrow_selects
    from rewrites._tensor.simplify_shapes import simplify_shapes
    from rewrites._tensor.unroll_elementwise_loops import unroll_elementwise_loops
    from rewrites._tensor.untranspose_scatters import untranspose_scatters

__all__ = [
    "annotate_affinities",
    "chunk_tensors",
    "coalesce_copies",
    "drop_copies",
    "elide_timepoints",
    "equate_dimensions",
    "fix_shapes",
    "flatten_slices",
    "fold_constants",
    "fold_views",
    "form_waves",
    "free_buffers",
    "hoist_enzyme_regions",
    "hoist_loop_allocations",
    "hoist_reads",
    "hoist_shape_checks",
    "join_in_place",
    "merge_initializers",
    "narrow_selects",
    "order_overwrites",
    "pack_scratch",
    "place_copies",
    "refine_usage",
    "reuse_buffers",
    "separate_reads",
    "set_aside_reads",
    "signal_after_results",
    "simplify_shapes",
    "simplify_wrappers",
    "sink_allocations",
    "split_allocations",
    "unroll_elementwise_loops",
    "untranspose_scatters",
]

_FOLDERS = {
    **dict.fromkeys(("hoist_enzyme_regions", "hoist_loop_allocations", "simplify_wrappers"), "_enzyme"),
    "fold_constants": "_scalar",
    **dict.fromkeys(("equate_dimensions", "fix_shapes", "hoist_shape_checks", "simplify_shapes"), "_tensor"),
    **dict.fromkeys(("flatten_slices", "join_in_place", "narrow_selects", "untranspose_scatters"), "_tensor"),
    **dict.fromkeys(("chunk_tensors", "fold_views", "unroll_elementwise_loops"), "_tensor"),
}
"""The others are in `_stream`."""

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        """Load a rewrite, and the analyses behind it, on first use."""
        if name in __all__:
            return getattr(import_module(f"rewrites.{_FOLDERS.get(name, '_stream')}.{name}"), name)
        raise AttributeError(f"module 'rewrites' has no attribute {name!r}")
