"""Guards that keep IREE's passes from miscompiling globals that change.

- `iree-util-simplify-global-accesses` moves and merges loads and stores without looking into regions. It stops at
  calls, so if a region has an access, a function that does nothing is called before each load and after each store.
- The canonicalizer erases a store of what was loaded from the same global, even with another store between.
  `iree-util-fold-globals` makes one of two globals if the first only ever gets the second's value, and takes a constant
  for the initial value if nothing else is stored. `iree-util-fuse-globals` overlooks stores in regions. All four go by
  the stored value, so that passes through a barrier.
"""

from __future__ import annotations

from collections.abc import Mapping
from itertools import count

from analyses.globals import GlobalAccess, GlobalAccesses, direct_accesses
from dfx import Facts, Plan, rewrite
from dfx.dialects import FlowKind, Node, Role, stream
from dfx.explorer import Explorer
from dfx.graphs import reachable
from dfx.ir import Attribute, Op, Program, Value
from rewrites._workarounds._barriers import BARRIER, FENCE_PREFIX, hide_operand

_WHY = "gets a barrier, as IREE's passes may drop it or merge its global with another"


@rewrite(repeat=False)
def guard_globals(facts: Facts) -> Plan:
    """Guard the loads and stores of a model that IREE has not yet seen."""
    plan, every = Plan(facts.program), facts.shared(direct_accesses)
    accesses = {op: access for op, access in every.items() if access.may_change}
    if not any(access.is_store for access in accesses.values()):
        return plan
    # IREE may make regions of a function's blocks, too.
    reaching = facts.explorer.call_graph.with_calls(accesses)
    if any(op.function and op.block is not op.function.regions[0][0] for op in reaching):
        _add_fences(facts.explorer, plan, accesses)
    # Any value may fold to a load or a constant. An initializer that reads no state has nothing to lose by that.
    for op, access in every.items():
        if access.is_store and (not _is_initializer(op.function) or op.function in facts.shared(_state_readers)):
            hide_operand(facts.program, plan, op, 0)
            plan.did(op, _WHY)
    return plan


def _state_readers(facts: Facts) -> set[Op | None]:
    """The functions that load a global which may change."""
    functions = facts.explorer.with_role(Role.FUNCTION)
    return {op for op in functions if any(each.may_change and not each.is_store for each in facts[GlobalAccesses, op])}


@rewrite(repeat=False)
def guard_stores(facts: Facts) -> Plan:
    """Guard again, for the stream phase, the stores of scalars and of buffers that may be just what a load gave."""
    explorer, plan = facts.explorer, Plan(facts.program)
    stores = explorer.with_role(Role.STORE)
    writers: dict[Op | None, list[Op]] = {}
    for store in stores:
        writers.setdefault(explorer.target(store), []).append(store)
    writers = {state: explorer.call_graph.with_calls(ops) for state, ops in writers.items()}

    def is_at_risk(store: Op, load: Op) -> bool:
        if (state := explorer.target(store)) is not explorer.target(load):
            return facts.shared(direct_accesses)[load].may_change or not _is_initializer(store.function)
        others = [op for op in writers[state] if op is not store]
        if load.block is store.block:
            return any(load.index < op.index < store.index for op in others)
        return load.function is not store.function or any(op.function is store.function for op in others)

    for store in stores:
        is_buffer = stream.is_resource(store.operand(0))
        is_scalar_state = not (is_buffer or _is_initializer(store.function))
        if is_scalar_state or any(is_at_risk(store, load) for load in _loads_of(explorer, store.operand(0))):
            hide_operand(facts.program, plan, store, 0)
            plan.did(store, _WHY)
    return plan


def _is_initializer(function: Op | None) -> bool:
    return function is not None and function.symbol is None


def _loads_of(explorer: Explorer, value: Value) -> list[Op]:
    """The loads whose buffer `value` may be."""

    def sources(node: Node) -> list[Node]:
        return [flow.source for flow in explorer.flows_to(node) if flow.kind is not FlowKind.LOAD]

    start: Node = value
    nodes = reachable([start], sources)
    return [flow.op for node in nodes for flow in explorer.flows_to(node) if flow.kind is FlowKind.LOAD]


def _add_fences(explorer: Explorer, plan: Plan, accesses: Mapping[Op, GlobalAccess]) -> None:
    fences = {scope: _new_fence(explorer.program, plan, scope) for scope in set(map(explorer.symbol_scope, accesses))}
    for op, access in accesses.items():
        callee = {"callee": fences[explorer.symbol_scope(op)]}
        if access.is_store:
            plan.create("util.call", attributes=callee, after=op)
        else:
            plan.create("util.call", attributes=callee, before=op)
        plan.did(op, "gets a call beside it, as IREE may move it past a loop or a branch that uses its global")


def _new_fence(program: Program, plan: Plan, module: Op) -> Attribute:
    """The symbol of a new function that does nothing, and that IREE neither inlines nor erases."""
    ops = module.regions[0][0].ops
    taken = {op.symbol for op in ops}
    name = next(name for number in count() if (name := f"{FENCE_PREFIX}{number}") not in taken)
    attributes = {
        "sym_name": name,
        "sym_visibility": "private",
        "function_type": program.type("() -> ()"),
        "inlining_policy": program.attribute("#util.inline.never"),
    }
    body = plan.add_block(plan.create("util.func", attributes=attributes, before=ops[0], regions=1))
    zero = plan.constant(0, program.type("i32"), into=body)
    plan.create(BARRIER, [zero], [zero.type], into=body)
    plan.create("util.return", into=body)
    return program.attribute(f"@{name}")
