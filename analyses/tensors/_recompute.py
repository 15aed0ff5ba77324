"""Tensors that are cheap to compute again: a few elementwise ops on much smaller ones, such as a causal mask."""

from __future__ import annotations

from analyses.tensors._loops import is_tensor, loop_nest
from analyses.tensors._shapes import RESHAPES, largest_bytes
from dfx import Facts
from dfx.ir import Op, Value

_MOST_OPS = 8
_LEAST_RATIO = 16


def is_cheap(facts: Facts, tensor: Value) -> bool:
    return tensor in facts.shared(_costs)


def is_splat(op: Op) -> bool:
    """Whether it gives a tensor whose elements are all the same, or all undefined."""
    is_constant = op.name == "arith.constant" and getattr(op.attribute("value"), "is_splat", False)
    return is_constant or op.name in ("linalg.fill", "tensor.splat", "tensor.empty")


def _costs(facts: Facts) -> dict[Value, int]:
    """For each cheap tensor, the number of ops that compute it."""
    costs: dict[Value, int] = {}
    for op in facts.program.ops():
        if len(op.results) != 1 or not is_tensor(op.result):
            continue
        if op.name in RESHAPES and op.operand(0) in costs:
            costs[op.result] = costs[op.operand(0)]
        elif (nest := loop_nest(facts, op)) and nest.is_elementwise:
            inputs = {each for inner in op.walk() for each in inner.operands if is_tensor(each)}
            most = largest_bytes(facts, op.result) / _LEAST_RATIO
            cost = 1 + sum(costs.get(each, 0) for each in inputs)
            if cost <= _MOST_OPS and all(each in costs or largest_bytes(facts, each) < most for each in inputs):
                costs[op.result] = cost
        elif is_splat(op):
            costs[op.result] = 0
    return costs
