"""Specialize a program to the shapes of its arguments.

This narrows what the program accepts, as the user asks. The dimensions become constants, also in the import, which
IREE checks against the caller's buffer view. So a call with another shape fails before any work starts, and all other
calls are as before. `--simplify-shapes` and MLIR's canonicalizer then make the types static.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from dfx import Facts, InputError, Plan, rewrite
from dfx.dialects import stream
from rewrites._stream.settings import arguments_with


@rewrite(repeat=False)
def fix_shapes(facts: Facts, *, shapes: str | Mapping[int, Sequence[int]] = "") -> Plan:
    """Give arguments static shapes, as in `shapes=0:8x128+1:8`, in each function that takes such a shape there."""
    plan = Plan(facts.program)
    for view, shape in arguments_with(facts, _parsed(shapes) if isinstance(shapes, str) else shapes).items():
        users = [op for op, _ in view.uses]
        imports = [op for op in users if op.name == "hal.tensor.import"]
        if any(op.attribute("target_encoding").shape != op.result.type.shape for op in imports):
            raise InputError(f"argument {view.index} is not read as a tensor of its own shape", view.home.location)
        for dim in filter(None, map(stream.Dim.match, users if imports else ())):
            plan.replace_uses(dim.result, plan.constant(shape[dim.axis], dim.result.type, before=dim.op))
            plan.did(dim.op, f"becomes {shape[dim.axis]}, and a call with another size now fails")
    return plan


def _parsed(text: str) -> dict[int, list[int]]:
    shapes = {}
    for entry in filter(None, text.split("+")):
        if not (found := re.fullmatch(r"([0-9]+):([0-9]+(?:x[0-9]+)*)?", entry)):
            raise InputError(f"{entry!r} is not an argument's index with its dimensions, such as 0:8x128")
        shapes[int(found[1])] = [int(each) for each in re.findall(r"\d+", found[2] or "")]
    return shapes
