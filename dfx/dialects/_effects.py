"""The words for what an op does besides computing its results."""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from dfx.dialects._expressions import Apply, Expression
from dfx.ir import Op, Value

_LARGEST_SAFE_SIZE = (1 << 31) - 1


class AccessKind(enum.StrEnum):
    READ = "read"
    WRITE = "write"
    ALLOCATE = "allocate"
    ALLOCATE_AUTOMATIC = "allocate_automatic"
    """On the stack. The nearest allocation scope around the op releases it."""
    FREE = "free"


_ALLOCATING = (AccessKind.ALLOCATE, AccessKind.ALLOCATE_AUTOMATIC)


class Memory(enum.StrEnum):
    """Memory, and other state, that no value names."""

    REACHABLE = "reachable memory"
    """Any but allocations that were never captured."""
    ANY = "any memory"
    INACCESSIBLE = "inaccessible memory"
    """State that no pointer reaches, such as a library's. It may include the next two."""
    DEVICE = "the current device"
    FLOAT_ENVIRONMENT = "the floating-point environment"


class Hazard(enum.StrEnum):
    UNKNOWN = "unknown"
    """It may do anything. The other hazards come with this one."""
    MAY_ABORT = "may_abort"
    """It may end the program on purpose, as an assertion does."""
    MAY_NOT_TERMINATE = "may_not_terminate"
    MAY_BE_UNDEFINED = "may_be_undefined"
    """Some operands make it undefined, as for a division, a memory access or a dynamic size."""


@dataclass(frozen=True, slots=True)
class MemoryEffect:
    """Made by `reads`, `writes`, `allocates` and `frees`."""

    kind: AccessKind
    on: int | Value | Memory
    """A number is the index of an operand; for an allocation, of a result."""
    may_exceed_view: bool = False
    """Whether it may touch any part of what a pointer points into, and not only the elements of a memref."""
    offset: Expression | None = None
    length: Expression | None = None
    """With `offset`, the bytes of a stream resource that it touches. None is all of them."""

    def target(self, op: Op) -> Value | Memory:
        if not isinstance(self.on, int):
            return self.on
        return (op.results if self.kind in _ALLOCATING else op.operands)[self.on]


@dataclass(frozen=True, slots=True)
class Unless:
    """A hazard that an op has unless `condition` is proved."""

    condition: Expression
    hazard: Hazard = Hazard.MAY_BE_UNDEFINED


Effect = MemoryEffect | Hazard | Unless
Effects = Sequence[Effect] | Callable[[Op], Iterable[Effect] | None]


def reads(on: int | Value | Memory, *, may_exceed_view: bool = False) -> MemoryEffect:
    return MemoryEffect(AccessKind.READ, on, may_exceed_view)


def writes(on: int | Value | Memory, *, may_exceed_view: bool = False) -> MemoryEffect:
    return MemoryEffect(AccessKind.WRITE, on, may_exceed_view)


def allocates(result: int | Value = 0, *, automatic: bool = False) -> MemoryEffect:
    return MemoryEffect(AccessKind.ALLOCATE_AUTOMATIC if automatic else AccessKind.ALLOCATE, result)


def frees(on: int | Value | Memory) -> MemoryEffect:
    return MemoryEffect(AccessKind.FREE, on, may_exceed_view=True)


def reads_through(on: int | Value) -> MemoryEffect:
    return reads(on, may_exceed_view=True)


def writes_through(on: int | Value) -> MemoryEffect:
    return writes(on, may_exceed_view=True)


UNDEFINED = (Hazard.MAY_BE_UNDEFINED,)
ABORTS = (Hazard.MAY_ABORT,)
FENCE = (reads(Memory.REACHABLE), writes(Memory.REACHABLE))
"""Of an op that no access to shared memory may pass, such as a wait for a write that is under way."""


def valid_sizes(sizes: Iterable[Value]) -> list[Effect]:
    """A negative size is undefined, and a huge one may fail."""
    return [Unless(Apply("ule", size, _LARGEST_SAFE_SIZE)) for size in sizes]


def division(*, signed: bool) -> Callable[[Op], Iterable[Effect]]:
    """Dividing by zero is undefined, and so is dividing the least signed integer by -1."""

    def effects(op: Op) -> Iterable[Effect]:
        dividend, divisor = op.operands
        if divisor.type.element:
            # MLIR knows when a constant vector divides safely, but overlooks that a remainder by -1 lowers to a trap.
            return () if op.is_declared_speculatable and op.name != "arith.remsi" else UNDEFINED
        least = -(1 << (divisor.type.bit_width or op.index_width) - 1)
        no_overflow = Apply("ori", Apply("ne", divisor, -1), Apply("ne", dividend, least))
        return [Unless(Apply("ne", divisor, 0)), *([Unless(no_overflow)] if signed else [])]

    return effects


def undefined_if(is_risky: Callable[[Op], object]) -> Effects:
    return lambda op: UNDEFINED if is_risky(op) else ()


def is_memref(value: Value) -> bool:
    return value.type.text.startswith("memref<")
