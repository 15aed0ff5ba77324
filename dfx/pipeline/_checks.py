"""What a compile refuses. Each check reads the IR afresh, and shares no model with the step that made it."""

from __future__ import annotations

from analyses._commands import misaligned_bindings
from analyses.storage import Arguments, Handles, Held, Sharing, sharers
from dfx._errors import InputError
from dfx._facts import Facts
from dfx.dialects import Role
from dfx.graphs import reachable
from dfx.ir import EditError, Op


def check_recursion(facts: Facts) -> None:
    """IREE's front end never ends on a function that calls itself."""
    explorer = facts.explorer

    def callers(function: Op) -> list[Op]:
        return [call.function for call in explorer.calls_to(function) if call.function]

    for call in explorer.with_role(Role.CALL) if explorer.recursive_functions else ():
        if not (call.function and explorer.callee(call) in (leading := reachable([call.function], callers))):
            continue
        if any(explorer.is_open(each) or each.symbol is None for each in leading):
            problem = f"{facts.program.function_name(call.function)} is recursive, and IREE cannot compile that"
            raise InputError(f"{problem}; write it as a loop", call.source or call.location)


def check_bindings(facts: Facts) -> None:
    """No kernel may get a buffer at an offset that the target would round down."""
    for op, needed in misaligned_bindings(facts.with_executables()):
        problem = f"this binds a buffer at an offset that may be no multiple of {needed} bytes, as the target needs"
        advice = "compile the model itself, and not IR whose buffers IREE has placed"
        raise InputError(f"{problem}; {advice}", op.source or op.location)


def check_ownership(facts: Facts) -> None:
    """No command may write or free a parameter, a constant, or an argument that is not donated."""
    handles, kept = facts.shared(Handles), facts.shared(Arguments).kept
    # The storage that a caller gives for transients is there to be written.
    kept = kept - {
        handles.root(op.result)
        for op in facts.explorer.ops("stream.tensor.import")
        if "transient" in op.result.type.text
    }
    for op, writes in handles.writes.items():
        for write in writes if Sharing.is_reached(facts, op) else ():
            root = handles.root(write.value)
            holders = {root, *sharers(facts[Sharing, op], root)}
            if Held.PARAMETER in holders or holders & kept:
                problem = f"{op.name} would write a buffer that is not the module's own"
                raise EditError(f"{problem}; please report this, and try --no-plan-memory", op.source)
