"""Keep one of several immutable globals that the initializers give equal values.

IREE finds such values once it has removed its copies, by a pass that is not safe among writes in place and that
`dfx compile` leaves out. While the IR has value semantics, equal ops on equal operands give equal contents. Nothing
ever writes an immutable global, so the loads of a later one may read an earlier one, which is stored by then.

Only the work that nothing else needs is erased, so no buffer lives longer than it did.
"""

from __future__ import annotations

from collections.abc import Hashable

from analyses.equal_values import number_of, only_computes, only_store
from analyses.storage import device_of
from dfx import Facts, Plan, rewrite
from dfx.dialects import Role, stream
from dfx.ir import Op, Symbol


@rewrite(repeat=False, needs="place-copies")
def merge_initializers(facts: Facts) -> Plan:
    """Hold a value once, where initializers compute it for several immutable globals."""
    explorer, plan = facts.explorer, Plan(facts.program)
    firsts: dict[Hashable, Op] = {}
    dropped = []
    for store in explorer.with_role(Role.STORE):
        state = explorer.target(store)
        if not (state and stream.is_resource(store.operand(0)) and only_store(facts, state) is store):
            continue
        declared = frozenset(item for item in state.attributes.items() if item[0] != "sym_name")
        value = store.operand(0)
        first = firsts.setdefault((number_of(facts, value), device_of(facts, value), state.block, declared), state)
        if first is state:
            continue
        others = [op for op in explorer.mentions(state) if op is not store]
        if explorer.is_open(state) or any(explorer.role(op) is not Role.LOAD for op in others):
            plan.declined(state, f"equals @{first.symbol} and stays, as not all of its uses are loads in sight", first)
            continue
        for load in others:
            plan.set_attribute(load, "global", Symbol((str(first.symbol),)))
        plan.erase(state)
        dropped.append(store)
        plan.did(state, f"is dropped, as @{first.symbol} has the same value", first)
    _erase_with_inputs(facts, plan, dropped)
    return plan


def _erase_with_inputs(facts: Facts, plan: Plan, stores: list[Op]) -> None:
    gone = set(stores)
    for block in dict.fromkeys(store.block for store in stores):
        for op in reversed(block.ops if block else ()):
            users = [user for result in op.results for user, _ in result.uses]
            if op in gone or (users and gone.issuperset(users) and only_computes(facts, op)):
                gone.update(op.walk())
                plan.erase(op)
