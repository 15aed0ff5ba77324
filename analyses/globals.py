"""Which globals each op may load and store, with all that runs inside it: its regions and its callees.

    for access in facts[GlobalAccesses, op]:
        print(access.symbol, access.is_store)

An access through an address, and a call of a function that is out of sight, may be to any global.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple

from dfx import Facts, OpElement
from dfx.dialects import Role
from dfx.explorer import Explorer
from dfx.ir import Op
from dfx.solver import PersistentSet, SetOf

__all__ = ["GlobalAccess", "GlobalAccesses", "direct_accesses"]

_WITHOUT_ROLES = {
    "ml_program.global_load": False,
    "ml_program.global_store": True,
    "tosa.variable_read": False,
    "tosa.variable_write": True,
    "util.global.load.indirect": False,
    "util.global.store.indirect": True,
}
"""The ops whose rows do not say that they access a global, and whether each stores."""


class GlobalAccess(NamedTuple):
    symbol: str | None
    """The name of the global. None is any."""
    is_store: bool
    may_change: bool = True
    """False if the global is declared immutable."""

    def __str__(self) -> str:
        return f"{'store' if self.is_store else 'load'} {f'@{self.symbol}' if self.symbol else 'any global'}"


class GlobalAccesses(OpElement[PersistentSet[GlobalAccess]]):
    """The loads and stores of globals that may take place while an op, or a function, runs."""

    name = "globals"
    lattice = SetOf(GlobalAccess)

    @classmethod
    def positions(cls, facts: Facts) -> Iterable[Hashable]:
        """The ops that have any."""
        return sorted(facts.shared(_Nest).inner, key=lambda op: op.index)

    def initialize(self) -> None:
        op, nest = self.op, self.shared(_Nest)
        if access := self.shared(direct_accesses).get(op):
            self.join(self.lattice.best | [access], "is a store" if access.is_store else "is a load", op)
        elif op in nest.unseen_calls:
            self.join(
                self.lattice.best | [GlobalAccess(None, False), GlobalAccess(None, True)], "calls code out of sight", op
            )
        for inner in nest.inner.get(op, ()):
            self.inherit(GlobalAccesses, inner, because="runs", at=inner)

    @classmethod
    def describe(cls, facts: Facts, key: Any) -> dict[str, Any]:
        def names(*, is_store: bool) -> list[str]:
            return sorted(
                f"@{each.symbol}" if each.symbol else "any" for each in facts[cls, key] if each[1] == is_store
            )

        return {"loads": names(is_store=False), "stores": names(is_store=True)}


def direct_accesses(facts: Facts) -> dict[Op, GlobalAccess]:
    """Each op of a function that itself loads or stores a global, in text order. Get it with `facts.shared`."""
    explorer = facts.explorer
    names = explorer.names_where(lambda row: row.role in (Role.LOAD, Role.STORE))
    return {op: _access(explorer, op) for op in explorer.ops(*names, *_WITHOUT_ROLES) if op.function}


def _access(explorer: Explorer, op: Op) -> GlobalAccess:
    is_store = _WITHOUT_ROLES.get(op.name, explorer.role(op) is Role.STORE)
    if symbol := op.attribute(explorer.row(op).symbol or "global"):
        declaration = explorer.lookup(op, symbol)
        return GlobalAccess(symbol.path[-1], is_store, not declaration or bool(declaration.attribute("is_mutable")))
    return GlobalAccess(op.attribute("name"), is_store)


class _Nest:
    """The ops that access globals, and those that run them."""

    def __init__(self, facts: Facts) -> None:
        explorer = facts.explorer
        self.unseen_calls = {call for call in explorer.with_role(Role.CALL) if _is_unseen(explorer, call)}
        self.inner: dict[Op, list[Op]] = {op: [] for op in (*facts.shared(direct_accesses), *self.unseen_calls)}
        """For each, the ops directly in it, or the callee, that are listed too."""
        pending = sorted(self.inner, key=lambda op: op.index)
        for op in pending:
            for outer in explorer.calls_to(op) if op.function is op else [op.parent] if op.parent else []:
                if outer not in self.inner:
                    self.inner[outer] = []
                    pending.append(outer)
                self.inner[outer].append(op)


def _is_unseen(explorer: Explorer, call: Op) -> bool:
    """A call in IREE's flow or stream dialect only enqueues work on the device."""
    callee = explorer.callee(call)
    is_visible = callee is not None and (callee.has_body or callee.attribute("nosideeffects"))
    return call.function is not None and call.dialect not in ("flow", "stream") and not is_visible
