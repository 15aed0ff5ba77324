"""The built-in rewrites. Each edits a program and returns its remarks.

for remark in refine_usage(program):
    print(remark)
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rewrites._hoist_enzyme_regions import hoist_enzyme_regions
    from rewrites._hoist_loop_allocations import hoist_loop_allocations
    from rewrites._refine_usage import refine_usage
    from rewrites._simplify_wrappers import simplify_wrappers

__all__ = ["hoist_enzyme_regions", "hoist_loop_allocations", "refine_usage", "simplify_wrappers"]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        """Load a rewrite, and the analyses behind it, on first use."""
        if name in __all__:
            return getattr(import_module(f"rewrites._{name}"), name)
        raise AttributeError(f"module 'rewrites' has no attribute {name!r}")
