"""What a compile refuses. Each check solves its analyses afresh, on the IR as the steps have left it."""

from __future__ import annotations

import os
import re

from analyses.kernels import misaligned_bindings
from analyses.miscompiles import unsynchronized_reads, widened_vectors
from analyses.storage import Arguments, Handles, Held, Sharing, SharingByPath, sharers
from analyses.tensors import shape_conflicts
from dfx._errors import InputError, Location
from dfx._facts import Facts
from dfx._files import read_bytes
from dfx.dialects import Role, stream
from dfx.ir import EditError, parse
from dfx.pipeline._driver import Module
from dfx.solver import ANYTHING


def check_recursion(facts: Facts) -> None:
    """IREE's front end never ends on a function that calls itself."""
    explorer = facts.explorer
    for call in explorer.with_role(Role.CALL) if explorer.recursive_functions else ():
        callers = explorer.call_graph.transitive_callers(call.function) if call.function else ()
        if explorer.callee(call) in callers and any(explorer.is_open(each) or each.symbol is None for each in callers):
            problem = f"{facts.program.function_name(call.function)} is recursive, and IREE cannot compile that"
            raise InputError(f"{problem}; write it as a loop", call.source or call.location)


def check_attributes(facts: Facts) -> None:
    """IREE cannot read a `stream.partitioning` attribute as it writes it, so none can go from one tool to the next."""
    for op in (facts.program.module, *facts.program.functions()):
        if stated := re.search(r"favor-([\w-]+)", str(op.attribute("stream.partitioning"))):
            problem = "IREE's tools cannot pass a stream.partitioning attribute on to each other"
            raise InputError(
                f"{problem}; remove it, and give --iree-stream-partitioning-favor={stated[1]}", op.location
            )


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
    given = (
        each.result for each in stream.Import.all(facts.explorer) if stream.lifetime_of(each.result) == "transient"
    )
    foreign = {Held.PARAMETER, *kept.difference(map(handles.root, given))}
    for op, writes in handles.writes.items():
        for write in writes if Sharing.is_reached(facts, op) else ():
            if foreign.isdisjoint(sharers(facts, write.value, op)):
                continue
            root = handles.root(write.value)
            if (others := facts[SharingByPath, op][root]) is ANYTHING or not foreign.isdisjoint([root, *others]):
                problem = f"{op.name} would write a buffer that is not the module's own"
                raise EditError(f"{problem}; please report this, and try --no-plan-memory", op.source)


def check_narrow_kernels(module: Module) -> None:
    """Refuse what IREE gets wrong on narrow elements. Only its code generator shows that, so it runs once more."""
    dumps = module.job.new_path("")
    own = ["--compile-from=stream", "--compile-to=executable-targets", "--emit-mlir-bytecode", "--mlir-print-debuginfo"]
    own += ["--mlir-print-ir-before=iree-convert-to-spirv", f"--mlir-print-ir-tree-dir={dumps}"]
    module.compile("checking kernels", module.job.new_path(), *own, without=lambda name: name.startswith("mlir-print-"))
    for path in sorted(dumps.rglob("*.mlir")):
        facts = Facts(parse(read_bytes(path), os.fspath(path)))
        for op in unsynchronized_reads(facts):
            problem = "IREE fuses the extension of an operand into this, and its threads then race"
            advice = "put an optimization barrier on the extended operand"
            raise InputError(f"{problem}; {advice}", op.source or Location(module.job.name))
        for op in widened_vectors(facts):
            problem = "this target has no 8-bit or 16-bit storage, and IREE gets vectors of such elements wrong there"
            advice = "name a GPU that has it, as in --iree-vulkan-target=rdna2, or use 32-bit elements"
            raise InputError(f"{problem}; {advice}", op.source or Location(module.job.name))


def check_shapes(facts: Facts) -> None:
    """Refuse shapes of arguments with which no call can work."""
    entries = {op.function for op in facts.program.ops("hal.tensor.import")}
    for op, problem in shape_conflicts(facts):
        if op.function not in entries:
            continue
        place = op.source or Location(facts.program.name.removesuffix(" (lowered)"))
        raise InputError(f"the model cannot take these shapes: {op.name} {problem}", place)
