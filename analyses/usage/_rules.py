"""What each op does to the resources that it takes and gives. Ties and control flow are the explorer's."""

from __future__ import annotations

import enum
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from analyses.usage._bits import (
    CONSTANT,
    DISPATCH,
    DISPATCH_READ,
    DISPATCH_WRITE,
    EXTERNAL,
    GLOBAL,
    GLOBAL_READ,
    GLOBAL_STORAGE,
    GLOBAL_WRITE,
    INDIRECT,
    MUTATED,
    STAGING,
    STAGING_READ,
    STAGING_WRITE,
    TRANSFER,
    TRANSFER_READ,
    TRANSFER_WRITE,
    WRITE,
    Lifetime,
)
from dfx.ir import Op

Bits = int | Callable[[Op, int, Lifetime | None], int]
"""Fixed, or a function of the op, the resource's number among its resources, and its declared lifetime."""


class Copies(enum.Enum):
    """How an op's result relates to its first operand. Each value reads between their names."""

    CAST = "is cast to"
    CLONE = "is cloned to"
    SLICE = "is sliced to"
    TRANSFER = "is transferred to"


class Rule(NamedTuple):
    takes: Bits = 0
    """For each resource operand."""
    gives: Bits = 0
    """For each resource result."""
    tied: int = 0
    """In addition, for the storage of an operand that is tied to a result."""
    copies: Copies | None = None
    same_type: bool = False
    """Its resources must all have one type, though none flows to another."""
    external: bool = False
    """Its resources belong to someone else, so one of unknown lifetime can only be external."""


@dataclass(frozen=True, kw_only=True)
class UsageRule:
    """For a row's `rules`: the Usage that an op of your own gives its resources."""

    takes: int = 0
    """For each resource operand."""
    gives: int = 0
    """For each resource result."""
    tied: int = 0
    """In addition, for the storage of an operand that is tied to a result."""


def is_write(bits: int) -> bool:
    """Whether an operand with these bits is written in place. Being exported is MUTATED too, but writes nothing."""
    return bool(bits & MUTATED and bits & WRITE)


def _in_turn(*bits: int) -> Bits:
    return lambda op, number, lifetime: bits[number]


def _by_lifetime(otherwise: int, **bits: int) -> Bits:
    return lambda op, number, lifetime: bits.get(lifetime or "", otherwise)


def _by_access(read: int, write: int) -> Bits:
    def bits(op: Op, number: int, lifetime: Lifetime | None) -> int:
        accesses = op.attribute("resource_accesses") or op.attribute("resource_operand_accesses", ())
        access = accesses[number] if number < len(accesses) else 3  # bit 0 is read, bit 1 is write
        return (read if access & 1 else 0) | (MUTATED | write if access & 2 else 0)

    return bits


_OVERWRITTEN = MUTATED | TRANSFER_WRITE
_NO_USE = Rule()
_LITERAL = Rule(gives=CONSTANT | TRANSFER_WRITE)
_FILL = Rule(_OVERWRITTEN, TRANSFER_WRITE)
_UPDATE = Rule(_in_turn(_OVERWRITTEN, TRANSFER_READ), TRANSFER_WRITE)
_READ = Rule(TRANSFER_READ, TRANSFER_READ)
_HOST_LOAD = Rule(STAGING_READ)
_HOST_STORE = Rule(MUTATED | STAGING_WRITE, STAGING_WRITE)
_DISPATCH = Rule(DISPATCH_READ, DISPATCH_WRITE, tied=MUTATED | DISPATCH_WRITE)
# A callee may transfer or dispatch.
_CALL = Rule(TRANSFER_READ | DISPATCH_READ, TRANSFER_WRITE | DISPATCH_WRITE, tied=MUTATED | DISPATCH_WRITE)
_CLONE = Rule(TRANSFER_READ, copies=Copies.CLONE)
_OPAQUE = Rule(external=True)
_LOAD, _STORE = GLOBAL_READ | GLOBAL_STORAGE, GLOBAL_WRITE | GLOBAL_STORAGE

