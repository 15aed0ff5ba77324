"""Enzyme's AD regions and XLA wrappers."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from typing import Any

from dfx.interpreter._arithmetic import Tensor
from dfx.interpreter._floats import add, dual, multiply, plain, split
from dfx.interpreter._machine import Machine, runs
from dfx.interpreter._memory import View
from dfx.interpreter._outcome import Unsupported
from dfx.ir import Op


def _activities(op: Op, name: str) -> list[str]:
    return [re.findall(r"enzyme_(\w+)", str(attribute))[0] for attribute in op.attribute(name)]


def _differentiate(machine: Machine, op: Op, arguments: Sequence[Any], tags: list[int]) -> list[tuple[Any, str]]:
    """What the body yields, each with its activity."""
    if op.attribute("width", 1) != 1 or any(isinstance(plain(each), Tensor) for each in arguments):
        raise Unsupported("vectors or tensors")
    machine.tags += tags
    with machine.allocation_scope():
        yielded = machine.run_region(op.regions[0], arguments)
    del machine.tags[len(machine.tags) - len(tags) :]
    return list(zip(yielded, _activities(op, "ret_activity"), strict=True))


@runs("enzyme.fwddiff_region")
def _forward(machine: Machine, op: Op, *operands: Any) -> list[Any]:
    """Only the arguments carry the region's tag, so whatever it captures is a constant."""
    tag, rest, results = len(machine.tags), iter(operands), []
    arguments = [dual(tag, next(rest), next(rest) if "dup" in kind else None) for kind in _activities(op, "activity")]
    for value, kind in _differentiate(machine, op, arguments, [tag]):
        primal, tangent = split(value, tag, 0.0 if isinstance(plain(value), float) else value)
        if "noneed" not in kind:
            results.append(primal)
        if "dup" in kind:
            results.append(tangent)
    return results


@runs("enzyme.autodiff_region")
def _reverse(machine: Machine, op: Op, *operands: Any) -> list[Any]:
    """The gradient by each active scalar, from one forward run in which each has a tag of its own."""
    kinds, first = _activities(op, "activity"), len(machine.tags)
    if any("dup" in kind for kind in (*kinds, *_activities(op, "ret_activity"))):
        raise Unsupported("a shadow in reverse mode")
    active = [number for number, kind in enumerate(kinds) if "active" in kind]
    arguments, seeds, tags = list(operands[: len(kinds)]), iter(operands[len(kinds) :]), []
    for tag, number in enumerate(active, first):
        arguments[number] = dual(tag, arguments[number], 1.0)
        tags.append(tag)
    results, gradients = [], dict.fromkeys(tags, 0.0)
    for value, kind in _differentiate(machine, op, arguments, tags):
        seed = next(seeds) if "active" in kind else None
        for tag in reversed(tags):
            value, tangent = split(value, tag)
            for earlier in reversed(range(first, tag)):
                tangent = split(tangent, earlier)[0]
            if seed is not None:
                gradients[tag] = add(gradients[tag], multiply(seed, tangent))
        if "noneed" not in kind:
            results.append(value)
    return [*results, *gradients.values()]


@runs("enzymexla.xla_wrapper")
def _wrapper(machine: Machine, op: Op, *operands: Any) -> None:
    """It reads all its inputs, then writes its results in order. A slot that is only handed back writes nothing."""
    callee, memory = machine.symbol(op, "fn"), machine.memory
    if not callee.has_body:
        raise Unsupported("a declaration")
    parameters = callee.regions[0][0].arguments
    returns = [block.ops[-1] for block in callee.regions[0] if not block.successors]

    def tensor(operand: Any) -> Tensor:
        if not isinstance(plain(operand), View):
            return Tensor((operand,))
        return Tensor(tuple(memory.load_element(operand, indices) for indices in machine.each_index(operand)))

    arguments = [tensor(operand) for operand in operands]
    buffers = operands[: len(operands) - op.attribute("num_specialized", 0)]
    sizes = [math.prod(size or 0 for size in each.type.shape or ()) for each in parameters]
    if [len(each.elements) for each in arguments] != sizes or any(len(end.operands) != len(buffers) for end in returns):
        raise Unsupported("a function whose tensors are not the size of its buffers")
    for slot, (memref, result) in enumerate(zip(buffers, machine.call(callee, arguments), strict=True)):
        if any(end.operand(slot) is not parameters[slot] for end in returns):
            for indices, value in zip(plain(memref).indices(), result.elements, strict=True):
                memory.store_element(value, memref, indices)
