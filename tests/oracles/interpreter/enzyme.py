"""Enzyme's AD regions and XLA wrappers."""

import re

from tests.oracles.interpreter import duals
from tests.oracles.interpreter.arithmetic import Tensor
from tests.oracles.interpreter.duals import dual, plain, split
from tests.oracles.interpreter.machine import runs
from tests.oracles.interpreter.memory import View
from tests.oracles.interpreter.outcome import Unsupported


def activities(op, name):
    return [re.findall(r"enzyme_(\w+)", str(attribute))[0] for attribute in op.attribute(name)]


def differentiate(machine, op, arguments, tags):
    machine.tags += tags
    with machine.allocation_scope():
        yielded = machine.run_region(op.regions[0], arguments)
    del machine.tags[len(machine.tags) - len(tags) :]
    return zip(yielded, activities(op, "ret_activity"), strict=True)


@runs("enzyme.fwddiff_region")
def forward(machine, op, *operands):
    """Only the arguments carry the region's tag, so whatever it captures is a constant."""
    tag, rest = len(machine.tags), iter(operands)
    arguments = [dual(tag, next(rest), next(rest) if "dup" in kind else None) for kind in activities(op, "activity")]
    results = []
    for value, kind in differentiate(machine, op, arguments, [tag]):
        primal, tangent = split(value, tag, 0.0 if isinstance(plain(value), float) else value)
        results += [primal] * ("noneed" not in kind) + [tangent] * ("dup" in kind)
    return results


@runs("enzyme.autodiff_region")
def reverse(machine, op, *operands):
    """The gradient by each active scalar, from one forward run in which each has a tag of its own."""
    kinds, first = activities(op, "activity"), len(machine.tags)
    if any("dup" in kind for kind in (*kinds, *activities(op, "ret_activity"))):
        raise Unsupported(f"{op}, with a shadow in reverse mode")
    active = [number for number, kind in enumerate(kinds) if "active" in kind]
    arguments, seeds, tags = list(operands[: len(kinds)]), iter(operands[len(kinds) :]), []
    for tag, number in enumerate(active, first):
        arguments[number] = dual(tag, arguments[number], 1.0)
        tags.append(tag)
    results, gradients = [], dict.fromkeys(tags, 0.0)
    for value, kind in differentiate(machine, op, arguments, tags):
        seed = next(seeds) if "active" in kind else None
        for tag in reversed(tags):
            value, tangent = split(value, tag)
            for earlier in reversed(range(first, tag)):
                tangent = split(tangent, earlier)[0]
            if seed is not None:
                gradients[tag] = duals.add(gradients[tag], duals.multiply(seed, tangent))
        results += [value] * ("noneed" not in kind)
    return [*results, *gradients.values()]


@runs("enzymexla.xla_wrapper")
def wrapper(machine, op, *operands):
    """It reads all its inputs, then writes its results in order. A slot that is only handed back writes nothing."""
    callee, memory = machine.symbols[op.attribute("fn").path[0]], machine.memory
    body = callee.regions[0][0]
    returns = [block.ops[-1] for block in callee.regions[0] if not block.successors]

    def tensor(operand):
        if not isinstance(plain(operand), View):
            return Tensor((operand,))
        return Tensor(tuple(memory.load_element(operand, indices) for indices in plain(operand).indices()))

    results = machine.call(callee, [tensor(operand) for operand in operands])
    buffers = operands[: len(operands) - op.attribute("num_specialized", 0)]
    for slot, (memref, result) in enumerate(zip(buffers, results, strict=True)):
        if any(end.operand(slot) is not body.arguments[slot] for end in returns):
            for indices, value in zip(plain(memref).indices(), result.elements, strict=True):
                memory.store_element(value, memref, indices)
