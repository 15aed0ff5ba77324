"""Following ops through passes that run in another process.

Passes carry along the location of each op, but many ops can have the same one. So each op's location is wrapped in a
name that holds the op's number. What the location says about the model's lines stays as it is.
"""

from __future__ import annotations

from dfx.ir._bindings import ir
from dfx.ir._diagnostics import TAG_PREFIX, parts_of
from dfx.ir._document.writing import elided_text
from dfx.ir._guards.threads import MLIR_LOCK, with_deep_stack
from dfx.ir._nodes import Op
from dfx.ir._program import Program, parse


def host_ops(program: Program) -> list[Op]:
    """The ops outside the bodies of executables, whether or not the program has entered those."""
    return [op for op in program.ops() if not any(outer.name.endswith(".executable") for outer in op.ancestors)]


def tagged_text(program: Program) -> bytes:
    """The program without the contents of its large constants, and with a tag on each of its `host_ops`."""
    copy = parse(elided_text(program._document.intact_module(), locations=True), allow_unregistered=True)
    ops = copy.ops()

    def tag() -> None:
        for number, op in enumerate(ops):
            handle = op._handle
            handle.location = ir.Location.name(f"{TAG_PREFIX}{number}", handle.location, context=handle.context)

    with_deep_stack(tag)
    return elided_text(copy._document.intact_module(), locations=True)


def tags_of(op: Op) -> list[int]:
    """The places in `host_ops` of the ops that `op` was made from. A callee's op comes before the call."""
    with MLIR_LOCK:
        tags = filter(_is_tag, parts_of(op._live().location, _is_tag))
        return [int(each.name_str.removeprefix(TAG_PREFIX)) for each in tags]


def _is_tag(location: ir.Location) -> bool:
    return isinstance(location, ir.NameLoc) and bool(location.name_str.startswith(TAG_PREFIX))