RULES: dict[str, Rule] = {
    "stream.async.alloca": Rule(gives=MUTATED),
    "stream.async.barrier": _NO_USE,
    "stream.async.call": _CALL._replace(external=True),
    "stream.async.cast": Rule(copies=Copies.CAST),
    "stream.async.clone": _CLONE,
    "stream.async.collective": Rule(
        _in_turn(_OVERWRITTEN | DISPATCH_WRITE, TRANSFER_READ | DISPATCH_READ), TRANSFER_WRITE | DISPATCH_WRITE
    ),
    "stream.async.concurrent": _NO_USE,
    "stream.async.constant": _LITERAL,
    "stream.async.copy": _UPDATE,
    "stream.async.dispatch": _DISPATCH,
    "stream.async.execute": _NO_USE,
    "stream.async.fill": _FILL,
    "stream.async.load": _HOST_LOAD,
    "stream.async.parameter.gather": _FILL,
    "stream.async.parameter.load": _LITERAL,
    "stream.async.parameter.read": _FILL,
    "stream.async.parameter.scatter": _READ,
    "stream.async.parameter.write": _READ,
    "stream.async.slice": Rule(TRANSFER_READ, TRANSFER_WRITE, copies=Copies.SLICE),
    "stream.async.splat": Rule(gives=TRANSFER_WRITE),
    "stream.async.store": _HOST_STORE,
    "stream.async.transfer": Rule(TRANSFER_READ, TRANSFER_WRITE, copies=Copies.TRANSFER),
    "stream.async.update": _UPDATE,
    "stream.cmd.call": Rule(_by_access(TRANSFER_READ | DISPATCH_READ, TRANSFER_WRITE | DISPATCH_WRITE)),
    "stream.cmd.collective": Rule(_by_access(TRANSFER_READ | DISPATCH_READ, TRANSFER_WRITE | DISPATCH_WRITE)),
    "stream.cmd.copy": Rule(_in_turn(TRANSFER_READ, _OVERWRITTEN)),
    "stream.cmd.discard": _NO_USE,
    "stream.cmd.dispatch": Rule(_by_access(DISPATCH_READ, DISPATCH_WRITE)),
    "stream.cmd.execute": _NO_USE,
    "stream.cmd.fill": _FILL,
    "stream.cmd.flush": _NO_USE,
    "stream.cmd.invalidate": _NO_USE,
    "stream.cmd.parameter.gather": _FILL,
    "stream.cmd.parameter.load": _LITERAL._replace(same_type=True),
    "stream.cmd.parameter.read": _FILL,
    "stream.cmd.parameter.scatter": _READ,
    "stream.cmd.parameter.write": _READ,
    "stream.context.resolve": _OPAQUE,
    "stream.file.read": _FILL,
    "stream.file.write": _READ,
    "stream.resource.alloc": _NO_USE,
    "stream.resource.alloca": _NO_USE,
    "stream.resource.constants": _LITERAL,
    "stream.resource.dealloca": _NO_USE,
    "stream.resource.is_terminal": _NO_USE,
    "stream.resource.load": _HOST_LOAD,
    "stream.resource.release": _NO_USE,
    "stream.resource.retain": _NO_USE,
    "stream.resource.size": _NO_USE,
    "stream.resource.store": _HOST_STORE,
    "stream.resource.subview": _NO_USE,
    "stream.resource.transients": _NO_USE,
    "stream.resource.try_map": Rule(gives=CONSTANT),
    "stream.tensor.clone": _CLONE,
    "stream.tensor.constant": _LITERAL,
    "stream.tensor.dispatch": _DISPATCH,
    "stream.tensor.empty": Rule(gives=MUTATED),
    "stream.tensor.encode": Rule(DISPATCH_READ, DISPATCH_WRITE),
    "stream.tensor.export": Rule(
        _by_lifetime(
            MUTATED | EXTERNAL,
            staging=MUTATED | STAGING | TRANSFER,
            transient=MUTATED | TRANSFER | DISPATCH,
            variable=MUTATED | TRANSFER | DISPATCH,
            constant=CONSTANT | TRANSFER_READ | DISPATCH_READ,
        ),
        external=True,
    ),
    "stream.tensor.fill": _FILL,
    "stream.tensor.import": Rule(
        gives=_by_lifetime(
            MUTATED | EXTERNAL,
            staging=MUTATED | STAGING,
            transient=MUTATED,
            variable=MUTATED | GLOBAL,
            constant=CONSTANT,
        ),
        external=True,
    ),
    "stream.tensor.load": _HOST_LOAD,
    "stream.tensor.parameter.load": _LITERAL,
    "stream.tensor.parameter.write": _READ,
    "stream.tensor.slice": Rule(TRANSFER_READ, TRANSFER_WRITE, copies=Copies.SLICE),
    "stream.tensor.splat": Rule(gives=TRANSFER_WRITE),
    "stream.tensor.store": _HOST_STORE,
    "stream.tensor.trace": _HOST_LOAD,
    "stream.tensor.update": _UPDATE,
    "stream.test.timeline_aware": _OPAQUE,
    "stream.test.timeline_op": _CALL,
    "stream.timepoint.await": _NO_USE,
    "stream.timepoint.barrier": _NO_USE,
    "stream.timepoint.chain_external": _OPAQUE,
    "stream.timepoint.export": _OPAQUE,
    "stream.timepoint.import": _OPAQUE,
    "stream.yield": _NO_USE,
    "util.call": _NO_USE,
    "util.cast": _OPAQUE,
    "util.cmp.eq": Rule(same_type=True),
    "util.cmp.ne": Rule(same_type=True),
    "util.global.load": Rule(gives=_by_lifetime(_LOAD, constant=_LOAD | CONSTANT)),
    "util.global.load.indirect": Rule(gives=INDIRECT | _LOAD),
    "util.global.store": Rule(_by_lifetime(_STORE, constant=_STORE | CONSTANT)),
    "util.global.store.indirect": Rule(INDIRECT | _STORE),
    "util.hoistable_conversion": _OPAQUE,
    "util.list.construct": _OPAQUE,
    "util.list.get": _OPAQUE,
    "util.list.set": _OPAQUE,
    "util.null": _NO_USE,
    "util.optimization_barrier": _NO_USE,
    "util.return": _NO_USE,
    "util.unfoldable_constant": _OPAQUE,
    "ub.poison": _NO_USE,
}

READ_ONLY_TIES = frozenset(
    {
        "stream.async.barrier",
        "stream.async.parameter.scatter",
        "stream.async.parameter.write",
        "stream.resource.transients",
        "stream.timepoint.await",
        "stream.timepoint.barrier",
        "util.optimization_barrier",
    }
)
"""A clone whose result is tied to any other op counts as written."""
NO_STORAGE = ("util.null", "ub.poison")
"""The ops whose resources are no buffers."""
