"""What an op does by itself, leaving out its regions and its callee."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from analyses._pointers import AUTOMATIC_ALLOCATIONS, constant_of, is_asynchronous, is_pointer
from analyses.effects._summary import NOTHING, Access, AccessKind, Hazard, Memory, Summary, summary
from analyses.ranges._questions import division_cannot_trap, is_positive
from dfx import Facts
from dfx.explorer import AD_REGIONS, Explorer, Role, Runs, region_inputs
from dfx.ir import Op, Value

READ, WRITE, FREE = AccessKind.READ, AccessKind.WRITE, AccessKind.FREE
ALLOCATIONS = (AccessKind.ALLOCATE, AccessKind.ALLOCATE_AUTOMATIC)
WRAPPER = "enzymexla.xla_wrapper"
UNKNOWN = summary((Access(kind, Memory.REACHABLE) for kind in (READ, WRITE, FREE)), Hazard)
ENDLESS = summary((), [Hazard.MAY_NOT_TERMINATE])
_UNDEFINED = summary((), [Hazard.MAY_BE_UNDEFINED])
_ABORTS = summary((), [Hazard.MAY_ABORT])
_FENCE = (Access(READ, Memory.REACHABLE), Access(WRITE, Memory.REACHABLE))

# Where MLIR declares nothing, or not what moving an op needs to know.
_BY_NAME = {
    **dict.fromkeys(("cf.assert", "llvm.intr.trap", "llvm.intr.debugtrap", "llvm.intr.ubsantrap"), _ABORTS),
    **dict.fromkeys(("llvm.unreachable", "ub.unreachable", "llvm.intr.assume"), _UNDEFINED),
    **dict.fromkeys(("tensor.extract", "tensor.insert", "tensor.gather", "tensor.scatter"), _UNDEFINED),
    **dict.fromkeys(("enzymexla.memref2pointer", "enzymexla.pointer2memref", "enzyme.yield", *AD_REGIONS), NOTHING),
    **dict.fromkeys(("llvm.intr.dbg.declare", "llvm.intr.dbg.value", "llvm.intr.dbg.label"), NOTHING),
    "tensor.parallel_insert_slice": _UNDEFINED,
    "math.ipowi": _UNDEFINED,  # zero to a negative power divides by zero
    "llvm.fence": summary(_FENCE, _UNDEFINED.hazards),
}
# The accesses to operands of such ops, as kinds with the operand's index.
_ON_OPERANDS = {
    "llvm.atomicrmw": ((READ, 0), (WRITE, 0)),
    "llvm.cmpxchg": ((READ, 0), (WRITE, 0)),
    "llvm.intr.lifetime.start": ((WRITE, -1),),
    "llvm.intr.lifetime.end": ((WRITE, -1),),
    "enzymexla.memcpy": ((WRITE, -3), (READ, -2)),
}
_STAY_IN_BOUNDS = frozenset(
    {
        *("memref.load", "memref.store", "memref.copy", "memref.atomic_rmw", "memref.generic_atomic_rmw"),
        *("memref.reshape", "affine.load", "affine.store", "vector.transfer_read", "vector.transfer_write"),
        *("gpu.memcpy", "gpu.memset", "bufferization.to_tensor", "bufferization.materialize_in_destination"),
    }
)
_DIVISIONS = frozenset(
    f"arith.{name}" for name in ("divsi", "divui", "remsi", "remui", "ceildivsi", "ceildivui", "floordivsi")
)
_AFFINE_EXPRESSIONS = {
    **dict.fromkeys(("affine.apply", "affine.min", "affine.max"), ("map",)),
    "affine.if": ("condition",),
    "affine.for": ("lowerBoundMap", "upperBoundMap"),
    "affine.parallel": ("lowerBoundsMap", "upperBoundsMap"),
}
_DIVISOR_IS_A_VALUE = re.compile(r"\b(?:floordiv|ceildiv|mod) [^1-9]")
_ALWAYS_END = frozenset({"affine.for", "memref.generic_atomic_rmw"})


def own_effects(facts: Facts, op: Op) -> Summary:
    explorer, name = facts.explorer, op.name
    if name == "enzyme.autodiff_region":
        return _reverse_sweep(op)
    if name in _BY_NAME:
        return _BY_NAME[name]
    if name in _DIVISIONS:
        # MLIR declares remsi by -1 speculatable, but it lowers to srem, which traps on the least integer.
        is_declared_safe = name != "arith.remsi" and op.is_declared_speculatable
        return NOTHING if is_declared_safe or division_cannot_trap(facts, op) else _UNDEFINED
    if op.dialect in ("arith", "math", "complex"):
        return NOTHING  # most ops are these, and asking MLIR is slow
    runs = explorer.runs(op)
    if runs is Runs.NEVER or explorer.role(op) is Role.GLOBAL or explorer.callee(op):
        return NOTHING
    accesses = _accesses(explorer, op)
    if (op.regions and runs is None) or is_asynchronous(op) or (accesses is None and not _is_control(explorer, op)):
        touched = (Access(kind, on, True) for on in op.operands if is_pointer(on) for kind in (READ, WRITE, FREE))
        return summary((*UNKNOWN.accesses, *(touched if accesses is None else accesses)), Hazard)
    hazards = []
    if runs is Runs.LOOP and not _ends(facts, op):
        hazards.append(Hazard.MAY_NOT_TERMINATE)
    if op.successors and op.block and explorer.dominance.on_cycle(op.block):
        hazards.append(Hazard.MAY_NOT_TERMINATE)
    if _may_be_undefined(facts, op, accesses):
        hazards.append(Hazard.MAY_BE_UNDEFINED)
    return summary(accesses or (), hazards) if accesses or hazards else NOTHING


def _reverse_sweep(region: Op) -> Summary:
    """After its body has run, reverse mode adds to the shadows of what was read, and to those that they point to."""
    shadows = [entry.shadow for entry in region_inputs(region) if entry.shadow and is_pointer(entry.argument)]
    accesses = [Access(kind, shadow, True) for shadow in shadows if is_pointer(shadow) for kind in (READ, WRITE)]
    if not all(is_pointer(shadow) for shadow in shadows):  # a batch of shadows
        accesses += [Access(kind, Memory.ANY) for kind in (READ, WRITE)]
    elif any(map(_may_hold_pointers, shadows)):
        accesses += _FENCE
    return summary(accesses, _UNDEFINED.hazards) if accesses else NOTHING


def _may_hold_pointers(buffer: Value) -> bool:
    element = buffer.type.element
    return element is None or element.text.startswith(("memref", "!"))


def _is_control(explorer: Explorer, op: Op) -> bool:
    """Whether it only steers, so that all its effects are those of other ops."""
    if op.regions:
        return op.has_recursive_effects
    return op.is_terminator and explorer.semantics(op) is not None and explorer.role(op) is not Role.INDIRECT


def _accesses(explorer: Explorer, op: Op) -> list[Access] | None:
    name = op.name
    if name in _ON_OPERANDS:
        found = [Access(kind, op.operands[index], True) for kind, index in _ON_OPERANDS[name]]
        return [*found, *_FENCE] if name in ("llvm.atomicrmw", "llvm.cmpxchg") else found
    if name == WRAPPER:
        return list(_wrapper_accesses(explorer, op))
    if name == "bufferization.dealloc":
        return [Access(FREE, op.operand(index), True) for index in op.segment(0)]
    if (declared := op.declared_effects) is None:
        return None
    strays = name not in _STAY_IN_BOUNDS and op.dialect != "linalg"
    found = []
    for effect, value in declared:
        kind = AccessKind.ALLOCATE_AUTOMATIC if name in AUTOMATIC_ALLOCATIONS else AccessKind(effect)
        if value and is_pointer(value):
            found.append(Access(kind, value, strays and kind not in ALLOCATIONS))
        else:  # it names no value, or one such as a vector of pointers
            found.append(Access(kind, Memory.REACHABLE))
            found += [Access(kind, on, True) for on in op.operands if is_pointer(on) and _is_unnamed(on, declared)]
    if name == "memref.realloc":  # it copies the contents
        found += [Access(READ, op.operand(0)), Access(WRITE, op.result)]
    if op.dialect == "llvm" and (op.attribute("isVolatile") or op.attribute("volatile_")):
        found += _FENCE
    return found


def _is_unnamed(operand: Value, declared: Sequence[tuple[str, Value | None]]) -> bool:
    return all(value is not operand for _, value in declared)


def wrapped(explorer: Explorer, wrapper: Op) -> Op | None:
    return explorer.lookup(wrapper, wrapper.attribute("fn"))


def _wrapper_accesses(explorer: Explorer, wrapper: Op) -> Iterator[Access]:
    """A wrapper reads all its buffers, and writes those that its function does not hand back as they came."""
    function = wrapped(explorer, wrapper)
    slots = explorer.results(function) if function else ()
    parameters = explorer.parameters(function) if function else ()
    for index, buffer in enumerate(wrapper.operands):
        if is_pointer(buffer):
            yield Access(READ, buffer, True)
            flows = explorer.flows_to(slots[index]) if index < min(len(slots), len(parameters)) else ()
            if not flows or any(flow.source is not parameters[index] for flow in flows):
                yield Access(WRITE, buffer, True)


def _ends(facts: Facts, loop: Op) -> bool:
    return loop.name in _ALWAYS_END or (loop.name == "scf.for" and _steps_forward(facts, loop.operand(2)))


def _steps_forward(facts: Facts, step: Value) -> bool:
    """Most steps are constants, which need no ranges."""
    return (constant_of(step) or 0) > 0 or is_positive(facts, step)


def _divides_by_a_value(op: Op) -> bool:
    """MLIR declares these affine ops speculatable, but they lower to integer divisions."""
    if op.name == "affine.delinearize_index":
        return len(op.operands) > 1
    return any(_DIVISOR_IS_A_VALUE.search(str(op.attribute(name, ""))) for name in _AFFINE_EXPRESSIONS.get(op.name, ()))


def _may_be_undefined(facts: Facts, op: Op, accesses: list[Access] | None) -> bool:
    if op.name in ("scf.parallel", "scf.forall"):
        return not all(_steps_forward(facts, op.operand(index)) for index in op.segment(2))
    if op.dialect == "affine" and _divides_by_a_value(op):
        return True
    if accesses is None:
        return False
    if any(access.kind not in ALLOCATIONS for access in accesses):
        return True
    if accesses or op.name in ("tensor.empty", "tensor.splat"):
        sizes = map(constant_of, op.operands[op.name == "tensor.splat" :])
        return any(size is None or size < 0 for size in sizes)
    return not op.is_terminator and not op.is_declared_speculatable
